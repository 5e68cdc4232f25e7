// CUDA's threads as fibers. Blocks run one after another. Within a block, a thread runs until it
// must wait for others, and then hands over to the next.
#pragma once

#include "checker.h"
#include "stacks.h"
#include "switch.h"

namespace threads {

struct Thread {
    void* resume;  // Null until the thread first has to wait.
    Dim3 index;
    uint32_t mask;  // The lanes that it is waiting for.
    int site;       // Where it is waiting.
    int copies;     // That it has started, and not yet waited for.
};

// One bit a lane. A lane that is alive and in none of the other sets is the one running.
struct Warp { uint32_t alive, ready, at_exchange, at_barrier, converging, spinning; };

Thread all[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
int thread_count, warp_count, current_warp;

// What each thread brings to an exchange, and what the lanes that were last woken take from it.
uint64_t offered[MAX_THREADS], exchanged[32];
uint32_t exchanged_lanes;
int votes, barrier_votes;
bool is_any_spinning;
uint32_t progress;  // Counts whatever a thread in wait_until may be waiting for.
char* newest_stack;

int lowest(uint32_t lanes) { return __builtin_ctz(lanes); }

[[noreturn]] void diverged(Outcome outcome, int waiting, int other) {
    Finding finding = {};
    finding.first = {waiting, all[waiting].site, READ, current_block};
    finding.second = {other, all[other].site, READ, current_block};
    checker::fail(outcome, finding);
}

void start_block() {
    for (int warp = 0; warp < warp_count; ++warp) {
        int lanes = thread_count - 32 * warp;
        uint32_t every = lanes >= 32 ? ~0u : (1u << lanes) - 1;
        warps[warp] = {every, every, 0, 0, 0, 0};
    }
    current_warp = 0;
    if (launch->checked) checker::start_block();
}

void start_next_block() {
    if (launch->checked) checker::settle_block();
    Dim3& block = emu_builtins.block;
    if (++block.x == launch->grid.x) {
        block.x = 0;
        if (++block.y == launch->grid.y) {
            block.y = 0;
            if (++block.z == launch->grid.z) {
                if (launch->checked) checker::finish();
                stop(FINISHED);
            }
        }
    }
    ++current_block;
    start_block();
}

// Wakes the lanes at the earliest __activemask(). They may yet catch up with those at later ones.
void converge(Warp& warp) {
    Thread* lanes = &all[32 * current_warp];
    int first = lanes[lowest(warp.converging)].site;
    for (uint32_t each = warp.converging; each; each &= each - 1)
        if (sites::comes_before(lanes[lowest(each)].site, first)) first = lanes[lowest(each)].site;
    for (uint32_t each = warp.converging; each; each &= each - 1)
        if (lanes[lowest(each)].site == first) warp.ready |= 1u << lowest(each);
    warp.converging &= ~warp.ready;
}

// Wakes each group of lanes whose members have all arrived at their exchange. False if there is
// none.
bool finish_exchanges(Warp& warp) {
    Thread* lanes = &all[32 * current_warp];
    int stuck = 0, missing = 0;
    for (uint32_t left = warp.at_exchange; left;) {
        uint32_t mask = lanes[lowest(left)].mask, group = 0;
        for (uint32_t each = left; each; each &= each - 1)
            if (lanes[lowest(each)].mask == mask) group |= 1u << lowest(each);
        left &= ~group;
        if (uint32_t absent = (mask & warp.alive) ^ group) {
            stuck = lowest(group), missing = lowest(absent);
        } else {
            warp.ready |= group;
            ++launch->shuffles;
            if (launch->checked) ordering::exchange(current_warp, group);
        }
    }
    if (!warp.ready && warp.converging) converge(warp);
    if (!warp.ready && !warp.spinning)
        diverged(SPLIT_WARP, 32 * current_warp + stuck, 32 * current_warp + missing);
    warp.at_exchange &= ~warp.ready;
    exchanged_lanes = warp.ready;
    memcpy(exchanged, offered + 32 * current_warp, sizeof exchanged);
    return warp.ready;
}

void wake_spinners() {
    for (int warp = 0; warp < warp_count; ++warp)
        warps[warp].ready = warps[warp].spinning, warps[warp].spinning = 0;
    current_warp = is_any_spinning = 0;
}

// Every thread has either returned or reached a barrier. False if they have all returned.
bool finish_barrier() {
    int first = -1;
    for (int warp = 0; warp < warp_count && first < 0; ++warp)
        if (warps[warp].at_barrier) first = 32 * warp + lowest(warps[warp].at_barrier);
    if (first < 0) return false;
    if (launch->checked) {
        for (int thread = 0; thread < thread_count; ++thread) {
            if (!(warps[thread / 32].alive >> thread % 32 & 1))
                diverged(MISSED_BARRIER, first, thread);
            if (all[thread].site != all[first].site) diverged(SPLIT_BARRIER, first, thread);
        }
        checker::pass_barrier();
    }
    ++launch->barriers;
    for (int warp = 0; warp < warp_count; ++warp)
        warps[warp].ready = warps[warp].at_barrier, warps[warp].at_barrier = 0;
    barrier_votes = votes;
    current_warp = votes = 0;
    return true;
}

// Makes the next thread that can run the current one.
inline Thread& advance() {
    while (!warps[current_warp].ready) {
        Warp& warp = warps[current_warp];
        if ((warp.at_exchange | warp.converging) && finish_exchanges(warp)) break;
        if (current_warp + 1 < warp_count) ++current_warp;
        else if (is_any_spinning) wake_spinners();
        else if (!finish_barrier()) start_next_block();
    }
    uint32_t& ready = warps[current_warp].ready;
    current_thread = 32 * current_warp + lowest(ready);
    ready &= ready - 1;
    emu_builtins.thread = all[current_thread].index;
    return all[current_thread];
}

// The bottom of every stack. If the next thread has yet to start, it starts right here, so a
// kernel without barriers never switches at all.
void run_threads() {
    char* stack = newest_stack;
    for (;;) {
        if (launch->checked) ordering::start_thread();
        launch->entry();
        if (launch->checked) checker::finish_thread();
        all[current_thread].resume = nullptr, all[current_thread].copies = 0;
        warps[current_warp].alive &= ~(1u << current_thread % 32);
        if (void* resume = advance().resume) {
            stacks::give_back(stack);
            void* never_resumed;
            emu_switch(&never_resumed, resume);
        }
    }
}

void* fresh_stack() { return first_frame(newest_stack = stacks::take(), run_threads); }

inline void wait_in(uint32_t& set, uintptr_t caller) {
    Thread& self = all[current_thread];
    if (launch->checked) self.site = sites::at(caller), checker::settle_thread();
    set |= 1u << current_thread % 32;
    Thread& next = advance();
    if (&next != &self) emu_switch(&self.resume, next.resume ? next.resume : fresh_stack());
}

// Returns how many threads of the block voted yes.
inline int barrier(bool vote, uintptr_t caller) {
    votes += vote;
    wait_in(warps[current_warp].at_barrier, caller);
    return barrier_votes;
}

// Returns the lanes that took part. Their values are in `exchanged`.
inline uint32_t exchange(uint32_t mask, uint64_t value, uintptr_t caller) {
    all[current_thread].mask = mask;
    offered[current_thread] = value;
    wait_in(warps[current_warp].at_exchange, caller);
    return mask & exchanged_lanes;
}

uint32_t active_lanes(uintptr_t caller) {
    all[current_thread].site = sites::at(caller);
    wait_in(warps[current_warp].converging, caller);
    return exchanged_lanes;
}

// Lets every other thread of the block run first.
void yield(uintptr_t caller) {
    is_any_spinning = true;
    wait_in(warps[current_warp].spinning, caller);
}

// Lets the others run until this holds. False if they have all stopped making progress.
template <class Condition> bool wait_until(Condition holds, uintptr_t caller) {
    for (int idle_turns = 0; !holds();) {
        uint32_t before = progress;
        yield(caller);
        idle_turns = progress == before ? idle_turns + 1 : 0;
        if (idle_turns == 256) return false;
    }
    return true;
}

[[noreturn]] void run_grid() {
    thread_count = 0;
    for (uint32_t z = 0; z < launch->block.z; ++z)
        for (uint32_t y = 0; y < launch->block.y; ++y)
            for (uint32_t x = 0; x < launch->block.x; ++x)
                all[thread_count++] = {nullptr, {x, y, z}, 0, 0, 0};
    warp_count = (thread_count + 31) / 32;
    stacks::reset(thread_count);
    emu_builtins.block = {0, 0, 0};
    current_block = votes = is_any_spinning = 0;
    start_block();
    advance();
    void* never_resumed;
    emu_switch(&never_resumed, fresh_stack());
    __builtin_unreachable();
}

}  // namespace threads
