#include "decoder/analysis/store_clients.h"

/* The store listens just before it waits, from the same line. */
static int64_t port_of(const struct wait *wait) {
    int64_t port = 0;
    FOR_EACH_FACT (fact, wait->process, KIND_LISTEN)
        if (FACT(socket, fact)->site == wait->site && fact->record.time_ns <= wait->since_ns)
            port = FACT(socket, fact)->port;
    return port;
}

static bool has_reached(const struct process *process, int64_t port) {
    bool found = false;
    uint32_t mark = facts_mark(process->facts);
    FOR_EACH_FACT (fact, process, KIND_CONNECTED)
        found |= !FACT(socket, fact)->error && FACT(socket, fact)->port == port;
    facts_drop_cache(process->facts, mark);
    return found;
}

struct rank **store_absent_strangers(const struct wait *wait) {
    const struct world *own = wait->process->world;
    const struct stack *stack = process_stack(wait->process, wait->site);
    struct rank **absent = NULL;
    int64_t port =
        stack && !stack_find(stack, FRAME_C10D_INIT) && arrlen(own->run->worlds) > 1 ? port_of(wait) : 0;
    if (!port)
        return NULL;
    FOR_EACH (rank, own->run->ranks)
        if (rank->world != own && rank->process && !rank->process->recovery &&
            !has_reached(rank->process, port))
            arrput(absent, rank);
    return absent;
}
