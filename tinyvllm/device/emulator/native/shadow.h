// A history for each place in memory that a launch touches, and for no other. A tree leads from an
// address to a page of 128 bytes, which has one history for each of its smallest accesses so far.
#pragma once

#include "memory.h"

namespace shadow {

struct Touch {
    uint32_t
        time;  // 0 if there was none. For an EARLIER_KERNEL, 1 more than the index of its Span.
    uint32_t thread : 10, site : 12, kind : 3, is_for_block : 1;
};

// Two of the others are enough: whichever thread comes next, one of them is somebody else.
struct History { Touch write, others[2]; uint32_t released; };

struct Histories {
    History *first, *last;
    History* begin() const { return first; }
    History* end() const { return last; }
};

constexpr int PAGE_BITS = 7, NODE_BITS = 9, LEAF_BITS = PAGE_BITS + NODE_BITS, LEVELS = 4;

// A leaf's entries point at pages. Their low bits hold log2 of the bytes that a history stands for.
struct Node { uintptr_t entries[1 << NODE_BITS]; };
struct Recent { uintptr_t key; Node* leaf; };

memory::Arena arena;
Node root;
Recent recent[64];

void reset() {
    arena.clear();
    root = {};
    memset(recent, 0, sizeof recent);
}

inline uintptr_t& page_entry(uintptr_t address) {
    uintptr_t key = address >> LEAF_BITS;
    Recent& cached = recent[(key ^ key >> 4) % 64];
    if (cached.key != key) {
        Node* node = &root;
        for (int level = LEVELS - 1; level >= 0; --level) {
            uintptr_t& entry = node->entries[(key >> NODE_BITS * level) % (1 << NODE_BITS)];
            if (!entry) entry = (uintptr_t)arena.take(sizeof(Node));
            node = (Node*)entry;
        }
        cached = {key, node};
    }
    return cached.leaf->entries[(address >> PAGE_BITS) % (1 << NODE_BITS)];
}

// For an aligned access of 1, 2, 4, 8 or 16 bytes.
inline Histories of(uintptr_t address, size_t bytes) {
    uintptr_t& entry = page_entry(address);
    int wanted = __builtin_ctz(bytes), grain = entry % 8;
    History* page = (History*)(entry - grain);
    if (!entry || wanted < grain) {
        int count = 1 << (PAGE_BITS - wanted);
        History* finer = (History*)arena.take(count * sizeof(History));
        for (int i = 0; entry && i < count; ++i) finer[i] = page[i >> (grain - wanted)];
        page = finer, grain = wanted, entry = (uintptr_t)finer + grain;
    }
    History* first = page + (address % (1 << PAGE_BITS) >> grain);
    return {first, first + (bytes >> grain)};
}

}  // namespace shadow
