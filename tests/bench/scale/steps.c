/* The records of a rank's steps, as PyTorch 2.10 makes them, and of how the job ends. */
#include "common/digest.h"
#include "tests/bench/scale/trace.h"

#include <signal.h>

#define HANG (660 * SECOND)
#define WATCHDOG_TIMEOUT (600 * SECOND)
#define LAUNCHER_NOTICES (SECOND / 2)
enum { BFLOAT16 = 9, PAIR_STREAM = 0x7f000000, RECENT_HASHES = 8, EVENTS = 64, ITEM = AT_ITEM + 1 };

struct rank {
    struct trace *trace;
    struct {
        int64_t seq;
        uint64_t hash;
    } lanes[GROUP_COUNT][2];
    int64_t ends[STEP_CALLS], events_made; /* the event that each call's watchdog asks about */
};

static int64_t step_start(int number) {
    return FIRST_STEP + number * STEP_TIME;
}

static int64_t next_event(struct rank *rank) {
    return 0x0ca60000 + 48 * (rank->events_made++ * 37 % EVENTS);
}

static void add_event(struct trace *trace, unsigned kind, int64_t event, int64_t stream) {
    trace_add(trace, kind, FIELDS(event, stream, stream ? trace->place.local : 0), NULL);
}

static int64_t advance_lane(struct rank *rank, const struct call *call) {
    __typeof__(**rank->lanes) *lane = &rank->lanes[call->group][call->operation == OP_SEND];
    int64_t seq = ++lane->seq;
    if (!is_collective(call->operation))
        return seq;
    struct op_fields op = {
        .peer = UNKNOWN, .count = call->count, .type = BFLOAT16, .reduction = call->reduction};
    lane->hash = comm_hash_add(lane->hash, call->operation, &op);
    if (seq % HASH_INTERVAL == 0)
        trace_add(rank->trace, KIND_COMM_HASH,
                  FIELDS(call->group + 1,
                         seq & (seq - 1) ? 64 + seq / HASH_INTERVAL % RECENT_HASHES : __builtin_ctzll(seq),
                         seq, (int64_t)lane->hash),
                  NULL);
    return seq;
}

/* Collectives run on the current stream. Sends and receives have their own, and wait for it both ways. */
static int64_t issue(struct rank *rank, const struct call *call) {
    struct trace *trace = rank->trace;
    bool pairwise = is_pairwise(call->operation);
    int64_t stream = pairwise ? PAIR_STREAM + 0x240 * (call->group - TO_PREVIOUS) : STREAM_LEGACY;
    int64_t end = next_event(rank), future = 0x0ca70000 + 48 * trace_random(trace, 1024), start = stream + 64;
    if (pairwise) {
        add_event(trace, KIND_EVENT_RECORD, start, STREAM_LEGACY);
        add_event(trace, KIND_STREAM_WAIT, start, stream);
        trace_add(trace, KIND_GROUP_START, FIELDS(0), NULL);
    }
    int64_t seq = advance_lane(rank, call);
    trace_add(trace, KIND_NCCL_OP + call->operation,
              FIELDS(call->group + 1, pairwise ? call->group == TO_NEXT : UNKNOWN, 0, seq, call->count,
                     BFLOAT16, call->reduction, pairwise ? stream : 0, call->line + 1, 0),
              NULL);
    trace_return(trace, 0);
    if (pairwise) {
        trace_add(trace, KIND_GROUP_END, FIELDS(0), NULL);
        trace_return(trace, 0);
    }
    add_event(trace, KIND_EVENT_RECORD, end, stream);
    add_event(trace, KIND_EVENT_RECORD, future, stream);
    if (pairwise)
        add_event(trace, KIND_STREAM_WAIT, end, STREAM_LEGACY);
    add_event(trace, KIND_EVENT_DESTROY, future, 0);
    return end;
}

static void query(struct rank *rank, const struct step *step, int first, int end, int64_t answer) {
    struct trace *trace = rank->trace;
    for (int i = first; i < end; i++) {
        trace->thread = watchdog_of(trace, step->calls[i].group);
        trace_add(trace, KIND_EVENT_QUERY, FIELDS(rank->ends[i], trace->place.local, answer), NULL);
    }
    trace->thread = trace->pid;
}

static void run_step(struct rank *rank, const struct step *step, int number) {
    struct trace *trace = rank->trace;
    bool is_late = trace->job->fault == FAULT_LATE && is_culprit(trace->job, trace->place);
    trace->now_ns = step_start(number) + (is_late ? 30 : 10) * MILLISECOND + trace_random(trace, MILLISECOND);
    for (int i = 0; i < step->issued; i++) {
        trace->now_ns += MILLISECOND;
        rank->ends[i] = issue(rank, &step->calls[i]);
    }
    if (step->reaches_copy)
        trace_add(trace, KIND_MEMCPY_ASYNC, FIELDS(STREAM_LEGACY, trace->place.local, ITEM, 4, COPY_TO_HOST),
                  NULL);
    trace->now_ns = step_start(number + 1) - 20 * MILLISECOND;
    query(rank, step, 0, step->finished - (step->finished == STEP_CALLS), 0);
    if (step->finished < STEP_CALLS)
        return;
    trace->now_ns = step_start(number + 1);
    trace_return(trace, 0);
    trace_add(trace, KIND_STREAM_SYNC, FIELDS(STREAM_LEGACY, trace->place.local, ITEM, 0, 0), NULL);
    trace_return(trace, 0);
    query(rank, step, STEP_CALLS - 1, STEP_CALLS, 0);
}

/* Polls are recorded ever less often, and so are snapshots. */
static void stand_still(struct rank *rank, const struct step *step, int64_t since_ns, int64_t length_ns) {
    struct trace *trace = rank->trace;
    int64_t snapshots = 0;
    for (int64_t ns = 0; ns < length_ns; ns += poll_interval_ns(ns)) {
        trace->now_ns = since_ns + ns;
        query(rank, step, step->finished, step->issued, CUDA_NOT_READY);
        if (ns >= (10 * SECOND) << (2 * snapshots))
            add_snapshots(trace, ++snapshots,
                          !step->reaches_copy && !waits_for_key(trace->job, trace->place));
    }
    trace->now_ns = since_ns + length_ns;
}

static void call_on_comms(struct trace *trace, unsigned kind) {
    for (enum group group = WORLD; group < GROUP_COUNT; group++) {
        if (!group_size(trace->job, trace->place, group))
            continue;
        trace_add(trace, kind, FIELDS(group + 1, 1, 0, AT_INIT + 1), NULL);
        trace_return(trace, 0);
        trace_add(trace, KIND_COMM_STATE, FIELDS(group + 1, COMM_ENDED, 0, 0, 0, 0), NULL);
    }
}

static int64_t time_out(struct trace *trace) {
    trace->thread = watchdog_of(trace, WORLD);
    trace->now_ns += trace_random(trace, 100 * MILLISECOND);
    add_disconnects(trace, 3);
    call_on_comms(trace, KIND_ABORT);
    trace_add(trace, KIND_FATAL_SIGNAL,
              FIELDS(SIGABRT, SI_TKILL, 0, trace->pid, 0, SITE_WATCHDOG, 0, ITEM, 0, 0),
              TEXTS("", "pt_nccl_watchdg"));
    return trace->now_ns;
}

/* How long the process outlives the last step. */
static int64_t time_left(const struct job *job, struct place place) {
    if (job->fault == FAULT_TIMEOUT)
        return WATCHDOG_TIMEOUT;
    if (!shares_host_with_culprit(job, place) || (job->fault != FAULT_DEAD && job->fault != FAULT_SILENT))
        return job_hangs(job) ? HANG : SECOND;
    return job->fault == FAULT_DEAD && !is_culprit(job, place) ? LAUNCHER_NOTICES : 0;
}

void run_rank(struct trace *trace) {
    const struct job *job = trace->job;
    struct rank rank = {trace};
    struct step step = {0};
    for (int number = 0; number < job->steps; number++) {
        step = step_of(job, trace->place, number);
        run_step(&rank, &step, number);
    }
    if (!job_hangs(job)) {
        call_on_comms(trace, KIND_DESTROY);
        trace_add(trace, KIND_EXIT, FIELDS(0), NULL);
        return trace_close(trace, trace->now_ns, HEARTBEAT_BEATING | HEARTBEAT_CLOSED);
    }
    if (waits_for_key(job, trace->place))
        trace_add(trace, KIND_STORE_WAIT, FIELDS(AT_LOAD + 1),
                  TEXTS(brief_text("batch/%d", trace->place.rank)));
    stand_still(&rank, &step, step_start(job->steps), time_left(job, trace->place));
    trace_close(trace, job->fault == FAULT_TIMEOUT && step.reaches_copy ? time_out(trace) : trace->now_ns,
                HEARTBEAT_BEATING);
}

static void collect(struct trace *trace, int local, int signal, bool sends_it) {
    if (sends_it)
        trace_add(trace, KIND_KILL, FIELDS(FIRST_RANK_PID + local, signal), NULL);
    trace_add(trace, KIND_CHILD_STATUS, FIELDS(FIRST_RANK_PID + local, signal, 0, 0, UNKNOWN), NULL);
}

/* As torchrun does, it ends the other workers once one has failed. */
void run_launcher(struct trace *trace) {
    const struct job *job = trace->job;
    bool has_culprit = shares_host_with_culprit(job, trace->place),
         has_dead = has_culprit && job->fault == FAULT_DEAD;
    int culprit = has_culprit ? job->culprit % PER_HOST : UNKNOWN;
    trace->now_ns = step_start(job->steps) + (has_dead ? LAUNCHER_NOTICES : time_left(job, trace->place));
    if (job_hangs(job) && job->fault != FAULT_TIMEOUT && !has_dead)
        return trace_close(trace, trace->now_ns, HEARTBEAT_BEATING);
    trace->now_ns += 200 * MILLISECOND;
    if (has_dead)
        collect(trace, culprit, SIGKILL, false);
    for (int local = 0; local < PER_HOST; local++)
        if (local != culprit || !job_hangs(job))
            collect(trace, local, has_dead ? SIGTERM : job_hangs(job) ? SIGABRT : 0, has_dead);
    if (has_culprit && job->fault == FAULT_TIMEOUT)
        collect(trace, culprit, SIGTERM, true);
    trace_add(trace, KIND_EXIT, FIELDS(job_hangs(job)), NULL);
    trace_close(trace, trace->now_ns, HEARTBEAT_BEATING | HEARTBEAT_CLOSED);
}
