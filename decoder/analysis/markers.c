#include "decoder/analysis/markers.h"

static const struct op *marked_op(const struct member *member, const struct marker_fields *marker) {
    if (marker->done >= marker->enqueued || (uint64_t)marker->operation >= OP_COUNT)
        return NULL;
    const struct op_sequence *sequence = &member->collectives;
    if (!is_collective(marker->operation))
        sequence = member_pair_sequence((struct member *)member, marker->operation, (int)marker->peer, 0);
    return sequence_op(member->process, sequence, marker->seq);
}

struct gpu_progress gpu_progress_of(const struct member *member) {
    const struct process *process = member->process;
    struct gpu_progress progress = {0};
    if (process_fact(process, KIND_MARKERS_STOPPED))
        return progress;
    bool is_settled = true;
    FOR_EACH_FACT (fact, process, KIND_MARKER) {
        const struct marker_fields *marker = FACT(marker, fact);
        if (marker->comm != member->id)
            continue;
        const struct op *op = marked_op(member, marker);
        progress.finished_any |= marker->done > 0;
        progress.place = progress.place ?: GPU_IDLE;
        /* The counters are read before each heartbeat, so they held from their record until the last one. */
        is_settled &= running_ns(process, fact->record.time_ns, process->last_seen_ns) >=
                          idle_after(process->stall_ns) &&
                      (op || marker->done >= marker->enqueued);
        if (!op || (progress.op && progress.op < op))
            continue;
        progress.op = op;
        progress.place = marker->reached > marker->done ? GPU_INSIDE : GPU_BEFORE;
        progress.is_vague = progress.place == GPU_INSIDE && marker->flags;
    }
    return is_settled ? progress : (struct gpu_progress){.finished_any = progress.finished_any};
}

const struct op *earliest_op_on_gpu(const struct comm *comm) {
    const struct op *earliest = NULL;
    FOR_EACH (member, comm->members) {
        struct gpu_progress gpu = gpu_progress_of(member);
        if (gpu.place == GPU_INSIDE && !gpu.is_vague && (!earliest || gpu.op->seq < earliest->seq))
            earliest = gpu.op;
    }
    return earliest;
}

static void narrow(struct waiting *waiting, const struct member *member) {
    struct gpu_progress gpu = gpu_progress_of(member);
    if (!gpu.op || gpu.is_vague || !waiting->op || waiting->op->member != member || waiting->op > gpu.op)
        return;
    struct sync_point *point = duplicate(waiting->sync_point, sizeof *point);
    point->op = gpu.op;
    *waiting = (struct waiting){.wait = waiting->wait, .sync_point = point, .op = gpu.op};
}

void markers_narrow_waits(struct wait_graph *graph) {
    FOR_EACH_PTR (blocker, graph->blockers)
        if (blocker_is_stall(blocker) && blocker->sync_point->kind == WAIT_WORK)
            FOR_EACH (member, blocker->sync_point->comm->members)
                narrow(&graph->waiting[member->rank->index], member);
}
