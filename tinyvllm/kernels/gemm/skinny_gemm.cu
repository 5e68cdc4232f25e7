// x @ weights.T for a few tokens, on tensor cores, with an optional RMSNorm before it.
// A thread block takes TILES tiles of 8 row pairs (blockIdx.y), and TOKEN_TILES tiles of 8 tokens
// (x). Its warps take the steps along a row in turn, and add up their sums at the end.
#include "pairs.cuh"
#include "pdl.cuh"

template <class Weights, class Epilogue>
__global__ void __launch_bounds__(32 * WARPS, MIN_BLOCKS)
skinny_gemm(Weights weights, Epilogue epilogue, const bf16x8* x, const bf16x8* norm, float eps,
            int tokens, int pairs) {
    let_next_start();
    constexpr int SPAN = 32 * Weights::CHUNKS, STEPS = (WIDTH + SPAN - 1) / SPAN;
    int warp = threadIdx.x / 32, row = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;
    int first_pair = blockIdx.y * 8 * TILES, first_token = blockIdx.x * 8 * TOKEN_TILES;

    typename Weights::Piece pieces[DEPTH][TILES][2];
    auto fetch = [&](int d, int step) {
#pragma unroll
        for (int t = 0; t < TILES; ++t) {
            int2 rows = epilogue.rows(min(first_pair + 8 * t + row, pairs - 1));
            pieces[d][t][0] = weights.fetch(rows.x, step, quad);
            pieces[d][t][1] = weights.fetch(rows.y, step, quad);
        }
    };
#pragma unroll
    for (int d = 0; d < DEPTH; ++d) fetch(d, min(warp + d * WARPS, STEPS - 1));
    if (Epilogue::NORMED && blockIdx.y == 0)
        for (int i = 8 * threadIdx.x; i < WIDTH / 8; i += 8 * blockDim.x) prefetch(norm + i);
    wait_for_earlier_kernels();

    float sums[TOKEN_TILES][TILES][4] = {}, squares[TOKEN_TILES][4] = {};
    auto multiply = [&](int d, int step, int i) {
        int wanted = Weights::chunk(step, quad, i);
        bool is_inside = WIDTH % (SPAN * WARPS * DEPTH) == 0 || wanted < WIDTH / 8;
        Packed b[TOKEN_TILES] = {}, scales = {};
        if (Epilogue::NORMED && is_inside) scales = load(norm + wanted);
#pragma unroll
        for (int n = 0; n < TOKEN_TILES; ++n) {
            int token = min(first_token + 8 * n + row, tokens - 1);
            if (is_inside) b[n] = load(x + token * (WIDTH / 8) + wanted);
            if (Epilogue::NORMED) {
                for (int k = 0; k < 4; k += 2) {  // The diagonal of x @ x.T.
                    uint32_t a[4] = {b[n].at[k], 0, b[n].at[k + 1], 0};
                    mma(squares[n], a, b[n].at[k], b[n].at[k + 1]);
                }
                for (int k = 0; k < 4; ++k) b[n].at[k] = multiply_pairs(b[n].at[k], scales.at[k]);
            }
        }
#pragma unroll
        for (int t = 0; t < TILES; ++t) {
            Packed upper = Weights::unpack(pieces[d][t][0], i);
            Packed lower = Weights::unpack(pieces[d][t][1], i);
#pragma unroll
            for (int k = 0; k < 4; k += 2) {
                uint32_t a[4] = {upper.at[k], lower.at[k], upper.at[k + 1], lower.at[k + 1]};
                for (int n = 0; n < TOKEN_TILES; ++n) mma(sums[n][t], a, b[n].at[k], b[n].at[k + 1]);
            }
        }
    };
#pragma unroll 1
    for (int first = 0; first < STEPS; first += DEPTH * WARPS)
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) {
            int step = first + d * WARPS + warp;
#pragma unroll
            for (int i = 0; i < Weights::CHUNKS; ++i) multiply(d, step, i);
            if (STEPS > DEPTH * WARPS && step + DEPTH * WARPS < STEPS) fetch(d, step + DEPTH * WARPS);
        }

    __shared__ float2 by_warp[WARPS][8][8 * TILES + 2];  // The 2 avoids bank conflicts.
    __shared__ float squares_by_warp[WARPS][8];
#pragma unroll
    for (int n = 0; n < TOKEN_TILES; ++n) {
        if (n) __syncthreads();
#pragma unroll
        for (int t = 0; t < TILES; ++t)
            for (int e = 0; e < 2; ++e)
                by_warp[warp][2 * quad + e][8 * t + row] = {sums[n][t][e], sums[n][t][2 + e]};
        if (quad == row / 2) squares_by_warp[warp][row] = row % 2 ? squares[n][1] : squares[n][0];
        __syncthreads();
        for (int item = threadIdx.x; item < 64 * TILES; item += 32 * WARPS) {
            int own_token = item / (8 * TILES), own_pair = item % (8 * TILES);
            int token = first_token + 8 * n + own_token, pair = first_pair + own_pair;
            if (token >= tokens || pair >= pairs) continue;
            float upper = 0.0f, lower = 0.0f, total = 0.0f;
            for (int w = 0; w < WARPS; ++w) {
                upper += by_warp[w][own_token][own_pair].x;
                lower += by_warp[w][own_token][own_pair].y;
                total += squares_by_warp[w][own_token];
            }
            float scale = Epilogue::NORMED ? rsqrtf(total / WIDTH + eps) : 1.0f;
            epilogue.store(token, pair, upper * scale, lower * scale);
        }
    }
}
