/* Over many random programs: no healthy one is blamed, and no wrong rank is named as certain.
 *
 * test_random_programs [COUNT [FIRST_SEED]] prints the verdict of each program that fails. */
#include "decoder/diagnosis/diagnose.h"
#include "decoder/report/json.h"
#include "decoder/report/text.h"
#include "decoder/trace/read/search.h"
#include "tests/property/program.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

static long program_count = 10000, first_seed = 1;

static bool suspects(const struct finding *finding, int number) {
    FOR_EACH (rank, finding->suspects)
        if (rank->number == number)
            return true;
    return false;
}

/* A cycle and a tie name others beside the culprit. A rank that merely stops is named alone. */
static const char *wrong_blame(const struct program *program, const struct finding *finding) {
    bool stops = program->halt_at >= 0;
    if (finding->severity != SEVERITY_ERROR)
        return NULL;
    if (program->fault <= CUT_SHORT)
        return "a healthy program is blamed";
    if (finding->certainty == CERTAIN &&
        (!suspects(finding, program->culprit) || (stops && arrlen(finding->suspects) > 1)))
        return "a wrong rank is named as certain";
    return finding->certainty == CERTAIN && program->fault == ASLEEP_UNTRACED ? "certain without a trace"
                                                                              : NULL;
}

static const char *fault_in(const struct program *program, bool hangs, const struct verdict *verdict) {
    FOR_EACH (finding, verdict->findings)
        if (wrong_blame(program, finding))
            return wrong_blame(program, finding);
    if (program->fault == NO_FAULT && verdict->state != STATE_OK)
        return "a healthy program is not ok";
    if (((hangs && program->fault > CUT_SHORT) || program->fault == OTHER_ARGUMENT) &&
        !verdict_has_error(verdict))
        return "the fault is missed";
    const char *wanted = program->fault == OTHER_ARGUMENT ? "collective-mismatch"
                         : !hangs                         ? NULL
                         : program->fault == NODE_LOST    ? "rank-silent"
                         : program->halt_at >= 0          ? "rank-absent"
                                                          : NULL;
    if (wanted && (!equal(codes[verdict->findings[0]->code].name, wanted) ||
                   !suspects(verdict->findings[0], program->culprit)))
        return "the first finding is not the planted fault";
    return NULL;
}

static const struct verdict *last_verdict(const struct catalog *catalog, size_t kept) {
    struct inputs inputs = {.catalog = catalog, .depth = {.read = RECENT_OPERATIONS, .kept = kept}};
    const struct verdict **all = diagnosis_verdicts(diagnose(&inputs, &(struct environment){0}));
    return arrlast(all);
}

static json_t *json_of(const struct verdict *verdict) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    report_print_json(out, verdict, NULL);
    fclose(out);
    json_t *report = json_loads(text, 0, NULL);
    free(text);
    assert_non_null(report);
    return report;
}

/* A large job's processes keep few operations whole. That must change nothing. */
static const char *fault_when_compacted(const struct catalog *catalog, const struct verdict *whole,
                                        size_t kept) {
    const struct verdict *folded = last_verdict(catalog, kept);
    json_t *wanted = json_of(whole), *got = json_of(folded);
    json_object_del(json_object_get(wanted, "coverage"), "blind_spots"); /* one says that it was folded */
    json_object_del(json_object_get(got, "coverage"), "blind_spots");
    bool is_same = json_equal(wanted, got);
    json_decref(wanted);
    json_decref(got);
    if (!is_same)
        report_text(stdout, folded, NULL);
    return is_same ? NULL : "folding changes the verdict, to the one above";
}

static bool passes(uint64_t first, const char *directory, long *hung) {
    static struct program program;
    uint64_t seed = first << 20;
    program_generate(&program, &seed);
    bool hangs = program_run(&program, &seed, directory);
    struct arena *arena = arena_open();
    struct catalog catalog = {0};
    assert_true(catalog_add_path(&catalog, directory));
    const struct verdict *verdict = last_verdict(&catalog, SIZE_MAX);
    const char *fault =
        fault_in(&program, hangs, verdict) ?: fault_when_compacted(&catalog, verdict, first % 4);
    if (fault) {
        printf("seed %lu, fault %d in rank %d: %s\n", (unsigned long)first, program.fault, program.culprit,
               fault);
        report_text(stdout, verdict, NULL);
    }
    FOR_EACH_PTR (source, catalog.processes)
        unlink(source->files->path);
    arena_close(arena);
    *hung += hangs;
    return !fault;
}

static void test_verdicts(void **state __attribute__((unused))) {
    char directory[] = "/dev/shm/ranktrace-programs-XXXXXX";
    long failed = 0, hung = 0;
    assert_non_null(mkdtemp(directory));
    for (long seed = first_seed; seed < first_seed + program_count; seed++)
        failed += !passes(seed, directory, &hung);
    rmdir(directory);
    printf("%ld programs, %ld of which hung: %ld wrong verdicts\n", program_count, hung, failed);
    assert_int_equal(failed, 0);
    assert_true(hung >= program_count / 4);
}

int main(int count, char **words) {
    program_count = count > 1 ? strtol(words[1], NULL, 10) : program_count;
    first_seed = count > 2 ? strtol(words[2], NULL, 10) : first_seed;
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_verdicts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
