/* PyTorch's TCPStore. Keys are recorded, values never. */
#include "common/hash.h"
#include "common/secrets.h"
#include "preload/hooks/torch/call.h"
#include "preload/hooks/torch/coverage.h"
#include "preload/observe/sites.h"
#include "preload/observe/variables.h"
#include "preload/record/polls.h"

#include <stdio.h>

static void *store_call(unsigned kind, const char *text, torch_function *real, struct arguments *arguments,
                        const void *caller) {
    record_slow_call(kind, FIELDS(call, .site = site_here(caller)), text ? TEXTS(text) : NULL);
    return torch_call(real, arguments, thread.torch, true);
}

static void *open_store(torch_function *real, struct arguments *arguments, const void *caller) {
    variables_record();
    torch_record_coverage();
    return store_call(KIND_STORE_OPEN, first_word(arguments->at[1]), real, arguments, caller);
}

static void *wait_for_workers(torch_function *real, struct arguments *arguments, const void *caller) {
    return store_call(KIND_STORE_WORKERS, NULL, real, arguments, caller);
}

/* The nccl-lazy back end makes a back end for each pair that sends. Only the key of its id tells which pair
 * that is: ".../GROUP/p2p-A-B-ATTEMPT/...". */
static void record_pair(const char *key) {
    const char *pair = NULL;
    for (const char *at = strstr(key, "/p2p-"); at; at = strstr(at + 1, "/p2p-"))
        pair = at;
    const char *group = pair ? memrchr(key, '/', pair - key) : NULL;
    char low[12], high[12], name[128], ranks[24];
    if (!group || sscanf(pair, "/p2p-%11[0-9]-%11[0-9]", low, high) != 2)
        return;
    snprintf(name, sizeof name, "%.*s", (int)(pair - group - 1), group + 1);
    snprintf(ranks, sizeof ranks, "%s:%s", low, high);
    record_fact(KIND_GROUP_PAIR, FIELDS(group_call, .group = thread.torch.group), TEXTS(name, ranks));
}

/* (this, the keys' address, their count, timeout). An ArrayRef has a documented pointer and length, but
 * their order is checked all the same. */
static void *wait_for_keys(torch_function *real, struct arguments *arguments, const void *caller) {
    enum { MOST_KEYS = 1 << 20 };
    uintptr_t keys = (uintptr_t)arguments->at[1], count = (uintptr_t)arguments->at[2];
    bool plausible = count && count < MOST_KEYS && keys >= MOST_KEYS;
    const char *key = plausible ? first_word(arguments->at[1]) : "";
    if (thread.torch.awaits_id)
        record_pair(key);
    return store_call(KIND_STORE_WAIT, key, real, arguments, caller);
}

/* (this, key, how many must come, timeout) */
static void *wait_for_all(torch_function *real, struct arguments *arguments, const void *caller) {
    return store_call(KIND_STORE_WAIT, first_word(arguments->at[1]), real, arguments, caller);
}

/* A Gloo member announces itself under a key that differs from its peers' only in the last part. */
static void record_gloo_prefix(const char *key) {
    char prefix[256];
    const char *slash = strrchr(key, '/');
    size_t length = slash ? (size_t)(slash - key) : 0;
    snprintf(prefix, sizeof prefix, "%.*s", (int)length, key);
    uint64_t hash =
        secrets_are_in(prefix, TEXT_ANY) ? secrets_hash(0, prefix, TEXT_ANY) : hash_bytes(0, key, length);
    record_fact(KIND_GLOO_PREFIX,
                FIELDS(comm_alias, .comm = thread.torch.connecting_comm, .key = (int64_t)hash),
                TEXTS(prefix));
    thread.torch.connecting_comm = 0;
}

static void *set_key(torch_function *real, struct arguments *arguments, const void *caller) {
    const char *key = first_word(arguments->at[1]);
    if (thread.torch.connecting_comm)
        record_gloo_prefix(key);
    if (poll_due(hash_text(KIND_STORE_SET, key), 0))
        record_fact(
            KIND_STORE_SET,
            FIELDS(key, .key_hash = (int64_t)secrets_hash(0, key, TEXT_ANY), .site = site_here(caller)),
            TEXTS(key));
    return torch_call(real, arguments, thread.torch, false);
}

STRING_HOOKS(STORE_OPEN, open_store, "_ZN4c10d8TCPStoreC1E", "RKNS_15TCPStoreOptionsE", open_store)
TORCH_HOOK(STORE_WORKERS, wait_for_workers, "_ZN4c10d8TCPStore14waitForWorkersEv", wait_for_workers)
STRING_HOOKS(STORE_WAIT, wait_for_keys, "_ZN4c10d8TCPStore6doWaitEN3c108ArrayRefI", "EE" MILLISECONDS,
             wait_for_keys)
TORCH_HOOK(STORE_BARRIER, wait_for_all, "_ZN4c10d8TCPStore7barrierERK" NEW_STRING "lRK" MILLISECONDS,
           wait_for_all)
STRING_HOOKS(STORE_SET, set_key, "_ZN4c10d8TCPStore3setERK", "RKSt6vectorIhSaIhEE", set_key)
