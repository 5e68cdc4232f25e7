// Promoted from notebooks/G_hopper.ipynb.
// One step of out = x @ weight.T, for a block of 128 tokens (blockIdx.x) by 256 outputs (y).
// The tiles must divide the matrices. Warpgroups 0 and 1 each have 64 of the tokens.
#include "swizzle.cuh"
#include "tensor_cores.cuh"
#include "wgmma.cuh"

typedef float Sums[2][16][4];  // For each half of the outputs.

struct Stage {
    SwizzledTile<128, 64> x, left, right;  // 64 inputs: of x, and of each half of the weights.

    __device__ void fetch(const bf16x8* all_x, const bf16x8* weight, int steps, int step) {
        auto chunk = [&](int64_t row) { return (row * steps + step) * 8; };
        x.fetch([&](int row) { return all_x + chunk(128 * blockIdx.x + row); });
        left.fetch([&](int row) { return weight + chunk(256 * blockIdx.y + row); });
        right.fetch([&](int row) { return weight + chunk(256 * blockIdx.y + 128 + row); });
    }

    __device__ void start_products(Sums& sums) const {
        proxy_fence(), wgmma_fence();
        for (int k = 0; k < 64; k += 16) {
            uint64_t a = x.descriptor(threadIdx.x / 128 * 64, k);
            wgmma<false>(sums[0], a, left.descriptor(0, k));
            wgmma<false>(sums[1], a, right.descriptor(0, k));
        }
        wgmma_commit();
    }
};

__device__ void store(bf16* out, const Sums& sums) {
    int64_t token = 128 * blockIdx.x + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
    for (int i = 0; i < 64; ++i) {
        const float* pair = &sums[i / 32][i / 2 % 16][i % 2 * 2];
        bf16* row = out + ((token + i % 2 * 8) * gridDim.y + blockIdx.y) * 256;
        ((uint32_t*)row)[i / 2 * 4 + threadIdx.x % 4] = pack(pair[0], pair[1]);
    }
}
