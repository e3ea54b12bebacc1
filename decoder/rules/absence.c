/* The ranks at the ends of wait chains: absent, silent, never started, or holding up a teardown. */
#include "decoder/rules/activity.h"
#include "decoder/rules/divergence.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

static const struct code rank_absent = {
    "rank-absent", "A rank has not reached what the others wait in",
    "The suspect is at the end of the chain of waits. It is alive and waits for no other rank: it is "
    "blocked,\n"
    "computing, doing I/O or stopped. The ranks that print timeouts are only waiting for it.\n\n"
    "The report gives the suspect's line and what it was doing; `ranktrace diagnose --stacks` gives every\n"
    "thread's stack. If the rank is only slow, as when it saves a checkpoint, raise the job's timeout and\n"
    "RANKTRACE_STALL_SECONDS.\n\n"
    "If the suspect left no trace, it is named because every other member has arrived, and nothing is known\n"
    "about what it did. If it waits inside MPI or another library, the true cause may lie beyond it.\n\n"
    "A posted receive or broadcast whose source waits for outside input is an idle server, and only a "
    "warning."};
static const struct code init_incomplete = {
    "init-incomplete", "Ranks are missing from the rendezvous or from a communicator's creation",
    "A rendezvous or a creation ends only when every member has come. The suspects have not.\n\n"
    "PyTorch's nccl2 back end, the default since 2.15, makes a group's communicator in init_process_group\n"
    "or new_group. Every rank must call new_group, even one that is no member. The older back end waits\n"
    "for the group's first collective unless it is given a device_id, and makes a pair's communicator at\n"
    "its first send, so a rank that misses one of those shows here too.\n\n"
    "Usual causes:\n"
    "  - Fewer processes were started than WORLD_SIZE says, or a node did not start.\n"
    "  - A rank is still loading, or is stuck before it joins. The report gives its line if it has a trace.\n"
    "  - Not every rank calls new_group or ncclCommSplit, or not in the same order."};
static const struct code rank_silent = {
    "rank-silent", "A rank's records end without explanation while its peers' go on",
    "The suspect's heartbeat stopped, and no record, wait status or check on its host says why.\n\n"
    "Usual causes:\n"
    "  - Its host lost power, its network or its way to the trace folder.\n"
    "  - It was killed together with its parents, as when a container or a cgroup is ended.\n"
    "  - Its file was copied earlier than the others.\n\n"
    "Look at that host's `dmesg` and at the scheduler's log. On that host, `ranktrace diagnose` can check "
    "the\n"
    "process itself, and read its ring."};
static const struct code teardown_stall = {
    "teardown-stall", "Ranks are stuck in finalize, destroy or abort",
    "Tearing a communicator down waits for its other members, for its pending work, and for CUDA graphs "
    "that\n"
    "captured it. The suspects are those who hold it up. Nothing went wrong before the teardown.\n\n"
    "Usual causes:\n"
    "  - Some ranks call destroy_process_group and others are still busy, or never call it.\n"
    "  - Ranks destroy their communicators in different orders.\n"
    "  - A CUDA graph that uses the communicator still exists. Delete it first."};
REGISTER(codes, rank_absent);
REGISTER(codes, init_incomplete);
REGISTER(codes, rank_silent);
REGISTER(codes, teardown_stall);

enum { MOST_FINDINGS = 16, MOST_DETAILED = 2 };

/* Roots with equal reasons and the same meeting share a finding. */
enum reason { UNTRACED, SILENT, STOPPED, ENDED, LEFT, ELSEWHERE };

static enum reason reason_of(const struct verdict *verdict, const struct root *root) {
    if (!root->rank->process)
        return UNTRACED;
    enum outage outage = graph_outage(&verdict->graph, root->rank->process);
    return outage == OUTAGE_SILENT    ? SILENT
           : outage == OUTAGE_STOPPED ? STOPPED
           : outage                   ? ENDED
           : root->left               ? LEFT
                                      : ELSEWHERE;
}

static const struct code *code_for(const struct sync_point *sync_point, enum reason reason) {
    if (reason == SILENT)
        return &rank_silent;
    if (sync_point->kind == WAIT_TEARDOWN)
        return &teardown_stall;
    bool is_setup = sync_point->kind != WAIT_WORK && sync_point->kind != WAIT_KEY &&
                    sync_point->kind != WAIT_FOREIGN && sync_point->kind != WAIT_CAPTURE &&
                    (sync_point->kind != WAIT_CALL || sync_point->wait->call == KIND_SPLIT);
    return is_setup ? &init_incomplete : &rank_absent;
}

static struct member *member_on(const struct rank *rank, const struct comm *comm) {
    FOR_EACH (member, rank->members)
        if (member->comm == comm)
            return member;
    return NULL;
}

static void say_last_step(struct finding *finding, const struct root *root) {
    const struct process *process = root->rank->process;
    const struct member *member = member_on(root->rank, root->sync_point->comm);
    if (member && member->in_open_group)
        finding_say(finding,
                    "it has queued operations after an ncclGroupStart, and has not called ncclGroupEnd");
    if (!arrlen(process->ops))
        return;
    const struct op *op = &arrlast(process->ops);
    finding_say(finding, "its last operation was %s on %s, %s before its last record, at %s", op_title(op),
                op->member->comm->name, duration_text(process->last_seen_ns - op->issued_ns),
                stack_place(op_stack(op)));
}

static const char *cause_of(const struct activity_report *activity, const char *who) {
    switch (activity->doing) {
    case DOING_WRITE:
    case DOING_READ:
    case DOING_COMPUTE:
        return format(
            "%s is busy with work that the others do not share. It may only be slow; they are only waiting.",
            who);
    case DOING_OTHER_OPERATIONS:
        return format("%s skipped this call, or is in a loop that the others have left.", who);
    case DOING_DATA_LOADER:
        return format("%s gets no batch from its data loader. The other ranks are only waiting.", who);
    case DOING_FOREIGN:
        return format(
            "%s waits inside %s, which cannot be seen into. It may be waiting for one of the other ranks.",
            who, activity->library);
    default:
        return format("%s is held up by something outside the collectives. The other ranks are only waiting.",
                      who);
    }
}

/* The source of a posted receive or broadcast may rightly be idle. */
static bool is_idle_server(const struct root *root, const struct activity_report *activity) {
    const struct op *op = root->sync_point->op;
    const struct member *source = op ? member_on(root->rank, root->sync_point->comm) : NULL;
    return source &&
           (op->operation == OP_RECV || op->operation == OP_BROADCAST || op->operation == OP_SCATTER) &&
           (op->peer == source->index || op->peer == UNKNOWN) && activity->doing == DOING_INPUT &&
           !root->longest->gave_up;
}

static void describe_living(struct verdict *verdict, struct finding *finding, const struct root *root,
                            bool in_detail) {
    const struct process *process = root->rank->process;
    struct activity_report activity = activity_of(process, root->thread);
    verdict->rows[root->rank->index] = (struct row){activity.text, activity.stack};
    if (activity.doing == DOING_FOREIGN)
        finding->certainty = POSSIBLE;
    if (!is_idle_server(root, &activity) && root->overdue)
        finding->severity = SEVERITY_ERROR;
    if (!in_detail)
        return;
    finding_say(finding, "%s (%s) %s", rank_text(root->rank), process_place(process),
                activity.detail ?: "was alive while they waited");
    FOR_EACH (line, children_trouble(process))
        finding_say(finding, "%s", line);
    if (finding->cause)
        return;
    say_last_step(finding, root);
    finding->cause = is_idle_server(root, &activity)
                         ? "This is a server without requests: the source waits for outside input."
                         : cause_of(&activity, rank_text(root->rank));
    if (activity.stack && activity.stack->user->is_user)
        finding_advise(finding, "look at %s; for every thread's stack, add --stacks to `ranktrace diagnose`",
                       frame_place(activity.stack->user));
    else
        finding_advise(finding, "on %s, see where it is: gdb -p %d -batch -ex 'thread apply all bt'",
                       shell_word(process->identity.host), process->identity.pid);
    if (activity.doing == DOING_FOREIGN)
        arrput(verdict->coverage.blind_spots, format("the inside of %s", activity.library));
}

static void describe_uncollected(struct finding *finding, const struct root *root) {
    finding->certainty = POSSIBLE;
    finding_say(finding, "the job runs on several hosts, and only the traces of %s are here",
                root->longest->process->identity.host);
    finding->cause = "A rank on another host holds these up, or the network or a GPU does.";
    finding_advise(finding,
                   "gather the other hosts' traces with `ranktrace pack`, and diagnose them together");
    finding_advise(finding,
                   "if those hosts have none, put `ranktrace run` inside srun or mpirun, not around it");
}

static void describe_untraced(const struct verdict *verdict, struct finding *finding,
                              const struct root *root) {
    const struct rank *rank = root->rank;
    const char *who = ranks_text(finding->suspects);
    if (finding->code != &init_incomplete && run_lacks_other_hosts(verdict->run)) {
        describe_uncollected(finding, root);
    } else if (finding->code != &init_incomplete && !is_one_rank(finding->suspects)) {
        finding->certainty = POSSIBLE;
        finding_say(finding, "every member that has a trace has come to it; nothing is known of what %s did",
                    who);
        finding->cause = format("One of %s holds the others up, or the network or a GPU does.", who);
        finding_advise(finding, "add the trace files from the hosts of %s, and diagnose again", who);
    } else if (finding->code == &init_incomplete && !rank->launcher) {
        finding->cause =
            format("%s never started, or %s not come as far as a first network call. Or %s not collected.",
                   who, for_ranks(finding->suspects, "has", "have"),
                   for_ranks(finding->suspects, "its trace was", "their traces were"));
        finding_advise(
            finding,
            "check that all %d ranks were launched: the nodes, the processes per node and WORLD_SIZE",
            rank->world->size);
    } else if (finding->code == &init_incomplete) {
        finding_say(finding, "%s was started (%s, pid %d), but there is no trace of it", rank_text(rank),
                    rank->launcher->identity.host, rank->pid);
        finding->cause = format(
            "%s is still loading, or is stuck before it joins the job. Or its trace was not collected.",
            rank_text(rank));
    } else {
        finding_say(finding, "every member that has a trace has come to it; nothing is known of what %s did",
                    rank_text(rank));
        finding->cause =
            format("%s holds the others up. If it has come too, the fault is in the network or a GPU.",
                   rank_text(rank));
        finding_advise(finding, "add the trace files from the host of %s, and diagnose again",
                       rank_text(rank));
    }
}

static void describe_gone(struct verdict *verdict, struct finding *finding, const struct root *root,
                          enum reason reason) {
    const struct process *process = root->rank->process;
    const char *who = rank_text(root->rank), *host = shell_word(process->identity.host);
    char *ago = duration_text(verdict->graph.last_seen_ns - shared_time(process, process->last_seen_ns));
    if (reason == STOPPED) {
        finding_say(finding, "%s (%s) has been stopped for at least %s", who, process_place(process), ago);
        finding->cause = format("%s was stopped from outside. The other ranks are only waiting.", who);
        finding_advise(finding, "on %s, let it go on: kill -CONT %d", host, process->identity.pid);
    } else if (reason == LEFT) {
        finding_say(finding, "%s (%s) began to tear down instead", who, process_place(process));
        finding->cause = format(
            "%s left its work early, as after an exception or with less data, and its clean-up blocks.", who);
        finding_advise(
            finding,
            "look at why %s came to its clean-up; an error that it has not printed yet may be the cause",
            who);
    } else {
        finding_say(finding, "the records of %s (%s) end %s before its peers'", who, process_place(process),
                    ago);
        finding->cause =
            "Its host or its way to the trace folder was lost, or it was ended together with its parents.";
        finding_advise(finding, "on %s, if it can be reached: dmesg -T | tail; ps -p %d", host,
                       process->identity.pid);
    }
    say_last_step(finding, root);
}

static char *summary_of(const struct finding *finding, const struct root *root, enum reason reason) {
    struct rank **ranks = finding->suspects;
    const char *who = ranks_text(ranks), *has = for_ranks(ranks, "has", "have"),
               *what = sync_point_text(root->sync_point);
    if (reason == SILENT)
        return format("%s went silent, and the others wait in %s", who, what);
    if (root->sync_point->kind == WAIT_KEY)
        return format("store key '%s' is not set; it may be %s that should set it",
                      root->sync_point->wait->text, who);
    if (reason == UNTRACED && finding->code != &init_incomplete)
        return format("%s, without a trace, %s to hold up %s", who, for_ranks(ranks, "seems", "seem"), what);
    if (reason == STOPPED)
        return format("%s %s stopped, and %s up %s", who, for_ranks(ranks, "is", "are"),
                      for_ranks(ranks, "holds", "hold"), what);
    return format("%s %s not %s %s", who, has, finding->code == &rank_absent ? "reached" : "joined",
                  owed_text(root->sync_point));
}

static bool is_open(const struct root *root) {
    bool may_be_hung = root->longest->spins && wait_ns(root->longest) >= root->longest->process->stall_ns;
    return root->kind == ROOT_RANK && !root->explained && (root->overdue || may_be_hung);
}

static void show_slip(struct finding *finding, const struct root *root) {
    const struct op *op = root->sync_point->op;
    const struct member *member = member_on(root->rank, root->sync_point->comm);
    if (op && member && is_collective(op->operation) &&
        divergence_show(finding, member, rank_text(root->rank), op->member, rank_text(op->member->rank),
                        op->seq))
        finding->cause = "One side ran a call more or less than the other, so they are out of step.";
}

static void say_who_gave_up(const struct verdict *verdict, struct finding *finding) {
    struct rank **ranks = NULL;
    FOR_EACH (rank, verdict->run->ranks)
        if (verdict->graph.waiting[rank->index].wait && verdict->graph.waiting[rank->index].wait->gave_up)
            arrput(ranks, rank);
    if (ranks)
        finding_say(finding, "%s gave up waiting; %s timeouts and aborts follow from this", ranks_text(ranks),
                    for_ranks(ranks, "its", "their"));
}

static void report(struct verdict *verdict, struct root *first) {
    enum reason reason = reason_of(verdict, first);
    bool is_guess =
        !first->firm || first->sync_point->completion == COMPLETION_MAY_FINISH || reason <= SILENT;
    struct finding *finding =
        verdict_add(verdict, code_for(first->sync_point, reason), is_guess ? LIKELY : CERTAIN, NULL);
    finding->severity = reason == ELSEWHERE || !first->overdue ? SEVERITY_WARNING : SEVERITY_ERROR;
    for (struct root *root = first; root < verdict->graph.roots + arrlen(verdict->graph.roots); root++) {
        bool is_same_rank = root->kind == ROOT_RANK && root->rank == first->rank;
        if (!is_open(root) ||
            !(is_same_rank || (reason_of(verdict, root) == reason &&
                               (root->sync_point == first->sync_point || reason == SILENT))))
            continue;
        finding_explains(finding, root);
        if (is_same_rank && root != first)
            continue;
        arrput(finding->suspects, root->rank);
        if (finding->code == &rank_absent && reason != LEFT)
            verdict->graph.waiting[root->rank->index] = (struct waiting){0};
        if (reason == ELSEWHERE)
            describe_living(verdict, finding, root, arrlen(finding->suspects) <= MOST_DETAILED);
    }
    if (reason == UNTRACED)
        describe_untraced(verdict, finding, first);
    else if (reason != ELSEWHERE)
        describe_gone(verdict, finding, first, reason);
    if (reason == LEFT && finding->code == &rank_absent)
        FOR_EACH (rank, finding->suspects) {
            verdict->rows[rank->index] = rank_row(&verdict->graph, rank);
            verdict->graph.waiting[rank->index] = (struct waiting){0};
        }
    if (reason == LEFT || reason == ELSEWHERE)
        show_slip(finding, first);
    if (first->sync_point->kind == WAIT_FOREIGN ||
        (first->sync_point->kind == WAIT_KEY && !is_one_rank(finding->suspects)))
        finding->certainty = POSSIBLE;
    say_who_gave_up(verdict, finding);
    finding->summary = summary_of(finding, first, reason);
}

static void report_nameless(struct verdict *verdict, struct root *root) {
    int count = root->sync_point->unknown_ranks;
    struct finding *finding =
        verdict_add(verdict, code_for(root->sync_point, UNTRACED), POSSIBLE,
                    format("%s lacks %d member%s that cannot be named", sync_point_text(root->sync_point),
                           count, count == 1 ? "" : "s"));
    finding->cause = "They have not joined it, or their traces were not collected.";
    finding_explains(finding, root);
}

static void report_teardown(struct verdict *verdict, struct root *root) {
    struct finding *finding = verdict_add(verdict, &teardown_stall, LIKELY, NULL);
    if (root->kind == ROOT_CYCLE) {
        FOR_EACH_PTR (step, root->steps)
            FOR_EACH (rank, step->ranks)
                arrput(finding->suspects, rank);
        finding->summary =
            format("%s tear their communicators down in different orders", ranks_text(finding->suspects));
        finding_advise(finding, "destroy the communicators in the same order on every rank");
    } else if (root->kind == ROOT_WAIT) {
        arrput(finding->suspects, root->rank);
        finding->summary = format("%s is stuck in %s of %s", rank_text(root->rank), wait_name(root->wait),
                                  root->wait->member->comm->name);
    } else {
        finding->summary =
            format("every member has begun %s, and it does not end", sync_point_text(root->sync_point));
    }
    if (root->kind != ROOT_CYCLE)
        finding->cause =
            "Work on the communicator never finished, or a CUDA graph that uses it still exists.";
    finding_explains(finding, root);
}

static bool is_stuck_teardown(const struct root *root) {
    return root->kind == ROOT_WAIT ? root->wait->kind == WAIT_TEARDOWN
                                   : (root->kind == ROOT_STALL || root->kind == ROOT_CYCLE) &&
                                         root->sync_point->kind == WAIT_TEARDOWN;
}

/* These give way to any other cause. */
static bool is_last_resort(const struct root *root) {
    return root->kind == ROOT_NAMELESS || is_stuck_teardown(root) ||
           (root->sync_point && root->sync_point->kind == WAIT_TEARDOWN);
}

static void apply(struct verdict *verdict) {
    for (int last_resorts = 0; last_resorts < 2; last_resorts++)
        FOR_EACH_PTR (root, verdict->graph.roots) {
            if (root->explained || is_last_resort(root) != last_resorts ||
                arrlen(verdict->findings) >= MOST_FINDINGS ||
                ((last_resorts || !root->firm) && verdict_has_error(verdict)))
                continue;
            if (is_open(root))
                report(verdict, root);
            else if (root->overdue && root->kind == ROOT_NAMELESS)
                report_nameless(verdict, root);
            else if (root->overdue && is_stuck_teardown(root))
                report_teardown(verdict, root);
        }
}

static const struct rule absences = {ORDER_ABSENCE, apply};
REGISTER(rules, absences);
