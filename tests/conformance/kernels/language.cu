// C++ in device code, CUDA's qualifiers and memory spaces, and the C library that kernels use.
#include <cassert>
#include <cstdint>
#include <cstring>

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

template <int N> constexpr __host__ __device__ int factorial() {
  if constexpr (N == 0) return 1;
  else return N * factorial<N - 1>();
}

template <class T> struct Bits { static constexpr int value = 8 * sizeof(T); };
template <> struct Bits<bool> { static constexpr int value = 1; };

__global__ void templates(int* out, const float* x, const int* n) {
  static_assert(factorial<4>() == 24);
  put(out, factorial<7>(), Bits<double>::value, Bits<bool>::value);
}

struct Complex {
  float re, im;
  __device__ Complex(float re, float im = 0) : re(re), im(im) {}
  __device__ Complex operator*(Complex o) const {
    return {re * o.re - im * o.im, re * o.im + im * o.re};
  }
};

__global__ void struct_with_methods(float* out, const float* x, const int* n) {
  Complex z(x[512 + threadIdx.x], x[576 + threadIdx.x]);
  auto [re, im] = z * z * 2.f;
  put(out, re, im);
}

struct Shape {
  __device__ virtual int area(int side) const { return 0; }
};
struct Square : Shape {
  __device__ int area(int side) const override { return side * side; }
};

__global__ void virtual_calls(int* out, const float* x, const int* n) {
  Shape point;
  Square square;
  const Shape* shape = threadIdx.x % 3 ? &square : &point;
  out[threadIdx.x] = shape->area(n[512 + threadIdx.x]);
}

__global__ void lambdas(int* out, const float* x, const int* n) {
  int total = 0, base = n[512 + threadIdx.x];
  auto add = [&total, base](auto v) { total += base * v; };
  auto next = [count = base]() mutable { return count++; };
  add(next()), add(short(next()));
  out[threadIdx.x] = total;
}

namespace outer::inner {
__constant__ int offset = 40;
__device__ __forceinline__ int shift(int v) { return v + offset; }
}  // namespace outer::inner

namespace {
__device__ __noinline__ int twice(int v) { return 2 * v; }
}  // namespace

__global__ void namespaces_and_function_pointers(int* out, const float* x, const int* n) {
  using outer::inner::shift;
  int (*const table[])(int) = {shift, twice};
  put(out, shift(threadIdx.x), table[threadIdx.x % 2](n[512 + threadIdx.x]));
}

__device__ int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }

__global__ void recursion(int* out, const float* x, const int* n) {
  out[threadIdx.x] = gcd(n[512 + threadIdx.x], n[576 + threadIdx.x]);
}

struct Line { float slope; int intercept; };
__constant__ Line lines[2] = {{0.5f, 3}, {-2.f, 7}};
__device__ __constant__ short grid[2][3] = {{1, 2, 3}, {4, 5}};

__global__ void constant_memory(float* out, const float* x, const int* n) {
  int t = threadIdx.x;
  put(out, lines[t % 2].slope * t + lines[t % 2].intercept, grid[t % 2][t % 3]);
}

__device__ int primes[4] = {2, 3, 5, 7};
__device__ unsigned visits;

__global__ void device_variables(int* out, const float* x, const int* n) {
  atomicAdd(&visits, primes[threadIdx.x % 4]);
  __syncthreads();
  out[threadIdx.x] = visits;
  __syncthreads();
  if (threadIdx.x == 0) visits = 0;
}

__shared__ int staged[64];
__device__ int mirrored() { return staged[63 - threadIdx.x]; }

// launch: 3, 64
__global__ void file_scope_shared(int* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = n[i];
  __syncthreads();
  out[i] = mirrored();
}

extern __shared__ __align__(16) unsigned char arena[];

// launch: 2, 64, 768
__global__ void carve_dynamic_shared(double* out, const float* x, const int* n) {
  double* wide = reinterpret_cast<double*>(arena);
  int* narrow = reinterpret_cast<int*>(wide + 64);
  int t = threadIdx.x, i = blockIdx.x * 64 + t;
  wide[t] = x[512 + i], narrow[t] = n[512 + i];
  __syncthreads();
  out[i] = wide[63 - t] + narrow[(t + 1) % 64];
}

// launch: 1, 64, 256
__global__ void dynamic_shared_arrays_alias(unsigned* out, const float* x, const int* n) {
  extern __shared__ float floats[];
  extern __shared__ unsigned char bytes[];
  floats[threadIdx.x] = x[64 + threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = bytes[255 - threadIdx.x];
}

template <int Tag> __device__ int* cell() {
  __shared__ int value;
  return &value;
}

__global__ void shared_in_each_instantiation(int* out, const float* x, const int* n) {
  if (threadIdx.x == 0) *cell<0>() = 11, *cell<1>() = 22;
  __syncthreads();
  put(out, *cell<0>(), *cell<1>());
}

// launch: 2, 128
__launch_bounds__(128, 2) __global__ void launch_bounds(int* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = n[i];
}

__host__ __device__ int where_compiled() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return 2;
#elif defined(__CUDA_ARCH__)
  return 1;
#else
  return 0;
#endif
}

__global__ void architecture_macros(int* out, const float* x, const int* n) {
#ifdef __CUDACC__
  out[threadIdx.x] = where_compiled();
#endif
}

__global__ void assertions_that_hold(int* out, const float* x, const int* n) {
  const int* nothing = NULL;
  assert(n[512 + threadIdx.x] < 100 && "the last values are small");
  assert(nothing == nullptr);
  out[threadIdx.x] = 1;
}

__global__ void memcpy_and_memset(unsigned* out, const float* x, const int* n) {
  unsigned bits;
  memcpy(&bits, x + threadIdx.x, sizeof bits);
  unsigned* mine = out + 4 * threadIdx.x;
  memset(mine, threadIdx.x, 7);
  memcpy(reinterpret_cast<char*>(mine) + 9, n + threadIdx.x, 3);
  mine[3] = bits;
}

__global__ void fixed_width_integers(long long* out, const float* x, const int* n) {
  int v = n[64 + threadIdx.x];
  put(out, int8_t(v), uint8_t(v), int16_t(v), uint16_t(v), uint32_t(v), int64_t(v) * 3,
      uint64_t(v) >> 9, sizeof(size_t), sizeof(uintptr_t), sizeof(long), v / 7, v % 7, v >> 5);
}

__global__ void alignment_bit_fields_and_enums(int* out, const float* x, const int* n) {
  struct __align__(16) Padded { float a, b, c; };
  struct Fields { unsigned low : 4; int high : 5; };
  enum class Kind : uint8_t { even, odd };
  Fields f = {threadIdx.x % 16, int(threadIdx.x % 32) - 16};
  put(out, sizeof(Padded), alignof(Padded), f.low, f.high, Kind(threadIdx.x % 2) == Kind::odd);
}

__device__ float dot8(const float* __restrict__ a, const float* __restrict__ b) {
  float sum = 0;
#pragma unroll 4
  for (int k = 0; k < 8; k++) sum += a[k] * b[k];
  return sum;
}

__global__ void compiler_hints(float* out, const float* x, const int* n) {
  __builtin_assume(threadIdx.x < 64);
  if (__builtin_expect(threadIdx.x > 0, 1)) out[threadIdx.x] = dot8(x + 512, x + 600 + threadIdx.x);
}

__global__ void address_spaces(int* out, const float* x, const int* n) {
  __shared__ int local;
  put(out, __isShared(&local), __isGlobal(&local), __isGlobal(n), __isShared(n));
}
