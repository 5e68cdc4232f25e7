// One total for a whole group. A tile's is a butterfly, so floats add in the order of a GPU's.
#pragma once
#include "scan.h"

namespace cooperative_groups {

template <class T, class Combine> T reduce(const coalesced_group& group, T value, Combine combine) {
    if (unsigned size = group.size(); size & (size - 1))
        return group.shfl(inclusive_scan(group, value, combine), size - 1);
    for (unsigned by = group.size() / 2; by; by /= 2)
        value = combine(value, group.shfl_xor(value, by));
    return value;
}

}  // namespace cooperative_groups
