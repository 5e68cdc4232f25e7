// Promoted from notebooks/Gb_flash_attention_3.ipynb.
// Attention for the tokens of prompts, on Hopper. The arguments are prefill_attention's, and the
// number of tiles. A block stays on its SM for many jobs. Warpgroup 2 fetches, and 0 and 1 compute.
#include "hopper_rows.cuh"
#include "paging.cuh"
#include "pdl.cuh"
#include "ring.cuh"
#include "warpgroups.cuh"

typedef Ring<Tile, STAGES> Tiles;
struct Shared { Tiles ring; Mbarrier passed[2]; };
struct Step { const int *positions, *table_starts, *tables, *tile_starts; int tiles; };

// A tile of tokens has a row for each token and each head of one group. A job is 128 of those rows.
constexpr int SLICES = (32 * GROUP + TILE_ROWS - 1) / TILE_ROWS;
struct Job {
    int kv_head, first_row, first, last, start;  // `start` is the position of token `first`.
    const int* table;

    __device__ int token(unsigned row) const { return first + (first_row + row) / GROUP; }
    __device__ int head(unsigned row) const { return kv_head * GROUP + (first_row + row) % GROUP; }
    __device__ int position(int row) const { return start + min(token(row), last) - first; }
};

// Late tiles have the most keys, so they go first. They are dealt to the blocks there and back.
template <class Work>
__device__ void for_each_job(const Step& step, Work work) {
    for (int round = 0;; ++round) {
        int index = round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
        int tile = step.tiles - 1 - index / (KV_HEADS * SLICES);
        if (tile < 0) return;
        Job job = {index % KV_HEADS, index / KV_HEADS % SLICES * TILE_ROWS};
        job.first = step.tile_starts[tile], job.last = step.tile_starts[tile + 1] - 1;
        if (job.token(0) > job.last) continue;  // The tile is short, or is padding.
        job.start = step.positions[job.first], job.table = step.tables + step.table_starts[job.first];
        work(job);
    }
}

// The loads of a job are its queries, and then each tile of keys and its values. `n` counts them.
__device__ void produce(Tiles& ring, unsigned& n, const Job& job, const bf16x8* qkv,
                        const bf16x8* keys, const bf16x8* values) {
    auto load = [&](auto source) { ring.claim(n).fetch(source), ring.publish(n++); };
    load([&](int row) { return qkv + qkv_offset(min(job.token(row), job.last), job.head(row)); });
    keys += job.kv_head * CHUNKS, values += job.kv_head * CHUNKS;
    for (unsigned key = 0, last_key = job.position(TILE_ROWS - 1); key <= last_key; key += TILE_ROWS) {
        // Past the end, repeat the last key: a weight of 0 would not cancel a NaN.
        unsigned slots[TILE_ROWS / 16];  // Of the rows that `fetch` gives this thread.
        for (int i = 0; i < TILE_ROWS / 16; ++i) {
            unsigned position = min(key + threadIdx.x % 128 / 8 + 16 * i, last_key);
            slots[i] = job.table[position / BLOCK_SIZE] * BLOCK_SIZE + position % BLOCK_SIZE;
        }
        load([&](unsigned row) { return keys + (uint64_t)slots[row / 16] * (KV_HEADS * CHUNKS); });
        load([&](unsigned row) { return values + (uint64_t)slots[row / 16] * (KV_HEADS * CHUNKS); });
    }
}

__device__ void consume(Tiles& ring, unsigned& n, const Job& job, PingPong& turns, bf16x8* out) {
    Rows own(ring.take(n));
    ring.release(n++);
    auto multiply = [&](auto start_products) {
        proxy_fence(), turns.wait(), wgmma_fence();
        start_products();
        wgmma_commit(), turns.pass();
        wgmma_wait<0>(own.scores, own.sums);
    };
    auto weigh = [&](int key, bool is_first) {
        if (key + TILE_ROWS - 1 > job.start)
            for (int half = 0; half < 2; ++half) own.hide_future(half, job.position(own.row(half)) - key);
        softmax(own, is_first);
    };

    Tile& first_keys = ring.take(n);
    multiply([&] { own.score(first_keys); });
    ring.release_for_warp(n++);
    weigh(0, true);
    int last_key = __shfl_sync(ALL_LANES, job.position(TILE_ROWS - 1), 0);
    for (int key = TILE_ROWS; key <= last_key; key += TILE_ROWS) {
        Tile &values = ring.take(n), &keys = ring.take(n + 1);  // The previous tile's, and this one's.
        multiply([&] { own.score(keys), own.mix(values); });
        ring.release_for_warp(n++), ring.release_for_warp(n++);
        weigh(key, false);
    }
    Tile& last_values = ring.take(n);
    multiply([&] { own.mix(last_values); });
    ring.release_for_warp(n++);

#pragma unroll
    for (int half = 0; half < 2; ++half) {
        int64_t token = job.token(own.row(half));
        own.store(half, out + (token * HEADS + job.head(own.row(half))) * CHUNKS, token <= job.last);
    }
}

__global__ void __launch_bounds__(384, 1)
hopper_attention(bf16x8* out, const bf16x8* qkv, const bf16x8* keys, const bf16x8* values,
                 const int* positions, const int* table_starts, const int* tables,
                 const int* tile_starts, int tiles) {
    extern __shared__ Shared shared[];
    if (threadIdx.x == 0) shared->ring.init(256), shared->passed[0].init(4), shared->passed[1].init(4);
    __syncthreads();
    wait_for_earlier_kernels();

    Step step = {positions, table_starts, tables, tile_starts, tiles};
    unsigned n = 0;
    if (int warpgroup = warpgroup_index(); warpgroup == 2) {
        change_registers<168, 40>();
        for_each_job(step, [&](const Job& job) { produce(shared->ring, n, job, qkv, keys, values); });
        finish_copies();
    } else {
        change_registers<168, 232>();
        PingPong turns = {shared->passed, warpgroup};
        for_each_job(step, [&](const Job& job) { consume(shared->ring, n, job, turns, out); });
    }
}
