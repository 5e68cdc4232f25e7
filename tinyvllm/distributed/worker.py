"""One rank. An executor calls these methods, on every rank at once, in the order given here."""

import contextlib
import dataclasses
import gc
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tinyvllm.config import EngineConfig
from tinyvllm.device import current, empty
from tinyvllm.device.select import wanted
from tinyvllm.distributed.communicator import Communicator
from tinyvllm.distributed.loading import shard_of
from tinyvllm.distributed.meeting import Meeting, NcclMeeting, RingMeeting
from tinyvllm.distributed.parallel_layers import follow_rank_0, parallelize
from tinyvllm.engine.assembly import build_runner
from tinyvllm.engine.model_runner import ModelRunner
from tinyvllm.engine.sizing import max_requests, pool_blocks
from tinyvllm.engine.step import StepInput, StepOutput
from tinyvllm.engine.warm_up import warm_up
from tinyvllm.loading.footprint import weight_bytes
from tinyvllm.loading.opening import open_checkpoint, schemes_of
from tinyvllm.loading.weights import Tensors
from tinyvllm.sampling.logprobs import SLAB
from tinyvllm.sampling_params import SamplingParams


class Worker:
    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size
        self.group: Communicator | None = None  # One rank alone has none.
        self.params: dict[str, SamplingParams] = {}  # Of the last step's requests.
        self.pending: dict[int, Callable[[], StepOutput]] = {}

    def address(self) -> Any:
        """Open the device, and say how the others can reach this rank."""
        if self.size > 1:
            self.meeting: Meeting = (NcclMeeting if wanted() == "cuda" else RingMeeting)(self.rank)
        with contextlib.redirect_stderr(io.StringIO()):  # The driver says it once, for all.
            current()
        return self.meeting.address if self.size > 1 else None

    def connect(self, addresses: list[Any]) -> tuple[str, str]:
        if self.size > 1:
            self.group = self.meeting.join(addresses)
        return current().name, current().description

    def open(self, folder: Path, options: EngineConfig) -> int:
        """How many KV blocks this rank has room for."""
        with contextlib.redirect_stderr(io.StringIO()):  # The driver has opened it, and warned.
            whole = open_checkpoint(folder, options)
        self.options, self.vocab = options, whole.config.vocab_size
        self.shard: Tensors = shard_of(whole, self.rank, self.size) if self.group else whole
        config = self.shard.config
        gathered = 4 * self.size * _max_outputs(options) * config.vocab_size if self.group else 0
        taken = weight_bytes(config, schemes_of(self.shard)) + gathered
        return pool_blocks(dataclasses.replace(config, vocab_size=self.vocab), options, taken)

    def build(self, num_blocks: int, max_table: int, tuned: bool) -> None:
        self.runner = runner = build_runner(self.shard, self.options, num_blocks, max_table, tuned)
        del self.shard
        if self.group:
            join_ranks(runner, self.group, self.vocab, self.options)
            self.share_tokens = follow_rank_0(runner.sampler, self.group)
        if current().name == "cuda" and runner.graphs:
            warm_up(runner, runner.graphs)
        gc.freeze()  # A full collection in any one rank would hold up all of them.

    def launch(self, number: int, step: StepInput, masks: dict[str, bytearray]) -> None:
        """A request's settings come only if it was not in the last step."""
        self.params = {x.request_id: x.params or self.params[x.request_id] for x in step.sampling}
        for request_id, mask in masks.items():
            self.params[request_id].guide = ReadyMask(mask)
        rows = [row._replace(params=self.params[row.request_id]) for row in step.sampling]
        self.pending[number] = self.runner.launch(step._replace(sampling=rows))
        if self.group:
            self.share_tokens()

    def collect(self, number: int) -> StepOutput | None:
        output = self.pending.pop(number)()
        return None if self.rank else output

    def reset(self) -> None:
        self.pending.clear()
        self.runner.reset()


def join_ranks(runner: ModelRunner, group: Communicator, vocab: int, options: EngineConfig) -> None:
    """Make the runner of a shard give the logits of the whole vocabulary."""
    forward_pass = runner.forward_pass
    parallelize(forward_pass.model, group, vocab, _max_outputs(options))
    logits = empty((max_requests(options), vocab), np.float32)
    forward_pass.buffers = forward_pass.buffers._replace(logits=logits)


def _max_outputs(options: EngineConfig) -> int:
    return max(max_requests(options), SLAB)


class ReadyMask:
    """Stands in for a request's `Guide`, which stays with the driver, for one step."""

    grammar = None

    def __init__(self, bits: bytearray) -> None:
        self.bits = bits

    def mask(self, answer: list[int], eos_token_ids: tuple[int, ...]) -> bytearray:
        return self.bits
