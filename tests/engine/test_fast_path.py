"""No option makes the loop wait for the device, and a short prompt costs no Python launches."""

import re
from unittest import mock

import pytest

from tests.course.released import FORMAT_1
from tests.driving import answers, assert_idle, assert_same_answer, greedy, tiny_llm
from tests.tiny import random_ids, write_model
from tinyvllm import SamplingParams
from tinyvllm.course.suites.waiting import copies
from tinyvllm.device import checked, to_host

pytestmark = pytest.mark.slow
OPTIONS = [
    {"repetition_penalty": 1.3},
    {"presence_penalty": 1, "frequency_penalty": 0.5},
    {"logit_bias": {3: 2.0}},
    {"min_p": 0.1},
    {"min_tokens": 3, "stop_token_ids": [7]},
    {"logprobs": 2},
    {"prompt_logprobs": 1},
]


@pytest.fixture(scope="module")
def llm(tiny_folder):
    return tiny_llm(tiny_folder, tuned=True, max_num_seqs=4)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda each: next(iter(each)))
def test_the_next_step_is_launched_before_python_waits_for_anything(llm, options):
    core = llm.engine.core
    with copies() as events:

        def launch(step, real=core.runner.launch):
            result = real(step)
            events.append("launched")
            return result

        with mock.patch.object(core.runner, "launch", launch):
            answers(llm, [[1, 2, 3], [4, 5]], [greedy(4), SamplingParams(max_tokens=4, **options)])
    order = "".join({"launched": "L", "queue": ""}.get(x, x[0]) for x in events)
    assert re.fullmatch("L(Lw+){3}w+", order), events


@pytest.mark.parametrize("options", OPTIONS, ids=lambda each: next(iter(each)))
def test_overlap_changes_no_result_under_chunking_and_preemption(tiny_folder, options):
    sizes = {"block_size": 4, "num_gpu_blocks_override": 7, "max_num_batched_tokens": 6}
    prompts = [random_ids(length, seed=length) for length in (9, 5, 11)]
    params = SamplingParams(temperature=1e5, seed=1, max_tokens=9, **options)  # No near ties.
    results = []
    for overlap in (False, True):
        llm = tiny_llm(tiny_folder, tuned=False, **sizes)
        llm.engine.core.overlap = overlap
        results.append(llm.generate(prompts, params, use_tqdm=False))
        assert llm.engine.scheduler.preemptions
        assert_idle(llm)
    for one, other in zip(*results, strict=True):
        assert one.outputs[0].token_ids == other.outputs[0].token_ids
        assert scores(one) == pytest.approx(scores(other), abs=0.05)


def scores(output):
    prompt, answer = output.prompt_logprobs or [None], output.outputs[0].logprobs or []
    assert len(prompt) in (1, len(output.prompt_token_ids))
    return [next(iter(each.values())).logprob for each in [*prompt[1:], *answer]]


def test_short_prompts_and_mixed_steps_are_replayed(llm, tiny_folder):
    def mixed(lengths):
        requests = [llm.engine.add(random_ids(lengths[0], seed=1), greedy(4))]
        llm.engine.step()
        requests += [llm.engine.add(random_ids(n, seed=n), greedy(2)) for n in lengths[1:]]
        while llm.engine.has_work:
            llm.engine.step()
        return requests

    mixed([9, 20, 17])
    model = llm.engine.core.runner.forward_pass.model
    with mock.patch.object(model, "forward", side_effect=AssertionError("Python ran a pass")):
        requests = mixed([14, 2, 55])
    plain = tiny_llm(tiny_folder, tuned=False, enforce_eager=True)
    for request in requests:
        prompt = request.tokens[: request.prompt_length]
        (alone,) = answers(plain, prompt, request.params)
        assert_same_answer(tiny_folder, prompt, request.tokens[len(prompt) :], alone)


@pytest.mark.parametrize("kv_cache_dtype", ["auto", "fp8"])
def test_a_replayed_step_groups_interleaved_prompts(tmp_path, kv_cache_dtype):
    folder = write_model(tmp_path, "wide-heads", num_hidden_layers=1)
    systems = [random_ids(260, seed=1), random_ids(290, seed=2), [5]]
    prompts = [systems[n % 3] + random_ids(3, seed=n) for n in range(20)]
    outputs = {}
    for tuned in (False, True):
        llm = tiny_llm(folder, tuned=tuned, kv_cache_dtype=kv_cache_dtype, max_num_seqs=24)
        params = SamplingParams(temperature=1e5, seed=1, max_tokens=4, logprobs=0)
        outputs[tuned] = llm.generate(prompts, params, use_tqdm=False)
    backend = llm.engine.core.runner.forward_pass.backend
    shared = to_host(getattr(backend, "reader", backend).cascade.shared)[:20]
    assert shared.tolist() == [[256, 288, 0][n % 3] for n in range(20)]
    for plain, grouped in zip(*outputs.values(), strict=True):
        assert scores(grouped) == pytest.approx(scores(plain), abs=0.05)


def test_padded_steps_are_clean_in_checked_mode(tiny_folder):
    with checked():
        llm = tiny_llm(tiny_folder, tuned=True, max_num_seqs=2)
        found = answers(llm, [[1, 2, 3], [4, 5], [6, 7]], [greedy(4), greedy(1), greedy(2)])
    assert list(map(len, found)) == [4, 1, 2]


def test_the_released_answer_to_stream_a_crowd_streams_real_tokens(llm):
    (text,) = (x for x in FORMAT_1["27_the_engine.ipynb"]["answers"].values() if "stream_all" in x)
    exec(text, names := {})
    prompts, params = [[1, 2, 3], [9]], [SamplingParams(temperature=1e5, seed=2, max_tokens=4)] * 2
    events = list(names["stream_all"](llm.engine, prompts, params))
    found = [[token for owner, token in events if owner == index] for index in (0, 1)]
    assert found == answers(llm, prompts, params)
