// Numbers each place in the kernel, together with the calls that led there.
#pragma once

#include <dlfcn.h>
#include <string.h>

#include "running.h"

EXPORT Site emu_sites[MAX_SITES];
Site emu_sites[MAX_SITES];

namespace sites {

constexpr int MAX_CALLS = 64;

struct CallStack {
    int depth;
    uintptr_t returns[MAX_CALLS];
    uint64_t hashes[MAX_CALLS];  // Of all the calls up to each depth.
};

CallStack call_stacks[MAX_THREADS];
uint64_t keys[2 * MAX_SITES];
uint16_t numbers[2 * MAX_SITES];
int count;
uintptr_t library_start, library_bytes, latest_access;

uint64_t mix(uint64_t hash, uintptr_t address) {
    return ((hash ^ hash >> 29) + address) * 0x9e3779b97f4a7c15;
}

void reset() {
    if (count != 1) memset(keys, 0, sizeof keys);
    count = 1;  // Site 0 is "unknown".
    latest_access = 0;
    auto [x, y, z] = launch->block;
    for (uint32_t thread = 0; thread < x * y * z; ++thread) call_stacks[thread].depth = 0;
    Dl_info library, page;
    if (!launch->checked || !dladdr((void*)launch->entry, &library)) return;
    if (library_start == (uintptr_t)library.dli_fbase && library_bytes) return;
    size_t bytes = library_bytes = 0;
    library_start = (uintptr_t)library.dli_fbase;
    while (dladdr((void*)(library_start + bytes), &page) && page.dli_fbase == library.dli_fbase)
        bytes += 4096;
    library_bytes = bytes;
}

bool is_in_library(uintptr_t address) { return address - library_start < library_bytes; }

void enter(uintptr_t return_address) {
    CallStack& stack = call_stacks[current_thread];
    if (int depth = stack.depth++; depth < MAX_CALLS) {
        stack.returns[depth] = return_address;
        stack.hashes[depth] = mix(depth ? stack.hashes[depth - 1] : 0, return_address);
    }
}

void leave() { --call_stacks[current_thread].depth; }

int at(uintptr_t address) {
    // A signal may find the thread inside the runtime. Its latest access is the best clue then.
    if (launch->checked && !is_in_library(address)) address = latest_access;
    const CallStack& stack = call_stacks[current_thread];
    int depth = stack.depth < MAX_CALLS ? stack.depth : MAX_CALLS;
    uint64_t key = mix(depth ? stack.hashes[depth - 1] : 0, address) | 1;
    size_t slot = (key >> 32) % (2 * MAX_SITES);
    for (; keys[slot]; slot = (slot + 1) % (2 * MAX_SITES))
        if (keys[slot] == key) return numbers[slot];
    if (count == MAX_SITES) return 0;
    Site& site = emu_sites[count++];
    site = {{address}};
    for (int i = 1; i < SITE_DEPTH && i <= depth; ++i) site.frames[i] = stack.returns[depth - i];
    keys[slot] = key;
    return numbers[slot] = count - 1;
}

// By the order of the code, from the outermost call inwards.
bool comes_before(int a, int b) {
    const uintptr_t *first = emu_sites[a].frames, *second = emu_sites[b].frames;
    int i = SITE_DEPTH - 1, j = i;
    while (i && !first[i]) --i;
    while (j && !second[j]) --j;
    while (i && j && first[i] == second[j]) --i, --j;
    return first[i] < second[j];
}

// A finding about the current thread, at this address in the code.
Finding finding_at(uintptr_t address, Kind kind = READ) {
    Finding finding = {};
    finding.first = {current_thread, at(address), kind, current_block};
    return finding;
}

}  // namespace sites
