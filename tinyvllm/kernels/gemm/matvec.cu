// Promoted from notebooks/23b_fusion.ipynb.
// GEMVs, each with its prologue and epilogue. One thread group per pair of rows.
// A group past the end repeats the last pair, because the barrier needs it, and stores nothing.
#include "row_pair.cuh"

// residual += x @ weight.T
__global__ void __launch_bounds__(512)
project_add(bf16* residual, const bf16x8* x, const bf16x8* weight, int outputs) {
    let_next_start();
    int row = 2 * (blockIdx.x * blockDim.y + threadIdx.y), token = threadIdx.x;
    RowPair<false> rows;
    rows.fetch(weight, min(row, outputs - 2), min(row + 1, outputs - 1), nullptr);
    wait_for_earlier_kernels();
    bool stores = token < TOKENS && row < outputs;
    bf16* pair = residual + token * outputs + row;
    float2 old = stores ? make_float2(pair[0], pair[1]) : make_float2(0.0f, 0.0f);
    float2 result = rows.times(x, nullptr, 0.0f);
    if (!stores) return;
    pair[0] = old.x + result.x;
    pair[1] = old.y + result.y;
}

// out = silu(gate) * up, where gate and up are the halves of rmsnorm(x) @ weight.T
__global__ void __launch_bounds__(512)
project_gate(bf16* out, const bf16x8* x, const bf16x8* norm, const bf16x8* weight,
             int outputs, float eps) {
    let_next_start();
    int wanted = blockIdx.x * blockDim.y + threadIdx.y, row = min(wanted, outputs - 1);
    RowPair<true> rows;
    rows.fetch(weight, row, outputs + row, norm);
    wait_for_earlier_kernels();
    float2 result = rows.times(x, norm, eps);
    if (threadIdx.x < TOKENS && wanted < outputs)
        out[threadIdx.x * outputs + row] = result.x / (1.0f + __expf(-result.x)) * result.y;
}

// out = rmsnorm(x) @ weight.T
__global__ void __launch_bounds__(512)
project_logits(float* out, const bf16x8* x, const bf16x8* norm,
               const bf16x8* weight, int outputs, float eps) {
    let_next_start();
    int row = 2 * (blockIdx.x * blockDim.y + threadIdx.y), token = threadIdx.x;
    RowPair<true> rows;
    rows.fetch(weight, min(row, outputs - 1), min(row + 1, outputs - 1), norm);
    wait_for_earlier_kernels();
    float2 result = rows.times(x, norm, eps);
    if (token < TOKENS && row < outputs) out[token * outputs + row] = result.x;
    if (token < TOKENS && row + 1 < outputs) out[token * outputs + row + 1] = result.y;
}
