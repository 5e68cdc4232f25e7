// Whole kernels that communicate through atomics, locks, flags and fences.
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// launch: 4, 64
__global__ void warp_aggregated_tickets(int* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (n[512 + i] < 50) return;
  cg::coalesced_group active = cg::coalesced_threads();
  int first = 0;
  if (active.thread_rank() == 0) first = atomicAdd(out, int(active.size()));
  out[1 + active.shfl(first, 0) + active.thread_rank()] += 1;
}

// launch: 4, 64
__global__ void histogram_aggregated_by_match(int* out, const float* x, const int* n) {
  int bin = n[512 + blockIdx.x * 64 + threadIdx.x] / 10;
  unsigned peers = __match_any_sync(~0u, bin);
  if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(out + bin, __popc(peers));
}

// launch: 4, 64
__global__ void add_double_by_compare_and_swap(double* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  auto* cell = reinterpret_cast<unsigned long long*>(out + i % 4);
  for (unsigned long long guess = 0;;) {
    double sum = __longlong_as_double(guess) + x[512 + i];
    unsigned long long found = atomicCAS(cell, guess, __double_as_longlong(sum));
    if (found == guess) break;
    guess = found;
  }
}

// The first guess is a plain read, as in NVIDIA's guide: the swap corrects a stale one.
// launch: 4, 64
__global__ void max_float_by_compare_and_swap(float* out, const float* x, const int* n) {
  float v = x[64 + blockIdx.x * 64 + threadIdx.x];
  int* cell = reinterpret_cast<int*>(out);
  int found = *cell, guess;
  do {
    guess = found;
    found = atomicCAS(cell, guess, __float_as_int(fmaxf(v, __int_as_float(guess))));
  } while (found != guess);
}

__device__ int mutex;

// launch: 8, 32
__global__ void lock_between_blocks(int* out, const float* x, const int* n) {
  if (threadIdx.x != 0) return;
  while (atomicCAS(&mutex, 0, 1) != 0) {}
  __threadfence();
  out[0] += n[512 + blockIdx.x];
  __threadfence();
  atomicExch(&mutex, 0);
}

__global__ void lock_within_a_block(int* out, const float* x, const int* n) {
  __shared__ int held, total;
  if (threadIdx.x == 0) held = total = 0;
  __syncthreads();
  while (atomicCAS(&held, 0, 1) != 0) __nanosleep(20);
  __threadfence_block();
  total += n[512 + threadIdx.x];
  __threadfence_block();
  atomicExch(&held, 0);
  __syncthreads();
  out[threadIdx.x] = total;
}

// launch: 4, 64
__global__ void ticket_lock(unsigned* out, const float* x, const int* n) {
  if (threadIdx.x % 32 != 0) return;
  unsigned ticket = atomicAdd(out, 1);
  while (atomicAdd(out + 1, 0) != ticket) {}
  __threadfence();
  out[2] = out[2] * 3 + 1;
  __threadfence();
  atomicAdd(out + 1, 1);
}

__device__ unsigned finished;

// launch: 8, 64
__global__ void last_block_sums(float* out, const float* x, const int* n) {
  __shared__ float sum;
  __shared__ bool last;
  volatile float* partial = out + 1;
  int t = threadIdx.x;
  if (t == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, x[512 + blockIdx.x * 64 + t]);
  __syncthreads();
  if (t == 0) {
    partial[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (last && t < gridDim.x) atomicAdd(out, partial[t]);
}

// launch: 8, 32
__global__ void chained_scan(int* out, const float* x, const int* n) {
  int *ready = out + 512, *carry = out + 600;
  int t = threadIdx.x, block = blockIdx.x, v = n[512 + block * 32 + t], before = 0;
  for (int step = 1; step < 32; step *= 2) {
    int below = __shfl_up_sync(~0u, v, step);
    if (t >= step) v += below;
  }
  if (t == 31) {
    while (block > 0 && atomicAdd(ready + block, 0) == 0) {}
    __threadfence();
    before = carry[block];
    carry[block + 1] = before + v;
    __threadfence();
    atomicExch(ready + block + 1, 1);
  }
  out[block * 32 + t] = v + __shfl_sync(~0u, before, 31);
}

__global__ void producer_and_consumer_warps(int* out, const float* x, const int* n) {
  __shared__ int slots[32];
  __shared__ volatile int full[32];
  int lane = threadIdx.x % 32;
  bool producer = threadIdx.x >= 32;
  if (producer) full[lane] = 0;
  __syncthreads();
  for (int round = 0; round < 4; round++) {
    while (full[lane] == producer) {}
    __threadfence_block();
    if (producer) slots[lane] = n[round * 32 + lane];
    else out[round * 32 + lane] = slots[lane];
    __threadfence_block();
    full[lane] = producer;
  }
}

// launch: 4, 32
__global__ void work_queue(int* out, const float* x, const int* n) {
  for (int job; (job = atomicAdd(out + 1024, 1)) < 500;) out[job] = n[512 + job] * job;
}

// launch: 4, 64
__global__ void hash_set(int* out, const float* x, const int* n) {
  int key = n[512 + blockIdx.x * 64 + threadIdx.x] + 1;
  __shared__ int table[128];
  table[threadIdx.x] = table[threadIdx.x + 64] = 0;
  __syncthreads();
  for (int slot = key * 7 % 32;; slot++) {
    int found = atomicCAS(table + slot, 0, key);
    if (found == 0) atomicAdd(out + key, 1);
    if (found == 0 || found == key) break;
  }
}
