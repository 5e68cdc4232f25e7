"""Lays the chunks of a step end to end, as the flat arrays that the kernels read."""

from array import array
from typing import Generic, NamedTuple, TypeVar

from tinyvllm.engine.request import Chunk
from tinyvllm.kernels.prefill_attention import QUERY_TILE

Ints = TypeVar("Ints")


class Batch(NamedTuple, Generic[Ints]):
    ids: Ints  # These three have an entry for each token.
    positions: Ints
    table_starts: Ints
    output_rows: Ints  # The tokens whose logits are wanted.
    tile_starts: Ints  # The tokens before the first tile are decodes.
    tables: Ints


def flatten(chunks: list[Chunk]) -> "Batch[array[int]]":
    batch = Batch(*(array("i") for _ in Batch._fields))
    for chunk in chunks:
        request, start, end = chunk
        row, count = len(batch.ids), end - start
        batch.ids.extend(request.tokens[start:end])
        batch.positions.extend(range(start, end))
        batch.table_starts.extend([len(batch.tables)] * count)
        batch.tables.extend(request.blocks)
        if chunk.samples:
            batch.output_rows.append(row + count - 1)
        if count > 1 or batch.tile_starts:
            batch.tile_starts.extend(range(row, row + count, QUERY_TILE))
    batch.tile_starts.append(len(batch.ids))
    return batch


def pad(batch: "Batch[array[int]]", size: int) -> None:
    """Fill a batch of decodes up to `size` tokens and outputs, with rows that touch no cache."""
    missing = size - len(batch.ids)
    batch.ids.extend([0] * missing)
    batch.positions.extend([-1] * missing)
    batch.table_starts.extend([0] * missing)
    batch.output_rows.extend([0] * (size - len(batch.output_rows)))
    batch.tile_starts[0] = size
