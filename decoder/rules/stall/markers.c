/* Reads the GPU markers' records. */
#include "decoder/rules/stall/stall.h"

static const struct op *marked_op(const struct member *member, const struct marker_fields *marker) {
    if (marker->operation < 0 || marker->operation >= OP_COUNT)
        return NULL;
    enum operation operation = marker->operation;
    return sequence_op(member->process,
                       is_collective(operation)
                           ? &member->collectives
                           : member_pair_sequence((struct member *)member, operation, (int)marker->peer, 0),
                       marker->seq);
}

/* The counters are read before each heartbeat, so they held from their record until the last one. */
static bool has_lasted(const struct process *process, const struct fact *fact) {
    return process->last_seen_ns - fact->record.time_ns >= process->stall_ns / 2;
}

struct standing member_standing(const struct member *member) {
    const struct process *process = member->process;
    struct standing standing = {STANDING_UNKNOWN};
    if (process_fact(process, KIND_MARKERS_STOPPED))
        return standing;
    bool is_settled = true;
    FOR_EACH_FACT (fact, process, KIND_MARKER) {
        const struct marker_fields *marker = FACT(marker, fact);
        if (marker->comm != member->id)
            continue;
        const struct op *op = marker->done < marker->enqueued ? marked_op(member, marker) : NULL;
        standing.finished_any |= marker->done > 0;
        standing.place = standing.place ?: STANDING_IDLE;
        is_settled &= has_lasted(process, fact) && (op || marker->done >= marker->enqueued);
        if (!op || (standing.op && standing.op < op))
            continue;
        standing.op = op;
        standing.place = marker->reached > marker->done ? STANDING_INSIDE : STANDING_BEFORE;
        standing.is_vague = standing.place == STANDING_INSIDE && marker->flags;
    }
    return is_settled ? standing : (struct standing){.finished_any = standing.finished_any};
}

const struct op *markers_narrow(struct verdict *verdict, const struct comm *comm) {
    const struct op *earliest = NULL;
    FOR_EACH (member, comm->members) {
        struct standing standing = member_standing(member);
        struct waiting *waiting = &verdict->graph.waiting[member->rank->index];
        if (!standing.op || standing.is_vague)
            continue;
        if (standing.place == STANDING_INSIDE && (!earliest || standing.op->seq < earliest->seq))
            earliest = standing.op;
        if (!waiting->op || !waiting->sync_point || waiting->op->member != member ||
            waiting->op > standing.op)
            continue;
        struct sync_point *sync_point = duplicate(waiting->sync_point, sizeof *sync_point);
        sync_point->op = standing.op;
        *waiting = (struct waiting){waiting->wait, sync_point, standing.op};
    }
    return earliest;
}
