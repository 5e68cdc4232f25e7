// Promoted from notebooks/Gb_flash_attention_3.ipynb.
// The registers of a warpgroup that attends for 64 rows, of which each lane has a part of two.
#include "heads.cuh"
#include "row_softmax.cuh"
#include "swizzle.cuh"
#include "tensor_cores.cuh"
#include "wgmma.cuh"

constexpr int TILE_ROWS = 128;
typedef SwizzledTile<TILE_ROWS, HEAD_DIM> Tile;  // Of queries, keys or values.

// Each lane of a quad brings a quarter of four chunks, and leaves with one whole chunk.
__device__ Packed transpose_in_quad(Packed own) {
    for (int bit = 1; bit <= 2; ++bit)
        for (int i = 0; i < 4; ++i) {
            if (i & bit) continue;
            uint32_t first = own.at[i], second = own.at[i + bit];
            bool is_high = threadIdx.x & bit;
            uint32_t got = __shfl_xor_sync(ALL_LANES, is_high ? first : second, bit);
            own.at[i] = is_high ? got : first, own.at[i + bit] = is_high ? second : got;
        }
    return own;
}

struct Rows {
    int lane = threadIdx.x % 32, strip = threadIdx.x / 32 * 16;
    uint32_t q[HEAD_DIM / 16][4], weights[TILE_ROWS / 16][4];     // A fragments.
    float scores[TILE_ROWS / 8][4], sums[HEAD_DIM / 8][4] = {};  // C fragments.
    float largest[2] = {-1e30f, -1e30f}, share[2] = {};          // As in RowSoftmax.

    __device__ int row(int half) const { return strip + lane / 4 + 8 * half; }

    __device__ Rows(Tile& queries) {
        for (int k = 0; k < HEAD_DIM / 16; ++k) {
            Packed a = load_matrices<false>(queries.at(strip + lane % 16, 2 * k + lane / 16));
            for (int i = 0; i < 4; ++i) q[k][i] = a.at[i];
        }
    }

    // These two only start their products: scores = q @ keys.T, and sums += weights @ values.
    __device__ void score(const Tile& keys) {
        wgmma<false, false>(scores, q[0], keys.descriptor(0, 0));
        for (int k = 1; k < HEAD_DIM / 16; ++k) wgmma<false>(scores, q[k], keys.descriptor(0, 16 * k));
    }
    __device__ void mix(const Tile& values) {
        for (int k = 0; k < TILE_ROWS / 16; ++k) wgmma<true>(sums, weights[k], values.descriptor(16 * k, 0));
    }

    // The causal mask. `seen` is the last key of this tile that the row may see.
    __device__ void hide_future(int half, int seen) {
#pragma unroll
        for (int n = 0; n < TILE_ROWS / 8; ++n)
            for (int i = 0; i < 2; ++i)
                if (8 * n + i > seen - lane % 4 * 2) scores[n][2 * half + i] = -INFINITY;
    }

    // Takes the scores into `largest`, and rescales what has been summed to match.
    __device__ void raise(int half) {
        float raised = largest[half];
#pragma unroll
        for (int i = 0; i < TILE_ROWS / 4; ++i) raised = fmaxf(raised, scores[i / 2][2 * half + i % 2]);
        for (int d = 1; d <= 2; ++d) raised = fmaxf(raised, __shfl_xor_sync(ALL_LANES, raised, d));
        float shrink = two_to((largest[half] - raised) * SCALE_LOG2);
        largest[half] = raised, share[half] *= shrink;
#pragma unroll
        for (int i = 0; i < HEAD_DIM / 4; ++i) sums[i / 2][2 * half + i % 2] *= shrink;
    }

    // Makes the weights, and leaves the scores as they are. Returns the lane's share of their sum.
    __device__ float weigh(int half) {
        float shift = -largest[half] * SCALE_LOG2, added = 0.0f;
#pragma unroll
        for (int n = 0; n < TILE_ROWS / 8; ++n) {
            float first = two_to(scores[n][2 * half] * SCALE_LOG2 + shift);
            float second = two_to(scores[n][2 * half + 1] * SCALE_LOG2 + shift);
            weights[n / 2][n % 2 * 2 + half] = pack(first, second);
            added += first + second;
        }
        return added;
    }

    // Divides a row by its total, and writes it if it is wanted.
    __device__ void store(int half, bf16x8* to, bool is_wanted) {
        float total = share[half];
        for (int d = 1; d <= 2; ++d) total += __shfl_xor_sync(ALL_LANES, total, d);
        float scale = __fdividef(1.0f, total);
#pragma unroll
        for (int c = 0; c < CHUNKS; c += 4) {
            Packed own;
            for (int i = 0; i < 4; ++i)
                own.at[i] = pack(sums[c + i][2 * half] * scale, sums[c + i][2 * half + 1] * scale);
            own = transpose_in_quad(own);
            if (is_wanted) *(Packed*)(to + c + lane % 4) = own;
        }
    }
};

// Takes in a tile of scores. After the first, it tries the maximum that it has.
__device__ void softmax(Rows& own, bool must_raise) {
    float upper = 0.0f, lower = 0.0f;
    if (!must_raise) upper = own.weigh(0), lower = own.weigh(1);
    if (must_raise || __any_sync(ALL_LANES, upper + lower > 1e6f)) {
        own.raise(0), own.raise(1);
        upper = own.weigh(0), lower = own.weigh(1);
    }
    own.share[0] += upper, own.share[1] += lower;
}
