// Checked mode. -fsanitize=thread makes the compiler call __tsan_read4 and its kin before every
// memory access. ThreadSanitizer itself is not linked: those calls arrive here.
#include <dlfcn.h>
#include <string.h>

#include "runtime.h"

EXPORT Site emu_sites[MAX_SITES];
Site emu_sites[MAX_SITES];

namespace {

// ---- Where is a thread? ----

constexpr int MAX_CALLS = 64;

struct CallStack {
    int depth;
    uintptr_t returns[MAX_CALLS];
    uint64_t hashes[MAX_CALLS];  // Of all the calls up to each depth.
};

CallStack call_stacks[MAX_THREADS];
uint64_t site_keys[2 * MAX_SITES];
uint16_t site_numbers[2 * MAX_SITES];
int site_count;
uintptr_t latest_access;

uint64_t mix(uint64_t hash, uintptr_t address) {
    return ((hash ^ hash >> 29) + address) * 0x9e3779b97f4a7c15;
}

// ---- Who touched each byte of shared memory, and when? ----

// The clock ticks at every barrier. Two accesses race if no barrier that both threads took part
// in has ticked between them, and at least one is a write.
uint64_t now, block_started, last_barrier, last_warp_barrier[MAX_THREADS / 32];

struct Touch { uint64_t time; uint16_t thread, site; bool atomic; };

// Two readers are enough: whichever thread writes next, one of them is somebody else.
struct History { Touch write, reads[2]; };

History* histories;
int block_number, barriers_passed;

// A read of unwritten memory is not reported at once. If the write turns up before the next
// barrier, the real fault is a race, and that is the more useful thing to say.
Finding unwritten_read;

uintptr_t library_start, library_bytes;

bool is_settled(const Touch& earlier) {
    int warp = current_thread / 32;
    return earlier.time < last_barrier || earlier.thread == current_thread ||
           (earlier.thread / 32 == warp && earlier.time < last_warp_barrier[warp]);
}

struct Event { uintptr_t address; size_t bytes; bool writes, atomic; uintptr_t caller; };

Finding describe(const Event& event, int region) {
    Finding finding = {};
    finding.first = {current_thread, site_of(event.caller), event.writes};
    finding.region = region;
    finding.bytes = event.bytes;
    finding.offset = event.address - (region < 0 ? 0 : launch->regions[region].start);
    return finding;
}

[[noreturn]] void fail(Outcome outcome, const Event& event, int region) {
    report_unwritten_read();  // A bad index may have come from there.
    launch->finding = describe(event, region);
    stop(outcome);
}

[[noreturn]] void race(const Event& event, int region, const Touch& other, bool other_writes) {
    launch->finding = describe(event, region);
    launch->finding.second = {other.thread, other.site, other_writes};
    stop(RACE);
}

History* history_of(const Event& event, int region) {
    return histories + (region - MAX_ARGUMENTS) * MAX_SHARED_BYTES +
           (event.address - launch->regions[region].start);
}

void check_shared(const Event& event, int region) {
    Touch touch = {now, (uint16_t)current_thread, (uint16_t)site_of(event.caller), event.atomic};
    History* history = history_of(event, region);
    for (History* end = history + event.bytes; history < end; ++history) {
        if (!is_settled(history->write) && !(event.atomic && history->write.atomic))
            race(event, region, history->write, true);
        bool reads = !event.writes || event.atomic;
        if (reads && history->write.time < block_started && !unwritten_read.outcome) {
            unwritten_read = describe(event, region);
            unwritten_read.outcome = UNWRITTEN;
        }
        if (event.writes) {
            for (const Touch& read : history->reads)
                if (!is_settled(read)) race(event, region, read, false);
            history->write = touch;
        } else {
            history->reads[is_settled(history->reads[0]) ? 0 : 1] = touch;
        }
    }
}

// ---- Which array does an address belong to? ----

bool contains(int region, const Event& event) {
    const Region& array = launch->regions[region];
    return event.bytes <= array.bytes && event.address - array.start <= array.bytes - event.bytes;
}

// The argument that a stray address was most likely meant for, or -1.
int nearest_argument(uintptr_t address) {
    int nearest = -1;
    uint64_t best = 1 << 30;
    for (int i = 0; i < launch->argument_count; ++i) {
        const Region& array = launch->regions[i];
        if (!array.start) continue;
        uintptr_t end = array.start + array.bytes;
        // Indices run off the end far more often than off the start.
        uint64_t distance = address < array.start ? 16 * (array.start - address)
                                                  : address < end ? 0 : address - end;
        if (distance < best) best = distance, nearest = i;
    }
    return nearest;
}

// -1 for memory that is the thread's own business: its stack, threadIdx, constants.
int region_of(const Event& event) {
    if (is_on_a_stack(event.address)) return -1;
    if (event.address - (uintptr_t)&emu_builtins < sizeof emu_builtins) return -1;
    if (int slot = shared_slot(event.address); slot >= 0) {
        if (!contains(MAX_ARGUMENTS + slot, event)) fail(OUT_OF_BOUNDS, event, MAX_ARGUMENTS + slot);
        return MAX_ARGUMENTS + slot;
    }
    for (int i = 0; i < launch->argument_count; ++i)
        if (contains(i, event)) return i;
    if (event.address - library_start < library_bytes) return -1;
    fail(OUT_OF_BOUNDS, event, nearest_argument(event.address));
}

void record(const Event& event, int region) {
    if (launch->trace_length == launch->trace_capacity) fail(TRACE_FULL, event, region);
    launch->trace[launch->trace_length++] = {
        (int64_t)(event.address - launch->regions[region].start),
        block_number, barriers_passed, (uint16_t)current_thread, (uint16_t)site_of(event.caller),
        (uint8_t)region, (uint8_t)event.bytes, event.writes, 0};
}

void check(const Event& event) {
    if (!launch || !launch->checked) return;  // Initializers run while a library loads.
    latest_access = event.caller;
    int region = region_of(event);
    if (region < 0) return;
    if (event.address % event.bytes) fail(MISALIGNED, event, region);
    if (region >= MAX_ARGUMENTS) check_shared(event, region);
    if (launch->trace) record(event, region);
}

// A copy of a struct that is not one aligned machine word: a GPU moves it in pieces.
void check_range(const void* start, size_t bytes, bool writes, uintptr_t caller) {
    uintptr_t address = (uintptr_t)start;
    size_t piece = (address | bytes) % 4 == 0 ? 4 : (address | bytes) % 2 == 0 ? 2 : 1;
    for (size_t done = 0; done < bytes; done += piece)
        check({address + done, piece, writes, false, caller});
}

// clang++ turns every struct copy into memcpy, and so loses its alignment. Sixteen bytes are
// taken to be a vector access, because that is what they nearly always are.
void check_copy(const void* start, size_t bytes, bool writes, uintptr_t caller) {
    if (bytes == 16 || (bytes == 8 && (uintptr_t)start % 8 == 0))
        check({(uintptr_t)start, bytes, writes, false, caller});
    else
        check_range(start, bytes, writes, caller);
}

}  // namespace

bool reserve_checker() {
    histories = (History*)reserve(MAX_SHARED_ARRAYS * MAX_SHARED_BYTES * sizeof(History));
    return histories;
}

void reset_checker() {
    site_count = 1;  // Site 0 is "unknown".
    memset(site_keys, 0, sizeof site_keys);
    unwritten_read = {};
    block_number = -1;
    latest_access = 0;
    if (!launch->checked) return;
    Dl_info library, page;
    dladdr((void*)launch->entry, &library);
    library_start = (uintptr_t)library.dli_fbase;
    library_bytes = (uintptr_t)launch->entry - library_start;
    library_bytes -= library_bytes % 4096;
    while (dladdr((void*)(library_start + library_bytes), &page) && page.dli_fbase == library.dli_fbase)
        library_bytes += 4096;
}

int site_of(uintptr_t address) {
    // A signal may find the thread inside the runtime. Its latest access is the best clue then.
    if (launch->checked && address - library_start >= library_bytes) address = latest_access;
    const CallStack& stack = call_stacks[current_thread];
    int depth = !launch->checked ? 0 : stack.depth < MAX_CALLS ? stack.depth : MAX_CALLS;
    uint64_t key = mix(depth ? stack.hashes[depth - 1] : 0, address) | 1;
    size_t slot = (key >> 32) % (2 * MAX_SITES);
    for (; site_keys[slot]; slot = (slot + 1) % (2 * MAX_SITES))
        if (site_keys[slot] == key) return site_numbers[slot];
    if (site_count == MAX_SITES) return 0;
    Site& site = emu_sites[site_count];
    site = {{address}};
    for (int i = 1; i < SITE_DEPTH && i <= depth; ++i) site.frames[i] = stack.returns[depth - i];
    site_keys[slot] = key;
    return site_numbers[slot] = site_count++;
}

void report_unwritten_read() {
    if (!unwritten_read.outcome) return;
    launch->finding = unwritten_read;
    stop(UNWRITTEN);
}

void on_block_start() {
    block_started = last_barrier = ++now;
    ++block_number;
    barriers_passed = 0;
}

void on_thread_start(int thread) { call_stacks[thread].depth = 0; }

void on_barrier() {
    report_unwritten_read();
    last_barrier = ++now;
    ++barriers_passed;
}

void on_warp_barrier(int warp) { last_warp_barrier[warp] = ++now; }

void on_chunk(const void* address, bool writes, uintptr_t caller) {
    check({(uintptr_t)address, 16, writes, false, caller});
}

// The copy may land at any time from now, so it races as a write does. Until it has been waited
// for, though, the memory counts as unwritten.
void on_copy_started(const void* to, uintptr_t caller) {
    if (!launch->checked) return;
    Event event = {(uintptr_t)to, 16, true, false, caller};
    int region = region_of(event);
    if (region < MAX_ARGUMENTS) fail(OUT_OF_BOUNDS, event, -1);
    check_shared(event, region);
    History* history = history_of(event, region);
    for (int byte = 0; byte < 16; ++byte) history[byte].write.time = 0;
}

EXPORT void emu_atomic(const void* address, size_t bytes) {
    check({(uintptr_t)address, bytes, true, true, CALLER});
}

// ---- The calls that the compiler inserts ----

#define HOOK(name, bytes, writes) \
    EXPORT void name(void* address) { check({(uintptr_t)address, bytes, writes, false, CALLER}); }
#define HOOKS(bytes)                                  \
    HOOK(__tsan_read##bytes, bytes, false)            \
    HOOK(__tsan_write##bytes, bytes, true)            \
    HOOK(__tsan_unaligned_read##bytes, bytes, false)  \
    HOOK(__tsan_unaligned_write##bytes, bytes, true)
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

EXPORT void __tsan_init() {}
EXPORT void __tsan_read_range(void* start, size_t bytes) { check_range(start, bytes, false, CALLER); }
EXPORT void __tsan_write_range(void* start, size_t bytes) { check_range(start, bytes, true, CALLER); }

EXPORT void* __tsan_memmove(void* to, const void* from, size_t bytes) {
    check_copy(from, bytes, false, CALLER);
    check_copy(to, bytes, true, CALLER);
    return memmove(to, from, bytes);
}

EXPORT void* __tsan_memset(void* to, int value, size_t bytes) {
    check_copy(to, bytes, true, CALLER);
    return memset(to, value, bytes);
}

EXPORT void __tsan_func_entry(void* return_address) {
    CallStack& stack = call_stacks[current_thread];
    if (int depth = stack.depth++; depth < MAX_CALLS) {
        stack.returns[depth] = (uintptr_t)return_address;
        stack.hashes[depth] = mix(depth ? stack.hashes[depth - 1] : 0, (uintptr_t)return_address);
    }
}

EXPORT void __tsan_func_exit() { --call_stacks[current_thread].depth; }
