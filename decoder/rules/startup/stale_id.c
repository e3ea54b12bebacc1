/* Ranks that, after a restart by torchrun, took NCCL's id from the attempt before. */
#include "decoder/rules/detectors.h"

static void describe(const struct finding *finding, struct description *out) {
    struct member **members = (struct member **)finding->lead->details;
    struct rank **ranks = NULL;
    FOR_EACH (member, members) {
        arrput(ranks, member->rank);
        show_rank(out, member->rank, "joining with an old id", process_stack(member->process, member->site));
    }
    out->summary = format("%s took NCCL's id from before torchrun's restart", ranks_text(ranks));
    out->cause = "torchrun's store still held the last attempt's id. No rank is at fault.";
    add_evidence(out, "the process that made that id had ended before %s started", ranks_text(ranks));
    add_advice(out, "on every host, before torchrun: export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1");
    add_details(out, "restart", "{so}", "ranks", json_ranks(ranks));
}

/* By key: the first members of communicators in other worlds, if their processes have ended. */
static struct table id_makers(const struct model *model, const struct world *world) {
    struct table makers = {0};
    FOR_EACH (process, model->processes)
        FOR_EACH (member, process->members)
            if (process->world != world && process->end.known && member->index == 0 && member->key &&
                member->backend->uses_gpu && member->origin != ORIGIN_FIXED_ID)
                table_point(&makers, member->key, member);
    return makers;
}

static struct member **stale_members(const struct model *model, const struct world *world) {
    struct member **leaderless = NULL, **stale = NULL;
    FOR_EACH (comm, world->comms)
        if (comm->backend->uses_gpu && !comm_member(comm, 0))
            FOR_EACH (member, comm->members)
                arrput(leaderless, member);
    struct table makers = leaderless ? id_makers(model, world) : (struct table){0};
    FOR_EACH (member, leaderless) {
        const struct member *maker = table_pointer(&makers, member->key);
        if (maker && member_has_stale_id(member, maker))
            arrput(stale, member);
    }
    return stale;
}

void detect_stale_ids(const struct analysis *analysis, struct candidate **found) {
    FOR_EACH (world, analysis->run->worlds) {
        struct member **stale = stale_members(analysis->model, world);
        if (stale)
            PROPOSE(found, .code = CODE_STALE_ID, .doubts = DOUBT_INFERRED, .is_failure = true,
                    .details = stale, .describe = describe, .explains = blockers_in_world(analysis, world));
    }
}
