/* What is left of something that has ended: ids of earlier communicators, and waits of ranks that are gone.
 */

#include "decoder/rules/wait_ending.h"
#include "tests/scenarios/made_up_job.h"

#include <errno.h>
#include <signal.h>

enum { PAIR = FIRST_RANKS(2), TRIO = FIRST_RANKS(3), END = 100, SECOND_COMM = 2, OLD_PORT = 40000 };
enum { WORLDS_KEY = 500 + WORLD, OLD_KEY = 77, SYSTEM_ERROR = 2 };

static void begin_with_id(unsigned rank, int comm, int64_t key, int index) {
    record(rank, KIND_COMM,
           FIELDS(comm, .comm = comm, .key = key, .origin = ORIGIN_ID, .rank = index, .size = 2,
                  .device = index),
           NULL);
    record(rank, KIND_INIT_RANK, FIELDS(comm_call, .child = comm), NULL);
}

static void be_refused(unsigned rank) {
    record_aside(rank, KIND_CONNECTED, FIELDS(socket, .error = ECONNREFUSED, .port = OLD_PORT, .attempts = 1),
                 TEXTS("127.0.0.1"));
}

/* ---- Ids ---- */

TEST(test_the_id_of_an_earlier_run_joins_no_runs) {
    start_job(PAIR);
    exit_with(PAIR, 0);
    at(20);
    start_more_processes(RANK(2) | RANK(3));
    begin_with_id(RANK(3), WORLD, WORLDS_KEY, 1);
    begin_with_id(RANK(2), WORLD, OLD_KEY, 0);
    const struct verdict *verdict = verdict_at(END);
    EXPECT(verdict, STATE_FAILED, {CODE_STALE_ID, "earlier-run", RANK(1), LIKELY});
    assert_int_equal(arrlen(verdict->run->ranks), 2);
    assert_int_equal(verdict->run->ranks[0]->process->identity.pid, FIRST_PID + 2);
}

TEST(test_an_id_that_is_used_twice) {
    start_job(PAIR);
    begin_joining(RANK(0), SECOND_COMM, PAIR);
    begin_with_id(RANK(1), SECOND_COMM, WORLDS_KEY, 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_STALE_ID, "used-twice", RANK(1), LIKELY});
}

TEST(test_a_stale_id_that_was_got_over) {
    start_job(PAIR);
    begin_with_id(RANK(1), SECOND_COMM, WORLDS_KEY, 1);
    call_returns(RANK(1), SYSTEM_ERROR);
    join(PAIR, SECOND_COMM + 1);
    step(PAIR, SECOND_COMM + 1);
    exit_with(PAIR, 0);
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_an_id_that_no_traced_process_made) {
    start_processes(PAIR);
    begin_joining(RANK(0), WORLD, PAIR);
    begin_with_id(RANK(1), WORLD, OLD_KEY, 1);
    be_refused(RANK(1));
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_STALE_ID, "unknown-origin", RANK(1), LIKELY});
}

TEST(test_the_id_of_a_maker_that_crashed_is_the_right_one) {
    start_processes(RANK(0));
    begin_joining(RANK(0), WORLD, PAIR);
    crash(RANK(0));
    at(5);
    start_more_processes(RANK(1));
    begin_joining(RANK(1), WORLD, PAIR);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(0)});
}

/* ---- Waits ---- */

static const struct wait *wait_of(const struct verdict *verdict, int rank) {
    assert_non_null(verdict->rows[rank].waiting.wait);
    return verdict->rows[rank].waiting.wait;
}

static bool is_shown_waiting(const struct verdict *verdict, int rank) {
    return wait_verb(&verdict->analysis->graph, wait_of(verdict, rank)) == still_waiting;
}

static void hang_on_rank_2(void) {
    start_job(TRIO);
    wait_in_all_reduce(PAIR, WORLD);
    fall_asleep(RANK(2));
    at(50);
}

TEST(test_a_rank_that_timed_out_has_ended_in_its_wait) {
    hang_on_rank_2();
    call_returns(RANK(0), SYSTEM_ERROR);
    exit_with(RANK(0), 1);
    const struct verdict *verdict = verdict_at(END);
    assert_false(is_shown_waiting(verdict, 0));
    assert_false(wait_was_left(wait_of(verdict, 0)));
    assert_true(is_shown_waiting(verdict, 1));
}

TEST(test_a_rank_that_exited_well_has_left_its_wait) {
    hang_on_rank_2();
    exit_with(RANK(0), 0);
    const struct verdict *verdict = verdict_at(END);
    assert_false(is_shown_waiting(verdict, 0));
    assert_true(wait_was_left(wait_of(verdict, 0)));
}

TEST(test_only_a_rank_killed_with_the_job_is_shown_as_it_stood) {
    hang_on_rank_2();
    vanish(RANK(0));
    collect(RANK(0), SIGKILL);
    at(80);
    vanish(RANK(1) | RANK(2));
    collect(RANK(1) | RANK(2), SIGKILL);
    const struct verdict *verdict = verdict_at(END);
    assert_false(is_shown_waiting(verdict, 0));
    assert_true(is_shown_waiting(verdict, 1));
    assert_false(wait_was_left(wait_of(verdict, 0)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_id_of_an_earlier_run_joins_no_runs),
        cmocka_unit_test(test_an_id_that_is_used_twice),
        cmocka_unit_test(test_a_stale_id_that_was_got_over),
        cmocka_unit_test(test_an_id_that_no_traced_process_made),
        cmocka_unit_test(test_the_id_of_a_maker_that_crashed_is_the_right_one),
        cmocka_unit_test(test_a_rank_that_timed_out_has_ended_in_its_wait),
        cmocka_unit_test(test_a_rank_that_exited_well_has_left_its_wait),
        cmocka_unit_test(test_only_a_rank_killed_with_the_job_is_shown_as_it_stood),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
