// Cooperative groups: blocks, grids, tiles, coalesced groups, reductions and scans.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

// launch: (2, 2), (4, 3, 2)
__global__ void block_geometry(int* out, const float* x, const int* n) {
  cg::thread_block block = cg::this_thread_block();
  dim3 group = block.group_index(), thread = block.thread_index(), size = block.dim_threads();
  int* mine = out + ((group.y * 2 + group.x) * block.size() + block.thread_rank()) * 4;
  mine[0] = thread.x + 10 * thread.y + 100 * thread.z, mine[1] = size.x + 10 * size.y;
  mine[2] = block.num_threads(), mine[3] = block.group_dim().z;
}

// launch: (3, 2, 2), (8, 2)
__global__ void grid_ranks(int* out, const float* x, const int* n) {
  cg::grid_group grid = cg::this_grid();
  int* mine = out + grid.thread_rank() * 6;
  mine[0] = grid.size(), mine[1] = grid.num_threads(), mine[2] = grid.block_rank();
  mine[3] = grid.num_blocks(), mine[4] = grid.block_index().y, mine[5] = grid.dim_blocks().x;
}

__global__ void block_sync(int* out, const float* x, const int* n) {
  __shared__ int cells[64];
  auto block = cg::this_thread_block();
  int t = threadIdx.x;
  cells[t] = n[t];
  block.sync();
  int v = cells[63 - t];
  cg::sync(block);
  cells[t] = v ^ t;
  cg::this_thread_block().sync();
  out[t] = cells[(t + 9) % 64];
}

template <int N> __device__ void try_tile(unsigned* out, int v) {
  cg::thread_block_tile<N> tile = cg::tiled_partition<N>(cg::this_thread_block());
  put(out, tile.thread_rank(), tile.size(), tile.num_threads(), tile.meta_group_rank(),
      tile.meta_group_size(), tile.shfl(v, N - 1), tile.shfl_up(v, 1), tile.shfl_down(v, 1),
      tile.shfl_xor(v, N / 2), tile.any(v > 80), tile.all(v > 10), tile.ballot(v & 1),
      tile.match_any(v % 3));
}

__global__ void tile_of_32(unsigned* out, const float* x, const int* n) {
  try_tile<32>(out, n[512 + threadIdx.x]);
}

__global__ void tiles_of_16_and_8(unsigned* out, const float* x, const int* n) {
  try_tile<16>(out, n[512 + threadIdx.x]), try_tile<8>(out + 1024, n[512 + threadIdx.x]);
}

__global__ void tiles_of_4_and_2(unsigned* out, const float* x, const int* n) {
  try_tile<4>(out, n[512 + threadIdx.x]), try_tile<2>(out + 1024, n[512 + threadIdx.x]);
}

__global__ void nested_tiles(unsigned* out, const float* x, const int* n) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  auto quad = cg::tiled_partition<4>(warp);
  int same;
  unsigned mask = quad.match_all(threadIdx.x / 6, same);
  put(out, quad.thread_rank(), quad.meta_group_rank(), quad.meta_group_size(), mask, same != 0,
      cg::this_thread().size(), cg::this_thread().thread_rank());
}

__device__ int group_sum(cg::thread_group group, int* cells, int v) {
  int rank = group.thread_rank();
  for (int step = group.size() / 2; step; step /= 2) {
    cells[rank] = v;
    group.sync();
    if (rank < step) v += cells[rank + step];
    group.sync();
  }
  return rank == 0 ? v : 0;
}

__global__ void generic_thread_group(int* out, const float* x, const int* n) {
  __shared__ int cells[64];
  int t = threadIdx.x;
  auto block = cg::this_thread_block();
  out[t] = group_sum(block, cells, n[512 + t]);
  out[64 + t] = group_sum(cg::tiled_partition(block, 16), cells + t / 16 * 16, n[512 + t]);
}

__global__ void reduce_with_each_operator(int* out, const float* x, const int* n) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int v = n[64 + threadIdx.x] / 32;
  put(out, cg::reduce(warp, v, cg::plus<int>()), cg::reduce(warp, v, cg::less<int>()),
      cg::reduce(warp, v, cg::greater<int>()), cg::reduce(warp, v | 0xff0, cg::bit_and<int>()),
      cg::reduce(warp, v & 0xf0f, cg::bit_or<int>()), cg::reduce(warp, v, cg::bit_xor<int>()));
}

__global__ void reduce_floats(double* out, const float* x, const int* n) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  float v = x[512 + threadIdx.x];
  put(out, cg::reduce(tile, v, cg::plus<float>()), cg::reduce(tile, v, cg::greater<float>()),
      cg::reduce(tile, v / 3.0, cg::less<double>()));
}

__global__ void reduce_struct_with_lambda(float* out, const float* x, const int* n) {
  struct Best { float value; int index; };
  auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  Best mine = {x[512 + threadIdx.x], int(threadIdx.x)};
  Best best = cg::reduce(tile, mine, [](Best a, Best b) {
    return a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b;
  });
  put(out, best.value, best.index, tile.shfl(mine, 3).value);
}

// launch: 1, 256
__global__ void tile_wider_than_a_warp(int* out, const float* x, const int* n) {
  auto tile = cg::tiled_partition<128>(cg::this_thread_block());
  tile.sync();
  int sum = cg::reduce(tile, n[512 + threadIdx.x], cg::plus<int>());
  put(out, sum, tile.thread_rank(), tile.meta_group_rank());
}

__global__ void scans(float* out, const float* x, const int* n) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  auto tile = cg::tiled_partition<8>(warp);
  int v = n[512 + threadIdx.x];
  put(out, cg::inclusive_scan(warp, v), cg::exclusive_scan(warp, v),
      cg::inclusive_scan(tile, v, cg::greater<int>()), cg::inclusive_scan(tile, v, cg::less<int>()),
      cg::exclusive_scan(tile, x[512 + threadIdx.x], cg::plus<float>()));
}

__global__ void coalesced_in_branch(unsigned* out, const float* x, const int* n) {
  int v = n[512 + threadIdx.x];
  if (v % 3 == 0) return;
  cg::coalesced_group active = cg::coalesced_threads();
  active.sync();
  put(out, active.size(), active.thread_rank(), active.shfl(v, 0), active.shfl_up(v, 1),
      active.ballot(v & 1), active.any(v > 95), active.all(v > 2));
}

__global__ void coalesced_reduce_and_scan(int* out, const float* x, const int* n) {
  int v = n[512 + threadIdx.x];
  if (v & 1) {
    auto active = cg::coalesced_threads();
    put(out, cg::reduce(active, v, cg::plus<int>()), cg::inclusive_scan(active, v),
        cg::exclusive_scan(active, v));
  }
}

__global__ void partition_by_label(int* out, const float* x, const int* n) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int v = n[512 + threadIdx.x];
  auto two = cg::binary_partition(warp, v > 40);
  auto many = cg::labeled_partition(warp, v % 5);
  put(out, two.size(), two.thread_rank(), many.size(), many.thread_rank(),
      cg::reduce(many, v, cg::plus<int>()));
}
