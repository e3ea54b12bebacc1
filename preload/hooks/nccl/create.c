#include "preload/hooks/nccl/create.h"

#include "common/secrets.h"
#include "preload/hooks/cuda/device.h"
#include "preload/hooks/cuda/errors.h"
#include "preload/hooks/cuda/gpu.h"
#include "preload/hooks/cuda/markers.h"
#include "preload/hooks/nccl/call.h"
#include "preload/hooks/nccl/log.h"
#include "preload/hooks/shared/gpu_types.h"
#include "preload/hooks/torch/coverage.h"
#include "preload/hooks/torch/groups.h"
#include "preload/interpose/objects.h"
#include "preload/interpose/rebind.h"
#include "preload/observe/sites.h"
#include "preload/observe/variables.h"
#include "preload/record/overflow.h"
#include "preload/record/polls.h"

#include <errno.h>
#include <stdlib.h>

enum { REMEMBERED_IDS = 256 };

/* With NCCL_COMM_ID every id is the same, and only the count of its uses tells communicators apart. */
static struct { _Atomic uint64_t id_and_rank, uses; } fixed_ids[REMEMBERED_IDS] PER_PROCESS;

static void record_library(const void *real, enum library library, const char *version_call) {
    int (*get_version)(int *) = objects_find_beside(real, version_call);
    const char *path = get_version ? objects_path(get_version) : NULL;
    int version = 0;
    if (!path || !poll_changed(hash_text(KIND_LIBRARY, path), true))
        return;
    get_version(&version);
    record_fact(KIND_LIBRARY,
                FIELDS(library, .library = library, .path_hash = (int64_t)secrets_hash(0, path, TEXT_ANY),
                       .version = version),
                TEXTS(path));
    if (library == LIBRARY_NCCL)
        nccl_log_note_release(version);
}

void nccl_describe(struct comm *comm) {
    int saved_errno = errno, rank, size, device;
    int (*get_rank)(void *, int *) = objects_find_beside(comm->library, "ncclCommUserRank");
    int (*get_size)(void *, int *) = objects_find_beside(comm->library, "ncclCommCount");
    int (*get_device)(void *, int *) = objects_find_beside(comm->library, "ncclCommCuDevice");
    void *handle = comm->handle;
    thread.in_nccl = true;
    if (handle && get_rank && get_size && get_device && !get_rank(handle, &rank) &&
        !get_size(handle, &size) && !get_device(handle, &device)) {
        comm->described = true;
        comm->rank = rank;
        comm->size = size;
        comm->device = device;
        gpu_record(device);
        gpu_record_software();
        cuda_driver_find();
        markers_open();
        record_fact(KIND_COMM_STATE,
                    FIELDS(comm_state, .comm = comm->id, .state = COMM_READY, .rank = rank, .size = size,
                           .device = device),
                    NULL);
    }
    thread.in_nccl = false;
    errno = saved_errno;
}

struct comm *nccl_comm_slowly(void *handle, const void *real) {
    struct comm *comm = comm_find(handle);
    if (!comm && handle) {
        comm = comm_create(&(struct comm_fields){.rank = UNKNOWN, .size = UNKNOWN, .device = UNKNOWN}, NULL);
        if (comm) {
            comm->library = real;
            comm_adopt(comm, handle);
        }
    }
    if (comm)
        nccl_describe(comm);
    return comm;
}

static struct comm *begin_creation(struct comm_fields fields, const void *real, const void *caller) {
    int saved_errno = errno;
    thread.in_nccl = true;
    rebind_new_objects();
    cuda_stop_probing();
    variables_record();
    torch_record_coverage();
    if (fields.rank == 0)
        nccl_log_note_leader();
    record_library(real, LIBRARY_NCCL, "ncclGetVersion");
    record_library(NULL, LIBRARY_CUDA, "cuDriverGetVersion");
    if (fields.device == UNKNOWN && !fields.parent)
        fields.device = gpu_current_device();
    if (fields.device != UNKNOWN)
        gpu_record((int)fields.device);
    thread.in_nccl = false;
    fields.group = thread.torch.group;
    fields.site = site_here(caller);
    struct comm *comm = comm_create(&fields, thread.torch.pair);
    if (comm) {
        comm->library = real;
        comm->device = (int)fields.device;
    }
    torch_note_creation(comm, caller);
    errno = saved_errno;
    return comm;
}

static void settle(struct comm *comm, int result) {
    int saved_errno = errno;
    if (comm->device != UNKNOWN)
        gpu_record(comm->device); /* the driver may have been initialised only by this call */
    errno = saved_errno;
    if (nccl_failed(result) && comm->handle) /* the job must still abort it */
        record_fact(KIND_COMM_STATE,
                    FIELDS(comm_state, .comm = comm->id, .state = COMM_FAILED, .rank = UNKNOWN,
                           .size = UNKNOWN, .device = UNKNOWN, .result = result),
                    NULL);
    else if (nccl_failed(result))
        comm_end(comm, COMM_FAILED, result);
    else if (result == 0)
        nccl_describe(comm);
}

/* Inside a group, or when non-blocking, the work and maybe the handle come later. */
static void end_creation(struct comm *comm, void **handle, int result) {
    if (!comm)
        return;
    if (!nccl_failed(result) && *handle)
        comm_adopt(comm, *handle);
    else if (!nccl_failed(result))
        comm_await(comm, handle);
    if (thread.group_depth && !nccl_failed(result)) {
        comm->next_in_group = thread.group_comms;
        thread.group_comms = comm;
    } else {
        settle(comm, result);
    }
}

void nccl_settle_group(int result) {
    comms_collect_handles();
    while (thread.group_comms) {
        struct comm *comm = thread.group_comms;
        thread.group_comms = comm->next_in_group;
        settle(comm, result);
    }
}

static struct comm_fields from_id(const struct unique_id *id, int rank, int size) {
    struct comm_fields fields = {.key = (int64_t)hash_bytes(0, id, sizeof *id),
                                 .origin = ORIGIN_ID,
                                 .rank = rank,
                                 .size = size,
                                 .device = UNKNOWN};
    if (!getenv("NCCL_COMM_ID"))
        return fields;
    uint64_t wanted = hash_mix(fields.key, rank) | 1;
    fields.origin = ORIGIN_FIXED_ID;
    for (size_t i = 0; i < REMEMBERED_IDS; i++) {
        uint64_t held = 0;
        if (atomic_compare_exchange_strong(&fixed_ids[i].id_and_rank, &held, wanted) || held == wanted) {
            fields.key = (int64_t)hash_mix(fields.key, fixed_ids[i].uses++);
            return fields;
        }
    }
    overflow_count(OVERFLOW_FIXED_IDS, REMEMBERED_IDS);
    fields.key = 0;
    return fields;
}

static struct comm *begin_init(unsigned kind, struct comm_fields fields, const void *real,
                               const void *caller) {
    struct comm *comm = begin_creation(fields, real, caller);
    nccl_begin(kind, FIELDS(comm_call, .child = comm ? comm->id : UNKNOWN, .site = site_here(caller)));
    return comm;
}

static int end_init(unsigned kind, struct comm *comm, void **out, int result, const void *real,
                    const void *caller) {
    if (nccl_end(kind, result, real, caller))
        end_creation(comm, out, result);
    return result;
}

GPU_HOOK(ncclGetUniqueId, (struct unique_id * id), (id)) {
    if (!enter_job(FAMILY_NCCL))
        return real(id);
    rebind_new_objects();
    variables_record();
    nccl_begin(KIND_GET_UNIQUE_ID, FIELDS(call, .site = site_here(caller)));
    int result = real(id);
    nccl_end(KIND_GET_UNIQUE_ID, result, real, caller);
    return result;
}

GPU_HOOK(ncclCommInitRank, (void **out, int size, struct unique_id id, int rank), (out, size, id, rank)) {
    if (!out || !enter_job(FAMILY_NCCL))
        return real(out, size, id, rank);
    struct comm *comm = begin_init(KIND_INIT_RANK, from_id(&id, rank, size), real, caller);
    return end_init(KIND_INIT_RANK, comm, out, real(out, size, id, rank), real, caller);
}

GPU_HOOK(ncclCommInitRankConfig, (void **out, int size, struct unique_id id, int rank, void *config),
         (out, size, id, rank, config)) {
    if (!out || !enter_job(FAMILY_NCCL))
        return real(out, size, id, rank, config);
    struct comm *comm = begin_init(KIND_INIT_RANK_CONFIG, from_id(&id, rank, size), real, caller);
    return end_init(KIND_INIT_RANK_CONFIG, comm, out, real(out, size, id, rank, config), real, caller);
}

NEW_GPU_HOOK(ncclCommInitRankScalable,
             (void **out, int size, int rank, int id_count, struct unique_id *ids, void *config),
             (out, size, rank, id_count, ids, config)) {
    if (!out || !ids || id_count < 1 || !enter_job(FAMILY_NCCL))
        return real(out, size, rank, id_count, ids, config);
    struct comm *comm = begin_init(KIND_INIT_SCALABLE, from_id(ids, rank, size), real, caller);
    return end_init(KIND_INIT_SCALABLE, comm, out, real(out, size, rank, id_count, ids, config), real,
                    caller);
}

GPU_HOOK(ncclCommInitAll, (void **out, int count, const int *devices), (out, count, devices)) {
    enum { MAX_DEVICES = 128 };
    static _Atomic uint64_t calls;
    if (!out || count < 1 || count > MAX_DEVICES || !enter_job(FAMILY_NCCL))
        return real(out, count, devices);
    struct comm *comms[MAX_DEVICES];
    struct comm_fields fields = {
        .key = (int64_t)hash_mix(thread.epoch, calls++), .origin = ORIGIN_ALL, .size = count};
    for (int rank = 0; rank < count; rank++) {
        fields.rank = rank;
        fields.device = devices ? devices[rank] : rank;
        comms[rank] = begin_creation(fields, real, caller);
    }
    nccl_begin(KIND_INIT_ALL, FIELDS(comm_call, .site = site_here(caller)));
    int result = real(out, count, devices);
    if (nccl_end(KIND_INIT_ALL, result, real, caller))
        for (int rank = 0; rank < count; rank++)
            end_creation(comms[rank], &out[rank], result);
    return result;
}

/* `salt` tells the child from its parent's other children. With ORIGIN_UNKNOWN there is no child. */
static struct comm *begin_child(unsigned kind, struct comm *parent, struct comm_fields fields, uint64_t salt,
                                const void *real, const void *caller) {
    fields.parent = parent->id;
    fields.key = parent->key ? (int64_t)hash_mix(hash_mix(parent->key, kind), salt) : 0;
    fields.rank = fields.device = UNKNOWN;
    struct comm *child = fields.origin == ORIGIN_UNKNOWN ? NULL : begin_creation(fields, real, caller);
    nccl_begin(kind,
               FIELDS(comm_call, .comm = parent->id, .ordinal = ++parent->calls[counted_call_slot(kind)],
                      .child = child ? child->id : 0, .site = site_here(caller)));
    return child;
}

NEW_GPU_HOOK(ncclCommSplit, (void *handle, int color, int order, void **out, void *config),
             (handle, color, order, out, config)) {
    struct comm *parent = out && enter_job(FAMILY_NCCL) ? nccl_comm(handle, real) : NULL;
    if (!parent)
        return real(handle, color, order, out, config);
    struct comm_fields fields = {.origin = color == NO_COLOR ? ORIGIN_UNKNOWN : ORIGIN_SPLIT,
                                 .size = UNKNOWN,
                                 .color = color,
                                 .order = order};
    uint64_t salt = (uint64_t)parent->calls[counted_call_slot(KIND_SPLIT)] << 32 | (uint32_t)color;
    struct comm *child = begin_child(KIND_SPLIT, parent, fields, salt, real, caller);
    return end_init(KIND_SPLIT, child, out, real(handle, color, order, out, config), real, caller);
}

/* Excluded ranks make no call, so a shrink is known by whom it excludes and by how often that was so. */
static uint64_t shrink_salt(struct comm *parent, const int *excluded, int count) {
    uint64_t set = 1, repeats = 0;
    for (int i = 0; i < count; i++)
        set += hash_mix(1, excluded[i]); /* in any order */
    for (size_t i = 0; i < REMEMBERED_SHRINKS; i++)
        repeats += parent->shrinks[i] == set;
    parent->shrinks[parent->calls[counted_call_slot(KIND_SHRINK)] % REMEMBERED_SHRINKS] = set;
    return hash_mix(set, repeats);
}

NEW_GPU_HOOK(ncclCommShrink, (void *handle, int *excluded, int count, void **out, void *config, int flags),
             (handle, excluded, count, out, config, flags)) {
    struct comm *parent = out && excluded && enter_job(FAMILY_NCCL) ? comm_find(handle) : NULL;
    if (!parent)
        return real(handle, excluded, count, out, config, flags);
    struct comm_fields fields = {.origin = ORIGIN_SHRINK, .size = parent->size - count, .color = flags};
    struct comm *child =
        begin_child(KIND_SHRINK, parent, fields, shrink_salt(parent, excluded, count), real, caller);
    if (child)
        for (int i = 0; i < count; i++)
            record_fact(KIND_EXCLUDED, FIELDS(exclusion, .comm = child->id, .rank = excluded[i]), NULL);
    return end_init(KIND_SHRINK, child, out, real(handle, excluded, count, out, config, flags), real, caller);
}

/* Old ranks know a grown communicator by its parent and new ranks by this id, so the record joins them. */
NEW_GPU_HOOK(ncclCommGetUniqueId, (void *handle, struct unique_id *id), (handle, id)) {
    struct comm *parent = id && enter_job(FAMILY_NCCL) ? nccl_comm(handle, real) : NULL;
    if (!parent)
        return real(handle, id);
    nccl_begin(KIND_COMM_GET_ID, FIELDS(comm_call, .comm = parent->id, .site = site_here(caller)));
    int result = real(handle, id);
    uint64_t key = hash_mix(hash_mix(parent->key, KIND_GROW), parent->calls[counted_call_slot(KIND_GROW)]);
    if (nccl_end(KIND_COMM_GET_ID, result, real, caller) && result == 0)
        record_fact(KIND_COMM_ALIAS,
                    FIELDS(comm_alias, .comm = parent->id, .key = (int64_t)key,
                           .alias = (int64_t)hash_bytes(0, id, sizeof *id)),
                    NULL);
    return result;
}

NEW_GPU_HOOK(ncclCommGrow,
             (void *handle, int size, const struct unique_id *id, int rank, void **out, void *config),
             (handle, size, id, rank, out, config)) {
    if (!out || (!handle && !id) || !enter_job(FAMILY_NCCL))
        return real(handle, size, id, rank, out, config);
    struct comm_fields fields = {.origin = ORIGIN_GROW, .rank = rank, .size = size, .device = UNKNOWN};
    struct comm *parent = nccl_comm(handle, real), *child;
    if (parent) {
        child =
            begin_child(KIND_GROW, parent, fields, parent->calls[counted_call_slot(KIND_GROW)], real, caller);
    } else {
        fields.key = id ? (int64_t)hash_bytes(0, id, sizeof *id) : 0;
        child = begin_init(KIND_GROW, fields, real, caller);
    }
    return end_init(KIND_GROW, child, out, real(handle, size, id, rank, out, config), real, caller);
}
