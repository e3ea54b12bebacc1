#include "decoder/rules/vertices.h"

static bool any_peer_is_alive(const struct process *process) {
    FOR_EACH (peer, process->world->processes)
        if (peer->liveness == LIVENESS_ALIVE)
            return true;
    return false;
}

enum outage graph_outage(const struct graph *graph, const struct process *process) {
    int64_t last_seen = shared_time(process, process->last_seen_ns);
    if (last_seen >= graph->hung_at_ns || process->liveness == LIVENESS_ALIVE)
        return OUTAGE_NONE;
    bool is_silent = graph->last_seen_ns - last_seen > SILENCE;
    bool lags = graph->last_seen_ns - last_seen > min64(process->stall_ns / 2, SECOND);
    if ((process->liveness == LIVENESS_STOPPED || process->seen_stopped) && lags)
        return OUTAGE_STOPPED;
    if (process->end.known || process->end.ended_while_idle || process_fact(process, KIND_FATAL_SIGNAL) ||
        (process->liveness == LIVENESS_GONE && process->world && any_peer_is_alive(process)))
        return OUTAGE_ENDED;
    return is_silent && process->reading.heartbeat.flags & HEARTBEAT_BEATING ? OUTAGE_SILENT : OUTAGE_NONE;
}

static void find_times(struct graph *graph, const struct run *run) {
    graph->hung_at_ns = NEVER * 2;
    graph->last_seen_ns = -NEVER * 2;
    FOR_EACH (world, run->worlds)
        FOR_EACH (process, world->processes) {
            graph->last_seen_ns = max64(graph->last_seen_ns, shared_time(process, process->last_seen_ns));
            FOR_EACH_PTR (wait, process->waits)
                if (wait_is_overdue(wait))
                    graph->hung_at_ns = min64(
                        graph->hung_at_ns,
                        shared_time(process, min64(wait->since_ns + process->stall_ns, wait->until_ns)));
        }
}

void graph_build(struct graph *graph, const struct run *run) {
    struct builder builder = {graph};
    *graph = (struct graph){.waiting = allocate(arrlenu(run->ranks), sizeof *graph->waiting)};
    find_times(graph, run);
    edges_add_all(&builder, run);
    roots_find(&builder);
    FOR_EACH_PTR (vertex, builder.vertices) {
        FOR_EACH_PTR (edge, vertex->edges)
            if (vertex->sync_point && edge->rank)
                arrput(vertex->sync_point->missing, edge->rank);
        arrfree(vertex->edges);
    }
    arrfree(builder.vertices);
    hmfree(builder.known);
    table_free(&builder.first_keys);
}
