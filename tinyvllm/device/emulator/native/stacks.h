// A stack for each thread that has to wait.
#pragma once

#include "memory.h"

namespace stacks {

constexpr size_t STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10;

char* all;
char* unused[MAX_THREADS];
int unused_count;

void reset(int threads) {
    if (!all) {
        char* fresh = memory::reserve(MAX_THREADS * STACK_BYTES);
        for (int i = 0; i < MAX_THREADS; ++i)
            mprotect(fresh + i * STACK_BYTES, GUARD_BYTES, PROT_NONE);
        all = fresh;
    }
    // The tops are staggered, or they would all compete for the same few lines of the cache.
    for (int i = 0; i < threads; ++i) unused[i] = all + (i + 1) * STACK_BYTES - i % 64 * 320;
    unused_count = threads;
}

char* take() { return unused[--unused_count]; }
void give_back(char* top) { unused[unused_count++] = top; }

bool contain(uintptr_t address) { return address - (uintptr_t)all < MAX_THREADS * STACK_BYTES; }

}  // namespace stacks
