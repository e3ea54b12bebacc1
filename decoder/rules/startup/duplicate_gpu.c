/* Members of one communicator that chose the same GPU. */
#include "common/hash.h"
#include "decoder/analysis/hosts/run_hosts.h"
#include "decoder/rules/detectors.h"

enum { FIRST_NCCL_THAT_SHARES = 23000 };

/* 0 if it is not known. Without a UUID, only one process's own numbering can be compared. */
static uint64_t gpu_key(const struct member *member) {
    const struct fact *gpu = member_gpu(member);
    const struct identity *identity = &member->process->identity;
    const char *host = process_variable(member->process, "NCCL_HOSTID") ?: identity->host;
    if (gpu)
        return hash_text(hash_text(hash_text(0, identity->boot_id), host), fact_text(gpu, 0));
    return member->device == UNKNOWN ? 0 : hash_mix(identity->id, member->device);
}

static void advise(struct description *out, const struct member *member) {
    if (!member->process->has_python) {
        add_advice(out,
                   "in the program, before it makes the communicator: cudaSetDevice(its rank on this host)");
    } else if (!stack_find(process_stack(member->process, member->site), FRAME_NEW_GROUP)) {
        add_advice(out, "in the script, before init_process_group: "
                        "torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))");
    } else { /* the nccl2 back end makes it at once, on a device that torch.cuda.set_device does not choose */
        add_advice(out, "in the script, give init_process_group: device_id=torch.device(\"cuda\", "
                        "int(os.environ[\"LOCAL_RANK\"]))");
        add_advice(out,
                   "start no more ranks on a host than it has visible GPUs, each with its own LOCAL_RANK");
    }
}

static void describe(const struct finding *finding, struct description *out) {
    const struct member *first = finding->lead->details;
    const struct comm *comm = first->comm;
    const struct fact *gpu = member_gpu(first);
    const char *host = first->process->identity.host;
    struct rank **sharers = NULL;
    FOR_EACH (member, comm->members) {
        if (gpu_key(member) == gpu_key(first))
            arrput(sharers, member->rank);
        show_rank(out, member->rank, format("making %s on device %d", comm->name, member->device),
                  process_stack(member->process, member->site));
    }
    out->summary = format("%s use the same GPU, so %s cannot be made", ranks_text(sharers), comm->name);
    out->cause =
        "The program does not give each rank a GPU of its own, or the host has more ranks than GPUs.";
    add_details(out, "shared", "{so so si}", "comm", json_text(comm->name), "host", json_text(host), "device",
                first->device);
    add_evidence(out, "each chose device %d on %s%s", first->device, host,
                 gpu ? format(" (%s, bus %s)", fact_text(gpu, 0), fact_text(gpu, 1)) : "");
    advise(out, first);
}

static bool may_share_gpus(const struct process *process) {
    if (!strtol(process_variable(process, "NCCL_MULTI_RANK_GPU_ENABLE") ?: "0", NULL, 0))
        return false;
    FOR_EACH_FACT (fact, process, KIND_LIBRARY)
        if (FACT(library, fact)->library == LIBRARY_NCCL &&
            FACT(library, fact)->version >= FIRST_NCCL_THAT_SHARES)
            return true;
    return false;
}

/* Returns whether it added one. */
static bool add_sharers(struct candidate **found, const struct analysis *analysis, const struct comm *comm) {
    FOR_EACH (member, comm->members)
        if (member->ready_ns != NEVER || member->abandoned || may_share_gpus(member->process))
            return false;
    struct table users = {0};
    FOR_EACH (member, comm->members)
        table_set(&users, gpu_key(member), table_number(&users, gpu_key(member)) + 1);
    const struct member *first = NULL;
    struct rank **suspects = NULL;
    FOR_EACH (member, comm->members)
        if (gpu_key(member) && table_number(&users, gpu_key(member)) > 1) {
            first = first ?: member;
            arrput(suspects, member->rank);
        }
    table_free(&users);
    if (first)
        PROPOSE(found, .code = CODE_DUPLICATE_GPU, .suspects = suspects, .is_failure = true, .details = first,
                .describe = describe, .explains = blockers_in_world(analysis, comm->world));
    return first;
}

void detect_duplicate_gpus(const struct analysis *analysis, struct candidate **found) {
    FOR_EACH (world, analysis->run->worlds)
        FOR_EACH (comm, world->comms)
            if (comm->backend->uses_gpu && add_sharers(found, analysis, comm))
                break;
}
