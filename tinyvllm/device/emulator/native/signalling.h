// How threads tell each other things through memory: atomics, volatile flags and fences.
#pragma once

#include "threads.h"

namespace signalling {

constexpr uint32_t POLLS_A_TURN = 64, MOST_IDLE_POLLS = 1 << 23;

enum Atomic { SWAPS, COUNTS, EXCHANGES };  // As in include/atomics.h.

uint32_t idle_polls;  // Since any thread last changed what another can see.
bool is_exchanging;

bool has_later_blocks() {
    auto [x, y, z] = launch->grid;
    return current_block + 1ull < 1ull * x * y * z;
}

// The thread may be spinning on a flag, which nobody can set unless it lets them run.
void poll(uintptr_t caller) {
    if (++idle_polls % POLLS_A_TURN) return;
    if (idle_polls >= MOST_IDLE_POLLS && has_later_blocks())
        checker::fail(STUCK, sites::finding_at(caller));
    threads::yield(caller);
}

}  // namespace signalling

// Threads do not switch between this and emu_finish_atomic, so a plain update is atomic.
EXPORT uint64_t emu_start_atomic(void* address, size_t bytes, int atomic, int is_for_block) {
    races::Event event = {(uintptr_t)address, bytes, atomic == signalling::COUNTS ? COUNT : SWAP,
                          CALLER, (bool)is_for_block};
    signalling::is_exchanging = atomic == signalling::EXCHANGES, races::latest_look = 0;
    if (stacks::contain(event.address)) checker::fail(LOCAL_ATOMIC, sites::finding_at(CALLER));
    if (launch->checked) races::judge_stores(), checker::check(event);
    uint64_t old = 0;
    memcpy(&old, address, bytes);
    return old;
}

EXPORT void emu_finish_atomic(void* address, size_t bytes, uint64_t bits) {
    if (!memcmp(address, &bits, bytes)) return signalling::poll(CALLER);
    // A look before atomicExch may claim an empty place, of 0 or -1. Any other loses updates.
    uint64_t empty[] = {0, ~0ull};
    if (signalling::is_exchanging && memcmp(address, empty, bytes) &&
        memcmp(address, empty + 1, bytes))
        races::is_an_update[races::latest_look] = true;
    memcpy(address, &bits, bytes);
    signalling::idle_polls = 0;
}

EXPORT void emu_fence(int is_for_grid) {
    if (launch->checked) ordering::fence(is_for_grid);
}

EXPORT void emu_wait_for_earlier_kernels() {
    if (launch->checked) ordering::acquire(ordering::EARLIER_KERNELS_END);
}
