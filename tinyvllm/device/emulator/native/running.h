// The launch that is running, the thread whose turn it is, and the one way to end them.
#pragma once

#include <setjmp.h>

#include "abi.h"

struct Builtins {
    Dim3 thread, block, block_size, grid_size;
    alignas(16) uint64_t arguments[ARGUMENT_WORDS];
};

EXPORT Builtins emu_builtins;
Builtins emu_builtins;

Launch* launch;  // Null between launches.
int current_thread;
uint32_t current_block;
sigjmp_buf way_out;

[[noreturn]] void stop(Outcome outcome, const Finding& finding = {}) {
    launch->finding = finding;
    launch->finding.outcome = outcome;
    launch->finding.first.block = current_block;
    siglongjmp(way_out, 1);
}
