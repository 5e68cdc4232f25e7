import gc
import itertools
import re
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests import tiny
from tests.driving import answers, assert_idle, greedy, tiny_llm
from tests.tiny import random_ids
from tinyvllm import LLM, SamplingParams
from tinyvllm.course.suites.tiny_tokenizer import write_byte_level
from tinyvllm.device import current
from tinyvllm.engine.block_pool import BlockPool
from tinyvllm.engine.core import EngineCore
from tinyvllm.engine.engine import Engine
from tinyvllm.engine.scheduler import Scheduler
from tinyvllm.engine.step import StepOutput
from tinyvllm.loading.dummy import LLAMA_SHAPE

FLAT = SamplingParams(temperature=1e5, seed=1, max_tokens=3)  # Only the noise decides.


def interrupt_at(line, step="EngineCore.step", files="engine/|sampling/"):
    """A trace function that presses Ctrl-C before the nth line that a step runs."""
    lines, stepping = itertools.count(), []

    def trace(frame, event, _):
        if not re.search(f"tinyvllm/({files})", frame.f_code.co_filename):
            return None
        if frame.f_code.co_qualname == step and event in ("call", "return"):
            stepping.append(1) if event == "call" else stepping.pop()
        if event == "line" and stepping and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    return trace


@pytest.mark.slow
def test_ctrl_c_at_any_line_of_a_step_leaks_nothing(tmp_path, both_engines):
    folder = tiny.write_model(tmp_path, "one-kv-head-tied", num_hidden_layers=1)
    llm = tiny_llm(folder, num_gpu_blocks_override=4, block_size=2)
    prompts = [[1, 2, 3], [1, 2, 4]]
    wanted = answers(llm, prompts, FLAT)
    assert llm.engine.scheduler.preemptions
    for line in itertools.count(0, 3):
        sys.settrace(interrupt_at(line))
        try:
            found = answers(llm, prompts, FLAT)
            break
        except KeyboardInterrupt:
            assert_idle(llm)
        finally:
            sys.settrace(None)
    assert line > 300
    assert found == wanted


def test_a_request_that_was_not_the_callers_survives_ctrl_c(tiny_folder, both_engines):
    llm = tiny_llm(tiny_folder)
    (wanted,) = answers(llm, [7], FLAT)
    bystander = llm.engine.add([7], FLAT)
    llm.engine.step()
    sys.settrace(interrupt_at(30))
    with pytest.raises(KeyboardInterrupt):
        answers(llm, [1], FLAT)
    sys.settrace(None)
    while llm.engine.has_work:
        llm.engine.step()
    assert bystander.tokens[1:] == wanted


@pytest.mark.slow
def test_ctrl_c_at_any_line_costs_no_other_request_its_text_or_its_end(tmp_path, both_engines):
    write_byte_level(tiny.write_model(tmp_path, "one-kv-head-tied", num_hidden_layers=1))
    engine = LLM(tmp_path, num_gpu_blocks_override=8).engine
    kept = {"include_stop_str_in_output": True}
    settings = [
        greedy(2, logit_bias={97: 100}),
        greedy(3, logit_bias={97: 100}, stop="aa", **kept),
        greedy(3, logit_bias={98: 100}, stop_token_ids=[98], **kept),
    ]

    def endings(line, settings):
        requests = [engine.add([7], params) for params in settings]
        sys.settrace(interrupt_at(line))
        was_interrupted = False
        while engine.has_work:
            try:
                engine.step()
            except KeyboardInterrupt:
                was_interrupted = True
        sys.settrace(None)
        return was_interrupted, [
            (x.text, x.finish_reason, x.stop_reason, len(x.logprobs or [])) for x in requests
        ]

    wanted = [("aa", "length", None, 0), ("aa", "stop", "aa", 0), ("b", "stop", 98, 0)]
    counted = [greedy(3, frequency_penalty=-2, logprobs=1)]
    for group, whole in [(settings, wanted), (counted, endings(-1, counted)[1])]:
        for line in itertools.count():
            was_interrupted, found = endings(line, group)
            assert found == whole, line
            if not was_interrupted:
                break
        assert line > 100


def test_threads_that_share_an_llm_get_their_own_answers(tmp_path, both_engines):
    write_byte_level(tiny.write_model(tmp_path, "one-kv-head-tied", num_hidden_layers=1))
    llm = LLM(tmp_path, num_gpu_blocks_override=64)

    def ask(seed):
        params = SamplingParams(temperature=1e5, seed=seed, max_tokens=12, ignore_eos=True)
        if seed % 2:
            return "".join(llm.stream([seed], params))
        return llm.generate([seed], params, use_tqdm=False)[0].outputs[0].text

    wanted = list(map(ask, range(12)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(12), timeout=120)) == wanted
    assert_idle(llm)


def test_nothing_keeps_a_dropped_engine_alive(tiny_folder, both_engines):
    llm = tiny_llm(tiny_folder)
    llm.generate([1], greedy(3, logprobs=1))
    cache = weakref.ref(llm.engine.core.runner.forward_pass.backend.cache)
    del llm
    gc.collect()
    assert cache() is None


@pytest.mark.gpu
def test_a_second_engine_gets_the_memory_of_the_first(tiny_folder):
    blocks = current().memory()[0] // 16 // (16 * 1024)  # A sixteenth of what is free.
    used = []
    for _ in range(3):
        llm = tiny_llm(tiny_folder, num_gpu_blocks_override=blocks, enable_prefix_caching=False)
        llm.generate([1], greedy(3))
        del llm
        current().memory()
        used.append(current()._cupy.get_default_memory_pool().total_bytes())
    assert used[-1] <= used[0] + (64 << 20) and used[-1] < blocks * 16 * 1024 / 2 + (2 << 30)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_prompt_of_100_000_tokens():
    options = {"load_format": "dummy", "skip_tokenizer_init": True, "num_gpu_blocks_override": 6400}
    llm, prompt = LLM(LLAMA_SHAPE, **options), random_ids(100_000)
    start = time.perf_counter()
    (decoded,) = llm.generate(prompt, greedy(3, logprobs=0))[0].outputs
    print(f"100,000 tokens took {time.perf_counter() - start:.1f} s")
    # The third token's chance, from the decode kernels and then from the prefill kernels.
    token = decoded.token_ids[2]
    forced = greedy(1, logprobs=0, logit_bias={token: 100})
    (prefilled,) = llm.generate(prompt + decoded.token_ids[:2], forced)[0].outputs
    assert prefilled.cumulative_logprob == pytest.approx(
        decoded.logprobs[2][token].logprob, abs=0.1
    )


class InstantRunner:
    def launch(self, step):
        return lambda: StepOutput([[1]] * len(step.sampling), {}, [])


@pytest.mark.slow
@pytest.mark.parametrize("stop", [None, "never"])
def test_ten_times_the_requests_cost_python_about_ten_times_the_time(stop):
    def seconds_for(count):
        tokenizer = SimpleNamespace(has_text=lambda *_: True, token_bytes=lambda *_: b"a")
        core = EngineCore(Scheduler(BlockPool(99, 4), 32, 99), InstantRunner(), (), overlap=True)
        engine = Engine(core, SimpleNamespace(vocab_size=9), tokenizer, 99, 0)
        requests = [engine.add([1], greedy(2, stop=stop)) for _ in range(count)]
        start = time.process_time()
        while engine.has_work:
            engine.step()
        assert all(request.text == "aa" for request in requests)
        return time.process_time() - start

    gc.disable()  # Its pauses grow with everything else that the test process holds.
    try:
        assert min(seconds_for(20_000) for _ in range(2)) < 25 * seconds_for(2_000)
    finally:
        gc.enable()
