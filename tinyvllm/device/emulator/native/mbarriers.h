// Hopper's mbarrier: a count in shared memory that some threads arrive at and others wait for.
#pragma once

#include "threads.h"

namespace mbarriers {

constexpr int MOST = 64;

struct Mbarrier {
    const void* address;
    int expected, pending, parity;
    clocks::Clock arrived, completed;  // Of the phase that is under way, and of the one before.
};

Mbarrier all[MOST];
int count;
uint32_t block;  // That they belong to.

void reset() { count = block = 0; }

Mbarrier* find(const void* address) {
    if (block != current_block) block = current_block, count = 0;
    for (int i = 0; i < count; ++i)
        if (all[i].address == address) return &all[i];
    return nullptr;
}

Mbarrier& use(const void* address, uintptr_t caller) {
    checker::check_one(address, 8, READ, caller);
    Mbarrier* found = find(address);
    if (!found) checker::fail(NO_MBARRIER, sites::finding_at(caller));
    return *found;
}

void arrive(Mbarrier& barrier, int times) {
    if (launch->checked) races::judge_stores(), barrier.arrived.join(ordering::own_clock());
    ++threads::progress;
    if (barrier.pending -= times) return;
    barrier.pending = barrier.expected, barrier.parity ^= 1;
    barrier.completed.join(barrier.arrived);
}

// The fault in a deadlock may be at any of its waits. Only checked mode knows where they are.
void list_waiters(int own_site) {
    Party *first = launch->waiters, *end = first;
    memset(first, 0, sizeof launch->waiters);
    for (int thread = 0; launch->checked && thread < threads::thread_count; ++thread) {
        int site = threads::all[thread].site;
        bool is_new = site != own_site && threads::warps[thread / 32].alive >> thread % 32 & 1;
        for (Party* each = first; each < end; ++each) is_new &= each->site != site;
        if (is_new && end < first + MAX_WAITERS) *end++ = {thread, site, READ, current_block};
    }
}

}  // namespace mbarriers

EXPORT void emu_mbarrier_init(void* address, int arrivals) {
    using namespace mbarriers;
    checker::check_one(address, 8, WRITE, CALLER);
    Mbarrier* barrier = find(address);
    if (!barrier && count == MOST) checker::fail(TOO_MANY_MBARRIERS, sites::finding_at(CALLER));
    if (!barrier) barrier = &all[count++];
    barrier->address = address, barrier->parity = 0;
    barrier->expected = barrier->pending = arrivals;
    if (launch->checked) clocks::start(), barrier->arrived.clear(), barrier->completed.clear();
}

EXPORT void emu_mbarrier_arrive(void* address, int times) {
    mbarriers::arrive(mbarriers::use(address, CALLER), times);
}

// Returns once the latest phase of this parity is complete.
EXPORT void emu_mbarrier_wait(void* address, int parity) {
    mbarriers::Mbarrier& barrier = mbarriers::use(address, CALLER);
    if (!threads::wait_until([&] { return barrier.parity != parity; }, CALLER)) {
        Finding finding = sites::finding_at(CALLER);
        finding.offset = barrier.pending, finding.bytes = barrier.expected;
        mbarriers::list_waiters(finding.first.site);
        checker::fail(DEADLOCK, finding);
    }
    if (launch->checked) clocks::of_threads[current_thread].join(barrier.completed);
}
