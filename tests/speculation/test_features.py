"""Speculation changes no answer, whatever else the engine is doing."""

import itertools
import sys

import pytest

from tests import tiny
from tests.driving import answers, assert_idle, assert_same_answer, greedy, tiny_llm
from tests.engine.test_robustness import interrupt_at
from tests.speculation.conftest import NGRAM, insistent
from tests.tiny import random_ids
from tinyvllm import SamplingParams
from tinyvllm.course.suites.waiting import copies
from tinyvllm.device import checked, to_host

pytestmark = pytest.mark.slow
TEXT = {"skip_tokenizer_init": False}
ABC = {97: 100, 98: 100, 99: 100}
PROMPTS = [[97, 98, 99, 97, 98], [99, 99, 98], [97, 98, 99, 97, 97, 5, 98, 98, 99]]


def abc(tokens=20, **others):
    """Noise chooses among three letters, so n-grams recur, and rounding next to never matters."""
    settings = {"temperature": 4, "seed": 1, "max_tokens": tokens, "logit_bias": ABC}
    return SamplingParams(**settings | others)


def completions(llm, params, prompts=PROMPTS):
    return [x for each in llm.generate(prompts, params, use_tqdm=False) for x in each.outputs]


def assert_speculated(llm):
    stats = llm.engine.core.stats
    assert 0 < stats.accepted_tokens < stats.draft_tokens
    stats.accepted_tokens = stats.draft_tokens = 0
    assert_idle(llm)


@pytest.fixture(scope="module")
def plain(target):
    return tiny_llm(target, tuned=False, **TEXT)


@pytest.fixture(scope="module")
def llm(target, config):
    llm = insistent(target, config, tuned=False, block_size=4, **TEXT)
    llm.engine.core.core.overlap = True
    return llm


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n": 2, "top_k": 2},
        {"top_p": 0.6},
        {"min_p": 0.8},
        {"repetition_penalty": 1.05},
        {"presence_penalty": 1, "frequency_penalty": 2},
        {"min_tokens": 9, "stop_token_ids": [99]},
        {"stop": ["cab", "bbb", "aaa"]},
        {"stop": "cb", "include_stop_str_in_output": True, "min_tokens": 6},
        {"logprobs": 2, "prompt_logprobs": 1},
    ],
    ids=lambda each: "-".join(each) or "plain",
)
def test_a_seed_gives_the_same_answer_with_every_option(llm, plain, options):
    found, wanted = (completions(each, abc(**options)) for each in (llm, plain))
    for one, other in zip(found, wanted, strict=True):
        for field in ("token_ids", "text", "finish_reason", "stop_reason"):
            assert getattr(one, field) == getattr(other, field)
        for own, right in zip(one.logprobs or [], other.logprobs or [], strict=True):
            token = next(iter(right))
            assert own[token].logprob == pytest.approx(right[token].logprob, abs=0.05)
            assert own[token].decoded_token == right[token].decoded_token
    assert_speculated(llm)


@pytest.mark.parametrize("options", [{"tuned": True}, {"enforce_eager": True}], ids=str)
def test_greedy_text_is_the_same_up_to_ties(target, plain, options):
    prompts = [random_ids(6, seed=1) * 2, [3]]
    llm = insistent(target, {"model": target, "num_speculative_tokens": 4}, **options)
    for prompt, *pair in zip(
        prompts, *(answers(x, prompts, greedy(14)) for x in (llm, plain)), strict=True
    ):
        assert_same_answer(target, prompt, *pair)
    stats = llm.engine.core.stats
    assert stats.accepted_tokens > 0.6 * stats.draft_tokens > 0  # It drafts for itself.


def test_with_preemption_and_chunked_prefill(target, config, plain):
    sizes = {"block_size": 4, "num_gpu_blocks_override": 11, "max_num_batched_tokens": 7}
    llm = insistent(target, config, tuned=False, **sizes)
    params = abc(frequency_penalty=1)
    assert answers(llm, PROMPTS, params) == answers(plain, PROMPTS, params)
    assert llm.engine.scheduler.preemptions
    assert_speculated(llm)


def test_the_prefix_cache_gets_only_accepted_tokens(llm, plain):
    (answer,) = answers(llm, [7, 97, 98], abc(24))
    assert_speculated(llm)
    prompt, params = [7, 97, 98, *answer], greedy(1, logprobs=0)
    found, wanted = (each.generate(prompt, params, use_tqdm=False)[0] for each in (llm, plain))
    assert found.num_cached_tokens >= 20
    scores = [each.outputs[0].cumulative_logprob for each in (found, wanted)]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)


def test_every_max_tokens_is_met_exactly(llm, plain):
    (whole,) = answers(plain, PROMPTS[0], abc(9))
    for count in range(1, 10):
        assert answers(llm, PROMPTS[0], abc(count)) == [whole[:count]]
    assert_idle(llm)


@pytest.mark.parametrize(
    ("limit", "length"), [({"max_model_len": 23}, 23), ({"num_gpu_blocks_override": 6}, 25)]
)
def test_an_answer_can_fill_the_context_or_the_cache(target, config, plain, limit, length):
    llm = insistent(target, config, tuned=False, block_size=4, **limit)
    assert answers(llm, PROMPTS[0], abc(None)) == answers(plain, PROMPTS[0], abc(length - 5))
    assert_speculated(llm)


def test_an_abort_at_any_step_harms_no_other_request(llm, plain):
    (wanted,) = answers(plain, PROMPTS[1], abc(12))
    for steps in range(5):
        doomed, other = (llm.engine.add(prompt, abc(12)) for prompt in PROMPTS[:2])
        for _ in range(steps):
            llm.engine.step()
        llm.engine.abort(doomed)
        while llm.engine.has_work:
            llm.engine.step()
        assert (doomed.finish_reason, other.tokens[3:]) == ("abort", wanted)
    assert_speculated(llm)


def test_ctrl_c_in_a_step_loses_no_token_and_no_block(llm, plain):
    params = abc(7, frequency_penalty=1, logprobs=0)
    (wanted,) = completions(plain, params, PROMPTS[0])
    for line in itertools.count(0, 41):
        request, was_interrupted = llm.engine.add(PROMPTS[0], params), False
        sys.settrace(interrupt_at(line, "SpeculativeCore.step", "engine/core|speculation/"))
        while llm.engine.has_work:
            try:
                llm.engine.step()
            except KeyboardInterrupt:
                was_interrupted = True
        sys.settrace(None)
        assert (request.text, len(request.logprobs)) == (wanted.text, 7), line
        assert_idle(llm)
        if not was_interrupted:
            break
    assert line > 300


def test_a_verifying_step_is_clean_in_checked_mode(target, draft):
    config = {"model": draft, "num_speculative_tokens": 2}
    llm = insistent(target, config, tuned=True, enforce_eager=True)  # A replay is not checked.
    with checked():
        answers(llm, PROMPTS[:2], abc(4))
    assert llm.engine.core.stats.drafts


def test_a_verifying_step_is_one_replay_and_one_wait(target, monkeypatch):
    llm = insistent(target, NGRAM, tuned=False)
    request, loop = llm.engine.add(PROMPTS[0], abc(30)), llm.engine.core
    while loop.stats.drafts < 2:
        llm.engine.step()
    monkeypatch.setattr(loop.runner.forward_pass.model, "forward", None)
    with copies() as events:
        ((_, start, end),) = llm.engine.step()
    assert (events, end - start) == (["queue", "wait for step 1"], 4)
    llm.engine.abort(request)


def test_with_64_requests_it_drafts_nothing_and_overlaps(target, config):
    llm = insistent(target, config, tuned=False, max_num_seqs=64)
    loop = llm.engine.core
    loop.core.overlap, loop.proposer.propose = True, None
    with copies() as events:
        answers(llm, [[97, 97]] * 64, greedy(3))
    assert events[:3] == ["queue", "queue", "wait for step 1"]


@pytest.mark.slow
def test_the_rows_of_one_long_draft_share_their_prefix(tmp_path):
    folder = tiny.write_model(tmp_path, "wide-heads", num_hidden_layers=1)
    config, sizes = {"model": folder, "num_speculative_tokens": 9}, {"max_model_len": 300}
    sizes |= {"num_gpu_blocks_override": 24, "block_size": 16, "max_num_batched_tokens": 288}
    llm, prompts = insistent(folder, config, tuned=True, **sizes), [tiny.random_ids(270)]
    assert answers(llm, prompts, abc(12)) == answers(tiny_llm(folder, **sizes), prompts, abc(12))
    assert llm.engine.core.stats.accepted_tokens >= 9
    assert to_host(llm.engine.core.runner.forward_pass.backend.cascade.shared)[:10].min() >= 256
