#include "decoder/report/details.h"

const char *role_name(enum role role) {
    return (const char *[]){"child", "launcher", "rank"}[role];
}

static void put_process(FILE *out, const struct process *process, const char *who, const char *what) {
    fprintf(out, "  %-28s %-10s %s\n", printable(process->id), who, printable(what));
}

void report_processes(FILE *out, const struct verdict *verdict) {
    fputs("\nprocesses:\n", out);
    FOR_EACH (rank, verdict->run->ranks) {
        const struct row *row = &verdict->rows[rank->index];
        if (rank->process)
            put_process(out, rank->process, rank_text(rank),
                        format("%s%s%s", row->text, row->stack ? "   " : "", stack_place(row->stack)));
    }
    FOR_EACH (process, verdict->run->processes) {
        const char *state = process->is_live ? "alive" : "no end recorded";
        if (process->end.known)
            state = status_text(process->end.status);
        if (process->role != ROLE_RANK)
            put_process(out, process, role_name(process->role),
                        format("%s: %s", process_program(process), state));
    }
}

struct stack_pair {
    const struct stack *python, *native;
};

struct shared_stack {
    struct stack_pair key;
    struct rank **value;
    const char *title;
};

static void add_stack(struct shared_stack **stacks, struct stack_pair pair, struct rank *rank,
                      const char *title) {
    if (!pair.python && !pair.native)
        return;
    if (hmgeti(*stacks, pair) < 0)
        hmputs(*stacks, ((struct shared_stack){.key = pair, .title = title}));
    struct shared_stack *shared = hmgetp(*stacks, pair);
    arrput(shared->value, rank);
}

static bool is_nameless_in_driver(const struct frame *frame) {
    return frame->language == LANGUAGE_NATIVE && !*frame->function &&
           starts_with(base_name(frame->module), "libcuda.so");
}

/* The CUDA driver has no symbols, and goes twenty frames deep. */
static void put_stack(FILE *out, const struct stack *stack) {
    const char *title = stack->frames[0]->language == LANGUAGE_PYTHON ? "Python" : "native";
    for (size_t depth = 0; depth < stack->count; title = "") {
        size_t nameless = 0;
        while (depth + nameless < stack->count && is_nameless_in_driver(stack->frames[depth + nameless]))
            nameless++;
        fprintf(out, "  %-7s %s\n", title,
                nameless > 1 ? format("(%zu frames in the CUDA driver)", nameless)
                             : printable(frame_text(stack->frames[depth])));
        depth += nameless ?: 1;
    }
}

static void put_stacks(FILE *out, struct shared_stack *stacks) {
    FOR_EACH_ENTRY (shared, stacks) {
        fprintf(out, "\n%s, %s:\n", ranks_text(shared->value), printable(shared->title));
        if (shared->key.python)
            put_stack(out, shared->key.python);
        if (shared->key.native)
            put_stack(out, shared->key.native);
    }
}

void report_stacks(FILE *out, const struct verdict *verdict) {
    struct shared_stack *calls = NULL, *main_threads = NULL, *other_threads = NULL;
    FOR_EACH (rank, verdict->run->ranks) {
        const struct waiting *waiting = &verdict->rows[rank->index].waiting;
        const struct process *process = rank->process;
        if (waiting->wait)
            add_stack(&calls, (struct stack_pair){.python = waiting_stack(waiting)}, rank,
                      "the call that is waited for");
        if (!process)
            continue;
        FOR_EACH_PTR (sample, process->snapshot.threads) {
            struct stack_pair pair = {.python = process_stack(process, sample->thread.python_site),
                                      .native = process_stack(process, sample->thread.native_site)};
            bool is_main = sample->thread.tid == process->identity.pid;
            add_stack(is_main ? &main_threads : &other_threads, pair, rank,
                      is_main ? "main thread" : format("thread %s", sample->name));
        }
    }
    put_stacks(out, calls);
    put_stacks(out, main_threads);
    put_stacks(out, other_threads);
    if (!calls && !main_threads && !other_threads)
        fputs("\nThere are no stacks: a process takes snapshots only once it has stopped making progress.\n",
              out);
}
