"""All that passes between the front end and the engine, on one socket. None of it is text.

Each answer has a number, which the front end gives it. Only our own two ends hold the socket, so
the messages can be pickles.
"""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

from tinyvllm.config import EngineConfig
from tinyvllm.outputs import Logprobs
from tinyvllm.sampling_params import SamplingParams


class Add(NamedTuple):
    """`params.n` answers to each prompt, numbered from `first`. All are taken, or none."""

    first: int
    prompts: list[list[int]]
    params: SamplingParams


class Abort(NamedTuple):
    answers: list[int]


class Ready(NamedTuple):
    """What the front end must know of an engine that has loaded its model."""

    folder: Path
    options: EngineConfig
    max_model_len: int
    vocab_size: int
    eos_token_ids: tuple[int, ...]
    max_running: int
    num_blocks: int


class Began(NamedTuple):
    """It comes with an answer's first token."""

    scheduled: float  # By `time.monotonic`, which both processes share.
    max_length: int
    cached_tokens: int
    prompt_logprobs: list[Logprobs | None] | None


class Gauges(NamedTuple):
    running: int = 0
    waiting: int = 0
    kv_cache_usage: float = 0.0
    preemptions: int = 0
    speculation: dict[str, int] | None = None


class Report(NamedTuple):
    """One for each step, whatever the size of the batch. The keys are answers' numbers."""

    verdicts: dict[int, Exception | None]  # For each `Add`: why it was refused, if it was.
    began: dict[int, Began]
    tokens: dict[int, list[int]]  # An answer that has ended is here, if only with none.
    logprobs: dict[int, list[Logprobs]]
    ended: dict[int, tuple[str, int | str | None]]  # Its finish_reason and stop_reason.
    gauges: Gauges


def merged(reports: list[Report]) -> Report:
    """What one step would have reported, had it done the work of all these."""
    whole = Report({}, {}, {}, {}, {}, reports[-1].gauges)
    for report in reports:
        whole.verdicts.update(report.verdicts)
        whole.began.update(report.began)
        whole.ended.update(report.ended)
        for number, tokens in report.tokens.items():
            whole.tokens.setdefault(number, []).extend(tokens)
        for number, logprobs in report.logprobs.items():
            whole.logprobs.setdefault(number, []).extend(logprobs)
    return whole


class Failed(NamedTuple):
    reason: str


def pack(message: object) -> bytes:
    """A socket carries bytes with no boundaries, so each message begins with its length."""
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(8) + data


class Unpacker:
    def __init__(self) -> None:
        self.held = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        """The messages that these bytes complete."""
        self.held += data
        messages = []
        while len(self.held) >= (end := 8 + int.from_bytes(self.held[:8])):
            messages.append(pickle.loads(self.held[8:end]))
            del self.held[:end]
        return messages
