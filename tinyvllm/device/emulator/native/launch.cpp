// The way into a launch, and every way out: finishing, a finding, a crash, Ctrl-C.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ucontext.h>

#include "runtime.h"

Builtins emu_builtins;
Launch* launch;

namespace {

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGINT};
constexpr int SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS;

sigjmp_buf way_out;
pthread_t launching_thread;
volatile sig_atomic_t running, interrupt_waiting;
struct sigaction previous_actions[SIGNAL_COUNT];
char signal_stack[1 << 17];  // A thread that overflowed its stack has none left for a handler.
char printed[1 << 20];

uintptr_t program_counter(void* raw) {
    ucontext_t* context = (ucontext_t*)raw;
#if defined(__APPLE__) && defined(__x86_64__)
    return context->uc_mcontext->__ss.__rip;
#elif defined(__APPLE__)
    return context->uc_mcontext->__ss.__pc;
#elif defined(__x86_64__)
    return context->uc_mcontext.gregs[REG_RIP];
#else
    return context->uc_mcontext.pc;
#endif
}

void on_signal(int signal, siginfo_t*, void* context) {
    bool here = pthread_equal(pthread_self(), launching_thread);
    if (here && running) {
        launch->finding.signal = signal;
        // Sites hold return addresses, which point just past the instruction that they stand for.
        launch->finding.first = {current_thread, site_of(program_counter(context) + 1), 0};
        launch->finding.second = {current_thread, site_of(0), 0};  // Its latest checked access.
        stop(signal == SIGINT ? INTERRUPTED : CRASHED);
    }
    if (signal == SIGINT) {
        if (here) interrupt_waiting = 1;
        else pthread_kill(launching_thread, SIGINT);
        return;
    }
    // Some other part of the process crashed. It will fault again, and meet its usual handler.
    for (int i = 0; i < SIGNAL_COUNT; ++i)
        if (SIGNALS[i] == signal) sigaction(signal, &previous_actions[i], nullptr);
}

}  // namespace

// Address space that costs memory only where it is touched.
void* reserve(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE;
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    return start == MAP_FAILED ? nullptr : start;
}

void stop(Outcome outcome) {
    running = 0;
    launch->finding.outcome = outcome;
    launch->finding.block = emu_builtins.block;
    siglongjmp(way_out, 1);
}

EXPORT void emu_trap() {
    launch->finding.first = {current_thread, site_of(CALLER), 0};
    stop(TRAPPED);
}

// Python prints the text afterwards, so that it appears under the cell that launched the kernel.
EXPORT int emu_printf(const char* format, ...) {
    size_t room = sizeof printed - launch->printed_bytes;
    va_list values;
    va_start(values, format);
    int length = vsnprintf(printed + launch->printed_bytes, room, format, values);
    va_end(values);
    if (length > 0) launch->printed_bytes += (size_t)length < room ? length : room - 1;
    return length;
}

EXPORT const char* emu_printed() { return printed; }
EXPORT size_t emu_launch_bytes() { return sizeof(Launch); }

EXPORT void emu_launch(Launch* request) {
    static bool ready = reserve_stacks() && reserve_shared() && reserve_checker();
    launch = request;
    if (!ready) {
        launch->finding.outcome = NO_MEMORY;
        return;
    }
    emu_builtins.grid_size = launch->grid;
    emu_builtins.block_size = launch->block;
    memcpy(emu_builtins.arguments, launch->arguments, sizeof launch->arguments);
    reset_shared();
    reset_checker();

    launching_thread = pthread_self();
    interrupt_waiting = 0;
    stack_t stack = {}, previous_stack;
    stack.ss_sp = signal_stack;
    stack.ss_size = sizeof signal_stack;
    sigaltstack(&stack, &previous_stack);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    const int handled = launch->interruptible ? SIGNAL_COUNT : SIGNAL_COUNT - 1;
    for (int i = 0; i < handled; ++i) sigaction(SIGNALS[i], &action, &previous_actions[i]);

    if (sigsetjmp(way_out, 1) == 0) {
        running = 1;
        if (interrupt_waiting) stop(INTERRUPTED);
        run_grid();
    }

    for (int i = 0; i < handled; ++i) sigaction(SIGNALS[i], &previous_actions[i], nullptr);
    sigaltstack(&previous_stack, nullptr);
    if (interrupt_waiting) launch->finding.outcome = INTERRUPTED;
}
