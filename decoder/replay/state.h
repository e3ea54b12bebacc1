/* The state with which one process's records are replayed. Private to model/. */
#pragma once

#include "decoder/replay/process.h"

struct stream {
    int device;
    bool is_legacy, is_blocking; /* a blocking stream and the legacy stream wait for each other */
    uint32_t tail;
};

struct issued { /* an operation that is not launched yet */
    struct op op;
    struct stream *stream; /* NULL for a back end without a GPU */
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
    struct wait *captured;         /* what the open group has put into a CUDA graph */
    struct member **busy_members;  /* made or torn down by the open group or by ncclCommInitAll */
    uint32_t last_hand_over;       /* the dep of its last operation that a worker thread runs */
    struct wait failed_store_wait; /* if `gave_up` */
};

struct replay {
    struct process *process;
    struct intern_pools *store;
    int64_t now; /* this and the next two are of the record at hand */
    unsigned traits;
    struct thread *thread;
    struct thread **threads;
    struct stream **streams;
    struct table threads_by_id, streams_by_handle, members, group_backends, frames;
    struct table events, works;  /* their nodes */
    struct table strange_events; /* not ready when last asked about, and not seen being recorded */
    struct table intervals;      /* indices plus one */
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
    unsigned finished_since_giving_up, blocked_threads;
};

static inline bool lacks_hook(const struct replay *replay, uint64_t hook_bit) {
    return replay->process->missing_hooks & hook_bit;
}

/* work.c: streams, events and what is known to have finished */
uint32_t work_join(struct replay *replay, uint32_t a, uint32_t b);
struct stream *work_stream(struct replay *replay, int64_t handle, int64_t device);
uint32_t work_on_stream(struct replay *replay, struct stream *stream);
uint32_t work_on_device(struct replay *replay, int64_t device);
bool work_is_guessed(const struct replay *replay, int64_t stream,
                     int64_t device); /* stream 0: the whole device */
uint32_t work_launch(struct replay *replay, struct issued *issued,
                     size_t count);                                       /* the node after them all */
void work_remember(struct replay *replay, struct op op, uint64_t digest); /* from before the window */
void work_cancel(struct replay *replay, size_t first_op, size_t count);
void work_finish(struct replay *replay, uint32_t dep);
void work_note(struct replay *replay, const struct record *record);

/* members.c: communicators, groups and operations. `call` is NULL for a record that opens none. */
void members_note(struct replay *replay, const struct record *record, struct call *call);

/* pace.c: own time and waiting time. It sees each record last. */
void timing_note(struct replay *replay, const struct record *record, struct call *call);

/* waits.c: open calls, polls, and giving up */
struct call *waits_note(struct replay *replay, const struct record *record);
void waits_poll(struct replay *replay, int64_t key, struct wait wait);
void waits_end_poll(struct replay *replay, int64_t key);
void waits_abort(struct replay *replay);
void waits_recover(struct replay *replay);
void waits_forget(struct replay *replay);
void waits_conclude(struct replay *replay);
