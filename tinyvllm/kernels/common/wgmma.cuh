// Promoted from notebooks/G_hopper.ipynb.
// c += a @ b, for a of 64 by 16 and b of 16 by N, by a warpgroup. N is 64 or 128. Warp w has rows
// 16 * w to 16 * w + 15 of c, as N / 8 of mma's C fragments side by side. b is a descriptor, of a
// tile that is (N, 16), or if TRANSPOSED, (16, N). Without ADD, c is overwritten.
#ifdef __CUDA_ARCH__
#define PTX_OR(ptx, emulated) asm volatile(ptx ::: "memory")
#define C_8(n) "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
#define C_64(n) C_8(n), C_8(n + 1), C_8(n + 2), C_8(n + 3), C_8(n + 4), C_8(n + 5), C_8(n + 6), C_8(n + 7)
#define TEN_OF(t) "%" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9, "
#define WGMMA(n) "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" TEN_OF() TEN_OF(1) TEN_OF(2)
#define WGMMA_64(after_c, ...) asm volatile(WGMMA(64) "%30, %31}, " after_c : C_64(0) : __VA_ARGS__)
#define WGMMA_128(after_c, ...) asm volatile(WGMMA(128) TEN_OF(3) TEN_OF(4) TEN_OF(5) "%60, %61, %62, %63}, " \
                                             after_c : C_64(0), C_64(8) : __VA_ARGS__)
#define B_OPERANDS "l"(b), "n"(+ADD), "n"(+TRANSPOSED)
#else
#define PTX_OR(ptx, emulated) emulated
#endif

// Starts the product, and carries on. a is a descriptor too, of a tile that is (64, 16).
template <bool TRANSPOSED, bool ADD = true, int FRAGMENTS>
__device__ void wgmma(float (&c)[FRAGMENTS][4], uint64_t a, uint64_t b) {
    static_assert(FRAGMENTS == 8 || FRAGMENTS == 16, "N must be 64 or 128");
#ifdef __CUDA_ARCH__
    if constexpr (FRAGMENTS == 8) WGMMA_64("%32, %33, %34, 1, 1, 0, %35;", "l"(a), B_OPERANDS);
    else WGMMA_128("%64, %65, %66, 1, 1, 0, %67;", "l"(a), B_OPERANDS);
#else
    emu_wgmma(c[0], 8 * FRAGMENTS, nullptr, a, b, TRANSPOSED, ADD);
#endif
}

// The same, with each warp's rows of a in its registers, as mma's A fragment.
template <bool TRANSPOSED, bool ADD = true, int FRAGMENTS>
__device__ void wgmma(float (&c)[FRAGMENTS][4], const uint32_t* a, uint64_t b) {
    static_assert(FRAGMENTS == 8 || FRAGMENTS == 16, "N must be 64 or 128");
#ifdef __CUDA_ARCH__
#define A_OPERANDS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])
    if constexpr (FRAGMENTS == 8) WGMMA_64("{%32, %33, %34, %35}, %36, %37, 1, 1, %38;", A_OPERANDS, B_OPERANDS);
    else WGMMA_128("{%64, %65, %66, %67}, %68, %69, 1, 1, %70;", A_OPERANDS, B_OPERANDS);
#else
    emu_wgmma(c[0], 8 * FRAGMENTS, a, 0, b, TRANSPOSED, ADD);
#endif
}

// Between a write to shared memory and a wgmma that reads it.
__device__ void proxy_fence() { PTX_OR("fence.proxy.async.shared::cta;", emu_proxy_fence()); }
// Before the first wgmma, and between any other use of its registers and the next.
__device__ void wgmma_fence() { PTX_OR("wgmma.fence.sync.aligned;", emu_wgmma_fence()); }
// Makes a group of the wgmmas that have been started since the last commit.
__device__ void wgmma_commit() { PTX_OR("wgmma.commit_group.sync.aligned;", emu_wgmma_commit()); }

// No instruction, but the compiler may move no use of these registers across it.
template <int FRAGMENTS>
__device__ void pin(float (&c)[FRAGMENTS][4]) {
#ifdef __CUDA_ARCH__
    for (int n = 0; n < FRAGMENTS; ++n) asm volatile("" : C_8(n) :: "memory");
#endif
}

// Waits for all but the latest PENDING groups. Name the accumulators that are then finished.
template <int PENDING, class... Accumulators>
__device__ void wgmma_wait(Accumulators&... finished) {
#ifdef __CUDA_ARCH__
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
#else
    emu_wgmma_wait(PENDING);
#endif
    (pin(finished), ...);
}
