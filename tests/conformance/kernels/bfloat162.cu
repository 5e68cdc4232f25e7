// The bfloat162 type: packing, and arithmetic, comparisons and maths on both lanes.
#include <cuda_bf16.h>

// Writes each pair to a row of its own, in this thread's two columns.
template <class... V> __device__ void put(float* out, V... pairs) {
  int i = 2 * threadIdx.x;
  ((out[i] = __low2float(pairs), out[i + 1] = __high2float(pairs), i += 2 * blockDim.x), ...);
}

__device__ nv_bfloat162 load(const float* x) {
  return __floats2bfloat162_rn(x[threadIdx.x], x[threadIdx.x + 64]);
}

// Both zeros, both infinities, a NaN, the least denormal, one, and the lowest finite value.
__device__ nv_bfloat162 special(int low, int high) {
  const unsigned short bits[8] = {0, 0x8000, 0x7f80, 0xff80, 0x7fff, 1, 0x3f80, 0xff7f};
  return {__ushort_as_bfloat16(bits[low % 8]), __ushort_as_bfloat16(bits[high % 8])};
}

__global__ void packing(float* out, const float* x, const int* n) {
  float a = x[threadIdx.x], b = x[threadIdx.x + 64];
  nv_bfloat16 low = a, high = b;
  put(out, __float2bfloat162_rn(a), __float22bfloat162_rn(make_float2(a, b)),
      __halves2bfloat162(low, high), __bfloat162bfloat162(high), make_bfloat162(high, low),
      nv_bfloat162(low, high));
}

__global__ void swizzles(float* out, const float* x, const int* n) {
  nv_bfloat162 a = load(x), b = load(x + 128);
  put(out, __low2bfloat162(a), __high2bfloat162(a), __lowhigh2highlow(a),
      __lows2bfloat162(a, b), __highs2bfloat162(a, b),
      nv_bfloat162(__high2bfloat16(a), __low2bfloat16(b)), nv_bfloat162(b.y, a.x));
}

__global__ void widen_to_float2(float* out, const float* x, const int* n) {
  reinterpret_cast<float2*>(out)[threadIdx.x] = __bfloat1622float2(load(x));
}

__global__ void layout(unsigned* out, const float* x, const int* n) {
  nv_bfloat162 a = load(x + 64);
  __nv_bfloat162_raw raw = a;
  reinterpret_cast<nv_bfloat162*>(out)[threadIdx.x] = a;
  out[64 + threadIdx.x] = raw.x + 3u * raw.y;
  if (threadIdx.x == 0) out[128] = sizeof(nv_bfloat162), out[129] = alignof(nv_bfloat162);
}

__global__ void arithmetic(float* out, const float* x, const int* n) {
  nv_bfloat162 a = load(x), b = load(x + 19);
  put(out, __hadd2(a, b), __hsub2(a, b), __hmul2(a, b), __hneg2(a), __habs2(a), __hadd2_rn(a, b),
      __hsub2_rn(a, b), __hadd2_rn(__hmul2_rn(a, a), b));
}

__global__ void fused_and_saturating(float* out, const float* x, const int* n) {
  nv_bfloat162 a = load(x), b = load(x + 19), c = load(x + 200);
  put(out, __hfma2(a, b, c), __hfma2_relu(a, b, c), __hfma2_sat(a, b, c), __hadd2_sat(a, b),
      __hsub2_sat(a, b), __hmul2_sat(a, b));
}

__global__ void complex_multiply_add(float* out, const float* x, const int* n) {
  auto small = [&](int at) { return __h2div(h2trunc(load(x + at)), __float2bfloat162_rn(2)); };
  put(out, __hcmadd(small(512), small(640), small(768)));
}

__global__ void operators(float* out, const float* x, const int* n) {
  nv_bfloat162 a = load(x + 64), b = load(x + 192), c = a, d = a, e = a, f = a, g = b, h = b;
  c += b, d -= b, e *= b, f /= b, ++g, h--;
  put(out, a + b, a - b, a * b, a / b, -a, +a, c, d, e, f, g, h);
}

__global__ void comparisons(float* out, const float* x, const int* n) {
  int t = threadIdx.x;
  nv_bfloat162 a = special(t, t / 8), b = special(t / 8, t + 1);
  put(out, __heq2(a, b), __hne2(a, b), __hlt2(a, b), __hle2(a, b), __hgt2(a, b), __hge2(a, b),
      __hequ2(a, b), __hneu2(a, b), __hltu2(a, b), __hleu2(a, b), __hgtu2(a, b), __hgeu2(a, b),
      __hisnan2(a));
}

__global__ void comparison_masks(unsigned* out, const float* x, const int* n) {
  int t = threadIdx.x, row = 0;
  nv_bfloat162 a = special(t, t / 8), b = special(t / 8, t + 1);
  unsigned masks[] = {__heq2_mask(a, b), __hne2_mask(a, b), __hlt2_mask(a, b), __hle2_mask(a, b),
      __hgt2_mask(a, b), __hge2_mask(a, b), __hequ2_mask(a, b), __hneu2_mask(a, b),
      __hltu2_mask(a, b), __hleu2_mask(a, b), __hgtu2_mask(a, b), __hgeu2_mask(a, b)};
  for (unsigned mask : masks) out[64 * row++ + t] = mask;
}

__global__ void comparisons_of_both_lanes(int* out, const float* x, const int* n) {
  int t = threadIdx.x, row = 0;
  nv_bfloat162 a = special(t, t / 16), b = special(t / 8, t / 4);
  bool results[] = {__hbeq2(a, b), __hbne2(a, b), __hblt2(a, b), __hble2(a, b), __hbgt2(a, b),
      __hbge2(a, b), __hbequ2(a, b), __hbneu2(a, b), __hbltu2(a, b), __hbleu2(a, b),
      __hbgtu2(a, b), __hbgeu2(a, b), a == b, a != b, a < b, a <= b, a > b, a >= b};
  for (bool result : results) out[64 * row++ + t] = result;
}

__global__ void min_max_and_rounding(float* out, const float* x, const int* n) {
  int t = threadIdx.x;
  nv_bfloat162 a = special(t, t / 8), b = special(t / 8, t + 1), c = load(x);
  put(out, __hmin2(a, b), __hmax2(a, b), __hmin2_nan(a, b), __hmax2_nan(a, b), h2ceil(c),
      h2floor(c), h2trunc(c), h2rint(c));
}

// within: 8e-3
__global__ void maths(float* out, const float* x, const int* n) {
  nv_bfloat162 a = load(x + 64), p = __habs2(a) + __float2bfloat162_rn(0.125f);
  put(out, h2sqrt(p), h2rsqrt(p), h2rcp(p), h2log(p), h2log2(p), h2log10(p), h2exp(a), h2exp2(a),
      h2exp10(a), h2sin(a), h2cos(a), h2tanh(a));
}

__global__ void shuffles_and_loads(float* out, const float* x, const int* n) {
  nv_bfloat162 a = load(x + 64);
  const nv_bfloat162* input = reinterpret_cast<const nv_bfloat162*>(n + 64) + threadIdx.x;
  put(out, __shfl_sync(~0u, a, 7, 16), __shfl_up_sync(~0u, a, 1), __shfl_down_sync(~0u, a, 4),
      __shfl_xor_sync(~0u, a, 16), __ldg(input), __ldcg(input), __ldcs(input));
}

// launch: 2, 32
__global__ void atomic_add(unsigned* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(reinterpret_cast<nv_bfloat162*>(out) + i % 16,
            __floats2bfloat162_rn(x[512 + i], x[576 + i]));
}
