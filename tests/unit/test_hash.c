#include "common/hash.h"
#include "decoder/base/memory.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Keys are made of such pairs: a group's size and its name, a kind and a device. */
static void test_small_pairs_do_not_collide(void **state __attribute__((unused))) {
    enum { SIDE = 256 };
    struct {
        uint64_t key;
        bool value;
    } *seen = NULL;
    for (uint64_t a = 0; a < SIDE; a++)
        for (uint64_t b = 0; b < SIDE; b++)
            hmput(seen, hash_mix(a, b), true);
    assert_int_equal(hmlen(seen), SIDE * SIDE);
    assert_int_not_equal(hash_text(3, "0"), hash_text(2, "1"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_small_pairs_do_not_collide)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
