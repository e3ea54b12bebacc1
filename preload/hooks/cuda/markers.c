#include "preload/hooks/cuda/markers.h"

#include "preload/hooks/cuda/streams.h"
#include "preload/hooks/shared/gpu_types.h"
#include "preload/interpose/objects.h"
#include "preload/record/overflow.h"
#include "preload/record/warning.h"

#include <errno.h>
#include <sys/mman.h>

/* A driver's queue holds fewer launches than REMEMBERED_LAUNCHES before it blocks the host. */
enum { SLOTS = 512, REMEMBERED_LAUNCHES = 2048 };
enum phase { CLOSED, OPENING, OPEN, STOPPED };

/* The GPU writes these. */
struct counters {
    _Atomic uint32_t reached, done;
};

/* One thread at a time writes a slot, as one at a time uses its communicator. */
struct slot {
    _Atomic(const struct comm *) owner;
    _Atomic int64_t comm; /* stored last; 0 while the slot changes hands */
    int64_t stream, thread_of_stream;
    _Atomic uint32_t enqueued;
    uint32_t first; /* the counters run on from owner to owner */
    bool in_launch, marked;
    struct slot *next_in_launch;
    uint64_t recorded_hash;
    struct launch {
        int64_t operation, peer, seq, enqueued_ns, flags;
    } launches[REMEMBERED_LAUNCHES];
};

static struct {
    _Atomic int phase;
    void *_Atomic slots, *_Atomic counters;
    uint64_t device_address;
    int (*write)(void *stream, uint64_t address, uint32_t value, unsigned flags);
    int (*is_capturing)(void *stream, int *status);
    int (*stream_context)(void *stream, void **context);
    int (*current_context)(void **context);
    int (*current_device)(int *device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
} markers PER_PROCESS;

static __thread struct slot *next_launch __attribute__((tls_model("initial-exec")));

void markers_stop(const char *call, int error) {
    if (!settings.markers || atomic_exchange(&markers.phase, STOPPED) == STOPPED)
        return;
    record_fact(KIND_MARKERS_STOPPED, FIELDS(marker_stop, .error = error), TEXTS(call));
}

static const char *find_functions(void) {
    const struct {
        const char *name;
        void *place;
    } functions[] = {
        {"cuStreamWriteValue32_v2", &markers.write}, {"cuStreamIsCapturing", &markers.is_capturing},
        {"cuStreamGetCtx", &markers.stream_context}, {"cuCtxGetCurrent", &markers.current_context},
        {"cuCtxGetDevice", &markers.current_device}, {"cuCtxPushCurrent_v2", &markers.push_context},
        {"cuCtxPopCurrent_v2", &markers.pop_context}};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *found = objects_find(functions[i].name);
        if (!found)
            return functions[i].name;
        memcpy(functions[i].place, &found, sizeof found);
    }
    return NULL;
}

/* Returns the call that failed, or NULL. */
static const char *register_counters(int *error) {
    int (*lock)(void *, size_t, unsigned) = objects_find("cuMemHostRegister_v2");
    int (*device_address)(uint64_t *, void *, unsigned) = objects_find("cuMemHostGetDevicePointer_v2");
    size_t bytes = SLOTS * sizeof(struct counters);
    if (!state_table(&markers.slots, SLOTS * sizeof(struct slot)) || !state_table(&markers.counters, bytes))
        return "mmap";
    madvise(markers.counters, bytes,
            MADV_DONTFORK); /* or copy-on-write would give us another page than the GPU's */
    if (lock)
        *error = lock(markers.counters, bytes, REGISTER_PORTABLE | REGISTER_DEVICE_MAP);
    if (!lock || *error)
        return "cuMemHostRegister";
    if (device_address)
        *error = device_address(&markers.device_address, markers.counters, 0);
    if (!device_address || *error)
        return "cuMemHostGetDevicePointer";
    return NULL;
}

void markers_open(void) {
    int phase = CLOSED, error = 0, saved_errno = errno;
    if (!settings.markers || cuda_captures ||
        !atomic_compare_exchange_strong(&markers.phase, &phase, OPENING))
        return;
    void *context = NULL;
    const char *failed = find_functions();
    if (!failed && markers.current_context(&context) == 0 && context)
        failed = register_counters(&error);
    if (failed) {
        markers_stop(failed, error);
        warning_note("no GPU markers: the driver lacks or refused ", failed, 0);
    }
    phase = OPENING;
    atomic_compare_exchange_strong(&markers.phase, &phase, context ? OPEN : CLOSED);
    errno = saved_errno;
}

static struct counters *counters_of(const struct slot *slot) {
    return (struct counters *)markers.counters + (slot - (struct slot *)markers.slots);
}

static bool is_abandoned(const struct slot *slot, const struct comm *owner) {
    int64_t id = slot->comm;
    return id && owner->live_id != id && !slot->in_launch && counters_of(slot)->reached == slot->enqueued;
}

static bool claim(struct slot *slot, const struct comm *comm) {
    const struct comm *owner = slot->owner;
    if (!owner)
        return atomic_compare_exchange_strong(&slot->owner, &owner, comm);
    int64_t id = slot->comm;
    if (!id || !is_abandoned(slot, owner) || !atomic_compare_exchange_strong(&slot->comm, &id, 0))
        return false;
    slot->owner = comm;
    return true;
}

/* NULL if all are taken: such launches go unmarked. */
static struct slot *slot_for(const struct comm *comm, int64_t stream) {
    struct slot *slots = markers.slots;
    int64_t thread_of_stream = stream == STREAM_PER_THREAD ? (int64_t)&thread : 0;
    for (struct slot *slot = slots; slot < slots + SLOTS && slot->owner; slot++)
        if (slot->comm == comm->id && slot->stream == stream && slot->thread_of_stream == thread_of_stream)
            return slot;
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (claim(slot, comm)) {
            slot->stream = stream;
            slot->thread_of_stream = thread_of_stream;
            slot->first = slot->enqueued;
            slot->comm = comm->id;
            return slot;
        }
    overflow_count(OVERFLOW_MARKERS, SLOTS);
    return NULL;
}

static struct launch *launch_at(struct slot *slot, uint32_t number) {
    return &slot->launches[number % REMEMBERED_LAUNCHES];
}

void markers_add(const struct comm *comm, enum operation operation, const struct op_fields *op) {
    if (markers.phase == CLOSED)
        markers_open();
    if (markers.phase != OPEN)
        return;
    struct slot *slot = slot_for(comm, op->stream ?: STREAM_LEGACY);
    if (!slot || slot->in_launch)
        return;
    *launch_at(slot, slot->enqueued + 1) = (struct launch){
        .operation = operation, .peer = op->peer, .seq = op->seq, .flags = MARKER_HAS_NO_DONE};
    slot->in_launch = true;
    slot->next_in_launch = next_launch;
    next_launch = slot;
}

/* A default stream means the current device's, whereas NCCL uses the communicator's. */
static bool can_mark(const struct slot *slot) {
    int device, capture;
    if (slot->stream <= STREAM_PER_THREAD &&
        (markers.current_device(&device) || device != ((const struct comm *)slot->owner)->device))
        return false;
    return markers.is_capturing((void *)slot->stream, &capture) == 0 && capture == CAPTURE_NONE;
}

static bool write_counter(const struct slot *slot, const _Atomic uint32_t *counter, uint32_t value) {
    void *stream = (void *)slot->stream, *context = NULL, *current = NULL;
    uint64_t address = markers.device_address + ((uintptr_t)counter - (uintptr_t)markers.counters);
    if (markers.phase != OPEN)
        return false;
    int saved_errno = errno;
    int error = markers.stream_context(stream, &context) ?: markers.current_context(&current);
    bool pushed = false;
    if (!error && context != current) {
        error = markers.push_context(context);
        pushed = !error;
    }
    if (!error)
        error = markers.write(stream, address, value, 0);
    if (pushed)
        markers.pop_context(&context);
    if (error)
        markers_stop("cuStreamWriteValue32", error);
    errno = saved_errno;
    return !error;
}

void markers_before_launch(void) {
    for (struct slot *slot = next_launch; slot; slot = slot->next_in_launch) {
        uint32_t number = slot->enqueued + 1;
        launch_at(slot, number)->enqueued_ns = clock_ns(CLOCK_MONOTONIC);
        slot->marked = can_mark(slot) && write_counter(slot, &counters_of(slot)->reached, number);
        if (slot->marked)
            slot->enqueued = number;
    }
}

void markers_after_launch(unsigned flags) {
    for (struct slot *slot = next_launch; slot; slot = slot->next_in_launch)
        if (slot->marked &&
            (flags & MARKER_HAS_NO_DONE || write_counter(slot, &counters_of(slot)->done, slot->enqueued)))
            launch_at(slot, slot->enqueued)->flags = flags;
    markers_cancel();
}

void markers_cancel(void) {
    while (next_launch) {
        struct slot *slot = next_launch;
        next_launch = slot->next_in_launch;
        slot->marked = false;
        slot->in_launch = false;
    }
}

/* The counters have 32 bits and wrap, so they are compared by how far they are behind the host. */
static void record_slot(struct slot *slot) {
    int64_t comm = slot->comm;
    uint32_t done = counters_of(slot)->done, reached = counters_of(slot)->reached, enqueued = slot->enqueued;
    uint32_t count = enqueued - slot->first, unreached = enqueued - reached, undone = enqueued - done;
    if (!comm || !count || unreached > count) /* the GPU may be ahead of `enqueued` for an instant */
        return;
    undone = undone > unreached + 1 ? unreached + 1 : undone; /* a stream runs in order */
    undone = undone > count ? count : undone;
    struct launch next = {.operation = UNKNOWN, .peer = UNKNOWN};
    if (undone && undone < REMEMBERED_LAUNCHES)
        next = *launch_at(slot, enqueued - undone + 1);
    struct marker_fields fields = {.comm = comm,
                                   .stream = slot->stream,
                                   .enqueued = count,
                                   .reached = count - unreached,
                                   .done = count - undone,
                                   .operation = next.operation,
                                   .peer = next.peer,
                                   .seq = next.seq,
                                   .enqueued_ns = next.enqueued_ns,
                                   .flags = next.flags};
    const struct comm *owner = slot->owner;
    if (owner->aborting || owner->id != comm)
        return; /* keep what was true before the abort */
    uint64_t hash = hash_bytes(0, &fields, sizeof fields);
    if (hash != slot->recorded_hash && slot->comm == comm)
        record_fact(KIND_MARKER, &fields, sizeof fields, NULL);
    slot->recorded_hash = hash;
}

void markers_record(void) {
    if (markers.phase != OPEN)
        return;
    struct slot *slots = markers.slots;
    for (struct slot *slot = slots; slot < slots + SLOTS && slot->owner; slot++)
        record_slot(slot);
}
