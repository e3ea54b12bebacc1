#include "decoder/model/groups.h"

#define DEFAULT_PURPOSE "default_pg"

bool backend_is_default(const struct backend *backend) {
    return equal(backend->purpose, DEFAULT_PURPOSE);
}

static bool gives_place(const struct backend *backend) {
    return backend_is_default(backend) && backend->rank != UNKNOWN; /* MPI chooses the rank later */
}

const struct backend *first_default_group(const struct process *process) {
    FOR (backend, process->backends)
        if (gives_place(backend))
            return backend;
    return NULL;
}

const struct backend *last_default_group(const struct process *process) {
    for (ptrdiff_t i = arrlen(process->backends); i--;)
        if (gives_place(process->backends[i]))
            return process->backends[i];
    return NULL;
}

struct claim process_first_claim(const struct process *process) {
    const struct backend *backend = first_default_group(process);
    return backend ? (struct claim){backend->rank, backend->size} : process_claim(process);
}

bool process_uses_groups(const struct process *process) {
    if (arrlen(process->backends))
        return true;
    FOR (member, process->members) {
        const struct stack *stack = process_stack(process, member->site);
        if (member->origin != ORIGIN_ALL &&
            (stack_find(stack, "/torch/distributed/") || stack_find(stack, "libtorch")))
            return true;
    }
    return false;
}

static bool is_in_init(const struct process *process, int64_t site) {
    const struct stack *stack = process_stack(process, site);
    for (size_t i = 0; stack && i < stack->count; i++)
        if (frame_is_c10d(stack->frames[i]) && equal(stack->frames[i]->function, "init_process_group"))
            return true;
    return false;
}

/* A group gets its name only once it is made, and the hooks may have missed the name or the group. Whatever
 * init_process_group makes is the default group's. */
static void find_default_groups(struct process *process) {
    FOR (backend, process->backends)
        if (!backend->purpose && is_in_init(process, backend->site))
            backend->purpose = DEFAULT_PURPOSE;
    FOR (member, process->members) {
        if ((member->backend && member->backend->purpose) || !is_in_init(process, member->site))
            continue;
        if (!member->backend) {
            member->backend = NEW(struct backend, .library = LIBRARY_NCCL, .rank = member->index,
                                  .size = member->size, .created_ns = member->created_ns);
            arrput(process->backends, member->backend);
        }
        member->backend->purpose = DEFAULT_PURPOSE;
    }
}

/* The nccl-lazy back end makes another back end for each pair. That one stands for the pair in its group. */
static void join_pairs_to_groups(struct process *process) {
    FOR (pair, process->backends) {
        struct backend *whole = NULL;
        FOR (backend, pair->pair ? process->backends : NULL)
            if (equal(backend->name, pair->pair_of) && backend->created_ns <= pair->created_ns)
                whole = backend;
        if (!whole)
            continue;
        FOR (member, process->members)
            if (member->backend == pair) {
                member->backend = whole;
                member->pair = pair->pair;
            }
        EACH (wait, process->waits)
            if (wait->backend == pair) {
                wait->backend = whole;
                wait->text = pair->pair;
            }
    }
}

/* Without the hook, the caller's stack tells a barrier. */
static void find_barriers(struct process *process) {
    if (!(process_losses(process) & LOSS_BARRIERS))
        return;
    EACH (op, process->ops) {
        const struct stack *stack = process_stack(process, op->site);
        if (op->member->origin != ORIGIN_GLOO && stack && frame_is_c10d(stack->frames[0]) &&
            equal(stack->frames[0]->function, "barrier"))
            op->flags |= OP_IS_BARRIER;
    }
}

void groups_conclude(struct process *process) {
    find_default_groups(process);
    join_pairs_to_groups(process);
    find_barriers(process);
}
