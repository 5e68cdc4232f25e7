"""One rank's part of a layer, timed on one GPU with the collectives left out. For lesson J."""

from dataclasses import replace

from tinyvllm.course.experiments.tuned_passes import decode_microseconds, prefill_microseconds
from tinyvllm.device import Array
from tinyvllm.distributed.parallel_layers import parallelize
from tinyvllm.layers.skinny_fusion import fuse_skinny
from tinyvllm.loading.config import ModelConfig
from tinyvllm.loading.dummy import RandomCheckpoint
from tinyvllm.models.llama import load_llama

REPEATS = 8  # A decode goes through the layer so often that the model's two ends hardly count.


class _Alone:
    """Its collectives do nothing. They still stand between the ops that would be fused."""

    rank, size = 0, 1

    def all_reduce(self, array: Array) -> None: ...

    def all_gather(self, array: Array) -> None: ...


def shard_microseconds(shard: ModelConfig, prompt: int) -> list[float]:
    """One layer's time in a decode of one request, and in the prefill of `prompt` tokens."""
    model = load_llama(RandomCheckpoint(replace(shard, layers=1, vocab_size=256)))
    model.rewrites = [fuse_skinny]
    parallelize(model, _Alone(), 256, 1)
    (decode,) = decode_microseconds(replace(model, layers=model.layers * REPEATS), [1])
    return [decode / REPEATS, prefill_microseconds(model, prompt)]
