/* Fatal signals, in a process or in the children that it depends on. */
#include "decoder/rules/failure/trouble.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

enum { NATIVE_FRAMES_SHOWN = 8, PYTHON_FRAMES_SHOWN = 4, LONGEST_NAME = 60, FULL_BYTES = 1 << 20 };

#define CHILD_WINDOW (30 * SECOND)

static char *frame_name(const struct frame *frame) {
    if (frame->language == LANGUAGE_PYTHON)
        return format("%s (%s)", frame->function, frame_place(frame));
    if (!*frame->function || starts_with(frame->function, "_Z")) /* too long to have been kept whole */
        return format("0x%" PRIx64, frame->offset);
    char *name =
        format("%.*s%s", LONGEST_NAME, frame->function, strlen(frame->function) > LONGEST_NAME ? "..." : "");
    if (*frame->file)
        append(&name, " (%s:%d)", base_name(frame->file), frame->line);
    return name;
}

/* Innermost first. A module is named after the last of its frames in a row. */
static char *stack_line(const struct stack *stack, size_t most) {
    char *text = NULL;
    size_t at = 0, count = stack->count;
    while (count > 1 && (starts_with(base_name(stack->frames[count - 1]->module), "libc.") ||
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

static const char *meaning_of(const struct signal_fields *signal) {
    if (signal->flags & SIGNAL_STACK_OVERFLOW)
        return "a stack overflow";
    if (signal->number == SIGSEGV && signal->code == SI_KERNEL)
        return "an invalid address that the processor does not report";
    if (signal->code <= 0 || signal->code == SI_KERNEL)
        return NULL;
    if (signal->number == SIGSEGV || signal->number == SIGBUS)
        return format("fault address 0x%" PRIx64, signal->address);
    if (signal->number == SIGFPE && signal->code == FPE_INTDIV)
        return "an integer division by zero";
    return signal->number == SIGILL ? "an instruction that this processor lacks, or a trap" : NULL;
}

static void explain_bus_error(struct trouble *trouble, const struct signal_fields *signal, const char *file) {
    bool is_shm = starts_with(file, "/dev/shm/");
    if (signal->flags & SIGNAL_PAST_FILE_END) {
        trouble_say(trouble, "the address is in a mapping of %s, beyond the end of that file", file);
        trouble->cause =
            "The file was truncated or replaced while it was mapped, or is shorter than the program expects.";
    } else if (signal->available != UNKNOWN && signal->available < min64(FULL_BYTES, signal->limit / 16)) {
        trouble->what = format("%s: %s is full", trouble->what, is_shm ? "/dev/shm" : "a filesystem");
        trouble_say(trouble, "the address is in a mapping of %s, whose filesystem had %s of %s free", file,
                    bytes_text((double)signal->available), bytes_text((double)signal->limit));
        trouble->cause = "A mapped file gets its space when it is first written, and there was none left.";
        if (is_shm)
            advise_larger_shm(trouble);
        else
            trouble_advise(trouble, "make room on the filesystem that holds %s", shell_word(file));
    } else {
        trouble_say(trouble, "the address is in a mapping of %s", file);
        trouble->cause = "The file could not be read, or was truncated or replaced while it was mapped.";
    }
}

static void guess_cause(struct trouble *trouble, const struct signal_fields *signal,
                        const struct stack *native) {
    if (signal->flags & SIGNAL_STACK_OVERFLOW) {
        trouble->cause = "A recursion does not end, or needs more stack than the thread has.";
        trouble_advise(trouble,
                       "if the depth is intended, before the command that starts the job: ulimit -s %" PRId64,
                       max64(signal->limit / 128, 65536));
    } else if (stack_find(native, FRAME_CXX_THROW)) {
        trouble->cause =
            "A C++ exception was not caught. Its message is in the job's output, after \"terminate called\".";
    } else if (native && signal->number != SIGABRT) {
        const char *module = base_name(native->frames[0]->module), *caller = NULL;
        for (size_t i = 0; i < native->count && !caller; i++) {
            const char *each = base_name(native->frames[i]->module);
            if (*each && !starts_with(each, "libc.") && !strstr(each, "python3") &&
                !starts_with(each, "libranktrace"))
                caller = each;
        }
        trouble->cause =
            format("A bug in native code, or libraries that do not fit together. The fault is in %s%s%s.",
                   module, caller && !equal(caller, module) ? ", called from " : "",
                   caller && !equal(caller, module) ? caller : "");
    }
}

static struct trouble *describe_signal(const struct ending *ending) {
    const struct process *process = ending->process;
    if (!ending->signal) {
        struct trouble *trouble =
            trouble_new(&code_crash, ending->ns, NULL,
                        process_is_run(process) ? "saw its command crash with %s" : "crashed with %s",
                        signal_text(ending->number));
        trouble_say(trouble, "only its wait status shows that, so there is no stack");
        return trouble;
    }
    const struct signal_fields *signal = FACT(signal, ending->signal);
    const struct stack *python = process_stack(process, signal->python_site),
                       *native = process_stack(process, signal->native_site);
    const struct stack *main_thread = python ? NULL : process_stack(process, signal->main_site);
    const char *meaning = meaning_of(signal), *file = record_text(&ending->signal->record, 0);
    struct trouble *trouble =
        trouble_new(&code_crash, ending->ns, python ?: native, "crashed with %s%s",
                    signal_text(signal->number), meaning ? format(" (%s)", meaning) : "");
    if (process->role == ROLE_LAUNCHER) /* its entry script is not the user's code */
        trouble->stack = NULL;
    if (ending->signal->record.thread != process->identity.pid)
        trouble_say(trouble, "in thread %d (%s)%s%s", ending->signal->record.thread,
                    record_text(&ending->signal->record, 1), main_thread ? ", while the main thread was" : "",
                    at_place(main_thread));
    if (native)
        trouble_say(trouble, "native stack: %s", stack_line(native, NATIVE_FRAMES_SHOWN));
    if (python)
        trouble_say(trouble, "Python stack: %s", stack_line(python, PYTHON_FRAMES_SHOWN));
    if (*file)
        explain_bus_error(trouble, signal, file);
    else
        guess_cause(trouble, signal, native);
    if (!trouble->advice && trouble->stack && trouble->stack->user->is_user)
        trouble_advise(trouble, "look at %s", frame_place(trouble->stack->user));
    else if (!trouble->advice)
        trouble_advise(trouble, "check that the libraries in the stack were built for each other, and try "
                                "other versions of them");
    return trouble;
}

struct trouble *examine_fault(struct scene *scene, const struct ending *ending) {
    if (ending->kind != ENDING_CRASH || ending->number == SIGABRT)
        return NULL;
    struct trouble *trouble = describe_signal(ending);
    trouble->is_local =
        !ending->signal || FACT(signal, ending->signal)->code > 0; /* a parent may copy its child's */
    trouble_quote_nccl(trouble, ending->process, lasting_nccl_error(scene, ending));
    return trouble;
}

struct trouble *examine_abort(struct scene *scene, const struct ending *ending) {
    (void)scene;
    return ending->kind == ENDING_CRASH ? describe_signal(ending) : NULL;
}

static struct trouble *describe_child(struct scene *scene, struct process *parent, const struct fact *fact) {
    const struct child_fields *status = FACT(child, fact);
    FOR_EACH (child, parent->children) {
        struct ending ending = ending_of(child);
        if (child->identity.pid == status->pid && !child->successor)
            return ending.kind == ENDING_CRASH ? describe_signal(&ending) : examine_kill(scene, &ending);
    }
    struct trouble *trouble =
        trouble_new(WTERMSIG(status->status) == SIGKILL ? &code_rank_killed : &code_crash, 0, NULL,
                    "died of %s", signal_text(WTERMSIG(status->status)));
    explain_oom(trouble, scene, parent, status->pid);
    return trouble;
}

/* As when a data loader's worker dies, and the rank raises an exception over it. */
struct trouble *examine_children(struct scene *scene, const struct ending *ending) {
    if (!ending_gave_up(ending) || ending->process->role != ROLE_RANK)
        return NULL;
    FOR_EACH_FACT (fact, ending->process, KIND_CHILD_STATUS) {
        int status = (int)FACT(child, fact)->status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        int64_t pid = FACT(child, fact)->pid, before = ending->ns - fact->first_ns;
        if (!(number == SIGKILL || signal_is_fault(number)) || before < 0 || before > CHILD_WINDOW ||
            signalled_before(ending->process, fact) || recovered_after(ending->process, fact->first_ns))
            continue;
        struct trouble *trouble = describe_child(scene, ending->process, fact);
        if (!trouble)
            continue;
        trouble->what = format("lost a child process, pid %" PRId64 ", which %s", pid, trouble->what);
        trouble->ns = fact->first_ns;
        trouble->is_local = true;
        trouble->is_kill = false;
        trouble->certainty = LIKELY;
        return trouble;
    }
    return NULL;
}
