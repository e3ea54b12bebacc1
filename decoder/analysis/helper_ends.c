#include "decoder/analysis/helper_ends.h"

#include "decoder/analysis/activity.h"
#include "decoder/platform/helper_errors.h"

#include <signal.h>
#include <sys/wait.h>

bool helper_died(const struct helper_end *end) {
    return WIFSIGNALED(end->status) &&
           (WTERMSIG(end->status) == SIGKILL || signal_is_fault(WTERMSIG(end->status)));
}

/* SIGTERM and SIGPIPE are how helpers are commonly ended. */
static bool is_failure(int64_t status) {
    return status && !(WIFSIGNALED(status) && (WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGPIPE));
}

/* ---- Finding them ---- */

struct search {
    struct helper_end *ends;
    struct table children, known; /* both by pid, of one parent at a time */
};

static void add_end(struct search *search, struct helper_end end) {
    end.process = table_pointer(&search->children, end.pid);
    if (table_number(&search->known, end.pid) || !is_failure(end.status) ||
        (end.process && end.process->ranks))
        return;
    table_set(&search->known, end.pid, true);
    struct exit_info exit = end.process ? exit_info_of(end.process) : (struct exit_info){0};
    if (exit.kind != EXIT_NONE)
        end.ns = end.ns ? min64(end.ns, exit.ns) : exit.ns;
    arrput(search->ends, end);
}

static void add_children(struct search *search, struct process *parent) {
    FOR_EACH (child, parent->children)
        if (!child->successor)
            table_point(&search->children, child->identity.pid, child);
    FOR_EACH_FACT (fact, parent, KIND_CHILD_STATUS) {
        const struct child_fields *child = FACT(child, fact);
        add_end(search, (struct helper_end){.parent = parent,
                                            .pid = (int)child->pid,
                                            .status = (int)child->status,
                                            .ns = fact->first_ns,
                                            .collected_ns = fact->first_ns});
    }
    FOR_EACH_PTR (sample, parent->snapshot.children)
        if (sample->child.state == 'Z')
            add_end(search, (struct helper_end){.parent = parent,
                                                .pid = (int)sample->child.pid,
                                                .status = (int)sample->child.status});
    FOR_EACH (child, parent->children) {
        const struct fact *signal = process_fact(child, KIND_FATAL_SIGNAL);
        int status = signal ? (int)FACT(signal, signal)->number : child->end.status;
        if (!child->successor)
            add_end(search,
                    (struct helper_end){.parent = parent, .pid = child->identity.pid, .status = status});
    }
    table_free(&search->children);
    table_free(&search->known);
    FOR_EACH (child, parent->children)
        if (!child->ranks)
            add_children(search, child);
}

static int64_t noticed_ns(const struct helper_end *end) {
    return max64(end->ns, end->collected_ns);
}

static int compare_latest_first(const void *a, const void *b) {
    return COMPARE(noticed_ns(b), noticed_ns(a));
}

static struct helper_end *helper_ends(struct process *process) {
    struct search search = {0};
    add_children(&search, process);
    SORT(search.ends, compare_latest_first);
    return search.ends;
}

/* ---- A rank that fails ---- */

static bool was_ended_on_purpose(const struct helper_end *end) {
    FOR_EACH_FACT (fact, end->parent, KIND_KILL)
        if (llabs(FACT(kill, fact)->pid) == end->pid && fact->first_ns <= noticed_ns(end) &&
            (!helper_died(end) || FACT(kill, fact)->number == WTERMSIG(end->status)))
            return true;
    return false;
}

/* Frames outside the user's own say only how the rank was started. */
static bool was_raised_by_manager(const struct stack *traceback) {
    for (size_t i = 0; traceback && i < traceback->count && !traceback->frames[i]->is_user; i++)
        if (file_manages_helpers(traceback->frames[i]->file))
            return true;
    return false;
}

static enum helper_error error_of(const struct exit_info *exit) {
    return exit->exception ? helper_error_of(fact_text(exit->exception, 0)) : HELPER_ERROR_MAY_BE;
}

bool exit_may_pass_on_error(const struct exit_info *exit) {
    return exit_gave_up(exit) && (!exit->exception || error_of(exit) == HELPER_ERROR_FOR_SURE ||
                                  was_raised_by_manager(exit->traceback));
}

/* Without a word from the exception, only an exit that comes at once ties the two together. */
static bool led_to(const struct helper_end *end, const struct exit_info *exit) {
    const struct process *process = exit->process;
    int64_t before_ns = exit->ns - (end->collected_ns > exit->ns ? end->ns : noticed_ns(end));
    if (!end->ns || was_ended_on_purpose(end))
        return false;
    /* A pipe may break before the death is known, which is then collected only on the way out. */
    if (exit->exception && exit_may_pass_on_error(exit))
        return before_ns <= BEFORE_ERROR &&
               (before_ns >= 0 || (helper_died(end) && -before_ns <= FAILURE_DELAY));
    if (before_ns < 0 || recovered_after(process, end->ns) || process->gave_up_ns <= exit->ns)
        return false;
    if (!exit->exception)
        return before_ns <= FAILURE_DELAY && helper_died(end);
    return before_ns <= SAME_CALL && !(exit->traceback && frame_is(exit->traceback->frames[0], FRAME_TORCH));
}

const struct helper_end *helper_behind_exit(const struct exit_info *exit) {
    const struct helper_end *found = NULL;
    if (!exit_gave_up(exit) || error_of(exit) == HELPER_ERROR_NEVER)
        return NULL;
    FOR_EACH_PTR (end, helper_ends(exit->process)) {
        /* A shell or a pool of workers exits over the death of the one that did the work. */
        bool is_beneath = found && helper_died(end) && !helper_died(found) && end->parent != exit->process &&
                          found->ns - end->ns <= FAILURE_DELAY;
        if ((!found || is_beneath) && led_to(end, exit))
            found = end;
    }
    return found;
}

/* ---- A rank that hangs ---- */

static struct thread_activity main_activity(const struct process *process) {
    return activity_of(process,
                       arrlen(process->members) ? arrlast(process->members)->issuer : process->identity.pid);
}

bool may_wait_for_helper(const struct process *process) {
    FOR_EACH_PTR (wait, process->waits)
        if (!wait->is_background && !wait->polled && !wait->in_worker)
            return false;
    struct thread_activity activity = main_activity(process);
    return !activity.is_busy && activity.doing != DOING_SLEEP && activity.doing != DOING_FOREIGN &&
           activity.doing != DOING_OTHER_OPERATIONS;
}

/* A rank that sleeps may be polling for a helper's result, but hardly for one that it had worked on without.
 */
struct helper_end *helpers_awaited(struct process *process) {
    struct helper_end *awaited = NULL;
    enum doing doing = main_activity(process).doing;
    bool is_blocked = may_wait_for_helper(process);
    FOR_EACH_PTR (end, helper_ends(process)) {
        bool is_since_progress = end->ns > process->last_progress_ns;
        bool is_recent =
            !end->collected_ns || end->collected_ns > process->last_progress_ns - process->stall_ns;
        bool is_signalled = WIFSIGNALED(end->status);
        if (is_blocked ? is_since_progress || (is_recent && (is_signalled || !end->collected_ns))
                       : doing == DOING_SLEEP && is_since_progress && is_signalled)
            arrput(awaited, *end);
    }
    return awaited;
}
