/* Over many random programs: no healthy one is blamed, and no wrong rank is named as certain. Helpers, a
 * recovery, a suspension, a second healthy world and an earlier copy of a host change no suspects.
 *
 * test_random_programs [COUNT [FIRST_SEED [FOLDER]]] prints the verdict of each program that fails, with the
 * fewest additions that make it fail, and leaves its traces in FOLDER/SEED. */
#include "decoder/diagnosis/diagnose.h"
#include "decoder/report/json.h"
#include "decoder/report/text.h"
#include "tests/property/job.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static long program_count = 5000, first_seed = 1;
static const char *folder;

static const char *const addition_names[ADDITION_COUNT] = {"helpers", "recovery", "suspension",
                                                           "second world", "earlier copy"};

static struct {
    long hung, failed;
    long healthy[ADDITION_COUNT], blamed[ADDITION_COUNT]; /* in which the verdict shows that addition */
    long found_despite_copy;
} tally;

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

/* Half are diagnosed as the traces are taken, and the others at an unknown time. */
static const struct verdict **verdicts_on(const struct job *job, const struct catalog *catalog, size_t kept) {
    struct inputs inputs = {.catalog = catalog, .depth = {.read = RECENT_OPERATIONS, .kept = kept}};
    struct environment environment = {.realtime_ns = job->program->seed >> 20 & 1 ? job_wall_time(job) : 0};
    return diagnosis_verdicts(diagnose(&inputs, &environment));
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
static const char *fault_when_compacted(const struct job *job, const struct catalog *catalog,
                                        const struct verdict *whole, size_t kept) {
    const struct verdict **all = verdicts_on(job, catalog, kept), *folded = arrlast(all);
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

/* ---- Additions ---- */

enum { STRANGER = 1 << MAX_RANKS }; /* any suspect that is no rank of the program, or has a wrong number */

struct blame {
    const struct verdict *verdict;
    const struct finding *first; /* error, or NULL */
    unsigned suspects;           /* of all errors: a bit for each rank of the program */
    unsigned certain_suspects;
    bool has_other_errors; /* in another run */
};

/* Without variables, nothing but the communicators says how ranks are numbered. */
static unsigned suspect_bit(const struct job *job, const struct rank *suspect) {
    for (int rank = 0; rank < job->program->ranks; rank++) {
        const struct actor *actor = job->ranks[rank];
        if ((suspect->process ? suspect->process->identity.pid == actor->pid : actor->is_untraced) &&
            (suspect->number == actor->number || job->program->launch == LAUNCH_BARE))
            return 1U << rank;
    }
    return STRANGER;
}

/* The newest run is the one that is shown. Two worlds need be one run only if something joins them. */
static struct blame blame_in(const struct job *job, const struct verdict **all, unsigned additions) {
    struct blame blame = {.verdict = arrlast(all)};
    bool may_be_apart =
        additions >> SECOND_WORLD & 1 && !job->has_bridge && job->program->launch != LAUNCH_SCRIPT;
    FOR_EACH (verdict, all)
        if (may_be_apart && verdict_has_error(verdict))
            blame.verdict = verdict;
    FOR_EACH (verdict, all)
        blame.has_other_errors |= verdict != blame.verdict && verdict_has_error(verdict);
    FOR_EACH (finding, blame.verdict->findings) {
        if (finding->severity != SEVERITY_ERROR)
            continue;
        blame.first = blame.first ?: finding;
        FOR_EACH (rank, finding->suspects) {
            blame.suspects |= suspect_bit(job, rank);
            blame.certain_suspects |= finding->certainty == CERTAIN ? suspect_bit(job, rank) : 0;
        }
    }
    return blame;
}

/* A copy that takes the place of a host's later traces may lack the fault, or the waits that lead to it. Then
 * nothing can name the same suspects, and this is what still holds. */
static const char *fault_with_only_a_copy(const struct job *job, struct blame plain, struct blame got) {
    const struct program *program = job->program;
    unsigned culprit = 1U << program->culprit, copied = 0;
    bool lacks_calls = false;
    for (int rank = 0; rank < program->ranks; rank++)
        if (job->ranks[rank]->host == job->copy.host) {
            copied |= 1U << rank;
            FOR_EACH_PTR (record, job->ranks[rank]->records)
                lacks_calls |= record->time_ns > job->copy.ns && record->thread == job->ranks[rank]->pid;
        }
    if (got.certain_suspects && !(got.certain_suspects & culprit))
        return "a wrong rank is named as certain";
    if (got.suspects & STRANGER)
        return "a stranger is blamed";
    /* A plain copy looks just like a lost host, so against a culprit that is lost or has no trace, the same
     * traces could come from the opposite truth. */
    bool is_undecidable =
        !job->copy.is_packed && (program->fault == NODE_LOST || program->fault == ASLEEP_UNTRACED);
    if (is_undecidable || copied & culprit)
        return NULL;
    bool sees_culprit = program->fault == ASLEEP || program->fault == NODE_LOST;
    if (sees_culprit && got.suspects & culprit && got.suspects != culprit)
        return "the ranks of the earlier copy are blamed beside the culprit";
    bool shows_all = !lacks_calls && job->stuck & ~copied && !(plain.suspects & copied);
    bool shows_culprit = sees_culprit && job->held_by_culprit & ~copied;
    tally.found_despite_copy += lacks_calls && shows_culprit;
    return (shows_all || shows_culprit) && got.suspects != plain.suspects ? "the suspects change" : NULL;
}

static const char *fault_with_additions(const struct job *job, unsigned additions, struct blame plain,
                                        struct blame got) {
    if (got.has_other_errors)
        return "another run has an error";
    if (job->program->fault <= CUT_SHORT)
        return got.first ? "a healthy program is blamed" : NULL;
    if (job->copy.host != UNKNOWN && !job->copy.is_spare)
        return fault_with_only_a_copy(job, plain, got);
    /* With neither a trace nor variables, a rank has no number but its place in the one communicator of all.
     */
    bool may_lack_number = job->program->fault == ASLEEP_UNTRACED && job->program->launch == LAUNCH_BARE &&
                           additions & (1U << RECOVERY | 1U << SECOND_WORLD);
    if ((got.suspects != plain.suspects && (got.suspects || !may_lack_number)) || !got.first != !plain.first)
        return "the suspects change";
    return got.first && got.first->code != plain.first->code ? "the code changes" : NULL;
}

/* Whether the addition has reached the decoder, by its model and not by the job's word. */
static bool shows(const struct model *model, const struct job *job, enum addition addition) {
    FOR_EACH (process, model->processes) {
        const struct actor *actor = NULL;
        FOR_EACH (each, job->actors)
            actor = each->pid == process->identity.pid ? each : actor;
        bool is_early = false;
        FOR_EACH_PTR (file, process->source->files)
            is_early |= starts_with(file->path, "earlier-");
        const bool found[] = {[HELPERS] = actor->part == PART_HELPER,
                              [RECOVERY] = actor->part == PART_VICTIM && process->members,
                              [SUSPENSION] = process->suspensions && process->members,
                              [SECOND_WORLD] = actor->world && process->members,
                              [EARLIER_COPY] = is_early && process->members};
        if (found[addition])
            return true;
    }
    return false;
}

static void report(const struct job *job, long seed, unsigned additions, const char *fault,
                   const struct verdict **all) {
    const struct program *program = job->program;
    printf("seed %ld, fault %d in rank %d, launch %d", seed, program->fault, program->culprit,
           program->launch);
    for (enum addition addition = 0; addition < ADDITION_COUNT; addition++)
        if (additions >> addition & 1)
            printf(", %s", addition_names[addition]);
    printf(": %s\n", fault);
    FOR_EACH (verdict, all)
        report_text(stdout, verdict, NULL);
    if (folder)
        job_save(job, format("%s/%ld", folder, seed));
    tally.failed++;
}

static bool passes_with(const struct program *program, long seed, struct blame plain, unsigned additions) {
    struct job *job = job_with(program, additions);
    const struct verdict **all = verdicts_on(job, job_traces(job), SIZE_MAX);
    const char *fault = fault_with_additions(job, additions, plain, blame_in(job, all, additions));
    for (enum addition addition = 0; addition < ADDITION_COUNT; addition++) {
        unsigned fewer = additions & ~(1U << addition);
        if (fewer == additions)
            continue;
        if (fault && fewer && !passes_with(program, seed, plain, fewer))
            return false;
        bool is_shown = shows(all[0]->analysis->model, job, addition);
        tally.healthy[addition] += is_shown && program->fault <= CUT_SHORT;
        tally.blamed[addition] += is_shown && plain.suspects;
    }
    if (fault)
        report(job, seed, additions, fault, all);
    return !fault;
}

/* Every other program gets one addition, and the rest get any set of them. */
static unsigned additions_for(long seed) {
    return seed % 2 ? 1U << seed / 2 % ADDITION_COUNT : 1 + seed / 2 % ((1 << ADDITION_COUNT) - 1);
}

static void check(long seed) {
    static struct program program;
    struct arena *arena = arena_open();
    program_generate(&program, &(uint64_t){(uint64_t)seed << 20});
    struct job *job = job_with(&program, 0);
    struct catalog *catalog = job_traces(job);
    const struct verdict **all = verdicts_on(job, catalog, SIZE_MAX);
    const char *fault = arrlen(all) > 1 ? "one job has several runs" : fault_in(&program, job->stuck, all[0]);
    fault = fault ?: fault_when_compacted(job, catalog, all[0], seed % 4);
    if (fault)
        report(job, seed, 0, fault, all);
    else
        passes_with(&program, seed, blame_in(job, all, 0), additions_for(seed));
    tally.hung += job->stuck != 0;
    arena_close(arena);
}

static void test_verdicts(void **state __attribute__((unused))) {
    for (long seed = first_seed; seed < first_seed + program_count; seed++)
        check(seed);
    printf("%ld programs, %ld of which hung: %ld wrong verdicts\n", program_count, tally.hung, tally.failed);
    for (enum addition addition = 0; addition < ADDITION_COUNT; addition++)
        printf("%s: in %ld healthy programs, and in %ld with suspects\n", addition_names[addition],
               tally.healthy[addition], tally.blamed[addition]);
    assert_int_equal(tally.failed, 0);
    assert_true(tally.hung >= program_count / 4);
    for (enum addition addition = 0; addition < ADDITION_COUNT; addition++) {
        assert_true(tally.healthy[addition] >= program_count / 50);
        assert_true(tally.blamed[addition] >= program_count / 20);
    }
    assert_true(tally.found_despite_copy >= program_count / 400);
}

int main(int count, char **words) {
    program_count = count > 1 ? strtol(words[1], NULL, 10) : program_count;
    first_seed = count > 2 ? strtol(words[2], NULL, 10) : first_seed;
    folder = count > 3 ? words[3] : NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_verdicts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
