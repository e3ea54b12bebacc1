/* RAS's answers in text, which NCCL 2.24 to 2.28.3 give. The job tests cover JSON. */
#include "decoder/import/attach/ras.h"

#include <setjmp.h>

#include <cmocka.h>

static void each_list_has_its_own_foremost_count(__attribute__((unused)) void **state) {
    char answer[] =
        "#0-0 (00000000000000ab) MISMATCH\n"
        "  Communicator ranks have different Broadcast operation counts\n"
        "  7 ranks have launched up to operation 2\n"
        "  Rank 5 has not launched any operations -- GPU 1 managed by process 55 on node 10.0.0.2\n"
        "  Communicator ranks have different AllReduce operation counts\n"
        "  6 ranks have launched up to operation 30\n"
        "  2 ranks have launched up to operation 31\n"
        "  Rank 0 -- GPU 0 managed by process 50 on node 10.0.0.1\n"
        "  Rank 1 -- GPU 1 managed by process 51 on node 10.0.0.1\n";
    struct ras_member *members = ras_parse(answer);
    assert_int_equal(arrlen(members), 3);
    assert_memory_equal(&members[0].fields, (&(struct ras_member_fields){0xab, 5, 8, 0, 2, RAS_ANSWERS, 55}),
                        sizeof members->fields);
    assert_string_equal(members[0].operation, "Broadcast");
    assert_string_equal(members[0].host, "10.0.0.2");
    assert_memory_equal(&members[2].fields, (&(struct ras_member_fields){0xab, 1, 8, 31, 0, RAS_ANSWERS, 51}),
                        sizeof members->fields);
}

static void missing_ranks_are_listed_and_other_states_are_not(__attribute__((unused)) void **state) {
    char answer[] = "#0-0 (00000000000000ab) INCOMPLETE\n"
                    "  Missing communicator data from 1 rank\n"
                    "  Rank 2 -- GPU 2 managed by process 52 on node 10.0.0.1\n"
                    "\n"
                    "#0-0 (00000000000000ab) MISMATCH\n"
                    "  Communicator ranks have different status\n"
                    "  Rank 3 has status ABORT -- GPU 3 managed by process 53 on node 10.0.0.1\n";
    struct ras_member *members = ras_parse(answer);
    assert_int_equal(arrlen(members), 1);
    assert_int_equal(members->fields.state, RAS_MISSING);
    assert_int_equal(members->fields.pid, 52);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_list_has_its_own_foremost_count),
                                       cmocka_unit_test(missing_ranks_are_listed_and_other_states_are_not)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
