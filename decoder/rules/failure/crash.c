/* Fatal signals. */
#include "decoder/rules/failure/nccl_error.h"
#include "decoder/rules/failure/shortage.h"

#include <signal.h>

enum { NATIVE_FRAMES_SHOWN = 8, PYTHON_FRAMES_SHOWN = 4, LONGEST_NAME = 60, FULL_BYTES = 1 << 20 };

static char *frame_name(const struct frame *frame) {
    if (frame->language == LANGUAGE_PYTHON)
        return format("%s (%s)", frame->function, frame_place(frame));
    if (!*frame->function || starts_with(frame->function, "_Z")) /* too long to have been kept whole */
        return format("0x%" PRIx64, frame->offset);
    const char *dots = strlen(frame->function) > LONGEST_NAME ? "..." : "";
    char *name = format("%.*s%s", LONGEST_NAME, frame->function, dots);
    return *frame->file ? format("%s (%s:%d)", name, base_name(frame->file), frame->line) : name;
}

/* Innermost first. A module is named after the last of its frames in a row. */
static char *stack_line(const struct stack *stack, size_t most) {
    char *text = NULL;
    size_t at = 0, count = stack->count;
    while (count > 1 && (frame_is(stack->frames[count - 1], FRAME_LIBC) ||
                         equal(stack->frames[count - 1]->function, "_start")))
        count--;
    for (size_t shown = 0; at < count && shown < most; shown++) {
        const struct frame *frame = stack->frames[at];
        size_t repeats = 0;
        for (; at < count && stack->frames[at] == frame; at++)
            repeats++;
        append(&text, "%s%s", text ? " < " : "", frame_name(frame));
        if (repeats > 1)
            append(&text, " x%zu", repeats);
        bool ends_module =
            at == count || shown + 1 == most || !equal(stack->frames[at]->module, frame->module);
        if (*frame->module && ends_module)
            append(&text, " in %s", base_name(frame->module));
    }
    if (at < count)
        append(&text, " < ...");
    return text;
}

/* In brackets, or "". */
static const char *meaning_of(const struct signal_fields *signal) {
    if (signal->flags & SIGNAL_STACK_OVERFLOW)
        return " (a stack overflow)";
    if (signal->number == SIGSEGV && signal->code == SI_KERNEL)
        return " (an invalid address that the processor does not report)";
    if (signal->code <= 0 || signal->code == SI_KERNEL)
        return "";
    if (signal->number == SIGSEGV || signal->number == SIGBUS)
        return format(" (fault address 0x%" PRIx64 ")", signal->address);
    if (signal->number == SIGFPE && signal->code == FPE_INTDIV)
        return " (an integer division by zero)";
    return signal->number == SIGILL ? " (an instruction that this processor lacks, or a trap)" : "";
}

static void describe_bus_error(struct description *out, const struct signal_fields *signal,
                               const char *file) {
    bool is_shm = starts_with(file, "/dev/shm/");
    if (signal->flags & SIGNAL_PAST_FILE_END) {
        add_evidence(out, "the address is in a mapping of %s, beyond the end of that file", file);
        out->cause =
            "The file was truncated or replaced while it was mapped, or is shorter than the program expects.";
    } else if (signal->available != UNKNOWN && signal->available < min64(FULL_BYTES, signal->limit / 16)) {
        out->summary = format("%s: %s is full", out->summary, is_shm ? "/dev/shm" : "a filesystem");
        add_evidence(out, "the address is in a mapping of %s, whose filesystem had %s of %s free", file,
                     bytes_text((double)signal->available), bytes_text((double)signal->limit));
        out->cause = "A mapped file gets its space when it is first written, and there was none left.";
        if (is_shm)
            advise_larger_shm(out);
        else
            add_advice(out, "make room on the filesystem that holds %s", shell_word(file));
    } else {
        add_evidence(out, "the address is in a mapping of %s", file);
        out->cause = "The file could not be read, or was truncated or replaced while it was mapped.";
    }
}

static void guess_cause(struct description *out, const struct signal_fields *signal,
                        const struct stack *native) {
    if (signal->flags & SIGNAL_STACK_OVERFLOW) {
        out->cause = "A recursion does not end, or needs more stack than the thread has.";
        add_advice(out,
                   "if the depth is intended, before the command that starts the job: ulimit -s %" PRId64,
                   max64(signal->limit / 128, 65536));
    } else if (stack_find(native, FRAME_CXX_THROW)) {
        out->cause =
            "A C++ exception was not caught. Its message is in the job's output, after \"terminate called\".";
    } else if (native && signal->number != SIGABRT) {
        const char *module = base_name(native->frames[0]->module), *caller = "";
        for (size_t i = 0; i < native->count && !*caller; i++)
            if (!frame_is(native->frames[i], FRAME_LIBC | FRAME_INTERPRETER | FRAME_RANKTRACE))
                caller = base_name(native->frames[i]->module);
        out->cause =
            format("A bug in native code, or libraries that do not fit together. The fault is in %s%s.",
                   module, *caller && !equal(caller, module) ? format(", called from %s", caller) : "");
    }
}

static void describe_fatal_signal(const struct failure *failure, struct description *out) {
    const struct process *process = failure->exit.process;
    const struct fact *fact = failure->exit.fatal_signal;
    const struct signal_fields *signal = FACT(signal, fact);
    const struct stack *python = process_stack(process, signal->python_site),
                       *native = process_stack(process, signal->native_site);
    const struct stack *main_thread = python ? NULL : process_stack(process, signal->main_site);
    out->summary = format("crashed with %s%s", signal_text(signal->number), meaning_of(signal));
    if (fact->record.thread != process->identity.pid)
        add_evidence(out, "in thread %d (%s)%s%s", fact->record.thread, fact_text(fact, 1),
                     main_thread ? ", while the main thread was" : "", at_place(main_thread));
    if (native)
        add_evidence(out, "native stack: %s", stack_line(native, NATIVE_FRAMES_SHOWN));
    if (python)
        add_evidence(out, "Python stack: %s", stack_line(python, PYTHON_FRAMES_SHOWN));
    if (*fact_text(fact, 0))
        describe_bus_error(out, signal, fact_text(fact, 0));
    else
        guess_cause(out, signal, native);
    if (!out->advice && user_frame(failure->stack))
        add_advice(out, "look at %s", frame_place(failure->stack->user));
    else if (!out->advice)
        add_advice(out, "check that the libraries in the stack were built for each other, and try other "
                        "versions of them");
}

static void describe_crash(const struct failure *failure, struct description *out) {
    add_details(out, "signal", "{si}", "signal", failure->exit.signal);
    const char *verb = process_is_run(failure->process) ? "saw its command crash" : "crashed";
    out->summary = format("%s with %s", verb, signal_text(failure->exit.signal));
    if (failure->exit.fatal_signal)
        describe_fatal_signal(failure, out);
    else
        add_evidence(out, "only its wait status shows that, so there is no stack");
    quote_nccl(out, failure);
}

struct failure *examine_abort(struct failure_set *set __attribute__((unused)), const struct exit_info *exit) {
    if (exit->kind != EXIT_CRASH)
        return NULL;
    const struct stack *stack = NULL;
    if (exit->fatal_signal && exit->process->role != ROLE_LAUNCHER) { /* whose script is not the user's */
        const struct signal_fields *signal = FACT(signal, exit->fatal_signal);
        stack = process_stack(exit->process, signal->python_site)
                    ?: process_stack(exit->process, signal->native_site);
    }
    return NEW_FAILURE(exit, .code = CODE_CRASH, .ns = exit->ns, .stack = stack, .describe = describe_crash);
}

/* An abort is apart from other faults, since programs abort over errors that say more. */
struct failure *examine_fault(struct failure_set *set, const struct exit_info *exit) {
    struct failure *failure = exit->signal == SIGABRT ? NULL : examine_abort(set, exit);
    if (failure) {
        /* A signal that was sent, not raised by a fault, may be a parent's copy of its child's. */
        failure->is_local = !exit->fatal_signal || FACT(signal, exit->fatal_signal)->code > 0;
        failure->nccl_error = lasting_nccl_error(set, exit);
    }
    return failure;
}
