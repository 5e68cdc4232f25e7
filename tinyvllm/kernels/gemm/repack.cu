// Promoted from notebooks/Db_int4_kernels.ipynb.
// Takes a checkpoint's rows of 4-bit codes to the order in which Int4Weights reads them.
// One thread per word of `out`, which is (rows / 8, steps, 8 rows, 4 lanes, 4 words).
__global__ void repack(uint32_t* out, const uint32_t* words, int row_words) {
    int step = blockIdx.x, row = 8 * blockIdx.y + threadIdx.x / 16;
    int quad = threadIdx.x / 4 % 4, i = threadIdx.x % 4, chunk = (4 * step + i) * 4 + quad;
    uint32_t word = chunk < row_words ? words[row * row_words + chunk] : 0, mixed = 0;
    for (int n = 0; n < 8; ++n)  // Neighbours go 16 bits apart, where a bf16 pair has its halves.
        mixed |= (word >> 4 * n & 15) << (4 * (n / 2) + 16 * (n % 2));
    out[(blockIdx.y * gridDim.x + step) * blockDim.x + threadIdx.x] = mixed;
}
