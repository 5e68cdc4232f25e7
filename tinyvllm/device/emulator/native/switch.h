// Switching between stacks, in a few instructions. swapcontext would make a system call each time.
#pragma once

#include <stdint.h>

// Saves the registers that a call must preserve, leaves the stack pointer in *from, resumes `to`.
extern "C" void emu_switch(void** from, void* to) __asm__("emu_switch_stacks");

#if defined(__x86_64__)
__asm__(R"(
    .text
    .p2align 4
emu_switch_stacks:
    pushq %rbp
    pushq %rbx
    pushq %r12
    pushq %r13
    pushq %r14
    pushq %r15
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    popq %r15
    popq %r14
    popq %r13
    popq %r12
    popq %rbx
    popq %rbp
    ret
)");
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;  // The spare word aligns the stack as a call would.
#elif defined(__aarch64__)
__asm__(R"(
    .text
    .p2align 4
emu_switch_stacks:
    sub sp, sp, #160
    stp x19, x20, [sp, #0]
    stp x21, x22, [sp, #16]
    stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]
    stp x27, x28, [sp, #64]
    stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]
    stp d10, d11, [sp, #112]
    stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, #0]
    ldp x21, x22, [sp, #16]
    ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]
    ldp x27, x28, [sp, #64]
    ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]
    ldp d10, d11, [sp, #112]
    ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
)");
constexpr int FRAME_WORDS = 20, RETURN_WORD = 11;
#else
#error "The emulator runs on x86-64 and aarch64 processors."
#endif

// Lays out a fresh stack so that switching to it "returns" into `function`.
inline void* first_frame(char* top, void (*function)()) {
    uintptr_t* frame = (uintptr_t*)top - FRAME_WORDS;
    for (int i = 0; i < FRAME_WORDS; ++i) frame[i] = 0;
    frame[RETURN_WORD] = (uintptr_t)function;
    return frame;
}
