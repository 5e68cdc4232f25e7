"""Times prefill kernels by themselves."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from tinyvllm.course.layout import CourseError
from tinyvllm.course.suites.paged_scene import tiled
from tinyvllm.device import Array, bf16, empty, seconds, to_device
from tinyvllm.kernels import loader
from tinyvllm.kernels.attention.paging import AttentionMetadata

Launcher = Callable[..., None]


def attention_rate(
    kernels: Mapping[str, Launcher], head_dim: int, tokens: int = 8192
) -> dict[str, float]:
    """TFLOP/s for one prompt, with 32 heads and 8 KV heads, counting half of the square."""
    rng, blocks = np.random.default_rng(0), -(-tokens // 16)
    noise = rng.standard_normal(1_000_003).astype(bf16)

    def random(*shape: int) -> Array:
        return to_device(np.resize(np.roll(noise, rng.integers(10**6)), (*shape, head_dim)))

    numbers = np.arange(tokens), np.zeros(tokens), rng.permutation(blocks)
    metadata = AttentionMetadata(*(to_device(each, np.int32) for each in numbers))
    arrays = random(tokens, 48), random(blocks, 16, 8), random(blocks, 16, 8)
    arguments = empty((tokens, 32, head_dim)), *arrays, metadata, tiled([(0, tokens)])[1]
    work = 4 * tokens**2 / 2 * 32 * head_dim / 1e12
    return {name: work / seconds(partial(run, *arguments), 5) for name, run in kernels.items()}


def edited(launcher: Launcher, file: str, old: str, new: str) -> Launcher:
    """The launcher, with `new` in place of `old` in that kernel file."""
    if old not in (text := loader.read(file)):
        raise CourseError(f"{file} does not have the text {old!r}, so it cannot be replaced.")

    def launch(*arguments: Array) -> None:
        with loader.replaced({file: text.replace(old, new)}):
            launcher(*arguments)

    return launch
