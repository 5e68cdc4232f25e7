// Promoted from notebooks/G_hopper.ipynb.
// A barrier in shared memory, at which arriving and waiting are separate acts. When enough threads
// have arrived, its phase is complete and the next begins. What they did before is then visible to
// whoever waits for that phase.
#include "shared_tiles.cuh"

struct Mbarrier {
    uint64_t state;

#ifdef __CUDA_ARCH__
#define MBARRIER(ptx, number) \
    asm volatile(ptx ::"r"((uint32_t)__cvta_generic_to_shared(this)), "r"(number) : "memory")
    __device__ void init(int arrivals) { MBARRIER("mbarrier.init.shared.b64 [%0], %1;", arrivals); }
    __device__ void arrive() { MBARRIER("mbarrier.arrive.shared.b64 _, [%0];", 0); }
    __device__ void arrive(int times) { MBARRIER("mbarrier.arrive.shared.b64 _, [%0], %1;", times); }

    // Does not wait. The arrival is made once this thread's copies so far have landed.
    __device__ void arrive_after_copies() {
        MBARRIER("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", 0);
    }

    // Phases count from 0, and only phase % 2 is compared. So phase -1 is complete from the start.
    __device__ void wait(int phase) {
        MBARRIER("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
                 "@!done bra again; }", phase & 1);
    }
#else
    void init(int arrivals) { emu_mbarrier_init(this, arrivals); }
    void arrive(int times = 1) { emu_mbarrier_arrive(this, times); }
    void arrive_after_copies() { finish_copies(), arrive(); }
    void wait(int phase) { emu_mbarrier_wait(this, phase & 1); }
#endif
};
