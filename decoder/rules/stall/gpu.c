/* A GPU that has not got to what its host enqueued. Only markers can show it. */
#include "decoder/rules/stall/stall.h"
#include "decoder/rules/words.h"

static const struct code gpu_stall = {
    "gpu-stall", "A host enqueued an operation, and its GPU never reached it",
    "With RANKTRACE_MARKERS=1 each GPU writes down which of NCCL's launches it has reached and finished.\n"
    "The suspect's GPU stopped short of the operation that the other ranks wait in. The network is not at "
    "fault.\n\n"
    "Usual causes:\n"
    "  - An earlier kernel on that stream never ends, or waits for something outside NCCL.\n"
    "  - The GPU or its driver has stopped. `dmesg` on that host then shows an Xid error.\n\n"
    "It is only `possible` if the GPU is still inside an operation that all its peers have finished, since "
    "a\n"
    "link that lost the last of the data looks the same. The markers are experimental."};
REGISTER(codes, gpu_stall);

enum { MOST_DETAILED = 3 };

/* Its stream may be waiting for that one's. */
static bool is_inside_another(const struct member *member) {
    FOR_EACH (other, member->process->members)
        if (other != member && other->comm->backend->uses_gpu && other->teardown_ns == NEVER &&
            member_standing(other).place == STANDING_INSIDE && other->device == member->device)
            return true;
    return false;
}

static const struct member **find_unreached(const struct comm *comm) {
    const struct member **found = NULL;
    FOR_EACH (member, comm->members)
        if (member_standing(member).place == STANDING_BEFORE && !is_inside_another(member))
            arrput(found, member);
    return found;
}

/* Those inside a collective that all the others have finished, if they are no majority. */
static const struct member **find_left_behind(const struct comm *comm, const struct op *earliest) {
    const struct member **found = NULL;
    if (!earliest || !is_collective(earliest->operation) || arrlen(comm->members) != comm->size)
        return NULL;
    FOR_EACH (member, comm->members) {
        struct standing standing = member_standing(member);
        const struct op *theirs = sequence_op(member->process, &member->collectives, earliest->seq);
        if (!standing.place || !theirs || (standing.op && standing.op < theirs))
            return NULL;
        if (standing.op == theirs && (standing.place != STANDING_INSIDE || op_needs_only_root(theirs)))
            return NULL;
        if (standing.op == theirs)
            arrput(found, member);
    }
    return 2 * arrlen(found) <= comm->size ? found : NULL;
}

static const char *gpu_place(const struct member *member) {
    FOR_EACH_FACT (fact, member->process, KIND_GPU)
        if (FACT(gpu, fact)->device == member->device)
            return format("%s, GPU %d at %s", member->process->identity.host, member->device,
                          record_text(&fact->record, 1));
    return process_place(member->process);
}

static void say_standings(struct finding *finding, const struct comm *comm, const struct member **stuck) {
    for (ptrdiff_t i = 0; i < min64(arrlen(stuck), MOST_DETAILED); i++) {
        struct standing standing = member_standing(stuck[i]);
        finding_say(finding,
                    standing.place == STANDING_BEFORE
                        ? "markers: %s (%s) has not reached %s, which its host enqueued"
                        : "markers: %s (%s) reached %s and wrote nothing after it",
                    rank_text(stuck[i]->rank), gpu_place(stuck[i]), op_title(standing.op));
    }
    struct rank **waiting = NULL;
    FOR_EACH (member, comm->members) {
        bool is_stuck = false;
        FOR_EACH (each, stuck)
            is_stuck |= each == member;
        if (!is_stuck && member_standing(member).place == STANDING_INSIDE)
            arrput(waiting, member->rank);
    }
    if (waiting)
        finding_say(finding, "markers: the %s of %s %s inside NCCL, waiting",
                    for_ranks(waiting, "GPU", "GPUs"), ranks_text(waiting), for_ranks(waiting, "is", "are"));
}

bool gpu_stall_report(struct verdict *verdict, struct root *root) {
    const struct comm *comm = root->sync_point->comm;
    const struct member **unreached = find_unreached(comm);
    const struct member **stuck = unreached ?: find_left_behind(comm, markers_narrow(verdict, comm));
    if (!stuck)
        return false;
    markers_narrow(verdict, comm);
    bool is_clear = unreached && arrlen(stuck) < arrlen(comm->members);
    struct finding *finding = verdict_add(verdict, &gpu_stall, is_clear ? LIKELY : POSSIBLE, NULL);
    FOR_EACH (member, stuck)
        arrput(finding->suspects, member->rank);
    finding->summary =
        format(unreached ? "the %s of %s never reached %s on %s"
                         : "the %s of %s stopped at the end of %s on %s, which the others finished",
               for_ranks(finding->suspects, "GPU", "GPUs"), ranks_text(finding->suspects),
               op_title(member_standing(stuck[0]).op), comm->name);
    say_standings(finding, comm, stuck);
    finding->cause = unreached
                         ? "An earlier kernel on that stream never ends, or the GPU has stopped."
                         : "The GPU has stopped. A link that lost the last of its data would look the same.";
    finding_advise(finding, "on %s: sudo dmesg -T | grep -i xid; nvidia-smi",
                   shell_word(stuck[0]->process->identity.host));
    if (unreached)
        finding_advise(
            finding,
            "to stop at the kernel's own line, before the job's command: export CUDA_LAUNCH_BLOCKING=1");
    finding_explains(finding, root);
    return true;
}
