// Warp votes, matches, reductions and shuffles, and the barriers that count.

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

__global__ void votes(unsigned* out, const float* x, const int* n) {
  int v = n[512 + threadIdx.x];
  put(out, __ballot_sync(~0u, v & 1), __all_sync(~0u, v < 98), __any_sync(~0u, v > 97),
      __all_sync(~0u, v + 2), __any_sync(~0u, 0), __uni_sync(~0u, threadIdx.x < 40));
}

__global__ void votes_in_two_halves(unsigned* out, const float* x, const int* n) {
  unsigned mask = threadIdx.x & 16 ? 0xffff0000 : 0xffff;
  int v = n[512 + threadIdx.x];
  if (threadIdx.x & 16) put(out, __ballot_sync(mask, v & 1), __any_sync(mask, v > 90));
  else put(out, __ballot_sync(mask, v & 2), __all_sync(mask, v > 5));
}

// launch: 1, 45
__global__ void active_mask_of_partial_warp(unsigned* out, const float* x, const int* n) {
  out[threadIdx.x] = __activemask();
}

__global__ void active_mask_in_branch(unsigned* out, const float* x, const int* n) {
  if (n[512 + threadIdx.x] % 3 == 0) out[threadIdx.x] = __activemask();
}

__global__ void ballot_after_exit(unsigned* out, const float* x, const int* n) {
  if (threadIdx.x % 32 >= 20) return;
  out[threadIdx.x] = __ballot_sync(0xfffff, n[64 + threadIdx.x] < 0);
}

__global__ void match_any(unsigned* out, const float* x, const int* n) {
  int v = n[512 + threadIdx.x] % 5;
  put(out, __match_any_sync(~0u, v), __match_any_sync(~0u, (long long)v << 40),
      __match_any_sync(~0u, x[threadIdx.x]), __match_any_sync(~0u, v * 0.5));
}

__global__ void match_all(unsigned* out, const float* x, const int* n) {
  int same, wide_same;
  unsigned mask = __match_all_sync(~0u, threadIdx.x / 40, &same);
  unsigned wide = __match_all_sync(~0u, (unsigned long long)(threadIdx.x < 9) << 50, &wide_same);
  put(out, mask, same != 0, wide, wide_same != 0);
}

__global__ void reduce_signed(long long* out, const float* x, const int* n) {
  int v = n[64 + threadIdx.x] / 32;
  put(out, __reduce_add_sync(~0u, v), __reduce_min_sync(~0u, v), __reduce_max_sync(~0u, v));
}

__global__ void reduce_unsigned(long long* out, const float* x, const int* n) {
  unsigned v = n[64 + threadIdx.x];
  put(out, __reduce_add_sync(~0u, v), __reduce_min_sync(~0u, v), __reduce_max_sync(~0u, v),
      __reduce_and_sync(~0u, v | 0xf0f0), __reduce_or_sync(~0u, v & 0xff00f),
      __reduce_xor_sync(~0u, v));
}

__global__ void reduce_among_peers(int* out, const float* x, const int* n) {
  unsigned peers = __match_any_sync(~0u, n[512 + threadIdx.x] % 4);
  out[threadIdx.x] = __reduce_add_sync(peers, n[576 + threadIdx.x]);
}

__global__ void shuffle_index_widths(int* out, const float* x, const int* n) {
  for (int k = 0; k < 6; k++)
    out[k * 64 + threadIdx.x] = __shfl_sync(~0u, n[threadIdx.x], n[512 + threadIdx.x], 1 << k);
}

__global__ void shuffle_up_and_down_widths(int* out, const float* x, const int* n) {
  int v = n[64 + threadIdx.x];
  for (int k = 0; k < 6; k++)
    put(out + k * 256, __shfl_up_sync(~0u, v, 1, 1 << k), __shfl_up_sync(~0u, v, 5, 1 << k),
        __shfl_down_sync(~0u, v, 1, 1 << k), __shfl_down_sync(~0u, v, 5, 1 << k));
}

__global__ void shuffle_xor_widths(int* out, const float* x, const int* n) {
  int v = n[64 + threadIdx.x];
  for (int k = 0; k < 6; k++)
    put(out + k * 192, __shfl_xor_sync(~0u, v, 1, 1 << k), __shfl_xor_sync(~0u, v, 6, 1 << k),
        __shfl_xor_sync(~0u, v, 21, 1 << k));
}

__global__ void shuffle_rotates_by_negative_lane(int* out, const float* x, const int* n) {
  out[threadIdx.x] = __shfl_sync(~0u, n[64 + threadIdx.x], int(threadIdx.x % 32) - 3);
}

template <class T> __device__ void four_shuffles(T* out, T v) {
  put(out, __shfl_sync(~0u, v, 31), __shfl_up_sync(~0u, v, 2), __shfl_down_sync(~0u, v, 7),
      __shfl_xor_sync(~0u, v, 12));
}

__global__ void shuffle_float(float* out, const float* x, const int* n) {
  four_shuffles(out, x[threadIdx.x]);
}

__global__ void shuffle_double(double* out, const float* x, const int* n) {
  four_shuffles(out, x[threadIdx.x] / 3.0);
}

__global__ void shuffle_long_long(long long* out, const float* x, const int* n) {
  four_shuffles(out, n[threadIdx.x] * 1000000007LL);
}

__global__ void shuffle_unsigned_long_long(unsigned long long* out, const float* x, const int* n) {
  four_shuffles(out, n[threadIdx.x] * 0x9e3779b97f4a7c15ull);
}

__global__ void shuffle_promotes_small_types(long long* out, const float* x, const int* n) {
  int v = n[64 + threadIdx.x];
  put(out, __shfl_xor_sync(~0u, short(v), 1), __shfl_xor_sync(~0u, (unsigned char)v, 1),
      __shfl_xor_sync(~0u, v < 0, 1), __shfl_xor_sync(~0u, unsigned(v), 1),
      __shfl_xor_sync(~0u, long(v) * 5, 1), sizeof(__shfl_xor_sync(~0u, short(v), 1)));
}

__global__ void shuffle_from_both_branches(int* out, const float* x, const int* n) {
  int t = threadIdx.x;
  if (t & 1) out[t] = __shfl_xor_sync(~0u, n[512 + t], 1);
  else out[t] = -__shfl_xor_sync(~0u, n[576 + t], 1);
}

// launch: 1, (4, 6, 4)
__global__ void warps_of_three_dimensional_block(unsigned* out, const float* x, const int* n) {
  int t = (threadIdx.z * 6 + threadIdx.y) * 4 + threadIdx.x;
  out[t] = __ballot_sync(~0u, threadIdx.y == 2) + warpSize;
}

__global__ void syncwarp_orders_shared_memory(int* out, const float* x, const int* n) {
  __shared__ int cells[64];
  int t = threadIdx.x;
  cells[t] = n[t];
  __syncwarp();
  int v = cells[t ^ 31];
  __syncwarp();
  if (t % 32 < 8) {
    cells[t] = v;
    __syncwarp(0xff);
    out[t] = cells[t ^ 7];
  }
}

// launch: 1, 200
__global__ void barriers_that_count(int* out, const float* x, const int* n) {
  int v = n[512 + threadIdx.x];
  put(out, __syncthreads_count(v & 6), __syncthreads_and(v + 1) != 0, __syncthreads_and(v > 9) != 0,
      __syncthreads_or(threadIdx.x == 199) != 0, __syncthreads_or(v < 0) != 0);
}

__global__ void loop_until_all_converge(int* out, const float* x, const int* n) {
  int v = n[512 + threadIdx.x] + 1, rounds = 0;
  for (; __syncthreads_or(v != 1); rounds++)
    if (v != 1) v = v % 2 ? 3 * v + 1 : v / 2;
  out[threadIdx.x] = rounds;
}
