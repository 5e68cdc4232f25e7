// What threads do together: barriers, shuffles and votes.
#pragma once

#include "threads.h"

namespace collectives {

// For each size of tile that is wider than a warp, and each such tile of the block.
struct Tile { int arrived, rounds; ordering::Time released; };
Tile tiles[5][MAX_THREADS / 64];
uint64_t offered[MAX_THREADS];

void reset() { memset(tiles, 0, sizeof tiles); }

void tile_barrier(int size, uintptr_t caller) {
    Tile& tile = tiles[__builtin_ctz(size / 64)][current_thread / size];
    if (launch->checked) ordering::fence(false), tile.released = ordering::release();
    int round = tile.rounds;
    if (++tile.arrived == size) tile.arrived = 0, ++tile.rounds;
    for (int turns = 0; tile.rounds == round; ++turns) {
        if (turns == 1 << 14) checker::fail(SPLIT_TILE, sites::finding_at(caller));
        threads::yield(caller);
    }
    if (launch->checked) ordering::acquire(tile.released);
}

}  // namespace collectives

EXPORT int emu_barrier(int vote) { return threads::barrier(vote, CALLER); }

EXPORT void emu_warp_barrier(uint32_t mask) {
    uint32_t lanes = threads::exchange(mask, 0, CALLER);
    if (!launch->checked || threads::lowest(lanes) != current_thread % 32)
        return;  // The first to wake.
    int warp = threads::current_warp;
    ordering::warp_barrier(warp, lanes, lanes == threads::warps[warp].alive);
}

EXPORT uint64_t emu_shuffle(uint32_t mask, uint64_t bits, int source_lane) {
    uint32_t lanes = threads::exchange(mask, bits, CALLER);
    if (!launch->checked || lanes >> source_lane & 1) return threads::exchanged[source_lane];
    if (launch->stand_in) return *launch->stand_in;
    threads::diverged(ABSENT_LANE, current_thread, 32 * threads::current_warp + source_lane);
}

// The lanes that brought `sought`.
EXPORT uint32_t emu_match(uint32_t mask, uint64_t bits, uint64_t sought) {
    uint32_t lanes = threads::exchange(mask, bits, CALLER), found = 0;
    for (int lane = 0; lane < 32; ++lane)
        found |= (uint32_t)(threads::exchanged[lane] == sought) << lane;
    return found & lanes;
}

EXPORT uint32_t emu_active_lanes() { return threads::active_lanes(CALLER); }

EXPORT uint64_t emu_tile_shuffle(int size, uint64_t bits, int source) {
    collectives::offered[current_thread] = bits;
    collectives::tile_barrier(size, CALLER);
    bits = collectives::offered[current_thread / size * size + source];
    collectives::tile_barrier(size, CALLER);
    return bits;
}
