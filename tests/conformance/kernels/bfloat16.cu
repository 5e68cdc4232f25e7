// The bfloat16 type: conversions, arithmetic, comparisons and maths, one value at a time.
#include <cuda_bf16.h>

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

// Both zeros, both infinities, a NaN, the least denormal, one, and the lowest finite value.
__device__ nv_bfloat16 special(int i) {
  const unsigned short bits[8] = {0, 0x8000, 0x7f80, 0xff80, 0x7fff, 1, 0x3f80, 0xff7f};
  return __ushort_as_bfloat16(bits[i % 8]);
}

// launch: 1, 256
__global__ void from_float(float* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, __float2bfloat16(v), __float2bfloat16_rn(v), __float2bfloat16_rz(v),
      __float2bfloat16_ru(v), __float2bfloat16_rd(v), nv_bfloat16(v));
}

__global__ void from_tiny_float(float* out, const float* x, const int* n) {
  float v = ldexpf(x[64 + threadIdx.x], -130);
  put(out, __float2bfloat16_rn(v), __float2bfloat16_rz(v), __float2bfloat16_ru(v),
      __float2bfloat16_rd(v));
}

__global__ void from_double_rounds_once(float* out, const float* x, const int* n) {
  double v = x[threadIdx.x], tie = 1 + (2 * threadIdx.x + 1) / 256.0;
  put(out, __double2bfloat16(v), nv_bfloat16(v * (1 + 1e-12)), nv_bfloat16(v * (1 - 1e-12)),
      __double2bfloat16(tie), __double2bfloat16(tie + 1e-12), __double2bfloat16(tie - 1e-12));
}

// launch: 1, 128
__global__ void from_int(float* out, const float* x, const int* n) {
  int v = n[threadIdx.x] >> (threadIdx.x < 64 ? 0 : threadIdx.x % 24);
  put(out, __int2bfloat16_rn(v), __int2bfloat16_rz(v), __int2bfloat16_ru(v),
      __int2bfloat16_rd(v), __uint2bfloat16_rn(v), __uint2bfloat16_rz(v),
      __uint2bfloat16_ru(v), __uint2bfloat16_rd(v));
}

// launch: 1, 128
__global__ void from_short(float* out, const float* x, const int* n) {
  short v = n[threadIdx.x];
  put(out, __short2bfloat16_rn(v), __short2bfloat16_rz(v), __short2bfloat16_ru(v),
      __short2bfloat16_rd(v), __ushort2bfloat16_rn(v), __ushort2bfloat16_rz(v),
      __ushort2bfloat16_ru(v), __ushort2bfloat16_rd(v));
}

__global__ void from_long_long(float* out, const float* x, const int* n) {
  long long v = (long long)n[64 + threadIdx.x] * n[128 + threadIdx.x] >> threadIdx.x;
  put(out, __ll2bfloat16_rn(v), __ll2bfloat16_rz(v), __ll2bfloat16_ru(v),
      __ll2bfloat16_rd(v), __ull2bfloat16_rn(v), __ull2bfloat16_rz(v),
      __ull2bfloat16_ru(v), __ull2bfloat16_rd(v));
}

// launch: 1, 128
__global__ void to_int(long long* out, const float* x, const int* n) {
  nv_bfloat16 h = x[threadIdx.x];
  put(out, __bfloat162int_rn(h), __bfloat162int_rz(h), __bfloat162int_ru(h),
      __bfloat162int_rd(h), __bfloat162uint_rn(h), __bfloat162uint_rz(h),
      __bfloat162uint_ru(h), __bfloat162uint_rd(h));
}

// launch: 1, 128
__global__ void to_short_and_char(int* out, const float* x, const int* n) {
  nv_bfloat16 h = x[threadIdx.x];
  put(out, __bfloat162short_rn(h), __bfloat162short_rz(h), __bfloat162short_ru(h),
      __bfloat162short_rd(h), __bfloat162ushort_rn(h), __bfloat162ushort_rz(h),
      __bfloat162ushort_ru(h), __bfloat162ushort_rd(h), __bfloat162char_rz(h),
      __bfloat162uchar_rz(h));
}

// launch: 1, 128
__global__ void to_long_long(long long* out, const float* x, const int* n) {
  nv_bfloat16 h = x[threadIdx.x];
  put(out, __bfloat162ll_rn(h), __bfloat162ll_rz(h), __bfloat162ll_ru(h),
      __bfloat162ll_rd(h), __bfloat162ull_rn(h), __bfloat162ull_rz(h),
      __bfloat162ull_ru(h), __bfloat162ull_rd(h));
}

__global__ void constructors_and_casts(float* out, const float* x, const int* n) {
  int v = n[512 + threadIdx.x];
  nv_bfloat16 h = x[512 + threadIdx.x], assigned, zero{};
  assigned = v;
  put(out, nv_bfloat16(-v), nv_bfloat16(unsigned(v)), nv_bfloat16(short(v)), nv_bfloat16(v * 99LL),
      nv_bfloat16(v * 0.1), assigned, zero, int(h), short(h), (long long)h, bool(h),
      unsigned(__habs(h)), sizeof(nv_bfloat16), alignof(nv_bfloat16));
}

__global__ void bit_patterns(int* out, const float* x, const int* n) {
  nv_bfloat16 h = x[64 + threadIdx.x];
  __nv_bfloat16_raw raw = h;
  raw.x ^= 0x8001;
  put(out, __bfloat16_as_short(h), __bfloat16_as_ushort(h), raw.x,
      __bfloat16_as_ushort(nv_bfloat16(raw)),
      __bfloat16_as_ushort(__short_as_bfloat16(short(n[threadIdx.x]))));
}

// launch: 1, 1024
__global__ void widen_bit_patterns(float* out, const float* x, const int* n) {
  put(out, __bfloat162float(__ushort_as_bfloat16(threadIdx.x * 64 + threadIdx.x % 61)),
      __bfloat162float(__ushort_as_bfloat16(threadIdx.x)));
}

// launch: 1, 128
__global__ void arithmetic(float* out, const float* x, const int* n) {
  nv_bfloat16 a = x[threadIdx.x], b = x[threadIdx.x + 37];
  put(out, __hadd(a, b), __hsub(a, b), __hneg(a), __habs(a), __hmul_rn(a, b),
      __hadd_rn(a, b), __hsub_rn(a, b), __hadd_rn(__hmul_rn(a, a), b), __hmul(b, b));
}

__global__ void arithmetic_on_special_values(float* out, const float* x, const int* n) {
  nv_bfloat16 a = special(threadIdx.x), b = special(threadIdx.x / 8);
  put(out, __hadd(a, b), __hsub(a, b), __hmul(a, b), __hdiv(a, b), __hfma(a, b, a), -a);
}

// launch: 1, 256
__global__ void fused_multiply_add(float* out, const float* x, const int* n) {
  nv_bfloat16 a = x[threadIdx.x], b = x[threadIdx.x + 29], c = x[threadIdx.x + 5];
  put(out, __hfma(a, b, c), __hfma_relu(a, b, c), __hfma(a, b, __hneg(__hmul_rn(a, b))));
}

// launch: 1, 256
__global__ void saturating_arithmetic(float* out, const float* x, const int* n) {
  nv_bfloat16 a = x[threadIdx.x], b = x[threadIdx.x + 11], c = x[threadIdx.x + 3];
  put(out, __hadd_sat(a, b), __hsub_sat(a, b), __hmul_sat(a, b), __hfma_sat(a, b, c));
}

__global__ void operators(float* out, const float* x, const int* n) {
  nv_bfloat16 a = x[64 + threadIdx.x], b = x[128 + threadIdx.x], c = a, d = a, e = a, f = a, g = b;
  c += b, d -= b, e *= b, f /= b;
  nv_bfloat16 before = g++, after = ++g;
  put(out, a + b, a - b, a * b, a / b, -a, +a, c, d, e, f, before, after, --g);
}

__global__ void comparisons(int* out, const float* x, const int* n) {
  nv_bfloat16 a = special(threadIdx.x), b = special(threadIdx.x / 8);
  put(out, __heq(a, b), __hne(a, b), __hlt(a, b), __hle(a, b), __hgt(a, b), __hge(a, b),
      __hequ(a, b), __hneu(a, b), __hltu(a, b), __hleu(a, b), __hgtu(a, b), __hgeu(a, b),
      a == b, a != b, a < b, a <= b, a > b, a >= b, __hisnan(a), __hisinf(a));
}

__global__ void min_and_max(float* out, const float* x, const int* n) {
  nv_bfloat16 a = special(threadIdx.x), b = special(threadIdx.x / 8);
  put(out, __hmin(a, b), __hmax(a, b), __hmin_nan(a, b), __hmax_nan(a, b));
}

// launch: 1, 256
__global__ void round_to_integer(float* out, const float* x, const int* n) {
  nv_bfloat16 h = x[threadIdx.x];
  put(out, hceil(h), hfloor(h), htrunc(h), hrint(h));
}

// within: 8e-3
__global__ void roots_and_logarithms(float* out, const float* x, const int* n) {
  nv_bfloat16 h = fabsf(x[64 + threadIdx.x]) + 0.125f;
  put(out, hsqrt(h), hrsqrt(h), hrcp(h), hlog(h), hlog2(h), hlog10(h));
}

// within: 8e-3
__global__ void exponentials_and_trigonometry(float* out, const float* x, const int* n) {
  nv_bfloat16 h = x[64 + threadIdx.x];
  put(out, hexp(h), hexp2(h), hexp10(h), hsin(h), hcos(h), htanh(h));
}

__global__ void shuffles(float* out, const float* x, const int* n) {
  nv_bfloat16 h = x[64 + threadIdx.x];
  put(out, __shfl_sync(~0u, h, 5), __shfl_up_sync(~0u, h, 3), __shfl_down_sync(~0u, h, 2, 8),
      __shfl_xor_sync(~0u, h, 9));
}

__global__ void atomic_add_to_neighbours(float* out, const float* x, const int* n) {
  __shared__ nv_bfloat16 sums[16];
  int t = threadIdx.x;
  if (t < 16) sums[t] = 0.f;
  __syncthreads();
  atomicAdd(&sums[t % 16], nv_bfloat16(x[512 + t]));
  __syncthreads();
  out[t] = sums[t % 16];
}

__global__ void cache_hints(float* out, const float* x, const int* n) {
  int t = threadIdx.x;
  nv_bfloat16* cells = reinterpret_cast<nv_bfloat16*>(out + 1024) + 4 * t;
  __stcg(cells, nv_bfloat16(x[64 + t])), __stcs(cells + 1, nv_bfloat16(1.5f));
  __stwb(cells + 2, nv_bfloat16(t)), __stwt(cells + 3, nv_bfloat16(-t));
  const nv_bfloat16* input = reinterpret_cast<const nv_bfloat16*>(n + 64) + t;
  put(out, __ldg(input), __ldca(input), __ldcg(input), __ldcs(input), __ldlu(input), __ldcv(input));
}
