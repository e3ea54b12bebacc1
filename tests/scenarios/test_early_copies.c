/* The traces of ranks 0 and 1 are copied from their host before those of ranks 2 and 3. */
#include "decoder/diagnosis/standstill.h"
#include "tests/scenarios/made_up_job.h"

#include <signal.h>

enum { ALL = FIRST_RANKS(4), EARLY = FIRST_RANKS(2), LATE = ALL & ~EARLY, PAIR = 2, OTHER_PAIR = 3 };

static const struct expected absent = {CODE_RANK_ABSENT, "elsewhere", RANK(3)};

/* Each test runs with a plain copy, and with a pack, which says that the processes still ran. */
static uint32_t flags;

static void copy_at(double seconds) {
    at(seconds);
    copy_traces(EARLY, flags);
}

static void step_until(int seconds) {
    for (int64_t next = job_time_ns() / SECOND + 1; next <= seconds; next++) {
        at((double)next);
        step(ALL, WORLD);
    }
}

static void hang_on(int culprit) {
    wait_in_all_reduce(ALL & ~RANK(culprit), WORLD);
}

static void copy_and_go_on(void) {
    start_job_on_two_hosts(ALL, EARLY);
    wait_in_all_reduce(ALL, WORLD);
    copy_at(2.5);
    call_returns(ALL, 0);
    step_until(10);
}

TEST(test_a_healthy_job_has_no_finding) {
    copy_and_go_on();
    const struct verdict *verdict = verdict_at(11);
    EXPECT_NOTHING(verdict, STATE_RUNNING);
    assert_int_equal(arrlen(verdict->coverage.blind_spots), 1);

    copy_and_go_on();
    exit_with(ALL, 0);
    EXPECT_NOTHING(verdict_at(100), STATE_UNKNOWN);
}

TEST(test_a_wait_for_a_rank_of_the_same_host_is_not_taken_to_last) {
    start_job_on_two_hosts(ALL, EARLY);
    join(EARLY, PAIR);
    wait_in_all_reduce(RANK(0), PAIR);
    copy_at(4);
    EXPECT_NOTHING(verdict_at(100), STATE_RUNNING);
}

TEST(test_a_slow_step_that_ended_after_the_copy_is_no_hang) {
    start_job_on_two_hosts(ALL, EARLY);
    hang_on(1);
    copy_at(20);
    wait_in_all_reduce(RANK(1), WORLD);
    call_returns(ALL, 0);
    step_until(30);
    EXPECT_NOTHING(verdict_at(31), STATE_RUNNING);
}

TEST(test_a_copy_from_before_the_hang) {
    copy_and_go_on();
    hang_on(3);
    EXPECT(verdict_at(30), STATE_HUNG, absent);
}

TEST(test_a_copy_from_just_before_the_hang) {
    start_job_on_two_hosts(ALL, EARLY);
    copy_at(2.1);
    hang_on(3);
    EXPECT(verdict_at(30), STATE_HUNG, absent);
}

TEST(test_a_chain_of_waits_is_followed_through_the_copy) {
    static const double times[] = {2.1, 5, 20};
    for (size_t i = 0; i < COUNT(times); i++) {
        start_job_on_two_hosts(ALL, EARLY);
        join(RANK(0) | RANK(3), PAIR);
        join(RANK(0) | RANK(2), OTHER_PAIR);
        wait_in_all_reduce(RANK(0), PAIR);
        wait_in_all_reduce(RANK(2), OTHER_PAIR);
        copy_at(times[i]);
        const struct verdict *verdict = verdict_at(30);
        assert_int_equal(arrlen(verdict->findings), 1);
        assert_int_equal(rank_set(verdict->findings[0]->suspects), RANK(3));
    }
}

TEST(test_a_hang_is_likely_if_only_the_copy_waits) {
    start_job_on_two_hosts(ALL, EARLY);
    join(RANK(0) | RANK(3), PAIR);
    wait_in_all_reduce(RANK(0), PAIR);
    copy_at(4);
    EXPECT(verdict_at(30), STATE_HUNG, {CODE_RANK_ABSENT, "elsewhere", RANK(3), LIKELY});
}

TEST(test_a_deadlock_through_the_copy) {
    start_job_on_two_hosts(ALL, EARLY);
    join(RANK(0) | RANK(3), PAIR);
    join(RANK(0) | RANK(3), OTHER_PAIR);
    wait_in_all_reduce(RANK(0), PAIR);
    wait_in_all_reduce(RANK(3), OTHER_PAIR);
    copy_at(4);
    const struct verdict *verdict = verdict_at(30);
    assert_int_equal(arrlen(verdict->findings), 1);
    assert_int_equal(verdict->findings[0]->code, CODE_DEADLOCK);
}

TEST(test_a_later_crash_is_the_only_finding) {
    copy_and_go_on();
    crash(RANK(3));
    hang_on(3);
    const struct verdict *verdict = verdict_at(30);
    assert_int_equal(arrlen(verdict->findings), 1);
    assert_int_equal(verdict->findings[0]->code, CODE_CRASH);
}

TEST(test_a_later_cancellation_blames_nobody) {
    copy_and_go_on();
    die_of(ALL, SIGTERM);
    const struct verdict *verdict = verdict_at(100);
    assert_int_equal(arrlen(verdict->findings), 1);
    assert_int_equal(rank_set(verdict->findings[0]->suspects), NOBODY);
}

TEST(test_a_culprit_that_the_copy_does_not_show_is_only_possible) {
    copy_and_go_on();
    hang_on(1);
    const struct verdict *verdict = verdict_at(30);
    EXPECT(verdict, STATE_HUNG, {CODE_RANK_ABSENT, "ends-early", EARLY, POSSIBLE});
    assert_false(standstill_of(verdict).is_proved);
}

TEST(test_a_culprit_that_the_copy_shows) {
    start_job_on_two_hosts(ALL, EARLY);
    hang_on(1);
    copy_at(20);
    EXPECT(verdict_at(30), STATE_HUNG, {CODE_RANK_ABSENT, "elsewhere", RANK(1)});

    start_job_on_two_hosts(ALL, EARLY);
    hang_on(1);
    copy_at(5);
    EXPECT(verdict_at(30), STATE_HUNG,
           {flags ? CODE_RANK_ABSENT : CODE_RANK_SILENT, flags ? "ends-early" : "silent", RANK(1), LIKELY});
}

TEST(test_a_copy_may_end_within_a_creation) {
    start_job_on_two_hosts(ALL, EARLY);
    begin_joining(ALL, PAIR, ALL);
    copy_traces(EARLY, flags);
    call_returns(ALL, 0);
    record(RANK(2), KIND_COMM_STATE, FIELDS(comm_state, PAIR, COMM_READY, 2, 4, 2), NULL);
    exit_with(ALL, 0);
    assert_null(verdict_at(100)->findings);
}

TEST(test_the_culprit_may_owe_only_a_later_operation) {
    start_job_on_two_hosts(ALL, EARLY);
    join(RANK(0) | RANK(2), PAIR);
    copy_at(2.1);
    issue(RANK(0) | RANK(2), PAIR, OP_ALL_REDUCE, UNKNOWN, COUNT_OF_VALUES);
    record(RANK(2), KIND_EVENT_RECORD, FIELDS(event, 1, FIRST_STREAM + PAIR, 2), NULL);
    record(RANK(2), KIND_STREAM_WAIT, FIELDS(event, 1, FIRST_STREAM + WORLD, 2), NULL);
    hang_on(3);
    EXPECT(verdict_at(30), STATE_HUNG, absent);
}

TEST(test_a_pack_is_not_blamed_beside_a_lost_rank) {
    start_job_on_two_hosts(ALL, EARLY);
    copy_traces(EARLY, HEARTBEAT_COPIED);
    vanish(RANK(3));
    hang_on(3);
    EXPECT(verdict_at(30), STATE_HUNG, {CODE_RANK_SILENT, "silent", RANK(3), LIKELY});
}

/* Its last half second of records is lost with it. */
TEST(test_a_lost_host_is_named) {
    start_job_on_two_hosts(ALL, EARLY);
    copy_traces(EARLY, 0);
    at(2.5);
    step(ALL, WORLD);
    wait_in_all_reduce(LATE, WORLD);
    EXPECT(verdict_at(30), STATE_HUNG, {CODE_RANK_SILENT, "silent", EARLY, LIKELY});

    start_job_on_two_hosts(ALL, EARLY);
    wait_in_all_reduce(ALL, WORLD);
    at(6);
    vanish(EARLY);
    EXPECT(verdict_at(30), STATE_HUNG, {CODE_RANK_SILENT, "silent", EARLY, LIKELY});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_healthy_job_has_no_finding),
        cmocka_unit_test(test_a_wait_for_a_rank_of_the_same_host_is_not_taken_to_last),
        cmocka_unit_test(test_a_slow_step_that_ended_after_the_copy_is_no_hang),
        cmocka_unit_test(test_a_copy_from_before_the_hang),
        cmocka_unit_test(test_a_copy_from_just_before_the_hang),
        cmocka_unit_test(test_a_chain_of_waits_is_followed_through_the_copy),
        cmocka_unit_test(test_a_hang_is_likely_if_only_the_copy_waits),
        cmocka_unit_test(test_a_deadlock_through_the_copy),
        cmocka_unit_test(test_a_later_crash_is_the_only_finding),
        cmocka_unit_test(test_a_later_cancellation_blames_nobody),
        cmocka_unit_test(test_a_culprit_that_the_copy_does_not_show_is_only_possible),
        cmocka_unit_test(test_a_culprit_that_the_copy_shows),
        cmocka_unit_test(test_a_copy_may_end_within_a_creation),
        cmocka_unit_test(test_the_culprit_may_owe_only_a_later_operation),
        cmocka_unit_test(test_a_pack_is_not_blamed_beside_a_lost_rank),
        cmocka_unit_test(test_a_lost_host_is_named),
    };
    int failures = cmocka_run_group_tests_name("plain copies", tests, NULL, NULL);
    flags = HEARTBEAT_COPIED;
    return failures + cmocka_run_group_tests_name("packs", tests, NULL, NULL);
}
