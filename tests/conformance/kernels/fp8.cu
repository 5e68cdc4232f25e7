// The 8-bit floats e4m3 and e5m2: scalars, pairs, quads and the conversion functions.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

// launch: 1, 256
__global__ void decode_every_e4m3(float* out, const float* x, const int* n) {
  __nv_fp8_e4m3 v;
  v.__x = threadIdx.x;
  put(out, float(v), double(v), __half(v), __nv_bfloat16(v), bool(v));
}

// launch: 1, 256
__global__ void decode_every_e5m2(float* out, const float* x, const int* n) {
  __nv_fp8_e5m2 v;
  v.__x = threadIdx.x;
  put(out, float(v), double(v), __half(v), __nv_bfloat16(v), bool(v));
}

// launch: 1, 512
__global__ void encode_float(int* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, __nv_fp8_e4m3(v).__x, __nv_fp8_e5m2(v).__x, __nv_fp8_e4m3(v / 256).__x,
      __nv_fp8_e5m2(v / 32768).__x);
}

// launch: 1, 128
__global__ void encode_other_floats(int* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, __nv_fp8_e4m3(double(v)).__x, __nv_fp8_e5m2(double(v)).__x,
      __nv_fp8_e4m3(__half(v)).__x, __nv_fp8_e5m2(__half(v)).__x,
      __nv_fp8_e4m3(__nv_bfloat16(v)).__x, __nv_fp8_e5m2(__nv_bfloat16(v)).__x);
}

__global__ void encode_integers(int* out, const float* x, const int* n) {
  int v = n[threadIdx.x], small = n[512 + threadIdx.x];
  put(out, __nv_fp8_e4m3(v).__x, __nv_fp8_e5m2(v).__x, __nv_fp8_e4m3(unsigned(v)).__x,
      __nv_fp8_e4m3(short(-small)).__x, __nv_fp8_e5m2(small * 500LL).__x);
}

// launch: 1, 256
__global__ void e4m3_to_integers(long long* out, const float* x, const int* n) {
  __nv_fp8_e4m3 v;
  v.__x = threadIdx.x;
  put(out, int(v), unsigned(v), short(v), (long long)v, (signed char)v, (unsigned char)v);
}

// launch: 1, 256
__global__ void e5m2_to_integers(long long* out, const float* x, const int* n) {
  __nv_fp8_e5m2 v;
  v.__x = threadIdx.x;
  put(out, int(v), unsigned(v), short(v), (unsigned short)v, (unsigned long long)v);
}

// launch: 1, 128
__global__ void saturation_modes(int* out, const float* x, const int* n) {
  float v = x[threadIdx.x] * (threadIdx.x < 64 ? 1 : 200);
  put(out, __nv_cvt_float_to_fp8(v, __NV_SATFINITE, __NV_E4M3),
      __nv_cvt_float_to_fp8(v, __NV_NOSAT, __NV_E4M3),
      __nv_cvt_float_to_fp8(v * 128, __NV_SATFINITE, __NV_E5M2),
      __nv_cvt_float_to_fp8(v * 128, __NV_NOSAT, __NV_E5M2),
      __nv_cvt_float_to_fp8(v, __NV_NOSAT, __NV_E5M2));
}

__global__ void double_rounds_once(int* out, const float* x, const int* n) {
  double tie = 1 + threadIdx.x / 16.0;
  put(out, __nv_cvt_double_to_fp8(tie, __NV_NOSAT, __NV_E4M3),
      __nv_cvt_double_to_fp8(tie + 1e-12, __NV_NOSAT, __NV_E4M3),
      __nv_cvt_double_to_fp8(tie - 1e-12, __NV_SATFINITE, __NV_E5M2));
}

__global__ void raw_scalars(float* out, const float* x, const int* n) {
  __half_raw h = __half(x[threadIdx.x]);
  __nv_bfloat16_raw b = __nv_bfloat16(x[threadIdx.x]);
  __nv_fp8_storage_t p = __nv_cvt_halfraw_to_fp8(h, __NV_SATFINITE, __NV_E4M3);
  __nv_fp8_storage_t q = __nv_cvt_bfloat16raw_to_fp8(b, __NV_NOSAT, __NV_E5M2);
  put(out, p, q, __half(__nv_cvt_fp8_to_halfraw(p, __NV_E4M3)),
      __half(__nv_cvt_fp8_to_halfraw(q, __NV_E5M2)));
}

__global__ void raw_pairs(float* out, const float* x, const int* n) {
  float2 v = {x[threadIdx.x], x[threadIdx.x + 64]};
  __nv_fp8x2_storage_t p = __nv_cvt_float2_to_fp8x2(v, __NV_SATFINITE, __NV_E4M3);
  __half2 back = __nv_cvt_fp8x2_to_halfraw2(p, __NV_E4M3);
  put(out, p, back.x, back.y,
      __nv_cvt_double2_to_fp8x2(make_double2(v.x, v.y), __NV_NOSAT, __NV_E5M2),
      __nv_cvt_halfraw2_to_fp8x2(__float22half2_rn(v), __NV_SATFINITE, __NV_E5M2),
      __nv_cvt_bfloat16raw2_to_fp8x2(__float22bfloat162_rn(v), __NV_SATFINITE, __NV_E4M3));
}

template <class Pair> __device__ void try_pair(float* out, const float* x) {
  float2 v = {x[threadIdx.x], x[threadIdx.x + 64]};
  Pair p(v);
  put(out, p.__x, float2(p).x, float2(p).y, __high2float(__half2(p)),
      Pair(__float22half2_rn(v)).__x, Pair(__float22bfloat162_rn(v)).__x,
      Pair(make_double2(v.y, v.x)).__x, sizeof(Pair), alignof(Pair));
}

__global__ void e4m3_pairs(float* out, const float* x, const int* n) {
  try_pair<__nv_fp8x2_e4m3>(out, x);
}

__global__ void e5m2_pairs(float* out, const float* x, const int* n) {
  try_pair<__nv_fp8x2_e5m2>(out, x);
}

template <class Quad> __device__ void try_quad(double* out, const float* x) {
  float4 v = reinterpret_cast<const float4*>(x)[threadIdx.x];
  Quad q(v);
  float4 back = float4(q);
  put(out, q.__x, back.x, back.y, back.z, back.w, Quad(make_double4(v.w, v.z, v.y, v.x)).__x,
      Quad(__floats2half2_rn(v.x, v.y), __floats2half2_rn(v.z, v.w)).__x,
      Quad(__floats2bfloat162_rn(v.x, v.y), __floats2bfloat162_rn(v.z, v.w)).__x,
      sizeof(Quad), alignof(Quad));
}

__global__ void e4m3_quads(double* out, const float* x, const int* n) {
  try_quad<__nv_fp8x4_e4m3>(out, x);
}

__global__ void e5m2_quads(double* out, const float* x, const int* n) {
  try_quad<__nv_fp8x4_e5m2>(out, x);
}

__global__ void between_half_and_bfloat16(float* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, __half(__nv_bfloat16(v)), __nv_bfloat16(__half(v)));
}
