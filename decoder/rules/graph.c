#include "decoder/rules/vertices.h"

static bool any_peer_is_alive(const struct process *process) {
    FOR (peer, process->world->processes)
        if (peer->presence == PRESENCE_ALIVE)
            return true;
    return false;
}

enum outage graph_outage(const struct graph *graph, const struct process *process) {
    int64_t last_seen = shared_time(process, process->last_seen_ns);
    if (last_seen >= graph->hung_at_ns || process->presence == PRESENCE_ALIVE)
        return OUTAGE_NONE;
    bool is_silent = graph->last_seen_ns - last_seen > SILENCE;
    bool lags = graph->last_seen_ns - last_seen > least(process->stall_ns / 2, SECOND);
    if ((process->presence == PRESENCE_STOPPED || process->seen_stopped) && lags)
        return OUTAGE_STOPPED;
    if (process->end.known || process->end.is_routine || process_fact(process, KIND_FATAL_SIGNAL) ||
        (process->presence == PRESENCE_GONE && process->world && any_peer_is_alive(process)))
        return OUTAGE_ENDED;
    return is_silent && process->reading.pulse.flags & PULSE_BEATING ? OUTAGE_SILENT : OUTAGE_NONE;
}

static void find_times(struct graph *graph, const struct run *run) {
    graph->hung_at_ns = NEVER * 2;
    graph->last_seen_ns = -NEVER * 2;
    FOR (world, run->worlds)
        FOR (process, world->processes) {
            graph->last_seen_ns = greatest(graph->last_seen_ns, shared_time(process, process->last_seen_ns));
            EACH (wait, process->waits)
                if (wait_is_overdue(wait))
                    graph->hung_at_ns = least(
                        graph->hung_at_ns,
                        shared_time(process, least(wait->since_ns + process->stall_ns, wait->until_ns)));
        }
}

void graph_build(struct graph *graph, const struct run *run) {
    struct builder builder = {graph};
    *graph = (struct graph){.waiting = allocate(arrlenu(run->ranks), sizeof *graph->waiting)};
    find_times(graph, run);
    edges_add_all(&builder, run);
    roots_find(&builder);
    EACH (vertex, builder.vertices) {
        EACH (edge, vertex->edges)
            if (vertex->meeting && edge->rank)
                arrput(vertex->meeting->missing, edge->rank);
        arrfree(vertex->edges);
    }
    arrfree(builder.vertices);
    hmfree(builder.known);
    table_free(&builder.first_keys);
}
