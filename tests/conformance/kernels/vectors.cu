// Vector types, their layout, and loads and stores with cache hints.

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

template <class... V> __device__ void layouts(int* out) {
  put(out, (sizeof(V) * 100 + alignof(V))...);
}

__global__ void layout_of_narrow_vectors(int* out, const float* x, const int* n) {
  layouts<char1, char2, char3, char4, uchar1, uchar2, uchar3, uchar4, short1, short2, short3,
          short4, ushort1, ushort2, ushort3, ushort4>(out);
}

__global__ void layout_of_32_bit_vectors(int* out, const float* x, const int* n) {
  layouts<int1, int2, int3, int4, uint1, uint2, uint3, uint4, float1, float2, float3, float4,
          dim3>(out);
}

__global__ void layout_of_64_bit_vectors(int* out, const float* x, const int* n) {
  layouts<long1, long2, long3, long4, ulong1, ulong2, ulong3, ulong4, longlong1, longlong2,
          longlong3, longlong4, ulonglong1, ulonglong2, ulonglong3, ulonglong4, double1, double2,
          double3, double4>(out);
}

__global__ void make_integer_vectors(long long* out, const float* x, const int* n) {
  int v = n[64 + threadIdx.x];
  put(out, make_char1(v).x, make_char3(1, 2, v).z, make_uchar2(1, v).y, make_uchar4(1, 2, 3, v).w,
      make_short2(v, 1).x, make_short4(1, 2, v, 4).z, make_ushort3(1, v, 3).y, make_int1(v).x,
      make_int3(1, 2, v).z, make_uint2(1, v).y, make_uint4(1, 2, 3, v).w, make_long2(1, v).y,
      make_ulong3(v, 2, 3).x, make_longlong4(1, 2, 3, v * 9LL).w, make_ulonglong2(1, v).y);
}

__device__ float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }

__global__ void user_operators_on_float3(float* out, const float* x, const int* n) {
  const float3* points = reinterpret_cast<const float3*>(x + 512);
  float3 a = points[threadIdx.x] - make_float3(1, 2, 3), b = points[threadIdx.x + 64];
  put(out, a.x, a.y, a.z, a.x * b.x + a.y * b.y + a.z * b.z);
}

// launch: 1, 256
__global__ void copy_as_float4(float* out, const float* x, const int* n) {
  float4 v = reinterpret_cast<const float4*>(x)[threadIdx.x];
  reinterpret_cast<float4*>(out)[threadIdx.x] = make_float4(v.w, v.z, v.y, v.x);
}

__global__ void store_as_double2(double* out, const float* x, const int* n) {
  reinterpret_cast<double2*>(out)[threadIdx.x] = make_double2(x[threadIdx.x], n[threadIdx.x]);
}

__global__ void pixels_to_grey(int* out, const float* x, const int* n) {
  uchar4 pixel = reinterpret_cast<const uchar4*>(n + 64)[threadIdx.x];
  char4 signs = reinterpret_cast<const char4*>(n + 64)[threadIdx.x];
  put(out, (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8, pixel.w, signs.x, signs.w);
}

template <class T> __device__ T read_only(const void* p) {
  return __ldg(static_cast<const T*>(p) + threadIdx.x);
}

__global__ void read_only_loads(double* out, const float* x, const int* n) {
  put(out, read_only<float>(x), read_only<int>(n), read_only<unsigned>(n), read_only<short>(n),
      read_only<unsigned char>(n), read_only<long long>(n), read_only<double>(x + 64),
      read_only<float2>(x).y, read_only<float4>(x).w, read_only<int4>(n).z, read_only<uint2>(n).x,
      read_only<uchar4>(n).y, read_only<double2>(x + 64).y);
}

__global__ void loads_with_cache_hints(float* out, const float* x, const int* n) {
  const float* p = x + threadIdx.x;
  const int4* q = reinterpret_cast<const int4*>(n + 512) + threadIdx.x;
  put(out, __ldca(p), __ldcg(p), __ldcs(p), __ldlu(p), __ldcv(p), __ldcg(q).y, __ldcs(q).w);
}

__global__ void stores_with_cache_hints(int* out, const float* x, const int* n) {
  int t = threadIdx.x;
  __stwb(out + t, n[t]), __stcg(out + 64 + t, t), __stcs(out + 128 + t, -t);
  __stwt(out + 192 + t, ~n[t]);
  __stcs(reinterpret_cast<int4*>(out + 256) + t, make_int4(t, 1, n[t], 3));
}

// launch: (2, 3), (4, 2)
__global__ void dim3_and_uint3(int* out, const float* x, const int* n) {
  dim3 unit, flat(5), plane(5, 6), size = blockDim, thread = threadIdx;
  uint3 block = blockIdx, from_dim = plane;
  int* mine = out + (((block.y * gridDim.x + block.x) * size.y + thread.y) * 4 + threadIdx.x) * 3;
  mine[0] = unit.x + unit.y + unit.z, mine[1] = flat.x * flat.y * flat.z;
  mine[2] = from_dim.y + 10 * from_dim.z + 100 * gridDim.z;
}
