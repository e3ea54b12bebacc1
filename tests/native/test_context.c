/* Stacks from fatal-signal handlers. Each fault happens in a forked child, on an alternate stack. */
#include "preload/unwind/names.h"
#include "preload/unwind/unwind.h"
#include "tests/native/support.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BUDGET = 6144, PAINT = 0xa5, HANDLED = 42 };

/* Shared with the child, whose code lies at the same addresses. */
static struct outcome {
    struct chain chain;
    uintptr_t pcs[CHAIN_FRAMES];
    size_t count, stack_used;
    struct native_place innermost;
} * outcome;

static unsigned char alternate_stack[64 * 1024];
static chain_function *run;

static void on_fault(int signal_number, siginfo_t *info, void *context) {
    size_t untouched = 0;
    (void)signal_number, (void)info;
    outcome->count = native_unwind_context(context, outcome->pcs, CHAIN_FRAMES);
    native_describe(outcome->pcs[0], &outcome->innermost);
    while (alternate_stack[untouched] == PAINT)
        untouched++;
    outcome->stack_used = (unsigned char *)__builtin_frame_address(0) - (alternate_stack + untouched);
    _exit(HANDLED);
}

static void run_chain(void) {
    run(&outcome->chain);
}

static void fault(const char *build, struct chain chain, void (*start)(void)) {
    int status;
    run = load_chain(build);
    *outcome = (struct outcome){.chain = chain};
    pid_t child = fork();
    if (child == 0) {
        struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
        memset(alternate_stack, PAINT, sizeof alternate_stack);
        sigaltstack(&(stack_t){.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack}, NULL);
        setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGABRT, &action, NULL);
        alarm(20);
        start();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, W_EXITCODE(HANDLED, 0));
    assert_in_range(outcome->stack_used, 1, STACK_BUDGET);
}

static void a_bad_write_unwinds_in_every_shape(void **state) {
    (void)state;
    for (int build = 0; build < BUILDS; build++)
        for (enum chain_shape shape = SHAPE_DIRECT; shape <= SHAPE_ALLOCA_INDIRECT; shape++) {
            if (shape == SHAPE_STACK_ARGUMENTS)
                continue;
            fault(CHAIN_BUILDS[build], (struct chain){.shape = shape, .action = CHAIN_WRITE_NULL}, run_chain);
            assert_true(matches_chain(&outcome->chain, outcome->pcs, outcome->count));
            assert_string_equal(outcome->innermost.function, exported_name(outcome->pcs[0]));
        }
    print_message("the handler used %zu bytes of stack\n", outcome->stack_used);
}

static void an_abort_unwinds(void **state) {
    (void)state;
    for (int build = 0; build < BUILDS; build++) {
        fault(CHAIN_BUILDS[build], (struct chain){.action = CHAIN_ABORT}, run_chain);
        assert_true(matches_chain(&outcome->chain, outcome->pcs, outcome->count));
    }
}

static void a_wild_call_shows_its_caller(void **state) {
    const uintptr_t targets[] = {0, 0x1234, (uintptr_t)alternate_stack};
    (void)state;
    for (int build = 0; build < BUILDS; build++)
        for (size_t i = 0; i < COUNT(targets); i++) {
            fault(CHAIN_BUILDS[build], (struct chain){.action = CHAIN_CALL_WILD, .wild = targets[i]},
                  run_chain);
            assert_int_equal(outcome->pcs[0], targets[i]);
            assert_true(matches_chain(&outcome->chain, outcome->pcs + 1, outcome->count - 1));
        }
}

static void a_smashed_return_address_ends_the_stack(void **state) {
    const uintptr_t values[] = {0, 0x4141414141414141, (uintptr_t)alternate_stack, (uintptr_t)run_chain + 1};
    (void)state;
    for (size_t i = 0; i < COUNT(values); i++) {
        fault(CHAIN_BUILDS[1], (struct chain){.action = CHAIN_SMASH, .wild = values[i]}, run_chain);
        assert_int_equal(outcome->count, 1 + HAS_FRAME_RECORDS); /* its link register is still whole */
        assert_string_equal(outcome->innermost.function, "chain_smashing");
    }
}

static void an_overflowed_stack_unwinds(void **state) {
    (void)state;
    for (int build = 0; build < BUILDS; build++) {
        fault(CHAIN_BUILDS[build], (struct chain){.action = CHAIN_OVERFLOW}, run_chain);
        assert_int_equal(outcome->count, CHAIN_FRAMES);
        for (size_t i = 0; i < CHAIN_FRAMES; i++)
            assert_string_equal(exported_name(outcome->pcs[i]), "chain_recurse");
    }
}

static void on_signal(int signal_number) {
    (void)signal_number;
    run_chain();
}

static void run_chain_in_handler(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    raise(SIGUSR1);
}

static void a_fault_inside_a_handler_unwinds_through_it(void **state) {
    size_t exact = 0;
    (void)state;
    if (HAS_FRAME_RECORDS)
        skip(); /* the stack ends at the handler */
    fault(CHAIN_BUILDS[1], (struct chain){.action = CHAIN_WRITE_NULL}, run_chain_in_handler);
    /* The interrupted frame has its exact pc, where the others have one less. */
    for (size_t i = 1; i < outcome->count; i++)
        if (outcome->pcs[i] == (uintptr_t)outcome->chain.frames[i]) {
            outcome->pcs[i]--;
            exact++;
        }
    assert_int_equal(exact, 1);
    assert_true(matches_chain(&outcome->chain, outcome->pcs, outcome->count));
}

static void run_chain_without_descriptors(void) {
    struct native_place place;
    native_describe((uintptr_t)run, &place);      /* as an earlier snapshot would */
    run(&(struct chain){.action = CHAIN_RETURN}); /* backtrace() loads a library at first */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    run_chain();
}

static void known_code_unwinds_when_descriptors_have_run_out(void **state) {
    (void)state;
    fault(CHAIN_BUILDS[1], (struct chain){.action = CHAIN_CALL_WILD}, run_chain_without_descriptors);
    assert_true(matches_chain(&outcome->chain, outcome->pcs + 1, outcome->count - 1));
}

static int open_unwinder(void **state) {
    (void)state;
    outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return outcome != MAP_FAILED && native_open(dlsym) ? 0 : -1;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_write_unwinds_in_every_shape),
        cmocka_unit_test(an_abort_unwinds),
        cmocka_unit_test(a_wild_call_shows_its_caller),
        cmocka_unit_test(a_smashed_return_address_ends_the_stack),
        cmocka_unit_test(an_overflowed_stack_unwinds),
        cmocka_unit_test(a_fault_inside_a_handler_unwinds_through_it),
        cmocka_unit_test(known_code_unwinds_when_descriptors_have_run_out),
    };
    return cmocka_run_group_tests(tests, open_unwinder, NULL);
}
