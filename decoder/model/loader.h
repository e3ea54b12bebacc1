/* The state with which one process's records are replayed. Private to model/. */
#ifndef DECODER_MODEL_LOADER_H
#define DECODER_MODEL_LOADER_H

#include "decoder/model/process.h"

struct stream {
    int device;
    bool is_legacy, is_blocking; /* a blocking stream and the legacy stream wait for each other */
    uint32_t tail;
};

struct issued { /* an operation that is not launched yet */
    struct op op;
    struct stream *stream; /* NULL for Gloo */
};

struct call {
    struct wait wait;          /* what the thread waits for while the call is open */
    bool waits, proves;        /* `proves`: success shows that wait.node has ended */
    bool for_peers;            /* when it began, it depended on other ranks */
    size_t first_op, op_count; /* what the call launched */
};

struct thread {
    int32_t id;
    int64_t last_ns;
    unsigned depth;
    struct call calls[MAX_CALL_DEPTH];
    bool in_group, is_blocked;
    struct issued *grouped;
    struct wait *captured;        /* what the open group has put into a CUDA graph */
    struct member **busy_members; /* made or torn down by the open group or by ncclCommInitAll */
    uint32_t last_gloo_node;
    struct wait failed_store_wait; /* if `gave_up` */
};

struct loader {
    struct process *process;
    struct store *store;
    int64_t now; /* this and the next two are of the record at hand */
    unsigned traits;
    struct thread *thread;
    struct thread **threads;
    struct stream **streams;
    struct table threads_by_id, streams_by_handle, members, backends, frames;
    struct table events, works;  /* their nodes */
    struct table strange_events; /* not ready when last asked about, and not seen being recorded */
    struct table stretches;      /* indices plus one */
    struct table poll_places;    /* the same */
    struct open_poll {
        int64_t key;
        struct wait wait;
    } * polls;
    struct fact_pile facts;
    int64_t *sites; /* for each: its id, a count, and the ids of that many frames */
    struct table known_sites;
    uint32_t *unvisited;
    struct snapshot growing_snapshot;
    unsigned finished_since_frozen, blocked_threads;
};

static inline bool lacks_hook(const struct loader *loader, enum torch_hook hook) {
    return loader->process->missing_hooks & torch_bit(hook);
}

/* work.c: streams, events and what is known to have finished */
uint32_t work_join(struct loader *loader, uint32_t a, uint32_t b);
struct stream *work_stream(struct loader *loader, int64_t handle, int64_t device);
uint32_t work_on_stream(struct loader *loader, struct stream *stream);
uint32_t work_on_device(struct loader *loader, int64_t device);
bool work_is_guessed(const struct loader *loader, int64_t stream,
                     int64_t device); /* stream 0: the whole device */
uint32_t work_launch(struct loader *loader, struct issued *issued,
                     size_t count);                                       /* the node after them all */
void work_remember(struct loader *loader, struct op op, uint64_t digest); /* from before the window */
void work_cancel(struct loader *loader, size_t first_op, size_t count);
void work_finish(struct loader *loader, uint32_t node);
void work_note(struct loader *loader, const struct record *record);

/* members.c: communicators, groups and operations. `call` is NULL for a record that opens none. */
void members_note(struct loader *loader, const struct record *record, struct call *call);

/* pace.c: own time and waiting time. It sees each record last. */
void pace_note(struct loader *loader, const struct record *record, struct call *call);

/* waits.c: open calls, polls, and giving up */
struct call *waits_note(struct loader *loader, const struct record *record);
void waits_poll(struct loader *loader, int64_t key, struct wait wait);
void waits_end_poll(struct loader *loader, int64_t key);
void waits_abort(struct loader *loader);
void waits_recover(struct loader *loader);
void waits_forget(struct loader *loader);
void waits_conclude(struct loader *loader);

#endif
