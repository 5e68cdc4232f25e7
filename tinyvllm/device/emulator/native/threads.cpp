// CUDA's threads as fibers. Blocks run one after another. Within a block, a thread runs until it
// must wait for others, at a barrier or a shuffle, and then hands over to the next.
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"
#include "switch.h"

int current_thread;

namespace {

constexpr size_t STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10;

struct Thread {
    void* resume;  // Null until the thread first has to wait.
    Dim3 index;
    uint32_t mask;  // The lanes that it is waiting for.
    int site;       // Where it is waiting.
};

// One bit a lane. A lane that is alive and in none of the other sets is the one running.
struct Warp { uint32_t alive, ready, at_exchange, at_barrier; };

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
int thread_count, warp_count, current_warp;

// What the lanes of the current warp bring to an exchange, and what they take from it.
uint64_t offered[32], exchanged[32];
uint32_t exchanged_lanes;

char* stacks;
char* free_stacks[MAX_THREADS];
int free_stack_count;
char* newest_stack;

int lowest(uint32_t lanes) { return __builtin_ctz(lanes); }

[[noreturn]] void diverged(Outcome outcome, int waiting, int other) {
    report_unwritten_read();
    launch->finding.first = {waiting, threads[waiting].site, 0};
    launch->finding.second = {other, threads[other].site, 0};
    stop(outcome);
}

void start_block() {
    for (int warp = 0; warp < warp_count; ++warp) {
        int lanes = thread_count - 32 * warp;
        uint32_t all = lanes >= 32 ? ~0u : (1u << lanes) - 1;
        warps[warp] = {all, all, 0, 0};
    }
    current_warp = 0;
    if (launch->checked) on_block_start();
}

void start_next_block() {
    if (launch->checked) report_unwritten_read();
    Dim3& block = emu_builtins.block;
    if (++block.x == launch->grid.x) {
        block.x = 0;
        if (++block.y == launch->grid.y) {
            block.y = 0;
            if (++block.z == launch->grid.z) stop(FINISHED);
        }
    }
    start_block();
}

// Wakes each group of lanes whose members have all arrived at their exchange.
void finish_exchanges(Warp& warp) {
    Thread* lanes = &threads[32 * current_warp];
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
        }
    }
    if (!warp.ready) diverged(SPLIT_WARP, 32 * current_warp + stuck, 32 * current_warp + missing);
    warp.at_exchange &= ~warp.ready;
    exchanged_lanes = warp.ready;
    memcpy(exchanged, offered, sizeof offered);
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
            if (threads[thread].site != threads[first].site) diverged(SPLIT_BARRIER, first, thread);
        }
        on_barrier();
    }
    ++launch->barriers;
    for (int warp = 0; warp < warp_count; ++warp) {
        warps[warp].ready = warps[warp].at_barrier;
        warps[warp].at_barrier = 0;
    }
    current_warp = 0;
    return true;
}

// Makes the next thread that can run the current one.
inline Thread& advance() {
    while (!warps[current_warp].ready) {
        if (warps[current_warp].at_exchange) finish_exchanges(warps[current_warp]);
        else if (current_warp + 1 < warp_count) ++current_warp;
        else if (!finish_barrier()) start_next_block();
    }
    uint32_t& ready = warps[current_warp].ready;
    current_thread = 32 * current_warp + lowest(ready);
    ready &= ready - 1;
    emu_builtins.thread = threads[current_thread].index;
    return threads[current_thread];
}

// The bottom of every stack. If the next thread has yet to start, it starts right here, so a
// kernel without barriers never switches at all.
void run_threads() {
    char* stack = newest_stack;
    for (;;) {
        if (launch->checked) on_thread_start(current_thread);
        forget_copies(current_thread);
        launch->entry();
        threads[current_thread].resume = nullptr;
        warps[current_warp].alive &= ~(1u << current_thread % 32);
        if (void* resume = advance().resume) {
            free_stacks[free_stack_count++] = stack;
            void* never_resumed;
            emu_switch(&never_resumed, resume);
        }
    }
}

void* fresh_stack() {
    newest_stack = free_stacks[--free_stack_count];
    return first_frame(newest_stack, run_threads);
}

inline void wait_in(uint32_t& set, uintptr_t caller) {
    Thread& self = threads[current_thread];
    if (launch->checked) self.site = site_of(caller);
    set |= 1u << current_thread % 32;
    Thread& next = advance();
    if (&next != &self) emu_switch(&self.resume, next.resume ? next.resume : fresh_stack());
}

inline void exchange(uint32_t mask, uint64_t value, uintptr_t caller) {
    threads[current_thread].mask = mask;
    offered[current_thread % 32] = value;
    wait_in(warps[current_warp].at_exchange, caller);
}

}  // namespace

bool reserve_stacks() {
    stacks = (char*)reserve(MAX_THREADS * STACK_BYTES);
    for (int i = 0; stacks && i < MAX_THREADS; ++i)
        mprotect(stacks + i * STACK_BYTES, GUARD_BYTES, PROT_NONE);
    return stacks;
}

bool is_on_a_stack(uintptr_t address) {
    return address - (uintptr_t)stacks < MAX_THREADS * STACK_BYTES;
}

void run_grid() {
    thread_count = 0;
    for (uint32_t z = 0; z < launch->block.z; ++z)
        for (uint32_t y = 0; y < launch->block.y; ++y)
            for (uint32_t x = 0; x < launch->block.x; ++x)
                threads[thread_count++] = {nullptr, {x, y, z}, 0, 0};
    warp_count = (thread_count + 31) / 32;
    // The tops are staggered, or they would all compete for the same few lines of the cache.
    for (int i = 0; i < thread_count; ++i)
        free_stacks[i] = stacks + (i + 1) * STACK_BYTES - i % 64 * 320;
    free_stack_count = thread_count;

    emu_builtins.block = {0, 0, 0};
    start_block();
    advance();
    void* never_resumed;
    emu_switch(&never_resumed, fresh_stack());
}

const uint64_t* gather_warp(uint64_t value, uintptr_t caller) {
    exchange(~0u, value, caller);
    if (~exchanged_lanes)
        diverged(ABSENT_LANE, current_thread, 32 * current_warp + lowest(~exchanged_lanes));
    return exchanged;
}

EXPORT void emu_barrier() { wait_in(warps[current_warp].at_barrier, CALLER); }

EXPORT void emu_warp_barrier(uint32_t mask) {
    exchange(mask, 0, CALLER);
    bool first_to_wake = lowest(mask & exchanged_lanes) == current_thread % 32;
    if (launch->checked && first_to_wake) on_warp_barrier(current_warp);
}

EXPORT uint64_t emu_shuffle(uint32_t mask, uint64_t bits, int source_lane) {
    exchange(mask, bits, CALLER);
    if (launch->checked && !((mask & exchanged_lanes) >> source_lane & 1))
        diverged(ABSENT_LANE, current_thread, 32 * current_warp + source_lane);
    return exchanged[source_lane];
}

EXPORT uint32_t emu_ballot(uint32_t mask, int vote) {
    exchange(mask, vote != 0, CALLER);
    uint32_t votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= (uint32_t)(exchanged[lane] & 1) << lane;
    return votes & mask & exchanged_lanes;
}
