// Promoted from notebooks/Eb_fp8_products.ipynb.
// Between FP8's E4M3 and wider numbers, on any card.
#include "pairs.cuh"

// Bytes 0 and 1 of a word, or with `half`, bytes 2 and 3, times `scale`, as a bf16 pair.
__device__ uint32_t widen_fp8(uint32_t word, int half, float scale = 1.0f) {
    uint32_t spread = __byte_perm(word, 0, half ? 0x4342 : 0x4140);  // A byte in each half.
    // The shift puts the exponent and the mantissa in place. The sum carries the sign to the top.
    uint32_t moved = ((spread << 4) + 0x78007800) & 0x87f087f0;
    scale *= 0x1p120f;  // The exponents' biases are 7 and 127.
    return multiply_pairs(moved, pack(scale, scale));
}

__device__ uint32_t narrow_one(float x) {
    float size = fminf(fabsf(x), 448.0f);
    // Adding 2^20 times the leading bit pushes out, and so rounds, all but three of the others.
    float shifter = fmaxf(__uint_as_float(__float_as_uint(size) & 0x7f800000), 0x1p-6f) * 0x1p20f;
    float rounded = (size + shifter) - shifter;
    return (__float_as_uint(x) >> 24 & 0x80) | __float_as_uint(rounded * 0x1p-120f) >> 20;
}

// Two bytes, each the nearest E4M3 number. Whatever is beyond 448 saturates.
__device__ uint32_t narrow_fp8(float first, float second) {
#if __CUDA_ARCH__ >= 890
    uint16_t bytes;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(second), "f"(first));
    return bytes;
#else
    return narrow_one(first) | narrow_one(second) << 8;
#endif
}
