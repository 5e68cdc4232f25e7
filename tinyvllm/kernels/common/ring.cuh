// Promoted from notebooks/G_hopper.ipynb.
// A ring buffer in shared memory, which one warpgroup fills for others. Both sides number its
// loads from 0, and load n goes into stage n % COUNT.
#include "mbarrier.cuh"

template <class Stage, int COUNT>
struct Ring {
    Stage stages[COUNT];
    Mbarrier full[COUNT], empty[COUNT];

    // For one thread, with a __syncthreads() to follow.
    __device__ void init(int consumer_threads) {
        for (int i = 0; i < COUNT; ++i) full[i].init(128), empty[i].init(consumer_threads);
    }

    // The producer's threads claim a stage, start their copies, and publish it.
    __device__ Stage& claim(unsigned n) {
        empty[n % COUNT].wait(n / COUNT - 1);
        return stages[n % COUNT];
    }
    __device__ void publish(unsigned n) { full[n % COUNT].arrive_after_copies(); }

    // The consumers take it, and release it when they, and their wgmmas, have finished reading.
    __device__ Stage& take(unsigned n) {
        full[n % COUNT].wait(n / COUNT);
        return stages[n % COUNT];
    }
    __device__ void release(unsigned n) { empty[n % COUNT].arrive(); }

    // If only wgmmas have read it. A warp waits for those together, so one lane can speak for all.
    __device__ void release_for_warp(unsigned n) {
        __syncwarp();
        if (threadIdx.x % 32 == 0) empty[n % COUNT].arrive(32);
    }
};
