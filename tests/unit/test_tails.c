/* Reading only the end of a long trace, and folding what was read, must lose no evidence. */
#include "common/writer.h"
#include "decoder/diagnosis/diagnose.h"
#include "decoder/report/text.h"
#include "decoder/trace/read/search.h"
#include "decoder/trace/write/synthetic_trace.h"
#include "decoder/trace/write/tail.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#define ADD(kind, ...) \
    add(kind, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), NULL)

enum { RANKS = 3, CULPRIT = 1, PID = 100, BRIEF = 64, FILLER = 20000, WITHIN_RECENT = 1500 };
enum { BUSY = 1, RARE };         /* communicators, each with the stream of its number plus 10 */
enum { AT_STEP = 1, AT_METRIC }; /* sites */
enum { INT8 = 0, INT32 = 2, FLOAT32 = 7, EVENT = 77 };

static struct writer *writer;
static int rank;
static int64_t now_ns, busy_seq;
static bool is_healthy;

static bool is_at_fault(void) {
    return rank == CULPRIT && !is_healthy;
}

static void add(unsigned kind, const int64_t *fields, size_t count, const char *text) {
    now_ns += 100000;
    if (now_ns % (100 * MILLISECOND) == 0)
        assert_int_equal(writer_flush(writer), 0);
    assert_int_equal(writer_add(writer, &(struct record){kind, 0, count, text ? strlen(text) + 1 : 0,
                                                         PID + rank, now_ns, fields, text}),
                     0);
}

static void issue(enum operation operation, int comm, int peer, int64_t seq, int64_t count, int type,
                  int site) {
    ADD(KIND_NCCL_OP + operation, comm, peer, 0, seq, count, type, operation == OP_ALL_REDUCE ? 0 : UNKNOWN,
        10 + comm, site, 0);
    ADD(KIND_RETURN, 0);
}

static void finish(int comm) {
    ADD(KIND_STREAM_SYNC, 10 + comm, 0, AT_STEP, 0, 0);
    ADD(KIND_RETURN, 0);
}

static void run_steps(int count, int site) {
    for (; count; count--) {
        issue(OP_ALL_REDUCE, BUSY, UNKNOWN, ++busy_seq, 8, FLOAT32, site);
        finish(BUSY);
    }
}

static void write_rank(const char *folder, void (*program)(void)) {
    struct identity identity = {1 + rank, PID + rank, 1, 100, 1, 10000, "boot", "host"};
    writer = allocate(1, sizeof *writer);
    now_ns = SECOND, busy_seq = 0;
    writer_init(writer, folder, &identity, (struct instant){0, now_ns, now_ns}, DEFAULT_MAX_BYTES);
    for (int id = 1; id <= 2; id++) {
        add(KIND_FRAME, (const int64_t[]){id, LANGUAGE_PYTHON, 10L * id}, 3, "/job/train.py");
        ADD(KIND_SITE, id, id);
        ADD(KIND_COMM, id, 500 + id, 0, ORIGIN_ID, rank, RANKS, 0, 0, 0, AT_STEP, 0);
        ADD(KIND_COMM_STATE, id, COMM_READY, rank, RANKS, 0, 0);
    }
    program();
    assert_int_equal(writer_flush(writer), 0);
    assert_int_equal(writer_set_heartbeat(
                         writer, (struct heartbeat){{0, 100 * SECOND, 100 * SECOND}, 0, HEARTBEAT_BEATING}),
                     0);
    writer_free(writer);
}

/* The report, from as little as is read and kept of a rank in a very large job. */
static const char *report_on(void (*program)(void), bool healthy, uint64_t operations) {
    char folder[] = "/tmp/ranktrace-tails-XXXXXX", *text;
    size_t size;
    assert_non_null(mkdtemp(folder));
    is_healthy = healthy;
    for (rank = 0; rank < RANKS; rank++)
        write_rank(folder, program);
    struct catalog catalog = {0};
    assert_true(catalog_add_path(&catalog, folder));
    struct inputs inputs = {.catalog = &catalog, .depth = {.read = operations, .kept = 8}};
    struct diagnosis *diagnosis = diagnose(&inputs, &(struct environment){0});
    const struct model *model = diagnosis->model;
    FILE *out = open_memstream(&text, &size);
    report_text(out, diagnosis_verdict(diagnosis, arrlast(model->runs)), NULL);
    fclose(out);
    FOR_EACH (process, model->processes) {
        assert_int_equal(process->reading.from_start, operations == WHOLE_HISTORY);
        unlink(process->source->files->path);
    }
    rmdir(folder);
    const char *report = format("%s", text);
    free(text);
    return report;
}

static void expect(const char *report, const char *wanted) {
    if (!strstr(report, wanted))
        fail_msg("no \"%s\" in:\n%s", wanted, report);
}

static void expect_fault_and_twin(void (*program)(void), const char *wanted) {
    expect(report_on(program, false, BRIEF), wanted);
    expect(report_on(program, true, BRIEF), "ok: every rank exited");
}

static void old_collective(void) {
    for (int seq = 1; seq <= 5; seq++)
        issue(OP_ALL_REDUCE, RARE, UNKNOWN, seq, 8, seq == 2 && is_at_fault() ? INT32 : FLOAT32, AT_METRIC);
    finish(RARE);
    run_steps(FILLER, AT_STEP);
    ADD(KIND_EXIT, 0);
}

static void test_old_mismatch_on_a_rare_communicator(void **state __attribute__((unused))) {
    expect_fault_and_twin(old_collective, "rank 1 differed in a collective on comm 2, between #1 and #4");
    expect(report_on(old_collective, false, WHOLE_HISTORY),
           "rank 1 called AllReduce of 8 x int32 sum where ranks 0,2");
}

static void old_transfer(void) {
    for (int seq = 1; seq <= 3 && rank < 2; seq++)
        issue(rank ? OP_RECV : OP_SEND, RARE, !rank, seq, 8 + (seq == 2 && is_at_fault()), FLOAT32,
              AT_METRIC);
    finish(RARE);
    run_steps(FILLER, AT_STEP);
    ADD(KIND_EXIT, 0);
}

static void test_old_mismatch_in_a_pair(void **state __attribute__((unused))) {
    expect_fault_and_twin(old_transfer,
                          "ranks 0-1 differed in a send and its receive on comm 2, between #1 and #2");
    expect(report_on(old_transfer, false, WHOLE_HISTORY), "this is the pair's transfer #2");
}

static void old_harmless_differences(void) {
    issue(OP_BROADCAST, RARE, 0, 1, rank ? 32 : 8, rank ? INT8 : FLOAT32, AT_METRIC);
    if (rank == CULPRIT) {
        ADD(KIND_NCCL_OP + OP_ALL_REDUCE, RARE, UNKNOWN, 0, 2, 999, FLOAT32, 0, 10 + RARE, AT_METRIC, 0);
        ADD(KIND_RETURN, 4); /* ncclInvalidArgument, so the number is used again */
    }
    for (int seq = 2; seq <= 4; seq++)
        issue(OP_ALL_REDUCE, RARE, UNKNOWN, seq, 8 + (seq == 3 && is_at_fault()), FLOAT32, AT_METRIC);
    finish(RARE);
    run_steps(FILLER, AT_STEP);
    ADD(KIND_EXIT, 0);
}

static void test_same_bytes_and_a_failed_call_are_no_mismatch(void **state __attribute__((unused))) {
    expect_fault_and_twin(old_harmless_differences, "rank 1 differed in a collective on comm 2");
}

static void wait_for_old_operation(void) {
    run_steps(FILLER, AT_STEP);
    if (!is_at_fault()) {
        issue(OP_ALL_REDUCE, RARE, UNKNOWN, 1, 8, FLOAT32, AT_METRIC);
        ADD(KIND_EVENT_RECORD, EVENT, 10 + RARE, 0);
    }
    run_steps(WITHIN_RECENT, AT_STEP);
    if (is_at_fault())
        return;
    ADD(KIND_EVENT_SYNC, EVENT, 0, AT_METRIC, 0, 0);
    if (is_healthy)
        ADD(KIND_RETURN, 0), ADD(KIND_EXIT, 0);
}

static void test_pending_work_from_before_the_tail(void **state __attribute__((unused))) {
    expect_fault_and_twin(wait_for_old_operation, "rank 1 has not reached AllReduce #1 on comm 2");
}

static void old_slip(void) {
    run_steps(FILLER, AT_STEP);
    run_steps(1, AT_METRIC);
    run_steps(!is_at_fault(), AT_METRIC);
    run_steps(WITHIN_RECENT, AT_STEP);
    issue(OP_BROADCAST, BUSY, 0, ++busy_seq, 8, FLOAT32, AT_METRIC);
    ADD(KIND_EXIT, 0);
}

static void test_lines_that_parted_before_the_tail(void **state __attribute__((unused))) {
    expect_fault_and_twin(old_slip, "their lines part earlier, at #20002");
}

/* As when a process is killed in the middle of a snapshot. */
static void test_a_tail_ends_as_late_as_a_record_that_it_leaves_out(void **state __attribute__((unused))) {
    struct arena *arena = arena_open();
    struct instant start = {.monotonic_ns = SECOND, .realtime_ns = SECOND};
    struct synthetic_trace trace = {.now_ns = 2 * SECOND, .thread = PID};
    struct catalog whole = {0}, tails = {0};
    trace_builder_start(&trace.builder, &(struct identity){.id = 1, .pid = PID}, start);
    synthetic_frame(&trace, LANGUAGE_NATIVE, "job", "unused", 1, "");
    catalog_add_file(&whole, synthetic_finish(&trace, start, "whole"));
    catalog_add_file(&tails, copy_trace_tail(whole.processes, 0, NULL, 0));
    struct inputs inputs = {.catalog = &tails, .depth = whole_depth(BRIEF)};
    FOR_EACH (process, diagnose(&inputs, &(struct environment){0})->model->processes)
        assert_int_equal(process->last_seen_ns, 2 * SECOND);
    assert_int_equal(arrlen(tails.processes), 1);
    arena_close(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_old_mismatch_on_a_rare_communicator),
        cmocka_unit_test(test_old_mismatch_in_a_pair),
        cmocka_unit_test(test_same_bytes_and_a_failed_call_are_no_mismatch),
        cmocka_unit_test(test_pending_work_from_before_the_tail),
        cmocka_unit_test(test_lines_that_parted_before_the_tail),
        cmocka_unit_test(test_a_tail_ends_as_late_as_a_record_that_it_leaves_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
