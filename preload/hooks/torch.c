/* PyTorch's process groups, its NCCL barrier and its store. */
#include "preload/hooks/torch.h"

#include "common/hash.h"
#include "preload/observe/sites.h"
#include "preload/observe/variables.h"
#include "preload/record/polls.h"

#include <stdio.h>
#include <unwind.h>

struct torch_scope {
    struct torch_scope *outer;
    struct torch_context context;
    bool ends_call;
};

void *call_watching_for_throw(torch_function *real, const struct arguments *arguments);
_Unwind_Reason_Code torch_personality(int version, _Unwind_Action actions);

static void leave_scope(int64_t result) {
    struct torch_scope *scope = thread.scope;
    if (!scope) /* a forked child has begun anew */
        return;
    if (!result && thread.torch.work_failed)
        result = RESULT_THREW;
    thread.scope = scope->outer;
    thread.torch = scope->context;
    if (scope->ends_call)
        record_return(result);
}

_Unwind_Reason_Code torch_personality(int version UNUSED, _Unwind_Action actions) {
    if (actions & _UA_CLEANUP_PHASE)
        leave_scope(RESULT_THREW);
    return _URC_CONTINUE_UNWIND;
}

void *torch_call(torch_function *real, struct arguments *arguments, struct torch_context context,
                 bool ends_call) {
    struct torch_scope scope = {thread.scope, thread.torch, ends_call};
    thread.scope = &scope;
    thread.torch = context;
    thread.torch.work_failed = false;
    void *result = call_watching_for_throw(real, arguments);
    leave_scope(0);
    thread.scope = scope.outer;
    return result;
}

/* ---- Groups ---- */

enum { NAMED_AT_ONCE = sizeof thread.unnamed_groups / sizeof *thread.unnamed_groups };

int64_t torch_record_group(const void *backend, enum library library, int rank, int size) {
    variables_record();
    record_fact(KIND_TORCH_GROUP, FIELDS(group, (int64_t)backend, library, rank, size), NULL);
    thread.named_group_count = 0;
    if (thread.unnamed_group_count < NAMED_AT_ONCE)
        thread.unnamed_groups[thread.unnamed_group_count++] = (int64_t)backend;
    return (int64_t)backend;
}

static void *new_nccl_group(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    torch_record_group(arguments->at[0], LIBRARY_NCCL, int_argument(arguments, 2),
                       int_argument(arguments, 3));
    return torch_call(real, arguments, thread.torch, false);
}

TORCH_HOOK(nccl_group, "_ZN4c10d16ProcessGroupNCCLC1E" STORE_POINTER "iiNS2_INS0_7OptionsENS5_IS8_EEEE",
           new_nccl_group)
TORCH_HOOK(nccl_group_old, "_ZN4c10d16ProcessGroupNCCLC1ERK" STORE_POINTER "iiNS2_INS0_7OptionsENS5_ISA_EEEE",
           new_nccl_group)

static void *name_groups(unsigned kind, torch_function *real, struct arguments *arguments) {
    if (thread.unnamed_group_count)
        thread.named_group_count = thread.unnamed_group_count;
    thread.unnamed_group_count = 0;
    for (unsigned i = 0; i < thread.named_group_count; i++)
        record_fact(kind, FIELDS(group_call, thread.unnamed_groups[i]), TEXTS(first_word(arguments->at[1])));
    if (kind == KIND_GROUP_PURPOSE)
        thread.named_group_count = 0;
    return torch_call(real, arguments, thread.torch, false);
}

static void *set_name(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    return name_groups(KIND_GROUP_NAME, real, arguments);
}

static void *set_purpose(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    return name_groups(KIND_GROUP_PURPOSE, real, arguments);
}

STRING_HOOKS(set_name, "_ZN4c10d12ProcessGroup12setGroupNameERK", "", set_name)
STRING_HOOKS(set_purpose, "_ZN4c10d12ProcessGroup12setGroupDescERK", "", set_purpose)

/* (returned object, this, ...): the communicator made meanwhile belongs to that backend. */
static void *make_comm(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    struct torch_context context = thread.torch;
    context.group = (int64_t)with_returned_object(arguments).at[1];
    return torch_call(real, arguments, context, false);
}

#define COMM_PARAMETERS "RN3c106DeviceENS_6OpTypeEib"
STRING_HOOKS_OF(WIDE_TORCH_HOOK, init_comm, "_ZN4c10d16ProcessGroupNCCL12initNCCLCommERK", COMM_PARAMETERS,
                make_comm)
STRING_HOOKS_OF(WIDE_TORCH_HOOK, get_comm, "_ZN4c10d16ProcessGroupNCCL11getNCCLCommERK", COMM_PARAMETERS,
                make_comm)

/* (this, id, is for one pair, "A:B", ...). All members but one wait here for NCCL's id, in any store. */
static void *share_id(torch_function *real, struct arguments *arguments, const void *caller) {
    const char *pair = (uint8_t)int_argument(arguments, 2) ? first_word(arguments->at[3]) : NULL;
    if (thread.torch.group)
        thread.torch.pair = pair; /* until make_comm ends, and its caller holds the string that long */
    record_slow_call(KIND_GROUP_CONNECT, FIELDS(group_call, (int64_t)arguments->at[0], site_here(caller)),
                     TEXTS(pair ?: ""));
    return torch_call(real, arguments, thread.torch, true);
}

STRING_HOOKS(share_id, "_ZN4c10d16ProcessGroupNCCL21broadcastUniqueNCCLIDEP12ncclUniqueIdbRK", "i", share_id)

/* This call is the only evidence that a one-element all-reduce is a barrier. */
static void *barrier(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    struct torch_context context = thread.torch;
    context.in_barrier = true;
    return torch_call(real, arguments, context, false);
}

TORCH_HOOK(barrier, "_ZN4c10d16ProcessGroupNCCL7barrierERKNS_14BarrierOptionsE", barrier)

/* ---- The store. Keys are recorded, values never. ---- */

static void *store_call(unsigned kind, const char *text, torch_function *real, struct arguments *arguments,
                        const void *caller) {
    record_slow_call(kind, FIELDS(call, site_here(caller)), text ? TEXTS(text) : NULL);
    return torch_call(real, arguments, thread.torch, true);
}

static void *open_store(torch_function *real, struct arguments *arguments, const void *caller) {
    variables_record();
    return store_call(KIND_STORE_OPEN, first_word(arguments->at[1]), real, arguments, caller);
}

static void *wait_for_workers(torch_function *real, struct arguments *arguments, const void *caller) {
    return store_call(KIND_STORE_WORKERS, NULL, real, arguments, caller);
}

/* (this, the keys' address, their count, timeout). An ArrayRef has a documented pointer and length, but
 * their order is checked all the same. */
static void *wait_for_keys(torch_function *real, struct arguments *arguments, const void *caller) {
    enum { MOST_KEYS = 1 << 20 };
    uintptr_t keys = (uintptr_t)arguments->at[1], count = (uintptr_t)arguments->at[2];
    bool plausible = count && count < MOST_KEYS && keys >= MOST_KEYS;
    return store_call(KIND_STORE_WAIT, plausible ? first_word(arguments->at[1]) : "", real, arguments,
                      caller);
}

/* A Gloo member announces itself under a key that differs from its peers' only in the last part. */
static void record_gloo_prefix(const char *key) {
    char prefix[256];
    const char *slash = strrchr(key, '/');
    size_t length = slash ? (size_t)(slash - key) : 0;
    snprintf(prefix, sizeof prefix, "%.*s", (int)length, key);
    record_fact(KIND_GLOO_PREFIX,
                FIELDS(comm_alias, thread.torch.connecting_gloo, (int64_t)hash_bytes(0, key, length)),
                TEXTS(prefix));
    thread.torch.connecting_gloo = 0;
}

static void *set_key(torch_function *real, struct arguments *arguments, const void *caller) {
    const char *key = first_word(arguments->at[1]);
    if (thread.torch.connecting_gloo)
        record_gloo_prefix(key);
    if (poll_due(hash_text(KIND_STORE_SET, key), 0))
        record_fact(KIND_STORE_SET, FIELDS(key, (int64_t)hash_text(0, key), site_here(caller)), TEXTS(key));
    return torch_call(real, arguments, thread.torch, false);
}

STRING_HOOKS(open_store, "_ZN4c10d8TCPStoreC1E", "RKNS_15TCPStoreOptionsE", open_store)
TORCH_HOOK(wait_for_workers, "_ZN4c10d8TCPStore14waitForWorkersEv", wait_for_workers)
STRING_HOOKS(wait_for_keys, "_ZN4c10d8TCPStore6doWaitEN3c108ArrayRefI", "EE" MILLISECONDS, wait_for_keys)
STRING_HOOKS(set_key, "_ZN4c10d8TCPStore3setERK", "RKSt6vectorIhSaIhEE", set_key)
