/* Ranks that, after a restart by torchrun, took NCCL's id from the attempt before. */
#include "decoder/job/launchers.h"
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

static const struct code stale_id = {
    "stale-id", "After a restart, ranks took NCCL's id from an earlier attempt",
    "PyTorch passes NCCL's id through the store, under a key that is the same in every attempt. If torchrun\n"
    "shares its own store with the workers, that store outlives a restart. A rank that comes before rank 0\n"
    "then finds the old id, and dials a process that has gone. No rank is at fault.\n\n"
    "With TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 in torchrun's environment, each attempt gets a new store. "
    "The\n"
    "failure that caused the restart is listed among the other runs."};
REGISTER(codes, stale_id);

static bool took_old_id(const struct member *member, const struct member **old_firsts) {
    FOR_EACH (first, old_firsts)
        if (first->key == member->key && member_has_stale_id(member, first))
            return true;
    return false;
}

static bool lacks_first_member(const struct world *world) {
    FOR_EACH (comm, world->comms)
        if (comm->backend->uses_gpu && !comm_member(comm, 0))
            return true;
    return false;
}

static void report(struct verdict *verdict, const struct world *world, struct member **members) {
    struct rank **ranks = NULL;
    FOR_EACH (member, members) {
        arrput(ranks, member->rank);
        verdict->rows[member->rank->index] =
            (struct row){"joining with an old id", process_stack(member->process, member->site)};
    }
    struct finding *finding =
        verdict_add(verdict, &stale_id, LIKELY,
                    format("%s took NCCL's id from before torchrun's restart", ranks_text(ranks)));
    finding->is_failure = true;
    finding_say(finding, "the process that made that id had ended before %s started", ranks_text(ranks));
    finding->cause = "torchrun's store still held the last attempt's id. No rank is at fault.";
    finding_advise(finding, "on every host, before torchrun: export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1");
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (root->longest->process->world == world)
            finding_explains(finding, root);
}

static void check(struct verdict *verdict, const struct world *world) {
    const struct member **old_firsts = NULL;
    struct member **stale = NULL;
    FOR_EACH (process, verdict->model->processes)
        FOR_EACH (member, process->world != world && process->end.known ? process->members : NULL)
            if (member->index == 0 && member->key && member->origin != ORIGIN_GLOO &&
                member->origin != ORIGIN_FIXED_ID)
                arrput(old_firsts, member);
    FOR_EACH (comm, world->comms)
        FOR_EACH (member, comm_member(comm, 0) ? NULL : comm->members)
            if (took_old_id(member, old_firsts))
                arrput(stale, member);
    if (stale)
        report(verdict, world, stale);
    arrfree(old_firsts);
    arrfree(stale);
}

static void apply(struct verdict *verdict) {
    FOR_EACH (world, verdict->run->worlds)
        if (lacks_first_member(world))
            check(verdict, world);
}

static const struct rule stale_ids = {ORDER_DUPLICATE_GPU + 50, apply};
REGISTER(rules, stale_ids);
