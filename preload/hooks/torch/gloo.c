/* PyTorch's Gloo backend. Each ProcessGroupGloo is a communicator. Its collectives run on worker threads
 * while the caller waits for a Work; its sends and receives have a Work and no worker.
 *
 * Roots and reductions lie in PyTorch's classes, so they are recorded as unknown. */
#include "preload/hooks/shared/comms.h"
#include "preload/hooks/torch/call.h"
#include "preload/hooks/torch/groups.h"
#include "preload/interpose/objects.h"
#include "preload/observe/sites.h"

#define GLOO "_ZN4c10d16ProcessGroupGloo"

/* ---- Tensors, through PyTorch's stable C interface ---- */

/* In the order of ncclDataType_t. */
static const char *const type_calls[] = {"aoti_torch_dtype_int8",    "aoti_torch_dtype_uint8",
                                         "aoti_torch_dtype_int32",   "aoti_torch_dtype_uint32",
                                         "aoti_torch_dtype_int64",   "aoti_torch_dtype_uint64",
                                         "aoti_torch_dtype_float16", "aoti_torch_dtype_float32",
                                         "aoti_torch_dtype_float64", "aoti_torch_dtype_bfloat16"};
enum { TYPES = sizeof type_calls / sizeof *type_calls };

static struct {
    int32_t (*count)(const void *tensor, int64_t *count);
    int32_t (*type)(const void *tensor, int32_t *type);
    int32_t types[TYPES];
} tensors;

static void find_tensor_calls(const void *library) {
    if (tensors.count)
        return;
    for (int i = 0; i < TYPES; i++) {
        int32_t (*number)(void) = objects_find_beside(library, type_calls[i]);
        tensors.types[i] = number ? number() : UNKNOWN;
    }
    tensors.type = objects_find_beside(library, "aoti_torch_get_dtype");
    tensors.count = objects_find_beside(library, "aoti_torch_get_numel");
}

static void describe_tensor(const void *tensor, struct op_fields *op) {
    int32_t type;
    if (!tensor || !tensors.count || !tensors.type || tensors.count(tensor, &op->count) ||
        tensors.type(tensor, &type))
        return;
    for (int i = 0; i < TYPES; i++)
        if (tensors.types[i] == type)
            op->type = i;
}

/* NULL for an empty vector, whose first two words are equal. */
static const void *first_element(const void *vector) {
    void *const *words = vector;
    return words[0] == words[1] ? NULL : words[0];
}

/* ---- Communicators ---- */

static void *new_group(torch_function *real, struct arguments *arguments, const void *caller) {
    void *backend = arguments->at[0];
    int rank = int_argument(arguments, 2), size = int_argument(arguments, 3);
    find_tensor_calls(real);
    struct comm_fields fields = {.origin = ORIGIN_GLOO,
                                 .rank = rank,
                                 .size = size,
                                 .device = UNKNOWN,
                                 .group = torch_record_group(backend, LIBRARY_GLOO, rank, size, caller),
                                 .site = site_here(caller)};
    struct comm *comm = comm_create(&fields, NULL);
    struct torch_context context = thread.torch;
    context.connecting_comm = fields.comm;
    record_slow_call(KIND_GLOO_CONNECT, FIELDS(comm_call, .child = fields.comm, .site = fields.site), NULL);
    void *result = torch_call(real, arguments, context, true);
    if (comm) {
        comm_adopt(comm, backend);
        record_fact(KIND_COMM_STATE,
                    FIELDS(comm_state, .comm = comm->id, .state = COMM_READY, .rank = rank, .size = size,
                           .device = UNKNOWN),
                    NULL);
    }
    return result;
}

/* The destructor waits for the work that is still queued. */
static void *delete_group(torch_function *real, struct arguments *arguments, const void *caller) {
    struct comm *comm = comm_find(arguments->at[0]);
    if (!comm || thread.torch.in_backend_op)
        return torch_call(real, arguments, thread.torch, false);
    struct torch_context context = thread.torch;
    context.in_backend_op = true;
    record_slow_call(KIND_GLOO_DESTROY, FIELDS(comm_call, .comm = comm->id, .site = site_here(caller)), NULL);
    void *result = torch_call(real, arguments, context, true);
    if (comm->handle == arguments->at[0])
        comm_end(comm, COMM_ENDED, 0);
    return result;
}

TORCH_HOOK(GLOO_GROUP, gloo_group, GLOO "C1ERK" STORE_POINTER "iiNS2_INS0_7OptionsENS5_ISA_EEEE", new_group)
TORCH_HOOK_IF(enter_if_recording(FAMILY_TORCH), GLOO_DESTROY, gloo_delete, GLOO "D0Ev", delete_group)
TORCH_HOOK_IF(enter_if_recording(FAMILY_TORCH), GLOO_DESTROY, gloo_destroy, GLOO "D1Ev", delete_group)

/* ---- Operations ---- */

/* Where a method has its arguments: (returned Work, this, ...), unless it returns nothing. */
struct method {
    enum operation operation;
    enum { NO_TENSOR, TENSOR, TENSOR_VECTOR } form; /* of the argument whose size all ranks share */
    unsigned tensor_at, peer_at, tag_at;
    bool barrier, returns_nothing, is_unknown;
};

static struct op_fields describe_op(struct method method, const struct arguments *arguments,
                                    const void *caller) {
    struct op_fields op = {.peer = method.peer_at ? int_argument(arguments, method.peer_at) : UNKNOWN,
                           .tag = method.tag_at ? int_argument(arguments, method.tag_at) : 0,
                           .count = method.barrier ? 0 : UNKNOWN,
                           .type = UNKNOWN,
                           .reduction = UNKNOWN,
                           .site = site_here(caller),
                           .flags = (method.barrier ? OP_IS_BARRIER : 0) |
                                    (method.is_unknown ? OP_IS_OF_UNKNOWN_KIND : 0)};
    const void *tensor = arguments->at[method.tensor_at];
    if (method.form != NO_TENSOR)
        describe_tensor(method.form == TENSOR ? tensor : first_element(tensor), &op);
    return op;
}

static void begin_op(struct method method, struct comm *comm, const struct arguments *arguments,
                     const void *caller) {
    struct op_fields op = describe_op(method, arguments, caller);
    struct op_sequence *sequence = NULL;
    if (is_collective(method.operation))
        sequence = &comm->collectives;
    else if (op.peer >= 0)
        sequence = comm_pair_sequence(comm, method.operation, op.peer, op.tag);
    op.comm = comm->id;
    if (sequence)
        sequence_advance(comm, sequence, method.operation, &op);
    record_call(KIND_GLOO_OP + method.operation, &op, sizeof op);
}

static void *run_op(struct method method, torch_function *real, struct arguments *arguments,
                    const void *caller) {
    struct arguments seen = method.returns_nothing ? *arguments : with_returned_object(arguments);
    /* On x86-64, finding `this` there also confirms the return type, which the name does not give. */
    struct comm *comm = comm_find(seen.at[!method.returns_nothing]);
    if (!comm || thread.torch.in_backend_op)
        return torch_call(real, arguments, thread.torch, false);
    struct torch_context context = thread.torch;
    context.in_backend_op = true;
    begin_op(method, comm, &seen, caller);
    void *result = torch_call(real, arguments, context, true);
    if (is_pairwise(method.operation))
        record_event(KIND_WORK_BIND, FIELDS(work, .work = (int64_t)first_word(seen.at[0])));
    return result;
}

#define METHOD_BODY(id, ...)                                                                       \
    static void *run_##id(torch_function *real, struct arguments *arguments, const void *caller) { \
        return run_op((struct method){__VA_ARGS__}, real, arguments, caller);                      \
    }

#define METHOD(hook, id, symbol, ...) \
    METHOD_BODY(id, __VA_ARGS__) TORCH_HOOK(GLOO_##hook, id, GLOO symbol, run_##id)

/* For one that PyTorch 2.14 renamed. */
#define RENAMED_METHOD(declare, hook, id, name, old_name, parameters, ...) \
    METHOD_BODY(id, __VA_ARGS__)                                           \
    declare(GLOO_##hook, id, GLOO name parameters, run_##id)               \
        declare(GLOO_##hook, id##_old, GLOO old_name parameters, run_##id)

#define TENSORS "RSt6vectorIN2at6TensorESaIS3_EE"
#define TENSOR_LISTS "RSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EE"

/* clang-format off */
METHOD(ALL_REDUCE, allreduce, "9allreduceE" TENSORS "RKNS_16AllreduceOptionsE", OP_ALL_REDUCE, TENSOR_VECTOR, 2)
METHOD(ALL_REDUCE_SPARSE, allreduce_sparse, "16allreduce_sparseE" TENSORS "RKNS_16AllreduceOptionsE", OP_ALL_REDUCE)
METHOD(ALL_REDUCE_MANY, allreduce_coalesced, "19allreduce_coalescedE" TENSORS "RKNS_25AllreduceCoalescedOptionsE",
       OP_ALL_REDUCE)
METHOD(BROADCAST, broadcast, "9broadcastE" TENSORS "RKNS_16BroadcastOptionsE", OP_BROADCAST, TENSOR_VECTOR, 2)
METHOD(REDUCE, reduce, "6reduceE" TENSORS "RKNS_13ReduceOptionsE", OP_REDUCE, TENSOR_VECTOR, 2)
METHOD(ALL_GATHER, allgather, "9allgatherE" TENSOR_LISTS "RS5_RKNS_16AllgatherOptionsE", OP_ALL_GATHER,
       TENSOR_VECTOR, 3)
METHOD(ALL_GATHER_LISTS, allgather_coalesced, "19allgather_coalescedE" TENSOR_LISTS "RS5_RKNS_16AllgatherOptionsE",
       OP_ALL_GATHER)
METHOD(GATHER, gather, "6gatherE" TENSOR_LISTS "RS5_RKNS_13GatherOptionsE", OP_GATHER, TENSOR_VECTOR, 3)
METHOD(SCATTER, scatter, "7scatterE" TENSORS "RS1_IS5_SaIS5_EERKNS_14ScatterOptionsE", OP_SCATTER, TENSOR_VECTOR, 2)
METHOD(REDUCE_SCATTER, reduce_scatter, "14reduce_scatterE" TENSORS "RS1_IS5_SaIS5_EERKNS_20ReduceScatterOptionsE",
       OP_REDUCE_SCATTER)
METHOD(ALL_TO_ALL, alltoall, "8alltoallE" TENSORS "S6_RKNS_15AllToAllOptionsE", OP_ALL_TO_ALL)
METHOD(BARRIER, barrier, "7barrierERKNS_14BarrierOptionsE", OP_ALL_REDUCE, .barrier = true)
METHOD(MONITORED_BARRIER, monitored_barrier, "16monitoredBarrierERKNS_14BarrierOptionsEb", OP_ALL_REDUCE,
       .barrier = true, .returns_nothing = true)
METHOD(SEND, send, "4sendE" TENSORS "ii", OP_SEND, TENSOR_VECTOR, 2, .peer_at = 3, .tag_at = 4)
METHOD(RECV, recv, "4recvE" TENSORS "ii", OP_RECV, TENSOR_VECTOR, 2, .peer_at = 3, .tag_at = 4)
METHOD(RECV_ANY, recv_from_any, "13recvAnysourceE" TENSORS "i", OP_RECV, TENSOR_VECTOR, 2, .tag_at = 3)

RENAMED_METHOD(TORCH_HOOK, ALL_GATHER_ONE, all_gather_single, "17all_gather_single", "15_allgather_base",
               "ERN2at6TensorES3_RKNS_16AllgatherOptionsE", OP_ALL_GATHER, TENSOR, 3)
RENAMED_METHOD(TORCH_HOOK, ALL_GATHER_MANY, all_gather_many, "27all_gather_single_coalesced",
               "31allgather_into_tensor_coalesced", "E" TENSORS "S6_RKNS_16AllgatherOptionsE", OP_ALL_GATHER)
RENAMED_METHOD(TORCH_HOOK, REDUCE_SCATTER_ONE, reduce_scatter_single, "21reduce_scatter_single", "20_reduce_scatter_base",
               "ERN2at6TensorES3_RKNS_20ReduceScatterOptionsE", OP_REDUCE_SCATTER, TENSOR, 2)
RENAMED_METHOD(TORCH_HOOK, REDUCE_SCATTER_MANY, reduce_scatter_many, "31reduce_scatter_single_coalesced",
               "31reduce_scatter_tensor_coalesced", "E" TENSORS "S6_RKNS_20ReduceScatterOptionsE", OP_REDUCE_SCATTER)
RENAMED_METHOD(WIDE_TORCH_HOOK, ALL_TO_ALL_ONE, all_to_all_single, "17all_to_all_single", "13alltoall_base",
               "ERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE", OP_ALL_TO_ALL)
/* clang-format on */

/* ---- Work ---- */

/* (this, a Work by value, which the ABI passes by address). Every collective comes here, so one whose method
 * has no hook still gets its number. */
static void *enqueue(torch_function *real, struct arguments *arguments, const void *caller) {
    struct comm *unknown_on = thread.torch.in_backend_op ? NULL : comm_find(arguments->at[0]);
    if (unknown_on)
        begin_op((struct method){.operation = OP_ALL_REDUCE, .is_unknown = true}, unknown_on, arguments,
                 caller);
    if (unknown_on || thread.torch.in_backend_op)
        record_event(KIND_WORK_BIND, FIELDS(work, .work = (int64_t)first_word(arguments->at[1])));
    return torch_call(real, arguments, thread.torch, unknown_on != NULL);
}

static void *execute(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    record_call(KIND_WORK_RUN, FIELDS(work, .work = (int64_t)first_word(arguments->at[0])));
    return torch_call(real, arguments, thread.torch, true);
}

/* execute() catches what Gloo throws, and hands it to this. */
static void *fail(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    void *result = torch_call(real, arguments, thread.torch, false);
    thread.torch.work_failed = thread.scope != NULL;
    return result;
}

static void *wait_for_work(torch_function *real, struct arguments *arguments, const void *caller) {
    record_call(KIND_WORK_WAIT, FIELDS(work, .work = (int64_t)arguments->at[0], .site = site_here(caller)));
    return torch_call(real, arguments, thread.torch, true);
}

#define DEFAULT_NULL "6detail34intrusive_target_default_null_typeI"
TORCH_HOOK(GLOO_ENQUEUE, enqueue,
           GLOO "7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_" DEFAULT_NULL "S3_EEEE", enqueue)
TORCH_HOOK(GLOO_EXECUTE, execute,
           GLOO "9AsyncWork7executeERKN3c1013intrusive_ptrIS1_NS2_" DEFAULT_NULL "S1_EEEE", execute)
TORCH_HOOK(GLOO_FAIL, fail, GLOO "9AsyncWork19finishWorkGlooErrorERKNSt15__exception_ptr13exception_ptrE",
           fail)
TORCH_HOOK(GLOO_WAIT, work_wait, "_ZN4c10d4Work4waitE" MILLISECONDS, wait_for_work)
TORCH_HOOK(GLOO_SEND_WAIT, send_wait, GLOO "8SendWork4waitE" MILLISECONDS, wait_for_work)
TORCH_HOOK(GLOO_RECV_WAIT, recv_wait, GLOO "8RecvWork4waitE" MILLISECONDS, wait_for_work)
