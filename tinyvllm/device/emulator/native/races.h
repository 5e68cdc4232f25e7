// Finds two accesses to one place that conflict, with nothing to order them.
//
// Two idioms of NVIDIA's own guide are races by the letter, and are let through: several threads
// that store the same value, and a look at a value just before an atomicCAS or atomicMax on it.
// Neither is known for what it is at the time of the access, so both are judged later.
#pragma once

#include "ordering.h"
#include "shadow.h"
#include "sites.h"

namespace races {

using shadow::History;
using shadow::Touch;

struct Event {
    uintptr_t address;
    size_t bytes;
    Kind kind;
    uintptr_t caller;
    bool is_for_block = false;  // Such as atomicAdd_block.
    size_t whole = 0;           // The bytes of the copy that this is a piece of.
    int site = 0;               // If it is not that of `caller`, now.
};

struct Store { Finding race; uintptr_t address; char before[16]; };

Store doubtful_stores[64];
int doubtful_store_count;
Finding doubtful_reads[MAX_SITES];  // By the site of the read.
bool is_a_look[MAX_SITES], is_an_update[MAX_SITES], has_doubtful_reads;
int latest_look;  // The site of the read before the current atomic, or 0.

bool writes(int kind) { return kind != READ && kind != POLL; }
bool is_atomic(int kind) { return kind == COUNT || kind == SWAP; }

Finding describe(const Event& event, int region) {
    Finding finding = sites::finding_at(event.caller, event.kind);
    finding.region = region;
    finding.bytes = event.bytes;
    finding.offset = event.address - (region < 0 ? 0 : launch->regions[region].start);
    return finding;
}

Finding race(const Event& event, int region, Touch other) {
    Finding finding = describe(event, region);
    uint32_t block = other.kind == EARLIER_KERNEL ? other.time - 1 : ordering::block_at(other.time);
    finding.second = {(int)other.thread, (int)other.site, (int)other.kind, block};
    finding.outcome = RACE;
    return finding;
}

void reset() {
    ordering::reset();
    if (has_doubtful_reads) memset(doubtful_reads, 0, sizeof doubtful_reads);
    memset(is_a_look, 0, sizeof is_a_look), memset(is_an_update, 0, sizeof is_an_update);
    has_doubtful_reads = false;
    for (uint32_t index = 0; index < launch->earlier_count; ++index) {
        auto [start, bytes] = launch->earlier_writes[index];
        for (size_t done = 0, piece; done < bytes; done += piece) {
            piece = 1 << __builtin_ctzll((start + done) | (bytes - done) | 16);
            for (History& history : shadow::of(start + done, piece))
                history.write = {index + 1, 0, 0, EARLIER_KERNEL, 0};
        }
    }
}

// Call this once the current thread's latest store has been made.
inline void judge_stores() {
    for (; doubtful_store_count; --doubtful_store_count) {
        const Store& store = doubtful_stores[doubtful_store_count - 1];
        if (memcmp((void*)store.address, store.before, store.race.bytes)) stop(RACE, store.race);
    }
}

// Call this when the launch has finished.
void judge_reads() {
    for (int site = 0; has_doubtful_reads && site < sites::count; ++site) {
        bool is_excused = !doubtful_reads[site].outcome;
        for (int look = 0; !is_excused && look < sites::count; ++look)
            is_excused = is_a_look[look] && !is_an_update[look] &&
                         emu_sites[look].frames[0] == emu_sites[site].frames[0];
        if (is_excused) continue;
        current_block = doubtful_reads[site].first.block;
        stop(RACE, doubtful_reads[site]);
    }
}

inline bool is_ordered(Touch touch) {
    if (touch.kind == EARLIER_KERNEL) return ordering::acquired() >= ordering::EARLIER_KERNELS_END;
    return !touch.time || ordering::is_ordered(touch.time, touch.thread);
}

inline bool conflicts(const Event& event, Touch other) {
    if (event.kind == WRITE || event.kind == READ) return event.kind == WRITE || writes(other.kind);
    if (other.kind == READ) return writes(event.kind);
    return (event.is_for_block || other.is_for_block) && other.time < ordering::block_started;
}

void on_conflict(const Event& event, int region, const History& history, Touch other) {
    // Atomics on one address have a single order: to follow the latest is to follow them all.
    if (writes(other.kind) && other.kind != WRITE && other.kind != EARLIER_KERNEL) {
        bool follows_one = history.released && history.released <= ordering::acquired();
        for (Touch each : history.others)
            follows_one |= event.kind == WRITE && is_atomic(each.kind) && is_ordered(each);
        if (follows_one && !is_atomic(event.kind)) return;
    }
    Finding finding = race(event, region, other);
    if (event.kind == WRITE && other.kind == WRITE) {
        if (doubtful_store_count == 64) return;
        Store& store = doubtful_stores[doubtful_store_count++] = {finding, event.address, {}};
        memcpy(store.before, (void*)event.address, event.bytes);
    } else if ((event.kind == READ && other.kind == SWAP) ||
               (event.kind == SWAP && other.kind == READ)) {
        Finding& kept = doubtful_reads[event.kind == READ ? finding.first.site : other.site];
        if (!kept.outcome) kept = finding, has_doubtful_reads = true;
    } else {
        stop(RACE, finding);
    }
}

inline bool is_written(const History& history) {
    auto& [write, others, last_release] = history;
    return (write.time && write.kind == WRITE) || writes(others[0].kind) || writes(others[1].kind);
}

bool is_written(uintptr_t address) { return is_written(*shadow::of(address, 1).first); }

// Adds an access to the history. Returns whether the place had been written before, by this
// block if it is shared memory, and otherwise by this launch.
inline bool touch(Event event, int region) {
    using ordering::now;
    uint32_t site = event.site ? event.site : sites::at(event.caller);
    Touch own = {now, (uint32_t)current_thread, site, 0, event.is_for_block};
    ordering::Time released =
        is_atomic(event.kind) || event.kind == SIGNAL ? ordering::release() : 0;
    if (event.kind == SIGNAL && !released) event.kind = WRITE;
    own.kind = event.kind;

    bool was_written = true, is_shared = launch->regions[region].space == SHARED;
    for (History& history : shadow::of(event.address, event.bytes)) {
        auto& [write, others, last_release] = history;
        if (is_shared && std::max(write.time, others[0].time) < ordering::block_started)
            history = {};
        if (event.kind != READ && event.kind != WRITE) ordering::acquire(last_release);
        if (released) last_release = released;

        if (!is_ordered(write)) on_conflict(event, region, history, write);
        for (Touch other : others) {
            if (conflicts(event, other) && !is_ordered(other))
                on_conflict(event, region, history, other);
            if (event.kind == SWAP && other.kind == READ && other.thread == own.thread &&
                other.time >= ordering::last_barrier)
                is_a_look[latest_look = other.site] = true;
        }
        was_written &= is_written(history);
        if (event.kind == WRITE) history = {own, {}, 0};
        else
            others[!is_ordered(others[0]) ||
                   (writes(others[0].kind) && !write.time && !writes(own.kind))] = own;
    }
    return was_written;
}

// The place may be written at any time from now, but holds nothing that can be used yet.
void mark_unwritten(const Event& event) {
    for (History& history : shadow::of(event.address, event.bytes)) history = {};
}

}  // namespace races
