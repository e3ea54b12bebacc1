#include "decoder/rules/verdict.h"

#include "decoder/rules/activity.h"

#include <stdarg.h>
#include <stdio.h>

const char *state_name(enum state state) {
    return (const char *[]){"ok", "running", "hung", "failed", "unknown"}[state];
}

const char *severity_name(enum severity severity) {
    return (const char *[]){"error", "warning", "note"}[severity];
}

const char *certainty_name(enum certainty certainty) {
    return (const char *[]){"certain", "likely", "possible"}[certainty];
}

struct finding *verdict_add(struct verdict *verdict, const struct code *code, enum certainty certainty,
                            const char *summary) {
    struct finding *finding =
        NEW(struct finding, code, SEVERITY_ERROR, certainty, summary, .order = verdict->rule_order);
    arrput(verdict->findings, finding);
    return finding;
}

bool verdict_has_error(const struct verdict *verdict) {
    FOR_EACH (finding, verdict->findings)
        if (finding->severity == SEVERITY_ERROR && !finding->withdrawn)
            return true;
    return false;
}

void finding_say(struct finding *finding, const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    arrput(finding->evidence, format_list(pattern, values));
    va_end(values);
}

void finding_advise(struct finding *finding, const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    arrput(finding->advice, format_list(pattern, values));
    va_end(values);
}

void finding_explains(struct finding *finding, struct root *root) {
    root->explained = true;
    if (root->overdue || wait_ns(root->longest) >= SECOND / 4)
        finding->waited_ns = max64(finding->waited_ns, wait_ns(root->longest));
}

static enum state find_state(const struct verdict *verdict) {
    if (verdict->findings && verdict_has_error(verdict))
        return verdict->findings[0]->is_failure || !verdict->findings[0]->waited_ns ? STATE_FAILED
                                                                                    : STATE_HUNG;
    bool all_clean = true, any_live = false;
    FOR_EACH (rank, verdict->run->ranks) {
        all_clean &= rank->process && process_exited_cleanly(rank->process);
        any_live |= rank->process && process_is_live(rank->process);
    }
    if (verdict->is_undecided || !run_communicates(verdict->run))
        return STATE_UNKNOWN;
    return all_clean ? STATE_OK : any_live ? STATE_RUNNING : STATE_UNKNOWN;
}

static int compare_rules(const void *a, const void *b) {
    return COMPARE((*(const struct rule *const *)a)->order, (*(const struct rule *const *)b)->order);
}

/* Stable, so that each rule's own order stands. */
static void sort_findings(struct verdict *verdict) {
    struct finding **sorted = NULL;
    FOR_EACH (finding, verdict->findings) {
        if (finding->withdrawn)
            continue;
        ptrdiff_t at = arrlen(sorted);
        while (at && (COMPARE(sorted[at - 1]->severity, finding->severity)
                          ?: COMPARE(sorted[at - 1]->order, finding->order)) > 0)
            at--;
        arrins(sorted, at, finding);
    }
    verdict->findings = sorted;
}

struct verdict *verdict_reach(const struct model *model, const struct run *run) {
    struct verdict *verdict =
        NEW(struct verdict, model, run, .rows = allocate(arrlenu(run->ranks), sizeof(struct row)));
    graph_build(&verdict->graph, run);
    coverage_find(verdict);
    const struct rule **all = NULL;
    REGISTERED (const struct rule, rule, rules)
        arrput(all, *rule);
    SORT(all, compare_rules);
    FOR_EACH (rule, all) {
        verdict->rule_order = rule->order;
        rule->apply(verdict);
    }
    sort_findings(verdict);
    verdict->state = find_state(verdict);
    FOR_EACH (rank, run->ranks) {
        if (verdict->state == STATE_OK)
            verdict->graph.waiting[rank->index] = (struct waiting){0};
        if (!verdict->rows[rank->index].text)
            verdict->rows[rank->index] = rank_row(&verdict->graph, rank);
    }
    return verdict;
}
