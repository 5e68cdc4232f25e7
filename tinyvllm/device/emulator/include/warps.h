// Threads working together: barriers, fences, shuffles and votes.

namespace emu {

EMU_INLINE int lane() { return thread_rank() % 32; }

// `width` cuts the warp into segments. A lane whose source lies beyond its segment keeps its value.
EMU_INLINE int lane_at(int source, int width) { return (lane() & -width) | (source & (width - 1)); }
EMU_INLINE int lane_down(int own, int by, int width) {
    return own % width + by < width ? own + by : own;
}
EMU_INLINE int lane_up(int own, int by, int width) { return own % width >= by ? own - by : own; }
EMU_INLINE int lane_xor(int own, int by, int width) {
    return (own ^ by) <= (own | (width - 1)) ? own ^ by : own;
}

template <class T> EMU_INLINE T from_lane(unsigned mask, T value, int lane) {
    return from_bits<T>(emu_shuffle(mask, bits_of(value), lane));
}

template <class T, class Combine> T reduce_lanes(unsigned mask, T value, Combine combine) {
    unsigned lanes = emu_match(mask, 0, 0);
    T result = from_lane(mask, value, __builtin_ctz(lanes));
    while (lanes &= lanes - 1)
        result = combine(result, from_lane(mask, value, __builtin_ctz(lanes)));
    return result;
}

}  // namespace emu

#define EMU_SHUFFLES(T)                                                                           \
    inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {                    \
        return emu::from_lane(mask, value, emu::lane_at(source, width));                          \
    }                                                                                             \
    inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {           \
        return emu::from_lane(mask, value, emu::lane_down(emu::lane(), delta % 32, width));       \
    }                                                                                             \
    inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {             \
        return emu::from_lane(mask, value, emu::lane_up(emu::lane(), delta % 32, width));         \
    }                                                                                             \
    inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {                  \
        return emu::from_lane(mask, value, emu::lane_xor(emu::lane(), flip & 31, width));         \
    }

inline namespace cuda_library {

inline void __syncthreads() { emu_barrier(0); }
inline int __syncthreads_count(int vote) { return emu_barrier(vote); }
inline int __syncthreads_or(int vote) { return emu_barrier(vote) != 0; }
inline int __syncthreads_and(int vote) { return emu_barrier(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { emu_warp_barrier(mask); }

inline void __threadfence_block() { emu_fence(false); }
inline void __threadfence() { emu_fence(true); }
inline void __threadfence_system() { emu_fence(true); }
inline void cudaGridDependencySynchronize() { emu_wait_for_earlier_kernels(); }
inline void cudaTriggerProgrammaticLaunchCompletion() {}

EMU_SHUFFLES(int) EMU_SHUFFLES(long) EMU_SHUFFLES(long long)
EMU_SHUFFLES(float) EMU_SHUFFLES(double)
EMU_SHUFFLES(unsigned) EMU_SHUFFLES(unsigned long) EMU_SHUFFLES(unsigned long long)

inline unsigned __activemask() { return emu_active_lanes(); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emu_match(mask, vote != 0, true); }
inline int __any_sync(unsigned mask, int vote) { return emu_match(mask, vote != 0, true) != 0; }
inline int __all_sync(unsigned mask, int vote) { return emu_match(mask, vote != 0, false) == 0; }
inline int __uni_sync(unsigned mask, int vote) { return emu_match(mask, vote != 0, !vote) == 0; }

template <class T> unsigned __match_any_sync(unsigned mask, T value) {
    return emu_match(mask, emu::bits_of(+value), emu::bits_of(+value));
}
template <class T> unsigned __match_all_sync(unsigned mask, T value, int* are_same) {
    unsigned same = __match_any_sync(mask, value);
    return (*are_same = same == emu_match(mask, 0, 0)) ? same : 0;
}

#define EMU_REDUCE(name, T, result)                                                               \
    template <int = 0> T __reduce_##name##_sync(unsigned mask, T value) {                         \
        return emu::reduce_lanes(mask, value, [](T a, T b) { return result; });                   \
    }
EMU_REDUCE(add, int, a + b) EMU_REDUCE(min, int, a < b ? a : b) EMU_REDUCE(max, int, a > b ? a : b)
EMU_REDUCE(add, unsigned, a + b) EMU_REDUCE(and, unsigned, a & b) EMU_REDUCE(or, unsigned, a | b)
EMU_REDUCE(min, unsigned, a < b ? a : b) EMU_REDUCE(max, unsigned, a > b ? a : b)
EMU_REDUCE(xor, unsigned, a ^ b)

}  // namespace cuda_library
