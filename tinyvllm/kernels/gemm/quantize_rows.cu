// Promoted from notebooks/Eb_fp8_products.ipynb.
// Each row of x becomes E4M3 values, and a scale that takes its largest to 448.
// One thread block per row. Each thread keeps its DEPTH chunks in registers meanwhile.
#include "fp8.cuh"
#include "pdl.cuh"
#include "reduce_max.cuh"

__global__ void __launch_bounds__(512)
quantize_rows(uint2* values, float* scales, const bf16x8* x, int chunks) {
    let_next_start();
    wait_for_earlier_kernels();
    int64_t row = (int64_t)blockIdx.x * chunks;
    Packed own[DEPTH] = {};
    float largest = 1e-20f;  // A row of zeros must not divide by zero.
    for (int d = 0, chunk = threadIdx.x; d < DEPTH; ++d, chunk += blockDim.x)
        if (chunk < chunks) own[d] = load(x + row + chunk);
    for (int d = 0; d < DEPTH; ++d)
        for (uint32_t pair : own[d].at)
            largest = fmaxf(largest, fmaxf(fabsf(low(pair)), fabsf(high(pair))));
    float scale = block_max(largest) / 448.0f, inverse = 1.0f / scale;
    if (threadIdx.x == 0) scales[blockIdx.x] = scale;
    for (int d = 0, chunk = threadIdx.x; d < DEPTH; ++d, chunk += blockDim.x) {
        uint32_t bytes[4];
        for (int k = 0; k < 4; ++k)
            bytes[k] = narrow_fp8(low(own[d].at[k]) * inverse, high(own[d].at[k]) * inverse);
        if (chunk < chunks) values[row + chunk] = {bytes[0] | bytes[1] << 16, bytes[2] | bytes[3] << 16};
    }
}
