# Promoted from notebooks/J_tensor_parallelism.ipynb.
"""Adds the collectives to a shard. A column-parallel linear needs none, and stays as loaded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinyvllm.device import Array, empty
from tinyvllm.distributed.communicator import Communicator
from tinyvllm.kernels.elementwise.vocab_shards import join_logits, shard_embedding
from tinyvllm.kernels.ops import Op
from tinyvllm.layers.linear import Linear
from tinyvllm.layers.mlp import MLP
from tinyvllm.models.decoder import Decoder
from tinyvllm.sampling.sampler import Sampler


@dataclass
class RowParallel:
    """A linear that has only some of its inputs, or an MLP that ends in one."""

    shard: Linear | MLP
    group: Communicator

    def ops(self, out: Array, x: Array, *others: Any) -> list[Op]:
        return [*self.shard.ops(out, x, *others), Op(self.group.all_reduce, out)]


@dataclass
class ParallelHead:
    shard: Linear
    group: Communicator
    room: Array  # [ranks, the most tokens, ids in a shard]

    def ops(self, out: Array, x: Array) -> list[Op]:
        ranks, _, width = self.room.shape
        shards = self.room.reshape(-1)[: ranks * len(x) * width].reshape(ranks, len(x), width)
        own = self.shard.ops(shards[self.group.rank], x)
        return [*own, Op(self.group.all_gather, shards), Op(join_logits, out, shards)]


def parallelize(model: Decoder, group: Communicator, vocab: int, max_outputs: int) -> None:
    """Afterwards this shard, run beside the others, gives the whole model's logits."""
    width = model.config.vocab_size

    def embed_in_parallel(ops: list[Op]) -> list[Op]:
        out, table, ids = ops[0].arguments
        lookup = Op(shard_embedding, out, table, ids, group.rank * width)
        return [lookup, Op(group.all_reduce, out), *ops[1:]]

    model.rewrites.insert(0, embed_in_parallel)
    for layer in model.layers:
        layer.attention.output = RowParallel(layer.attention.output, group)
        layer.mlp = RowParallel(layer.mlp, group)
    room = empty((group.size, max_outputs, width), np.float32)
    model.head = ParallelHead(model.head, group, room)
    model.config = replace(model.config, vocab_size=vocab)


def follow_rank_0(sampler: Sampler, group: Communicator) -> Callable[[], None]:
    """Call the result after sampling. It replaces every rank's tokens with rank 0's."""
    drawn = empty((group.size, len(sampler.tokens)), np.int32)
    sampler.tokens = drawn[0]
    return lambda: group.all_gather(drawn)
