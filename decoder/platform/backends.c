#include "decoder/platform/backends.h"

#include "common/torch_hooks.h"

const struct backend backends[BACKEND_COUNT] = {
    {.library = LIBRARY_NCCL,
     .name = "NCCL",
     .interface_variable = "NCCL_SOCKET_IFNAME",
     .asker = ASKER_NCCL,
     .uses_gpu = true,
     .has_digests = true,
     .teardown_needs_peers = true,
     .takes_interface_prefixes = true},
    {.library = LIBRARY_GLOO,
     .name = "Gloo",
     .interface_variable = "GLOO_SOCKET_IFNAME",
     .asker = ASKER_TORCH,
     .binds_to_host_name = true,
     .allows_longer_receive = true,
     .has_own_barrier = true,
     .receive_any_hook = UINT64_C(1) << TORCH_GLOO_RECV_ANY,
     .enqueue_hook = UINT64_C(1) << TORCH_GLOO_ENQUEUE,
     .failure_hook = UINT64_C(1) << TORCH_GLOO_FAIL,
     .prefix_kind = KIND_GLOO_PREFIX,
     .losses_hiding_waits = LOSS_GLOO_KINDS | LOSS_GLOO_PAIRS | LOSS_GLOO_WAITS},
};

const struct backend *backend_of_kind(unsigned kind) {
    for (size_t i = 0; i < BACKEND_COUNT; i++)
        if (backends[i].library == kind_info(kind)->library)
            return &backends[i];
    return NULL;
}

const struct backend *backend_of_origin(enum origin origin) {
    return backend_of_kind(origin == ORIGIN_GLOO ? KIND_GLOO_CONNECT : KIND_INIT_RANK);
}
