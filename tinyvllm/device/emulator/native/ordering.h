// Whether an earlier access is sure to come before what the current thread does now.
//
// One clock ticks at every block, barrier and fence, and each access is stamped with its time. A
// barrier orders the threads that take part. Across blocks it takes three steps: a fence covers
// what came before it, a later atomic publishes that fence, and whoever then touches the atomic's
// address acquires everything that was published by that time.
#pragma once

#include <algorithm>

#include "clocks.h"
#include "memory.h"

namespace ordering {

using clocks::Time;
constexpr Time EARLIER_KERNELS_END = 1;

struct Fence {
    Time time, block_started, barrier, warp_barrier;
    Time published;  // 0 until it is.
    uint16_t thread;
    bool is_for_grid;
};

struct Knowledge {
    Time acquired;
    Time warp_barrier;  // The latest that it took part in.
    bool has_fence;
    Time met[32];  // The latest barrier of part of a warp that ordered each lane before it.
};

Time now, block_started, last_barrier, last_warp_barrier[MAX_THREADS / 32];
Time acquired_by_any, acquired_by_all;
Knowledge knowledge[MAX_THREADS];
memory::List<Time> block_starts;
memory::List<Fence> fences;
memory::List<uint32_t> unpublished;  // Indices of this block's fences.

void reset() {
    now = EARLIER_KERNELS_END;
    memset(last_warp_barrier, 0, sizeof last_warp_barrier);
    memset(knowledge, 0, sizeof(Knowledge) * launch->block.x * launch->block.y * launch->block.z);
    block_starts.clear(), fences.clear();
    clocks::width = 0;
}

void start_block() {
    block_starts.add(block_started = last_barrier = ++now);
    acquired_by_any = acquired_by_all = 0;
    unpublished.clear();
}

void start_thread() {
    knowledge[current_thread].acquired = knowledge[current_thread].has_fence = 0;
}

uint32_t block_at(Time time) {
    return std::upper_bound(block_starts.begin(), block_starts.end(), time) - block_starts.begin() -
           1;
}

Time acquired() { return std::max(knowledge[current_thread].acquired, acquired_by_all); }

void acquire(Time time) {
    knowledge[current_thread].acquired = std::max(knowledge[current_thread].acquired, time);
    acquired_by_any = std::max(acquired_by_any, time);
}

void barrier() {
    last_barrier = ++now;
    acquired_by_all = acquired_by_any;
    clocks::at_barrier.join(clocks::of_any);
}

// A shuffle orders no memory. But it can pass on the news that an atomic has brought.
void exchange(int warp, uint32_t lanes) {
    if (acquired_by_any == acquired_by_all) return;
    Time most = 0;
    for (int pass = 0; pass < 2; ++pass)
        for (int lane = 0; lane < 32; ++lane)
            if (Time& own = knowledge[32 * warp + lane].acquired; lanes >> lane & 1)
                own = most = std::max(most, own);
}

void warp_barrier(int warp, uint32_t lanes, bool is_whole) {
    Knowledge* all = &knowledge[32 * warp];
    Time met[32] = {};
    ++now;
    if (is_whole) last_warp_barrier[warp] = now;
    if (clocks::width) clocks::share(warp, lanes);
    for (int lane = 0; lane < 32; ++lane) {
        if (!(lanes >> lane & 1)) continue;
        all[lane].warp_barrier = met[lane] = now;
        for (int other = 0; other < 32 && !is_whole; ++other)
            met[other] = std::max(met[other], all[lane].met[other]);
    }
    for (int lane = 0; lane < 32 && !is_whole; ++lane)
        if (lanes >> lane & 1) memcpy(all[lane].met, met, sizeof met);
}

inline bool is_ordered_in_block(Time time, int thread) {
    if (time < block_started) return false;
    if (time < last_barrier || thread == current_thread) return true;
    if (clocks::width && time < clocks::of_threads[current_thread].ordered[thread]) return true;
    return thread / 32 == current_thread / 32 &&
           (time < last_warp_barrier[thread / 32] ||
            time < knowledge[current_thread].met[thread % 32]);
}

// All that is ordered before what the current thread does next.
clocks::Clock& own_clock() {
    clocks::start();
    clocks::Clock& own = clocks::of_threads[current_thread];
    int warp = current_thread / 32;
    for (int thread = 32 * warp; thread < std::min(32 * warp + 32, clocks::width); ++thread)
        own.ordered[thread] = std::max({own.ordered[thread], last_warp_barrier[warp],
                                        knowledge[current_thread].met[thread % 32]});
    own.ordered[current_thread] = ++now;
    return own;
}

// wgmma reads through the async proxy, and is sure to see only writes that such a fence follows.
void proxy_fence() {
    clocks::Clock& own = own_clock();
    for (int thread = 0; thread < clocks::width; ++thread)
        own.fenced[thread] = std::max(own.ordered[thread], last_barrier);
    clocks::of_any.join(own);
}

bool is_fenced(Time time, int thread) {
    return clocks::width && time < std::max(clocks::of_threads[current_thread].fenced[thread],
                                            clocks::at_barrier.fenced[thread]);
}

void fence(bool is_for_grid) {
    unpublished.add(fences.size);
    fences.add({++now, block_started, last_barrier, knowledge[current_thread].warp_barrier, 0,
                (uint16_t)current_thread, is_for_grid});
}

// The current thread is writing a flag. Returns the time that its readers acquire, or 0.
Time release() {
    size_t left = 0;
    for (uint32_t index : unpublished) {
        Fence& fence = fences.items[index];
        if (is_ordered_in_block(fence.time, fence.thread))
            fence.published = now, knowledge[current_thread].has_fence = true;
        else
            unpublished.items[left++] = index;
    }
    unpublished.size = left;
    bool follows_fence = knowledge[current_thread].has_fence;
    if (!follows_fence && fences.size) {  // Another thread may have published it first.
        const Fence& latest = fences.end()[-1];
        follows_fence = is_ordered_in_block(latest.time, latest.thread);
    }
    return follows_fence ? now++ : 0;
}

bool is_acquired(Time time, int thread) {
    auto is_later = [](Time time, const Fence& fence) { return time < fence.time; };
    const Fence* fence = std::upper_bound(fences.begin(), fences.end(), time, is_later);
    for (; fence < fences.end() && fence->block_started <= time; ++fence) {
        bool covers = thread == fence->thread || time < fence->barrier ||
                      (thread / 32 == fence->thread / 32 && time < fence->warp_barrier);
        bool reaches = fence->is_for_grid || fence->block_started == block_started;
        if (covers && reaches && fence->published && fence->published <= acquired()) return true;
    }
    return false;
}

inline bool is_ordered(Time time, int thread) {
    return is_ordered_in_block(time, thread) || (time < acquired() && is_acquired(time, thread));
}

}  // namespace ordering
