// Whole kernels from language models: softmax, norms, activations and quantised weights.
#include <cfloat>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

__device__ float warp_sum(float v) {
  for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
  return v;
}

__device__ float warp_max(float v) {
  for (int step = 16; step; step /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, step));
  return v;
}

// launch: 4, 64; within: 1e-6
__global__ void softmax(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = x[64 + i], e = expf(v - warp_max(v));
  out[i] = e / warp_sum(e);
}

// launch: 1, 32; within: 1e-6
__global__ void online_softmax(float* out, const float* x, const int* n) {
  float peak = -FLT_MAX, sum = 0;
  for (int i = threadIdx.x; i < 256; i += 32) {
    float higher = fmaxf(peak, x[64 + i]);
    sum = sum * __expf(peak - higher) + __expf(x[64 + i] - higher), peak = higher;
  }
  float top = warp_max(peak), total = warp_sum(sum * __expf(peak - top));
  for (int i = threadIdx.x; i < 256; i += 32) out[i] = __expf(x[64 + i] - top) / total;
}

// launch: 4, 32; within: 2e-6
__global__ void layernorm(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float centred = x[512 + i] - warp_sum(x[512 + i]) / 32;
  float scale = rsqrtf(warp_sum(centred * centred) / 32 + 1e-5f);
  out[i] = centred * scale * x[64 + threadIdx.x] / 4 + x[96 + threadIdx.x];
}

// launch: 4, 32
__global__ void rmsnorm_in_bfloat16(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = __bfloat162float(__float2bfloat16(x[512 + i]));
  __nv_bfloat16 unit = v / sqrtf(warp_sum(v * v) / 32 + 0.25f);
  out[i] = unit * __float2bfloat16(x[64 + threadIdx.x]);
}

// launch: 1, 256; within: 2e-6
__global__ void gelu_and_silu(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x];
  out[threadIdx.x] = 0.5f * v * (1 + tanhf(0.7978846f * (v + 0.044715f * v * v * v)));
  out[256 + threadIdx.x] = v / (1 + expf(-v));
}

// launch: 4, 32; within: 2e-5
__global__ void rotary_embedding(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float2 v = reinterpret_cast<const float2*>(x + 64)[i];
  float s, c;
  sincosf(blockIdx.x * powf(10000.f, threadIdx.x / -32.f), &s, &c);
  reinterpret_cast<float2*>(out)[i] = {v.x * c - v.y * s, v.x * s + v.y * c};
}

// launch: 2, 64
__global__ void dequantise_int4(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  half scale = x[64 + i / 16];
  for (int k = 0; k < 8; k++) out[8 * i + k] = __int2half_rn((n[64 + i] >> 4 * k & 15) - 8) * scale;
}

// A nibble placed in the mantissa of 1024 is that much more than 1024.
__global__ void dequantise_int4_by_bit_trick(float* out, const float* x, const int* n) {
  for (int k = 0; k < 4; k++) {
    unsigned bits = (unsigned(n[64 + threadIdx.x]) >> 4 * k & 0x000f000f) | 0x64006400;
    half2 pair;
    memcpy(&pair, &bits, sizeof pair);
    pair = __hsub2(pair, __float2half2_rn(1032));
    reinterpret_cast<float2*>(out)[4 * threadIdx.x + k] = __half22float2(pair);
  }
}

// launch: 4, 64
__global__ void scale_to_fp8_and_back(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = x[64 + i], scale = warp_max(fabsf(v)) / 448;
  __nv_fp8_e4m3 stored(v / scale);
  out[i] = float(stored) * scale, out[256 + i] = stored.__x;
}

__global__ void quantise_to_int8_and_dot(int* out, const float* x, const int* n) {
  float4 v = reinterpret_cast<const float4*>(x + 64)[threadIdx.x];
  auto quantise = [](float f) { return (signed char)max(-127, min(127, __float2int_rn(f * 40))); };
  char4 q = {quantise(v.x), quantise(v.y), quantise(v.z), quantise(v.w)};
  int dot = __dp4a(q, reinterpret_cast<const char4*>(n + 64)[threadIdx.x], 0);
  out[threadIdx.x] = __reduce_add_sync(~0u, dot);
}

// launch: 8, 32
__global__ void route_to_top_two_experts(int* out, const float* x, const int* n) {
  float score = x[512 + blockIdx.x * 32 + threadIdx.x];
  for (int k = 0; k < 2; k++) {
    int expert = __ffs(__ballot_sync(~0u, score == warp_max(score))) - 1;
    if (threadIdx.x != expert) continue;
    out[32 + 2 * blockIdx.x + k] = expert, score = -FLT_MAX;
    atomicAdd(out + expert, 1);
  }
}
