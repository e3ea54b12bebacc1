#include "decoder/analysis/early_copies.h"

#include "decoder/analysis/activity.h"
#include "decoder/analysis/completion.h"
#include "decoder/analysis/graph/edges.h"
#include "decoder/analysis/graph/vertices.h"
#include "decoder/analysis/lagging.h"

/* The ranks' processes that may only have been copied sooner: no rank of their host ran any later. */
static struct process **possibly_early(const struct wait_graph *graph, const struct run *run) {
    struct process **found = NULL;
    struct table current_hosts = {0};
    FOR_EACH (process, run->processes)
        if (process->ranks && !process->is_behind)
            table_set(&current_hosts, host_key(process), true);
    FOR_EACH (process, run->processes) {
        if (!process->ranks || !lags_unexplained(process) || graph_outage(graph, process) == OUTAGE_ENDED)
            continue;
        bool is_silent = graph->last_seen_ns - last_ran_shared(process) > SILENCE;
        if (process->early_end || (is_silent && !table_number(&current_hosts, host_key(process))))
            arrput(found, process);
    }
    table_free(&current_hosts);
    return found;
}

static bool is_unseen(const struct wait_graph *graph, const struct process *process) {
    return process && graph_outage(graph, process) == OUTAGE_UNSEEN;
}

struct trial {
    struct wait_graph graph;
    bool may_be_lost;   /* nothing proves that all of them went on */
    bool extends_waits; /* theirs are taken to have lasted until the others' records end */
};

/* A rank that gave up, leaves, or waits in a way that cannot be followed may be a lost host's victim. */
static bool is_at_fault_itself(const struct trial *trial, const struct blocker *blocker) {
    const struct process *process = blocker->rank->process;
    if (!process)
        return !trial->may_be_lost;
    if (is_unseen(&trial->graph, process) || blocker->tears_down || process->gave_up_ns != NEVER)
        return false;
    enum outage outage = graph_outage(&trial->graph, process);
    if (!trial->may_be_lost)
        return true;
    if (!blocker->proven || blocker->kind != BLOCKER_RANK || outage)
        return outage == OUTAGE_STOPPED;
    enum doing doing = activity_of(process, blocker->thread).doing;
    return doing != DOING_INPUT && doing != DOING_FOREIGN;
}

/* Records that end at different moments can make up a cycle of waits that never stood together. */
static bool is_real_cycle(const struct trial *trial, const struct blocker *cycle) {
    bool has_seen_rank = false;
    FOR_EACH (rank, cycle_ranks(cycle))
        has_seen_rank |= !is_unseen(&trial->graph, rank->process);
    return arrlen(cycle->steps) > 1 && (has_seen_rank || !trial->extends_waits);
}

static bool is_another_cause(const struct trial *trial, const struct blocker *blocker) {
    if (blocker->kind == BLOCKER_MISMATCH)
        return true;
    if (blocker->kind == BLOCKER_CYCLE)
        return (blocker->proven || blocker->overdue) && is_real_cycle(trial, blocker);
    return blocker->overdue && blocker->rank && !blocker->is_awaited_source &&
           is_at_fault_itself(trial, blocker);
}

static bool rests_on_unseen(const struct wait_graph *graph, const struct blocker *blocker) {
    return blocker->kind == BLOCKER_CYCLE || is_unseen(graph, blocker->longest->process) ||
           (blocker->rank && is_unseen(graph, blocker->rank->process));
}

/* False if no blocker explains the hang without the unseen ranks. Otherwise only such blockers are left. */
static bool try_without_unseen(struct trial *trial, const struct run *run) {
    struct wait_graph *graph = &trial->graph;
    struct blocker *kept = NULL;
    bool is_explained = false;
    graph_build_past_early_ends(graph, run);
    FOR_EACH_PTR (blocker, graph->blockers) {
        bool is_cause = is_another_cause(trial, blocker);
        is_explained |= is_cause;
        if (!is_cause && rests_on_unseen(graph, blocker))
            continue;
        blocker->proven &= !(trial->extends_waits && is_unseen(graph, blocker->longest->process));
        arrput(kept, *blocker);
    }
    graph->blockers = kept;
    return is_explained;
}

struct extension {
    struct wait *wait;
    int64_t until_ns; /* as recorded */
};

/* A wait for a rank that has not come since cannot have ended well. */
static struct extension *extend_waits(struct process **early, const struct process *latest) {
    struct extension *extensions = NULL;
    FOR_EACH (process, early) {
        int64_t unseen_ns = running_ns(latest, last_ran_shared(process) - latest->clock->offset_ns,
                                       process_last_ran_ns(latest));
        FOR_EACH_PTR (wait, process->waits)
            if (!wait->gave_up && !wait->spins && wait_may_still_stand(wait)) {
                APPEND(extensions, wait, wait->until_ns);
                wait->until_ns += min64(unseen_ns, NEVER / 2);
            }
    }
    return extensions;
}

/* Takes ever more for granted: that they went on, that they did their part, and that their waits last. */
static bool explain_without(struct wait_graph *graph, const struct run *run, struct process **early,
                            bool may_be_lost) {
    struct trial trial = {.may_be_lost = may_be_lost};
    struct extension *extensions = NULL;
    bool is_explained = try_without_unseen(&trial, run);
    if (!is_explained) {
        completion_find_past_early_ends(run, graph->hung_at_ns);
        is_explained = try_without_unseen(&trial, run);
    }
    if (!is_explained) {
        extensions = extend_waits(early, latest_process(run));
        trial.extends_waits = true;
        is_explained = extensions && try_without_unseen(&trial, run);
    }
    if (is_explained) {
        *graph = trial.graph;
        return true;
    }
    FOR_EACH_PTR (extension, extensions)
        extension->wait->until_ns = extension->until_ns;
    completion_find(run);
    return false;
}

void early_copies_allow_for(struct wait_graph *graph, const struct run *run) {
    struct process **early = NULL, **assumed = NULL, **proved = NULL;
    FOR_EACH (process, possibly_early(graph, run)) {
        if (last_ran_shared(process) < graph->hung_at_ns) {
            arrput(early, process);
            if (process->early_end)
                arrput(proved, process);
            else
                arrput(assumed, process);
        }
        process->early_end = process->early_end ?: EARLY_END_ASSUMED;
    }
    if (assumed && explain_without(graph, run, early, true))
        return;
    FOR_EACH (process, assumed)
        process->early_end = EARLY_END_NONE;
    if (proved)
        explain_without(graph, run, proved, false);
}
