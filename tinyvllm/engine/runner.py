"""Takes a step from the scheduler's lists to logits on the device."""

import itertools
from array import array

import numpy as np

from tinyvllm.device import Array, empty, upload
from tinyvllm.engine.batch import Batch, flatten, pad
from tinyvllm.engine.graphs import Graphs, graph_size
from tinyvllm.engine.request import Chunk
from tinyvllm.kernels.paging import Pages
from tinyvllm.model.activations import Activations
from tinyvllm.model.llama import Llama
from tinyvllm.model.paged_cache import PagedCache


class Runner:
    """Allocates nothing in a step: each uses the first rows of arrays sized for the largest."""

    def __init__(
        self, model: Llama, cache: PagedCache, buffers: Activations, max_table: int, eager: bool
    ) -> None:
        self.model, self.cache, self.buffers = model, cache, buffers
        self.graphs = None if eager else Graphs()
        tokens, requests = len(buffers.stream), len(buffers.logits)
        self.inputs = empty(4 * tokens + 1 + requests * (1 + max_table), np.int32)

    def run(self, chunks: list[Chunk]) -> Array:
        """The logits of the chunks that sample, in order. The next step overwrites them."""
        batch = flatten(chunks)
        outputs = len(batch.output_rows)
        if self.graphs and len(batch.tile_starts) == 1:
            size = min(graph_size(len(chunks)), len(self.buffers.logits))
            pad(batch, size)
            self.send(batch)
            self.graphs.run(size, lambda: self.forward(batch))
        else:
            self.send(batch)
            self.forward(batch)
        return self.buffers.logits[:outputs]

    def send(self, batch: "Batch[array[int]]") -> None:
        """A copy has a fixed cost that dwarfs these few bytes, so they all go in one."""
        joined = np.frombuffer(b"".join(batch), np.int32)
        upload(self.inputs[: len(joined)], joined)

    def forward(self, batch: "Batch[array[int]]") -> None:
        # The tables come last and run to the end, so only the batch's size decides any address.
        starts = list(itertools.accumulate(map(len, batch[:-1]), initial=0))
        sent = Batch(*(self.inputs[a:b] for a, b in itertools.pairwise([*starts, None])))
        pages = Pages(sent.positions, sent.table_starts, sent.tables)
        attend = self.cache.attention(pages, batch.tile_starts[0], sent.tile_starts)

        *per_token, last, logits = self.buffers
        tokens, outputs = len(batch.ids), len(batch.output_rows)
        views = [each[:tokens] for each in per_token] + [last[:outputs], logits[:outputs]]
        self.model.forward(sent.ids, sent.positions, sent.output_rows, attend, Activations(*views))
