// Shared memory. Each array gets a slot of its own, with empty space on both sides, so that an
// index that leaves one array cannot land in another.
#include "runtime.h"

namespace {

constexpr size_t SLOT_BYTES = 4 * MAX_SHARED_BYTES, MARGIN = MAX_SHARED_BYTES;

char* slots;
const void* identities[MAX_SHARED_ARRAYS];
size_t static_bytes;

void* occupy(const void* identity, size_t bytes, size_t element_bytes, const char* name) {
    int slot = launch->shared_count++;
    char* start = slots + slot * SLOT_BYTES + MARGIN;
    identities[slot] = identity;
    launch->regions[MAX_ARGUMENTS + slot] = {(uintptr_t)start, bytes, element_bytes, name};
    return start;
}

}  // namespace

bool reserve_shared() {
    if (!slots) slots = (char*)reserve(MAX_SHARED_ARRAYS * SLOT_BYTES);
    return slots;
}

void reset_shared() {
    static_bytes = 0;
    occupy(nullptr, launch->dynamic_shared_bytes, 1, "extern __shared__");
}

// The slot that an address falls in, or -1.
int shared_slot(uintptr_t address) {
    size_t slot = (address - (uintptr_t)slots) / SLOT_BYTES;
    return slot < (size_t)launch->shared_count ? slot : -1;
}

// Also called while a library loads, for a declaration outside any kernel.
EXPORT void* emu_dynamic_shared() {
    reserve_shared();
    return slots + MARGIN;
}

// Every thread passes through here at a __shared__ declaration; the first one takes the slot.
EXPORT void* emu_shared(const void* identity, size_t bytes, size_t element_bytes, const char* name) {
    for (int slot = 1; slot < launch->shared_count; ++slot)
        if (identities[slot] == identity) return (void*)launch->regions[MAX_ARGUMENTS + slot].start;
    static_bytes += bytes;
    if (static_bytes > MAX_STATIC_SHARED_BYTES || launch->shared_count == MAX_SHARED_ARRAYS) {
        launch->finding.first = {current_thread, site_of(CALLER), 0};
        launch->finding.offset = static_bytes;
        stop(TOO_MUCH_SHARED);
    }
    return occupy(identity, bytes, element_bytes, name);
}
