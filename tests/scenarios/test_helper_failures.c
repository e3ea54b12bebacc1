/* When a helper's failure matters: analysis/helper_ends.c. */
#include "tests/scenarios/made_up_job.h"

#include "decoder/analysis/helper_ends.h"

#include <signal.h>
#include <sys/wait.h>

enum { ALL = FIRST_RANKS(2), HELPERS_PID = 900, END = 100 };

#define LOADER "/lib/python3.12/site-packages/torch/utils/data/dataloader.py"
#define POOL "/lib/python3.12/concurrent/futures/_base.py"

static const struct expected own_exception = {CODE_RANK_EXITED, "exception", RANK(1)};
static const struct expected lost_helper = {CODE_CRASH, "child", RANK(1), LIKELY};

static void collect_helper(unsigned parent, int status) {
    record(parent, KIND_CHILD_STATUS, FIELDS(child, .pid = HELPERS_PID, .status = status, .rank = UNKNOWN),
           NULL);
}

static void raise_in(const char *file, const char *type) {
    record(RANK(1), KIND_TRACEBACK, FIELDS(traceback, .index = 0, .line = 7), TEXTS(file, "next_batch"));
    record(RANK(1), KIND_EXCEPTION, FIELDS(exception, .places = 1), TEXTS(type));
}

static const struct verdict *verdict_after_exit(void) {
    exit_with(RANK(1), 1);
    return verdict_at(END);
}

/* ---- A rank that fails ---- */

TEST(test_an_exception_of_the_loader_follows_from_its_workers_death) {
    start_job(ALL);
    collect_helper(RANK(1), SIGSEGV);
    raise_in(LOADER, "RuntimeError");
    EXPECT(verdict_after_exit(), STATE_FAILED, lost_helper);
}

TEST(test_the_death_may_be_collected_after_the_exception) {
    start_job(ALL);
    raise_in(LOADER, "ConnectionResetError");
    at(3);
    collect_helper(RANK(1), SIGSEGV);
    EXPECT(verdict_after_exit(), STATE_FAILED, lost_helper);
}

TEST(test_a_pools_death_may_be_noticed_steps_later) {
    start_job(ALL);
    record(RANK(1), KIND_KILL, FIELDS(kill, .pid = HELPERS_PID, .number = SIGTERM), NULL);
    collect_helper(RANK(1), SIGSEGV);
    step(ALL, WORLD);
    at(10);
    raise_in(POOL, "BrokenProcessPool");
    EXPECT(verdict_after_exit(), STATE_FAILED, lost_helper);
}

TEST(test_a_helper_that_the_rank_killed_is_no_cause) {
    start_job(ALL);
    record(RANK(1), KIND_KILL, FIELDS(kill, .pid = HELPERS_PID, .number = SIGKILL), NULL);
    collect_helper(RANK(1), SIGKILL);
    raise_in(LOADER, "RuntimeError");
    EXPECT(verdict_after_exit(), STATE_FAILED, own_exception);
}

TEST(test_no_helpers_death_explains_a_key_error) {
    start_job(ALL);
    collect_helper(RANK(1), SIGSEGV);
    raise_in("train.py", "KeyError");
    EXPECT(verdict_after_exit(), STATE_FAILED, own_exception);
}

TEST(test_the_programs_own_exception_follows_only_at_once) {
    for (int delay = 0; delay <= 2; delay += 2) {
        start_job(ALL);
        collect_helper(RANK(1), SIGSEGV);
        at(2.1 + delay);
        raise_in("train.py", "RuntimeError");
        EXPECT(verdict_after_exit(), STATE_FAILED, delay ? own_exception : lost_helper);
    }
}

TEST(test_an_exit_after_more_steps_is_the_ranks_own) {
    start_job(ALL);
    collect_helper(RANK(1), SIGSEGV);
    step(ALL, WORLD);
    EXPECT(verdict_after_exit(), STATE_FAILED, {CODE_RANK_EXITED, "status", RANK(1)});
}

TEST(test_a_launchers_helper_is_no_worker_if_every_rank_has_a_trace) {
    start_job(ALL);
    collect_helper(LAUNCHER, W_EXITCODE(128, 0));
    at(3);
    exit_with(RANK(1), 1);
    collect(RANK(1), W_EXITCODE(1, 0));
    exit_with(LAUNCHER, 1);
    EXPECT(verdict_at(END), STATE_FAILED, {CODE_RANK_EXITED, "status", RANK(1)});
}

/* ---- A rank that hangs ---- */

static ptrdiff_t helpers_awaited_by_sleeper(void) {
    wait_in_all_reduce(RANK(0), WORLD);
    fall_asleep(RANK(1));
    const struct verdict *verdict = verdict_at(END);
    EXPECT(verdict, STATE_HUNG, {CODE_RANK_ABSENT, "elsewhere", RANK(1)});
    return arrlen(helpers_awaited(verdict->findings[0]->suspects[0]->process));
}

TEST(test_a_rank_may_poll_for_a_helper_that_has_just_died) {
    start_job(ALL);
    collect_helper(RANK(1), SIGKILL);
    assert_int_equal(helpers_awaited_by_sleeper(), 1);
}

TEST(test_but_not_for_one_that_it_has_worked_without) {
    start_job(ALL);
    collect_helper(RANK(1), SIGKILL);
    step(ALL, WORLD);
    assert_int_equal(helpers_awaited_by_sleeper(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_exception_of_the_loader_follows_from_its_workers_death),
        cmocka_unit_test(test_the_death_may_be_collected_after_the_exception),
        cmocka_unit_test(test_a_pools_death_may_be_noticed_steps_later),
        cmocka_unit_test(test_a_helper_that_the_rank_killed_is_no_cause),
        cmocka_unit_test(test_no_helpers_death_explains_a_key_error),
        cmocka_unit_test(test_the_programs_own_exception_follows_only_at_once),
        cmocka_unit_test(test_an_exit_after_more_steps_is_the_ranks_own),
        cmocka_unit_test(test_a_launchers_helper_is_no_worker_if_every_rank_has_a_trace),
        cmocka_unit_test(test_a_rank_may_poll_for_a_helper_that_has_just_died),
        cmocka_unit_test(test_but_not_for_one_that_it_has_worked_without),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
