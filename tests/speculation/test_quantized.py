"""Quantization sits behind the linear layers and the attention backend, so it just works."""

import pytest

from tests import tiny
from tests.driving import answers, tiny_llm
from tests.speculation.conftest import insistent
from tests.speculation.test_features import PROMPTS, abc
from tinyvllm.cli import main

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "options",
    [{"quantization": "compressed-tensors"}, {"quantization": "fp8", "kv_cache_dtype": "fp8"}],
    ids=["int4", "fp8"],
)
def test_a_quantized_target_with_a_plain_draft_model(tmp_path, options):
    shape = {"num_hidden_layers": 1, "intermediate_size": 128}
    target = draft = tiny.write_model(tmp_path / "bf16", **shape)
    if options["quantization"] != "fp8":
        target = tmp_path / "int4"
        assert main(["quantize", str(draft), str(target)]) == 0
    llm = insistent(target, {"model": draft, "num_speculative_tokens": 3}, tuned=True, **options)
    params = abc(10, frequency_penalty=0.5)
    wanted = answers(tiny_llm(target, tuned=True, **options), PROMPTS[:2], params)
    assert answers(llm, PROMPTS[:2], params) == wanted
    assert llm.engine.core.stats.accepted_tokens
