#include "decoder/analysis/snapshots.h"

struct blocked_call {
    const struct sample *sample;
    const char *call; /* NULL unless it waits */
    bool waits_for_gpu;
};

/* Only the frames below the innermost Python frame count: these libraries may call back into the program. */
static const struct frame *outermost(const struct stack *native, unsigned classes) {
    const struct frame *found = NULL;
    for (size_t i = 0; native && i < native->count && !frame_is(native->frames[i], FRAME_EVAL); i++)
        if (frame_is(native->frames[i], classes) && (!found || *native->frames[i]->function))
            found = native->frames[i];
    return found;
}

/* The function of torch.distributed that the program called, if it is still inside it. */
static const char *distributed_call(const struct stack *python) {
    const char *call = NULL;
    for (size_t i = 0; python && i < python->count; i++) {
        if (frame_is(python->frames[i], FRAME_C10D | FRAME_RENDEZVOUS))
            call = python->frames[i]->function;
        else if (!frame_is(python->frames[i], FRAME_C10D_LOGGER))
            break;
    }
    return call;
}

static struct blocked_call blocked_call_of(const struct process *process, const struct sample *sample) {
    const struct stack *native = process_stack(process, sample->thread.native_site);
    const struct frame *communication = outermost(native, FRAME_COMMUNICATION),
                       *cuda = outermost(native, FRAME_CUDA);
    const char *call = distributed_call(process_stack(process, sample->thread.python_site));
    if (!call && communication)
        call = *communication->function ? communication->function : "NCCL";
    if (call || !cuda)
        return (struct blocked_call){.sample = sample, .call = call};
    return (struct blocked_call){
        .sample = sample, .call = *cuda->function ? cuda->function : "CUDA", .waits_for_gpu = true};
}

/* Not NCCL's, CUDA's or PyTorch's own threads, which always wait, nor one that listens to the store. */
static bool runs_the_program(const struct process *process, const struct sample *sample) {
    const struct stack *native = process_stack(process, sample->thread.native_site);
    const struct stack *stack = process_stack(process, sample->thread.python_site) ?: native;
    return is_autograd_thread(sample->name) ||
           (stack && stack->user->is_user && !stack_find(native, FRAME_STORE) &&
            (sample->thread.python_site || !process->has_python));
}

/* The main thread's, unless that is in no such call and another of the program's threads is. */
static struct blocked_call main_blocked_call(const struct process *process, const struct snapshot *snapshot) {
    const struct sample *main = snapshot_thread(snapshot, process->identity.pid);
    struct blocked_call found = main ? blocked_call_of(process, main) : (struct blocked_call){0};
    FOR_EACH_PTR (sample, snapshot->threads)
        if (!found.call && runs_the_program(process, sample) && blocked_call_of(process, sample).call)
            found = blocked_call_of(process, sample);
    return found;
}

static uint64_t line_of(const struct process *process, const struct sample *sample) {
    const struct stack *stack = process_stack(process, sample_site(sample));
    return stack && stack->user->is_user ? stack->user_hash : 0;
}

static bool is_still(const struct process *process, const struct sample *sample) {
    FOR_EACH_FACT (fact, process, KIND_WAKEUPS)
        if (FACT(wakeups, fact)->tid == sample->thread.tid)
            return !FACT(wakeups, fact)->wakeups && sample->thread.state != 'R';
    return false;
}

/* The hashes of the communicators in which RAS finds a member behind. */
static struct table lagging_comms(const struct run *run) {
    struct table comms = {0};
    FOR_EACH (process, run->processes)
        FOR_EACH_FACT (fact, process, KIND_RAS_MEMBER)
            if (FACT(ras_member, fact)->behind)
                table_set(&comms, FACT(ras_member, fact)->comm_hash, true);
    return comms;
}

static const struct fact *lag_of(const struct process *process, const struct table *lagging) {
    const struct fact *lag = NULL;
    FOR_EACH_FACT (fact, process, KIND_RAS_MEMBER) {
        const struct ras_member_fields *member = FACT(ras_member, fact);
        if (member->is_own && member->behind)
            lag = fact;
        else if (member->is_own && table_number(lagging, member->comm_hash))
            return NULL;
    }
    return lag;
}

static enum snapshot_place place_of(const struct process *process, struct blocked_call now,
                                    struct blocked_call before) {
    if (!now.sample || !before.sample)
        return SNAPSHOT_UNREAD;
    if (now.sample->thread.state == 'T' || now.sample->thread.state == 't')
        return SNAPSHOT_STOPPED;
    if (now.call && before.call && line_of(process, now.sample) == line_of(process, before.sample))
        return SNAPSHOT_WAITS;
    if (!now.sample->thread.native_site || !before.sample->thread.native_site)
        return SNAPSHOT_UNREAD; /* Python's frames do not show a wait for the GPU */
    return now.call || before.call ? SNAPSHOT_MOVES : SNAPSHOT_ELSEWHERE;
}

static struct snapshot_state state_of(struct process *process, struct waiting *waiting) {
    struct blocked_call now = main_blocked_call(process, &process->snapshot);
    struct blocked_call before = main_blocked_call(process, &process->earlier_snapshot);
    struct snapshot_state state = {.call = now.call, .waits_for_gpu = now.waits_for_gpu};
    state.place = place_of(process, now, before);
    state.is_still = now.sample && before.sample && is_still(process, now.sample);
    state.thread = now.sample ? (int32_t)now.sample->thread.tid : process->identity.pid;
    state.activity = activity_of(process, state.thread);
    if (now.sample && state.place == SNAPSHOT_WAITS)
        waiting->wait =
            NEW(struct wait, .kind = WAIT_FOREIGN, .process = process, .call = KIND_THREAD,
                .thread = state.thread, .site = sample_site(now.sample),
                .since_ns = process->earlier_snapshot.ns, .until_ns = process->snapshot.ns, .text = now.call);
    return state;
}

static struct rank **absent_ranks(const struct snapshots *snapshots) {
    struct rank **stopped = snapshots->by_place[SNAPSHOT_STOPPED],
                **waiters = snapshots->by_place[SNAPSHOT_WAITS];
    if (stopped && arrlen(stopped) < arrlen(snapshots->ranks))
        return stopped;
    if (!waiters && !snapshots->by_place[SNAPSHOT_UNREAD])
        return NULL;
    struct rank **lagging = NULL;
    FOR_EACH (rank, snapshots->ranks) {
        const struct snapshot_state *state = &snapshots->states[rank->index];
        if (state->lag && (state->place == SNAPSHOT_ELSEWHERE || state->place == SNAPSHOT_UNREAD))
            arrput(lagging, rank);
    }
    return lagging || !waiters ? lagging : snapshots->by_place[SNAPSHOT_ELSEWHERE];
}

/* Two equal snapshots of a healthy job can be chance, so a hang needs proof that one side never moved. */
static bool stands_still(const struct snapshots *snapshots, struct rank **absent) {
    bool absent_stand = true, waiters_stand = snapshots->by_place[SNAPSHOT_WAITS];
    FOR_EACH (rank, absent) {
        const struct snapshot_state *state = &snapshots->states[rank->index];
        absent_stand &= state->is_still || state->lag || state->place == SNAPSHOT_STOPPED;
    }
    FOR_EACH (rank, snapshots->by_place[SNAPSHOT_WAITS])
        waiters_stand &= snapshots->states[rank->index].is_still;
    return absent_stand || waiters_stand;
}

/* Which call they wait in is not known, so one sync point and one wait stand for all. */
static void add_blockers(const struct snapshots *snapshots, struct wait_graph *graph) {
    struct rank **absent = absent_ranks(snapshots);
    if (!absent)
        return;
    struct wait *wait =
        NEW(struct wait, .kind = WAIT_UNSEEN, .process = absent[0]->process, .until_ns = NEVER, .text = "");
    FOR_EACH (rank, snapshots->ranks)
        wait->until_ns =
            min64(wait->until_ns, max64(rank->process->snapshot.ns - rank->process->earlier_snapshot.ns, 1));
    struct sync_point *point =
        NEW(struct sync_point, .kind = WAIT_UNSEEN, .wait = wait, .world = absent[0]->world);
    struct blocker blocker = {.kind = BLOCKER_RANK, .sync_point = point, .longest = wait};
    blocker.overdue = stands_still(snapshots, absent);
    FOR_EACH (rank, absent) {
        blocker.rank = rank;
        blocker.thread = snapshots->states[rank->index].thread;
        arrput(graph->blockers, blocker);
    }
}

struct snapshots snapshots_compare(const struct run *run, struct wait_graph *graph) {
    struct snapshots snapshots = {.states = allocate(arrlenu(run->ranks), sizeof *snapshots.states)};
    struct table lagging = lagging_comms(run);
    FOR_EACH (rank, run->ranks) {
        if (!rank->process)
            continue;
        struct snapshot_state *state = &snapshots.states[rank->index];
        *state = state_of(rank->process, &graph->waiting[rank->index]);
        state->lag = lag_of(rank->process, &lagging);
        arrput(snapshots.ranks, rank);
        arrput(snapshots.by_place[state->place], rank);
        FOR_EACH_FACT (fact, rank->process, KIND_RAS_ANSWER) {
            snapshots.has_ras |= !FACT(ras_answer, fact)->error;
            snapshots.moves |= FACT(ras_answer, fact)->moved != 0;
        }
    }
    /* One rank may well keep moving while the others hang. */
    snapshots.moves |= 2 * arrlen(snapshots.by_place[SNAPSHOT_MOVES]) > arrlen(snapshots.ranks);
    if (!snapshots.moves)
        add_blockers(&snapshots, graph);
    return snapshots;
}
