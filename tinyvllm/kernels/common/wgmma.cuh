// c += a @ b, for a of 64 by 16 and b of 16 by N, by a warpgroup: four warps. It needs sm_90a.
// Warp w has rows 16 * w to 16 * w + 15 of a and of c, in the fragments of tensor_cores.cuh.
// b stays in shared memory. Its tile is (N, 16), or if TRANSPOSED, (16, N).

#define C_8(n) "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
#define C_32(n) C_8(n), C_8(n + 1), C_8(n + 2), C_8(n + 3)
#define FIRST_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, " \
                 "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NEXT_32 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
                "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA(n) "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 "

// Starts the product, and carries on. Without ADD, it overwrites c.
template <bool TRANSPOSED, bool ADD = true, int FRAGMENTS>
__device__ void wgmma(float (&c)[FRAGMENTS][4], const uint32_t (&a)[4], uint64_t b) {
    static_assert(FRAGMENTS == 8 || FRAGMENTS == 16, "N must be 64 or 128");
#ifdef __CUDA_ARCH__
#define INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(+ADD), "n"(+TRANSPOSED)
    if constexpr (FRAGMENTS == 8)
        asm volatile(WGMMA(64) "{" FIRST_32 "}, {%32, %33, %34, %35}, %36, %37, 1, 1, %38;"
                     : C_32(0), C_32(4) : INPUTS);
    else
        asm volatile(WGMMA(128) "{" FIRST_32 ", " NEXT_32 "}, {%64, %65, %66, %67}, %68, %69, 1, 1, %70;"
                     : C_32(0), C_32(4), C_32(8), C_32(12) : INPUTS);
#else
    emu_wgmma(c[0], 8 * FRAGMENTS, a, 0, b, TRANSPOSED, ADD);
#endif
}

#ifdef __CUDA_ARCH__
#define ON_DEVICE(ptx, emulated) asm volatile(ptx ::: "memory")
#else
#define ON_DEVICE(ptx, emulated) emulated
#endif

__device__ void wgmma_fence() { ON_DEVICE("wgmma.fence.sync.aligned;", emu_wgmma_fence()); }
__device__ void wgmma_commit() { ON_DEVICE("wgmma.commit_group.sync.aligned;", emu_wgmma_commit()); }
__device__ void proxy_fence() { ON_DEVICE("fence.proxy.async.shared::cta;", emu_proxy_fence()); }

template <int FRAGMENTS>
__device__ void pin(float (&c)[FRAGMENTS][4]) {
#ifdef __CUDA_ARCH__
#pragma unroll
    for (int n = 0; n < FRAGMENTS; ++n) asm volatile("" : C_8(n) :: "memory");
#endif
}

template <int PENDING, class... Accumulators>
__device__ void wgmma_wait(Accumulators&... finished) {
#ifdef __CUDA_ARCH__
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    (pin(finished), ...);
#else
    emu_wgmma_wait(PENDING);
#endif
}
