// The way into a launch, and every way out: finishing, a finding, a crash, Ctrl-C.
//
// The runtime is this one translation unit. Each part includes the parts that it calls, and none
// declares a function of another, so calls can go only one way.
#include <pthread.h>
#include <signal.h>
#include <sys/ucontext.h>

#include "collectives.h"
#include "hooks.h"
#include "matvec.h"
#include "mbarriers.h"
#include "services.h"
#include "tensor_cores.h"
#include "wgmma.h"

namespace {

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGINT};
constexpr int SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS;

pthread_t launching_thread;
volatile sig_atomic_t running, interrupt_waiting;
struct sigaction previous_actions[SIGNAL_COUNT];
char signal_stack[1 << 17];  // A thread that overflowed its stack has none left for a handler.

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
        running = 0;
        if (signal != SIGINT && launch->checked) checker::report_bad_index();
        // Sites hold return addresses, which point just past the instruction that they stand for.
        Finding finding = sites::finding_at(program_counter(context) + 1);
        finding.second = sites::finding_at(0).first;  // Its latest checked access.
        finding.signal = signal;
        stop(signal == SIGINT ? INTERRUPTED : CRASHED, finding);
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

[[noreturn]] void run() {
    emu_builtins.grid_size = launch->grid;
    emu_builtins.block_size = launch->block;
    memcpy(emu_builtins.arguments, launch->arguments, launch->argument_bytes);
    signalling::idle_polls = services::clock = 0;
    sites::reset(), regions::reset(), collectives::reset(), mbarriers::reset(), wgmma::reset();
    if (launch->checked) checker::reset();
    running = 1;
    if (interrupt_waiting) stop(INTERRUPTED);
    threads::run_grid();
}

}  // namespace

EXPORT size_t emu_launch_bytes() { return sizeof(Launch); }

EXPORT void emu_launch(Launch* request) {
    launch = request;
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

    if (sigsetjmp(way_out, 1) == 0) run();
    running = 0;

    emu_set_rounding(0);
    if (launch->checked) shadow::reset(), checker::abandon();
    for (int i = 0; i < handled; ++i) sigaction(SIGNALS[i], &previous_actions[i], nullptr);
    sigaltstack(&previous_stack, nullptr);
    if (interrupt_waiting) launch->finding.outcome = INTERRUPTED;
    launch = nullptr;
}
