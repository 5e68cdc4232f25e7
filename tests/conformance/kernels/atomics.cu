// Atomic functions on each of their types and scopes, in global and shared memory.
#include <cuda_fp16.h>

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

// Applies the operations that commute, each to cells of its own.
template <class T> __device__ void commuting(T* out, T v) {
  int cell = threadIdx.x % 8;
  atomicAdd(out + cell, v), atomicMin(out + 8 + cell, v), atomicMax(out + 16 + cell, v);
  atomicOr(out + 24 + cell, v & T(1) << threadIdx.x % 30), atomicXor(out + 32 + cell, v);
}

// launch: 4, 64
__global__ void commuting_int(int* out, const float* x, const int* n) {
  commuting(out, n[64 + blockIdx.x * 64 + threadIdx.x] >> 6);
}

// launch: 4, 64
__global__ void commuting_unsigned(unsigned* out, const float* x, const int* n) {
  commuting<unsigned>(out, n[blockIdx.x * 64 + threadIdx.x]);
}

// launch: 4, 64
__global__ void commuting_64_bits(unsigned long long* out, const float* x, const int* n) {
  commuting(out, n[blockIdx.x * 64 + threadIdx.x] * 0x100000003ull);
}

__global__ void min_max_long_long(long long* out, const float* x, const int* n) {
  long long v = n[64 + threadIdx.x] * 100003LL;
  atomicMin(out + threadIdx.x % 4, v), atomicMax(out + 4 + threadIdx.x % 4, v);
}

// Each thread owns its cell, so every old value is known.
template <class T> __device__ void old_values(T* out, T a, T b) {
  T* p = out + 1024 + threadIdx.x;
  T old[] = {atomicExch(p, a), atomicAdd(p, b), atomicAnd(p, a), atomicOr(p, b), atomicXor(p, a),
      atomicMin(p, b), atomicMax(p, a), atomicCAS(p, a, b), atomicCAS(p, a, T(7))};
  for (int k = 0; k < 9; k++) out[k * 64 + threadIdx.x] = old[k];
}

__global__ void old_values_int(int* out, const float* x, const int* n) {
  old_values(out, n[64 + threadIdx.x] / 2, n[128 + threadIdx.x] / 2);
}

__global__ void old_values_unsigned(unsigned* out, const float* x, const int* n) {
  old_values<unsigned>(out, n[threadIdx.x], n[128 + threadIdx.x]);
}

__global__ void old_values_64_bits(unsigned long long* out, const float* x, const int* n) {
  old_values(out, n[threadIdx.x] * 0x123456789ull, n[128 + threadIdx.x] * 0x987654321ull);
}

// launch: 2, 64
__global__ void subtract(int* out, const float* x, const int* n) {
  atomicSub(out + threadIdx.x % 4, n[512 + threadIdx.x]);
  atomicSub(reinterpret_cast<unsigned*>(out) + 4, unsigned(n[threadIdx.x]));
}

// launch: 3, 50
__global__ void increment_and_decrement_wrap(unsigned* out, const float* x, const int* n) {
  for (unsigned limit = 0; limit < 20; limit++)
    atomicInc(out + limit, limit), atomicDec(out + 32 + limit, limit);
}

__global__ void increment_and_decrement_past_limit(unsigned* out, const float* x, const int* n) {
  int t = threadIdx.x;
  out[t] = out[64 + t] = n[512 + t];
  out[128 + t] = atomicInc(out + t, 50), out[192 + t] = atomicDec(out + 64 + t, 50);
}

// launch: 8, 64
__global__ void add_float(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(out + n[512 + i] % 10, x[512 + i]);
}

// launch: 8, 64
__global__ void add_double(double* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(out + i % 10, x[512 + i] * 1073741825.0);
}

__global__ void add_float_denormals_in_global_memory(float* out, const float* x, const int* n) {
  atomicAdd(out + threadIdx.x, x[threadIdx.x]);
}

__global__ void add_float2_and_float4(float* out, const float* x, const int* n) {
  int t = threadIdx.x;
  atomicAdd(reinterpret_cast<float2*>(out) + t % 2, reinterpret_cast<const float2*>(x + 512)[t]);
  atomicAdd(reinterpret_cast<float4*>(out) + 1, reinterpret_cast<const float4*>(x + 512)[t]);
}

__global__ void exchange_float(float* out, const float* x, const int* n) {
  int t = threadIdx.x;
  out[64 + t] = atomicExch(out + t, x[t]);
  out[128 + t] = atomicExch(out + t, x[64 + t]);
}

__global__ void exchange_loses_nothing(int* out, const float* x, const int* n) {
  atomicAdd(out + 1, atomicExch(out, n[512 + threadIdx.x]));
  __syncthreads();
  if (threadIdx.x == 0) out[1] += out[0], out[0] = 0;
}

__global__ void compare_and_swap_16_bits(unsigned* out, const float* x, const int* n) {
  unsigned short* p = reinterpret_cast<unsigned short*>(out) + threadIdx.x;
  unsigned short zero = 0, v = n[threadIdx.x];
  out[64 + threadIdx.x] = atomicCAS(p, zero, v);
  out[128 + threadIdx.x] = atomicCAS(p, zero, (unsigned short)9);
}

// launch: 4, 64
__global__ void compare_and_swap_has_one_winner(int* out, const float* x, const int* n) {
  if (atomicCAS(out + threadIdx.x % 8, 0, 1) == 0) atomicAdd(out + 8, 1);
}

__global__ void block_scope(unsigned* out, const float* x, const int* n) {
  unsigned v = n[64 + threadIdx.x], *own = out + 64 + threadIdx.x;
  atomicAdd_block(out, v), atomicSub_block(out + 1, v), atomicMax_block(out + 2, v);
  atomicOr_block(out + 3, v & v << 9), atomicXor_block(out + 4, v);
  atomicInc_block(out + 5, 9), atomicDec_block(out + 6, 9);
  atomicExch_block(own, v), atomicAnd_block(own, 0xffffu), atomicMin_block(own, 40000u);
  atomicCAS_block(own, 40000u, 1u);
}

// launch: 2, 64
__global__ void system_scope(unsigned* out, const float* x, const int* n) {
  unsigned v = n[64 + blockIdx.x * 64 + threadIdx.x];
  unsigned* own = out + 64 + blockIdx.x * 64 + threadIdx.x;
  atomicAdd_system(out, v), atomicSub_system(out + 1, v), atomicMax_system(out + 2, v);
  atomicOr_system(out + 3, v & v << 9), atomicXor_system(out + 4, v);
  atomicInc_system(out + 5, 9), atomicDec_system(out + 6, 9);
  atomicExch_system(own, v), atomicAnd_system(own, 0xffffu), atomicMin_system(own, 40000u);
  atomicCAS_system(own, 40000u, 1u);
}

__global__ void shared_memory(double* out, const float* x, const int* n) {
  __shared__ float f;
  __shared__ double d;
  __shared__ int least, bits;
  __shared__ unsigned long long wide;
  int t = threadIdx.x;
  if (t == 0) f = d = wide = 0, least = 100, bits = -1;
  __syncthreads();
  atomicAdd_block(&f, x[512 + t]), atomicAdd_block(&d, double(x[576 + t]));
  atomicMin(&least, n[512 + t]), atomicAnd(&bits, ~(1 << t % 20)), atomicAdd(&wide, 1ull << 33);
  __syncthreads();
  put(out, f, d, least, bits, wide);
}

// launch: 2, 32
__global__ void add_half_in_global_memory(unsigned* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(reinterpret_cast<__half*>(out) + i % 7, __float2half(x[512 + i]));
}
