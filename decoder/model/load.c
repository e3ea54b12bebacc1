/* Turns one process's records into a `struct process`. */
#include "common/writer.h"
#include "decoder/model/groups.h"
#include "decoder/model/loader.h"

#include <sys/wait.h>

enum { MAX_SITE_ID = 65535 };

static int64_t sane_time(int64_t ns) {
    return least(greatest(ns, 0), NEVER / 2);
}

static void note_site(struct loader *loader, const struct record *record) {
    int64_t id = record->fields[0];
    if (id < 1 || id > MAX_SITE_ID || table_number(&loader->known_sites, id))
        return;
    table_set(&loader->known_sites, id, true);
    arrput(loader->sites, id);
    arrput(loader->sites, record->field_count - 1);
    for (unsigned i = 1; i < record->field_count; i++)
        arrput(loader->sites, record->fields[i]);
}

/* Only at the end, since a thread may use a frame that another has yet to record. */
static void resolve_sites(struct loader *loader) {
    struct process *process = loader->process;
    for (ptrdiff_t at = 0; at < arrlen(loader->sites);) {
        const struct frame *frames[MAX_RECORD_FIELDS];
        size_t count = 0;
        int64_t id = loader->sites[at++];
        for (int64_t left = loader->sites[at++]; left; left--)
            count += (frames[count] = table_pointer(&loader->frames, loader->sites[at++])) != NULL;
        while (arrlen(process->sites) <= id)
            arrput(process->sites, NULL);
        process->sites[id] = stacks_add(loader->store->stacks, &loader->store->memo, frames, count);
    }
}

static void free_snapshot(struct snapshot *snapshot) {
    arrfree(snapshot->threads);
    arrfree(snapshot->children);
    snapshot->ns = 0;
}

static void note_snapshot(struct loader *loader, const struct record *record) {
    struct process *process = loader->process;
    struct snapshot *growing = &loader->growing_snapshot;
    if (record->kind == KIND_SNAPSHOT) {
        free_snapshot(growing);
        growing->ns = loader->now;
    } else if (record->kind == KIND_SNAPSHOT_END) {
        free_snapshot(&process->earlier_snapshot);
        process->earlier_snapshot = process->snapshot;
        process->snapshot = *growing;
        *growing = (struct snapshot){0};
    } else {
        struct sample sample = {.thread = *(const struct thread_fields *)record->fields,
                                .name = pool_text(&loader->store->pool, record_text(record, 0)),
                                .file = pool_text(&loader->store->pool, record_text(record, 1))};
        if (record->kind == KIND_THREAD)
            arrput(growing->threads, sample);
        else
            arrput(growing->children, sample);
    }
}

static void select_thread(struct loader *loader, int32_t id) {
    loader->thread = table_pointer(&loader->threads_by_id, id);
    if (!loader->thread) {
        loader->thread = NEW(struct thread, id);
        table_point(&loader->threads_by_id, id, loader->thread);
        arrput(loader->threads, loader->thread);
    }
}

/* The model holds these in its own form. */
static bool is_modelled(unsigned kind) {
    return kind_info(kind)->traits & OPERATION || kind == KIND_COMM || kind == KIND_COMM_STATE ||
           kind == KIND_COMM_HASH || kind == KIND_COMM_GROUP || kind == KIND_GROUP_PAIR ||
           (kind >= KIND_TORCH_GROUP && kind <= KIND_GROUP_PURPOSE);
}

/* These open no call and are no facts, so they skip most of loader_note. */
static void note_stream_record(struct loader *loader, const struct record *record) {
    struct thread *thread = loader->thread;
    loader->traits = 0;
    loader->process->used_gpu = true;
    if (record->depth == thread->depth)
        thread->last_ns = greatest(thread->last_ns, loader->now);
    else
        waits_note(loader, record);
    work_note(loader, record);
    if (loader->process->pace.is_blocked)
        pace_note(loader, record, NULL);
}

void loader_note(void *context, const struct record *record) {
    struct loader *loader = context;
    struct process *process = loader->process;
    unsigned kind = record->kind;
    if (kind == KIND_GAP)
        return waits_forget(loader);
    loader->now = sane_time(record->time_ns);
    process->last_seen_ns = greatest(process->last_seen_ns, loader->now);
    if (!loader->thread || loader->thread->id != record->thread)
        select_thread(loader, record->thread);
    if (kind >= KIND_STREAM_CREATE && kind <= KIND_STREAM_QUERY) /* most records */
        return note_stream_record(loader, record);
    const struct kind_info *info = kind_info(kind);
    loader->traits = info->traits;
    if (info->traits & OPERATION || kind == KIND_COMM || kind == KIND_TORCH_GROUP ||
        kind == KIND_GRAPH_LAUNCH)
        process->last_progress_ns = greatest(process->last_progress_ns, loader->now);
    process->used_gpu |= kind >= KIND_SET_DEVICE && kind <= KIND_GRAPH_LAUNCH;
    struct call *call = waits_note(loader, record);
    members_note(loader, record, call);
    pace_note(loader, record, call);
    if (kind == KIND_FRAME) {
        const struct frame *frame = stacks_add_frame(loader->store->stacks, &loader->store->memo, record);
        table_point(&loader->frames, record->fields[0], frame);
        process->has_python |= frame->language == LANGUAGE_PYTHON;
    } else if (kind == KIND_SITE) {
        note_site(loader, record);
    } else if (kind == KIND_TORCH_HOOKS) {
        process->missing_hooks = ((const struct hooks_fields *)record->fields)->missing;
    } else if (kind >= KIND_SNAPSHOT && kind <= KIND_SNAPSHOT_END) {
        note_snapshot(loader, record);
    } else if (info->quota && !is_modelled(kind)) {
        facts_note(&loader->facts, &loader->store->pool, record, loader->now);
    }
}

static void free_loader(struct loader *loader) {
    struct table *tables[] = {&loader->threads_by_id, &loader->streams_by_handle,
                              &loader->members,       &loader->backends,
                              &loader->frames,        &loader->events,
                              &loader->works,         &loader->stretches,
                              &loader->known_sites,   &loader->strange_events,
                              &loader->poll_places};
    for (size_t i = 0; i < COUNT(tables); i++)
        table_free(tables[i]);
    FOR (thread, loader->threads) {
        arrfree(thread->grouped);
        arrfree(thread->captured);
        arrfree(thread->busy_members);
        release(thread);
    }
    FOR (stream, loader->streams)
        release(stream);
    free_snapshot(&loader->growing_snapshot);
    arrfree(loader->unvisited);
    arrfree(loader->threads);
    arrfree(loader->streams);
    arrfree(loader->sites);
    arrfree(loader->polls);
    release(loader);
}

static bool is_programs_own(const struct process *process, const struct thread_fields *thread) {
    bool found = thread->python_site || thread->tid == process->identity.pid;
    FOR (member, process->members)
        found |= member->issuer == thread->tid;
    EACH (wait, process->waits)
        found |= wait->thread == thread->tid;
    return found;
}

/* The earlier snapshot only serves to tell whether the program's own threads have moved. Without records,
 * as after `attach`, any thread may be one. */
static void thin_earlier_snapshot(struct process *process) {
    struct sample *samples = process->earlier_snapshot.threads;
    size_t kept = 0;
    if (!samples || process_fact(process, KIND_ATTACHED))
        return;
    EACH (sample, samples) {
        const struct sample *now = snapshot_thread(&process->snapshot, (int32_t)sample->thread.tid);
        if (now && is_programs_own(process, &now->thread))
            samples[kept++] = *sample;
    }
    arrsetlen(process->earlier_snapshot.threads, kept);
}

static void trim(struct process *process) {
    TRIM(process->ops);
    TRIM(process->nodes);
    TRIM(process->waits);
    TRIM(process->sites);
    TRIM(process->pace.stretches);
    TRIM(process->snapshot.threads);
    TRIM(process->earlier_snapshot.threads);
}

struct loader *loader_open(const struct source *source, struct store *store) {
    char id[100];
    identity_name(&source->identity, id, sizeof id);
    int64_t started = sane_time(source->started.monotonic_ns);
    uint64_t stall_ms = source->identity.stall_ms;
    struct process *process =
        NEW(struct process, format("%s", id), source, source->identity, .started_ns = started,
            .last_seen_ns = started, .last_progress_ns = started, .frozen_ns = NEVER,
            .stall_ns = stall_ms < NEVER / 8 / MILLISECOND ? (int64_t)stall_ms * MILLISECOND : NEVER / 8,
            .store_opened_ns = NEVER);
    arrput(process->nodes, ((struct node){.closed = true}));
    return NEW(struct loader, process, store);
}

size_t loader_operations(const struct loader *loader) {
    return arrlenu(loader->process->ops);
}

bool loader_saw_all_pending(const struct loader *loader) {
    const struct process *process = loader->process;
    if (loader->strange_events.count)
        return false;
    EACH (wait, process->waits)
        if (wait->kind == WAIT_WORK && process->nodes[wait->node].closed)
            return false;
    FOR (thread, loader->threads)
        for (const struct call *call = thread->calls; call < thread->calls + thread->depth; call++)
            if (call->waits && call->wait.kind == WAIT_WORK && process->nodes[call->wait.node].closed)
                return false;
    EACH (op, process->ops)
        if (op->pace.is_timed)
            return op->state == OP_FINISHED;
    return false;
}

void loader_discard(struct loader *loader) {
    struct process *process = loader->process;
    arrfree(process->ops);
    arrfree(process->nodes);
    release(facts_pack(&loader->facts));
    free_snapshot(&process->snapshot);
    free_snapshot(&process->earlier_snapshot);
    FOR (member, process->members)
        arrfree(member->collectives.ops);
    free_loader(loader);
    release(process);
}

void loader_move(struct loader *loader, struct store *store) {
    loader->store = store;
}

struct process *loader_close(struct loader *loader, struct reading reading) {
    struct process *process = loader->process;
    process->reading = reading;
    process->last_seen_ns =
        greatest(process->last_seen_ns, sane_time(process->reading.pulse.at.monotonic_ns));
    resolve_sites(loader);
    process->facts = facts_pack(&loader->facts);
    waits_conclude(loader);
    free_loader(loader);
    groups_conclude(process);

    if (process->earlier_snapshot.ns < process->last_progress_ns)
        free_snapshot(&process->earlier_snapshot);
    if (process->snapshot.ns < process->last_progress_ns)
        free_snapshot(&process->snapshot);
    thin_earlier_snapshot(process);
    trim(process);
    if (arrlen(process->backends)) /* the call that opened the store may be older than what was read */
        process->store_opened_ns = least(process->store_opened_ns, process->backends[0]->created_ns);
    const struct fact *exit = process_fact(process, KIND_EXIT);
    if (exit) {
        process->end.known = true;
        process->end.status = W_EXITCODE((int)(FACT(exit, exit)->status & 0xff), 0);
    }
    return process;
}
