/* Errors from CUDA and NCCL that a process did not get over. */
#include "decoder/rules/failure/trouble.h"

#include <inttypes.h>

#define WARNING_WINDOW (60 * SECOND)

enum { OUT_OF_MEMORY = 2, LONGEST_WARNING = 300 };
enum {
    NCCL_CUDA_ERROR = 1,
    NCCL_SYSTEM_ERROR,
    NCCL_INTERNAL_ERROR,
    NCCL_INVALID_ARGUMENT,
    NCCL_INVALID_USAGE,
    NCCL_REMOTE_ERROR
};

enum nature {
    PASSING,     /* the program may handle it and go on */
    HARMLESS,    /* programs provoke it on purpose, or it comes at exit */
    AT_START,    /* CUDA cannot start, which a program that only asks does not mind */
    KERNEL_BUG,  /* sticky: every later call fails too */
    BROKEN_GPU,  /* sticky */
    CUT_OFF,     /* sticky, and neither the kernels nor the GPU are at fault */
    BROKEN_PEER, /* sticky, and also what a peer's death gives over NVLink */
};

static const struct cuda_error {
    int code;
    enum nature nature;
    const char *name, *meaning;
} cuda_errors[] = {
    {1, PASSING, "InvalidValue", "an invalid argument"},
    {OUT_OF_MEMORY, PASSING, "MemoryAllocation", "out of memory"},
    {3, AT_START, "InitializationError", "CUDA could not start, as in the child of a fork"},
    {4, HARMLESS, "CudartUnloading", "CUDA is shutting down"},
    {9, PASSING, "InvalidConfiguration", "a kernel's launch is too large"},
    {34, AT_START, "StubLibrary", "the libcuda that was loaded is a stub"},
    {35, AT_START, "InsufficientDriver", "the driver is missing or too old"},
    {46, PASSING, "DevicesUnavailable", "the GPU is busy or unavailable"},
    {100, AT_START, "NoDevice", "no GPU is visible"},
    {101, PASSING, "InvalidDevice", "no such GPU"},
    {209, PASSING, "NoKernelImageForDevice", "the program was not built for this GPU"},
    {214, BROKEN_GPU, "ECCUncorrectable", "an uncorrectable memory error"},
    {220, BROKEN_PEER, "NvlinkUncorrectable", "an uncorrectable NVLink error"},
    {222, PASSING, "UnsupportedPtxVersion", "the driver is too old for the program's kernels"},
    {226, BROKEN_PEER, "Contained", "an invalid access to a peer's memory, or a hardware error"},
    {700, KERNEL_BUG, "IllegalAddress", "a kernel used an illegal address"},
    {702, KERNEL_BUG, "LaunchTimeout", "a kernel ran into the display's time limit"},
    {704, HARMLESS, "PeerAccessAlreadyEnabled", "peer access is enabled already"},
    {710, KERNEL_BUG, "Assert", "an assertion failed in a kernel"},
    {714, KERNEL_BUG, "HardwareStackError", "a kernel corrupted its stack"},
    {715, KERNEL_BUG, "IllegalInstruction", "a kernel ran an illegal instruction"},
    {716, KERNEL_BUG, "MisalignedAddress", "a kernel used a misaligned address"},
    {717, KERNEL_BUG, "InvalidAddressSpace", "a kernel used the wrong address space"},
    {718, KERNEL_BUG, "InvalidPc", "a kernel jumped to an invalid address"},
    {719, BROKEN_GPU, "LaunchFailure", "a kernel or the GPU failed"},
    {721, KERNEL_BUG, "TensorMemoryLeak", "a kernel did not free its tensor memory"},
    {802, AT_START, "SystemNotReady", "the system is not ready, as when the fabric manager is not running"},
    {803, AT_START, "SystemDriverMismatch", "libcuda and the kernel's driver differ in version"},
    {804, AT_START, "CompatNotSupportedOnDevice", "this GPU cannot use the forward-compatible libcuda"},
    {810, CUT_OFF, "MpsClientTerminated", "the MPS server ended this client"},
    {911, CUT_OFF, "ExternalDevice", "a device outside CUDA reported an error"},
    {999, PASSING, "Unknown", "an unknown error in the driver"},
};

static struct cuda_error cuda_error_of(const struct fact *fact) {
    for (size_t i = 0; i < COUNT(cuda_errors); i++)
        if (cuda_errors[i].code == FACT(error, fact)->code)
            return cuda_errors[i];
    return (struct cuda_error){(int)FACT(error, fact)->code};
}

/* A sticky error repeats for ever, so its first record dates it. Any other may have been got over before. */
static int64_t time_of(const struct fact *fact, const struct ending *ending) {
    bool is_sticky = FACT(error, fact)->library == LIBRARY_CUDA && cuda_error_of(fact).nature >= KERNEL_BUG;
    bool repeats =
        is_sticky || fact->record.time_ns > ending->ns || !recovered_after(ending->process, fact->first_ns);
    return repeats ? fact->first_ns : fact->record.time_ns;
}

static bool was_retried(const struct process *process, const struct fact *failure) {
    FOR_EACH_FACT (fact, process, KIND_ERROR)
        if (!FACT(error, fact)->code && fact->record.thread == failure->record.thread &&
            fact->record.time_ns > failure->record.time_ns)
            return true;
    return false;
}

static bool lasted(const struct scene *scene, const struct ending *ending, const struct fact *fact) {
    const struct process *process = ending->process;
    int64_t ns = time_of(fact, ending), latest = min64(fact->record.time_ns, ending->ns),
            site = FACT(error, fact)->site;
    enum nature nature = cuda_error_of(fact).nature;
    if (ns > ending->ns || nature == HARMLESS)
        return false;
    if (nature >= KERNEL_BUG)
        return !recovered_after(process, fact->record.time_ns);
    if (nature == AT_START)
        return ending_follows_closely(ending, latest, site) ||
               (ending->traceback && frame_is(ending->traceback->frames[0], FRAME_TORCH_CUDA) &&
                !process->used_gpu);
    return !was_retried(process, fact) &&
           (ending_follows(ending, latest, site) || scene_is_stuck_since(scene, ending, latest));
}

static void explain_out_of_memory(struct trouble *trouble, const struct process *process, bool on_host) {
    trouble->what = on_host ? "ran out of pinned host memory" : "ran out of GPU memory";
    if (on_host)
        return trouble_advise(trouble, "pin less (pin_memory, offloading), or give the job more host memory");
    trouble_advise(trouble, "use a smaller batch or model; on %s, see what else holds the GPU: nvidia-smi",
                   shell_word(process->identity.host));
}

static void explain_cuda(struct trouble *trouble, const struct process *process, struct cuda_error error) {
    const char *host = shell_word(process->identity.host),
               *visible = process_variable(process, "CUDA_VISIBLE_DEVICES");
    if (error.nature == KERNEL_BUG) {
        trouble->cause = "A kernel launched before that call is at fault. CUDA reports it later, and every "
                         "call fails from then on.";
        trouble_advise(trouble, "to make the error appear at the kernel's own line, %s",
                       export_advice("CUDA_LAUNCH_BLOCKING", "1"));
    } else if (error.nature == CUT_OFF) {
        trouble->cause = "That came from outside the process. Every CUDA call fails from then on.";
        trouble_advise(trouble, "on %s, read the log of the MPS server or of that device: dmesg -T | tail",
                       host);
    } else if (error.nature >= BROKEN_GPU) {
        trouble->cause =
            "The GPU or its link failed, or a kernel went wrong. Every CUDA call fails from then on.";
        trouble_advise(trouble, "on %s: dmesg -T | grep -i xid; nvidia-smi", host);
    } else if (error.code == 100 || error.code == 101) {
        trouble_say(trouble, "CUDA_VISIBLE_DEVICES was %s", visible ? format("'%s'", visible) : "not set");
        trouble_advise(trouble,
                       "on %s, count the GPUs: nvidia-smi -L; a container needs docker run --gpus all ...",
                       host);
    } else if (error.nature == AT_START || error.code == 222) {
        trouble_advise(trouble, "on %s, see the driver and the newest CUDA that it supports: nvidia-smi",
                       host);
        if (error.code == 35 || error.code == 222)
            trouble_advise(trouble, "update the driver, or install a build of the program for that CUDA; a "
                                    "container needs --gpus all");
    }
}

static void say_if_hidden(struct trouble *trouble, const struct ending *ending) {
    FOR_EACH_PTR (wait, ending->exception ? NULL : ending->process->waits)
        if (wait->since_ns > trouble->ns && !wait->polled && wait_is_overdue(wait))
            return trouble_say(trouble, "it then blocked in %s%s, so the error may not have been printed",
                               wait_name(wait), at_place(process_stack(ending->process, wait->site)));
}

/* CUDA calls that are not traced: those of NCCL, and the driver calls of PyTorch's expandable segments. */
static struct trouble *examine_reported_cuda(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *error = lasting_nccl_error(scene, ending);
    struct trouble *trouble = NULL;
    if (ending->exception && ends_with(record_text(&ending->exception->record, 0), "OutOfMemoryError")) {
        trouble = trouble_new(&code_cuda_error, ending->ns, ending->traceback, "ran out of memory");
        explain_out_of_memory(trouble, process, false);
    } else if (error && FACT(error, error)->code == NCCL_CUDA_ERROR) {
        trouble =
            trouble_new(&code_cuda_error, time_of(error, ending),
                        process_stack(process, FACT(error, error)->site), "got a CUDA error inside NCCL");
        trouble_quote_nccl(trouble, process, error);
        if (warning_before(process, error->record.time_ns, "out of memory") ||
            warning_before(process, error->record.time_ns, "Failed to CUDA calloc"))
            explain_out_of_memory(trouble, process, false);
        else
            trouble_advise(trouble, "on %s: nvidia-smi; dmesg -T | grep -i xid",
                           shell_word(process->identity.host));
    }
    if (trouble)
        trouble->is_local = true;
    return trouble;
}

struct trouble *examine_cuda(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *first = NULL;
    FOR_EACH_FACT (fact, process, KIND_ERROR)
        if (FACT(error, fact)->library == LIBRARY_CUDA && FACT(error, fact)->code &&
            lasted(scene, ending, fact) && (!first || time_of(fact, ending) < time_of(first, ending)))
            first = fact;
    if (!first)
        return examine_reported_cuda(scene, ending);
    const struct error_fields *fields = FACT(error, first);
    struct cuda_error error = cuda_error_of(first);
    const char *call = record_text(&first->record, 0), *detail = record_text(&first->record, 1);
    const struct stack *stack = process_stack(process, fields->site);
    /* PyTorch's watchdog may be the first to meet the error, and its stack says nothing. */
    if (ending->traceback && (error.nature == AT_START || !stack || !stack->user->is_user))
        stack = ending->traceback;
    struct trouble *trouble =
        trouble_new(&code_cuda_error, time_of(first, ending), stack, "got CUDA error %d%s%s", error.code,
                    error.name ? ": " : "", error.meaning ?: "");
    trouble->is_local = error.nature != BROKEN_PEER;
    trouble->follows_any = error.nature == BROKEN_PEER;
    trouble->certainty = error.nature >= KERNEL_BUG ? CERTAIN : LIKELY;
    trouble_say(trouble, "%s%s%s returned %s%s%s", call,
                fields->bytes ? format(" of %s", bytes_text((double)fields->bytes)) : "",
                fields->device == UNKNOWN ? "" : format(" on device %" PRId64, fields->device),
                error.name ? format("cudaError%s", error.name) : format("%d", error.code),
                *detail ? ": " : "", detail);
    if (error.code == OUT_OF_MEMORY)
        explain_out_of_memory(trouble, process, strstr(call, "Host"));
    explain_cuda(trouble, process, error);
    say_if_hidden(trouble, ending);
    return trouble;
}

/* ---- NCCL ---- */

static const char *nccl_result_name(int64_t code) {
    static const char *const names[] = {"ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
                                        "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
                                        "ncclRemoteError",   "ncclInProgress",         "ncclTimeout"};
    return code >= 0 && code < (int64_t)COUNT(names) ? names[code] : format("NCCL error %" PRId64, code);
}

static bool follows_abort(const struct process *process, int64_t ns) {
    FOR_EACH (member, process->members)
        if (member->aborted_ns <= ns && !member->abandoned && !recovered_after(process, member->aborted_ns))
            return true;
    return false;
}

/* A program may well survive its own bad call, but a communicator is of no use after any other error. */
static bool was_the_end(const struct scene *scene, const struct ending *ending, int64_t ns, int64_t code) {
    const struct process *process = ending->process;
    if (ending->kind == ENDING_ERROR || ending->kind == ENDING_CRASH ||
        scene_is_stuck_since(scene, ending, ns))
        return true;
    if (code == NCCL_INVALID_ARGUMENT || code == NCCL_INVALID_USAGE)
        return false;
    return ending->kind == ENDING_KILLED ||
           (ending->ns - ns >= process->stall_ns && process->last_progress_ns <= ns);
}

const struct fact *lasting_nccl_error(const struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *first = NULL;
    FOR_EACH_FACT (fact, process, KIND_ERROR) {
        int64_t ns = time_of(fact, ending);
        if (FACT(error, fact)->library == LIBRARY_NCCL && ns <= ending->ns && !recovered_after(process, ns) &&
            !follows_abort(process, ns) && was_the_end(scene, ending, ns, FACT(error, fact)->code) &&
            (!first || ns < time_of(first, ending)))
            first = fact;
    }
    return first;
}

static bool leads_up_to(const struct process *process, const struct fact *warning, int64_t ns) {
    int64_t when = warning->record.time_ns;
    return when <= ns && ns - when < WARNING_WINDOW && !recovered_after(process, when);
}

const struct fact *warning_before(const struct process *process, int64_t ns, const char *part) {
    const struct fact *first = NULL;
    FOR_EACH_FACT (fact, process, KIND_NCCL_WARNING)
        if (leads_up_to(process, fact, ns) && strstr(record_text(&fact->record, 0), part) &&
            (!first || fact->record.time_ns < first->record.time_ns))
            first = fact;
    return first;
}

void trouble_quote_nccl(struct trouble *trouble, const struct process *process, const struct fact *error) {
    if (!error)
        return;
    /* Some releases warn on healthy runs, so the warnings just before the error come first. */
    const struct fact *warning = NULL;
    FOR_EACH_FACT (fact, process, KIND_NCCL_WARNING)
        if (leads_up_to(process, fact, error->first_ns) && error->first_ns - fact->record.time_ns < SECOND &&
            (!warning || fact->record.time_ns < warning->record.time_ns))
            warning = fact;
    const char *first = warning ? record_text(&warning->record, 0) : "",
               *last = record_text(&error->record, 1);
    trouble_say(trouble, "%s returned %s", record_text(&error->record, 0),
                nccl_result_name(FACT(error, error)->code));
    if (*first)
        trouble_say(trouble, "NCCL warned: %.*s", LONGEST_WARNING, first);
    if (*last && !equal(first, last) && (!*first || trouble->code == &code_nccl_error))
        trouble_say(trouble, "NCCL's last warning: %.*s", LONGEST_WARNING, last);
}

/* NCCL writes a peer as ADDRESS<PORT>. */
static struct process *peer_named_in(struct scene *scene, const struct process *process, const char *text) {
    const char *end = strchr(text, '<'), *start = end;
    while (start && start > text && start[-1] != ' ')
        start--;
    if (!end)
        return NULL;
    const char *address = format("%.*s", (int)strcspn(start, "<%"), start);
    const struct listener *listener =
        network_reached(&scene->network, process, address, strtol(end + 1, NULL, 10));
    return listener && listener->process != process ? listener->process : NULL;
}

struct trouble *examine_nccl(struct scene *scene, const struct ending *ending) {
    const struct process *process = ending->process;
    const struct fact *error = lasting_nccl_error(scene, ending);
    if (!error)
        return NULL;
    int64_t code = FACT(error, error)->code, ns = time_of(error, ending);
    struct trouble *trouble =
        trouble_new(&code_nccl_error, ns, process_stack(process, FACT(error, error)->site), "got %s",
                    nccl_result_name(code));
    trouble->is_local = code == NCCL_INVALID_ARGUMENT;
    trouble->is_remote = code == NCCL_REMOTE_ERROR;
    trouble->far_end = peer_named_in(scene, process, record_text(&error->record, 1));
    trouble_quote_nccl(trouble, process, error);
    FOR_EACH_FACT (fact, process, KIND_FAILED_CALL)
        if (FACT(shortage, fact)->flags & FAILED_IN_NCCL && leads_up_to(process, fact, ns)) {
            trouble_say(trouble, "beneath it, %s", failed_call_text(process, fact));
            trouble->is_local = true;
            trouble_advise(trouble,
                           "ranks on one host must share a writable /dev/shm: docker run --ipc=host ...");
            break;
        }
    if (trouble->is_remote) {
        trouble->cause = "The network between the ranks failed, or the peer ended without leaving a record.";
        trouble_advise(
            trouble,
            "on both ends' hosts, look for a link that went down: dmesg -T | tail; ip -s link; ibstat");
    } else if (code == NCCL_INVALID_ARGUMENT || code == NCCL_INVALID_USAGE) {
        trouble->cause = "The program or its NCCL_* variables ask for something that NCCL refuses.";
    }
    if (!trouble->advice)
        trouble_advise(trouble, "for NCCL's whole log, %s", export_advice("NCCL_DEBUG", "INFO"));
    say_if_hidden(trouble, ending);
    return trouble;
}
