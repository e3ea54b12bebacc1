/* What went wrong in one process, and whether that was a cause or a consequence.
 *
 * An examiner looks for one kind of trouble. failure.c tries them from the most exact to the least, order.c
 * and sweeps.c link consequences to their causes, and failure.c reports the troubles that are left. */
#pragma once

#include "decoder/rules/failure/ending.h"
#include "decoder/rules/failure/network.h"
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

#define SAME_SWEEP (5 * SECOND) /* a scheduler's signals to all ranks come within this time */

extern const struct code code_crash, code_rank_killed, code_rank_exited, code_cuda_error, code_nccl_error,
    code_resource_exhausted, code_name_resolution, code_bad_interface, code_port_in_use, code_connect_failed;

enum provocation {
    UNPROVOKED,
    BY_PEER,    /* a disconnect, a remote error or a refused connection */
    BY_FAILURE, /* a signal or a launcher's exit that came after another process had failed */
    BY_HANG,    /* a timeout, or the kill that ends a hung job */
};

struct trouble {
    const struct code *code;
    const char *what; /* follows "rank 5" or "ranks 0-3": in the past tense, and without "was" */
    int64_t ns;       /* its onset */
    const struct stack *stack;
    enum certainty certainty;
    bool is_local; /* no peer can have brought it about */
    bool is_kill, is_remote;
    bool is_request;         /* a kill by SIGTERM or SIGINT, or by Ray */
    bool is_dismissal;       /* a kill by Ray */
    bool has_vanished;       /* a kill that is only inferred */
    bool follows_any;        /* it is a cause only if there is no other */
    bool sent_after_failure; /* a kill by a launcher that had seen a worker fail */
    const char *cause, **evidence, **advice;
    struct process *blamed;  /* instead of `process`, or NULL */
    struct process *far_end; /* of the connection that failed, or NULL */
    struct rank *untraced;   /* the worker that it is about, if that left no trace */

    struct process *process;
    enum provocation provocation;
    struct process *provoker; /* or NULL */
    int64_t provoked_ns;
};

struct signal_sent {
    struct process *sender;
    const struct fact *fact;
};

/* One run under examination. */
struct scene {
    struct verdict *verdict;
    struct network network;
    bool is_stuck; /* some wait is overdue */
    struct trouble **troubles;
    struct {
        const struct process *key;
        struct trouble *value;
    } * by_process;
    struct {
        uint64_t key; /* the signal_key of its target */
        struct signal_sent *value;
    } * signals;
};

/* NULL if it does not find its kind. */
typedef struct trouble *examiner(struct scene *scene, const struct ending *ending);
examiner examine_fault, examine_shortage, examine_bind, examine_interface, examine_lookup, examine_connect,
    examine_cuda, examine_nccl, examine_children, examine_abort, examine_kill, examine_exit;

/* A process that exited with status 0, or vanished, while `owed` was expected of it. */
struct trouble *trouble_of_departure(struct scene *scene, struct process *process, const char *owed);

/* One that left no exit and no crash on record. `when` follows "vanished". */
struct trouble *trouble_of_vanishing(struct scene *scene, struct process *process, const char *when);

/* How far apart the two processes' shared times may be for one instant. */
static inline int64_t clock_slack(const struct process *a, const struct process *b) {
    return a->clock == b->clock ? 0 : 2 * SECOND;
}

static inline int64_t trouble_onset(const struct trouble *trouble) {
    return shared_time(trouble->process, trouble->ns);
}

struct trouble *trouble_new(const struct code *code, int64_t ns, const struct stack *stack,
                            const char *pattern, ...) PRINTF_LIKE(4);
void trouble_say(struct trouble *trouble, const char *pattern, ...) PRINTF_LIKE(2);
void trouble_advise(struct trouble *trouble, const char *pattern, ...) PRINTF_LIKE(2);

void scene_add(struct scene *scene, struct process *process, struct trouble *trouble);
struct trouble *scene_trouble(struct scene *scene, const struct process *process); /* or NULL */

/* Whether the job is stuck, and the process has lived on since `ns` without getting anywhere. */
bool scene_is_stuck_since(const struct scene *scene, const struct ending *ending, int64_t ns);

/* Names the process that has this pid where `neighbour` runs. */
uint64_t signal_key(const struct process *neighbour, int64_t pid);

/* Who sent the signal that killed the process, or NULL. */
const struct signal_sent *scene_sender(struct scene *scene, const struct ending *ending);

/* Sets each trouble's provocation. May add troubles for peers whose departure others' records show. */
void troubles_order(struct scene *scene);

/* Then: where kills are the only causes, looks for ranks that vanished first. */
void sweep_find_first(struct scene *scene);

/* Whether these causes are part of an end that came to every rank from outside. */
bool sweep_ended_all(struct scene *scene, struct trouble **troubles);

/* The first NCCL error that the process did not get over, or NULL. */
const struct fact *lasting_nccl_error(const struct scene *scene, const struct ending *ending);

/* The first of the warnings that led up to `ns` and hold `part`, or NULL. */
const struct fact *warning_before(const struct process *process, int64_t ns, const char *part);

/* Adds the failed NCCL call and NCCL's own words, if there are any. */
void trouble_quote_nccl(struct trouble *trouble, const struct process *process, const struct fact *error);

/* Says what the OOM counter did around the kill of `pid`: the process, or its child. True if it rose. */
bool explain_oom(struct trouble *trouble, const struct scene *scene, const struct process *process,
                 int64_t pid);

/* Whether the parent had signalled the child before it collected this `child-status` fact. */
bool signalled_before(const struct process *parent, const struct fact *child_status);

/* Whether the process has got nowhere since this failed lookup or connect, and gave up or has tried for long.
 */
bool keeps_failing(const struct ending *ending, const struct fact *fact, int64_t since_ns);

/* These are NULL if there was no such lookup. */
const struct fact *own_name_lookup(const struct process *process);
const char *name_that_gave(const struct process *process, const char *address);

char *failed_call_text(const struct process *process, const struct fact *fact);
void advise_larger_shm(struct trouble *trouble);

/* Lists the interfaces of the process's host, and picks one for `variable`. `peer` may be NULL. */
void advise_interface(struct trouble *trouble, const struct process *process, const struct process *peer,
                      const char *variable);

/* The rank that the process is or works for, or NULL. */
struct rank *rank_behind(const struct process *process);

/* "rank 5", "the launcher (python3, pid 8)", "process 8 (ffmpeg)" */
char *process_title(const struct process *process);

/* " at train.py:12", or "" for NULL. */
char *at_place(const struct stack *stack);

/* "Connection refused (ECONNREFUSED)" */
char *errno_text(int64_t error);

/* A line to paste, and where. */
char *export_advice(const char *name, const char *value);
