// Promoted from notebooks/25c_skinny_gemm.ipynb.
// Arithmetic on both bf16 values of a register at once.
#include "tensor_cores.cuh"

constexpr uint32_t ONES = 0x3f803f80, MINUS_ZEROS = 0x80008000;

// a * b + c, rounded once.
__device__ uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
#if __CUDA_ARCH__ >= 800
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
#else
    return pack(low(a) * low(b) + low(c), high(a) * high(b) + high(c));
#endif
}

__device__ uint32_t multiply_pairs(uint32_t a, uint32_t b) { return fma_pairs(a, b, MINUS_ZEROS); }
