// What Python and the runtime tell each other. abi.py mirrors it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

constexpr int MAX_THREADS = 1024;
constexpr int ARGUMENT_WORDS = 2048;
constexpr int MAX_GIVEN_REGIONS = 128;
constexpr int MAX_SHARED_ARRAYS = 32;
constexpr int MAX_SITES = 4096;
constexpr int SITE_DEPTH = 12;
constexpr int MAX_WAITERS = 8;

struct Dim3 { uint32_t x, y, z; };

// READ_ONLY is global memory that no kernel in flight can write, and so needs no history.
enum Space : int32_t { GLOBAL, READ_ONLY, CONSTANT, SHARED };

// An array that the kernel may touch: an argument, a variable, or a __shared__ array.
struct Region {
    uintptr_t start;
    uint64_t bytes, element_bytes;
    const char* name;
    Space space;
    int32_t is_argument;
};

// A place in the kernel: a code address, then the addresses of the calls that led there.
struct Site { uintptr_t frames[SITE_DEPTH]; };

enum Kind : uint8_t {
    READ,
    WRITE,
    POLL,    // A volatile read.
    SIGNAL,  // A volatile write that follows a fence.
    COUNT,   // An atomic that adds, or the like.
    SWAP,    // Any other atomic.
    EARLIER_KERNEL,
};

enum Outcome : int32_t {
    FINISHED,
    OUT_OF_BOUNDS,
    BAD_INDEX,
    MISALIGNED,
    UNWRITTEN,
    WROTE_CONSTANT,
    LOCAL_ATOMIC,
    RACE,
    BAD_SHIFT,
    BAD_CAST,
    SPLIT_BARRIER,
    MISSED_BARRIER,
    SPLIT_WARP,
    ABSENT_LANE,
    SPLIT_TILE,
    STUCK,
    CRASHED,
    TRAPPED,
    ASSERTED,
    INTERRUPTED,
    TOO_MUCH_SHARED,
    TOO_MANY_THREADS,
    TRACE_FULL,
    NO_MEMORY,
    BUSY_ACCUMULATOR,
    BUSY_OPERAND,
    NO_WGMMA_FENCE,
    NO_WGMMA_WAIT,
    NO_PROXY_FENCE,
    BAD_DESCRIPTOR,
    SPLIT_WARPGROUP,
    NO_MBARRIER,
    TOO_MANY_MBARRIERS,
    DEADLOCK,
    BUSY_REGISTERS,
    STRAY_DESCRIPTOR,
};

// `block` counts blocks in the order in which they run. For an EARLIER_KERNEL, it says which Span.
struct Party { int32_t thread, site, kind; uint32_t block; };

struct Finding {
    Outcome outcome;
    Party first, second;  // `second` is the other thread in a race or a divergence.
    int32_t region, bytes, signal;
    int64_t offset;  // Into the region, or else whatever whole number is at fault.
    double value;
    const char* text;
};

struct Access {
    int64_t offset;
    int32_t block, barriers_passed;
    uint16_t thread, site;
    uint8_t region, bytes, writes, unused;
};

struct Span { uintptr_t start; uint64_t bytes; };

struct Launch {
    void (*entry)();
    Dim3 grid, block;
    uint64_t dynamic_shared_bytes;
    const char* arguments;
    int32_t argument_bytes, region_count, checked, interruptible;
    const uint64_t* stand_in;    // For a lane that is absent from a shuffle. Null to report that.
    const Span* earlier_writes;  // Of a kernel that may still be running.
    uint64_t earlier_count;
    Access* trace;
    uint64_t trace_capacity, trace_length, barriers, shuffles, printed_bytes;
    const Access* writes;  // The first to each place in global memory. Valid until the next launch.
    uint64_t write_count;
    Finding finding;
    Party waiters[MAX_WAITERS];  // In a deadlock, a thread at each other site. Site 0 ends them.
    Region regions[MAX_GIVEN_REGIONS + MAX_SHARED_ARRAYS];
};
