// Whole textbook kernels: matrices, reductions, scans, histograms, stencils and sorts.

// launch: 3, 96
__global__ void saxpy_with_grid_stride(float* out, const float* x, const int* n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < 500; i += gridDim.x * blockDim.x)
    out[i] = 2.5f * x[512 + i] + n[512 + i];
}

// launch: (3, 3), (8, 8)
__global__ void tiled_matmul_with_ragged_edges(float* out, const float* x, const int* n) {
  constexpr int N = 20, TILE = 8;
  __shared__ float a[TILE][TILE], b[TILE][TILE];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
  float sum = 0;
  for (int at = 0; at < N; at += TILE) {
    a[ty][tx] = row < N && at + tx < N ? x[512 + row * N + at + tx] : 0;
    b[ty][tx] = col < N && at + ty < N ? x[600 + (at + ty) * N + col] : 0;
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += a[ty][k] * b[k][tx];
    __syncthreads();
  }
  if (row < N && col < N) out[row * N + col] = sum;
}

// launch: 4, 128
__global__ void matvec_with_warp_per_row(float* out, const float* x, const int* n) {
  int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
  float sum = x[512 + row * 32 + lane] * n[512 + lane];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) out[row] = sum;
}

// launch: (2, 2), (16, 4)
__global__ void transpose_through_padded_tile(float* out, const float* x, const int* n) {
  __shared__ float tile[16][17];
  int tx = threadIdx.x, left = blockIdx.x * 16, top = blockIdx.y * 16;
  for (int y = threadIdx.y; y < 16; y += 4) tile[y][tx] = x[(top + y) * 32 + left + tx];
  __syncthreads();
  for (int y = threadIdx.y; y < 16; y += 4) out[(left + y) * 32 + top + tx] = tile[tx][y];
}

// launch: 1, (16, 16)
__global__ void transpose_in_place(int* out, const float* x, const int* n) {
  int row = threadIdx.y, col = threadIdx.x;
  out[row * 16 + col] = n[row * 16 + col];
  __syncthreads();
  if (row >= col) return;
  int upper = out[row * 16 + col];
  out[row * 16 + col] = out[col * 16 + row], out[col * 16 + row] = upper;
}

// launch: 4, 128, 512
__global__ void reduce_interleaved(float* out, const float* x, const int* n) {
  extern __shared__ float partial[];
  int t = threadIdx.x;
  partial[t] = x[512 + blockIdx.x * 128 + t];
  for (int step = 1; step < 128; step *= 2) {
    __syncthreads();
    if (t % (2 * step) == 0) partial[t] += partial[t + step];
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

// launch: 2, 128
__global__ void reduce_with_last_warp_unrolled(float* out, const float* x, const int* n) {
  __shared__ float partial[128];
  int t = threadIdx.x, i = 512 + blockIdx.x * 256 + t;
  partial[t] = x[i] + x[i + 128];
  __syncthreads();
  if (t < 64) partial[t] += partial[t + 64];
  __syncthreads();
  if (t >= 32) return;
  for (int step = 32; step; step /= 2) {
    float sum = partial[t] + partial[t + step];
    __syncwarp();
    partial[t] = sum;
    __syncwarp();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

// launch: 1, 256
__global__ void scan_kogge_stone(int* out, const float* x, const int* n) {
  __shared__ int buffers[2][256];
  int t = threadIdx.x, from = 0;
  buffers[0][t] = n[512 + t];
  for (int step = 1; step < 256; step *= 2, from ^= 1) {
    __syncthreads();
    buffers[from ^ 1][t] = buffers[from][t] + (t >= step ? buffers[from][t - step] : 0);
  }
  out[t] = buffers[from][t];
}

// launch: 1, 128
__global__ void scan_blelloch(int* out, const float* x, const int* n) {
  __shared__ int tree[256];
  int t = threadIdx.x;
  tree[t] = n[512 + t], tree[t + 128] = n[640 + t];
  for (int step = 1; step < 256; step *= 2) {
    __syncthreads();
    if (int i = (t + 1) * 2 * step - 1; i < 256) tree[i] += tree[i - step];
  }
  if (t == 0) tree[255] = 0;
  for (int step = 128; step; step /= 2) {
    __syncthreads();
    if (int i = (t + 1) * 2 * step - 1; i < 256) {
      int left = tree[i - step];
      tree[i - step] = tree[i], tree[i] += left;
    }
  }
  __syncthreads();
  out[t] = tree[t], out[t + 128] = tree[t + 128];
}

// launch: 1, 512
__global__ void scan_with_shuffles(int* out, const float* x, const int* n) {
  __shared__ int totals[16];
  int t = threadIdx.x, v = n[512 + t];
  for (int step = 1; step < 32; step *= 2) {
    int below = __shfl_up_sync(~0u, v, step);
    if (t % 32 >= step) v += below;
  }
  if (t % 32 == 31) totals[t / 32] = v;
  __syncthreads();
  for (int warp = 0; warp < t / 32; warp++) v += totals[warp];
  out[t] = v;
}

// launch: 8, 128
__global__ void histogram_in_global_memory(unsigned* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(out + reinterpret_cast<const unsigned char*>(n + 64)[i], 1);
}

// launch: 4, 64
__global__ void histogram_privatised(unsigned* out, const float* x, const int* n) {
  __shared__ unsigned bins[100];
  for (int b = threadIdx.x; b < 100; b += 64) bins[b] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 64 + threadIdx.x; i < 512; i += 256) atomicAdd(bins + n[512 + i], 1);
  __syncthreads();
  for (int b = threadIdx.x; b < 100; b += 64) atomicAdd(out + b, bins[b]);
}

// launch: 4, 64
__global__ void stencil_with_halo(float* out, const float* x, const int* n) {
  constexpr int RADIUS = 3;
  __shared__ float tile[64 + 2 * RADIUS];
  int t = threadIdx.x, i = blockIdx.x * 64 + t;
  tile[t + RADIUS] = x[600 + i];
  if (t < RADIUS) tile[t] = x[600 + i - RADIUS], tile[t + 64 + RADIUS] = x[664 + i];
  __syncthreads();
  for (int k = 0; k <= 2 * RADIUS; k++) out[i] += tile[t + k];
}

__constant__ float blur[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};

// launch: (3, 3), (8, 8)
__global__ void convolution_with_constant_filter(float* out, const float* x, const int* n) {
  int col = blockIdx.x * 8 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
  if (row >= 22 || col >= 22) return;
  float sum = 0;
  for (int r = max(row - 1, 0); r <= min(row + 1, 21); r++)
    for (int c = max(col - 1, 0); c <= min(col + 1, 21); c++)
      sum += blur[r - row + 1][c - col + 1] * x[512 + r * 22 + c];
  out[row * 22 + col] = sum / 16;
}

// launch: 1, 256
__global__ void bitonic_sort(int* out, const float* x, const int* n) {
  __shared__ int keys[256];
  int t = threadIdx.x;
  keys[t] = n[t];
  __syncthreads();
  for (int run = 2; run <= 256; run *= 2)
    for (int step = run / 2; step; step /= 2) {
      if (int other = t ^ step; other > t) {
        int a = keys[t], b = keys[other];
        if ((a > b) == !(t & run)) keys[t] = b, keys[other] = a;
      }
      __syncthreads();
    }
  out[t] = keys[t];
}

// launch: 1, 32
__global__ void radix_sort_in_a_warp(int* out, const float* x, const int* n) {
  int t = threadIdx.x, key = n[512 + t];
  for (int bit = 0; bit < 7; bit++) {
    unsigned ones = __ballot_sync(~0u, key >> bit & 1), below = (1u << t) - 1;
    out[key >> bit & 1 ? __popc(~ones) + __popc(ones & below) : __popc(~ones & below)] = key;
    __syncwarp();
    key = out[t];
    __syncwarp();
  }
}

// launch: 1, 256
__global__ void compaction(float* out, const float* x, const int* n) {
  __shared__ int counts[8];
  int t = threadIdx.x;
  float v = x[64 + t];
  unsigned kept = __ballot_sync(~0u, v > 0);
  if (t % 32 == 0) counts[t / 32] = __popc(kept);
  __syncthreads();
  int at = __popc(kept & ((1u << t % 32) - 1));
  for (int warp = 0; warp < t / 32; warp++) at += counts[warp];
  if (v > 0) out[at] = v;
}

// launch: 2, 64
__global__ void sparse_matvec_by_coordinates(float* out, const float* x, const int* n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(out + n[512 + i] % 20, x[512 + i] * x[800 + n[700 + i]]);
}
