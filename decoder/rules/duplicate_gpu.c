#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

static const struct code duplicate_gpu = {
    "duplicate-gpu", "Two members of a communicator share a GPU",
    "NCCL needs a GPU of its own for each member of a communicator, and fails or hangs in its creation\n"
    "otherwise. The suspects are the ranks that share one.\n\n"
    "Usual causes:\n"
    "  - The program does not choose a device, so every rank uses GPU 0. In PyTorch, call\n"
    "    torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"])) before init_process_group.\n"
    "  - A host runs more ranks than it has GPUs.\n"
    "  - CUDA_VISIBLE_DEVICES gives two ranks the same GPU."};
REGISTER(codes, duplicate_gpu);

static const struct fact *gpu_of(const struct member *member) {
    EACH_FACT (fact, member->process, KIND_GPU)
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

static void report(struct verdict *verdict, const struct comm *comm, struct member **sharers,
                   struct rank **suspects) {
    const struct member *first = sharers[0];
    const struct fact *gpu = gpu_of(first);
    struct rank **ranks = NULL;
    FOR (member, sharers)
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
    finding_advise(
        finding, "%s",
        first->process->has_python
            ? "in the script, before init_process_group: "
              "torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))"
            : "in the program, before it makes the communicator: cudaSetDevice(its rank on this host)");
    FOR (member, comm->members)
        verdict->rows[member->rank->index] =
            (struct row){format("making %s on device %d", comm->name, member->device),
                         process_stack(member->process, member->site)};
    EACH (root, verdict->graph.roots)
        if (root->longest->process->world == comm->world)
            finding_explains(finding, root);
}

static bool check(struct verdict *verdict, const struct comm *comm) {
    FOR (member, comm->members)
        if (member->ready_ns != NEVER || member->abandoned)
            return false;
    struct {
        char *key;
        struct member **value;
    } *by_gpu = NULL;
    FOR (member, comm->members) {
        char *key = gpu_key(member);
        struct member **sharers = key ? shget(by_gpu, key) : NULL;
        arrput(sharers, member);
        if (key)
            shput(by_gpu, key, sharers);
    }
    struct member **first = NULL;
    struct rank **suspects = NULL;
    EACH_ENTRY (entry, by_gpu)
        FOR (member, arrlen(entry->value) > 1 ? entry->value : NULL) {
            first = first ?: entry->value;
            arrput(suspects, member->rank);
        }
    if (first)
        report(verdict, comm, first, suspects);
    return first;
}

static void apply(struct verdict *verdict) {
    FOR (world, verdict->run->worlds)
        FOR (comm, world->comms)
            if (!comm->is_gloo && check(verdict, comm))
                break;
}

static const struct rule shared_gpus = {ORDER_DUPLICATE_GPU, apply};
REGISTER(rules, shared_gpus);
