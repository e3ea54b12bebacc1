#include "decoder/rules/failure/failure_text.h"

#include "decoder/rules/rank_words.h"
#include "decoder/rules/words.h"

enum { MOST_VARIANTS = 3 };

struct rank **failed_ranks(struct failure **failures) {
    struct rank **ranks = NULL;
    FOR_EACH (failure, failures)
        if (failure->untraced)
            arrput(ranks, failure->untraced);
        else
            add_ranks_of(&ranks, failure->blamed ?: failure->process);
    return ranks_without_repeats(ranks);
}

static const char *phrase_of(struct failure *failure, const struct analysis *analysis) {
    struct description text = {.analysis = analysis};
    if (!failure->phrase) {
        failure->describe(failure, &text);
        failure->phrase = text.summary;
        json_decref(text.details);
    }
    return failure->phrase;
}

static char *sentence_for(struct failure **alike, const char *phrase) {
    struct rank **ranks = failed_ranks(alike);
    const struct stack *stack = alike[0]->stack;
    FOR_EACH (failure, alike)
        if (failure->stack && stack && failure->stack->user != stack->user)
            stack = NULL;
    char *text = format(
        "%s %s", ranks ? ranks_text(ranks) : process_title(alike[0]->blamed ?: alike[0]->process), phrase);
    if (stack && stack->user->is_user)
        append(&text, ", at %s", frame_place(stack->user));
    return text;
}

/* Failures that read alike share a sentence. The first is the summary. */
static void describe_variants(struct description *out, struct failure **failures) {
    const char *phrases[MOST_VARIANTS] = {0};
    struct failure **alike[MOST_VARIANTS] = {0};
    FOR_EACH (failure, failures) {
        const char *phrase = phrase_of(failure, out->analysis);
        size_t at = 0;
        while (at < MOST_VARIANTS && phrases[at] && !equal(phrases[at], phrase))
            at++;
        if (at < MOST_VARIANTS) {
            phrases[at] = phrase;
            arrput(alike[at], failure);
        }
    }
    out->summary = sentence_for(alike[0], phrases[0]);
    for (size_t at = 1; at < MOST_VARIANTS && alike[at]; at++)
        add_evidence(out, "%s; nothing shows which came first", sentence_for(alike[at], phrases[at]));
}

static void describe_order(struct description *out, const struct failure *failure) {
    if (failure->exit.kind != EXIT_NONE && failure->ns < failure->exit.ns && !failure->kill &&
        !failure->untraced)
        add_evidence(out, "it then %s", exit_text(&failure->exit));
    if (failure->timing == AMID_KILLS)
        add_evidence(out, "nothing shows which came first: the whole job may have been ended at once");
    if (failure->timing == AMID_VANISHINGS)
        add_evidence(out, "other ranks vanished at the same time: the whole job may have been ended at once");
    if (failure->timing == AMID_LAUNCHERS_KILLS)
        add_evidence(out, "other ranks ended at the same time: %s may have ended the whole job at once",
                     process_managing_launcher(failure->process)->name);
    if (failure->is_unexplained && failure->causing_process)
        add_evidence(out, "before that, %s had closed its connection",
                     process_title(failure->causing_process));
}

/* A person often ends a hung job before the stall time is over. */
static void describe_job_wide_kill(struct description *out, const struct launcher *launcher) {
    const struct blocker *blocker = out->analysis->graph.blockers;
    const char *who = launcher ? launcher->ends_job_cause
                               : "The whole job was ended from outside: by a scheduler (a time limit, a "
                                 "preemption) or a person.";
    const char *fault = launcher ? launcher->ends_job_fault : "No rank is at fault.";
    if (blocker && !blocker->overdue && blocker->kind == BLOCKER_RANK && blocker->rank->process &&
        wait_ns(blocker->longest) >= SUSPICIOUS_WAIT) {
        struct thread_activity activity = activity_of(blocker->rank->process, blocker->thread);
        add_evidence(out, "by then, others had waited %s for %s (%s%s), which is less than the stall time",
                     duration_text(wait_ns(blocker->longest)), rank_text(blocker->rank),
                     activity_text(&activity), at_place(activity.stack));
        fault = "It may have been hung.";
    }
    out->cause = format("%s %s", who, fault);
    add_details(out, "job-wide", "{}");
}

static void describe_consequences(struct description *out, const struct failure_set *set) {
    static const char *const phrases[] = {[CAUSED_BY_PEER] = "failed after losing a connection to a peer",
                                          [CAUSED_BY_FAILURE] = "ended afterwards",
                                          [CAUSED_BY_HANG] = "gave up waiting"};
    struct rank **ranks[COUNT(phrases)] = {0};
    FOR_EACH (failure, set->failures)
        if (failure->kill || failure->caused_by != CAUSED_BY_FAILURE || failure->process->end.known)
            add_ranks_of(&ranks[failure->caused_by], failure->process);
    for (size_t i = 0; i < COUNT(phrases); i++)
        if (phrases[i] && ranks[i])
            add_evidence(out, "as a consequence, %s %s", ranks_text(ranks[i]), phrases[i]);
}

/* A rank's own error says more than what it waits in. A kill, a consequence or a connect does not. */
static void show_failed_ranks(struct description *out, const struct failure_set *set) {
    FOR_EACH (failure, set->failures)
        FOR_EACH (rank, failure->process->ranks) {
            struct waiting *waiting = &out->rows[rank->index].waiting;
            if (!failure->blamed && !failure->caused_by && !failure->kill &&
                failure->code != CODE_CONNECT_FAILED)
                *waiting = (struct waiting){0};
            if (!failure->blamed && !waiting->wait)
                show_rank(out, rank, phrase_of(failure, out->analysis), failure->stack);
        }
}

static bool had_no_worker(const struct process *process) {
    return process->role == ROLE_LAUNCHER && !process_is_run(process) && !arrlen(process->children) &&
           !process_fact(process, KIND_CHILD_STATUS);
}

void describe_failures(const struct finding *finding, struct description *out) {
    const struct failure_group *group = finding->lead->details;
    const struct failure *first = group->failures[0];
    const struct process *process = first->process;
    first->describe(first, out);
    if (process->ranks && !first->blamed && first->code != CODE_CONNECT_FAILED && !group->is_job_wide)
        arrins(out->evidence, 0,
               format("%s: pid %d on %s", process_title(process), process->identity.pid,
                      process->identity.host));
    describe_order(out, first);
    if (group->is_job_wide)
        describe_job_wide_kill(out, first->exit.launcher);
    else if (had_no_worker(first->blamed ?: process))
        add_evidence(out, "no worker had started, as far as any record shows");
    describe_variants(out, group->failures);
    if (group->is_first) {
        describe_consequences(out, group->set);
        show_failed_ranks(out, group->set);
    }
}
