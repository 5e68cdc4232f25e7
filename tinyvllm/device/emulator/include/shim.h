// Makes CUDA source acceptable to a host C++ compiler. Nothing here includes a standard header:
// that is what keeps a compile to a fraction of a second, and NVRTC has none either.
//
// CUDA's functions are in an inline namespace, where they cannot be confused with the C library's.
// What they are built from is in `emu`.

#define __global__
#define __device__
#define __host__
#ifndef __constant__
#define __constant__
#endif
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __maxnreg__(registers)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__ __align__
#define __CUDACC__ 1
#define NULL __null
#define EMU_HOST_ONLY __attribute__((deprecated("a kernel cannot call a __host__ function")))
#define EMU_INLINE __attribute__((always_inline)) inline

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;

#include "vectors.h"

// ---- What the runtime provides. native/ holds the other side of these declarations. ----

struct EmuBuiltins {
    uint3 thread, block;
    dim3 block_size, grid_size;
    alignas(16) unsigned long long arguments[2048];
};

#pragma GCC visibility push(default)
extern "C" {
// Const, because no thread ever sees it change: it is rewritten only while that thread sleeps.
extern const EmuBuiltins emu_builtins;
int emu_barrier(int vote);
void emu_warp_barrier(unsigned mask);
unsigned long long emu_shuffle(unsigned mask, unsigned long long bits, int source_lane);
unsigned long long emu_tile_shuffle(int size, unsigned long long bits, int source);
unsigned emu_match(unsigned mask, unsigned long long bits, unsigned long long sought);
unsigned emu_active_lanes();
void* emu_shared(const void* identity, size_t bytes, size_t element_bytes, const char* name);
void* emu_dynamic_shared();
char emu_space_of(const void* address);  // The first letter of global, shared, constant or local.
unsigned long long emu_start_atomic(void* address, size_t bytes, int atomic, int is_for_block);
void emu_finish_atomic(void* address, size_t bytes, unsigned long long bits);
void emu_fence(int is_for_grid);
void emu_wait_for_earlier_kernels();
void* emu_copy(void* to, const void* from, size_t bytes);
void* emu_fill(void* to, int value, size_t bytes);
int emu_printf(const char* format, ...);
void emu_trap();
void emu_assertion_failed(const char* text);
void emu_too_many_threads(int most);
long long emu_clock();
void emu_set_rounding(int mode);
// In place of the PTX in kernels/tensor_cores.cuh and kernels/shared_tiles.cuh.
void emu_mma(float* c, const unsigned* a, unsigned b0, unsigned b1);
void emu_load_matrices(unsigned* out, const void* row, bool transposed);
void emu_start_copy(void* to, const void* from);
void emu_finish_copies();
// In place of the PTX in wgmma.cuh, swizzle.cuh and mbarrier.cuh.
unsigned emu_shared_address(const void* pointer);
void emu_wgmma(float* c, int columns, const unsigned* registers, unsigned long long a,
               unsigned long long b, bool transposed, bool adds);
void emu_wgmma_fence();
void emu_wgmma_commit();
void emu_wgmma_wait(int pending);
void emu_proxy_fence();
void emu_mbarrier_init(void* address, int arrivals);
void emu_mbarrier_arrive(void* address, int times);
void emu_mbarrier_wait(void* address, int parity);
}
#pragma GCC visibility pop

#define threadIdx (emu_builtins.thread)
#define blockIdx (emu_builtins.block)
#define blockDim (emu_builtins.block_size)
#define gridDim (emu_builtins.grid_size)
#define printf emu_printf
#define __trap emu_trap
#define assert(...) ((__VA_ARGS__) ? (void)0 : emu_assertion_failed(#__VA_ARGS__))
constexpr int warpSize = 32;

namespace emu {

template <class T> struct Same { using type = T; };
template <class T> using Like = typename Same<T>::type;  // T, where it must not be deduced.

template <class T> struct Element { static constexpr size_t bytes = sizeof(T); };
template <class T, size_t N> struct Element<T[N]> : Element<T> {};

template <int bytes> struct Word;
template <> struct Word<1> { using type = unsigned char; };
template <> struct Word<2> { using type = unsigned short; };
template <> struct Word<4> { using type = unsigned; };
template <> struct Word<8> { using type = unsigned long long; };

template <class T> EMU_INLINE unsigned long long bits_of(T value) {
    return __builtin_bit_cast(typename Word<sizeof(T)>::type, value);
}
template <class T> EMU_INLINE T from_bits(unsigned long long bits) {
    return __builtin_bit_cast(T, (typename Word<sizeof(T)>::type)bits);
}

EMU_INLINE unsigned thread_rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

EMU_INLINE void launch_bounds(unsigned most, int = 0, int = 0) {
    if (blockDim.x * blockDim.y * blockDim.z > most) emu_too_many_threads(most);
}

// Word i is argument i, or for a larger one, the number of the word at which it starts.
template <class T> EMU_INLINE T& argument(int i) {
    return (T&)emu_builtins.arguments[sizeof(T) <= 8 ? i : emu_builtins.arguments[i]];
}

template <auto kernel, int... I> struct Entry {
    template <class... P> EMU_INLINE static void call(void (*)(P...)) { kernel(argument<P>(I)...); }
    static void run() { call(kernel); }
};

template <auto kernel, int left, int... I>
struct EntryOf : EntryOf<kernel, left - 1, left - 1, I...> {};
template <auto kernel, int... I> struct EntryOf<kernel, 0, I...> : Entry<kernel, I...> {};

// What Python needs of a kernel is its entry point, and of a variable its address.
template <auto address, class... P> constexpr auto handle(void (*)(P...)) {
    return &EntryOf<address, sizeof...(P)>::run;
}
template <auto address, class T> constexpr auto handle(T*) { return address; }
template <auto address> constexpr auto exported = handle<address>(address);

template <class Description> struct Numbers;
template <template <long long...> class Facts, long long... N> struct Numbers<Facts<N...>> {
    static constexpr long long all[] = {sizeof...(N), N...};
};

}  // namespace emu

#include "warps.h"
#include "atomics.h"
#include "maths.h"
#include "intrinsics.h"
