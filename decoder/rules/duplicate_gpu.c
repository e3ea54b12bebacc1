#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

static const struct code duplicate_gpu = {
    "duplicate-gpu", "Two members of a communicator share a GPU",
    "NCCL needs a GPU of its own for each member of a communicator, and fails or hangs in its creation\n"
    "otherwise. The suspects are the ranks that share one.\n\n"
    "Usual causes:\n"
    "  - The program does not choose a device, or chooses the same on every rank. In PyTorch, pass\n"
    "    device_id=torch.device(\"cuda\", LOCAL_RANK) to init_process_group. Without it, the nccl2 back "
    "end,\n"
    "    the default since 2.15, goes by LOCAL_RANK, and the older one by the device of the first tensor.\n"
    "  - A host runs more ranks than it has GPUs.\n"
    "  - CUDA_VISIBLE_DEVICES gives two ranks the same GPU.\n\n"
    "Since 2.30, NCCL_MULTI_RANK_GPU_ENABLE=1 lets members share a GPU. Then this is not reported."};
REGISTER(codes, duplicate_gpu);

static const struct fact *gpu_of(const struct member *member) {
    FOR_EACH_FACT (fact, member->process, KIND_GPU)
        if (FACT(gpu, fact)->device == member->device)
            return fact;
    return NULL;
}

/* Without a UUID, only one process's or one host's own numbering can be compared. */
static char *gpu_key(const struct member *member) {
    const struct fact *gpu = gpu_of(member);
    const struct identity *identity = &member->process->identity;
    const char *host = process_variable(member->process, "NCCL_HOSTID") ?: identity->host;
    if (gpu)
        return format("%s %s %s", identity->boot_id, host, record_text(&gpu->record, 0));
    return member->device == UNKNOWN ? NULL : format("%s %d", member->process->id, member->device);
}

/* The nccl2 back end makes its communicator at once, on a device that torch.cuda.set_device does not choose.
 */
static void advise(struct finding *finding, const struct member *member) {
    const struct process *process = member->process;
    if (!process->has_python) {
        finding_advise(
            finding,
            "in the program, before it makes the communicator: cudaSetDevice(its rank on this host)");
    } else if (!stack_find(process_stack(process, member->site), FRAME_NEW_GROUP)) {
        finding_advise(finding, "in the script, before init_process_group: "
                                "torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))");
    } else {
        finding_advise(finding, "in the script, give init_process_group: "
                                "device_id=torch.device(\"cuda\", int(os.environ[\"LOCAL_RANK\"]))");
        finding_advise(
            finding, "start no more ranks on a host than it has visible GPUs, each with its own LOCAL_RANK");
    }
}

static void report(struct verdict *verdict, const struct comm *comm, struct member **sharers,
                   struct rank **suspects) {
    const struct member *first = sharers[0];
    const struct fact *gpu = gpu_of(first);
    struct rank **ranks = NULL;
    FOR_EACH (member, sharers)
        arrput(ranks, member->rank);
    struct finding *finding =
        verdict_add(verdict, &duplicate_gpu, CERTAIN,
                    format("%s use the same GPU, so %s cannot be made", ranks_text(ranks), comm->name));
    finding->suspects = suspects;
    finding->is_failure = true;
    finding->at_ns = shared_time(first->process, first->created_ns);
    finding_say(finding, "each chose device %d on %s%s", first->device, first->process->identity.host,
                gpu ? format(" (%s, bus %s)", record_text(&gpu->record, 0), record_text(&gpu->record, 1))
                    : "");
    finding->cause =
        "The program does not give each rank a GPU of its own, or the host has more ranks than GPUs.";
    advise(finding, first);
    FOR_EACH (member, comm->members)
        verdict->rows[member->rank->index] =
            (struct row){format("making %s on device %d", comm->name, member->device),
                         process_stack(member->process, member->site)};
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (root->longest->process->world == comm->world)
            finding_explains(finding, root);
}

static bool may_share_gpus(const struct process *process) {
    enum { FIRST_RELEASE_THAT_SHARES = 23000 };
    if (!strtol(process_variable(process, "NCCL_MULTI_RANK_GPU_ENABLE") ?: "0", NULL, 0))
        return false;
    FOR_EACH_FACT (fact, process, KIND_LIBRARY)
        if (FACT(library, fact)->library == LIBRARY_NCCL &&
            FACT(library, fact)->version >= FIRST_RELEASE_THAT_SHARES)
            return true;
    return false;
}

static bool check(struct verdict *verdict, const struct comm *comm) {
    FOR_EACH (member, comm->members)
        if (member->ready_ns != NEVER || member->abandoned || may_share_gpus(member->process))
            return false;
    struct {
        char *key;
        struct member **value;
    } *by_gpu = NULL;
    FOR_EACH (member, comm->members) {
        char *key = gpu_key(member);
        struct member **sharers = key ? shget(by_gpu, key) : NULL;
        arrput(sharers, member);
        if (key)
            shput(by_gpu, key, sharers);
    }
    struct member **first = NULL;
    struct rank **suspects = NULL;
    FOR_EACH_ENTRY (entry, by_gpu)
        FOR_EACH (member, arrlen(entry->value) > 1 ? entry->value : NULL) {
            first = first ?: entry->value;
            arrput(suspects, member->rank);
        }
    if (first)
        report(verdict, comm, first, suspects);
    return first;
}

static void apply(struct verdict *verdict) {
    FOR_EACH (world, verdict->run->worlds)
        FOR_EACH (comm, world->comms)
            if (comm->backend->uses_gpu && check(verdict, comm))
                break;
}

static const struct rule shared_gpus = {ORDER_DUPLICATE_GPU, apply};
REGISTER(rules, shared_gpus);
