// The calls that the compiler inserts in checked mode. -fsanitize=thread makes it call __tsan_read4
// and its kin before every access. No sanitizer's own library is linked: the calls arrive here.
#pragma once

#include "signalling.h"

namespace hooks {

inline void write(const void* address, size_t bytes, Kind kind, uintptr_t caller) {
    if (checker::check_one(address, bytes, kind, caller)) signalling::idle_polls = 0;
}

void poll(const void* address, size_t bytes, uintptr_t caller) {
    if (launch && !stacks::contain((uintptr_t)address)) signalling::poll(caller);
    checker::check_one(address, bytes, POLL, caller);
}

// clang++ turns every struct copy into memcpy, and so loses its alignment. Sixteen bytes are taken
// to be a vector access, because that is what they nearly always are.
void copy(const void* start, size_t bytes, Kind kind, uintptr_t caller) {
    if (bytes == 16 || (bytes == 8 && (uintptr_t)start % 8 == 0))
        checker::check_one(start, bytes, kind, caller);
    else checker::check_range(start, bytes, kind, caller);
}

// How -fsanitize=bounds, shift-exponent and float-cast-overflow describe what they have found.
struct Type { uint16_t kind, bits; char name[1]; };
struct Report { const char* file; uint32_t line, column; const Type *first, *second; };

Finding about_integer(const Type* subject, const Type* type, uint64_t bits, uintptr_t caller) {
    Finding finding = sites::finding_at(caller);
    int unused = 64 - (1 << type->bits / 2), is_signed = type->bits % 2;
    finding.offset = is_signed && unused > 0 ? (int64_t)(bits << unused) >> unused : bits;
    finding.text = subject->name;
    return finding;
}

}  // namespace hooks

#define HOOKS(n)                                                                                   \
    EXPORT void __tsan_read##n(void* at) { checker::check_one(at, n, READ, CALLER); }              \
    EXPORT void __tsan_write##n(void* at) { hooks::write(at, n, WRITE, CALLER); }                  \
    EXPORT void __tsan_volatile_read##n(void* at) { hooks::poll(at, n, CALLER); }                  \
    EXPORT void __tsan_volatile_write##n(void* at) { hooks::write(at, n, SIGNAL, CALLER); }        \
    EXPORT void __tsan_unaligned_read##n(void* at) { checker::check_range(at, n, READ, CALLER); }  \
    EXPORT void __tsan_unaligned_write##n(void* at) { checker::check_range(at, n, WRITE, CALLER); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

EXPORT void __tsan_init() {}
EXPORT void __tsan_vptr_update(void**, void*) {}
EXPORT void __tsan_vptr_read(void**) {}
EXPORT void __tsan_read_range(void* at, size_t bytes) {
    checker::check_range(at, bytes, READ, CALLER);
}
EXPORT void __tsan_write_range(void* at, size_t bytes) {
    checker::check_range(at, bytes, WRITE, CALLER);
}
EXPORT void __tsan_func_entry(void* return_address) { sites::enter((uintptr_t)return_address); }

EXPORT void __tsan_func_exit() {
    if (launch) checker::report_bad_index();  // It may have spoiled the way back.
    sites::leave();
}

EXPORT void* __tsan_memmove(void* to, const void* from, size_t bytes) {
    hooks::copy(from, bytes, READ, CALLER), hooks::copy(to, bytes, WRITE, CALLER);
    return memmove(to, from, bytes);
}

EXPORT void* __tsan_memset(void* to, int value, size_t bytes) {
    hooks::copy(to, bytes, WRITE, CALLER);
    return memset(to, value, bytes);
}

// A kernel's own memcpy and memset need no alignment.
EXPORT void* emu_copy(void* to, const void* from, size_t bytes) {
    checker::check_range(from, bytes, READ, CALLER), checker::check_range(to, bytes, WRITE, CALLER);
    return memmove(to, from, bytes);
}

EXPORT void* emu_fill(void* to, int value, size_t bytes) {
    checker::check_range(to, bytes, WRITE, CALLER);
    return memset(to, value, bytes);
}

EXPORT void __ubsan_handle_out_of_bounds(const hooks::Report* report, uint64_t index) {
    if (launch)
        checker::on_bad_index(hooks::about_integer(report->first, report->second, index, CALLER));
}

EXPORT void __ubsan_handle_shift_out_of_bounds(const hooks::Report* report, uint64_t, uint64_t by) {
    if (launch)
        checker::fail(BAD_SHIFT, hooks::about_integer(report->first, report->second, by, CALLER));
}

EXPORT void __ubsan_handle_float_cast_overflow(const hooks::Report* report, uint64_t bits) {
    if (!launch) return;
    Finding finding = sites::finding_at(CALLER);
    bool is_float = report->first->bits == 32;
    finding.value =
        is_float ? __builtin_bit_cast(float, (uint32_t)bits) : __builtin_bit_cast(double, bits);
    finding.text = report->second->name;
    checker::fail(BAD_CAST, finding);
}
