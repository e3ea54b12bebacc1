/* What was and was not seen. */
#include "decoder/job/launchers.h"
#include "decoder/replay/process_groups.h"
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

static const struct code nothing_traced = {
    "nothing-traced", "No NCCL or Gloo call was seen",
    "The traces hold no communicator, so they say nothing about the job's health.\n\n"
    "Usual causes:\n"
    "  - NCCL is linked statically into the program or into PyTorch, so its calls cannot be intercepted.\n"
    "    `ldd` on the program or on libtorch_cuda.so then shows no libnccl.so.2.\n"
    "  - LD_PRELOAD did not reach the ranks. Put `ranktrace run` inside srun, mpirun or the container.\n"
    "  - The job ended, or has not yet come, before its first communicator.\n"
    "  - RANKTRACE_DISABLE names `nccl` or `all`."};
REGISTER(codes, nothing_traced);

bool run_communicates(const struct run *run) {
    FOR_EACH (world, run->worlds)
        if (arrlen(world->comms) || process_fact(world->processes[0], KIND_ATTACHED))
            return true;
    return false;
}

bool run_lacks_other_hosts(const struct run *run) {
    const struct process *seen = NULL;
    bool lacks_ranks = false;
    FOR_EACH (rank, run->ranks) {
        if (seen && rank->process && !same_host(seen, rank->process))
            return false;
        seen = rank->process ?: seen;
        lacks_ranks |= !rank->process && !rank->launcher;
    }
    return lacks_ranks && seen && process_is_launched_on_several_hosts(seen);
}

static void add_blind_spot(struct coverage *coverage, const char *text) {
    enum { MOST = 32 };
    FOR_EACH (known, coverage->blind_spots)
        if (equal(known, text))
            return;
    if (arrlen(coverage->blind_spots) < MOST)
        arrput(coverage->blind_spots, text);
}

static char *dropped_text(const struct notice_fields *notice) {
    const char *what = notice->notice == NOTICE_HELPERS_DROPPED
                           ? "the traces of the oldest helper processes were"
                           : "older history was";
    const char *why = notice->detail == DROPPED_FOR_DISK ? "to leave room on the disk"
                      : notice->detail == DROPPED_FOR_NUMBER
                          ? "since there were so many"
                          : "to keep a host's traces within RANKTRACE_HOST_MB";
    return format("%s dropped, %s", what, why);
}

static void cover_notices(struct coverage *coverage, const struct process *process) {
    FOR_EACH_FACT (fact, process, KIND_NOTICE) {
        int64_t notice = FACT(notice, fact)->notice;
        const char *text = record_text(&fact->record, 0);
        if (notice == NOTICE_DISABLED)
            add_blind_spot(coverage, format("RANKTRACE_DISABLE turned off %s", text));
        else if (notice == NOTICE_UNKNOWN_PYTHON)
            add_blind_spot(coverage, format("no Python lines: %s", text));
        else if (notice == NOTICE_NO_UNWINDER)
            add_blind_spot(coverage, "no native stacks: libunwind could not be loaded");
        else if (notice == NOTICE_NO_RING_FILE)
            add_blind_spot(coverage, "a ring had no file, so a kill may have cost its last records");
        else if (notice == NOTICE_HELPERS_DROPPED || notice == NOTICE_HISTORY_DROPPED)
            add_blind_spot(coverage, dropped_text(FACT(notice, fact)));
        else if (notice == NOTICE_UNKNOWN_BACKEND)
            add_blind_spot(coverage,
                           "a PyTorch group's back end has no hooks, as MPI and UCC have none, so its "
                           "collectives are seen only if it calls NCCL");
        else if (notice == NOTICE_UNKNOWN_NCCL)
            add_blind_spot(coverage, "NCCL's transports, since this release is newer than ranktrace; "
                                     "with NCCL_DEBUG=INFO they are seen");
    }
}

static void cover_members(struct coverage *coverage, const struct process *process) {
    FOR_EACH (member, process->members) {
        if (member->unnumbered)
            add_blind_spot(coverage, "one-sided NCCL operations are recorded but not aligned");
        if (!member->comm->joinable)
            add_blind_spot(coverage,
                           "a communicator was made by a call that was not seen, so its members are unknown");
        const struct stack *stack =
            member->group_backend || process->missing_hooks ? NULL : process_stack(process, member->site);
        if (stack && frame_is(stack->frames[0], FRAME_C10D))
            add_blind_spot(coverage,
                           "this PyTorch's groups could not be seen, so barriers and names may be missing");
    }
    if (process_fact(process, KIND_GRAPH_UNTRACKED))
        add_blind_spot(coverage,
                       "some NCCL operations that CUDA graphs replay, such as those in a conditional node");
    FOR_EACH_PTR (wait, process->waits)
        if ((wait->kind == WAIT_FOREIGN && wait_is_overdue(wait)) ||
            (wait->kind == WAIT_UNSEEN && wait_ns(wait) >= process->stall_ns))
            add_blind_spot(coverage, format("whom %s waits for", wait->text));
}

void coverage_find(struct verdict *verdict) {
    struct coverage *coverage = &verdict->coverage;
    FOR_EACH (rank, verdict->run->ranks) {
        coverage->ranks_expected++;
        coverage->ranks_seen += rank->process != NULL;
        if (!rank->process)
            arrput(coverage->missing, rank);
    }
    uint64_t described_hooks = 0;
    FOR_EACH (process, verdict->run->processes) {
        if (process->missing_hooks & ~described_hooks)
            add_blind_spot(coverage, missing_hooks_text(process->missing_hooks));
        described_hooks |= process->missing_hooks;
        uint64_t lost = (process->reading.heartbeat.records_lost & UINT32_MAX) +
                        (process->reading.damaged_records & UINT32_MAX);
        coverage->records_lost += (int64_t)lost;
        if (process->reading.damage)
            add_blind_spot(coverage, process->reading.damage);
        cover_notices(coverage, process);
        cover_members(coverage, process);
    }
}

static void explain_silence(struct verdict *verdict) {
    if (run_communicates(verdict->run) || verdict_has_error(verdict))
        return;
    bool used_gpu = false;
    FOR_EACH (process, verdict->run->processes)
        used_gpu |= process->used_gpu;
    struct finding *finding = verdict_add(verdict, &nothing_traced, CERTAIN, "no NCCL or Gloo call was seen");
    finding->severity = SEVERITY_WARNING;
    FOR_EACH (process, verdict->run->processes)
        FOR_EACH_FACT (fact, process, KIND_CHILD_STATUS)
            if (process_is_run(process) && !finding->evidence && FACT(child, fact)->status)
                finding_say(finding, "the command %s", ending_text((int)FACT(child, fact)->status));
    if (finding->evidence && !used_gpu) {
        finding->cause = "The command failed before it used a GPU, or LD_PRELOAD did not reach its ranks.";
        finding_advise(finding, "read its output for the reason");
        return;
    }
    FOR_EACH (process, verdict->run->processes)
        if (process_may_hide_waits(process)) {
            finding->cause = "The job may well communicate, through calls of PyTorch that have no hook.";
            return;
        }
    add_blind_spot(&verdict->coverage, "a static NCCL, if the job has one");
    finding->cause =
        used_gpu
            ? "The job used CUDA, so it may have a static NCCL, whose calls cannot be intercepted. Or it "
              "made no communicator."
            : "The job made no communicator, or LD_PRELOAD did not reach its ranks, or it has a static "
              "NCCL, whose calls cannot be intercepted.";
    finding_advise(finding, "run `ldd` on the program or on libtorch_cuda.so, and look for libnccl.so.2");
    finding_advise(finding, "put `ranktrace run` inside srun, mpirun or the container, not around it");
}

/* A record that is missing may be the very call that a rank seems not to have made, and a rank without a
 * trace may be at fault too. Without the default group, a rank's number is only what its variables say. */
static void doubt_incomplete_evidence(struct verdict *verdict) {
    bool lacks_records = verdict->coverage.missing;
    FOR_EACH (rank, verdict->run->ranks)
        lacks_records |= rank->process && rank->process->reading.damage;
    FOR_EACH (finding, verdict->findings)
        FOR_EACH (rank, finding->suspects)
            if (rank->process && finding->certainty == CERTAIN &&
                (lacks_records || process_fact(rank->process, KIND_GRAPH_UNTRACKED) ||
                 rank->process->reading.heartbeat.records_lost ||
                 (!finding->is_failure && process_may_hide_waits(rank->process)) ||
                 (process_uses_groups(rank->process) && !last_default_group(rank->process))))
                finding->certainty = LIKELY;
}

/* A damaged file makes an innocent rank look absent. */
static void doubt_absence_in_damaged_traces(struct verdict *verdict) {
    bool lacks_place = false; /* a file that lost its set-up may belong to a rank that seems to have none */
    FOR_EACH (process, verdict->run->processes)
        lacks_place |= process->reading.damage && !process->ranks;
    FOR_EACH (finding, verdict->findings) {
        const char *code = finding->code->name;
        struct rank **damaged = NULL;
        FOR_EACH (rank, finding->suspects)
            if (rank->process ? rank->process->reading.damage != NULL : lacks_place)
                arrput(damaged, rank);
        if (!damaged || !(equal(code, "rank-absent") || equal(code, "rank-silent") ||
                          equal(code, "rank-exited") || equal(code, "init-incomplete")))
            continue;
        finding->certainty = POSSIBLE;
        finding_say(finding, "records of %s are missing from damaged files, and the call may be among them",
                    ranks_text(damaged));
    }
}

static void apply(struct verdict *verdict) {
    explain_silence(verdict);
    doubt_absence_in_damaged_traces(verdict);
    doubt_incomplete_evidence(verdict);
}

static const struct rule coverage = {ORDER_LEFTOVERS + 50, apply};
REGISTER(rules, coverage);
