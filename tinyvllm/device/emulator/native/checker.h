// Checked mode: every access that a kernel makes comes here, and so does every wait.
#pragma once

#include "accumulators.h"
#include "races.h"
#include "regions.h"
#include "stacks.h"

namespace checker {

using races::Event;

int barriers_passed;
memory::List<Access> first_writes;

// Two findings wait a little, because what follows may say more. If the write of unwritten memory
// turns up before the next barrier, the real fault is a race. And the access that a bad index
// leads to may tell which array it was.
Finding unwritten_read, bad_index;

void reset() {
    races::reset();
    first_writes.clear();
}

// What a launch leaves undecided must not be charged to the next, which may be unchecked.
void abandon() { unwritten_read = bad_index = {}, races::doubtful_store_count = 0; }

inline void report_bad_index() {
    if (bad_index.outcome) stop(BAD_INDEX, bad_index);
}

// The current thread is about to wait, or has finished.
inline void settle_thread() {
    report_bad_index();
    races::judge_stores();
}

// Whatever went wrong earlier may be the cause of a later fault, and so comes first.
void settle_block() {
    settle_thread();
    if (unwritten_read.outcome) stop(UNWRITTEN, unwritten_read);
}

[[noreturn]] void fail(Outcome outcome, const Finding& finding) {
    if (launch->checked) settle_block();
    stop(outcome, finding);
}

void finish_thread() {
    settle_thread();
    if (auto* busy = accumulators::is_in_use ? accumulators::unfinished() : nullptr) {
        Finding finding = {};
        finding.first = {current_thread, busy->site, WRITE, current_block};
        fail(NO_WGMMA_WAIT, finding);
    }
}

void start_block() {
    ordering::start_block();
    accumulators::reset();
    barriers_passed = 0;
}

void pass_barrier() {
    settle_block();
    ordering::barrier();
    ++barriers_passed;
}

void finish() {
    races::judge_reads();
    launch->writes = first_writes.items, launch->write_count = first_writes.size;
}

void on_bad_index(Finding finding) {
    finding.outcome = BAD_INDEX;
    bool is_again = bad_index.outcome && bad_index.first.site == finding.first.site;
    if (!bad_index.outcome) bad_index = finding;
    if (is_again || (uint64_t)finding.offset + 4096 > 8192) fail(BAD_INDEX, bad_index);
}

[[noreturn]] void out_of_bounds(const Event& event, int region) {
    if (region >= 0 && !launch->regions[region].is_argument) bad_index = {};
    fail(OUT_OF_BOUNDS, races::describe(event, region));
}

// -1 for memory that is the thread's own business: its stack, threadIdx, literals.
inline int region_of(const Event& event) {
    if (stacks::contain(event.address)) return -1;
    if (event.address - (uintptr_t)&emu_builtins < sizeof emu_builtins) return -1;
    int region = regions::find(event.address, event.bytes);
    if (region >= 0 && !regions::contains(region, event.address, event.bytes))
        out_of_bounds(event, region);
    if (region < 0 && !sites::is_in_library(event.address)) {
        report_bad_index();
        out_of_bounds(event, regions::nearest(event.address));
    }
    return region;
}

Access access_of(const Event& event, int region) {
    return {(int64_t)(event.address - launch->regions[region].start), (int32_t)current_block,
            barriers_passed, (uint16_t)current_thread, (uint16_t)sites::at(event.caller),
            (uint8_t)region, (uint8_t)event.bytes, races::writes(event.kind), 0};
}

// A copy of a whole struct takes along the gaps between its fields, which nobody ever writes.
bool may_be_padding(const Event& event, int region) {
    const Region& array = launch->regions[region];
    if (array.element_bytes <= 4 || std::max(event.bytes, event.whole) != array.element_bytes)
        return false;
    return races::is_written(event.address - (event.address - array.start) % array.element_bytes);
}

void check_accumulators(const Event& event) {
    if (const accumulators::Accumulator* busy = accumulators::touch(event.address)) {
        Finding finding = sites::finding_at(event.caller, event.kind);
        finding.second = {current_thread, busy->site, WRITE, current_block};
        fail(BUSY_ACCUMULATOR, finding);
    }
    if (auto* busy = races::writes(event.kind) ? accumulators::write(event.address) : nullptr) {
        Finding finding = sites::finding_at(event.caller, event.kind);
        finding.second = {current_thread, busy->site, READ, current_block};
        fail(BUSY_REGISTERS, finding);
    }
}

// Returns whether other threads could see the access.
inline bool check(const Event& event) {
    if (!launch || !launch->checked) return false;  // Initializers run while a library loads.
    sites::latest_access = event.caller;
    int region = region_of(event);
    if (region < 0 && accumulators::is_in_use) check_accumulators(event);
    if (region < 0) return false;
    Space space = launch->regions[region].space;
    bool writes = races::writes(event.kind);
    if (event.address & (event.bytes - 1)) fail(MISALIGNED, races::describe(event, region));
    if (space == CONSTANT) {
        if (writes) fail(WROTE_CONSTANT, races::describe(event, region));
        return false;
    }
    if ((writes || space != READ_ONLY) && !races::touch(event, region)) {
        bool reads = event.kind != WRITE && event.kind != SIGNAL;
        if (space == SHARED && reads && !unwritten_read.outcome && !may_be_padding(event, region))
            unwritten_read = races::describe(event, region), unwritten_read.outcome = UNWRITTEN;
        if (space != SHARED && writes) first_writes.add(access_of(event, region));
    }
    if (launch->trace) {
        if (launch->trace_length == launch->trace_capacity)
            fail(TRACE_FULL, races::describe(event, region));
        launch->trace[launch->trace_length++] = access_of(event, region);
    }
    return true;
}

// One instruction's access. By the time of a write, the thread's write before it is over.
inline bool check_one(const void* address, size_t bytes, Kind kind, uintptr_t caller) {
    if (launch && races::writes(kind)) races::judge_stores();
    return check({(uintptr_t)address, bytes, kind, caller});
}

// A copy that is not one aligned machine word: a GPU moves it in pieces.
void check_range(const void* start, size_t bytes, Kind kind, uintptr_t caller) {
    if (launch && races::writes(kind)) races::judge_stores();
    uintptr_t address = (uintptr_t)start;
    size_t piece = 1 << __builtin_ctzll(address | bytes | 4);
    for (size_t done = 0; done < bytes; done += piece)
        check({address + done, piece, kind, caller, false, bytes});
}

// The copy may land at any time from now, so it races as a write does. Until it has been waited
// for, though, the memory counts as unwritten.
void on_copy_started(const void* to, uintptr_t caller) {
    if (!launch->checked) return;
    races::judge_stores();
    Event event = {(uintptr_t)to, 16, WRITE, caller};
    int region = region_of(event);
    if (region < 0 || launch->regions[region].space != SHARED) out_of_bounds(event, -1);
    if (event.address % 16) fail(MISALIGNED, races::describe(event, region));
    races::touch(event, region);
    races::mark_unwritten(event);
}

// A wgmma has started, and will read this chunk of shared memory.
void on_operand_taken(const Event& event, int region) {
    if (!races::touch(event, region)) {
        if (!unwritten_read.outcome)
            unwritten_read = races::describe(event, region), unwritten_read.outcome = UNWRITTEN;
        return;
    }
    for (const shadow::History& history : shadow::of(event.address, event.bytes))
        if (!ordering::is_fenced(history.write.time, history.write.thread))
            fail(NO_PROXY_FENCE, races::race(event, region, history.write));
}

// That wgmma, which started at this time and site, is being waited for.
void on_operand_released(const Event& event, int region, ordering::Time started, int site) {
    for (const shadow::History& history : shadow::of(event.address, event.bytes))
        if (!history.write.time || history.write.time >= started) {
            Finding finding = races::race(event, region, history.write);
            finding.first.site = site;
            fail(BUSY_OPERAND, finding);
        }
    races::touch({event.address, event.bytes, READ, event.caller, false, 0, site}, region);
}

}  // namespace checker
