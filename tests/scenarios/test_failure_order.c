/* Which of several deaths is the cause: rules/failure/causality.c and job_wide_kill.c. */
#include "tests/scenarios/made_up_job.h"

#include <signal.h>

enum { ALL = FIRST_RANKS(3), OTHERS = ALL & ~RANK(1), END = 100 };

static const struct expected whole_job = {CODE_RANK_KILLED, "job-wide", NOBODY};

/* ---- Disconnects ---- */

TEST(test_deaths_that_nothing_orders_are_reported_together) {
    start_job(ALL);
    crash(RANK(1));
    at(3);
    exit_with(OTHERS, 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)},
           {CODE_RANK_EXITED, "status", OTHERS});
}

TEST(test_an_exit_after_a_disconnect_follows_from_the_peers_death) {
    start_job(ALL);
    crash(RANK(1));
    at(3);
    lose_connection(OTHERS, 1);
    exit_with(OTHERS, 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)});
}

TEST(test_an_exit_long_after_a_disconnect_is_a_failure_of_its_own) {
    start_job(ALL);
    crash(RANK(1));
    at(3);
    lose_connection(OTHERS, 1);
    at(12.5);
    exit_with(RANK(0), 1);
    at(13.5);
    exit_with(RANK(2), 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)},
           {CODE_RANK_EXITED, "status", RANK(2)});
}

TEST(test_a_chain_of_disconnects_leads_to_its_start) {
    start_job(ALL);
    exit_with(RANK(2), 3);
    lose_connection(RANK(1), 2);
    exit_with(RANK(1), 1);
    lose_connection(RANK(0), 1);
    exit_with(RANK(0), 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_EXITED, "status", RANK(2)});
}

TEST(test_no_disconnect_explains_a_segfault) {
    start_job(FIRST_RANKS(2));
    exit_with(RANK(0), 1);
    lose_connection(RANK(1), 0);
    crash(RANK(1));
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)},
           {CODE_RANK_EXITED, "status", RANK(0)});
}

TEST(test_the_last_to_die_is_the_cause_if_it_hung_up_first) {
    start_job(ALL);
    lose_connection(OTHERS, 1);
    exit_with(OTHERS, 1);
    at(3);
    crash(RANK(1));
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)});
}

TEST(test_of_two_that_lost_each_other_the_later_to_notice_began_it) {
    start_job(FIRST_RANKS(2));
    lose_connection(RANK(0), 1);
    exit_with(RANK(0), 1);
    at(3);
    lose_connection(RANK(1), 0);
    exit_with(RANK(1), 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_EXITED, "status", RANK(1), LIKELY});
}

TEST(test_a_disconnect_shows_that_a_peer_vanished) {
    start_job(ALL);
    vanish(RANK(1));
    at(3);
    lose_connection(OTHERS, 1);
    exit_with(OTHERS, 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "vanished", RANK(1), LIKELY});
}

TEST(test_a_kill_after_the_disconnect_did_not_cause_it) {
    start_job(FIRST_RANKS(2));
    lose_connection(RANK(0), 1);
    exit_with(RANK(0), 1);
    at(3);
    die_of(RANK(1), SIGTERM);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_EXITED, "status", RANK(0)});
}

/* ---- Kills ---- */

TEST(test_kills_within_5_s_are_one_act) {
    start_job(ALL);
    die_of(RANK(1), SIGTERM);
    at(6.9);
    die_of(OTHERS, SIGTERM);
    EXPECT(verdict_at(END), STATE_FAILED, whole_job);
}

TEST(test_kills_beyond_5_s_follow_from_the_first) {
    start_job(ALL);
    die_of(RANK(1), SIGTERM);
    at(7.1);
    die_of(OTHERS, SIGTERM);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "signal", RANK(1)});
}

TEST(test_kills_by_another_signal_follow_from_the_first) {
    start_job(ALL);
    vanish(RANK(1));
    collect(RANK(1), SIGKILL);
    at(3);
    die_of(OTHERS, SIGTERM);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "signal", RANK(1)});
}

static void launcher_sends(unsigned ranks, int signal) {
    FOR_EACH (rank, numbers_in(ranks))
        record(LAUNCHER, KIND_KILL, FIELDS(kill, FIRST_PID + rank, signal), NULL);
    vanish(ranks);
    collect(ranks, signal);
}

TEST(test_kills_by_a_launcher_that_saw_a_death_follow_from_it) {
    start_job(ALL);
    vanish(RANK(1));
    collect(RANK(1), SIGTERM);
    launcher_sends(OTHERS, SIGTERM);
    exit_with(LAUNCHER, 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "signal", RANK(1)});
}

TEST(test_kills_after_a_crash_follow_from_it) {
    start_job(ALL);
    crash(RANK(1));
    die_of(OTHERS, SIGTERM);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)});
}

TEST(test_a_kill_before_a_crash_is_a_cause_too) {
    start_job(ALL);
    die_of(RANK(0), SIGTERM);
    at(3);
    crash(RANK(1));
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)},
           {CODE_RANK_KILLED, "signal", RANK(0)});
}

/* Only one's status is known, so one "died of" the signal, and the other "got" it. */
TEST(test_ranks_killed_at_once_are_blamed_alike_whoever_was_collected) {
    const unsigned both = FIRST_RANKS(2), collected[] = {NOBODY, RANK(0), RANK(1), both};
    for (size_t i = 0; i < COUNT(collected); i++) {
        start_job(ALL);
        die_of(both, SIGTERM);
        collect(collected[i], SIGTERM);
        const struct verdict *verdict = verdict_at(END);
        EXPECT(verdict, STATE_FAILED, {CODE_RANK_KILLED, "signal", both});
        assert_non_null(strstr(verdict->findings[0]->text.summary, "ranks 0-1"));

        start_job(both);
        die_of(both, SIGTERM);
        collect(collected[i], SIGTERM);
        EXPECT(verdict_at(END), STATE_FAILED, whole_job);
    }
}

/* Rank 1 sleeps and the others wait for it, from 2 s on. The stall time is over at 12 s. */
static const struct verdict *verdict_on_kill_at(double seconds) {
    start_job(ALL);
    wait_in_all_reduce(OTHERS, WORLD);
    fall_asleep(RANK(1));
    at(seconds);
    die_of(ALL, SIGTERM);
    return verdict_at(END);
}

TEST(test_a_kill_after_a_hang_is_no_finding) {
    EXPECT(verdict_on_kill_at(12.5), STATE_HUNG, {CODE_RANK_ABSENT, "elsewhere", RANK(1)});
    EXPECT(verdict_on_kill_at(11.5), STATE_FAILED, whole_job);
}

/* ---- Requests to end, and ranks that vanish beside them ---- */

/* Their handler turns SIGTERM into an exit. */
static void heed_request(unsigned ranks, int status) {
    record_aside(ranks, KIND_SIGNAL_RECEIVED, FIELDS(kill, .pid = OUTSIDERS_PID, .number = SIGTERM), NULL);
    exit_with(ranks, status);
}

TEST(test_what_a_handler_makes_of_a_signal_to_all_is_no_fault) {
    start_job(ALL);
    wait_in_all_reduce(OTHERS, WORLD);
    heed_request(RANK(2), 1);
    heed_request(RANK(1), 0);
    heed_request(RANK(0), 143);
    EXPECT(verdict_at(END), STATE_FAILED, whole_job);
}

static const struct verdict *verdict_on_vanishing(bool is_awaited, double seconds_before) {
    start_job(ALL);
    if (is_awaited)
        wait_in_all_reduce(OTHERS, WORLD);
    at(3);
    vanish(RANK(1));
    at(3 + seconds_before);
    heed_request(OTHERS, 1);
    return verdict_at(END);
}

TEST(test_a_rank_that_vanished_before_the_kills_is_their_cause) {
    EXPECT(verdict_on_vanishing(true, 3.5), STATE_FAILED, {CODE_RANK_KILLED, "vanished", RANK(1), LIKELY});
}

TEST(test_if_nobody_waited_for_it_it_is_only_possibly_their_cause) {
    EXPECT(verdict_on_vanishing(false, 3.5), STATE_FAILED, {CODE_RANK_KILLED, "vanished", RANK(1), POSSIBLE});
}

TEST(test_a_rank_that_vanished_amid_the_kills_is_possibly_their_cause) {
    EXPECT(verdict_on_vanishing(true, 1), STATE_FAILED, {CODE_RANK_KILLED, "vanished", RANK(1), POSSIBLE});
}

TEST(test_if_most_vanished_the_one_with_a_handler_is_possibly_the_cause) {
    start_job(ALL);
    vanish(OTHERS);
    heed_request(RANK(1), 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "signal", RANK(1), POSSIBLE});
}

TEST(test_a_rank_that_the_others_outlived_was_singled_out) {
    start_job(ALL);
    heed_request(RANK(1), 1);
    at(8);
    vanish(OTHERS);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "signal", RANK(1)});
}

/* ---- Ray, which ends its workers in its own ways ---- */

static void ray_ends_by_thread(unsigned ranks) {
    exit_with(ranks, 1);
}

static void ray_ends_by_sigkill(unsigned ranks) {
    record_aside(ranks, KIND_SIGNAL_RECEIVED, FIELDS(kill, .pid = LAUNCHER_PID, .number = SIGTERM), NULL);
    vanish(ranks);
}

static void (*const ray_ways[])(unsigned ranks) = {ray_ends_by_thread, ray_ends_by_sigkill};

/* The others wait for rank 1. */
static void start_ray_job(void) {
    start_job(ALL);
    set_variable(ALL, "RAY_JOB_ID", "01000000");
    wait_in_all_reduce(OTHERS, WORLD);
    at(3);
}

TEST(test_no_rank_is_blamed_when_ray_ends_all) {
    for (size_t way = 0; way < COUNT(ray_ways); way++) {
        start_ray_job();
        ray_ways[way](ALL);
        EXPECT(verdict_at(END), STATE_FAILED, whole_job);
    }
}

TEST(test_a_rank_that_vanished_before_or_as_ray_ended_the_others) {
    static const struct {
        double seconds_before;
        enum certainty certainty;
    } rows[] = {{3.5, LIKELY}, {0, POSSIBLE}};
    for (size_t way = 0; way < COUNT(ray_ways); way++)
        for (size_t i = 0; i < COUNT(rows); i++) {
            start_ray_job();
            vanish(RANK(1));
            at(3 + rows[i].seconds_before);
            ray_ways[way](OTHERS);
            EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "vanished", RANK(1), rows[i].certainty});
        }
}

TEST(test_a_rank_that_ray_ended_long_before_the_others_was_singled_out) {
    start_ray_job();
    ray_ends_by_thread(RANK(0));
    at(9.5);
    vanish(RANK(1) | RANK(2));
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "launcher", RANK(0)});
}

TEST(test_a_hang_stays_one_however_ray_ends_it) {
    void (*const ways[])(unsigned ranks) = {ray_ends_by_thread, ray_ends_by_sigkill, vanish};
    for (size_t way = 0; way < COUNT(ways); way++) {
        start_ray_job();
        at(20);
        ways[way](ALL);
        EXPECT(verdict_at(END), STATE_HUNG, {CODE_RANK_ABSENT, "elsewhere", RANK(1)});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_deaths_that_nothing_orders_are_reported_together),
        cmocka_unit_test(test_an_exit_after_a_disconnect_follows_from_the_peers_death),
        cmocka_unit_test(test_an_exit_long_after_a_disconnect_is_a_failure_of_its_own),
        cmocka_unit_test(test_a_chain_of_disconnects_leads_to_its_start),
        cmocka_unit_test(test_no_disconnect_explains_a_segfault),
        cmocka_unit_test(test_the_last_to_die_is_the_cause_if_it_hung_up_first),
        cmocka_unit_test(test_of_two_that_lost_each_other_the_later_to_notice_began_it),
        cmocka_unit_test(test_a_disconnect_shows_that_a_peer_vanished),
        cmocka_unit_test(test_a_kill_after_the_disconnect_did_not_cause_it),
        cmocka_unit_test(test_kills_within_5_s_are_one_act),
        cmocka_unit_test(test_kills_beyond_5_s_follow_from_the_first),
        cmocka_unit_test(test_kills_by_another_signal_follow_from_the_first),
        cmocka_unit_test(test_kills_by_a_launcher_that_saw_a_death_follow_from_it),
        cmocka_unit_test(test_kills_after_a_crash_follow_from_it),
        cmocka_unit_test(test_a_kill_before_a_crash_is_a_cause_too),
        cmocka_unit_test(test_ranks_killed_at_once_are_blamed_alike_whoever_was_collected),
        cmocka_unit_test(test_a_kill_after_a_hang_is_no_finding),
        cmocka_unit_test(test_what_a_handler_makes_of_a_signal_to_all_is_no_fault),
        cmocka_unit_test(test_a_rank_that_vanished_before_the_kills_is_their_cause),
        cmocka_unit_test(test_if_nobody_waited_for_it_it_is_only_possibly_their_cause),
        cmocka_unit_test(test_a_rank_that_vanished_amid_the_kills_is_possibly_their_cause),
        cmocka_unit_test(test_if_most_vanished_the_one_with_a_handler_is_possibly_the_cause),
        cmocka_unit_test(test_a_rank_that_the_others_outlived_was_singled_out),
        cmocka_unit_test(test_no_rank_is_blamed_when_ray_ends_all),
        cmocka_unit_test(test_a_rank_that_vanished_before_or_as_ray_ended_the_others),
        cmocka_unit_test(test_a_rank_that_ray_ended_long_before_the_others_was_singled_out),
        cmocka_unit_test(test_a_hang_stays_one_however_ray_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
