"""Notebook Gb: prefill attention with wgmma, and its backend."""

import dataclasses

import numpy as np

from tinyvllm.attention.backend import StepLayout
from tinyvllm.attention.hopper import HopperBackend
from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.attention.tensor_core import TensorCoreBackend
from tinyvllm.course.experiments.traffic import llama_config
from tinyvllm.course.grading.comparing import case, compare, random_bf16, refuses, require, same
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.ordering import marking, run_watching_waits
from tinyvllm.course.suites.paged_scene import Runs, Scene, check_empty_tiles, tiled
from tinyvllm.device import bf16, to_host, upload
from tinyvllm.kernels.attention.hopper_attention import hopper_attention
from tinyvllm.kernels.attention.paging import AttentionMetadata
from tinyvllm.kernels.ops import launch

SMALL = 2, 1, 64, 5
SLACK = 0.01  # For values of about 1, since the weights are rounded to bf16.


@on_each_device
def check_hopper_attention() -> None:
    # Each of these starts or ends just before, at or just after the edge of a tile.
    runs = [(0, 1), (0, 33), (127, 128), (126, 130), (128, 129), (380, 390)]
    _prefill(Scene(SMALL, [end for _, end in runs]), runs, blocks=2)
    _prefill(Scene((10, 2, 128, 16), [150, 3]), [(118, 150), (0, 3)], blocks=3)
    _far_from_zero()
    check_empty_tiles(hopper_attention)
    _backend()
    scene = Scene(SMALL, [2])
    qkv, metadata, out, _ = scene.step([(0, 0), (0, 1)])
    arguments = qkv, scene.keys, scene.values, metadata, tiled([(0, 2)])[1]
    with marking():
        run_watching_waits(lambda: hopper_attention(out, *arguments), lets_next_start=False)
    with refuses("an `out` with fewer rows than qkv"):
        hopper_attention(out[:1], *arguments)


def _prefill(
    scene: Scene, runs: Runs, detail: str = "", slack: float = SLACK, blocks: int | None = None
) -> None:
    """The step's first row is a decode, which is another kernel's business."""
    tokens, tile_starts = tiled(runs, first_row=1)
    qkv, metadata, out, exact = scene.step(tokens := [(0, 0), *tokens])
    sizes = f"{scene.heads} heads of {out.shape[2]}, and KV blocks of {scene.block_size}"
    with case(", ".join(filter(None, [f"chunks at positions {runs}", detail, sizes]))):
        hopper_attention(out, qkv, scene.keys, scene.values, metadata, tile_starts, blocks)
        found = to_host(out)
        require((found[0].view(np.int16) == -1).all(), "A row that is in no tile was written.")
        mistakes = {advice: each[1:] for advice, each in scene.mistakes(tokens).items()}
        compare(found[1:], exact[1:], absolute=slack, mistakes=mistakes)


def _far_from_zero() -> None:
    """The first number of each query and key moves the scores, by their product over 8."""
    rows = random_bf16(264, 4, 64, scale=0.5)[0]
    rows[:, :3, 0] = 0
    for shift in (-400, 400):
        moved = rows.copy()
        moved[:, :2, 0], moved[:, 2, 0] = 8, shift
        _prefill(Scene(SMALL, [264], qkv=[moved]), [(256, 264)], f"every score near {shift}")

    # One query alone meets the key, in a lane's upper or lower row. At 87 its weight is still
    # finite, and its sums are not.
    for token, rise in [(257, 9), (257, 87), (262, 87), (262, 2000)]:
        moved = rows.copy()
        moved[token, 1, 0], moved[token - 100, 2, 0], moved[token - 100, 3] = 8, rise, 64
        detail = f"one later key that scores {rise} above the first ones"
        _prefill(Scene(SMALL, [264], qkv=[moved]), [(256, 264)], detail, slack=0.1)


def _backend() -> None:
    scene = Scene(SMALL, [7, 9])
    config = dataclasses.replace(llama_config(), layers=2, heads=2, kv_heads=1, head_dim=64)
    backend = HopperBackend(TensorCoreBackend(cache := KVCache(config, len(scene.tables), 5)))
    rows, tile_starts = tiled([(4, 7)], first_row=1)
    qkv, tokens, out, exact = scene.step(rows := [(1, 8), *rows])
    pool = scene.pool.copy()
    for request, position in rows:  # The backend must write these itself.
        blocks, offsets = scene.slots(scene.starts[request], np.array([position]))
        pool[:, blocks, offsets] = np.array(np.nan, bf16)
    upload(cache.keys[1], pool[0])
    upload(cache.values[1], pool[1])
    decodes = AttentionMetadata(tokens.positions[:1], tokens.table_starts[:1], tokens.tables)
    with case("the backend in layer 1, with a decode and a prompt"):
        backend.plan(StepLayout(tokens, decodes, tile_starts))
        launch([*backend.write_kv(1, qkv), *(ops := backend.attend(1, out, qkv))])
        compare(out, exact, absolute=2 * SLACK)
        same(sum(op.launcher is hopper_attention for op in ops), 1, "the number of Hopper's ops")
    arrivals = backend.inner.cascade.split.arrivals
    upload(arrivals, np.ones(arrivals.shape, np.int32))
    backend.reset()
    require(not to_host(arrivals).any(), "The backend's `reset` must reach the decode kernels.")
