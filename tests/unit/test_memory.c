#include "decoder/base/parallel.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>

#include <cmocka.h>
#include <malloc.h>

enum { SLOTS = 1000, TASKS = 200000, BLOCK_BYTES = 4000, SLACK_BYTES = 2 << 20 };

static void *_Atomic slots[SLOTS];

/* The block that it takes out was mostly made by another thread. */
static void replace_block(void *context __attribute__((unused)), int worker, size_t index) {
    void *old = atomic_exchange(&slots[index % SLOTS], allocate(1, BLOCK_BYTES));
    release(old && index % 2 ? reallocate(old, (size_t)BLOCK_BYTES * (2 + worker)) : old);
}

static void test_threads_release_each_others_blocks(void **state __attribute__((unused))) {
    struct arena *arena = arena_open();
    parallel_each("replacing", TASKS, replace_block, NULL);
    assert_in_range(memory_in_use(), SLOTS * BLOCK_BYTES, SLOTS * BLOCK_BYTES + SLACK_BYTES);
    size_t before = mallinfo2().uordblks;
    arena_close(arena);
    assert_in_range(memory_in_use(), 0, SLACK_BYTES);
    if (before) /* a sanitizer's allocator does not count, but reports leaks itself */
        assert_true(before - mallinfo2().uordblks >= (size_t)SLOTS * BLOCK_BYTES);
}

static void test_a_block_stays_in_its_arena(void **state __attribute__((unused))) {
    enum { LARGE = 8 * SLACK_BYTES };
    struct arena *outer = arena_open();
    char *kept = duplicate("kept", 5);
    struct arena *inner = arena_open();
    kept = reallocate(kept, LARGE);
    allocate(1, LARGE);
    arena_close(inner);
    assert_string_equal(kept, "kept");
    assert_in_range(memory_in_use(), LARGE, LARGE + SLACK_BYTES);
    allocate(1, LARGE);
    arena_close(outer);
    assert_in_range(memory_in_use(), 0, SLACK_BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_threads_release_each_others_blocks),
                                       cmocka_unit_test(test_a_block_stays_in_its_arena)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
