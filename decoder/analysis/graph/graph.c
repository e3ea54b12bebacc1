#include "decoder/analysis/graph/graph.h"

bool blocker_is_stall(const struct blocker *blocker) {
    return blocker->kind == BLOCKER_STALL && blocker->overdue && blocker->sync_point->comm &&
           blocker->sync_point->comm->joinable;
}

const struct blocker *graph_first_stall(const struct wait_graph *graph) {
    FOR_EACH_PTR (blocker, graph->blockers)
        if (blocker_is_stall(blocker))
            return blocker;
    return NULL;
}

struct rank **cycle_ranks(const struct blocker *cycle) {
    struct rank **ranks = NULL;
    FOR_EACH_PTR (step, cycle->steps)
        FOR_EACH (rank, step->ranks)
            arrput(ranks, rank);
    return ranks;
}

int32_t acting_thread(const struct rank *rank) {
    if (arrlen(rank->members))
        return arrlast(rank->members)->issuer;
    return rank->process ? rank->process->identity.pid : 0;
}

static bool any_peer_is_alive(const struct process *process) {
    FOR_EACH (peer, process->world->processes)
        if (peer->liveness == LIVENESS_ALIVE)
            return true;
    return false;
}

enum outage graph_outage(const struct wait_graph *graph, const struct process *process) {
    int64_t last_seen = shared_time(process, process->last_seen_ns);
    if (last_seen >= graph->hung_at_ns || process->liveness == LIVENESS_ALIVE)
        return OUTAGE_NONE;
    bool is_silent = graph->last_seen_ns - last_seen > SILENCE;
    bool lags = graph->last_seen_ns - last_seen > min64(idle_after(process->stall_ns), HEARTBEAT_GAP);
    if ((process->liveness == LIVENESS_STOPPED || process->seen_stopped) && lags)
        return OUTAGE_STOPPED;
    if (process->end.known || process->end.ended_while_idle || process_fact(process, KIND_FATAL_SIGNAL) ||
        (process->liveness == LIVENESS_GONE && process->world && any_peer_is_alive(process)))
        return OUTAGE_ENDED;
    return is_silent && process->reading.heartbeat.flags & HEARTBEAT_BEATING ? OUTAGE_SILENT : OUTAGE_NONE;
}
