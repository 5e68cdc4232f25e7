// The small things that a kernel asks of its surroundings: to print, to stop, to round, and so on.
#pragma once

#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>

#include "checker.h"

namespace services {

char printed[1 << 20];
int64_t clock;

[[noreturn]] void fail(Outcome outcome, uintptr_t caller, const char* text = nullptr,
                       int number = 0) {
    Finding finding = sites::finding_at(caller);
    finding.text = text, finding.offset = number;
    checker::fail(outcome, finding);
}

}  // namespace services

// Python prints the text afterwards, so that it appears under the cell that launched the kernel.
EXPORT int emu_printf(const char* format, ...) {
    size_t room = sizeof services::printed - launch->printed_bytes;
    va_list values;
    va_start(values, format);
    int length = vsnprintf(services::printed + launch->printed_bytes, room, format, values);
    va_end(values);
    if (length > 0) launch->printed_bytes += (size_t)length < room ? length : room - 1;
    return length;
}

EXPORT const char* emu_printed() { return services::printed; }
EXPORT void emu_trap() { services::fail(TRAPPED, CALLER); }
EXPORT void emu_assertion_failed(const char* text) { services::fail(ASSERTED, CALLER, text); }
EXPORT void emu_too_many_threads(int most) {
    services::fail(TOO_MANY_THREADS, CALLER, nullptr, most);
}

EXPORT char emu_space_of(const void* address) {
    if (stacks::contain((uintptr_t)address)) return 'l';
    int region = regions::find((uintptr_t)address, 1);
    Space space = region < 0 ? GLOBAL : launch->regions[region].space;
    return space == SHARED ? 's' : space == CONSTANT ? 'c' : 'g';
}

EXPORT int64_t emu_clock() { return services::clock += 100; }

// In the order of CUDA's suffixes: _rn, _rz, _ru, _rd.
EXPORT void emu_set_rounding(int mode) {
    static const int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
    fesetround(MODES[mode]);
}
