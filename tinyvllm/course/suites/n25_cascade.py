"""Notebook 25b: cascade attention, which reads each shared prefix once for a tile of requests."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinyvllm.attention.backend import StepLayout
from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.attention.tensor_core import TensorCoreBackend
from tinyvllm.course.grading.comparing import (
    case,
    compare,
    poisoned,
    random_bf16,
    refuses,
    require,
    same,
)
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.crowds import PADDING, Crowd, Decode, decode
from tinyvllm.course.suites.n25_backend import check_backend
from tinyvllm.course.suites.ordering import marking, run_watching_waits
from tinyvllm.course.suites.paged_scene import Layout
from tinyvllm.device import bf16, empty, to_device, to_host, upload
from tinyvllm.kernels.attention.cascade_attention import CascadeAttention
from tinyvllm.kernels.attention.paging import AttentionMetadata
from tinyvllm.kernels.attention.split_attention import WARPS
from tinyvllm.kernels.ops import launch

SMALL = 6, 2, 64, 5  # With KV blocks of 5, a prefix is a multiple of 320 keys.
WIDE = 1, 1, 128, 16  # Here it is a multiple of 32, and at least 256.
SLACK = 0.01  # For values of about 1, since the weights are rounded to bf16.

Tiles = list[tuple[int, list[int]]]  # The keys of each, and its rows.


@on_each_device
def check_cascade() -> None:
    with marking():
        _groups()
        _one_entry_differs()
        _launcher()
        check_backend()
        first, second = decode(3, a=650), decode(300, b=970)
        crowd = [first, decode(40), second, PADDING] * 4 + [decode(9, a=640)] * 2
        _attend(SMALL, "two groups with a prefix each", crowd + [first] * 14 + [decode(7)])
        crowd = [decode(own, a=290) for own in range(1, 34)] + [decode(2, b=256)] * 7
        _attend(WIDE, "more tiles than thread blocks", [decode(1), *crowd], blocks=4, scale=100)
        _attend(SMALL, "too few to gain", [first] * 3)
        crowd = [decode(1, a=256), decode(1, b=288)] * 8
        _attend(WIDE, "two prefixes in turn", crowd, reads=256 + 288 + 16 * 16)
        _attend(WIDE, "no prefix", [decode(16)] * 16, reads=16 * 16)


def planned_tiles(cascade: CascadeAttention, metadata: AttentionMetadata, tokens: int) -> Tiles:
    """Make a plan, and read it."""
    for array in (cascade.order, cascade.shared, cascade.tiles):
        upload(array, np.full(array.shape, -1, np.int32))
    cascade.plan(metadata, tokens)
    order, shared = to_host(cascade.order).tolist(), to_host(cascade.shared).tolist()
    tiles = to_host(cascade.tiles)[: to_host(cascade.tile_count)[0]].tolist()
    found = sorted((keys, order[first : first + rows]) for first, rows, keys, _ in tiles)
    keys = {row: keys for keys, rows in found for row in rows}
    same(shared[:tokens], [keys.get(row, 0) for row in range(tokens)], "`shared`, by the tiles,")
    return found


def _groups() -> None:
    cascade, a, b = CascadeAttention(*WIDE), decode(a=400), decode(70, b=700)
    deep = [decode(a=256, c=2048), decode(a=256, d=1024)]
    twigs = [decode(a=1024, c=1088), decode(a=1024, d=1088)]
    drafts: list[Decode] = [(context, {"a": 656}) for context in range(639, 644)]
    evens, odds = [*range(0, 16, 2)], [*range(1, 16, 2)]
    cases: dict[str, tuple[list[Decode], Tiles]] = {
        "all share 400 keys": ([a] * 16, [(384, [*range(16)])]),
        "two prompts alternate": ([b, a] * 8, [(384, odds), (672, evens)]),
        "every other row is a stranger": ([decode(500), a] * 8, [(384, odds)]),
        "every other row is padding": ([a, PADDING] * 8, [(384, evens)]),
        "a group has 33": ([b] + [a] * 33, [(384, [*range(1, 33)]), (384, [33])]),
        "groups have 3 and 4": ([a] * 3 + [b] * 4, [(672, [3, 4, 5, 6])]),
        "groups of 3 share 1,024 and 1,056": (
            [decode(a=1024), decode(b=1056)] * 3,
            [(1056, [1, 3, 5])],
        ),
        "255 keys are shared, which is too few": ([decode(99, a=255)] * 16, []),
        "256 keys are shared": ([decode(a=256)] * 16, [(256, [*range(16)])]),
        "a short start splits into long families": (deep * 8, [(1024, odds), (2048, evens)]),
        "a long start splits into short families": (twigs * 8, [(1024, [*range(16)])]),
        "the first row leaves early": ([decode(a=300)] + [a] * 15, [(384, [*range(1, 16)])]),
        "the first row shares more, with others": (
            [deep[0]] * 8 + [decode(a=256)] * 8,
            [(256, [*range(8, 16)]), (2048, [*range(8)])],
        ),
        "the two that a family leaves are too few": (
            [deep[0]] * 14 + [decode(a=256)] * 2,
            [(2048, [*range(14)])],
        ),
        "one request has the positions 638 to 642": (drafts, [(608, [*range(5)])]),
        "they come in reverse": (drafts[::-1], [(608, [*range(5)])]),
        "nobody shares": ([decode(300)] * 16, []),
    }
    for description, (decodes, wanted) in cases.items():
        rows = decodes + [PADDING] * (16 - len(decodes))
        with case(f"a plan for {len(rows)} decodes, where {description}"):
            metadata = Crowd([*rows, a], 16).metadata  # The last row is a prompt's, and has no say.
            same(planned_tiles(cascade, metadata, len(rows)), wanted, "each tile's keys and rows")


def _one_entry_differs() -> None:
    """No prefix cache would make such tables, and the binary search cannot notice them all."""
    cascade, entries, rows = CascadeAttention(*WIDE), 40, 16
    for entry in (0, 1, 14, 32, 38):
        tables = np.tile(np.arange(entries), (rows, 1))
        tables[5, entry] = entries
        lists = [16 * entries] * rows, entries * np.arange(rows), tables.ravel()
        metadata = AttentionMetadata(*(to_device(each, np.int32) for each in lists))
        with case(f"a plan for {rows} decodes, where row 5's table differs at [{entry}] alone"):
            wanted = [(16 * entries, [row for row in range(rows) if row != 5])]
            same(planned_tiles(cascade, metadata, rows), wanted, "each tile's keys and rows")


def _launcher() -> None:
    for heads, kv_heads in [(6, 2), (32, 8), (9, 9)]:
        cascade = CascadeAttention(heads, kv_heads, 128, 16)
        for tokens in (16, 33, 128, 129, 896, 897, 1024, 1025, 9000):
            parts = cascade.parts(tokens)
            require(
                0 <= parts <= WARPS and tokens * heads * parts * (128 + 8) <= cascade.partials.size,
                f"With {tokens} decodes of {heads} heads, `parts` is {parts}. Their Partials must "
                f"fit in `partials`, and only {WARPS} warps can resume from them.",
            )
        same(cascade.parts(1025), 0, "with more decodes than a thread block has threads, `parts`")
    cascade, metadata = CascadeAttention(*SMALL), Crowd([decode(3)], 5).metadata
    out, qkv = empty((1, 6, 64)), empty((1, 10, 64))
    with refuses("a cache with another size of KV block"):
        cascade(out, qkv, empty((9, 16, 2, 64)), empty((9, 16, 2, 64)), metadata, 1)
    with refuses("a step with more decodes than qkv has rows"):
        cascade(out, qkv, empty((9, 5, 2, 64)), empty((9, 5, 2, 64)), metadata, 32)
    upload(cascade.split.arrivals, np.ones(cascade.split.arrivals.shape, np.int32))
    cascade.reset()
    require(not to_host(cascade.split.arrivals).any(), "`reset` must set the counters to 0.")


def _attend(
    layout: Layout,
    detail: str,
    decodes: list[Decode],
    reads: int = 0,
    blocks: int = 64,
    scale: int = 3,
) -> None:
    """With `reads`, watch the launches: they may load that many keys."""
    heads, kv_heads, head_dim, block_size = layout
    crowd, tokens = Crowd(decodes, block_size), len(decodes)
    config: Any = SimpleNamespace(layers=1, heads=heads, kv_heads=kv_heads, head_dim=head_dim)
    backend = TensorCoreBackend(cache := KVCache(config, crowd.blocks, block_size))
    cascade, pool = backend.cascade, random_bf16(2, crowd.blocks, *cache.keys[0].shape[1:])[0]
    cascade.split.blocks = blocks
    upload(cascade.partials, np.full(cascade.partials.shape, np.nan, np.float32))
    upload(cache.keys[0], pool[0].astype(bf16))
    upload(cache.values[0], pool[1].astype(bf16))

    # Sharp queries, so that the parts have very different maxima. At 100, `attend` retries.
    rows, qkv = random_bf16(tokens, heads + 2 * kv_heads, head_dim, scale=scale)
    out = poisoned((tokens, heads, head_dim))

    def work() -> None:
        backend.plan(StepLayout(crowd.metadata, crowd.metadata, to_device([tokens], np.int32)))
        launch(backend.attend(0, out, qkv))

    run: Callable[..., Any] = run_watching_waits if reads else lambda work: work()
    with case(f"{tokens} decodes, {detail}, and {heads} heads of {head_dim}"):
        trace = run(work)
        compare(out, crowd.attention(rows[:, :heads], pool), absolute=2 * SLACK)
        if trace is not None:
            found = trace.accesses("keys")["bytes"].sum() // (2 * head_dim)
            require(
                found <= reads, f"The numbers are right, but it loads {found} keys, not {reads}."
            )
