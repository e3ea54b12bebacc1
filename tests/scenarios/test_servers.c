/* A program that starts its own workers and ends them: its shutdown, its stopped workers and its fall. */
#include "decoder/diagnosis/standstill.h"
#include "tests/scenarios/made_up_job.h"

#include <signal.h>

enum { ALL = FIRST_RANKS(2), SERVER = LAUNCHER, END = 200 };

static const struct expected stopped = {CODE_RANK_ABSENT, "stopped", RANK(1), LIKELY};
static const struct expected killed = {CODE_RANK_KILLED, "signal", RANK(1)};
static const struct expected whole_job = {CODE_RANK_KILLED, "job-wide", NOBODY};

/* It is then 10 s, and the workers rest. */
static void start_server(void) {
    start_job(ALL);
    record(SERVER, KIND_LISTEN, FIELDS(socket, .port = 8000), TEXTS("127.0.0.1"));
    at(10);
}

static void receive(unsigned who, int signal, int sender) {
    record_aside(who, KIND_SIGNAL_RECEIVED, FIELDS(kill, .pid = sender, .number = signal), NULL);
}

static void signal_to(unsigned from, int pid, int signal) {
    record_aside(from, KIND_KILL, FIELDS(kill, .pid = pid, .number = signal), NULL);
}

static void end_workers(unsigned workers, int signal) {
    for (int rank = 0; rank < MOST_RANKS; rank++)
        if (workers & RANK(rank))
            signal_to(SERVER, FIRST_PID + rank, signal);
    vanish(workers);
    collect(workers, signal);
}

static void shut_down(unsigned workers) {
    receive(SERVER, SIGTERM, OUTSIDERS_PID);
    end_workers(workers, SIGKILL);
    exit_with(SERVER, 0);
}

/* ---- Shutdowns ---- */

TEST(test_a_server_that_kills_its_workers_on_request_is_ok) {
    start_server();
    shut_down(ALL);
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_a_worker_that_nobody_collected_is_gone_at_once) {
    start_server();
    receive(SERVER, SIGTERM, OUTSIDERS_PID);
    signal_to(SERVER, FIRST_PID, SIGKILL);
    signal_to(SERVER, FIRST_PID + 1, SIGKILL);
    vanish(ALL);
    exit_with(SERVER, 0);
    EXPECT_NOTHING(verdict_at(11), STATE_OK);
}

/* Rank 1 waits in a broadcast of rank 0's, which waits for a request. */
static void rest_in_broadcast(void) {
    start_server();
    issue(RANK(1), WORLD, OP_BROADCAST, 0, COUNT_OF_VALUES);
    synchronize(RANK(1), WORLD);
    struct snapshot_fields snapshot = {.number = 1};
    at(20);
    record_aside(RANK(0), KIND_SNAPSHOT, &snapshot, sizeof snapshot, NULL);
    record_aside(RANK(0), KIND_THREAD,
                 FIELDS(thread, .tid = FIRST_PID, .state = 'S', .activity = ACTIVITY_POLL), TEXTS("serve"));
    record_aside(RANK(0), KIND_SNAPSHOT_END, &snapshot, sizeof snapshot, NULL);
    at(100);
}

TEST(test_a_server_may_rest_in_a_broadcast_until_its_shutdown) {
    rest_in_broadcast();
    shut_down(ALL);
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_a_shutdown_may_cut_a_collective_short) {
    start_server();
    wait_in_all_reduce(RANK(0), WORLD);
    receive(SERVER, SIGINT, 0);
    receive(ALL, SIGINT, 0);
    exit_with(RANK(1), 0);
    lose_connection(RANK(0), 1);
    at(25);
    exit_with(RANK(0), 1);
    exit_with(SERVER, 0);
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_a_shutdown_that_is_under_way_is_no_failure) {
    start_server();
    receive(SERVER, SIGTERM, OUTSIDERS_PID);
    end_workers(RANK(1), SIGKILL);
    EXPECT_NOTHING(verdict_at(12), STATE_RUNNING);
}

TEST(test_a_program_may_end_all_its_idle_workers_unasked) {
    start_server();
    end_workers(ALL, SIGTERM);
    exit_with(SERVER, 0);
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_a_program_that_ends_one_worker_first_has_killed_it) {
    start_server();
    end_workers(RANK(1), SIGTERM);
    end_workers(RANK(0), SIGTERM);
    exit_with(SERVER, 0);
    EXPECT(verdict_at(END), STATE_FAILED, killed);
}

TEST(test_a_launcher_that_reports_failure_has_not_shut_down) {
    start_server();
    receive(SERVER, SIGTERM, OUTSIDERS_PID);
    end_workers(ALL, SIGKILL);
    exit_with(SERVER, 1);
    EXPECT(verdict_at(END), STATE_FAILED, whole_job);
}

TEST(test_a_script_with_a_trap_has_not_shut_down) {
    start_job(ALL);
    shut_down(ALL);
    EXPECT(verdict_at(END), STATE_FAILED, whole_job);
}

TEST(test_a_shutdown_hides_no_hang) {
    start_server();
    wait_in_all_reduce(RANK(0), WORLD);
    at(30);
    shut_down(ALL);
    EXPECT(verdict_at(END), STATE_HUNG, {CODE_RANK_ABSENT, "elsewhere", RANK(1)});
}

TEST(test_a_shutdown_hides_no_earlier_death) {
    start_server();
    vanish(RANK(1));
    collect(RANK(1), SIGKILL);
    at(10.1);
    shut_down(RANK(0));
    EXPECT(verdict_at(END), STATE_FAILED, killed);
}

/* Its engine has not collected it. The server then kills them all, the zombie too, and exits with 0. */
TEST(test_a_servers_clean_up_follows_from_a_workers_death) {
    start_server();
    vanish(RANK(1));
    record(SERVER, KIND_DESCENDANT,
           FIELDS(child, .pid = FIRST_PID + 1, .status = SIGKILL, .state = 'Z', .rank = UNKNOWN), NULL);
    at(10.1);
    signal_to(SERVER, FIRST_PID + 1, SIGKILL);
    end_workers(RANK(0), SIGKILL);
    exit_with(SERVER, 0);
    EXPECT(verdict_at(END), STATE_FAILED, killed);
}

TEST(test_a_shutdown_hides_no_segfault) {
    start_server();
    receive(SERVER, SIGTERM, OUTSIDERS_PID);
    crash(RANK(1));
    exit_with(RANK(0), 0);
    exit_with(SERVER, 0);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(1)});
}

TEST(test_a_worker_that_asks_for_the_shutdown_has_failed) {
    start_server();
    signal_to(RANK(1), LAUNCHER_PID, SIGTERM);
    receive(SERVER, SIGTERM, FIRST_PID + 1);
    end_workers(ALL, SIGKILL);
    exit_with(SERVER, 0);
    assert_int_equal(verdict_at(END)->state, STATE_FAILED);
}

/* ---- Stopped workers ---- */

static void see_stopped(unsigned workers) {
    for (int rank = 0; rank < MOST_RANKS; rank++)
        if (workers & RANK(rank))
            record(SERVER, KIND_SEEN_STOPPED,
                   FIELDS(stopped, .pid = FIRST_PID + rank, .start_ticks = FIRST_PID + rank), NULL);
}

/* From 10 s on. */
static void stop(unsigned workers) {
    start_server();
    stop_beating(workers);
    at(11);
    see_stopped(workers);
}

TEST(test_a_worker_is_named_once_it_has_been_stopped_for_the_stall_time) {
    stop(RANK(1));
    EXPECT_NOTHING(verdict_at(19), STATE_RUNNING);
    stop(RANK(1));
    const struct verdict *verdict = verdict_at(21);
    EXPECT(verdict, STATE_HUNG, stopped);
    assert_false(standstill_of(verdict).is_proved);
}

TEST(test_a_request_that_has_only_just_come_changes_nothing) {
    stop(RANK(1));
    at(60);
    wait_in_all_reduce(RANK(0), WORLD);
    EXPECT(verdict_at(63), STATE_HUNG, {CODE_RANK_ABSENT, "stopped", RANK(1), CERTAIN});
}

TEST(test_a_stopped_worker_is_still_named_after_the_shutdown) {
    stop(RANK(1));
    at(30);
    shut_down(ALL);
    EXPECT(verdict_at(END), STATE_HUNG, stopped);
}

TEST(test_a_worker_may_be_stopped_while_it_rests_in_a_broadcast) {
    rest_in_broadcast();
    stop_beating(RANK(1));
    at(101);
    see_stopped(RANK(1));
    const struct verdict *verdict = verdict_at(120);
    assert_int_equal(verdict->state, STATE_HUNG);
    assert_int_equal(rank_set(verdict->findings[0]->suspects), RANK(1));
}

TEST(test_workers_that_are_all_stopped_are_suspended) {
    stop(ALL);
    assert_false(verdict_has_error(verdict_at(60)));
}

TEST(test_a_stopped_rank_that_the_others_work_without_is_a_warning) {
    stop(RANK(1));
    join(RANK(0), 2);
    at(29);
    step(RANK(0), 2);
    EXPECT(verdict_at(30), STATE_RUNNING, {CODE_RANK_ABSENT, "stopped", RANK(1), LIKELY, SEVERITY_WARNING});
}

/* ---- Falls ---- */

static void one_worker_leaves_first(void) {
    receive(RANK(1), SIGTERM, OUTSIDERS_PID);
    exit_with(RANK(1), 0);
    at(11);
    exit_with(RANK(0), 0);
    exit_with(SERVER, 0);
}

TEST(test_a_worker_that_leaves_on_its_own_signal_is_named) {
    start_server();
    one_worker_leaves_first();
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "signal", RANK(1), LIKELY});
}

TEST(test_not_if_the_server_got_that_signal_too) {
    start_server();
    receive(SERVER, SIGTERM, OUTSIDERS_PID);
    one_worker_leaves_first();
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_not_if_a_launcher_numbered_the_ranks) {
    start_server();
    set_variable(RANK(0), "RANK", "0");
    set_variable(RANK(1), "RANK", "1");
    set_variable(ALL, "WORLD_SIZE", "2");
    one_worker_leaves_first();
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_workers_that_leave_because_their_server_crashed_are_not_ok) {
    start_server();
    crash(SERVER);
    at(11);
    exit_with(ALL, 0);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", NOBODY});
}

TEST(test_what_a_program_does_after_its_ranks_have_finished_is_not_about_them) {
    start_server();
    exit_with(ALL, 0);
    at(11);
    exit_with(SERVER, 1);
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_server_that_kills_its_workers_on_request_is_ok),
        cmocka_unit_test(test_a_worker_that_nobody_collected_is_gone_at_once),
        cmocka_unit_test(test_a_server_may_rest_in_a_broadcast_until_its_shutdown),
        cmocka_unit_test(test_a_shutdown_may_cut_a_collective_short),
        cmocka_unit_test(test_a_shutdown_that_is_under_way_is_no_failure),
        cmocka_unit_test(test_a_program_may_end_all_its_idle_workers_unasked),
        cmocka_unit_test(test_a_program_that_ends_one_worker_first_has_killed_it),
        cmocka_unit_test(test_a_launcher_that_reports_failure_has_not_shut_down),
        cmocka_unit_test(test_a_script_with_a_trap_has_not_shut_down),
        cmocka_unit_test(test_a_shutdown_hides_no_hang),
        cmocka_unit_test(test_a_shutdown_hides_no_earlier_death),
        cmocka_unit_test(test_a_servers_clean_up_follows_from_a_workers_death),
        cmocka_unit_test(test_a_shutdown_hides_no_segfault),
        cmocka_unit_test(test_a_worker_that_asks_for_the_shutdown_has_failed),
        cmocka_unit_test(test_a_worker_is_named_once_it_has_been_stopped_for_the_stall_time),
        cmocka_unit_test(test_a_request_that_has_only_just_come_changes_nothing),
        cmocka_unit_test(test_a_stopped_worker_is_still_named_after_the_shutdown),
        cmocka_unit_test(test_a_worker_may_be_stopped_while_it_rests_in_a_broadcast),
        cmocka_unit_test(test_workers_that_are_all_stopped_are_suspended),
        cmocka_unit_test(test_a_stopped_rank_that_the_others_work_without_is_a_warning),
        cmocka_unit_test(test_a_worker_that_leaves_on_its_own_signal_is_named),
        cmocka_unit_test(test_not_if_the_server_got_that_signal_too),
        cmocka_unit_test(test_not_if_a_launcher_numbered_the_ranks),
        cmocka_unit_test(test_workers_that_leave_because_their_server_crashed_are_not_ok),
        cmocka_unit_test(test_what_a_program_does_after_its_ranks_have_finished_is_not_about_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
