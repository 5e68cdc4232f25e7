"""Appendix Ec: a KV cache in FP8, written by its own kernel and read by those of both backends."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from ml_dtypes import float8_e4m3fn

from tinyvllm.attention.backend import StepLayout
from tinyvllm.attention.fp8_cache import Fp8Backend, Fp8Cache
from tinyvllm.attention.paged import PagedBackend
from tinyvllm.attention.tensor_core import TensorCoreBackend
from tinyvllm.course.grading.comparing import case, compare, random_bf16, refuses, require, same
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.ordering import marking, run_watching_waits
from tinyvllm.course.suites.paged_scene import Layout, Scene, tiled
from tinyvllm.device import HostArray, bf16, empty, to_device, to_host, upload
from tinyvllm.kernels.attention.fp8_write import fp8_write
from tinyvllm.kernels.attention.paging import AttentionMetadata
from tinyvllm.kernels.ops import launch

UNWRITTEN = 0xFF  # E4M3's NaN.


def to_e4m3(numbers: HostArray) -> HostArray:
    """NumPy's cast gives NaN where a GPU's saturates, so clip first."""
    return np.asarray(np.clip(numbers.astype(np.float32), -448, 448).astype(float8_e4m3fn))


@on_each_device
def check_fp8_cache() -> None:
    with marking():
        _every_number()
        for reader in (PagedBackend, TensorCoreBackend):
            _backend(reader, (6, 2, 64, 5))


def _every_number() -> None:
    """Each bf16 but the NaNs, as a key and as a value. A token has more chunks than threads."""
    numbers = np.arange(1 << 16, dtype=np.uint16).view(bf16)
    with np.errstate(invalid="ignore"):
        numbers = np.resize(numbers[~np.isnan(numbers)], (9, 65, 128))
    rows = np.concatenate([np.zeros_like(numbers), numbers, numbers[::-1]], axis=1)
    positions, table = np.array([0, 1, 2, 3, 4, 5, 6, 7, -1]), np.array([9, 2, 0, 3])
    lists = positions, [1] * 9, table
    metadata = AttentionMetadata(*(to_device(each, np.int32) for each in lists))
    wanted = np.full((2, 4, 3, 65, 128), UNWRITTEN, np.uint8)
    keys, values, qkv = to_device(wanted[0]), to_device(wanted[1]), to_device(rows)
    slots = table[1 + positions[:8] // 3], positions[:8] % 3
    for pool, source in zip(wanted, (numbers, numbers[::-1]), strict=True):
        pool[slots] = to_e4m3(source[:8]).view(np.uint8)
    with case("every bf16 number, in 8 tokens and a row of padding, with KV blocks of 3"):
        fp8_write(keys, values, qkv, metadata)
        compare(to_host(keys), wanted[0], "the keys' bytes", relative=0)
        compare(to_host(values), wanted[1], "the values' bytes", relative=0)
    with refuses("a bf16 cache", TypeError):
        fp8_write(empty(keys.shape), empty(keys.shape), qkv, metadata)


def _backend(reader: type[PagedBackend | TensorCoreBackend], layout: Layout) -> None:
    heads, kv_heads, head_dim, block_size = layout
    lengths = [70, 3, 40]
    given = [random_bf16(n, heads + 2 * kv_heads, head_dim, seed=n)[0] for n in lengths]
    rounded = [np.hstack([x[:, :heads], to_e4m3(x[:, heads:]).astype(x.dtype)]) for x in given]
    scene, unrounded = Scene(layout, lengths, qkv=rounded), Scene(layout, lengths, qkv=given)
    config: Any = SimpleNamespace(layers=2, heads=heads, kv_heads=kv_heads, head_dim=head_dim)
    backend = Fp8Backend(cache := Fp8Cache(config, len(scene.tables), block_size), reader)
    found = [(each.shape, each.itemsize) for each in (*cache.keys, *cache.values)]
    same(found, [(scene.pool.shape[1:], 1)] * 4, "the shape and bytes a number of each array")

    decodes = [(2, 39), (2, 38)]
    rows, tile_starts = tiled([(60, 70), (0, 3)], len(decodes))
    _, tokens, out, exact = scene.step(decodes + rows)
    with np.errstate(invalid="ignore"):
        pool = to_e4m3(scene.pool).view(np.uint8)
    for request, position in decodes + rows:  # The backend must write these itself.
        blocks, offsets = scene.slots(scene.starts[request], np.array([position]))
        pool[:, blocks, offsets] = UNWRITTEN
    upload(cache.keys[1], pool[0])
    upload(cache.values[1], pool[1])
    qkv, (positions, starts, tables) = unrounded.step(decodes + rows).qkv, tokens
    with case(f"2 decodes and 2 prompts in layer 1, read by {reader.__name__}"):
        first = AttentionMetadata(positions[:2], starts[:2], tables)
        backend.plan(StepLayout(tokens, first, tile_starts))
        run_watching_waits(lambda: launch(backend.write_kv(1, qkv)))
        launch(backend.attend(1, out, qkv))
        compare(out, exact, absolute=0.02)

    if isinstance(backend.reader, TensorCoreBackend):
        arrivals = backend.reader.cascade.split.arrivals
        upload(arrivals, np.ones(arrivals.shape, np.int32))
        backend.reset()
        require(not to_host(arrivals).any(), "`reset` must reset the reader.")
