#include "common/hash.h"
#include "decoder/base/pool.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_table_agrees_with_an_array(void **state __attribute__((unused))) {
    enum { KEYS = 500 };
    struct table table = {0};
    uint64_t values[KEYS] = {0}, random = 1;
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < KEYS; i++) {
            random = hash_mix(random, 1);
            uint64_t key = (random >> 8) % (1 + round * KEYS / 200);
            table_set(&table, key * 48, values[key] = random >> 40 & 1 ? random | 1 : 0);
        }
        size_t count = 0;
        for (uint64_t key = 0; key < KEYS; key++) {
            assert_int_equal(table_number(&table, key * 48), values[key]);
            count += values[key] != 0;
        }
        assert_int_equal(table.count, count);
    }
}

static void test_pool_keeps_one_copy(void **state __attribute__((unused))) {
    static char large[100000] = "large";
    struct pool pool = {0};
    const char *first = pool_text(&pool, "eth0");
    assert_memory_equal(pool_bytes(&pool, large, sizeof large), large, sizeof large);
    assert_string_equal(pool_text(&pool, "eth1"), "eth1");
    assert_ptr_equal(pool_text(&pool, "eth0"), first);
    assert_string_equal(first, "eth0");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_table_agrees_with_an_array),
                                       cmocka_unit_test(test_pool_keeps_one_copy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
