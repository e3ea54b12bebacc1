/* A libc call that failed for want of space, descriptors or memory, beneath the error that ended the work. */
#include "decoder/rules/failure/trouble.h"

#include <errno.h>
#include <inttypes.h>

#define BEFORE_ERROR (30 * SECOND)

void advise_larger_shm(struct trouble *trouble) {
    trouble_advise(trouble, "start the container with a larger /dev/shm: docker run --shm-size=8g ... "
                            "(Kubernetes: mount an emptyDir "
                            "with medium Memory there)");
    trouble_advise(
        trouble, "outside a container, on that host: df -h /dev/shm; sudo mount -o remount,size=8G /dev/shm");
}

static void explain_locked_memory(struct trouble *trouble, int64_t limit) {
    trouble->what = "ran out of locked memory";
    trouble_say(trouble, "the limit on locked memory was %s",
                limit == UNKNOWN ? "unlimited" : bytes_text((double)limit));
    trouble_advise(trouble, "before the command that starts the job: ulimit -l unlimited (for a container: "
                            "docker run --ulimit memlock=-1 ...)");
}

static void explain_space(struct trouble *trouble, const struct shortage_fields *call, const char *path) {
    bool is_shm = starts_with(path, "/dev/shm/");
    trouble->what = is_shm ? "ran out of space in /dev/shm" : "ran out of disk space";
    if (call->limit != UNKNOWN)
        trouble_say(trouble, "at that instant %s had %s free, of %s", is_shm ? "/dev/shm" : "that filesystem",
                    bytes_text((double)call->available), bytes_text((double)call->limit));
    if (is_shm)
        advise_larger_shm(trouble);
    else
        trouble_advise(trouble, "make room on the filesystem that holds %s, or raise your quota there",
                       shell_word(path));
}

static void explain(struct trouble *trouble, const struct shortage_fields *call, const char *path) {
    switch (call->resource) {
    case RESOURCE_SPACE:
        return explain_space(trouble, call, path);
    case RESOURCE_LOCKED_MEMORY:
        return explain_locked_memory(trouble, call->limit);
    case RESOURCE_DESCRIPTORS:
        trouble->what = "ran out of file descriptors";
        trouble_say(trouble, "all %" PRId64 " that its limit allows were in use", call->limit);
        return trouble_advise(trouble, "before the command that starts the job: ulimit -n \"$(ulimit -Hn)\" "
                                       "(for a container: docker run --ulimit nofile=1048576 ...)");
    case RESOURCE_SYSTEM_DESCRIPTORS:
        trouble->what = "ran out of the host's open files";
        return trouble_advise(trouble,
                              "on that host, compare the first and last numbers: cat /proc/sys/fs/file-nr");
    case RESOURCE_THREADS:
        trouble->what = "ran out of threads";
        trouble_say(trouble, "ulimit -u was %s; a cgroup or a lack of memory may set a lower limit",
                    call->limit == UNKNOWN ? "unlimited" : format("%" PRId64, call->limit));
        return trouble_advise(trouble, "raise ulimit -u or the container's limit (docker run --pids-limit=-1 "
                                       "...), or lower OMP_NUM_THREADS");
    case RESOURCE_FILE_SIZE:
        trouble->what = "went over the limit on a file's size";
        trouble_say(trouble, "ulimit -f was %s",
                    call->limit == UNKNOWN ? "unlimited" : bytes_text((double)call->limit));
        return trouble_advise(trouble, "before the command that starts the job: ulimit -f unlimited");
    default:
        trouble->what = "ran out of host memory or address space";
        trouble_say(trouble, "ulimit -v was %s",
                    call->limit == UNKNOWN ? "unlimited" : bytes_text((double)call->limit));
        return trouble_advise(
            trouble,
            "on that host, check the limits: ulimit -v; sysctl vm.max_map_count vm.overcommit_memory");
    }
}

static bool mattered(const struct scene *scene, const struct ending *ending, const struct fact *error,
                     const struct fact *fact) {
    const struct shortage_fields *call = FACT(shortage, fact);
    int64_t ns = fact->record.time_ns;
    if (error)
        return fact->first_ns <= error->record.time_ns && error->record.time_ns - ns < BEFORE_ERROR &&
               !recovered_after(ending->process, ns) &&
               (call->flags & FAILED_IN_NCCL || call->resource == RESOURCE_DESCRIPTORS);
    /* Allocators ask for much, and make do with less. */
    if (call->resource == RESOURCE_ADDRESS_SPACE && !(call->flags & FAILED_IN_NCCL))
        return ending->exception && equal(record_text(&ending->exception->record, 0), "MemoryError") &&
               ending_follows(ending, ns, call->site);
    return ending_follows(ending, fact->first_ns > ending->ns ? ns : min64(ns, ending->ns), call->site) ||
           (call->flags & FAILED_IN_NCCL && scene_is_stuck_since(scene, ending, ns));
}

/* Verbs calls reach the kernel by routes that are not all seen, but NCCL reports their errors. */
static struct trouble *examine_registration(const struct process *process, const struct fact *error) {
    static const char *const calls[] = {"ibv_reg_mr", "ibv_create_cq", "ibv_create_qp"};
    for (size_t i = 0; i < COUNT(calls); i++) {
        const struct fact *warning = warning_before(process, error->record.time_ns, calls[i]);
        if (!warning || FACT(warning, warning)->locked_limit == UNKNOWN ||
            (FACT(warning, warning)->error != ENOMEM &&
             !strstr(record_text(&warning->record, 0), "allocate memory")))
            continue;
        struct trouble *trouble = trouble_new(&code_resource_exhausted, warning->record.time_ns,
                                              process_stack(process, FACT(error, error)->site), "ran short");
        trouble->is_local = true;
        trouble->certainty = LIKELY;
        trouble_quote_nccl(trouble, process, error);
        explain_locked_memory(trouble, FACT(warning, warning)->locked_limit);
        return trouble;
    }
    return NULL;
}

char *failed_call_text(const struct process *process, const struct fact *fact) {
    const struct shortage_fields *call = FACT(shortage, fact);
    const char *path = record_text(&fact->record, 1);
    char *text = format("%s", record_text(&fact->record, 0));
    if (*path)
        append(&text, " on %s", path);
    if (call->bytes)
        append(&text, " for %s (%" PRId64 " bytes)", bytes_text((double)call->bytes), call->bytes);
    append(&text, " failed");
    if (fact->record.thread != process->identity.pid)
        append(&text, " in thread %d", fact->record.thread);
    append(&text, ": %s", errno_text(call->error));
    return text;
}

/* A data loader's worker passes its error on to the rank, or loses the batch and leaves the rank waiting. */
static struct trouble *examine_workers(struct scene *scene, const struct ending *ending) {
    FOR_EACH (child, ending->process->role == ROLE_RANK ? ending->process->children : NULL)
        FOR_EACH_FACT (fact, child, KIND_FAILED_CALL) {
            const struct shortage_fields *call = FACT(shortage, fact);
            int64_t ns = fact->record.time_ns <= ending->ns ? fact->record.time_ns : fact->first_ns;
            bool gave_up = ending_gave_up(ending) && ns <= ending->ns && ending->ns - ns < BEFORE_ERROR;
            if (child->role == ROLE_RANK ||
                (call->resource != RESOURCE_SPACE && call->resource != RESOURCE_DESCRIPTORS) ||
                !(gave_up || scene_is_stuck_since(scene, ending, ns)))
                continue;
            struct trouble *trouble =
                trouble_new(&code_resource_exhausted, ns, ending->traceback, "ran short");
            trouble->certainty = LIKELY;
            trouble_say(trouble, "in its child, pid %d, %s", child->identity.pid,
                        failed_call_text(child, fact));
            explain(trouble, call, record_text(&fact->record, 1));
            return trouble;
        }
    return NULL;
}

struct trouble *examine_shortage(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *error = lasting_nccl_error(scene, ending), *last = NULL;
    FOR_EACH_FACT (fact, process, KIND_FAILED_CALL)
        if (FACT(shortage, fact)->resource && mattered(scene, ending, error, fact) &&
            (!last || (fact->record.time_ns > last->record.time_ns &&
                       fact->record.time_ns <= (error ? error->record.time_ns : ending->ns))))
            last = fact;
    if (!last)
        return error ? examine_registration(process, error) : examine_workers(scene, ending);
    const struct shortage_fields *call = FACT(shortage, last);
    const struct stack *stack = error ? process_stack(process, FACT(error, error)->site) : ending->traceback ?: process_stack(process, call->site);
    struct trouble *trouble =
        trouble_new(&code_resource_exhausted, min64(last->record.time_ns, ending->ns), stack, "ran short");
    trouble->is_local = true;
    trouble->certainty = error ? CERTAIN : LIKELY;
    trouble_say(trouble, "%s", failed_call_text(process, last));
    explain(trouble, call, record_text(&last->record, 1));
    trouble_quote_nccl(trouble, process, error);
    return trouble;
}
