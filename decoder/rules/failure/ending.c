#include "decoder/rules/failure/ending.h"

#include "decoder/job/launchers.h"
#include "decoder/rules/words.h"

#include <signal.h>
#include <sys/wait.h>

#define PROMPTLY (5 * SECOND)

enum { MAX_PLACES = 32 };

bool signal_is_fault(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

bool signal_is_request(int64_t number) {
    return number == SIGTERM || number == SIGINT;
}

static const struct stack *read_traceback(const struct process *process, const struct fact *exception) {
    struct stacks stacks = {0};
    const struct frame *frames[MAX_PLACES] = {0};
    int64_t places = min64(FACT(exception, exception)->places, MAX_PLACES);
    FOR_EACH_FACT (fact, process, KIND_TRACEBACK) {
        const struct traceback_fields *place = FACT(traceback, fact);
        struct frame_fields fields = {0, LANGUAGE_PYTHON, place->line};
        struct record record = fact->record;
        record.fields = &fields.frame;
        if (place->index >= 0 && place->index < places)
            frames[place->index] = stacks_add_frame(&stacks, NULL, &record);
    }
    size_t count = 0;
    while (count < MAX_PLACES && frames[count])
        count++;
    const struct stack *stack = stacks_add(&stacks, NULL, frames, count);
    hmfree(stacks.frames);
    table_free(&stacks.stacks);
    return stack;
}

static int64_t time_of_death(const struct process *process) {
    const struct fact *exit = process_fact(process, KIND_EXIT);
    if (exit)
        return exit->record.time_ns;
    /* A parent may collect the status long after, but a heartbeat comes every second. */
    int64_t latest =
        process->reading.heartbeat.flags & HEARTBEAT_BEATING ? process->last_seen_ns + SECOND : NEVER;
    if (process->end.reaped_by)
        FOR_EACH_FACT (fact, process->end.reaped_by, KIND_CHILD_STATUS)
            if (FACT(child, fact)->pid == process->identity.pid)
                latest = min64(latest, fact->record.time_ns);
    return latest == NEVER ? process->last_seen_ns : max64(latest, process->last_seen_ns);
}

static void note_signal(struct ending *ending, const struct fact *fact) {
    const struct signal_fields *signal = FACT(signal, fact);
    bool from_outside = signal->code <= 0 && signal->sender != ending->process->identity.pid;
    ending->kind = from_outside ? ENDING_KILLED : ENDING_CRASH;
    ending->ns = fact->first_ns;
    ending->number = (int)signal->number;
    ending->sender = from_outside ? (int)signal->sender : UNKNOWN;
    ending->signal = fact;
}

/* A handler may turn a request to end into any exit status or exception. */
static void note_request(struct ending *ending) {
    const struct process *process = ending->process;
    FOR_EACH_FACT (fact, process, KIND_SIGNAL_RECEIVED) {
        const struct kill_fields *kill = FACT(kill, fact);
        bool may_mean_anything = kill->number == SIGUSR1 || kill->number == SIGUSR2 || kill->number == SIGHUP;
        int64_t ns = fact->record.time_ns <= ending->ns ? fact->record.time_ns : fact->first_ns;
        if (ns > ending->ns || kill->pid == process->identity.pid ||
            ending->ns - ns > (may_mean_anything ? PROMPTLY : 600 * SECOND))
            continue;
        ending->kind = ENDING_KILLED;
        ending->ns = ns;
        ending->number = (int)kill->number;
        ending->sender = (int)kill->pid;
    }
}

struct ending ending_of(struct process *process) {
    struct ending ending = {process, ENDING_NONE, process->last_seen_ns, .sender = UNKNOWN};
    int status = process->end.status;
    if (process->end.known) {
        ending.number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        ending.kind = !status                          ? ENDING_CLEAN
                      : !ending.number                 ? ENDING_ERROR
                      : signal_is_fault(ending.number) ? ENDING_CRASH
                                                       : ENDING_KILLED;
        ending.ns = time_of_death(process);
    }
    bool was_dismissed = process_was_ended_by_launcher(process);
    if (was_dismissed) {
        ending.kind = process->end.ended_while_idle ? ENDING_CLEAN : ENDING_KILLED;
        ending.number = 0;
    }
    if (ending.kind == ENDING_CLEAN)
        return ending;
    const struct fact *signal = process_fact(process, KIND_FATAL_SIGNAL);
    if (signal)
        note_signal(&ending, signal);
    /* It outranks whatever the interpreter then meets on its way out. */
    const struct fact *exception = process_fact(process, KIND_EXCEPTION);
    if (exception && (ending.kind != ENDING_NONE || !recovered_after(process, exception->record.time_ns))) {
        ending = (struct ending){
            process,           ENDING_ERROR,           exception->record.time_ns,
            .sender = UNKNOWN, .exception = exception, .traceback = read_traceback(process, exception)};
        if (equal(record_text(&exception->record, 0), "KeyboardInterrupt"))
            ending.kind = ENDING_KILLED, ending.number = SIGINT;
    }
    if (ending.kind != ENDING_NONE)
        note_request(&ending);
    if (was_dismissed && ending.sender == process->identity.parent_pid)
        ending.number = 0;
    return ending;
}

bool ending_gave_up(const struct ending *ending) {
    return ending->kind == ENDING_ERROR || (ending->kind == ENDING_CRASH && ending->number == SIGABRT);
}

bool recovered_after(const struct process *process, int64_t ns) {
    FOR_EACH (member, process->members)
        if (member->created_ns > ns && member->ready_ns != NEVER)
            return true;
    return process->last_success_ns > ns;
}

static bool was_raised_at(const struct ending *ending, const struct stack *stack) {
    for (size_t i = 0; ending->traceback && i < ending->traceback->count; i++) {
        const struct frame *frame = ending->traceback->frames[i];
        if (frame->line == stack->user->line && equal(frame->file, stack->user->file))
            return true;
    }
    return false;
}

static const struct stack *python_stack(const struct process *process, int64_t site) {
    const struct stack *stack = process_stack(process, site);
    return stack && stack->user->language == LANGUAGE_PYTHON ? stack : NULL;
}

static bool went_on(const struct ending *ending, int64_t ns) {
    return !ending_gave_up(ending) || ns > ending->ns || recovered_after(ending->process, ns);
}

bool ending_follows(const struct ending *ending, int64_t ns, int64_t site) {
    const struct stack *stack = python_stack(ending->process, site);
    if (went_on(ending, ns))
        return false;
    if (stack && was_raised_at(ending, stack))
        return true;
    return ending->ns - ns < PROMPTLY &&
           !(stack && ending->traceback && ending->process->last_progress_ns > ns);
}

bool ending_follows_closely(const struct ending *ending, int64_t ns, int64_t site) {
    const struct stack *stack = python_stack(ending->process, site);
    if (went_on(ending, ns) || ending->process->last_progress_ns > ns || ending->ns - ns > 2 * PROMPTLY)
        return false;
    if (!stack)
        return true;
    /* A wrapper such as multiprocessing caught the exception. These callers tolerate no error. */
    if (!ending->traceback)
        return frame_is(stack->frames[0], FRAME_TORCH_DISTRIBUTED) ||
               equal(stack->frames[0]->function, "_lazy_init");
    /* One line of the user's may do much, so the innermost frame has to agree too. */
    return was_raised_at(ending, stack) && equal(ending->traceback->frames[0]->file, stack->frames[0]->file);
}

char *ending_phrase(const struct ending *ending) {
    if (ending->exception)
        return format("raised %s%s%s", record_text(&ending->exception->record, 0),
                      ending->traceback ? " at " : "", stack_place(ending->traceback));
    if (ending->kind == ENDING_CRASH)
        return format("died of %s", signal_text(ending->number));
    if (ending->kind == ENDING_KILLED)
        return format("was ended by %s", ending->number ? signal_text(ending->number) : "Ray");
    return ending->kind == ENDING_NONE ? NULL : ending_text(ending->process->end.status);
}
