// Vector clocks, for the kernels whose threads order each other with mbarriers or proxy fences.
// A clock has a time for each thread of the block, and vouches for that thread's earlier accesses.
#pragma once

#include <string.h>

#include <algorithm>

#include "running.h"

namespace clocks {

using Time = uint32_t;

int width;  // The block's threads, or 0 while this launch has had no use for clocks.

struct Clock {
    Time ordered[MAX_THREADS];  // These accesses come before.
    Time fenced[MAX_THREADS];   // These do so with a proxy fence in between.

    void clear() { std::fill_n(ordered, width, 0), std::fill_n(fenced, width, 0); }

    void join(const Clock& other) {
        for (int thread = 0; thread < width; ++thread) {
            ordered[thread] = std::max(ordered[thread], other.ordered[thread]);
            fenced[thread] = std::max(fenced[thread], other.fenced[thread]);
        }
    }
};

// Time only grows, so what an earlier block has left in these vouches for nothing.
Clock of_threads[MAX_THREADS], of_any, at_barrier;

void start() {
    if (width) return;
    width = launch->block.x * launch->block.y * launch->block.z;
    for (int thread = 0; thread < width; ++thread) of_threads[thread].clear();
    of_any.clear(), at_barrier.clear();
}

// After a barrier, each of these lanes knows what any of them knew.
void share(int warp, uint32_t lanes) {
    Clock *all = &of_threads[32 * warp], &first = all[__builtin_ctz(lanes)];
    for (uint32_t each = lanes; each; each &= each - 1) first.join(all[__builtin_ctz(each)]);
    for (uint32_t each = lanes; each; each &= each - 1) all[__builtin_ctz(each)].join(first);
}

}  // namespace clocks
