#include "decoder/diagnosis/verdict.h"

#include "decoder/diagnosis/arbitrate.h"
#include "decoder/diagnosis/odd_host.h"
#include "decoder/diagnosis/qualify.h"
#include "decoder/rules/rank_words.h"

const char *state_name(enum state state) {
    return (const char *[]){"ok", "running", "hung", "failed", "unknown"}[state];
}

const char *severity_name(enum severity severity) {
    return (const char *[]){"error", "warning", "note"}[severity];
}

const char *certainty_name(enum certainty certainty) {
    return (const char *[]){"certain", "likely", "possible"}[certainty];
}

/* Dumps cannot show that a job is well. Snapshots can, if its ranks moved, which makes their finding a note.
 */
static bool can_show_health(const struct verdict *verdict) {
    const struct analysis *analysis = verdict->analysis;
    return analysis->communicates && !verdict->coverage.has_mixed_keys &&
           analysis_shows(analysis, SHOWS_STACKS) &&
           (analysis_shows(analysis, SHOWS_HISTORY) || !verdict_lead(verdict));
}

static enum state state_of(const struct verdict *verdict) {
    if (verdict_has_error(verdict))
        return verdict->findings[0]->lead->is_failure || !verdict->findings[0]->waited_ns ? STATE_FAILED
                                                                                          : STATE_HUNG;
    if (!can_show_health(verdict))
        return STATE_UNKNOWN;
    if (run_exited_cleanly(verdict->run))
        return STATE_OK;
    FOR_EACH (rank, verdict->run->ranks)
        if (rank->process && process_is_live(rank->process))
            return STATE_RUNNING;
    return STATE_UNKNOWN;
}

static void describe(struct verdict *verdict) {
    const struct analysis *analysis = verdict->analysis;
    verdict->rows = allocate(arrlenu(verdict->run->ranks), sizeof *verdict->rows);
    FOR_EACH (rank, verdict->run->ranks)
        if (verdict->state != STATE_OK)
            verdict->rows[rank->index].waiting = analysis->graph.waiting[rank->index];
    FOR_EACH (finding, verdict->findings) {
        finding->text =
            (struct description){.analysis = analysis, .rows = verdict->rows, .details = json_object()};
        finding->lead->describe(finding, &finding->text);
        describe_doubts(finding, &verdict->coverage);
        advise_on_coverage(&finding->text);
    }
    describe_odd_hosts(verdict->run, verdict->findings);
    coverage_describe(&verdict->coverage, analysis, verdict->findings);
    FOR_EACH (rank, verdict->run->ranks) {
        struct row *row = &verdict->rows[rank->index];
        if (!row->text)
            *row = rank_row(analysis, rank, row->waiting);
    }
}

struct verdict *verdict_on(const struct model *model, const struct run *run, bool wants_stragglers) {
    const struct analysis *analysis = analysis_of(model, run);
    struct verdict *verdict =
        NEW(struct verdict, .run = run, .analysis = analysis,
            .findings = arbitrate(analysis, wants_stragglers), .coverage = coverage_of(analysis));
    FOR_EACH (finding, verdict->findings)
        qualify(finding, analysis, &verdict->coverage);
    verdict->state = state_of(verdict);
    describe(verdict);
    return verdict;
}
