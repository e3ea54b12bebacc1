/* PyTorch's two NCCL back ends: ProcessGroupNCCL, and nccl2, which replaces it. Their operations are seen
 * where they call NCCL. These hooks tell whose communicator it is, and which all-reduce is a barrier. */
#include "preload/hooks/torch/call.h"
#include "preload/hooks/torch/groups.h"
#include "preload/observe/sites.h"

#define NCCL_BACKEND "_ZN4c10d16ProcessGroupNCCL"
#define NCCL2_BACKEND "_ZN4c10d5nccl216ProcessGroupNCCL"

/* (this, store, rank, size, options) */
static void *new_backend(torch_function *real, struct arguments *arguments, const void *caller) {
    torch_record_group(arguments->at[0], LIBRARY_NCCL, int_argument(arguments, 2), int_argument(arguments, 3),
                       caller);
    return torch_call(real, arguments, thread.torch, false);
}

static void *barrier(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    struct torch_context context = thread.torch;
    context.in_barrier = true;
    return torch_call(real, arguments, context, false);
}

/* `pair` is "A:B", or empty for the whole group. */
static void begin_wait_for_id(const void *backend, const char *pair, const void *caller) {
    record_slow_call(KIND_GROUP_CONNECT,
                     FIELDS(group_call, .group = (int64_t)backend, .site = site_here(caller)), TEXTS(pair));
}

/* ---- ProcessGroupNCCL ---- */

/* (returned object, this, ...): the communicator made meanwhile belongs to that back end. */
static void *make_comm(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    struct torch_context context = thread.torch;
    context.group = (int64_t)with_returned_object(arguments).at[1];
    return torch_call(real, arguments, context, false);
}

/* (this, id, is for one pair, "A:B", ...). All members but one wait here for NCCL's id, in any store. */
static void *share_id(torch_function *real, struct arguments *arguments, const void *caller) {
    const char *pair = (uint8_t)int_argument(arguments, 2) ? first_word(arguments->at[3]) : NULL;
    if (thread.torch.group)
        thread.torch.pair = pair; /* until make_comm ends, and its caller holds the string that long */
    begin_wait_for_id(arguments->at[0], pair ?: "", caller);
    return torch_call(real, arguments, thread.torch, true);
}

/* (this, ...). In a large group several members make an id, and all wait here for those. */
static void *share_ids(torch_function *real, struct arguments *arguments, const void *caller) {
    begin_wait_for_id(arguments->at[0], "", caller);
    return torch_call(real, arguments, thread.torch, true);
}

#define COMM_PARAMETERS "RN3c106DeviceENS_6OpTypeEib"
TORCH_HOOK(NCCL_GROUP, nccl_group, NCCL_BACKEND "C1E" STORE_POINTER "iiNS2_INS0_7OptionsENS5_IS8_EEEE",
           new_backend)
TORCH_HOOK(NCCL_GROUP, nccl_group_old, NCCL_BACKEND "C1ERK" STORE_POINTER "iiNS2_INS0_7OptionsENS5_ISA_EEEE",
           new_backend)
STRING_HOOKS_OF(WIDE_TORCH_HOOK, NCCL_INIT, init_comm, NCCL_BACKEND "12initNCCLCommERK", COMM_PARAMETERS,
                make_comm)
STRING_HOOKS_OF(WIDE_TORCH_HOOK, NCCL_INIT, get_comm, NCCL_BACKEND "11getNCCLCommERK", COMM_PARAMETERS,
                make_comm)
STRING_HOOKS(NCCL_ID, share_id, NCCL_BACKEND "21broadcastUniqueNCCLIDEP12ncclUniqueIdbRK", "i", share_id)
TORCH_HOOK(NCCL_IDS, share_ids,
           NCCL_BACKEND "22allgatherUniqueNCCLIDsEiP12ncclUniqueIdRSt6vectorIS1_SaIS1_EE", share_ids)
TORCH_HOOK(NCCL_BARRIER, barrier, NCCL_BACKEND "7barrierERKNS_14BarrierOptionsE", barrier)

/* ---- nccl2 ---- */

/* (this, device). It gets NCCL's id from the store, by a function that has no dynamic symbol, and then makes
 * the communicator. So the wait for the id lasts from here until torch_note_creation. */
static void *initialise(torch_function *real, struct arguments *arguments, const void *caller) {
    struct torch_context context = thread.torch;
    context.group = (int64_t)arguments->at[0];
    context.awaits_id = true;
    begin_wait_for_id(arguments->at[0], "", caller);
    return torch_call(real, arguments, context, true);
}

#define NCCL2_CONSTRUCTOR \
    NCCL2_BACKEND         \
    "C1EN3c1013intrusive_ptrINS_5StoreENS2_6detail34intrusive_target_default_null_typeIS4_EEEEii"
TORCH_HOOK(NCCL2_GROUP, nccl2_group, NCCL2_CONSTRUCTOR "NS3_INS_11NCCLOptionsENS6_IS9_EEEE", new_backend)
TORCH_HOOK(NCCL2_GROUP, nccl2_group_old, NCCL2_CONSTRUCTOR "NS3_INS_16ProcessGroupNCCL7OptionsENS6_ISA_EEEE",
           new_backend)
TORCH_HOOK(NCCL2_INIT, nccl2_init, NCCL2_BACKEND "4initEN3c106DeviceE", initialise)
TORCH_HOOK(NCCL2_BARRIER, nccl2_barrier, NCCL2_BACKEND "7barrierERKNS_14BarrierOptionsE", barrier)
