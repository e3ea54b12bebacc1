#include "decoder/rules/snapshots.h"

#include <inttypes.h>

struct spot {
    const struct sample *sample;
    const char *call; /* NULL unless it waits */
    bool waits_for_gpu;
};

static bool is_in_communication(const struct frame *frame) {
    return starts_with(frame->function, "c10d::") || starts_with(frame->function, "gloo::") ||
           starts_with(frame->function, "nccl") || starts_with(base_name(frame->module), "libnccl");
}

static bool is_in_cuda(const struct frame *frame) {
    return starts_with(base_name(frame->module), "libcuda") || starts_with(frame->function, "cuda");
}

/* Only the frames below the innermost Python frame count: these libraries may call back into the program. */
static const struct frame *outermost(const struct stack *native, bool (*matches)(const struct frame *)) {
    const struct frame *found = NULL;
    for (size_t i = 0;
         native && i < native->count && !strstr(native->frames[i]->function, "PyEval_EvalFrame"); i++)
        if (matches(native->frames[i]) && (!found || *native->frames[i]->function))
            found = native->frames[i];
    return found;
}

/* The function of torch.distributed that the program called, if it is still inside it. */
static const char *distributed_call(const struct stack *python) {
    const char *call = NULL;
    for (size_t i = 0; python && i < python->count; i++) {
        const char *file = python->frames[i]->file;
        if (frame_is(python->frames[i], FRAME_C10D) || ends_with(file, "/torch/distributed/rendezvous.py"))
            call = python->frames[i]->function;
        else if (!ends_with(file, "/torch/distributed/c10d_logger.py"))
            break;
    }
    return call;
}

static struct spot spot_of(const struct process *process, const struct sample *sample) {
    const struct stack *native = process_stack(process, sample->thread.native_site);
    const struct frame *communication = outermost(native, is_in_communication),
                       *cuda = outermost(native, is_in_cuda);
    const char *call = distributed_call(process_stack(process, sample->thread.python_site));
    if (call || communication)
        return (struct spot){sample, call ?: *communication->function ? communication->function : "NCCL"};
    return (struct spot){sample, !cuda ? NULL : *cuda->function ? cuda->function : "CUDA", cuda};
}

/* Not NCCL's, CUDA's or PyTorch's own threads, which always wait, nor one that listens to the store. */
static bool may_act(const struct process *process, const struct sample *sample) {
    const struct stack *native = process_stack(process, sample->thread.native_site);
    const struct stack *stack = process_stack(process, sample->thread.python_site) ?: native;
    return starts_with(sample->name, "pt_autograd") ||
           (stack && stack->user->is_user && !stack_find(native, FRAME_STORE) &&
            (sample->thread.python_site || !process->has_python));
}

/* The main thread, unless it only waits for another thread that waits. */
static struct spot telling_spot(const struct process *process, const struct snapshot *snapshot) {
    const struct sample *main = snapshot_thread(snapshot, process->identity.pid);
    struct spot spot = main ? spot_of(process, main) : (struct spot){0};
    FOR_EACH_PTR (sample, snapshot->threads)
        if (!spot.call && sample != main && may_act(process, sample) && spot_of(process, sample).call)
            spot = spot_of(process, sample);
    return spot;
}

static uint64_t line_of(const struct process *process, const struct sample *sample) {
    const struct stack *stack =
        process_stack(process, sample->thread.python_site ?: sample->thread.native_site);
    return stack && stack->user->is_user ? stack->user_hash : 0;
}

static bool is_still(const struct process *process, const struct sample *sample) {
    FOR_EACH_FACT (fact, process, KIND_WAKEUPS)
        if (FACT(wakeups, fact)->tid == sample->thread.tid)
            return !FACT(wakeups, fact)->wakeups && sample->thread.state != 'R';
    return false;
}

static bool anyone_lags_in(const struct run *run, int64_t comm_hash) {
    FOR_EACH (process, run->processes)
        FOR_EACH_FACT (fact, process, KIND_RAS_MEMBER)
            if (FACT(ras_member, fact)->comm_hash == comm_hash && FACT(ras_member, fact)->behind)
                return true;
    return false;
}

static const struct fact *lag_of(const struct run *run, const struct process *process) {
    const struct fact *lag = NULL;
    FOR_EACH_FACT (fact, process, KIND_RAS_MEMBER)
        if (FACT(ras_member, fact)->is_own && FACT(ras_member, fact)->behind)
            lag = fact;
    FOR_EACH_FACT (fact, process, KIND_RAS_MEMBER) {
        const struct ras_member_fields *member = FACT(ras_member, fact);
        if (lag && member->is_own && !member->behind && anyone_lags_in(run, member->comm_hash))
            return NULL;
    }
    return lag;
}

static struct stance stance_of(const struct run *run, struct rank *rank) {
    const struct process *process = rank->process;
    struct spot now = telling_spot(process, &process->snapshot),
                before = telling_spot(process, &process->earlier_snapshot);
    struct stance stance = {rank,
                            STANCE_UNREAD,
                            now.call,
                            now.waits_for_gpu,
                            now.sample ? (int32_t)now.sample->thread.tid : process->identity.pid,
                            .lag = lag_of(run, process)};
    stance.activity = activity_of(process, stance.thread);
    if (!now.sample || !before.sample)
        return stance;
    stance.is_still = is_still(process, now.sample);
    if (now.sample->thread.state == 'T' || now.sample->thread.state == 't')
        stance.kind = STANCE_STOPPED;
    else if (now.call && before.call && line_of(process, now.sample) == line_of(process, before.sample))
        stance.kind = STANCE_WAITS;
    else if (!now.sample->thread.native_site || !before.sample->thread.native_site)
        stance.kind = STANCE_UNREAD; /* Python's frames do not show a wait for the GPU */
    else
        stance.kind = now.call || before.call ? STANCE_MOVES : STANCE_ELSEWHERE;
    return stance;
}

struct stance *stances_find(const struct run *run) {
    struct stance *stances = NULL;
    FOR_EACH (rank, run->ranks)
        if (rank->process && process_fact(rank->process, KIND_ATTACHED))
            arrput(stances, stance_of(run, rank));
    return stances;
}

char *lag_text(const char *who, const struct fact *member) {
    const struct ras_member_fields *fields = FACT(ras_member, member);
    if (fields->state == RAS_MISSING)
        return format("NCCL's RAS service gets no answer from %s", who);
    return format("by NCCL's RAS service, %s has launched %" PRId64 " %s, %" PRId64 " fewer than others in a "
                  "communicator of %" PRId64,
                  who, fields->launched, record_text(&member->record, 1), fields->behind, fields->size);
}
