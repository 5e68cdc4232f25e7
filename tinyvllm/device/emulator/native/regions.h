// Which array an address belongs to. Each __shared__ array of a function gets a slot of its own,
// with empty space on both sides, so that an index that leaves one array cannot land in another.
#pragma once

#include "memory.h"
#include "sites.h"

namespace regions {

constexpr size_t MAX_STATIC_SHARED_BYTES = 48 << 10, MARGIN = 256 << 10, SLOT_BYTES = 4 * MARGIN;

alignas(4096) char slots[MAX_SHARED_ARRAYS][SLOT_BYTES];
const void* identities[MAX_SHARED_ARRAYS];
int given, slot_count;  // The slots follow the regions that Python gave.
size_t static_bytes;

void* occupy(const void* identity, size_t bytes, size_t element_bytes, const char* name) {
    char* start = slots[slot_count] + MARGIN;
    identities[slot_count++] = identity;
    launch->regions[launch->region_count++] = {(uintptr_t)start, bytes, element_bytes, name,
                                               SHARED,           0};
    return start;
}

void reset() {
    given = launch->region_count;
    slot_count = static_bytes = 0;
    occupy(nullptr, launch->dynamic_shared_bytes, 1, "extern __shared__");
}

bool contains(int region, uintptr_t address, size_t bytes) {
    const Region& array = launch->regions[region];
    return bytes <= array.bytes && address - array.start <= array.bytes - bytes;
}

// The region that holds these bytes, or whose slot they are in. Otherwise -1.
int find(uintptr_t address, size_t bytes) {
    if (size_t slot = (address - (uintptr_t)slots) / SLOT_BYTES; slot < (size_t)slot_count)
        return given + slot;
    for (int region = 0; region < given; ++region)
        if (contains(region, address, bytes)) return region;
    return -1;
}

// The region that a stray address was most likely meant for, or -1.
int nearest(uintptr_t address) {
    int nearest = -1;
    uint64_t best = 1 << 30;
    for (int region = 0; region < given; ++region) {
        uintptr_t start = launch->regions[region].start,
                  end = start + launch->regions[region].bytes;
        // Indices run off the end far more often than off the start.
        uint64_t distance = address < start ? 16 * (start - address)
                            : address < end ? 0
                                            : address - end;
        if (distance < best) best = distance, nearest = region;
    }
    return nearest;
}

}  // namespace regions

EXPORT void* emu_dynamic_shared() { return regions::slots[0] + regions::MARGIN; }

// Every thread passes through here at a __shared__ declaration; the first one takes the slot.
EXPORT void* emu_shared(const void* identity, size_t bytes, size_t element_bytes,
                        const char* name) {
    using namespace regions;
    for (int slot = 1; slot < slot_count; ++slot)
        if (identities[slot] == identity) return slots[slot] + MARGIN;
    static_bytes += bytes;
    if (static_bytes > MAX_STATIC_SHARED_BYTES || slot_count == MAX_SHARED_ARRAYS) {
        Finding finding = sites::finding_at(CALLER);
        finding.offset = static_bytes;
        stop(TOO_MUCH_SHARED, finding);
    }
    return occupy(identity, bytes, element_bytes, name);
}
