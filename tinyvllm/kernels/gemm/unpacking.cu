// Promoted from notebooks/Db_int4_kernels.ipynb.
// Two kernels that read any weight format, and need no tensor cores.
#include "packed.cuh"
#include "reduce.cuh"

// Writes the matrix out in bf16. A warp takes one step (blockIdx.x) of 8 rows.
template <class Weights>
__global__ void dequantize(Weights weights, bf16x8* out, int rows) {
    int row = (blockIdx.y * blockDim.x + threadIdx.x) / 4, quad = threadIdx.x % 4, step = blockIdx.x;
    if (row >= rows) return;
    auto piece = weights.fetch(row, step, quad);
#pragma unroll
    for (int i = 0; i < Weights::CHUNKS; ++i)
        if (int chunk = Weights::chunk(step, quad, i); chunk < WIDTH / 8)
            ((Packed*)out)[(int64_t)row * (WIDTH / 8) + chunk] = Weights::unpack(piece, i);
}

// out = x @ weights.T. A quad takes one row, for one token (blockIdx.x).
template <class Weights, class Number>
__global__ void quantized_gemv(Weights weights, Number* out, const bf16x8* x, int rows) {
    int row = (blockIdx.y * blockDim.x + threadIdx.x) / 4, quad = threadIdx.x % 4, token = blockIdx.x;
    float sum = 0.0f;
#pragma unroll 4
    for (int step = 0; step * 32 * Weights::CHUNKS < WIDTH; ++step) {
        auto piece = weights.fetch(min(row, rows - 1), step, quad);
#pragma unroll
        for (int i = 0; i < Weights::CHUNKS; ++i) {
            int chunk = Weights::chunk(step, quad, i);
            if (chunk >= WIDTH / 8) break;
            Packed w = Weights::unpack(piece, i), numbers = load(x + token * (WIDTH / 8) + chunk);
            for (int k = 0; k < 4; ++k)
                sum += low(w.at[k]) * low(numbers.at[k]) + high(w.at[k]) * high(numbers.at[k]);
        }
    }
    sum += __shfl_xor_sync(ALL_LANES, sum, 1);
    sum += __shfl_xor_sync(ALL_LANES, sum, 2);
    if (quad == 0 && row < rows) out[(int64_t)token * rows + row] = sum;
}
