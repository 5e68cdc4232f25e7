// Promoted from notebooks/Gb_flash_attention_3.ipynb.
// For a block whose warpgroups have different roles.
#include "mbarrier.cuh"
#include "reduce.cuh"

// The shuffle shows the compiler that a whole warp has the same value.
__device__ int warpgroup_index() { return __shfl_sync(ALL_LANES, threadIdx.x / 128, 0); }

// Changes the registers of each thread in this warpgroup. To gain some, it waits for another to
// give them up.
template <int FROM, int TO>
__device__ void change_registers() {
#ifdef __CUDA_ARCH__
    if constexpr (TO > FROM) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(TO));
    else asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(TO));
#endif
}

// Makes warpgroups 0 and 1 alternate. Each mbarrier must expect four arrivals.
struct PingPong {
    Mbarrier* passed;  // Two, in shared memory.
    int own, turn = 0;

    __device__ void wait() { passed[1 - own].wait(turn++ + own - 1); }
    __device__ void pass() {
        if (threadIdx.x % 32 == 0) passed[own].arrive();
    }
};
