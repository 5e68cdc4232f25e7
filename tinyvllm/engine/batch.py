# Promoted from notebooks/19_paged_cache.ipynb.
"""Lays the chunks of a step end to end, as the flat arrays that the kernels read."""

from array import array
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tinyvllm.engine.chunk import Chunk
from tinyvllm.kernels.attention.heads import QUERY_TILE

Ints = TypeVar("Ints")


class Batch(NamedTuple, Generic[Ints]):
    ids: Ints  # These three have an entry for each token.
    positions: Ints
    table_starts: Ints
    decode_positions: Ints  # Of the rows that the decode kernel takes.
    output_rows: Ints  # The tokens whose logits are wanted.
    tile_starts: Ints  # The tokens before the first tile are decodes.
    tables: Ints


def flatten(chunks: list[Chunk]) -> "Batch[array[int]]":
    batch = Batch(*(array("i") for _ in Batch._fields))
    for chunk in chunks:
        request, start, end = chunk
        row, count = len(batch.ids), end - start
        batch.ids.fromlist(request.tokens[start:end])
        if request.in_flight:  # Notebook 26c: the device will look this token up by itself.
            batch.ids.append(~request.row)
        if count == 1:  # Most chunks are decodes, and for one number NumPy is slow.
            batch.positions.append(start)
            batch.table_starts.append(len(batch.tables))
        else:  # The GPU waits for a long prompt's lists, so they are not made number by number.
            batch.positions.frombytes(np.arange(start, end, dtype=np.int32).tobytes())
            batch.table_starts.extend(array("i", [len(batch.tables)]) * count)
        batch.tables.extend(request.blocks)
        batch.output_rows.extend(range(row + count - chunk.num_logits, row + count))
        if count > 1 or batch.tile_starts:
            batch.tile_starts.extend(range(row, row + count, QUERY_TILE))
    batch.tile_starts.append(len(batch.ids))
    batch.decode_positions.extend(batch.positions[: batch.tile_starts[0]])
    return batch
