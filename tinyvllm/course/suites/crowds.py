"""Batches of decodes whose block tables share prefixes, and the results that they must give."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from tinyvllm.course.references import oracle
from tinyvllm.device import HostArray, to_device
from tinyvllm.kernels.attention.paging import AttentionMetadata

# A context's length, and the texts that it begins with, each with the position where it ends.
Decode = tuple[int, Mapping[str, int]]
PADDING: Decode = 0, {}


def decode(own: int = 1, **texts: int) -> Decode:
    """`decode(9, system=512, manual=800)` has 809 keys, of which the last 9 are its own."""
    return max(texts.values(), default=0) + own, texts


class Crowd:
    """Those with the same texts have the same KV blocks, as after a prefix cache's hits."""

    def __init__(self, decodes: Sequence[Decode], block_size: int) -> None:
        numbers: dict[object, int] = defaultdict(itertools.count(1).__next__)
        tables = []
        for row, (context, texts) in enumerate(decodes):
            ends = range(block_size, context + block_size, block_size)
            owners = [next((x for x in texts if end <= texts[x]), row) for end in ends]
            tables.append([numbers[each] for each in enumerate(owners)])
        self.blocks = len(numbers) + 1  # One belongs to nobody, so that no table starts at 0.
        order = np.random.default_rng(0).permutation(self.blocks)
        self.tables = [order[table] for table in tables]
        self.contexts = np.array([context for context, _ in decodes])
        starts = np.cumsum([1, *map(len, tables)])[:-1] * (self.contexts > 0)
        lists = self.contexts - 1, starts, np.concatenate([order[:1], *self.tables])
        self.metadata = AttentionMetadata(*(to_device(each, np.int32) for each in lists))

    def attention(self, queries: HostArray, pool: HostArray) -> HostArray:
        """The pool is the keys, and then the values. Padding gives zeros."""
        exact = np.zeros(queries.shape)
        for row in np.flatnonzero(self.contexts):
            own = pool[:, self.tables[row]].reshape(2, -1, *pool.shape[3:])
            exact[row] = oracle.attention(queries[row, None], *own[:, : self.contexts[row]])[0]
        return exact
