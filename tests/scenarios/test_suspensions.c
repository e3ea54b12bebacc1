/* Time in which a job did not run is no wait, and a rank that is stopped alone is at fault, dead or alive. */
#include "decoder/diagnosis/standstill.h"
#include "tests/scenarios/made_up_job.h"

#include <signal.h>

enum { ALL = FIRST_RANKS(3), OTHERS = ALL & ~RANK(1) };

static const struct expected absent = {CODE_RANK_ABSENT, "elsewhere", RANK(1)};
static const struct expected stopped = {CODE_RANK_ABSENT, "stopped", RANK(1)};

static double now(void) {
    return (double)job_time_ns() / SECOND;
}

/* From 2 s to 3 s. */
static void start_waiting(void) {
    start_job(ALL);
    wait_in_all_reduce(OTHERS, WORLD);
    at(3);
}

static void expect_hang_of(const struct verdict *verdict, int seconds) {
    EXPECT(verdict, STATE_HUNG, absent);
    assert_in_range(verdict->findings[0]->waited_ns, seconds * SECOND - SECOND / 2,
                    seconds * SECOND + SECOND / 2);
}

/* ---- The whole job ---- */

TEST(test_a_suspension_is_no_wait) {
    start_waiting();
    suspend(ALL, 100);
    EXPECT_NOTHING(verdict_at(111), STATE_RUNNING);
}

TEST(test_a_hang_across_a_suspension_has_its_true_length) {
    start_waiting();
    suspend(ALL, 100);
    expect_hang_of(verdict_at(114), 12);
}

TEST(test_a_hang_before_a_suspension_stands) {
    start_waiting();
    at(22);
    suspend(ALL, 100);
    expect_hang_of(verdict_at(123), 21);
}

TEST(test_an_earlier_suspension_shortens_no_hang) {
    start_job(ALL);
    suspend(ALL, 100);
    wait_in_all_reduce(OTHERS, WORLD);
    expect_hang_of(verdict_at(114), 12);
}

static const struct verdict *after_many_suspensions(int count, double running_seconds) {
    start_waiting();
    for (int i = 0; i < count; i++) {
        suspend(ALL, 30);
        at(now() + running_seconds / count);
    }
    return verdict_at(now() + 0.1);
}

TEST(test_suspensions_add_up_even_beyond_those_that_are_kept) {
    EXPECT_NOTHING(after_many_suspensions(5, 8), STATE_RUNNING);
    expect_hang_of(after_many_suspensions(5, 20), 21);
    EXPECT_NOTHING(after_many_suspensions(3 * KEPT_SUSPENSIONS, 8), STATE_RUNNING);
    EXPECT(after_many_suspensions(3 * KEPT_SUSPENSIONS, 100), STATE_HUNG, absent);
}

TEST(test_a_record_may_come_before_the_first_heartbeat) {
    start_waiting();
    stop_beating(ALL);
    at(103);
    resume(RANK(0), 100);
    record_aside(RANK(2), KIND_SET_DEVICE, FIELDS(gpu, 2), NULL);
    EXPECT_NOTHING(verdict_at(103.1), STATE_RUNNING);
}

TEST(test_hosts_need_not_resume_together) {
    start_job_on_two_hosts(ALL, RANK(1));
    wait_in_all_reduce(OTHERS, WORLD);
    at(3);
    stop_beating(RANK(1));
    suspend(OTHERS, 100);
    EXPECT_NOTHING(verdict_at(108), STATE_RUNNING);
}

TEST(test_a_job_that_is_cancelled_while_suspended_has_not_hung) {
    start_waiting();
    stop_beating(ALL);
    at(103);
    die_of(ALL, SIGTERM);
    EXPECT(verdict_at(104), STATE_FAILED, {CODE_RANK_KILLED, "job-wide", NOBODY});
}

/* Ranks 0 and 2 abort their communicator, as a watchdog does, and exit. */
static const struct verdict *after_timeouts(void) {
    record_aside(OTHERS, KIND_ABORT, FIELDS(comm_call, .comm = WORLD), NULL);
    exit_with(OTHERS, 1);
    return verdict_at(now() + 1);
}

TEST(test_a_timeout_that_the_suspension_brings_has_no_suspect) {
    start_waiting();
    at(4);
    suspend(ALL, 100);
    EXPECT(after_timeouts(), STATE_FAILED, {CODE_RANK_EXITED, "suspended", NOBODY, LIKELY});

    start_waiting();
    at(20);
    suspend(ALL, 100);
    expect_hang_of(after_timeouts(), 18);

    start_waiting();
    crash(RANK(1));
    at(4);
    suspend(OTHERS, 100);
    EXPECT(after_timeouts(), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)});
}

/* The others have long waited for a rank that writes a checkpoint. */
TEST(test_a_suspension_is_no_sign_that_work_has_stopped) {
    for (int seconds = 1; seconds <= 11; seconds += 10) {
        start_waiting();
        at(30);
        record_aside(RANK(1), KIND_BUSY, FIELDS(busy, FIRST_PID + 1, BUSY_WRITING), NULL);
        suspend(ALL, 100);
        assert_int_equal(standstill_of(verdict_at(130 + seconds)).is_proved, seconds > 10);
    }
}

/* Its next call may be recorded before the suspension, or after. */
TEST(test_a_suspension_makes_no_rank_slow) {
    start_job(ALL);
    at(103);
    resume(OTHERS, 100);
    step(ALL, WORLD);
    resume(RANK(1), 100);
    const struct verdict *verdict = verdict_at(104);
    FOR_EACH (rank, verdict->run->ranks)
        assert_in_range(arrlast(rank->process->ops).timing.own_ns, SECOND, 3 * SECOND);
}

/* ---- One rank ---- */

static void see_stopped(double seconds, bool has_ended) {
    record_aside(RANK(0), KIND_SEEN_STOPPED,
                 FIELDS(stopped, FIRST_PID + 1, FIRST_PID + 1, (int64_t)(seconds * 1000), has_ended), NULL);
}

/* At 2 s, as rank 0 sees at 4 s. */
static void stop_one(void) {
    start_job(ALL);
    stop_beating(RANK(1));
    wait_in_all_reduce(OTHERS, WORLD);
    at(4);
    see_stopped(0, false);
}

TEST(test_a_rank_that_is_stopped_alone_is_at_fault) {
    stop_one();
    const struct verdict *verdict = verdict_at(30);
    EXPECT(verdict, STATE_HUNG, stopped);
    assert_true(standstill_of(verdict).is_proved);
}

TEST(test_it_is_still_called_stopped_once_it_is_killed) {
    stop_one();
    at(30);
    collect(RANK(1), SIGKILL);
    see_stopped(26, true);
    EXPECT(verdict_at(60), STATE_HUNG, stopped);
}

TEST(test_it_is_still_called_stopped_if_it_wakes_only_to_die) {
    stop_one();
    at(30);
    die_of(ALL, SIGTERM);
    EXPECT(verdict_at(31), STATE_HUNG, stopped);
}

TEST(test_a_rank_that_was_dead_before_the_job_hung_is_called_killed) {
    stop_one();
    at(5);
    collect(RANK(1), SIGKILL);
    see_stopped(1, true);
    EXPECT(verdict_at(60), STATE_FAILED, {CODE_RANK_KILLED, "signal", RANK(1)});
}

TEST(test_a_rank_that_has_resumed_is_not_stopped_and_gets_time_to_arrive) {
    stop_one();
    at(30);
    resume(RANK(1), 28);
    const struct verdict *verdict = verdict_at(31);
    expect_hang_of(verdict, 29);
    assert_false(standstill_of(verdict).is_proved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_suspension_is_no_wait),
        cmocka_unit_test(test_a_hang_across_a_suspension_has_its_true_length),
        cmocka_unit_test(test_a_hang_before_a_suspension_stands),
        cmocka_unit_test(test_an_earlier_suspension_shortens_no_hang),
        cmocka_unit_test(test_suspensions_add_up_even_beyond_those_that_are_kept),
        cmocka_unit_test(test_a_record_may_come_before_the_first_heartbeat),
        cmocka_unit_test(test_hosts_need_not_resume_together),
        cmocka_unit_test(test_a_job_that_is_cancelled_while_suspended_has_not_hung),
        cmocka_unit_test(test_a_timeout_that_the_suspension_brings_has_no_suspect),
        cmocka_unit_test(test_a_suspension_is_no_sign_that_work_has_stopped),
        cmocka_unit_test(test_a_suspension_makes_no_rank_slow),
        cmocka_unit_test(test_a_rank_that_is_stopped_alone_is_at_fault),
        cmocka_unit_test(test_it_is_still_called_stopped_once_it_is_killed),
        cmocka_unit_test(test_it_is_still_called_stopped_if_it_wakes_only_to_die),
        cmocka_unit_test(test_a_rank_that_was_dead_before_the_job_hung_is_called_killed),
        cmocka_unit_test(test_a_rank_that_has_resumed_is_not_stopped_and_gets_time_to_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
