// What the parts of the emulator's runtime share. abi.py mirrors the structs that Python sees.
//
// A launch can be abandoned at any instruction, by a fault or by Ctrl-C. So nothing that runs
// during one may allocate or take a lock: all memory is reserved beforehand.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

constexpr int MAX_THREADS = 1024;
constexpr int MAX_ARGUMENTS = 64;
constexpr int MAX_SHARED_ARRAYS = 32;
constexpr int MAX_SITES = 4096;
constexpr int SITE_DEPTH = 6;
constexpr size_t MAX_SHARED_BYTES = 256 << 10;
constexpr size_t MAX_STATIC_SHARED_BYTES = 48 << 10;

struct Dim3 { uint32_t x, y, z; };

struct Builtins {
    Dim3 thread, block, block_size, grid_size;
    uint64_t arguments[MAX_ARGUMENTS];
};

// An array that the kernel may touch: first the arguments, by position, then shared arrays.
struct Region {
    uintptr_t start;
    uint64_t bytes, element_bytes;
    const char* name;
};

// A place in the kernel: a code address, then the addresses of the calls that led there.
struct Site { uintptr_t frames[SITE_DEPTH]; };

enum Outcome : int32_t {
    FINISHED, OUT_OF_BOUNDS, MISALIGNED, UNWRITTEN, RACE, SPLIT_BARRIER, MISSED_BARRIER,
    SPLIT_WARP, ABSENT_LANE, CRASHED, TRAPPED, INTERRUPTED, TOO_MUCH_SHARED, TRACE_FULL, NO_MEMORY,
};

struct Party { int32_t thread, site, writes; };

struct Finding {
    Outcome outcome;
    Party first, second;  // `second` is the other thread in a race or a divergence.
    int32_t region, bytes, signal;
    int64_t offset;
    Dim3 block;
};

struct Access {
    int64_t offset;
    int32_t block, barriers_passed;
    uint16_t thread, site;
    uint8_t region, bytes, writes, unused;
};

struct Launch {
    void (*entry)();
    Dim3 grid, block;
    uint64_t dynamic_shared_bytes;
    int32_t argument_count, checked, interruptible, shared_count;
    Access* trace;
    uint64_t trace_capacity, trace_length, barriers, shuffles, printed_bytes;
    Finding finding;
    uint64_t arguments[MAX_ARGUMENTS];
    Region regions[MAX_ARGUMENTS + MAX_SHARED_ARRAYS];
};

EXPORT Builtins emu_builtins;
extern Launch* launch;
extern int current_thread;

// launch.cpp
void* reserve(size_t bytes);
[[noreturn]] void stop(Outcome outcome);

// threads.cpp
bool reserve_stacks();
bool is_on_a_stack(uintptr_t address);
void run_grid();
// Waits for all 32 lanes, and returns what each has brought.
const uint64_t* gather_warp(uint64_t value, uintptr_t caller);

// tensor_cores.cpp
void forget_copies(int thread);

// shared.cpp
bool reserve_shared();
void reset_shared();
int shared_slot(uintptr_t address);

// checker.cpp
bool reserve_checker();
void reset_checker();
void on_block_start();
void on_thread_start(int thread);
void on_barrier();
void on_warp_barrier(int warp);
void on_chunk(const void* address, bool writes, uintptr_t caller);
void on_copy_started(const void* to, uintptr_t caller);
void report_unwritten_read();
int site_of(uintptr_t address);
