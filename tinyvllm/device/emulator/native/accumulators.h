// The local arrays that a thread has given to wgmma, which it must leave alone until it has waited.
#pragma once

#include <string.h>

#include "running.h"

namespace accumulators {

constexpr int MOST = 8;  // A GPU has no registers for more.

struct Accumulator {
    uintptr_t start;
    size_t bytes;
    int latest, site;  // Of the last wgmma into it. A thread's wgmmas count from 1.
    bool is_touched;   // Since the thread's last wgmma_fence.
};

struct Known { Accumulator all[MOST]; int count, finished; bool has_fence; };

Known of_threads[MAX_THREADS];
bool is_in_use;

void reset() {
    if (is_in_use) memset(of_threads, 0, sizeof of_threads);
    is_in_use = false;
}

// Returns the accumulator that this access must not touch yet, if there is one.
inline const Accumulator* touch(uintptr_t address) {
    Known& known = of_threads[current_thread];
    for (int i = 0; i < known.count && i < MOST; ++i)
        if (Accumulator& each = known.all[i]; address - each.start < each.bytes) {
            if (each.latest > known.finished) return &each;
            each.is_touched = true;
        }
    return nullptr;
}

// One that the thread has yet to wait for, if there is any.
const Accumulator* unfinished() {
    const Known& known = of_threads[current_thread];
    for (const Accumulator& each : known.all)
        if (each.latest > known.finished) return &each;
    return nullptr;
}

void fence() {
    Known& known = of_threads[current_thread];
    is_in_use = known.has_fence = true;
    for (Accumulator& each : known.all) each.is_touched = false;
}

// Returns whether a fence has come since the thread last touched it.
bool give(const Accumulator& given) {
    Known& known = of_threads[current_thread];
    Accumulator* place = nullptr;
    for (Accumulator& each : known.all)
        if (each.start == given.start) place = &each;
    bool is_fenced = known.has_fence && !(place && place->is_touched);
    *(place ? place : &known.all[known.count++ % MOST]) = given;
    is_in_use = true;
    return is_fenced;
}

}  // namespace accumulators
