// Every atomic function, for just the types that a GPU has it for.

namespace emu {

// Whether a plain look at the value just before is an idiom, a race, or either.
enum { SWAPS, COUNTS, EXCHANGES };

template <class T, class... Allowed> struct OneOf {};
template <class T, class... Others> struct OneOf<T, T, Others...> { using type = T; };
template <class T, class First, class... Others>
struct OneOf<T, First, Others...> : OneOf<T, Others...> {};

// In global memory, the hardware adds floats with no denormals.
template <class T> T add_atomically(T*, T a, T b) { return a + b; }
inline float add_atomically(float* at, float a, float b) {
    auto flushed = [](float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; };
    return emu_space_of(at) == 's' ? a + b : flushed(flushed(a) + flushed(b));
}

}  // namespace emu

#define EMU_OPEN(...) __VA_ARGS__
#define EMU_SCOPED_ATOMIC(name, is_for_block, kind, operands, result, ...)                        \
    template <class T> typename emu::OneOf<T, __VA_ARGS__>::type name(T* at, EMU_OPEN operands) { \
        T old = emu::from_bits<T>(emu_start_atomic(at, sizeof(T), emu::kind, is_for_block));      \
        emu_finish_atomic(at, sizeof(T), emu::bits_of<T>(result));                                \
        return old;                                                                               \
    }
#define EMU_ATOMIC(name, ...)                                                                     \
    EMU_SCOPED_ATOMIC(name, false, __VA_ARGS__)                                                   \
    EMU_SCOPED_ATOMIC(name##_block, true, __VA_ARGS__)                                            \
    EMU_SCOPED_ATOMIC(name##_system, false, __VA_ARGS__)
#define EMU_VALUE (emu::Like<T> value)
#define EMU_WORDS int, unsigned, unsigned long long

inline namespace cuda_library {

EMU_ATOMIC(atomicAdd, COUNTS, EMU_VALUE, emu::add_atomically(at, old, value),
           EMU_WORDS, float, double)
EMU_ATOMIC(atomicSub, COUNTS, EMU_VALUE, old - value, int, unsigned)
EMU_ATOMIC(atomicInc, COUNTS, EMU_VALUE, old >= value ? 0 : old + 1, unsigned)
EMU_ATOMIC(atomicDec, COUNTS, EMU_VALUE, old == 0 || old > value ? value : old - 1, unsigned)
EMU_ATOMIC(atomicXor, COUNTS, EMU_VALUE, old ^ value, EMU_WORDS, long long)
EMU_ATOMIC(atomicAnd, SWAPS, EMU_VALUE, old & value, EMU_WORDS, long long)
EMU_ATOMIC(atomicOr, SWAPS, EMU_VALUE, old | value, EMU_WORDS, long long)
EMU_ATOMIC(atomicMin, SWAPS, EMU_VALUE, old < value ? old : value, EMU_WORDS, long long)
EMU_ATOMIC(atomicMax, SWAPS, EMU_VALUE, old > value ? old : value, EMU_WORDS, long long)
EMU_ATOMIC(atomicExch, EXCHANGES, EMU_VALUE, value, EMU_WORDS, float)
EMU_ATOMIC(atomicCAS, SWAPS, (emu::Like<T> expected, emu::Like<T> value),
           old == expected ? value : old, EMU_WORDS, unsigned short)

template <int = 0> float2 atomicAdd(float2* at, float2 v) {
    return {atomicAdd(&at->x, v.x), atomicAdd(&at->y, v.y)};
}
template <int = 0> float4 atomicAdd(float4* at, float4 v) {
    return {atomicAdd(&at->x, v.x), atomicAdd(&at->y, v.y), atomicAdd(&at->z, v.z),
            atomicAdd(&at->w, v.w)};
}

}  // namespace cuda_library
