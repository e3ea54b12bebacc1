/* Stacks of blocked threads, against what glibc's backtrace() saw just before they blocked. */
#include "preload/unwind/unwind.h"
#include "tests/native/sleeper.h"

#include <dlfcn.h>

static void check(const char *build, enum chain_shape shape, enum chain_action action) {
    struct sleeper sleeper;
    sleeper_start(&sleeper, build, shape, action);
    bool whole = sleeper_unwinds(&sleeper);
    sleeper_wake(&sleeper);
    sleeper_join(&sleeper);
    if (!whole)
        fail_msg("%s, shape %d, action %d", build, shape, action);
}

static void every_system_call_unwinds_uninterrupted(void **state) {
    (void)state;
    for (int build = 0; build < BUILDS; build++)
        for (enum chain_action action = CHAIN_NANOSLEEP; action <= CHAIN_FUTEX; action++)
            check(CHAIN_BUILDS[build], SHAPE_DIRECT, action);
}

static void every_shape_of_frame_unwinds(void **state) {
    (void)state;
    for (int build = 0; build < BUILDS; build++)
        for (enum chain_shape shape = SHAPE_DIRECT; shape <= SHAPE_REALIGNED; shape++)
            check(CHAIN_BUILDS[build], shape, CHAIN_READ);
}

static void a_frame_without_proof_ends_the_stack(void **state) {
    struct sleeper sleeper;
    uintptr_t pcs[CHAIN_FRAMES];
    (void)state;
    sleeper_start(&sleeper, CHAIN_BUILDS[1], SHAPE_ALLOCA_INDIRECT, CHAIN_FUTEX);
    size_t count = native_unwind_sleeper(sleeper.sp, sleeper.pc, pcs, CHAIN_FRAMES);
    assert_int_equal(count, HAS_FRAME_RECORDS ? 1 : 2);
    assert_string_equal(exported_name(pcs[count - 1]), HAS_FRAME_RECORDS ? "syscall" : "chain_variable");
    sleeper_wake(&sleeper);
    sleeper_join(&sleeper);
}

static void the_capacity_is_kept(void **state) {
    struct sleeper sleeper;
    uintptr_t pcs[4] = {0};
    (void)state;
    sleeper_start(&sleeper, CHAIN_BUILDS[0], SHAPE_DIRECT, CHAIN_READ);
    assert_int_equal(native_unwind_sleeper(sleeper.sp, sleeper.pc, pcs, 0), 0);
    assert_int_equal(pcs[0], 0);
    assert_int_equal(native_unwind_sleeper(sleeper.sp, sleeper.pc, pcs, 3), 3);
    assert_int_equal(pcs[3], 0);
    sleeper_wake(&sleeper);
    sleeper_join(&sleeper);
}

static void nonsense_gives_one_frame(void **state) {
    struct sleeper sleeper;
    uintptr_t pcs[CHAIN_FRAMES], stack[64];
    (void)state;
    sleeper_start(&sleeper, CHAIN_BUILDS[0], SHAPE_DIRECT, CHAIN_READ);
    for (size_t i = 0; i < COUNT(stack); i++)
        stack[i] = sleeper.pc; /* code, but no return address */
    const uintptr_t positions[][2] = {{0, 0},
                                      {0, sleeper.pc},
                                      {UINTPTR_MAX, sleeper.pc},
                                      {UINTPTR_MAX, UINTPTR_MAX},
                                      {(uintptr_t)stack, sleeper.pc}};
    for (size_t i = 0; i < COUNT(positions); i++) {
        assert_int_equal(native_unwind_sleeper(positions[i][0], positions[i][1], pcs, CHAIN_FRAMES), 1);
        assert_int_equal(pcs[0], positions[i][1]);
    }
    sleeper_wake(&sleeper);
    sleeper_join(&sleeper);
}

/* More threads than glibc keeps stacks for, so that some stacks are unmapped. */
static void threads_may_wake_and_exit_meanwhile(void **state) {
    static struct sleeper sleepers[16];
    uintptr_t pcs[CHAIN_FRAMES];
    (void)state;
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i < COUNT(sleepers); i++)
            sleeper_start(&sleepers[i], CHAIN_BUILDS[i % BUILDS], SHAPE_DIRECT, CHAIN_READ);
        for (struct sleeper *each = sleepers; each < sleepers + COUNT(sleepers); each++) {
            assert_true(sleeper_unwinds(each));
            sleeper_wake(each);
            assert_in_range(native_unwind_sleeper(each->sp, each->pc, pcs, CHAIN_FRAMES), 1, CHAIN_FRAMES);
            sleeper_join(each);
        }
        for (struct sleeper *each = sleepers; each < sleepers + COUNT(sleepers); each++) {
            assert_in_range(native_unwind_sleeper(each->sp, each->pc, pcs, CHAIN_FRAMES), 1, CHAIN_FRAMES);
            assert_int_equal(pcs[0], each->pc);
        }
    }
}

static int open_unwinder(void **state) {
    (void)state;
    return native_open(dlsym) ? 0 : -1;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_system_call_unwinds_uninterrupted),
        cmocka_unit_test(every_shape_of_frame_unwinds),
        cmocka_unit_test(a_frame_without_proof_ends_the_stack),
        cmocka_unit_test(the_capacity_is_kept),
        cmocka_unit_test(nonsense_gives_one_frame),
        cmocka_unit_test(threads_may_wake_and_exit_meanwhile),
    };
    return cmocka_run_group_tests(tests, open_unwinder, NULL);
}
