"""Notebook G: wgmma's headers one by one, and then a pipeline that is made of them all."""

import numpy as np

from tinyvllm.course.grading.comparing import case, compare, poisoned, random_bf16
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.probes import probe
from tinyvllm.device import to_host

PRODUCTS = """
#include "swizzle.cuh"
#include "wgmma.cuh"
// c = a[:, 80:96] @ b[:N, 80:96].T, then c += a[:, 16:32] @ b[16:32, :N] with a in registers.
template <int N>
__device__ void products(float* out, SwizzledTile<64, 128>& a, SwizzledTile<128, 128>& b) {
    int lane = threadIdx.x % 32, strip = threadIdx.x / 32 * 16;
    Packed own = load_matrices<false>(a.at(strip + lane % 16, 2 + lane / 16));
    float c[N / 8][4];
    for (int i = 0; i < N / 2; ++i) c[i / 4][i % 4] = 100.0f;
    pin(c), wgmma_fence();
    wgmma<false, false>(c, a.descriptor(0, 80), b.descriptor(0, 80));
    wgmma<true>(c, own.at, b.descriptor(16, 0));
    wgmma_commit();
    wgmma_wait<0>(c);
    out += (strip + lane / 4) * N + lane % 4 * 2;
    for (int i = 0; i < N / 2; ++i) out[i % 4 / 2 * 8 * N + i / 4 * 8 + i % 2] = c[i / 4][i % 4];
}
struct Tiles { SwizzledTile<64, 128> a; SwizzledTile<128, 128> b; };
__global__ void multiply(float* narrow, float* wide, const bf16x8* a, const bf16x8* b) {
    extern __shared__ Tiles tiles[];
    tiles->a.fetch([&](int row) { return a + 16 * row; });
    tiles->b.fetch([&](int row) { return b + 16 * row; });
    finish_copies(), proxy_fence();
    __syncthreads();
    products<64>(narrow, tiles->a, tiles->b), products<128>(wide, tiles->a, tiles->b);
}
"""
PIPELINE = """
#include "gemm_stage.cuh"
#include "ring.cuh"
__global__ void __launch_bounds__(384, 1)
gemm(bf16* out, const bf16x8* x, const bf16x8* weight, int steps) {
    extern __shared__ Ring<Stage, 2> ring[];
    if (threadIdx.x == 0) ring->init(256);
    __syncthreads();
    if (threadIdx.x >= 256) {
        for (int n = 0; n < steps; ++n) ring->claim(n).fetch(x, weight, steps, n), ring->publish(n);
        finish_copies();
        return;
    }
    Sums sums = {};
    for (int n = 0; n < steps; ++n) {
        ring->take(n).start_products(sums);
        wgmma_wait<0>(sums[0], sums[1]);
        ring->release_for_warp(n);
    }
    store(out, sums);
}
"""
PLAIN_READS = """
#include "ring.cuh"
__global__ void reverse(bf16x8* out, const bf16x8* x) {
    typedef bf16x8 Stage[128];
    __shared__ Ring<Stage, 2> ring;
    if (threadIdx.x == 0) ring.init(128);
    __syncthreads();
    for (int n = 0, own = threadIdx.x % 128; n < 5; ++n)
        if (threadIdx.x >= 128) start_copy(&ring.claim(n)[own], x + 128 * n + own), ring.publish(n);
        else out[128 * n + own] = ring.take(n)[127 - own], ring.release(n);
    finish_copies();
}
"""


@on_each_device
def check_wgmma() -> None:
    (a, on_a), (b, on_b) = random_bf16(64, 128), random_bf16(128, 128)
    outs = [poisoned((64, width), np.float32) for width in (64, 128)]
    with case("a product from shared memory, and one from registers with a transposed b"):
        probe(PRODUCTS).multiply[1, 128, 48 << 10](*outs, on_a, on_b)
        wanted = a[:, 80:96] @ b[:, 80:96].T + a[:, 16:32] @ b[16:32]
        for out in outs:
            part = wanted[:, : out.shape[1]]
            mistakes = {"Without ADD, c must be overwritten.": part + 100}
            compare(out, part, f"N = {out.shape[1]}", absolute=1e-3, mistakes=mistakes)

    with case("five loads through a ring of two stages"):
        x, on_x = random_bf16(5, 128, 8)
        probe(PLAIN_READS).reverse[1, 256](out := poisoned(x.shape), on_x)
        compare(to_host(out), x[:, ::-1], relative=0)

    for tokens, inputs, outputs in [(128, 320, 256), (256, 64, 512)]:
        (x, on_x), (w, on_w) = random_bf16(tokens, inputs), random_bf16(outputs, inputs, seed=1)
        with case(f"a GEMM through that ring, of x {x.shape} and weight {w.shape}"):
            launch = probe(PIPELINE).gemm[(tokens // 128, outputs // 256), 384, 97 << 10]
            launch(out := poisoned((tokens, outputs)), on_x, on_w, inputs // 64)
            compare(out, x @ w.T, absolute=1e-3)
