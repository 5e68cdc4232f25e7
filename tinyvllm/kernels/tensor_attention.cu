// Promoted from notebooks/24_tensor_cores.ipynb.
// FlashAttention over the paged cache, on tensor cores. The arguments are prefill_attention's.
// A block takes a tile of 32 tokens in BLOCK_HEADS heads that share their keys. Each warp takes
// STRIPS strips of 16 tokens, in one head.
#include "early.cuh"
#include "paging.cuh"
#include "row_softmax.cuh"
#include "shared_tiles.cuh"
#include "tensor_cores.cuh"

constexpr int BLOCK_THREADS = 32 * BLOCK_HEADS * 2 / STRIPS;

// The spare chunk puts the eight rows of a matrix into different banks.
typedef bf16x8 Tile[KEY_TILE][CHUNKS + 1];

struct Queries {
    uint32_t q[STRIPS][HEAD_DIM / 16][4];
    float scores[STRIPS][KEY_TILE / 8][4], sums[STRIPS][HEAD_DIM / 8][4] = {};
    RowSoftmax softmax[STRIPS][2];

    // scores = q @ keys.T, for 8 keys and 32 of their numbers at a time.
    __device__ void score(const Tile& keys, int lane) {
        for (int n = 0; n < KEY_TILE / 8; ++n) {
            for (int i = 0; i < 4 * STRIPS; ++i) scores[i / 4][n][i % 4] = 0.0f;
            for (int k = 0; k < HEAD_DIM / 16; k += 2) {
                Packed b = load_matrices<false>(&keys[8 * n + lane % 8][2 * k + lane / 8]);
                for (int s = 0; s < STRIPS; ++s) mma(scores[s][n], q[s][k], b.at[0], b.at[1]);
                for (int s = 0; s < STRIPS; ++s) mma(scores[s][n], q[s][k + 1], b.at[2], b.at[3]);
            }
        }
    }

    // sums += weights @ values, for 16 keys and 16 of their numbers at a time.
    __device__ void mix(const Tile& values, int lane) {
#pragma unroll
        for (int k = 0; k < KEY_TILE / 16; ++k) {
            uint32_t weights[STRIPS][4];  // Two result fragments, side by side, are one A fragment.
            for (int i = 0; i < 4 * STRIPS; ++i) {
                const float* pair = &scores[i / 4][2 * k + i % 4 / 2][i % 2 * 2];
                weights[i / 4][i % 4] = pack(pair[0], pair[1]);
            }
            for (int n = 0; n < HEAD_DIM / 8; n += 2) {
                Packed b = load_matrices<true>(&values[16 * k + lane % 16][n + lane / 16]);
                for (int s = 0; s < STRIPS; ++s) mma(sums[s][n], weights[s], b.at[0], b.at[1]);
                for (int s = 0; s < STRIPS; ++s) mma(sums[s][n + 1], weights[s], b.at[2], b.at[3]);
            }
        }
    }

    // `seen` is the last key of this tile that the lane's first row may see.
    __device__ void hide_future(int seen, int lane) {
#pragma unroll
        for (int s = 0; s < STRIPS; ++s)
            for (int n = 0; n < KEY_TILE / 8; ++n)
                for (int i = 0; i < 4; ++i)
                    if (8 * n + lane % 4 * 2 + i % 2 > seen + 16 * s + i / 2 * 8)
                        scores[s][n][i] = -INFINITY;
    }
};

__global__ void __launch_bounds__(BLOCK_THREADS, 1)
tensor_attention(bf16x8* out, const bf16x8* qkv, const bf16x8* keys, const bf16x8* values,
                 const int* positions, const int* table_starts, const int* tables,
                 const int* tile_starts) {
    int tile = gridDim.y - 1 - blockIdx.y;  // Late tiles have the most keys, so they go first.
    int first = tile_starts[tile], last = tile_starts[tile + 1] - 1;
    int start = positions[first], context = positions[last] + 1;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int head = blockIdx.x * BLOCK_HEADS + warp % BLOCK_HEADS;
    int row = warp / BLOCK_HEADS * 16 + lane / 4;
    const int* table = tables + table_starts[first];
    wait_for_earlier_kernels();

    __shared__ Tile key_tiles[2], value_tiles[2];
    auto fetch = [&](int first_key, int stage) {
#pragma unroll
        for (int base = 0; base < KEY_TILE * CHUNKS; base += BLOCK_THREADS) {
            int key = (base + threadIdx.x) / CHUNKS, chunk = threadIdx.x % CHUNKS;
            if (KEY_TILE * CHUNKS % BLOCK_THREADS && key >= KEY_TILE) break;
            // Past the end, repeat the last key: a weight of 0 would not cancel a NaN.
            int64_t offset = cache_offset(table, min(first_key + key, context - 1), head / GROUP);
            start_copy(&key_tiles[stage][key][chunk], keys + offset + chunk);
            start_copy(&value_tiles[stage][key][chunk], values + offset + chunk);
        }
    };
    fetch(0, 0);

    Queries own;
    for (int r = 0; r < 2 * STRIPS; ++r) {
        auto* pairs = (const uint32_t*)(qkv + qkv_offset(min(first + row + 8 * r, last), head));
        for (int c = 0; c < CHUNKS; ++c)
            own.q[r / 2][c / 2][c % 2 * 2 + r % 2] = pairs[4 * c + lane % 4];
    }

    for (int first_key = 0, stage = 0; first_key < context; first_key += KEY_TILE, stage ^= 1) {
        finish_copies();
        __syncthreads();  // This stage has arrived, and everyone is done with the other.
        if (first_key + KEY_TILE < context) fetch(first_key + KEY_TILE, stage ^ 1);
        own.score(key_tiles[stage], lane);
        if (first_key + KEY_TILE > start) own.hide_future(start + row - first_key, lane);
#pragma unroll
        for (int r = 0; r < 2 * STRIPS; ++r)
            own.softmax[r / 2][r % 2].add<KEY_TILE / 8>(own.scores[r / 2], own.sums[r / 2], r % 2);
        own.mix(value_tiles[stage], lane);
    }

#pragma unroll
    for (int r = 0; r < 2 * STRIPS; ++r) {
        float scale = 1.0f / own.softmax[r / 2][r % 2].total();
        int64_t token = first + row + 8 * r;
        auto* pairs = (uint32_t*)(out + (token * HEADS + head) * CHUNKS);
        for (int c = 0; c < CHUNKS; ++c) {
            const float* pair = &own.sums[r / 2][c][r % 2 * 2];
            if (token <= last) pairs[4 * c + lane % 4] = pack(pair[0] * scale, pair[1] * scale);
        }
    }
}
