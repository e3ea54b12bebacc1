/* The stacks that `attach` finds without stopping a thread. A process cannot ptrace itself, so none is
 * stopped. */
#include "decoder/import/attach/modules.h"
#include "decoder/import/attach/unwind.h"
#include "tests/native/sleeper.h"

#include <elfutils/libdwfl.h>
#include <unistd.h>

/* Returns whether the stack was whole. One that is not must end in the function that sleeps. */
static bool unwinds(const char *build, enum chain_shape shape) {
    struct sleeper sleeper;
    struct target target = {.pid = getpid(), .indexes = &(struct table){0}};
    sleeper_start(&sleeper, build, shape, CHAIN_READ);
    modules_open(&target);
    uintptr_t *pcs = unwind_addresses(&target, sleeper.id);
    bool is_whole = matches_chain(&sleeper.chain, pcs, arrlenu(pcs));
    if (!is_whole)
        assert_string_equal(exported_name(arrlast(pcs)), exported_name((uintptr_t)sleeper.chain.frames[0]));
    dwfl_end(target.modules);
    sleeper_wake(&sleeper);
    sleeper_join(&sleeper);
    return is_whole;
}

static void frames_of_a_fixed_size_unwind_and_others_are_not_guessed(void **state) {
    (void)state;
    for (int build = 0; build < BUILDS; build++)
        for (enum chain_shape shape = SHAPE_DIRECT; shape <= SHAPE_ALLOCA_INDIRECT; shape++)
            if (!unwinds(CHAIN_BUILDS[build], shape) && shape < SHAPE_ALLOCA)
                fail_msg("%s, shape %d", CHAIN_BUILDS[build], shape);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_of_a_fixed_size_unwind_and_others_are_not_guessed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
