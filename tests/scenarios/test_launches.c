/* Which ranks are one job, where they have not met. There are more of them than made_up_job.h has room for.
 */
#include "common/hash.h"
#include "decoder/trace/write/synthetic_trace.h"
#include "tests/scenarios/expect.h"

enum { FIRST_PID = 1000, FIRST_PORT = 20000, MANY = 3000, STALL_MS = 10000 };

static struct catalog *catalog;

static void set_number(struct synthetic_trace *trace, const char *name, int value) {
    synthetic_add(trace, KIND_VARIABLE,
                  FIELDS(variable, .name_hash = (int64_t)hash_text(0, name), .is_set = 1),
                  TEXTS(name, format("%d", value)));
}

/* It opens a store at once, and lives for a second. */
static void add_rank(int rank, int size, int port, int64_t started_ns) {
    int pid = FIRST_PID + (int)arrlen(catalog->processes);
    struct identity identity = {
        .id = pid, .pid = pid, .parent_pid = 1, .stall_ms = STALL_MS, .boot_id = "boot", .host = "node"};
    struct synthetic_trace trace = {.now_ns = started_ns + pid, .thread = pid};
    trace_builder_start(&trace.builder, &identity,
                        (struct instant){.monotonic_ns = trace.now_ns, .realtime_ns = trace.now_ns});
    set_number(&trace, "RANK", rank);
    set_number(&trace, "WORLD_SIZE", size);
    set_number(&trace, "MASTER_PORT", port);
    synthetic_add(&trace, KIND_STORE_OPEN, FIELDS(call, 0), TEXTS("node"));
    struct instant end = {.monotonic_ns = started_ns + SECOND, .realtime_ns = started_ns + SECOND};
    catalog_add_file(catalog, synthetic_finish(&trace, end, format("%d.rtrace", pid)));
}

static struct run **runs_found(void) {
    struct inputs inputs = {.catalog = catalog, .depth = verdict_depth(catalog, false)};
    return diagnose(&inputs, &(struct environment){0})->model->runs;
}

static void expect_whole(const struct run *run, int size) {
    assert_int_equal(arrlen(run->worlds), 1);
    assert_int_equal(arrlen(run->ranks), size);
    FOR_EACH (world, run->worlds)
        assert_int_equal(arrlen(world->processes), size);
}

static int open_catalog(void **state __attribute__((unused))) {
    arena_open();
    catalog = allocate(1, sizeof *catalog);
    return 0;
}

TEST(test_thousands_of_ranks_with_a_port_each_are_one_job) {
    for (int rank = MANY; rank--;)
        add_rank(rank, MANY, FIRST_PORT + rank, SECOND);
    struct run **runs = runs_found();
    assert_int_equal(arrlen(runs), 1);
    expect_whole(runs[0], MANY);
}

TEST(test_a_later_launch_is_another_job) {
    for (int launch = 0; launch < 2; launch++)
        for (int rank = 0; rank < 3; rank++)
            add_rank(rank, 3, FIRST_PORT + 3 * launch + rank, SECOND + 2 * LAUNCH_SPREAD * launch);
    struct run **runs = runs_found();
    assert_int_equal(arrlen(runs), 2);
    FOR_EACH (run, runs)
        expect_whole(run, 3);
}

TEST(test_two_jobs_at_once_stay_apart) {
    for (int rank = 0; rank < 3; rank++)
        for (int job = 0; job < 2; job++)
            add_rank(rank, 3, FIRST_PORT + job, SECOND);
    struct run **runs = runs_found();
    assert_int_equal(arrlen(runs), 2);
    FOR_EACH (run, runs)
        expect_whole(run, 3);
}

TEST(test_a_stray_that_fits_two_jobs_joins_neither) {
    for (int job = 0; job < 2; job++)
        for (int rank = 0; rank < 2; rank++)
            add_rank(rank, 3, FIRST_PORT + job, SECOND);
    add_rank(2, 3, FIRST_PORT + 2, SECOND);
    assert_int_equal(arrlen(runs_found()), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_thousands_of_ranks_with_a_port_each_are_one_job, open_catalog),
        cmocka_unit_test_setup(test_a_later_launch_is_another_job, open_catalog),
        cmocka_unit_test_setup(test_two_jobs_at_once_stay_apart, open_catalog),
        cmocka_unit_test_setup(test_a_stray_that_fits_two_jobs_joins_neither, open_catalog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
