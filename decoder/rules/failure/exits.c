/* Kills, exit statuses and uncaught exceptions. */
#include "decoder/rules/failure/trouble.h"

#include "common/procfs.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#define LAUNCHER_GRACE (40 * SECOND) /* torchrun gives the survivors 30 s to end */

const struct signal_sent *scene_sender(struct scene *scene, const struct ending *ending) {
    const struct process *victim = ending->process;
    uint64_t key = signal_key(victim, victim->identity.pid);
    const struct signal_sent *found = NULL, *all = hmget(scene->signals, key);
    FOR_EACH_PTR (sent, all)
        if (FACT(kill, sent->fact)->number == ending->number &&
            sent->fact->record.time_ns >= victim->started_ns &&
            (!found || sent->fact->first_ns < found->fact->first_ns))
            found = sent;
    return found;
}

static const struct fact *oom_count(const struct process *process, enum oom_moment moment, int64_t pid) {
    FOR_EACH_FACT (fact, process, KIND_OOM_KILLS)
        if (FACT(oom, fact)->moment == moment && FACT(oom, fact)->pid == pid)
            return fact;
    return NULL;
}

/* Any later reading of the same counter will do. */
static const struct fact *oom_count_after(const struct scene *scene, const struct process *process,
                                          const struct fact *before, int64_t pid) {
    const struct fact *after = oom_count(process->end.reaped_by ?: process, OOM_AT_CHILD_KILLED, pid)
                                   ?: oom_count(process, OOM_AT_CHILD_KILLED, pid);
    FOR_EACH (other, after || process->end.reaped_by ? NULL : scene->verdict->run->processes) {
        const struct fact *exit = oom_count(other, OOM_AT_EXIT, 0);
        if (exit && same_host(other, process) && exit->record.time_ns > process->last_seen_ns &&
            equal(record_text(&exit->record, 0), record_text(&before->record, 0)))
            return exit;
    }
    return after && equal(record_text(&after->record, 0), record_text(&before->record, 0)) ? after : NULL;
}

bool explain_oom(struct trouble *trouble, const struct scene *scene, const struct process *process,
                 int64_t pid) {
    const struct fact *before = oom_count(process, OOM_AT_START, 0);
    const struct fact *after = before ? oom_count_after(scene, process, before, pid) : NULL;
    if (!after)
        return false;
    const struct oom_fields *counter = FACT(oom, after);
    const char *cgroup = record_text(&after->record, 0);
    const char *whose =
        *cgroup ? format("the OOM counter of its cgroup, %s,", cgroup) : "the host's OOM counter";
    if (counter->kills <= FACT(oom, before)->kills) {
        trouble_say(trouble, "%s did not rise, so the kernel did not kill it for want of memory", whose);
        return false;
    }
    trouble->what = format("%s from the OOM killer", trouble->what);
    trouble->certainty = LIKELY;
    trouble_say(trouble, "%s rose from %" PRId64 " to %" PRId64 "%s", whose, FACT(oom, before)->kills,
                counter->kills,
                counter->limit > 0 ? format("; the limit is %s", bytes_text((double)counter->limit)) : "");
    trouble->cause = "The job needs more host memory than it may have. This is not the GPU's memory.";
    trouble_advise(
        trouble,
        "ask for more (sbatch --mem, docker run --memory, a pod's limit), or use fewer data-loader workers");
    return true;
}

static void advise_on_kill(struct trouble *trouble, const struct process *process, int number) {
    if (number == SIGKILL) {
        trouble->cause = "The OOM killer, a scheduler or a person killed it.";
        trouble_advise(
            trouble,
            "on %s: dmesg -T | grep -i -E 'killed process|out of memory'; and read the scheduler's log",
            shell_word(process->identity.host));
    } else if (number == SIGPIPE) {
        trouble->cause = "It wrote to a pipe or a socket whose reader had gone.";
    } else if (number == SIGHUP) {
        trouble->cause = "Its terminal was closed.";
        trouble_advise(trouble, "start long jobs in tmux, or with setsid");
    } else if (number == SIGXCPU || number == SIGXFSZ) {
        trouble->cause = "It went over a limit on CPU time or on the size of a file.";
        trouble_advise(trouble, "in the shell that starts the job, see the limits: ulimit -t -f");
    } else if (number != SIGINT) {
        trouble->cause = "A scheduler (a time limit, a preemption) or a person ended it.";
        trouble_advise(trouble, "read the scheduler's log for this job");
    }
}

static bool had_seen_failure(const struct signal_sent *sent) {
    FOR_EACH_FACT (fact, sent->sender, KIND_CHILD_STATUS)
        if (FACT(child, fact)->status && fact->first_ns < sent->fact->first_ns)
            return true;
    return false;
}

static struct trouble *describe_dismissal(const struct ending *ending) {
    struct trouble *trouble = trouble_new(&code_rank_killed, ending->ns, NULL, "ended on Ray's order");
    trouble->is_kill = trouble->is_request = trouble->is_dismissal = true;
    trouble->cause = "Ray ends an actor when it is killed, or when its driver or its node has gone.";
    trouble_advise(trouble, "read the output of the Ray driver for the reason");
    return trouble;
}

struct trouble *examine_kill(struct scene *scene, const struct ending *ending) {
    if (ending->kind != ENDING_KILLED)
        return NULL;
    if (!ending->number)
        return describe_dismissal(ending);
    const struct process *process = ending->process;
    const struct signal_sent *sent = scene_sender(scene, ending);
    struct trouble *trouble =
        trouble_new(&code_rank_killed, ending->ns, ending->traceback, "%s %s",
                    process->end.known ? "died of" : "got", signal_text(ending->number));
    trouble->is_kill = ending->number != SIGPIPE;
    trouble->is_request = signal_is_request(ending->number);
    if (sent && sent->sender != process) {
        trouble->ns = min64(trouble->ns, sent->fact->first_ns);
        trouble->sent_after_failure = had_seen_failure(sent);
        bool was_relayed = process_is_run(sent->sender) && process_fact(sent->sender, KIND_SIGNAL_RECEIVED);
        trouble_say(trouble,
                    was_relayed ? "the signal came from outside, and %s passed it on" : "%s sent the signal",
                    process_title(sent->sender));
    } else if (sent) {
        trouble_say(trouble, "it sent the signal to itself");
        trouble->is_kill = false;
        return trouble;
    } else if (ending->sender > 0) {
        trouble_say(trouble, "process %d sent the signal", ending->sender);
    } else if (ending->number == SIGKILL && explain_oom(trouble, scene, process, process->identity.pid)) {
        trouble->is_local = true;
        return trouble;
    }
    if (!sent || process_is_run(sent->sender) || descends_from(process, sent->sender))
        advise_on_kill(trouble, process, ending->number);
    return trouble;
}

static bool has_traced_child(const struct process *parent, int64_t pid) {
    for (ptrdiff_t i = 0; i < arrlen(parent->children); i++)
        if (parent->children[i]->identity.pid == pid)
            return true;
    return false;
}

static struct rank *untraced_rank(const struct run *run, const struct process *parent, int64_t pid) {
    FOR_EACH (rank, run->ranks)
        if (!rank->process && rank->pid == pid && rank->launcher &&
            same_pid_space(&rank->launcher->identity, &parent->identity))
            return rank;
    return NULL;
}

/* The status of the child whose failure made a launcher give up, if that child left no trace. */
static const struct fact *untraced_failure(const struct ending *ending) {
    const struct process *launcher = ending->process;
    const struct fact *first = NULL, *own = process_fact(launcher, KIND_PROCESS);
    int64_t command = own ? FACT(process, own)->command_pid : 0;
    FOR_EACH_FACT (fact, launcher, KIND_CHILD_STATUS) {
        const struct child_fields *child = FACT(child, fact);
        bool is_worker = command
                             ? child->pid == command
                             : fact->first_ns <= ending->ns && ending->ns - fact->first_ns < LAUNCHER_GRACE;
        if (!child->status || !is_worker || signalled_before(launcher, fact))
            continue;
        if (has_traced_child(launcher, child->pid))
            return NULL;
        first = first ?: fact;
    }
    return first;
}

static struct trouble *examine_untraced_worker(struct scene *scene, const struct ending *ending) {
    const struct process *launcher = ending->process;
    const struct fact *first = untraced_failure(ending);
    if (!first)
        return NULL;
    int status = (int)FACT(child, first)->status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const struct code *code = !number                   ? &code_rank_exited
                              : signal_is_fault(number) ? &code_crash
                                                        : &code_rank_killed;
    struct trouble *trouble =
        trouble_new(code, first->first_ns, NULL, "started process %" PRId64 ", which %s",
                    FACT(child, first)->pid, ending_text(status));
    trouble->untraced = untraced_rank(scene->verdict->run, launcher, FACT(child, first)->pid);
    if (trouble->untraced)
        trouble->what = number ? format("died of %s", signal_text(number)) : ending_text(status);
    trouble->certainty = LIKELY;
    trouble->is_kill = code == &code_rank_killed;
    trouble_say(trouble,
                "that process left no trace: it made no call that is traced, or ran without the library");
    if (number == SIGKILL)
        trouble->is_local = explain_oom(trouble, scene, launcher, FACT(child, first)->pid);
    trouble_advise(trouble, "read its output for the reason");
    return trouble;
}

bool signalled_before(const struct process *parent, const struct fact *child_status) {
    FOR_EACH_FACT (fact, parent, KIND_KILL)
        if (llabs(FACT(kill, fact)->pid) == FACT(child, child_status)->pid &&
            fact->first_ns <= child_status->first_ns)
            return true;
    return false;
}

/* As under srun, where each rank has a `ranktrace run` of its own. */
static bool ran_untraced_rank(const struct run *run, const struct process *process) {
    return process_is_run(process) && !arrlen(process->children) &&
           untraced_rank(run, process, FACT(process, process_fact(process, KIND_PROCESS))->command_pid);
}

struct trouble *examine_exit(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    struct trouble *trouble = (process->role != ROLE_RANK && ending->kind == ENDING_ERROR) ||
                                      ran_untraced_rank(scene->verdict->run, process)
                                  ? examine_untraced_worker(scene, ending)
                                  : NULL;
    if (trouble || ending->kind != ENDING_ERROR || process_is_run(process))
        return trouble;
    const char *type = ending->exception ? record_text(&ending->exception->record, 0) : NULL;
    trouble = trouble_new(&code_rank_exited, ending->ns, ending->traceback, "%s",
                          type ? format("raised an uncaught %s", type) : ending_phrase(ending));
    if (type && !process->end.known)
        trouble_say(trouble, "it has not exited: Python is waiting for a thread, a child or an exit handler");
    if (!type && arrlen(process->ops)) {
        const struct op *op = &arrlast(process->ops);
        trouble_say(trouble, "its last operation was %s, %s earlier%s", op_title(op),
                    duration_text(ending->ns - op->issued_ns), at_place(op_stack(op)));
    }
    trouble_advise(trouble, "read the output of %s on %s for the message", process_title(process),
                   shell_word(process->identity.host));
    return trouble;
}

struct trouble *trouble_of_vanishing(struct scene *scene, struct process *process, const char *when) {
    struct trouble *trouble =
        trouble_new(&code_rank_killed, process->last_seen_ns, NULL, "vanished %s", when);
    trouble->certainty = LIKELY;
    trouble->is_kill = trouble->has_vanished = true;
    trouble_say(
        trouble,
        "it is gone without an exit or a crash on record, as after SIGKILL; no traced parent saw its status");
    trouble->is_local = explain_oom(trouble, scene, process, process->identity.pid);
    if (!trouble->is_local)
        advise_on_kill(trouble, process, SIGKILL);
    return trouble;
}

struct trouble *trouble_of_departure(struct scene *scene, struct process *process, const char *owed) {
    struct ending ending = ending_of(process);
    if (ending.kind != ENDING_CLEAN)
        return trouble_of_vanishing(scene, process, format("before %s", owed));
    struct trouble *trouble =
        trouble_new(&code_rank_exited, ending.ns, NULL, "exited with status 0 before %s", owed);
    trouble->certainty = LIKELY; /* the others may be the ones with a call too many */
    const struct fact *request = process_fact(process, KIND_SIGNAL_RECEIVED);
    trouble->cause =
        "It had less data or fewer steps than the others, returned early, or caught an error and left.";
    if (request) {
        trouble_say(trouble, "it had got %s, %s earlier", signal_text(FACT(kill, request)->number),
                    duration_text(ending.ns - request->record.time_ns));
        trouble->cause = "It was asked to end, and did.";
        trouble->is_kill = true;
        trouble->is_request = signal_is_request(FACT(kill, request)->number);
    }
    if (arrlen(process->ops))
        trouble_say(trouble, "its last operation was %s%s", op_title(&arrlast(process->ops)),
                    at_place(op_stack(&arrlast(process->ops))));
    if (trouble->is_request) {
        trouble->code = &code_rank_killed;
        trouble_advise(trouble, "read the scheduler's log for this job");
    } else {
        trouble_advise(trouble,
                       "make every rank run the same number of steps, and meet in a barrier before it exits");
    }
    return trouble;
}
