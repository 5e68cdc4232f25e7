import numpy as np
import pytest

from tests.kernels.numbers import assert_rounded
from tinyvllm.course.grading.comparing import poisoned, random_bf16
from tinyvllm.course.suites.crowds import PADDING, Crowd, decode
from tinyvllm.course.suites.n25_cascade import planned_tiles
from tinyvllm.course.suites.nec_fp8_kv_cache import to_e4m3
from tinyvllm.device import to_device
from tinyvllm.kernels.attention.cascade_attention import CascadeAttention


def attend_to(attend, layout, decodes, scale=1, fp8=False):
    """Check the result, and return each tile's keys and rows."""
    heads, kv_heads, head_dim, block_size = layout
    crowd, tokens = Crowd(decodes, block_size), len(decodes)
    host_pool, pool = random_bf16(2, crowd.blocks, block_size, kv_heads, head_dim, scale=scale)
    if fp8:
        rounded = to_e4m3(host_pool)
        host_pool, pool = rounded.astype(np.float64), to_device(rounded.view(np.uint8))
    host, qkv = random_bf16(tokens, heads + 2 * kv_heads, head_dim, scale=scale, seed=1)
    tiles = planned_tiles(attend, crowd.metadata, tokens) if attend.parts(tokens) else None
    attend(out := poisoned((tokens, heads, head_dim)), qkv, *pool, crowd.metadata, tokens)
    assert_rounded(out, crowd.attention(host[:, :heads], host_pool), slack=0.008 * scale)
    return tiles


@pytest.mark.parametrize(
    ("layout", "scale", "fp8", "shared"),
    [
        ((4, 1, 64, 16), 1, False, 640),
        ((6, 2, 64, 24), 8, False, 576),
        ((2, 1, 128, 16), 1, False, 672),
        ((3, 1, 64, 16), 8, True, 640),
        ((2, 1, 128, 16), 1, True, 672),
    ],
)
def test_a_shared_prefix(layout, scale, fp8, shared, both_modes):
    crowd = [decode(own, a=690) for own in (*range(1, 32), 300, 2, 3)]
    tiles = attend_to(CascadeAttention(*layout), layout, [decode(9), *crowd, PADDING], scale, fp8)
    assert tiles == [(shared, [*range(1, 33)]), (shared, [33, 34])]


@pytest.mark.parametrize("prompts", [2, 4, 8, 16])
def test_interleaved_prompts_of_different_lengths_with_strangers_among_them(prompts):
    layout, names = (1, 1, 128, 16), [n % (prompts + 1) for n in range(7 * prompts + 7)]
    crowd = [decode(1 + n, **{f"p{n}": 256 + 32 * n}) if n else decode(300) for n in names]
    tiles = attend_to(CascadeAttention(*layout), layout, crowd)
    rows = [[row for row, name in enumerate(names) if name == n] for n in range(prompts + 1)]
    assert tiles == [(256 + 32 * n, rows[n]) for n in range(1, prompts + 1)]


def test_no_step_uses_anything_of_the_plan_before():
    layout = (2, 1, 64, 16)
    attend, a, stranger = CascadeAttention(*layout), decode(a=640), decode(530)
    assert attend_to(attend, layout, [a] * 16) == [(640, [*range(16)])]
    assert attend_to(attend, layout, [stranger] * 8 + [a] * 8) == [(640, [*range(8, 16)])]
    assert attend_to(attend, layout, [a] * 8 + [stranger] * 8) == [(640, [*range(8)])]
    assert attend_to(attend, layout, [stranger] * 16) == []


@pytest.mark.parametrize("first", [510, 512, 575, 638])
def test_rows_with_one_table_and_consecutive_positions(first):
    """As when drafted tokens are checked. Each row must see its own keys, and no later ones."""
    layout = (2, 1, 64, 16)
    crowd = [(first + n, {name: 656}) for name in "abc" for n in range(6)]
    tiles = attend_to(CascadeAttention(*layout), layout, crowd, scale=2)
    assert all(keys < crowd[row][0] for keys, rows in tiles for row in rows)
    assert len(tiles) == (3 if first > 510 else 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_trees(seed):
    random, layout = np.random.default_rng(seed), (2, 1, 128, [16, 1, 48][seed % 3])
    paths = [{}]
    for number in range(8):
        parent = paths[random.integers(len(paths))]
        end = max(parent.values(), default=0) + int(random.integers(1, 400))
        paths.append(parent | {f"text{number}": end})
    chosen = random.integers(-1, len(paths), random.integers(40, 100))
    crowd = [PADDING if n < 0 else decode(int(random.integers(1, 40)), **paths[n]) for n in chosen]
    assert attend_to(CascadeAttention(*layout), layout, crowd)


@pytest.mark.slow
def test_the_largest_batch():
    layout, crowd = (1, 1, 128, 16), [PADDING] * 1024
    crowd[::93] = [decode(a=256)] * 12
    assert attend_to(CascadeAttention(*layout), layout, crowd) == [(256, [*range(0, 1024, 93)])]


def test_a_crowd_too_large_for_the_partials_is_still_served():
    layout = (9, 9, 64, 16)
    attend = CascadeAttention(*layout)
    assert (attend.parts(896), attend.parts(897)) == (1, 0)
    attend_to(attend, layout, [PADDING] * 896 + [decode(3)])


def test_arrays_of_another_shape_are_refused():
    with pytest.raises(ValueError, match="'HEADS': 2"):
        attend_to(CascadeAttention(2, 1, 64, 16), (4, 1, 64, 16), [decode(3)])
