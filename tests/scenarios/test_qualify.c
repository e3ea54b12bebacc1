/* What each doubt, and each gap in the evidence, costs a finding: diagnosis/qualify.c. */
#include "decoder/diagnosis/qualify.h"
#include "tests/scenarios/made_up_job.h"

enum { ALL = FIRST_RANKS(3), SUSPECT = RANK(1), OTHERS = ALL & ~SUSPECT };

/* A test may change any of these before it calls qualified(). */
static struct analysis analysis;
static struct coverage coverage;
static struct rank **ranks;

static void read_job(void) {
    analysis = *verdict_at(100)->analysis;
    coverage = coverage_of(&analysis);
    ranks = analysis.run->ranks;
}

static void read_plain_job(void) {
    start_job(ALL);
    read_job();
}

static struct finding *qualified(struct candidate lead, unsigned suspects) {
    struct finding *finding =
        NEW(struct finding, .code = lead.code, .doubts = lead.doubts, .lead = duplicate(&lead, sizeof lead));
    FOR_EACH (rank, numbers_in(suspects))
        arrput(finding->suspects, ranks[rank]);
    qualify(finding, &analysis, &coverage);
    finding->text.details = json_object();
    describe_doubts(finding, &coverage);
    return finding;
}

static const struct candidate absence = {.code = CODE_RANK_ABSENT},
                              mismatch = {.code = CODE_COLLECTIVE_MISMATCH},
                              death = {.code = CODE_CRASH, .is_failure = true};

static const char *doubt_names(const struct finding *finding) {
    const char *names = "";
    const json_t *list = json_object_get(finding->text.details, "doubts");
    assert_true(json_is_array(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        names = format("%s%s%s", names, i ? " " : "", json_string_value(json_array_get(list, i)));
    return names;
}

/* ---- Doubts that a detector has ---- */

TEST(test_the_cost_and_name_of_each_doubt) {
    static const struct {
        unsigned doubts;
        enum certainty certainty;
        const char *names;
    } rows[] = {{0, CERTAIN, ""},
                {DOUBT_GUESSED_LINK, LIKELY, "guessed-link"},
                {DOUBT_MAY_FINISH, LIKELY, "may-finish"},
                {DOUBT_UNSEEN_RANK, LIKELY, "unseen-rank"},
                {DOUBT_INFERRED, LIKELY, "inferred"},
                {DOUBT_MISSING_RECORDS, LIKELY, "missing-records"},
                {DOUBT_RIVAL_CAUSES, POSSIBLE, "rival-causes"},
                {DOUBT_HIDDEN_WAIT, POSSIBLE, "hidden-wait"},
                {DOUBT_UNKNOWN_ORDER, POSSIBLE, "unknown-order"},
                {DOUBT_UNSOUND_RECORDS, POSSIBLE, "unsound-records"},
                {DOUBT_GUESSED_LINK | DOUBT_INFERRED, LIKELY, "guessed-link inferred"},
                {DOUBT_INFERRED | DOUBT_HIDDEN_WAIT, POSSIBLE, "inferred hidden-wait"}};
    read_plain_job();
    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct finding *finding =
            qualified((struct candidate){.code = CODE_RANK_ABSENT, .doubts = rows[i].doubts}, SUSPECT);
        assert_int_equal(finding->certainty, rows[i].certainty);
        assert_string_equal(doubt_names(finding), rows[i].names);
    }
}

TEST(test_alternative_suspects_are_rivals) {
    read_plain_job();
    struct candidate alternative = {.code = CODE_RANK_ABSENT, .is_alternative = true};
    assert_int_equal(qualified(alternative, OTHERS)->doubts, DOUBT_RIVAL_CAUSES);
    assert_int_equal(qualified(alternative, SUSPECT)->doubts, 0);
    assert_int_equal(qualified(absence, OTHERS)->doubts, 0);
}

TEST(test_gaps_add_to_a_detectors_doubts) {
    read_plain_job();
    ranks[0]->process->reading.damage = "cut";
    coverage = coverage_of(&analysis);
    struct candidate guess = {.code = CODE_RANK_ABSENT, .doubts = DOUBT_GUESSED_LINK, .is_alternative = true};
    assert_string_equal(doubt_names(qualified(guess, OTHERS)),
                        "guessed-link missing-records rival-causes unsound-records");
}

/* ---- Gaps in the whole job ---- */

TEST(test_a_rank_without_a_trace_may_be_at_fault_instead) {
    read_plain_job();
    ranks[2]->process = NULL;
    arrput(coverage.missing, ranks[2]);
    assert_int_equal(qualified(absence, SUSPECT)->doubts, DOUBT_MISSING_RECORDS);
    assert_int_equal(qualified(absence, RANK(2))->doubts, 0);
    assert_int_equal(qualified(absence, NOBODY)->doubts, 0);
}

TEST(test_damage_to_another_ranks_file) {
    read_plain_job();
    ranks[0]->process->reading.damage = "cut";
    coverage = coverage_of(&analysis);
    const struct finding *finding = qualified(absence, SUSPECT);
    assert_int_equal(finding->doubts, DOUBT_MISSING_RECORDS);
    assert_null(finding->text.evidence);
}

TEST(test_damage_to_the_suspects_file_can_feign_only_a_missing_call) {
    read_plain_job();
    ranks[1]->process->reading.damage = "cut";
    coverage = coverage_of(&analysis);
    const struct finding *finding = qualified(absence, SUSPECT);
    assert_int_equal(finding->doubts, DOUBT_MISSING_RECORDS | DOUBT_UNSOUND_RECORDS);
    assert_int_equal(arrlen(finding->text.evidence), 1);
    assert_int_equal(qualified(mismatch, SUSPECT)->doubts, DOUBT_MISSING_RECORDS);
}

TEST(test_a_damaged_stray_file_may_be_that_of_a_rank_without_a_trace) {
    read_plain_job();
    ranks[2]->process = NULL;
    coverage.has_damaged_stray = true;
    assert_int_equal(qualified(absence, RANK(2))->doubts, DOUBT_UNSOUND_RECORDS);
    assert_int_equal(qualified(absence, SUSPECT)->doubts, 0);
}

TEST(test_mixed_keys_of_redaction) {
    read_plain_job();
    ranks[2]->process->reading.heartbeat.redaction = 1;
    coverage = coverage_of(&analysis);
    assert_int_equal(qualified(mismatch, NOBODY)->doubts, DOUBT_UNSOUND_RECORDS);
}

/* ---- Gaps in the suspect's trace, which cost the other ranks nothing ---- */

static void expect_gap_in_suspect(void) {
    assert_int_equal(qualified(absence, SUSPECT)->doubts, DOUBT_MISSING_RECORDS);
    assert_int_equal(qualified(absence, ALL)->doubts, DOUBT_MISSING_RECORDS);
    assert_int_equal(qualified(absence, OTHERS)->doubts, 0);
}

TEST(test_lost_records) {
    read_plain_job();
    ranks[1]->process->reading.heartbeat.records_lost = 1;
    expect_gap_in_suspect();
}

TEST(test_a_graph_that_is_not_tracked) {
    start_job(ALL);
    record(SUSPECT, KIND_GRAPH_UNTRACKED, FIELDS(call, 0), NULL);
    read_job();
    expect_gap_in_suspect();
}

TEST(test_hidden_waits_cast_no_doubt_on_a_failure) {
    start_job(ALL);
    record(SUSPECT, KIND_NOTICE, FIELDS(notice, NOTICE_UNKNOWN_BACKEND), NULL);
    read_job();
    expect_gap_in_suspect();
    assert_int_equal(qualified(death, SUSPECT)->doubts, 0);
}

static void make_group(unsigned makers, const char *name, const char *purpose) {
    FOR_EACH (rank, numbers_in(makers))
        record(RANK(rank), KIND_TORCH_GROUP,
               FIELDS(group, .group = 1, .backend = LIBRARY_NCCL, .rank = rank, .size = 3), NULL);
    record(makers, KIND_GROUP_NAME, FIELDS(group_call, .group = 1), TEXTS(name));
    record(makers, KIND_GROUP_PURPOSE, FIELDS(group_call, .group = 1), TEXTS(purpose));
}

TEST(test_pytorch_without_its_default_group) {
    start_job(ALL);
    set_variable(SUSPECT, "RANK", "1");
    set_variable(SUSPECT, "WORLD_SIZE", "3");
    make_group(OTHERS, "0", "default_pg");
    make_group(SUSPECT, "1", "undefined");
    read_job();
    expect_gap_in_suspect();
}

/* ---- Flight Recorder dumps ---- */

TEST(test_dumps_prove_only_a_mismatch) {
    static const struct {
        int64_t flags;
        unsigned of_mismatch, of_absence;
    } rows[] = {{0, 0, DOUBT_MISSING_RECORDS},
                {FLIGHT_NO_STACKS | FLIGHT_TIME_GUESSED, 0, DOUBT_MISSING_RECORDS},
                {FLIGHT_RENUMBERED, DOUBT_UNSOUND_RECORDS, DOUBT_MISSING_RECORDS},
                {FLIGHT_MEMBERS_GUESSED, DOUBT_UNSOUND_RECORDS, DOUBT_UNSOUND_RECORDS},
                {FLIGHT_UNKNOWN_KIND, DOUBT_UNSOUND_RECORDS, DOUBT_UNSOUND_RECORDS}};
    read_plain_job();
    analysis.shows = SHOWS_HISTORY;
    for (size_t i = 0; i < COUNT(rows); i++) {
        analysis.dump_flags = rows[i].flags;
        assert_int_equal(qualified(mismatch, SUSPECT)->doubts, rows[i].of_mismatch);
        assert_int_equal(qualified(absence, SUSPECT)->doubts, rows[i].of_absence);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_cost_and_name_of_each_doubt),
        cmocka_unit_test(test_alternative_suspects_are_rivals),
        cmocka_unit_test(test_gaps_add_to_a_detectors_doubts),
        cmocka_unit_test(test_a_rank_without_a_trace_may_be_at_fault_instead),
        cmocka_unit_test(test_damage_to_another_ranks_file),
        cmocka_unit_test(test_damage_to_the_suspects_file_can_feign_only_a_missing_call),
        cmocka_unit_test(test_a_damaged_stray_file_may_be_that_of_a_rank_without_a_trace),
        cmocka_unit_test(test_mixed_keys_of_redaction),
        cmocka_unit_test(test_lost_records),
        cmocka_unit_test(test_a_graph_that_is_not_tracked),
        cmocka_unit_test(test_hidden_waits_cast_no_doubt_on_a_failure),
        cmocka_unit_test(test_pytorch_without_its_default_group),
        cmocka_unit_test(test_dumps_prove_only_a_mismatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
