// The local arrays that a thread has given to wgmma, which it must leave alone until it has waited.
#pragma once

#include <string.h>

#include "running.h"

namespace accumulators {

constexpr int MOST = 8;  // A GPU has no registers for more.
constexpr int MOST_OPERANDS = 16, MOST_WRITES = 64;  // Older ones are forgotten.

struct Accumulator {
    uintptr_t start;
    size_t bytes;
    int latest, site;  // Of the last wgmma into it. A thread's wgmmas count from 1.
    bool is_touched;   // Since the thread's last wgmma_fence.
};

// An A in registers, and the wgmma that reads it.
struct Operand { uintptr_t start; int number, site; };
constexpr size_t OPERAND_BYTES = 16;

struct Known {
    Accumulator all[MOST];
    Operand operands[MOST_OPERANDS];
    uintptr_t written[MOST_WRITES];  // Local addresses, since the last wgmma_fence.
    int count, finished;
    unsigned operand_count, write_count;
    bool has_fence;
};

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

// Returns the A that this write must not change yet, if there is one.
inline const Operand* write(uintptr_t address) {
    Known& known = of_threads[current_thread];
    known.written[known.write_count++ % MOST_WRITES] = address;
    for (const Operand& each : known.operands)
        if (each.number > known.finished && address - each.start < OPERAND_BYTES) return &each;
    return nullptr;
}

bool is_written_since_fence(uintptr_t start, size_t bytes) {
    const Known& known = of_threads[current_thread];
    for (unsigned i = 0; i < known.write_count && i < MOST_WRITES; ++i)
        if (known.written[i] - start < bytes) return true;
    return false;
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
    known.write_count = 0;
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
    return is_fenced && !is_written_since_fence(given.start, given.bytes);
}

// Returns whether a fence has come since the thread last wrote it.
bool lend(const Operand& lent) {
    Known& known = of_threads[current_thread];
    known.operands[known.operand_count++ % MOST_OPERANDS] = lent;
    return !is_written_since_fence(lent.start, OPERAND_BYTES);
}

}  // namespace accumulators
