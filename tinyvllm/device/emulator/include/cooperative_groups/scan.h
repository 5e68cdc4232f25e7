// Running totals over a group, and the operators that combine two values.
#pragma once
#include "../cooperative_groups.h"

namespace cooperative_groups {

#define EMU_COMBINER(name, result) \
    template <class T> struct name { T operator()(T a, T b) const { return result; } };
EMU_COMBINER(plus, a + b) EMU_COMBINER(less, b < a ? b : a) EMU_COMBINER(greater, a < b ? b : a)
EMU_COMBINER(bit_and, a & b) EMU_COMBINER(bit_or, a | b) EMU_COMBINER(bit_xor, a ^ b)

template <class T, class Combine = plus<T>>
T inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
    for (unsigned by = 1; by < group.size(); by *= 2)
        if (T before = group.shfl_up(value, by); group.thread_rank() >= by)
            value = combine(value, before);
    return value;
}

template <class T, class Combine = plus<T>>
T exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
    T before = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() ? before : T();
}

}  // namespace cooperative_groups
