/* Puts all processes on one timeline, which is good enough to order starts and silences, not operations. */
#include "decoder/job/link.h"

#include "common/hash.h"

/* Containers on one kernel may have clocks of their own. */
static void assign_clocks(struct model *model) {
    struct table by_boot = {0}; /* arrays of clocks */
    FOR_EACH (process, model->processes) {
        int64_t offset = process_wall_offset(process);
        uint64_t boot = hash_text(0, process->identity.boot_id);
        struct clock **clocks = table_pointer(&by_boot, boot);
        FOR_EACH (clock, clocks)
            if (llabs(clock->offset_ns - offset) < SAME_CLOCK)
                process->clock = clock;
        if (!process->clock) {
            process->clock = NEW(struct clock, .offset_ns = offset);
            arrput(clocks, process->clock);
            table_point(&by_boot, boot, clocks);
        }
    }
}

/* A blocking creation ends on all members at about the same moment. */
static bool is_anchor(const struct member *member) {
    return member->ready_ns != NEVER && member->origin != ORIGIN_UNKNOWN;
}

static void align_by(const struct comm *comm) {
    const struct member *reference = NULL;
    FOR_EACH (member, comm->members)
        if (is_anchor(member) && (member->process->clock->aligned || !reference))
            reference = member;
    if (!reference)
        return;
    int64_t moment = shared_time(reference->process, reference->ready_ns);
    FOR_EACH (member, comm->members) {
        struct clock *clock = member->process->clock;
        if (!is_anchor(member) || clock->aligned)
            continue;
        if (llabs(shared_time(member->process, member->ready_ns) - moment) > CLOCK_ALIGNMENT)
            clock->offset_ns = min64(max64(moment - member->ready_ns, -NEVER), NEVER);
        clock->aligned = true;
    }
}

void clocks_align(struct model *model, struct comm **comms) {
    assign_clocks(model);
    FOR_EACH (comm, comms) {
        bool spans_clocks = false;
        FOR_EACH (member, comm->members)
            spans_clocks |= member->process->clock != comm->members[0]->process->clock;
        if (spans_clocks)
            align_by(comm);
    }
}
