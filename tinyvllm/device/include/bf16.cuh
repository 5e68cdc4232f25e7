// The upper half of a float: the bits of NVIDIA's __nv_bfloat16, without its large header.
// It widens to float silently, because that loses nothing; it has no
// arithmetic of its own, so sums and products of bf16 values are computed in float.
struct bf16 {
    uint16_t bits;

    bf16() = default;
    __device__ explicit bf16(float value) { *this = value; }
    __device__ operator float() const { return __uint_as_float((uint32_t)bits << 16); }

    // Rounds to the nearest bf16, and to the even one on a tie.
    __device__ bf16& operator=(float value) {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        uint32_t word = __float_as_uint(value);
        bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
        return *this;
    }
    __device__ bf16& operator+=(float other) { return *this = *this + other; }
    __device__ bf16& operator-=(float other) { return *this = *this - other; }
    __device__ bf16& operator*=(float other) { return *this = *this * other; }
    __device__ bf16& operator/=(float other) { return *this = *this / other; }
};
