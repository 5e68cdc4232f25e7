# Promoted from notebooks/F_speculative_decoding.ipynb.
"""The verifying step: one forward pass checks every request's drafted tokens."""

from array import array
from collections.abc import Iterable

from tinyvllm.device import Array
from tinyvllm.engine.batch import Batch, flatten
from tinyvllm.engine.cuda_graphs import CudaGraphs
from tinyvllm.engine.forward_pass import ForwardPass
from tinyvllm.engine.model_runner import ModelRunner
from tinyvllm.engine.request import Request
from tinyvllm.engine.step import Runner, StepInput, StepOutput
from tinyvllm.layers.activations import allocate_activations
from tinyvllm.sampling.metadata import LogitsProcessor, SamplingRow
from tinyvllm.sampling.sampler import Sampler

Run = tuple[Iterable[int], int, list[int]]  # A block table, a position, and the ids from there on.


def accept(draft: list[int], drawn: list[int]) -> list[int]:
    """drawn[i] is the target's token after draft[:i]. It counts only if all of those are right."""
    count = 0
    while count < len(draft) and draft[count] == drawn[count]:
        count += 1
    return drawn[: count + 1]


def decode_rows(runs: Iterable[Run]) -> "Batch[array[int]]":
    """Every token is a row of the decode kernel, and has a row of logits."""
    batch = flatten([])
    for blocks, start, ids in runs:
        batch.ids.extend(ids)
        batch.positions.extend(range(start, start + len(ids)))
        batch.table_starts.extend([len(batch.tables)] * len(ids))
        batch.tables.extend(blocks)
    batch.decode_positions.extend(batch.positions)
    batch.output_rows.extend(range(len(batch.ids)))
    batch.tile_starts[0] = len(batch.ids)  # There are no tiles.
    return batch


def sampling_rows(request: Request, draft: list[int]) -> list[SamplingRow]:
    """Each is the row that a plain step would have, if the draft up to there were the answer."""
    first, wants_tokens = request.sampling_row(), request.params.edits_logits
    return [
        first._replace(
            position=first.position + count,
            tokens=request.tokens + draft[:count] if wants_tokens else None,
        )
        for count in range(len(draft) + 1)
    ]


def verify(runner: Runner, requests: list[Request], drafts: list[list[int]]) -> StepOutput:
    """Each request must have just its newest token pending, and KV blocks for its draft."""
    runs, rows = [], []
    for request, draft in zip(requests, drafts, strict=True):
        runs.append((request.blocks, request.computed, [request.tokens[-1], *draft]))
        rows += sampling_rows(request, draft)
    by_row = runner.launch(StepInput(decode_rows(runs), rows, []))()

    output, first = StepOutput([], {}, []), 0
    for index, draft in enumerate(drafts):
        own = range(first, first := first + len(draft) + 1)
        output.tokens.append(accept(draft, [by_row.tokens[row][0] for row in own]))
        if own.start in by_row.logprobs:
            output.logprobs[index] = [by_row.logprobs[row][0] for row in own]
    return output


class Provisional:
    """A logits processor that is never told what was drawn, since that may yet be thrown away."""

    def __init__(self, processor: LogitsProcessor) -> None:
        self.processor = processor

    def apply(self, logits: Array, rows: list[SamplingRow]) -> None:
        self.processor.apply(logits, rows)

    def accept(self, tokens: Array) -> None:
        """So it works from each row's `tokens`, as it does for a request that is new to it."""


def verifying_runner(plain: ModelRunner, rows: int, max_table: int) -> ModelRunner:
    """It shares the weights and the KV cache, and has its own buffers, sampler and graphs."""
    model, backend = plain.forward_pass.model, plain.forward_pass.backend
    buffers = allocate_activations(model.config, rows, rows)
    sampler = Sampler(rows, model.config.eos_token_ids, plain.sampler.draw, plain.sampler.greedy)
    sampler.processors = [Provisional(each) for each in sampler.processors]
    graphs = CudaGraphs(rows, 0) if plain.graphs else None
    return ModelRunner(ForwardPass(model, backend, buffers, max_table), sampler, graphs)
