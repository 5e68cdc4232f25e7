"""wgmma and mbarriers: the manual's layouts, and the faults that checked mode must find."""

import numpy as np
import pytest

from tinyvllm.course.grading.comparing import poisoned, random_bf16
from tinyvllm.device import KernelError, Module, Source, bf16, checked, current, to_device, to_host
from tinyvllm.kernels import loader

# Shared memory is filled by NumPy, and the descriptors' other fields come from Python.
RAW = """
#include "swizzle.cuh"
#include "wgmma.cuh"
__global__ void product(float* out, const bf16x8* image, uint64_t a, uint64_t b, bool transposed) {
    struct alignas(1024) Memory { bf16x8 chunks[2048]; };
    __shared__ Memory memory;
    for (int i = threadIdx.x; i < 2048; i += 128) memory.chunks[i] = image[i];
    proxy_fence();
    __syncthreads();
    uint64_t start = shared_address(&memory) / 16;
    float c[16][4];
    wgmma_fence();
    if (transposed) wgmma<true, false>(c, start + a, start + b);
    else wgmma<false, false>(c, start + a, start + b);
    wgmma_commit();
    wgmma_wait<0>(c);
    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    for (int i = 0; i < 64; ++i)
        out[(row + i % 4 / 2 * 8) * 128 + i / 4 * 8 + column + i % 2] = c[i / 4][i % 4];
}
"""

# Warpgroup 1 passes three tiles through one stage, and warpgroup 0 adds up their products.
PIPELINE = """
#include "mbarrier.cuh"
#include "swizzle.cuh"
#include "wgmma.cuh"
__global__ void pipeline(float* out, const bf16x8* tiles) {
    __shared__ SwizzledTile<64, 64> tile;
    __shared__ Mbarrier full, empty;
    if (threadIdx.x == 0) full.init(128), empty.init(128);
    __syncthreads();
    float sums[8][4] = {}, (*pointer)[8][4] = &sums, (&c)[8][4] = *pointer;  // So clang++ sees it.
    for (int n = 0; n < 3; ++n)
        if (threadIdx.x >= 128) {
            empty.wait(n - 1);
            tile.fetch([&](int row) { return tiles + (64 * n + row) * 8; });
            full.arrive_after_copies();
        } else {
            full.wait(n);
            proxy_fence();
            c[0][0] += n == 9;
            wgmma_fence();
            wgmma<false>(c, tile.descriptor(0, 16), tile.descriptor(0, 32));
            wgmma_commit();
            wgmma_wait<0>(c); empty.arrive();
        }
    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    for (int i = 0; i < 32 && row < 64; ++i)
        out[(row + i % 4 / 2 * 8) * 64 + i / 4 * 8 + column + i % 2] = c[i / 4][i % 4];
}
"""


def module(text):
    return Module(Source.assemble({"test.cu": text}, read_header=loader.read))


@pytest.fixture(scope="module")
def raw():
    if current().sm != 90:
        pytest.skip("only sm_90 has wgmma")
    return module(RAW).product


def laid_out(matrix, swizzle, transposed):
    """16 kB that hold this (rows, 16) matrix in a layout of the PTX manual, and its two strides."""
    width = max(swizzle, 16) // 2
    if transposed:  # Atoms of 8 values of k by `width` rows.
        atoms = matrix.reshape(-1, width, 2, 8).transpose(0, 2, 3, 1)
    else:  # Atoms of 8 rows by `width` values of k.
        padded = np.pad(matrix, [(0, 0), (0, max(0, width - 16))])
        atoms = padded.reshape(len(matrix) // 8, 8, -1, width).transpose(0, 2, 1, 3)
    chunks = np.resize(atoms.astype(bf16), (1024, 8))
    index = np.arange(1024)
    along_rows, along_k = atoms[0].size * 2, atoms[0, 0].size * 2
    strides = (along_rows, along_k) if transposed and swizzle else (along_k, along_rows)
    return chunks[index ^ index // 8 % (width // 8)], strides


def descriptor(start, strides, swizzle):
    mode = {0: 0, 128: 1, 64: 2, 32: 3}[swizzle]
    return start // 16 | strides[0] // 16 << 16 | strides[1] // 16 << 32 | mode << 62


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_each_layout_of_the_manual(raw, swizzle, transposed):
    a, b = random_bf16(64, 16)[0], random_bf16(128, 16)[0]
    left, left_strides = laid_out(a, swizzle, False)
    right, right_strides = laid_out(b, swizzle, transposed)
    descriptors = descriptor(0, left_strides, swizzle), descriptor(16384, right_strides, swizzle)
    out = poisoned((64, 128), np.float32)
    raw[1, 128](out, to_device(np.concatenate([left, right])), *descriptors, transposed)
    np.testing.assert_allclose(to_host(out), a @ b.T, atol=1e-4)


@pytest.mark.parametrize(
    ("b", "words"),
    [
        (descriptor(40_000, (16, 1024), 128), "bad matrix descriptor"),
        (descriptor(16384, (16, 2048), 128), r"(?s)out of bounds.*stride offset"),
    ],
)
def test_a_descriptor_must_stay_inside_its_array(raw, b, words):
    image, a = random_bf16(2048, 8)[1], descriptor(0, (16, 1024), 128)
    with checked(), pytest.raises(KernelError, match=words):
        raw[1, 128](poisoned((64, 128), np.float32), image, a, b, False)


def run_pipeline(*edits):
    text = PIPELINE
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    host, tiles = random_bf16(3, 64, 64)
    with checked():
        module(text).pipeline[1, 256](out := poisoned((64, 64), np.float32), tiles)
    wanted = sum(each[:, 16:32] @ each[:, 32:48].T for each in host)
    np.testing.assert_allclose(to_host(out), wanted, atol=1e-4)


ONE_FOR_EACH_WARP = "empty.init(128)", "empty.init(4)"
WRITER_FENCES = "full.arrive_after_copies();", "finish_copies(), proxy_fence(), full.arrive();"


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [("proxy_fence();", ""), WRITER_FENCES],
        [ONE_FOR_EACH_WARP, ("empty.arrive();", "if (threadIdx.x % 32 == 7) empty.arrive();")],
        [("full.wait(n);", "if (threadIdx.x % 32 == 3) full.wait(n); __syncwarp();")],
    ],
)
def test_a_right_pipeline_passes(edits):
    run_pipeline(*edits)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ("proxy_fence();", "", "race", "missing proxy fence"),
        (
            "full.wait(n);\n            proxy_fence();",
            "proxy_fence(); full.wait(n);",
            "race",
            "missing proxy fence",
        ),
        ("wgmma_fence();", "", "race", "missing wgmma_fence"),
        ("wgmma_fence();", "if (n == 0) wgmma_fence();", "race", "missing wgmma_fence"),
        ("wgmma_commit();", "", "race", "accumulator that is still in use"),
        ("wgmma_wait<0>(c);", "wgmma_wait<1>(c);", "race", "accumulator that is still in use"),
        ("wgmma_commit();", "wgmma_commit(); out[0] = c[7][3];", "race", "read its accumulator"),
        (
            "wgmma_wait<0>(c); empty.arrive();",
            "empty.arrive(); wgmma_wait<0>(c);",
            "race",
            "Nor does",
        ),
        (
            "wgmma_commit();",
            "wgmma_commit(); empty.arrive(); full.wait(n + 1);",
            "race",
            "overwritten while in use",
        ),
        ("full.wait(n);", "", "unwritten", "waited for"),
        ("arrive_after_copies", "arrive", "unwritten", "waited for"),
        ("__syncthreads();", "", "race", "race in shared"),
        (", empty.init(128)", "", "unwritten", "unwritten shared"),
        ("full.init(128)", "full.init(129)", "divergent", "a deadlock"),
        ("empty.wait(n - 1)", "empty.wait(n)", "divergent", "lacks 128 of 128"),
        ("wgmma<false>", "if (threadIdx.x < 96) wgmma<false>", "divergent", "divergent warpgroup"),
    ],
)
def test_a_fault_is_found(old, new, kind, words):
    with pytest.raises(KernelError, match=words) as caught:
        run_pipeline((old, new))
    assert caught.value.kind == kind


@pytest.mark.slow
def test_a_deadlock_shows_each_place_where_threads_wait():
    with pytest.raises(KernelError, match="a deadlock") as caught:
        run_pipeline(("empty.wait(n - 1)", "empty.wait(n)"))
    assert [str(caught.value).count(f"{x}.wait(n);") for x in ("full", "empty")] == [1, 1]


@pytest.mark.slow
def test_a_proxy_fence_before_the_copies_have_landed_is_too_early():
    early = "full.arrive_after_copies();", "proxy_fence(), full.arrive_after_copies();"
    with pytest.raises(KernelError, match="after its copies have landed"):
        run_pipeline(("proxy_fence();", ""), early)


def test_a_product_that_is_never_waited_for_is_found():
    kernel = module(RAW.replace("wgmma_wait<0>(c);", "return;")).product
    tile, out = descriptor(0, (16, 1024), 128), poisoned((64, 128), np.float32)
    with checked(), pytest.raises(KernelError, match="finished without"):
        kernel[1, 128](out, random_bf16(2048, 8)[1], tile, tile, False)
