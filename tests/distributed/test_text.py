"""Two worker processes behind the real scheduler write what one rank writes.

On a GPU they are also two NCCL ranks on one card, with the tuned kernels and CUDA graphs.
"""

import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from tests.distributed.conftest import PLACES, ranks_on
from tests.driving import ROOT, answers, assert_idle, assert_same_answer, greedy, tiny_llm
from tests.tiny import random_ids, write_model
from tinyvllm import LLM, SamplingParams, StructuredOutputsParams
from tinyvllm.device import current
from tinyvllm.engine import core

pytestmark = pytest.mark.slow
OPTIONS = {"num_gpu_blocks_override": 8, "max_num_seqs": 10, "max_num_batched_tokens": 32}


@pytest.fixture(scope="module", params=PLACES)
def place(request):
    with ranks_on(request.param):
        yield


@pytest.fixture(scope="module")
def one(split_folder, place):
    return LLM(split_folder, **OPTIONS)


@pytest.fixture(scope="module")
def workers(split_folder, place):
    return LLM(split_folder, tensor_parallel_size=2, **OPTIONS)


@pytest.fixture(params=["in turn", "overlapped"])
def two(request, workers):
    workers.engine.core.overlap = request.param == "overlapped"
    workers.reset_prefix_cache()
    yield workers
    assert_idle(workers)


def assert_same_draws(one, prompts, params, found):
    """Draws may part only where two tokens all but tie, so that a nudge makes `one` agree."""
    for prompt, own, answer, alone in zip(
        prompts, params, found, answers(one, prompts, params), strict=True
    ):
        if answer != alone:
            first = next(i for i, token in enumerate(answer) if token != alone[i])
            bias, token = own.logit_bias or {}, answer[first]
            bias = bias | {token: bias.get(token, 0) + 0.05}
            nudged = replace(own, logit_bias=bias, max_tokens=first + 1)
            assert answers(one, [prompt], nudged) == [answer[: first + 1]]


def test_with_chunks_prefix_caching_and_preemption(one, two, split_folder):
    prompts = [random_ids(36) + random_ids(9, seed) for seed in range(1, 5)]
    params, before = greedy(24, ignore_eos=True), two.engine.scheduler.preemptions
    outputs = two.generate(prompts, params, use_tqdm=False)
    assert two.engine.scheduler.preemptions > before and outputs[-1].num_cached_tokens == 32
    for prompt, found, alone in zip(prompts, outputs, answers(one, prompts, params), strict=True):
        assert_same_answer(split_folder, prompt, found.outputs[0].token_ids, alone)


def test_seeded_draws_with_every_logits_processor(one, two):
    settings = [{}, {"top_k": 5}, {"top_p": 0.8}, {"min_p": 0.1}, {"logit_bias": {282: 6}}]
    # Every prompt has a 7. It would be drawn, if the workers did not know that.
    settings += [{"repetition_penalty": 99.0, "logit_bias": {7: 20}}, {"frequency_penalty": -2.0}]
    settings += [{"allowed_token_ids": [3, 143, 144, 282]}, {"extra_args": {"hook": lambda: 0}}]
    params = [SamplingParams(seed=n, max_tokens=6, **own) for n, own in enumerate(settings)]
    prompts = [[7, *random_ids(2, seed)] for seed in range(len(params))]
    assert_same_draws(one, prompts, params, found := answers(two, prompts, params))
    assert current().name == "cuda" or found == answers(one, prompts, params)


def test_logprobs_of_the_prompt_and_of_the_answer(one, two):
    params = greedy(3, logprobs=2, prompt_logprobs=1)
    found, wanted = (x.generate([random_ids(40)], params, use_tqdm=False)[0] for x in (two, one))
    ids = [*wanted.prompt_token_ids[1:], *wanted.outputs[0].token_ids]

    def scores(output):
        rows = output.prompt_logprobs[1:] + output.outputs[0].logprobs
        return [row[token].logprob for token, row in zip(ids, rows, strict=True)]

    assert scores(found) == pytest.approx(scores(wanted), abs=0.05)


def test_structured_output_beside_a_free_request(one, two):
    regex = r"( the|he)[α-ω]{2,3}\d"
    wanted = {"structured_outputs": StructuredOutputsParams(regex=regex), "max_tokens": 20}
    params = [SamplingParams(seed=n, presence_penalty=n % 2, **wanted) for n in range(8)]
    outputs = two.generate(["a"] * 9, [greedy(4), *params], use_tqdm=False)
    assert all(re.fullmatch(regex, each.outputs[0].text) for each in outputs[1:])
    found = [x.outputs[0].token_ids for x in outputs[1:]]
    assert_same_draws(one, ["a"] * 8, params, found)
    assert current().name == "cuda" or found == answers(one, ["a"] * 8, params)


def test_a_mixture_of_experts(tmp_path, place):
    """Transformers' answers, to prompts in which no two experts all but tie."""
    with np.load(ROOT / "tests/references/experts.npz") as values:
        prompts, wanted = (values[name][:2].tolist() for name in ("moe_prompts", "moe_answers"))
    two = tiny_llm(write_model(tmp_path, "moe"), tensor_parallel_size=2, **OPTIONS)
    assert answers(two, prompts, greedy(8)) == wanted


@pytest.mark.parametrize("name", ["compressed-128", "fp8-channel"])
def test_quantized_weights(published, name, place):
    one, two = (tiny_llm(published / name, tensor_parallel_size=n, **OPTIONS) for n in (1, 2))
    prompts, params = [[5, 111], [168, 9]], [greedy(8, ignore_eos=True)] * 2
    assert_same_draws(one, prompts, params, answers(two, prompts, params))


def test_after_ctrl_c_in_any_step_the_engine_goes_on(two):
    params, prompts = SamplingParams(seed=1, max_tokens=5, frequency_penalty=1), [[1, 2], [3]]
    wanted = answers(two, prompts, params)
    for tokens in range(4):
        interrupt = mock.patch.object(core, "extend", wraps=core.extend)
        with interrupt as extend, pytest.raises(KeyboardInterrupt):
            extend.side_effect = [mock.DEFAULT] * tokens + [KeyboardInterrupt]
            answers(two, prompts, params)
        assert answers(two, prompts, params) == wanted
