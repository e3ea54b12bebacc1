#include "decoder/rules/failure/kill.h"

#include "decoder/rules/failure/oom.h"
#include "decoder/rules/words.h"

#include <signal.h>

static void advise_on_signal(struct description *out, const struct process *process, int number) {
    if (number == SIGKILL) {
        out->cause = "The OOM killer, a scheduler or a person killed it.";
        add_advice(
            out, "on %s: dmesg -T | grep -i -E 'killed process|out of memory'; and read the scheduler's log",
            host_word(process));
    } else if (number == SIGPIPE) {
        out->cause = "It wrote to a pipe or a socket whose reader had gone.";
    } else if (number == SIGHUP) {
        out->cause = "Its terminal was closed.";
        add_advice(out, "start long jobs in tmux, or with setsid");
    } else if (number == SIGXCPU || number == SIGXFSZ) {
        out->cause = "It went over a limit on CPU time or on the size of a file.";
        add_advice(out, "in the shell that starts the job, see the limits: ulimit -t -f");
    } else if (number != SIGINT) {
        out->cause = "A scheduler (a time limit, a preemption) or a person ended it.";
        add_advice(out, "read the scheduler's log for this job");
    }
}

/* ---- By a signal ---- */

struct signal_kill {
    const struct process *sender; /* or NULL */
    struct oom_counts oom;
};

static void describe_signal_kill(const struct failure *failure, struct description *out) {
    const struct signal_kill *kill = failure->details;
    const struct process *process = failure->process, *sender = kill->sender;
    out->summary = format("%s %s", process->end.known ? "died of" : "got", signal_text(failure->signal));
    add_details(out, "signal", "{si}", "signal", failure->signal);
    if (sender == process)
        add_evidence(out, "it sent the signal to itself");
    else if (sender && process_is_run(sender) && process_fact(sender, KIND_SIGNAL_RECEIVED))
        add_evidence(out, "the signal came from outside, and %s passed it on", process_title(sender));
    else if (sender)
        add_evidence(out, "%s sent the signal", process_title(sender));
    else if (failure->exit.sender > 0)
        add_evidence(out, "process %d sent the signal", failure->exit.sender);
    describe_oom(out, &kill->oom);
    if (!kill->oom.rose && sender != process &&
        (!sender || process_is_run(sender) || descends_from(process, sender)))
        advise_on_signal(out, process, failure->signal);
}

static void describe_launchers_kill(const struct failure *failure, struct description *out) {
    const struct launcher *launcher = failure->exit.launcher;
    out->summary = format("ended on %s's order", launcher->name);
    out->cause = launcher->ends_worker_cause;
    add_advice(out, "%s", launcher->ends_worker_advice);
    add_details(out, "launcher", "{ss}", "launcher", launcher->name);
}

/* The first sending of the signal that killed the process, or NULL. */
static const struct signal_sent *fatal_sending(const struct failure_set *set, const struct exit_info *exit) {
    const struct signal_sent *found = NULL;
    FOR_EACH_PTR (sent, signals_sent_to(set, exit->process))
        if (FACT(kill, sent->fact)->number == exit->signal &&
            sent->fact->record.time_ns >= exit->process->started_ns &&
            (!found || sent->fact->first_ns < found->fact->first_ns))
            found = sent;
    return found;
}

static bool had_seen_failure(const struct signal_sent *sent) {
    FOR_EACH_FACT (fact, sent->sender, KIND_CHILD_STATUS)
        if (FACT(child, fact)->status && fact->first_ns < sent->fact->first_ns)
            return true;
    return false;
}

struct failure *examine_kill(struct failure_set *set, const struct exit_info *exit) {
    if (exit->kind != EXIT_KILLED)
        return NULL;
    if (exit->launcher)
        return NEW_FAILURE(exit, .code = CODE_RANK_KILLED, .ns = exit->ns,
                           .describe = describe_launchers_kill, .kill = KILL_BY_LAUNCHER);
    const struct signal_sent *sent = fatal_sending(set, exit);
    struct signal_kill *kill = NEW(struct signal_kill, .sender = sent ? sent->sender : NULL);
    struct failure *failure =
        NEW_FAILURE(exit, .code = CODE_RANK_KILLED, .ns = exit->ns, .stack = exit->traceback, .details = kill,
                    .describe = describe_signal_kill, .signal = exit->signal);
    if (exit->signal != SIGPIPE && kill->sender != exit->process) /* these are the process's own doing */
        failure->kill = KILL_BY_SIGNAL;
    if (sent && sent->sender != exit->process) {
        failure->ns = min64(failure->ns, sent->fact->first_ns);
        failure->sent_after_failure = had_seen_failure(sent);
    }
    if (!sent && exit->sender <= 0 && exit->signal == SIGKILL)
        kill->oom = oom_counts_around(set, exit->process, exit->process->identity.pid);
    failure->is_local = kill->oom.rose;
    failure->doubts = kill->oom.rose ? DOUBT_INFERRED : 0;
    return failure;
}

/* ---- Without a record ---- */

struct vanishing {
    struct departure departure;
    struct oom_counts oom;
};

char *departure_text(const struct departure *departure) {
    if (departure->owed)
        return format("before %s", sync_point_text(departure->owed));
    if (departure->peer)
        return format("before %s had finished with it", process_title(departure->peer));
    return format("%s the others were ended", departure->is_amid_kills ? "as" : "before");
}

static void describe_vanishing(const struct failure *failure, struct description *out) {
    const struct vanishing *vanishing = failure->details;
    out->summary = format("vanished %s", departure_text(&vanishing->departure));
    add_details(out, "vanished", "{}");
    add_evidence(
        out,
        "it is gone without an exit or a crash on record, as after SIGKILL; no traced parent saw its status");
    describe_oom(out, &vanishing->oom);
    if (!vanishing->oom.rose)
        advise_on_signal(out, failure->process, SIGKILL);
}

struct failure *failure_of_vanishing(const struct failure_set *set, struct process *process,
                                     struct departure departure) {
    struct vanishing *vanishing = NEW(struct vanishing, .departure = departure,
                                      .oom = oom_counts_around(set, process, process->identity.pid));
    struct exit_info exit = exit_info_of(process);
    return NEW_FAILURE(&exit, .code = CODE_RANK_KILLED, .ns = process->last_seen_ns, .doubts = DOUBT_INFERRED,
                       .details = vanishing, .describe = describe_vanishing, .kill = KILL_INFERRED,
                       .is_local = vanishing->oom.rose);
}
