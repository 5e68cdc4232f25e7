"""Notebook 27: the engine."""

import contextlib
from collections.abc import Callable, Generator
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinyvllm.course.comparing import Mistake, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import Array, to_device
from tinyvllm.engine.chunk import Chunk
from tinyvllm.engine.core import Engine
from tinyvllm.engine.prefix_cache import PrefixCachingPool
from tinyvllm.engine.sampling_params import SamplingParams
from tinyvllm.engine.scheduler import Scheduler

VOCAB = 100
PROMPTS = [list(range(10, 19)), [30], [50, 51, 52]]
PARAMS = [SamplingParams(temperature=0, max_tokens=count) for count in (7, 2, 6)]
ANSWERS = [list(range(19, 26)), [31, 32], list(range(53, 59))]


class _Counting:
    """A model that counts: after token n comes token n + 1."""

    model = SimpleNamespace(config=SimpleNamespace(vocab_size=VOCAB, eos_token_ids=()))

    steps = 0

    def run(self, chunks: list[Chunk]) -> Array:
        self.steps += 1
        following = [chunk.request.tokens[-1] + 1 for chunk in chunks if chunk.samples]
        return to_device(np.eye(VOCAB)[following], np.float32)


def _engine() -> Engine:
    runner: Any = _Counting()
    engine = Engine(Scheduler(PrefixCachingPool(5, 4), 3, 4), runner, None, 50, 0)
    next(engine.numbers)  # As if it had served someone before.
    return engine


def _require_clean(engine: Any, steps_before: int, what: str) -> None:
    require(not engine.has_work, f"{what} still in the engine.")
    require(
        engine.runner.steps == steps_before, "Nobody wants those answers. Abort, and do not run."
    )
    require(engine.scheduler.pool.free_blocks == 5, "Blocks have leaked. Use engine.abort.")


def check_step(step: Callable[[Scheduler, Any], None]) -> None:
    engine = _engine()
    requests = list(map(engine.add, PROMPTS, PARAMS))
    for number in range(60):
        if engine.has_work:
            step(engine.scheduler, engine.runner)
        require(
            number or requests[0].computed == 4,
            "The first chunk covers tokens 0 to 3 and does not sample. It must still advance to 4.",
        )
        require(
            not any(request.finish_reason for request in engine.scheduler.running),
            "A request has finished and is still running. Remove it in the same step.",
        )
    for request, prompt, answer in zip(requests, PROMPTS, ANSWERS, strict=True):
        require(
            request.tokens == prompt + answer,
            f"A model that counts gave {request.tokens}, and not {prompt + answer}. If it stopped "
            "short, are finished requests' blocks being freed?",
        )
    require(getattr(engine.scheduler.pool, "idle", None), "Nothing was cached. Use pool.advance.")


def check_generate(generate: Callable[..., list[Any]]) -> None:
    found = [each.tokens[each.prompt_length :] for each in generate(_engine(), PROMPTS, PARAMS)]
    require(sorted(found) == ANSWERS, f"A model that counts gave {found}, and not {ANSWERS}.")
    require(found == ANSWERS, "The answers come in the order of finishing, not of the prompts.")
    requests = generate(_engine(), PROMPTS[::-1][:2], PARAMS[::-1][:2])
    require(
        requests[0].finish_reason == "length", "The last prompt ended first. Wait for them all."
    )
    engine = _engine()
    with contextlib.suppress(ValueError):
        generate(engine, [*PROMPTS[:2], []], PARAMS)
        raise Mistake("An empty prompt was refused, and the caller never heard of it.")
    _require_clean(engine, 0, "A prompt was refused, and those before it are")


def check_stream(stream_all: Callable[..., Generator[tuple[int, int], None, None]]) -> None:
    events = list(stream_all(_engine(), PROMPTS, PARAMS))
    for index, answer in enumerate(ANSWERS):
        found = [token for owner, token in events if owner == index]
        require(
            found == answer, f"Prompt {index} got {found}, not {answer}. Yield each new token once."
        )
    engine = _engine()
    stream = stream_all(engine, PROMPTS, PARAMS)
    next(stream)
    require(engine.has_work, "The first token came only when all was done. Yield after each step.")
    steps = getattr(engine.runner, "steps", 0)
    stream.close()
    _require_clean(engine, steps, "The caller stopped early, and its requests are")


EXERCISES = {
    "rebuild": Exercise("Rebuild the step", check_step),
    "debug": Exercise("Mend generate", check_generate),
    "transfer": Exercise("Stream a crowd", check_stream),
}
