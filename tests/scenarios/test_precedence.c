/* The order of the stages in diagnosis/arbitrate.c. Each fault is planted alone, and beside the others.
 *
 * The job has six ranks in two teams, which each have a communicator of their own. So two faults can be
 * planted that have nothing to do with each other. The last rank of a team is the one at fault. */

#include "tests/scenarios/made_up_job.h"

#include <netdb.h>
#include <signal.h>

enum { ALL = FIRST_RANKS(6), END = 100 };

static const struct team {
    unsigned all, culprit, others;
    int first;       /* rank */
    int comm, spare; /* `spare` is not made yet */
} left = {.all = 007, .culprit = RANK(2), .others = 003, .first = 0, .comm = 2, .spare = 4},
  right = {.all = 070, .culprit = RANK(5), .others = 030, .first = 3, .comm = 3, .spare = 5};

static void start_teams(void) {
    start_job(ALL);
    join(left.all, left.comm);
    join(right.all, right.comm);
    step(left.all, left.comm);
    step(right.all, right.comm);
}

/* ---- Faults. Each gives the finding that it has alone. ---- */

typedef struct expected fault(const struct team *team);

static struct expected share_gpu(const struct team *team) {
    use_gpu(team->culprit, team->first + 1);
    begin_joining(team->all, team->spare, team->all);
    return (struct expected){CODE_DUPLICATE_GPU, "shared", team->culprit | RANK(team->first + 1)};
}

static struct expected pass_other_count(const struct team *team) {
    issue(team->culprit, team->comm, OP_ALL_REDUCE, UNKNOWN, COUNT_OF_VALUES + 1);
    synchronize(team->culprit, team->comm);
    wait_in_all_reduce(team->others, team->comm);
    return (struct expected){CODE_COLLECTIVE_MISMATCH, "different-calls", team->culprit};
}

static struct expected call_once_more(const struct team *team) {
    wait_in_all_reduce(team->culprit, team->comm);
    exit_with(team->others, 0);
    return (struct expected){CODE_COLLECTIVE_MISMATCH, "extra-call", team->culprit, LIKELY};
}

static struct expected segfault(const struct team *team) {
    crash(team->culprit);
    wait_in_all_reduce(team->others, team->comm);
    return (struct expected){CODE_CRASH, "signal", team->culprit};
}

static struct expected both_receive(const struct team *team) {
    issue(RANK(team->first), team->comm, OP_RECV, 1, COUNT_OF_VALUES);
    issue(RANK(team->first + 1), team->comm, OP_RECV, 0, COUNT_OF_VALUES);
    synchronize(team->others, team->comm);
    return (struct expected){CODE_DEADLOCK, "transfers", team->others};
}

static struct expected oversleep(const struct team *team) {
    wait_in_all_reduce(team->others, team->comm);
    fall_asleep(team->culprit);
    return (struct expected){CODE_RANK_ABSENT, "elsewhere", team->culprit};
}

/* NCCL numbers those who join a grown communicator only once it is made. */
static struct expected await_unnamed_member(const struct team *team) {
    record(team->others, KIND_COMM,
           FIELDS(comm, .comm = team->spare, .key = team->spare, .origin = ORIGIN_GROW, .rank = UNKNOWN,
                  .size = 3, .device = UNKNOWN),
           NULL);
    record(team->others, KIND_INIT_RANK, FIELDS(comm_call, .child = team->spare), NULL);
    return (struct expected){CODE_INIT_INCOMPLETE, "unnamed", NOBODY, POSSIBLE};
}

static struct expected stick_in_teardown(const struct team *team) {
    begin_destroying(team->all, team->comm);
    return (struct expected){CODE_TEARDOWN_STALL, "stuck", NOBODY, LIKELY};
}

/* The first step has finished, and the markers say which GPUs have reached the second. */
static void mark_gpus(unsigned ranks, int comm, bool have_reached) {
    record_aside(ranks, KIND_MARKER,
                 FIELDS(marker, .comm = comm, .stream = FIRST_STREAM + comm, .enqueued = 2,
                        .reached = 1 + have_reached, .done = 1, .operation = OP_ALL_REDUCE, .peer = UNKNOWN,
                        .seq = 2),
                 NULL);
}

static struct expected run_endless_kernel(const struct team *team) {
    wait_in_all_reduce(team->all, team->comm);
    mark_gpus(team->others, team->comm, true);
    mark_gpus(team->culprit, team->comm, false);
    return (struct expected){CODE_GPU_STALL, "unreached", team->culprit, LIKELY};
}

static struct expected move_no_data(const struct team *team) {
    wait_in_all_reduce(team->all, team->comm);
    return (struct expected){CODE_TRANSPORT_STALL, "no-progress", NOBODY, LIKELY};
}

static struct expected wait_without_hook(const struct team *team) {
    FOR_EACH (rank, numbers_in(team->others)) {
        int64_t site =
            site_at(RANK(rank), "/site-packages/torch/distributed/distributed_c10d.py", "barrier", 10);
        record(RANK(rank), KIND_NOTICE, FIELDS(notice, NOTICE_UNKNOWN_BACKEND), NULL);
        record(RANK(rank), KIND_MAIN_BLOCKED, FIELDS(blocked, .python_site = site), NULL);
    }
    return (struct expected){CODE_LONG_WAIT, "unhooked", NOBODY, POSSIBLE};
}

/* No NCCL call is pending, so it waits for its own kernels. */
static struct expected wait_for_own_gpu(const struct team *team) {
    synchronize(team->culprit, team->comm);
    return (struct expected){CODE_LONG_WAIT, "call", team->culprit, POSSIBLE, .severity = SEVERITY_WARNING};
}

static struct expected fall_back_to_loopback(const struct team *team) {
    record(team->culprit, KIND_LOOKED_UP, FIELDS(socket, .error = EAI_NONAME), TEXTS("node", ""));
    record(team->culprit, KIND_COMM,
           FIELDS(comm, .comm = team->spare, .origin = ORIGIN_GLOO, .size = 1, .device = UNKNOWN), NULL);
    record(team->culprit, KIND_COMM_STATE,
           FIELDS(comm_state, .comm = team->spare, .state = COMM_READY, .size = 1, .device = UNKNOWN), NULL);
    return (struct expected){CODE_NAME_RESOLUTION, "loopback", NOBODY, .severity = SEVERITY_NOTE};
}

static struct expected lag(const struct team *team) {
    for (int i = 0; i < 40; i++) {
        wait_in_all_reduce(team->others, team->comm);
        at((double)job_time_ns() / SECOND + 0.05);
        wait_in_all_reduce(team->culprit, team->comm);
        call_returns(team->all, 0);
    }
    return (struct expected){CODE_STRAGGLER, "late", team->culprit, LIKELY, .severity = SEVERITY_WARNING};
}

/* ---- Each alone ---- */

TEST(test_no_fault) {
    start_teams();
    exit_with(ALL, 0);
    EXPECT_NOTHING(verdict_at(END), STATE_OK);
}

TEST(test_each_fault_alone) {
    static const struct {
        fault *plant;
        enum state state;
    } rows[] = {{share_gpu, STATE_FAILED},
                {pass_other_count, STATE_HUNG},
                {call_once_more, STATE_HUNG},
                {segfault, STATE_FAILED},
                {both_receive, STATE_HUNG},
                {oversleep, STATE_HUNG},
                {await_unnamed_member, STATE_HUNG},
                {stick_in_teardown, STATE_HUNG},
                {run_endless_kernel, STATE_HUNG},
                {move_no_data, STATE_HUNG},
                {wait_without_hook, STATE_HUNG},
                {wait_for_own_gpu, STATE_RUNNING},
                {fall_back_to_loopback, STATE_RUNNING},
                {lag, STATE_RUNNING}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        start_teams();
        struct expected finding = rows[i].plant(&right);
        EXPECT(verdict_at(END), rows[i].state, finding);
    }
}

/* ---- Two at once ---- */

enum fate { IS_DROPPED, IS_SECOND };

/* The lesser fault comes first in time, and is tried on either team, so that only precedence can put it last.
 */
static void expect_precedence(fault *greater, fault *lesser, enum fate fate, enum state state) {
    for (int turn = 0; turn < 2; turn++) {
        start_teams();
        struct expected second = lesser(turn ? &left : &right);
        struct expected first = greater(turn ? &right : &left);
        if (fate == IS_SECOND)
            EXPECT(verdict_at(END), state, first, second);
        else
            EXPECT(verdict_at(END), state, first);
    }
}

TEST(test_a_shared_gpu_before_a_mismatch) {
    expect_precedence(share_gpu, pass_other_count, IS_SECOND, STATE_FAILED);
}

TEST(test_a_shared_gpu_explains_the_waits_and_failures_of_its_world) {
    expect_precedence(share_gpu, oversleep, IS_DROPPED, STATE_FAILED);
    expect_precedence(share_gpu, segfault, IS_DROPPED, STATE_FAILED);
}

TEST(test_a_mismatch_before_an_extra_call) {
    expect_precedence(pass_other_count, call_once_more, IS_SECOND, STATE_HUNG);
}

TEST(test_a_crash_explains_a_deadlock) {
    expect_precedence(segfault, both_receive, IS_DROPPED, STATE_FAILED);
}

TEST(test_an_extra_call_explains_a_deadlock) {
    expect_precedence(call_once_more, both_receive, IS_DROPPED, STATE_HUNG);
}

TEST(test_a_deadlock_stays_beside_a_call_that_hung_nobody) {
    start_teams();
    issue(left.culprit, left.comm, OP_BROADCAST, 2, COUNT_OF_VALUES);
    exit_with(left.all, 0);
    struct expected deadlock = both_receive(&right);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_COLLECTIVE_MISMATCH, "uneven-end", left.culprit, LIKELY},
           deadlock);
}

TEST(test_a_deadlock_before_an_absence) {
    expect_precedence(both_receive, oversleep, IS_SECOND, STATE_HUNG);
}

TEST(test_a_sleeping_rank_stays_beside_a_crash) {
    expect_precedence(segfault, oversleep, IS_SECOND, STATE_FAILED);
}

TEST(test_a_crash_explains_an_absent_rank_that_is_not_plainly_asleep) {
    start_teams();
    wait_in_all_reduce(left.others, left.comm);
    struct expected finding = segfault(&right);
    EXPECT(verdict_at(END), STATE_FAILED, finding);
}

/* From the most exact to the least. Each of these speaks only if none before it has. Of two stalls, only the
 * longer is looked into, whatever its kind. */
TEST(test_vaguer_errors_give_way) {
    static fault *const order[] = {oversleep,          await_unnamed_member, stick_in_teardown,
                                   run_endless_kernel, move_no_data,         wait_without_hook};
    for (size_t greater = 0; greater < COUNT(order); greater++)
        for (size_t lesser = greater + 1; lesser < COUNT(order); lesser++)
            if (order[greater] != run_endless_kernel || order[lesser] != move_no_data)
                expect_precedence(order[greater], order[lesser], IS_DROPPED, STATE_HUNG);
}

TEST(test_warnings_and_notes_give_way_to_an_error) {
    expect_precedence(oversleep, wait_for_own_gpu, IS_DROPPED, STATE_HUNG);
    expect_precedence(oversleep, fall_back_to_loopback, IS_DROPPED, STATE_HUNG);
    expect_precedence(oversleep, lag, IS_DROPPED, STATE_HUNG);
}

TEST(test_warnings_stay_together_and_notes_come_last) {
    expect_precedence(wait_for_own_gpu, lag, IS_SECOND, STATE_RUNNING);
    expect_precedence(lag, fall_back_to_loopback, IS_SECOND, STATE_RUNNING);
}

TEST(test_a_straggler_is_reported_beside_an_error_on_request) {
    start_teams();
    struct expected straggler = lag(&left);
    fall_back_to_loopback(&left); /* which is not asked for */
    struct expected absent = oversleep(&right);
    struct inputs inputs = traces_until(END);
    inputs.wants_stragglers = true;
    EXPECT(newest_verdict(&inputs, &(struct environment){0}), STATE_HUNG, absent, straggler);
}

/* ---- A failure and an error that was found first ---- */

static void expect_overruled_by_earlier_crash(fault *plant) {
    start_teams();
    struct expected crashed = segfault(&left);
    at(3);
    plant(&right);
    EXPECT(verdict_at(END), STATE_FAILED, crashed);
}

static void expect_cause_of_later_crash(fault *plant) {
    start_teams();
    struct expected finding = plant(&right);
    at(3);
    crash(left.culprit);
    EXPECT(verdict_at(END), STATE_HUNG, finding);
}

TEST(test_a_failure_overrules_a_later_mismatch) {
    expect_overruled_by_earlier_crash(pass_other_count);
    expect_overruled_by_earlier_crash(call_once_more);
}

TEST(test_a_failure_after_a_mismatch_follows_from_it) {
    expect_cause_of_later_crash(pass_other_count);
    expect_cause_of_later_crash(call_once_more);
}

/* ---- Consequences ---- */

/* It gives up on a wait, as PyTorch's watchdog does. */
static void time_out(unsigned ranks, int comm) {
    at(50);
    record_aside(ranks, KIND_ABORT, FIELDS(comm_call, .comm = comm), NULL);
    record_aside(ranks, KIND_RETURN, FIELDS(result, 0), NULL);
    exit_with(ranks, 1);
}

TEST(test_a_timeout_gives_way_to_its_cause) {
    fault *const causes[] = {oversleep, move_no_data};
    for (size_t i = 0; i < COUNT(causes); i++) {
        start_teams();
        struct expected cause = causes[i](&right);
        time_out(RANK(right.first), right.comm);
        EXPECT(verdict_at(END), STATE_HUNG, cause);
    }
}

/* A kill is a consequence once the job has hung. Here the hang has no more than a warning to its name. */
TEST(test_a_consequence_is_reported_if_nothing_explains_it) {
    start_teams();
    wait_for_own_gpu(&right);
    at(50);
    die_of(right.culprit, SIGTERM);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_KILLED, "signal", right.culprit, POSSIBLE});
}

TEST(test_a_consequence_gives_way_to_a_wait_without_a_hook) {
    start_teams();
    struct expected cause = wait_without_hook(&right);
    at(50);
    die_of(ALL, SIGTERM);
    EXPECT(verdict_at(END), STATE_HUNG, cause);
}

/* ---- Guesses ---- */

/* The others wait for a key in the store, and nothing says who is to set it. */
static struct expected maybe_owe_key(const struct team *team) {
    record(team->others, KIND_STORE_WAIT, FIELDS(call, 0), TEXTS("ready"));
    fall_asleep(team->culprit);
    return (struct expected){CODE_RANK_ABSENT, "elsewhere", team->culprit, LIKELY};
}

TEST(test_a_guessed_absence_gives_way_to_an_error) {
    start_teams();
    record(left.all, KIND_STORE_WAIT, FIELDS(call, 0), TEXTS("ready"));
    struct expected guess = maybe_owe_key(&right);
    EXPECT(verdict_at(END), STATE_HUNG, guess);

    start_teams();
    maybe_owe_key(&right);
    struct expected deadlock = both_receive(&left);
    EXPECT(verdict_at(END), STATE_HUNG, deadlock);
}

/* ---- Faults of the start, which take the whole job ---- */

/* Rank 2 was told of four ranks, and the others of three. */
static struct expected disagree_on_size(void) {
    begin_joining(FIRST_RANKS(2), WORLD, FIRST_RANKS(3));
    begin_joining(RANK(2), WORLD, FIRST_RANKS(4));
    return (struct expected){CODE_INIT_INCOMPLETE, "world-size", RANK(2), LIKELY};
}

TEST(test_sizes_that_disagree_explain_the_missing_rank) {
    start_processes(FIRST_RANKS(3));
    struct expected sizes = disagree_on_size();
    EXPECT(verdict_at(END), STATE_FAILED, sizes);
}

TEST(test_a_shared_gpu_before_sizes_that_disagree) {
    start_processes(FIRST_RANKS(3));
    use_gpu(RANK(1), 0);
    struct expected sizes = disagree_on_size();
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_DUPLICATE_GPU, "shared", FIRST_RANKS(2), LIKELY}, sizes);
}

static void set_attempt(unsigned ranks, const char *restarts) {
    FOR_EACH (rank, numbers_in(ranks))
        set_variable(RANK(rank), "RANK", format("%d", rank));
    set_variable(ranks, "WORLD_SIZE", "4");
    set_variable(ranks, "TORCHELASTIC_RUN_ID", "job");
    set_variable(ranks, "TORCHELASTIC_RESTART_COUNT", restarts);
    set_variable(ranks, "TORCHELASTIC_USE_AGENT_STORE", "True");
}

/* One process makes the id and fails. After the restart, ranks 1 to 3 are given that id for WORLD. */
static struct expected restart_with_old_id(void) {
    start_processes(RANK(0));
    set_attempt(RANK(0), "0");
    begin_joining(RANK(0), WORLD, FIRST_RANKS(4));
    exit_with(RANK(0), 1);
    at(5);
    start_more_processes(FIRST_RANKS(4) & ~RANK(0));
    set_attempt(FIRST_RANKS(4) & ~RANK(0), "1");

    return (struct expected){CODE_STALE_ID, "restart", NOBODY, LIKELY};
}

TEST(test_a_stale_id_explains_the_missing_rank) {
    struct expected stale = restart_with_old_id();
    begin_joining(RANK(1) | RANK(2) | RANK(3), WORLD, FIRST_RANKS(4));
    EXPECT(verdict_at(END), STATE_FAILED, stale);
}

TEST(test_sizes_that_disagree_before_a_stale_id) {
    struct expected stale = restart_with_old_id();
    begin_joining(RANK(1) | RANK(2), WORLD, FIRST_RANKS(4));
    begin_joining(RANK(3), WORLD, FIRST_RANKS(5));
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_INIT_INCOMPLETE, "world-size", RANK(3), LIKELY}, stale);
}

TEST(test_a_stale_id_before_a_mismatch) {
    struct expected stale = restart_with_old_id();
    const struct team rest = {
        .all = RANK(1) | RANK(2) | RANK(3), .culprit = RANK(3), .others = RANK(1) | RANK(2), .comm = 2};
    join(rest.all, rest.comm);
    struct expected mismatch = pass_other_count(&rest);
    call_returns(rest.all, 0);
    begin_joining(rest.all, WORLD, FIRST_RANKS(4));
    mismatch.certainty = LIKELY; /* rank 0 has left no trace of this attempt */
    EXPECT(verdict_at(END), STATE_FAILED, stale, mismatch);
}

TEST(test_nothing_traced_gives_way_to_a_crash) {
    start_processes(RANK(0));
    set_variable(RANK(0), "RANK", "0");
    set_variable(RANK(0), "WORLD_SIZE", "1");
    EXPECT(verdict_at(END), STATE_UNKNOWN,
           {CODE_NOTHING_TRACED, "no-communicator", NOBODY, .severity = SEVERITY_WARNING});

    start_processes(RANK(0));
    set_variable(RANK(0), "RANK", "0");
    set_variable(RANK(0), "WORLD_SIZE", "1");
    crash(RANK(0));
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_CRASH, "signal", RANK(0)});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_fault),
        cmocka_unit_test(test_each_fault_alone),
        cmocka_unit_test(test_a_shared_gpu_before_a_mismatch),
        cmocka_unit_test(test_a_shared_gpu_explains_the_waits_and_failures_of_its_world),
        cmocka_unit_test(test_a_mismatch_before_an_extra_call),
        cmocka_unit_test(test_a_crash_explains_a_deadlock),
        cmocka_unit_test(test_an_extra_call_explains_a_deadlock),
        cmocka_unit_test(test_a_deadlock_stays_beside_a_call_that_hung_nobody),
        cmocka_unit_test(test_a_deadlock_before_an_absence),
        cmocka_unit_test(test_a_sleeping_rank_stays_beside_a_crash),
        cmocka_unit_test(test_a_crash_explains_an_absent_rank_that_is_not_plainly_asleep),
        cmocka_unit_test(test_vaguer_errors_give_way),
        cmocka_unit_test(test_warnings_and_notes_give_way_to_an_error),
        cmocka_unit_test(test_warnings_stay_together_and_notes_come_last),
        cmocka_unit_test(test_a_straggler_is_reported_beside_an_error_on_request),
        cmocka_unit_test(test_a_failure_overrules_a_later_mismatch),
        cmocka_unit_test(test_a_failure_after_a_mismatch_follows_from_it),
        cmocka_unit_test(test_a_timeout_gives_way_to_its_cause),
        cmocka_unit_test(test_a_consequence_is_reported_if_nothing_explains_it),
        cmocka_unit_test(test_a_consequence_gives_way_to_a_wait_without_a_hook),
        cmocka_unit_test(test_a_guessed_absence_gives_way_to_an_error),
        cmocka_unit_test(test_sizes_that_disagree_explain_the_missing_rank),
        cmocka_unit_test(test_a_shared_gpu_before_sizes_that_disagree),
        cmocka_unit_test(test_a_stale_id_explains_the_missing_rank),
        cmocka_unit_test(test_sizes_that_disagree_before_a_stale_id),
        cmocka_unit_test(test_a_stale_id_before_a_mismatch),
        cmocka_unit_test(test_nothing_traced_gives_way_to_a_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
