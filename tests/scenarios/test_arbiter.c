/* Each mechanism of diagnosis/arbitrate.c, on candidates that are made by hand. */
#include "decoder/diagnosis/arbitrate.h"
#include "tests/scenarios/expect.h"

enum { RANKS = 4, MOST_FINDINGS = 16 };

static struct rank *ranks;
static struct analysis analysis;
static struct arbiter arbiter;
static struct blocker *overdue, *also_overdue, *brief, *lasting;

static void add_blocker(int64_t waited_ns, bool is_overdue) {
    struct blocker blocker = {.longest = NEW(struct wait, .until_ns = waited_ns), .overdue = is_overdue};
    arrput(analysis.graph.blockers, blocker);
}

static void start(void) {
    ranks = allocate(RANKS, sizeof *ranks);
    for (size_t i = 0; i < RANKS; i++)
        ranks[i] = (struct rank){.number = (int)i, .index = i};
    analysis = (struct analysis){0};
    add_blocker(60 * SECOND, true);
    add_blocker(SHORTEST_HANG - 1, true);
    add_blocker(SHORTEST_HANG - 1, false);
    add_blocker(SHORTEST_HANG, false);
    overdue = &analysis.graph.blockers[0];
    also_overdue = &analysis.graph.blockers[1];
    brief = &analysis.graph.blockers[2];
    lasting = &analysis.graph.blockers[3];
    arbiter = arbiter_open(&analysis);
}

static struct rank **blame(unsigned set) {
    struct rank **suspects = NULL;
    FOR_EACH (number, numbers_in(set))
        arrput(suspects, &ranks[number]);
    return suspects;
}

static const struct blocker **only(const struct blocker *blocker) {
    const struct blocker **blockers = NULL;
    arrput(blockers, blocker);
    return blockers;
}

static const struct candidate *weigh(const struct candidate *given, size_t count) {
    struct candidate *candidates = NULL;
    for (size_t i = 0; i < count; i++)
        arrput(candidates, given[i]);
    arbiter_weigh(&arbiter, candidates);
    return candidates;
}

/* WEIGH({candidate}...): one detector's. */
#define WEIGH(...) weigh((struct candidate[]){__VA_ARGS__}, COUNT(((struct candidate[]){__VA_ARGS__})))

/* The codes serve only to tell the findings apart. */
static const char *standing(void) {
    const char *names = "";
    FOR_EACH (finding, arbiter.findings)
        names = format("%s%s%s", names, *names ? " " : "", codes[finding->code].name);
    return names;
}

TEST(test_no_candidates) {
    start();
    arbiter_weigh(&arbiter, NULL);
    assert_null(arbiter.findings);
    assert_null(arbiter.consequences);
}

TEST(test_a_candidate_becomes_a_finding) {
    start();
    const struct candidate *candidate = WEIGH({.code = CODE_STRAGGLER,
                                               .severity = SEVERITY_WARNING,
                                               .doubts = DOUBT_INFERRED,
                                               .suspects = blame(RANK(1) | RANK(3))});
    const struct finding *finding = arbiter.findings[0];
    assert_string_equal(standing(), "straggler");
    assert_int_equal(finding->severity, SEVERITY_WARNING);
    assert_int_equal(finding->doubts, DOUBT_INFERRED);
    assert_int_equal(rank_set(finding->suspects), RANK(1) | RANK(3));
    assert_ptr_equal(finding->lead, candidate);
    assert_int_equal(finding->waited_ns, 0);
}

/* ---- Blockers ---- */

TEST(test_a_blocker_is_explained_once) {
    start();
    WEIGH({.code = CODE_DEADLOCK, .blocker = overdue}, {.code = CODE_GPU_STALL, .blocker = overdue});
    WEIGH({.code = CODE_RANK_ABSENT, .blocker = overdue}, {.code = CODE_LONG_WAIT, .blocker = also_overdue});
    assert_string_equal(standing(), "deadlock long-wait");
}

TEST(test_a_candidate_explains_other_blockers) {
    start();
    WEIGH({.code = CODE_CRASH, .explains = only(overdue)});
    WEIGH({.code = CODE_RANK_ABSENT, .blocker = overdue});
    assert_string_equal(standing(), "crash");
    assert_int_equal(arbiter.findings[0]->waited_ns, 60 * SECOND);
}

TEST(test_only_the_first_to_explain_a_blocker_takes_its_wait) {
    start();
    WEIGH({.code = CODE_CRASH, .explains = only(overdue)},
          {.code = CODE_DEADLOCK, .explains = only(overdue)});
    assert_string_equal(standing(), "crash deadlock");
    assert_int_equal(arbiter.findings[1]->waited_ns, 0);
}

TEST(test_a_finding_takes_the_longest_wait) {
    start();
    WEIGH({.blocker = overdue, .explains = only(lasting)});
    assert_int_equal(arbiter.findings[0]->waited_ns, 60 * SECOND);
}

TEST(test_a_brief_wait_is_a_hang_only_if_it_is_overdue) {
    start();
    WEIGH({.blocker = brief}, {.blocker = lasting}, {.blocker = also_overdue});
    assert_int_equal(arbiter.findings[0]->waited_ns, 0);
    assert_int_equal(arbiter.findings[1]->waited_ns, SHORTEST_HANG);
    assert_int_equal(arbiter.findings[2]->waited_ns, SHORTEST_HANG - 1);
}

TEST(test_a_dropped_candidate_explains_nothing) {
    start();
    WEIGH({.code = CODE_CRASH});
    WEIGH({.code = CODE_LONG_WAIT, .is_fallback = true, .blocker = overdue, .explains = only(lasting)});
    WEIGH({.code = CODE_DEADLOCK, .blocker = overdue}, {.code = CODE_GPU_STALL, .blocker = lasting});
    assert_string_equal(standing(), "crash deadlock gpu-stall");
}

/* ---- Fallbacks ---- */

TEST(test_a_fallback_gives_way_only_to_an_error) {
    start();
    WEIGH({.code = CODE_STRAGGLER, .severity = SEVERITY_WARNING});
    WEIGH({.code = CODE_RANK_ABSENT, .is_fallback = true}, {.code = CODE_LONG_WAIT, .is_fallback = true});
    assert_string_equal(standing(), "straggler rank-absent");
}

TEST(test_a_fallback_may_join_its_group_beside_an_error) {
    start();
    WEIGH({.group = 1, .is_fallback = true, .suspects = blame(RANK(0))},
          {.group = 1, .is_fallback = true, .suspects = blame(RANK(1))});
    assert_int_equal(rank_set(arbiter.findings[0]->suspects), RANK(0) | RANK(1));
}

/* ---- Groups ---- */

TEST(test_a_group_is_merged) {
    start();
    const struct candidate *candidates = WEIGH(
        {.code = CODE_RANK_ABSENT, .group = 1, .suspects = blame(RANK(0)), .doubts = DOUBT_GUESSED_LINK},
        {.code = CODE_RANK_SILENT, .group = 2, .suspects = blame(RANK(1))},
        {.code = CODE_LONG_WAIT,
         .group = 1,
         .suspects = blame(RANK(2)),
         .doubts = DOUBT_MAY_FINISH,
         .blocker = overdue});
    const struct finding *merged = arbiter.findings[0];
    assert_string_equal(standing(), "rank-absent rank-silent");
    assert_int_equal(rank_set(merged->suspects), RANK(0) | RANK(2));
    assert_int_equal(merged->doubts, DOUBT_GUESSED_LINK | DOUBT_MAY_FINISH);
    assert_int_equal(merged->waited_ns, 60 * SECOND);
    assert_ptr_equal(merged->lead, &candidates[0]);
    assert_int_equal(arrlen(merged->merged), 2);
    assert_ptr_equal(merged->merged[1], &candidates[2]);
}

TEST(test_a_group_has_the_gravest_severity) {
    start();
    WEIGH({.group = 1, .severity = SEVERITY_NOTE}, {.group = 1, .severity = SEVERITY_ERROR},
          {.group = 1, .severity = SEVERITY_WARNING});
    assert_int_equal(arbiter.findings[0]->severity, SEVERITY_ERROR);
}

TEST(test_neither_group_0_nor_two_detectors_groups_are_merged) {
    start();
    WEIGH({.code = CODE_CRASH}, {.code = CODE_CUDA_ERROR}, {.code = CODE_DEADLOCK, .group = 1});
    WEIGH({.code = CODE_RANK_ABSENT, .group = 1});
    assert_string_equal(standing(), "crash cuda-error deadlock rank-absent");
}

/* ---- Repeats ---- */

TEST(test_a_repeat_adds_neither_suspects_nor_doubts) {
    start();
    const struct candidate *candidates = WEIGH({.code = CODE_COLLECTIVE_MISMATCH, .suspects = blame(RANK(1))},
                                               {.may_be_repeat = true,
                                                .suspects = blame(RANK(0) | RANK(1)),
                                                .doubts = DOUBT_INFERRED,
                                                .blocker = overdue});
    WEIGH({.code = CODE_RANK_ABSENT, .blocker = overdue});
    const struct finding *finding = arbiter.findings[0];
    assert_string_equal(standing(), "collective-mismatch");
    assert_int_equal(rank_set(finding->suspects), RANK(1));
    assert_int_equal(finding->doubts, 0);
    assert_int_equal(arrlen(finding->repeats), 1);
    assert_ptr_equal(finding->repeats[0], &candidates[1]);
}

TEST(test_a_repeat_needs_the_flag_a_shared_suspect_and_the_same_detector) {
    start();
    WEIGH({.code = CODE_CRASH, .suspects = blame(RANK(1))},
          {.code = CODE_CUDA_ERROR, .suspects = blame(RANK(1))},
          {.code = CODE_DEADLOCK, .suspects = blame(RANK(2)), .may_be_repeat = true});
    WEIGH({.code = CODE_RANK_ABSENT, .suspects = blame(RANK(1)), .may_be_repeat = true});
    assert_string_equal(standing(), "crash cuda-error deadlock rank-absent");
}

/* ---- Overruling ---- */

#define FAILURE(...) \
    { .is_failure = true, .may_overrule = true, __VA_ARGS__ }

static const char *standing_after_crash_at(int64_t onset_ns) {
    start();
    WEIGH({.code = CODE_STRAGGLER, .severity = SEVERITY_WARNING},
          {.code = CODE_COLLECTIVE_MISMATCH, .onset_ns = 20}, {.code = CODE_DEADLOCK, .onset_ns = 10});
    WEIGH(FAILURE(.code = CODE_CRASH, .onset_ns = onset_ns));
    return standing();
}

TEST(test_a_failure_overrules_errors_only_if_it_began_before_them_all) {
    assert_string_equal(standing_after_crash_at(9), "straggler crash");
    assert_string_equal(standing_after_crash_at(10), "straggler collective-mismatch deadlock");
    assert_string_equal(standing_after_crash_at(15), "straggler collective-mismatch deadlock");
}

TEST(test_the_earliest_failure_decides_for_all) {
    start();
    WEIGH({.code = CODE_COLLECTIVE_MISMATCH, .onset_ns = 10});
    WEIGH(FAILURE(.code = CODE_CRASH, .onset_ns = 20), FAILURE(.code = CODE_CUDA_ERROR, .onset_ns = 5),
          FAILURE(.code = CODE_RANK_EXITED, .onset_ns = 30));
    assert_string_equal(standing(), "crash cuda-error rank-exited");
}

TEST(test_an_explained_failure_overrules_nothing) {
    start();
    WEIGH({.code = CODE_COLLECTIVE_MISMATCH, .onset_ns = 10, .blocker = overdue});
    WEIGH(FAILURE(.code = CODE_RANK_EXITED, .onset_ns = 5, .blocker = overdue));
    assert_string_equal(standing(), "collective-mismatch");
}

TEST(test_a_failure_is_never_overruled) {
    start();
    WEIGH({.code = CODE_DUPLICATE_GPU, .is_failure = true, .onset_ns = 10});
    WEIGH(FAILURE(.code = CODE_CRASH, .onset_ns = 5));
    assert_string_equal(standing(), "duplicate-gpu");
}

TEST(test_an_earlier_onset_alone_overrules_nothing) {
    start();
    WEIGH({.code = CODE_COLLECTIVE_MISMATCH, .onset_ns = 10});
    WEIGH({.code = CODE_DEADLOCK, .onset_ns = 5});
    assert_string_equal(standing(), "collective-mismatch deadlock");
}

/* ---- Consequences, and the cap ---- */

TEST(test_consequences_are_set_aside) {
    start();
    WEIGH({.code = CODE_COLLECTIVE_MISMATCH, .onset_ns = 10});
    const struct candidate *consequences =
        WEIGH(FAILURE(.code = CODE_RANK_KILLED, .is_consequence = true, .onset_ns = 5, .blocker = overdue));
    WEIGH({.code = CODE_RANK_ABSENT, .blocker = overdue});
    assert_string_equal(standing(), "collective-mismatch rank-absent");
    assert_ptr_equal(arbiter.consequences, consequences);
}

TEST(test_findings_are_capped_but_their_groups_still_grow) {
    start();
    struct candidate *many = allocate(MOST_FINDINGS + 2, sizeof *many);
    many[0].group = 1;
    many[MOST_FINDINGS + 1] = (struct candidate){.group = 1, .suspects = blame(RANK(3))};
    weigh(many, MOST_FINDINGS + 2);
    assert_int_equal(arrlen(arbiter.findings), MOST_FINDINGS);
    assert_int_equal(rank_set(arbiter.findings[0]->suspects), RANK(3));
}

TEST(test_the_first_error_stands_however_many_warnings_precede_it) {
    start();
    for (int i = 0; i <= MOST_FINDINGS; i++)
        WEIGH({.code = CODE_LONG_WAIT, .severity = SEVERITY_WARNING});
    assert_int_equal(arrlen(arbiter.findings), MOST_FINDINGS);
    WEIGH({.code = CODE_GPU_STALL}, {.code = CODE_DEADLOCK});
    assert_int_equal(arrlen(arbiter.findings), MOST_FINDINGS + 1);
    assert_int_equal(arrlast(arbiter.findings)->code, CODE_GPU_STALL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_candidates),
        cmocka_unit_test(test_a_candidate_becomes_a_finding),
        cmocka_unit_test(test_a_blocker_is_explained_once),
        cmocka_unit_test(test_a_candidate_explains_other_blockers),
        cmocka_unit_test(test_only_the_first_to_explain_a_blocker_takes_its_wait),
        cmocka_unit_test(test_a_finding_takes_the_longest_wait),
        cmocka_unit_test(test_a_brief_wait_is_a_hang_only_if_it_is_overdue),
        cmocka_unit_test(test_a_dropped_candidate_explains_nothing),
        cmocka_unit_test(test_a_fallback_gives_way_only_to_an_error),
        cmocka_unit_test(test_a_fallback_may_join_its_group_beside_an_error),
        cmocka_unit_test(test_a_group_is_merged),
        cmocka_unit_test(test_a_group_has_the_gravest_severity),
        cmocka_unit_test(test_neither_group_0_nor_two_detectors_groups_are_merged),
        cmocka_unit_test(test_a_repeat_adds_neither_suspects_nor_doubts),
        cmocka_unit_test(test_a_repeat_needs_the_flag_a_shared_suspect_and_the_same_detector),
        cmocka_unit_test(test_a_failure_overrules_errors_only_if_it_began_before_them_all),
        cmocka_unit_test(test_the_earliest_failure_decides_for_all),
        cmocka_unit_test(test_an_explained_failure_overrules_nothing),
        cmocka_unit_test(test_a_failure_is_never_overruled),
        cmocka_unit_test(test_an_earlier_onset_alone_overrules_nothing),
        cmocka_unit_test(test_consequences_are_set_aside),
        cmocka_unit_test(test_findings_are_capped_but_their_groups_still_grow),
        cmocka_unit_test(test_the_first_error_stands_however_many_warnings_precede_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
