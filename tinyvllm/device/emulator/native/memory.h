// Memory for the runtime itself. A fault or Ctrl-C can abandon a launch at any instruction, so
// nothing may call malloc, which takes a lock.
#pragma once

#include <string.h>
#include <sys/mman.h>

#include "running.h"

namespace memory {

// Zeros, which cost memory only where they are touched.
char* reserve(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE;
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED) stop(NO_MEMORY);
    return (char*)start;
}

constexpr size_t KEPT_BYTES = 4 << 20;  // Between launches, so that small ones need no system call.

// Hands out zeroed pieces, and takes them all back at once.
class Arena {
    struct Chunk { Chunk* older; size_t used; };
    Chunk* newest = nullptr;

public:
    void* take(size_t bytes) {
        if (!newest || newest->used + bytes > KEPT_BYTES) {
            Chunk* fresh = (Chunk*)reserve(KEPT_BYTES);
            *fresh = {newest, sizeof(Chunk)};
            newest = fresh;
        }
        size_t start = newest->used;
        newest->used += (bytes + 15) & ~15;
        return memset((char*)newest + start, 0, bytes);
    }

    void clear() {
        while (newest && newest->older) {
            Chunk* last = newest;
            newest = last->older;
            munmap(last, KEPT_BYTES);
        }
        if (newest) newest->used = sizeof(Chunk);
    }
};

template <class T> struct List {
    T* items = nullptr;
    size_t size = 0, capacity = 0;

    T* begin() const { return items; }
    T* end() const { return items + size; }

    void add(const T& item) {
        if (size == capacity) move_to(capacity ? 2 * capacity : 4096);
        items[size++] = item;
    }

    void clear() {
        size = 0;
        if (capacity * sizeof(T) > KEPT_BYTES) move_to(4096);
    }

private:
    void move_to(size_t room) {
        T *old = items, *fresh = (T*)reserve(room * sizeof(T));
        size_t old_bytes = capacity * sizeof(T);
        if (old) memcpy(fresh, old, size * sizeof(T));
        capacity = 0, items = fresh, capacity = room;
        if (old) munmap(old, old_bytes);
    }
};

}  // namespace memory
