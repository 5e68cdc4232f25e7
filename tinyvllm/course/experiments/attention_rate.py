"""Times a prefill kernel by itself."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course.suites.paged_scene import tiled
from tinyvllm.device import Array, bf16, empty, seconds, to_device
from tinyvllm.kernels.attention.paging import AttentionMetadata


def attention_rate(
    attend: Callable[..., None], head_dim: int, tokens: int = 8192, prompts: int = 1
) -> float:
    """TFLOP/s for 32 heads and 8 KV heads, counting half of the square. `tokens` is 16 * n."""
    rng, rows, table = np.random.default_rng(0), prompts * tokens, tokens // 16
    noise = rng.standard_normal(1_000_003).astype(bf16)

    def random(*shape: int) -> Array:
        return to_device(np.resize(noise, (*shape, head_dim)))

    numbers = np.arange(rows) % tokens, np.arange(rows) // tokens * table
    metadata = AttentionMetadata(
        *(to_device(each, np.int32) for each in (*numbers, rng.permutation(prompts * table)))
    )
    keys, values = random(rows // 16, 16, 8), random(rows // 16, 16, 8)
    arguments = empty((rows, 32, head_dim)), random(rows, 48), keys, values, metadata
    tile_starts = tiled([(0, tokens)] * prompts)[1]
    took = seconds(lambda: attend(*arguments, tile_starts), 5)
    return 4 * rows * tokens / 2 * 32 * head_dim / took / 1e12
