#include "preload/hooks/torch/coverage.h"

#include "common/hash.h"
#include "preload/hooks/torch/call.h"
#include "preload/interpose/objects.h"
#include "preload/observe/blocked.h"
#include "preload/observe/snapshot.h"

extern const struct torch_target __start_torch_targets[] HIDDEN, __stop_torch_targets[] HIDDEN;

struct torch_scan {
    const char *path; /* of libtorch_cpu, or else of the first library with a target */
    uint64_t found;
    bool has_gpu_library;
    uint64_t (*abi_version)(void);
};

static bool scan_object(void *context, const struct object *object) {
    struct torch_scan *scan = context;
    const char *path = object->info->dlpi_name, *name = basename(path);
    if (!name_begins(name, "libtorch"))
        return false;
    for (const struct torch_target *target = __start_torch_targets; target < __stop_torch_targets; target++)
        if (object_entry(object, target->symbol))
            scan->found |= torch_bit(target->hook);
    if (name_begins(name, "libtorch_cpu") || (scan->found && !scan->path))
        scan->path = path;
    scan->has_gpu_library |= name_begins(name, "libtorch_cuda.") || name_begins(name, "libtorch_hip.");
    scan->abi_version = scan->abi_version ?: object_symbol(object, "aoti_torch_abi_version", NULL);
    return false;
}

/* As NCCL numbers its own: 21600 is 2.16.0. 0 for a release that does not say. */
static int release_of(const struct torch_scan *scan) {
    uint64_t version = scan->abi_version ? scan->abi_version() : 0;
    return (int)((version >> 56) * 10000 + (version >> 48 & 0xff) * 100 + (version >> 40 & 0xff));
}

/* A release need not have both NCCL back ends, but one for GPUs should have either. */
static uint64_t hooks_expected(const struct torch_scan *scan, int release) {
    uint64_t parts[PART_NCCL2 + 1] = {0};
#define X(bit, NAME, part, loss, since, name) parts[PART_##part] |= release >= (since) ? torch_bit(bit) : 0;
    TORCH_HOOKS(X)
#undef X
    uint64_t expected = parts[PART_CORE] | parts[PART_GLOO];
    if (scan->found & parts[PART_NCCL])
        expected |= parts[PART_NCCL];
    if (scan->found & parts[PART_NCCL2] || (scan->has_gpu_library && !(scan->found & parts[PART_NCCL])))
        expected |= parts[PART_NCCL2];
    return expected;
}

void torch_record_coverage(void) {
    static atomic_bool is_recorded PER_PROCESS;
    struct torch_scan scan = {0};
    if (is_recorded || settings.disabled & FAMILY_TORCH)
        return;
    objects_each(scan_object, &scan);
    if (!scan.path || atomic_exchange(&is_recorded, true))
        return;
    int release = release_of(&scan);
    uint64_t missing = hooks_expected(&scan, release) & ~scan.found;
    record_fact(KIND_LIBRARY,
                FIELDS(library, .library = LIBRARY_TORCH, .path_hash = (int64_t)hash_text(0, scan.path),
                       .version = release),
                TEXTS(scan.path));
    record_fact(KIND_TORCH_HOOKS, FIELDS(hooks, .found = (int64_t)scan.found, .missing = (int64_t)missing),
                NULL);
    blocked_watch();
    if (missing)
        snapshot_steadily();
}
