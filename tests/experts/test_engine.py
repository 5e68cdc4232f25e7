"""The engine on tiny mixtures of experts, against Transformers in float32."""

from unittest import mock

import numpy as np
import pytest

from benchmarks import expert_spread
from tests import tiny
from tests.driving import ROOT, TINY_OPTIONS, all_logits, answers, assert_idle, greedy, tiny_llm
from tests.model.test_logits import assert_close
from tests.speculation.conftest import insistent
from tinyvllm.bench.limits import expected_active, limit_seconds
from tinyvllm.bench.rates import Rates
from tinyvllm.bench.workloads import Workload
from tinyvllm.course.grading.comparing import poisoned
from tinyvllm.device import checked, to_host, upload
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import QWEN_MOE_SHAPE
from tinyvllm.my_engine import my_llm

VALUES = dict(np.load(ROOT / "tests/references/experts.npz"))
PROMPTS, ANSWERS = VALUES["moe_prompts"].tolist(), VALUES["moe_answers"].tolist()
EIGHT = greedy(8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("moe"), "moe")


def assert_logits(llm, variant, chunks):
    logits = all_logits(llm, VALUES[f"{variant}_ids"].tolist(), chunks)
    assert_close(logits, VALUES[f"{variant}_logits"])


@pytest.mark.parametrize("chunks", [[70], [33, 4, 2, 1, 1, 29]], ids=len)
@pytest.mark.parametrize("variant", tiny.MOES)
def test_logits(variant, chunks, tmp_path, both_engines):
    assert_logits(tiny_llm(tiny.write_model(tmp_path, variant)), variant, chunks)


def test_logits_on_a_card_without_mma(folder):
    with mock.patch("tinyvllm.models.qwen_moe.current", lambda: mock.Mock(sm=75)):
        llm = tiny_llm(folder, tuned=False)
    assert not llm.engine.core.runner.forward_pass.model.layers[0].mlp.has_mma
    assert_logits(llm, "moe", [50, 20])


@pytest.mark.parametrize("change", [{"norm_topk_prob": False}, {"num_experts_per_tok": 3}], ids=str)
def test_the_comparison_notices_other_routing(change, tmp_path):
    llm = tiny_llm(tiny.write_model(tmp_path, "moe", **change), tuned=False)
    with pytest.raises(AssertionError):
        assert_logits(llm, "moe", [70])


def test_text_with_a_cached_prefix(folder, both_engines):
    llm = tiny_llm(folder)
    assert answers(llm, PROMPTS[:1], EIGHT) == ANSWERS[:1]
    outputs = llm.generate(PROMPTS[1:], EIGHT, use_tqdm=False)
    assert [each.outputs[0].token_ids for each in outputs] == ANSWERS[1:]
    assert {each.num_cached_tokens for each in outputs} == {32}


def test_text_with_preemption(folder, both_engines):
    sizes = {"block_size": 8, "num_gpu_blocks_override": 16, "max_num_batched_tokens": 64}
    llm = tiny_llm(folder, enable_prefix_caching=False, **sizes)
    assert answers(llm, PROMPTS[:3], EIGHT) == ANSWERS[:3]
    assert llm.engine.scheduler.preemptions
    assert_idle(llm)


@pytest.mark.slow
def test_text_with_row_pruning(folder):
    llm = tiny_llm(folder, tuned=True, enforce_eager=True)
    runner, lengths = llm.engine.core.runner, []
    runner.pruning.min_tokens = 1
    rewrites = runner.forward_pass.model.rewrites
    rewrites.insert(1, lambda ops: lengths.append(len(ops)) or ops)
    rewrites.insert(0, lambda ops: lengths.append(len(ops)) or ops)
    assert answers(llm, PROMPTS[:2], EIGHT) == ANSWERS[:2]
    assert lengths[0] != lengths[1]


@pytest.mark.slow
def test_text_with_speculation(folder, both_engines):
    llm = insistent(folder, {"model": str(folder), "num_speculative_tokens": 3})
    with mock.patch.object(llm.engine.core, "step", wraps=llm.engine.core.step) as step:
        assert answers(llm, PROMPTS[:2], EIGHT) == ANSWERS[:2]
    assert step.call_count < 8


@pytest.mark.slow
@pytest.mark.parametrize("requests", [3, 5])  # Padded to 4 rows and to 8: both paths.
def test_padding_and_leftovers_give_no_stray_index(requests, folder):
    llm = tiny_llm(folder, tuned=False)
    forward_pass = llm.engine.core.runner.forward_pass
    for array in [
        *vars(forward_pass.model.layers[0].mlp.workspace).values(),
        *forward_pass.buffers,
    ]:
        upload(array[:64], to_host(poisoned(array[:64].shape, array.dtype)))
    answers(llm, PROMPTS[:1], greedy(1))
    with checked():
        assert answers(llm, PROMPTS[:requests], greedy(3)) == [x[:3] for x in ANSWERS[:requests]]


def test_a_decode_is_replayed_as_a_graph(folder):
    """A capture refuses any allocation and any copy."""
    llm = tiny_llm(folder, tuned=False)
    model = llm.engine.core.runner.forward_pass.model
    for requests in (1, 6):
        answers(llm, PROMPTS[:requests], greedy(2))
        with mock.patch.object(model, "forward", wraps=model.forward) as forward:
            assert answers(llm, PROMPTS[:requests], EIGHT) == ANSWERS[:requests]
        assert forward.call_count <= 1  # The prompts' step.


def test_a_learners_dense_loader_is_refused_by_name(folder, tmp_path):
    text = (ROOT / "tinyvllm/loading/config.py").read_text()
    (file := tmp_path / "config.py").write_text(text.replace('experts=settings["experts"],', ""))
    with pytest.raises(ValueError, match=r"Your loading/config\.py knows only dense models"):
        my_llm(folder, {"loading/config.py": file}, **TINY_OPTIONS)


def test_the_benchmarks_limit_counts_only_the_experts_that_are_read():
    config = read_config(QWEN_MOE_SHAPE)

    def step_bytes(requests):
        one, two = (Workload([(1, new)] * requests) for new in (1, 2))
        return limit_seconds(two, config, Rates(1, 1)) - limit_seconds(one, config, Rates(1, 1))

    expert, others = 2 * 3 * 768 * 2048, 2 * (48 * 2048 * (2 * 4096 + 1024 + 128) + 151936 * 2048)
    assert step_bytes(1) == pytest.approx(others + 48 * 8 * expert, rel=1e-3)
    assert step_bytes(32) == pytest.approx(others + 48 * 111.8 * expert, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tinyvllm", "numpy"])
def test_random_weights_spread_the_tokens(name, folder):
    prompts = np.array(tiny.random_ids(12 * 5)).reshape(12, 5)
    chosen = expert_spread.choices(name, folder, prompts)
    expected = expected_active(read_config(folder).experts, 12)
    assert chosen.shape == (12, 2, 2)
    assert expert_spread.is_spread(name, chosen, expected)
    assert not expert_spread.is_spread(name, chosen[[0] * 12], expected)
