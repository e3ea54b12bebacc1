#include "decoder/import/flight/replay.h"

#include "common/clock.h"
#include "common/hash.h"
#include "decoder/trace/write/synthetic_trace.h"

#include <stdio.h>

/* A dump does not say on which streams operations ran. Those that are pending share one, since NCCL needs
 * ranks to launch in one order; each communicator has another for those that finished. */
enum { HOST_THREAD = 1, PENDING_STREAM = 16, MOST_POLLS = 16 };

/* A group's collectives, or its sends and receives with one peer. */
struct channel {
    int64_t comm;      /* 0 if the process or the peer is no member */
    int peer;          /* as a rank of `comm` */
    int64_t counts[3]; /* of collectives, sends and receives */
    bool has_finished_later;
};

struct replay {
    const struct flight_job *job;
    struct flight_dump *dump;
    struct synthetic_trace trace;
    struct table channels, sites; /* by group and peer; by the address of a stack */
    int64_t events, *polled_events;
    int32_t last_thread;
};

static struct instant instant_at(const struct flight_job *job, int64_t ns) {
    return (struct instant){.monotonic_ns = ns - job->origin_ns, .realtime_ns = ns};
}

static void set_time(struct replay *replay, int64_t ns) {
    replay->trace.now_ns = ns - replay->job->origin_ns;
}

static void add_backend(struct replay *replay, const struct flight_group *group, int index, int64_t size) {
    int64_t id = (int64_t)group->id;
    synthetic_add(&replay->trace, KIND_TORCH_GROUP,
                  FIELDS(group, id, group->is_gloo ? LIBRARY_GLOO : LIBRARY_NCCL, index, size), NULL);
    synthetic_add(&replay->trace, KIND_GROUP_NAME, FIELDS(group_call, id), TEXTS(group->name));
    synthetic_add(&replay->trace, KIND_GROUP_PURPOSE, FIELDS(group_call, id), TEXTS(group->purpose));
}

/* A peer gets a communicator of two. Keys recur from run to run, as their origins say. */
static void add_comm(struct replay *replay, const struct flight_group *group, struct channel *channel,
                     int index, int peer) {
    int size = (int)arrlen(group->ranks);
    char pair[32] = "";
    channel->comm = (int64_t)replay->channels.count;
    if (peer != UNKNOWN) {
        snprintf(pair, sizeof pair, "%d:%d", (int)min64(index, peer), (int)max64(index, peer));
        channel->peer = peer > index;
        index = !channel->peer;
        size = 2;
    }
    uint64_t members = hash_bytes(group->id, group->ranks, arrlenu(group->ranks) * sizeof(int));
    synthetic_add(&replay->trace, KIND_COMM,
                  FIELDS(comm, .comm = channel->comm, .key = (int64_t)hash_text(members, pair),
                         .origin = group->is_gloo ? ORIGIN_GLOO : ORIGIN_FIXED_ID, .rank = index,
                         .size = size, .group = group->id, .device = UNKNOWN),
                  TEXTS(pair));
    synthetic_add(&replay->trace, KIND_COMM_STATE,
                  FIELDS(comm_state, .comm = channel->comm, .state = COMM_READY, .rank = index, .size = size,
                         .device = UNKNOWN),
                  NULL);
}

/* NULL for a peer that is not another member. */
static struct channel *channel_to(struct replay *replay, const struct flight_group *group, int peer) {
    uint64_t key = hash_mix(group->id, peer);
    struct channel *channel = table_pointer(&replay->channels, key);
    if (!channel) {
        channel = NEW(struct channel, .peer = peer);
        table_point(&replay->channels, key, channel);
        int index = flight_group_index(group, replay->dump->rank);
        bool is_member = index != UNKNOWN && peer != index && peer >= UNKNOWN && peer < arrlen(group->ranks);
        if (is_member && peer != UNKNOWN && group->lacks_pairs)
            channel->comm = channel_to(replay, group, UNKNOWN)->comm;
        else if (is_member)
            add_comm(replay, group, channel, index, peer);
    }
    return channel->comm ? channel : NULL;
}

static struct channel *channel_of(struct replay *replay, const struct flight_entry *entry) {
    bool lacks_peer = is_pairwise(entry->operation) && entry->peer == UNKNOWN;
    return lacks_peer ? NULL : channel_to(replay, entry->group, entry->peer);
}

/* The default group comes first, since it gives the global rank. A dump lists it only once it was used. */
static void add_groups(struct replay *replay) {
    const struct flight_group *usual = NULL;
    FOR_EACH (group, replay->dump->groups)
        if (!usual && equal(group->purpose, "default_pg") &&
            flight_group_index(group, replay->dump->rank) != UNKNOWN)
            usual = group;
    add_backend(replay,
                usual ?: &(struct flight_group){.id = hash_text(0, ""), .name = "", .purpose = "default_pg"},
                replay->dump->rank, usual ? arrlen(usual->ranks) : replay->job->size);
    FOR_EACH (group, replay->dump->groups) {
        int index = flight_group_index(group, replay->dump->rank);
        if (group != usual && index != UNKNOWN)
            add_backend(replay, group, index, arrlen(group->ranks));
        channel_to(replay, group, UNKNOWN);
    }
}

/* PyTorch loses sight of some operations. One that a later one has passed is not pending. */
static void settle_passed(struct replay *replay) {
    for (ptrdiff_t i = arrlen(replay->dump->entries); i--;) {
        struct flight_entry *entry = &replay->dump->entries[i];
        struct channel *channel = channel_of(replay, entry);
        if (!channel || entry->group->is_gloo) /* its workers finish in any order */
            continue;
        if (channel->has_finished_later && !entry->finished_ns)
            entry->finished_ns = entry->created_ns;
        channel->has_finished_later |= entry->finished_ns && !entry->is_unobserved;
    }
}

static int64_t site_of(struct replay *replay, const struct flight_frame *stack) {
    int64_t site = (int64_t)table_number(&replay->sites, (uintptr_t)stack);
    if (site)
        return site;
    int64_t *frames = NULL;
    FOR_EACH_PTR (frame, stack)
        arrput(frames, synthetic_frame(&replay->trace, LANGUAGE_PYTHON, frame->file, frame->function,
                                       frame->line, ""));
    site = synthetic_site(&replay->trace, frames);
    table_set(&replay->sites, (uintptr_t)stack, site);
    arrfree(frames);
    return site;
}

/* Returns its stream, or 0 if it is left out. Where PyTorch's numbers do not pair operations and the early
 * ones are gone, only those that are pending can be paired, and not safely enough to compare their sizes. */
static int64_t add_op(struct replay *replay, const struct flight_entry *entry) {
    struct channel *channel = channel_of(replay, entry);
    bool is_counted = is_pairwise(entry->operation) || entry->group->drifts;
    bool is_renumbered = is_counted && !replay->job->is_whole;
    if (!channel || (is_renumbered && entry->finished_ns))
        return 0;
    if (!entry->finished_ns)
        replay->dump->flags |=
            (is_renumbered ? FLIGHT_RENUMBERED : 0) | (entry->is_of_unknown_kind ? FLIGHT_UNKNOWN_KIND : 0);
    int64_t *count = &channel->counts[is_pairwise(entry->operation) ? entry->operation - OP_SEND + 1 : 0];
    struct op_fields op = {.comm = channel->comm,
                           .peer = channel->peer,
                           .seq = is_counted ? ++*count : entry->seq,
                           .count = is_renumbered ? UNKNOWN : entry->count,
                           .type = is_renumbered ? UNKNOWN : entry->type,
                           .reduction = UNKNOWN,
                           .stream = PENDING_STREAM + (entry->finished_ns ? channel->comm : 0),
                           .site = site_of(replay, entry->stack),
                           .flags = entry->is_barrier ? OP_IS_BARRIER : 0};
    unsigned kind = (entry->group->is_gloo ? KIND_GLOO_OP : KIND_NCCL_OP) + entry->operation;
    synthetic_add(&replay->trace, kind, &op, sizeof op, NULL);
    if (!entry->group->is_gloo || entry->finished_ns)
        synthetic_add(&replay->trace, KIND_RETURN, FIELDS(result, 0), NULL);
    return op.stream;
}

/* Records an event after the operation and polls it, as PyTorch's watchdog does. */
static void add_query(struct replay *replay, const struct flight_entry *entry, int64_t stream) {
    int64_t event = ++replay->events;
    synthetic_add(&replay->trace, KIND_EVENT_RECORD, FIELDS(event, event, stream), NULL);
    if (!entry->finished_ns && arrlen(replay->polled_events) == MOST_POLLS)
        return; /* it waits behind those on the same stream, and tells nothing new */
    if (!entry->finished_ns)
        arrput(replay->polled_events, event);
    set_time(replay, entry->finished_ns ?: entry->created_ns);
    synthetic_add(&replay->trace, KIND_EVENT_QUERY,
                  FIELDS(query, event, 0, entry->finished_ns ? 0 : CUDA_NOT_READY), NULL);
}

/* Adds the entries of one launch, and returns how many. A Gloo operation that is pending stays an open call,
 * on a thread of its own. */
static ptrdiff_t add_launch(struct replay *replay, const struct flight_entry *first) {
    const struct flight_entry *last = first;
    while (last->joins_next)
        last++;
    bool is_open = first->group->is_gloo && !first->finished_ns;
    replay->trace.thread = is_open ? ++replay->last_thread : HOST_THREAD;
    set_time(replay, first->created_ns);
    if (last > first)
        synthetic_add(&replay->trace, KIND_GROUP_START, FIELDS(call, 0), NULL);
    int64_t *streams = allocate(last - first + 1, sizeof *streams);
    for (const struct flight_entry *entry = first; entry <= last; entry++)
        streams[entry - first] = add_op(replay, entry);
    if (last > first) {
        synthetic_add(&replay->trace, KIND_GROUP_END, FIELDS(call, 0), NULL);
        synthetic_add(&replay->trace, KIND_RETURN, FIELDS(result, 0), NULL);
    }
    for (const struct flight_entry *entry = first; entry <= last; entry++)
        if (streams[entry - first] && !entry->group->is_gloo && !entry->is_unobserved)
            add_query(replay, entry, streams[entry - first]);
    release(streams);
    return last - first + 1;
}

/* The file's name stands in for the host, and there is no pid. */
static struct identity identity_of(const struct flight_job *job, const struct flight_dump *dump) {
    struct identity identity = {.id = hash_mix(hash_mix(KIND_FLIGHT_DUMP, dump->rank), dump->last_ns),
                                .parent_pid = UNKNOWN,
                                .stall_ms = job->stall_ms};
    snprintf(identity.boot_id, sizeof identity.boot_id, "dump of rank %d", dump->rank);
    snprintf(identity.host, sizeof identity.host, "%s", base_name(dump->path));
    return identity;
}

struct trace_file flight_replay(const struct flight_job *job, struct flight_dump *dump, int64_t end_ns) {
    struct replay replay = {
        .job = job, .dump = dump, .trace.thread = HOST_THREAD, .last_thread = HOST_THREAD};
    struct identity identity = identity_of(job, dump);
    int64_t start_ns = arrlen(dump->entries) ? dump->entries->created_ns : end_ns;
    trace_builder_start(&replay.trace.builder, &identity, instant_at(job, start_ns));
    set_time(&replay, start_ns);
    if (dump->nccl_version)
        synthetic_add(&replay.trace, KIND_LIBRARY, FIELDS(library, LIBRARY_NCCL, 0, dump->nccl_version),
                      NULL);
    add_groups(&replay);
    settle_passed(&replay);
    for (ptrdiff_t i = 0; i < arrlen(dump->entries);)
        i += add_launch(&replay, &dump->entries[i]);
    replay.trace.thread = HOST_THREAD;
    set_time(&replay, end_ns);
    FOR_EACH (event, replay.polled_events)
        synthetic_add(&replay.trace, KIND_EVENT_QUERY, FIELDS(query, event, 0, CUDA_NOT_READY), NULL);
    synthetic_add(&replay.trace, KIND_FLIGHT_DUMP, FIELDS(flight_dump, dump->flags, arrlen(dump->entries)),
                  TEXTS(dump->path));
    for (size_t i = 0; replay.channels.slots && i <= replay.channels.mask; i++)
        release(replay.channels.slots[i].pointer);
    table_free(&replay.channels);
    table_free(&replay.sites);
    arrfree(replay.polled_events);
    return synthetic_finish(&replay.trace, instant_at(job, end_ns), dump->path);
}
