/* Turns one process's records into a `struct process`. */
#include "common/hash.h"
#include "common/writer.h"
#include "decoder/model/loader.h"

#include <sys/wait.h>

enum { MAX_SITE_ID = 65535 };

static int64_t sane_time(int64_t ns) {
    return least(greatest(ns, 0), NEVER / 2);
}

static size_t named_fields(const struct kind_info *info) {
    size_t count = 1;
    for (const char *at = info->field_names; *at; at++)
        count += *at == ',';
    return count;
}

static void keep_fact(struct loader *loader, const struct record *record) {
    const struct kind_info *info = kind_info(record->kind);
    int64_t key = (int64_t)hash_bytes(record->kind, record->fields, info->key_fields * sizeof(int64_t));
    if (hmgeti(loader->facts, key) < 0) {
        hmput(loader->facts, key, arrlenu(loader->process->facts));
        arrput(loader->process->facts, ((struct fact){.first_ns = loader->now}));
    }
    struct fact *fact = &loader->process->facts[hmget(loader->facts, key)];
    size_t field_count = greatest(record->field_count, (int64_t)named_fields(info));
    int64_t *fields = allocate(1, field_count * sizeof *fields + record->text_bytes);
    memcpy(fields, record->fields, record->field_count * sizeof *fields);
    if (record->text_bytes)
        memcpy(fields + field_count, record->text, record->text_bytes);
    release((void *)fact->record.fields);
    fact->record = *record;
    fact->record.time_ns = loader->now;
    fact->record.fields = fields;
    fact->record.text = (const char *)(fields + field_count);
}

static void note_site(struct loader *loader, const struct record *record) {
    int64_t id = record->fields[0], *frame_ids = NULL;
    if (id < 1 || id > MAX_SITE_ID || hmgeti(loader->sites, id) >= 0)
        return;
    for (unsigned i = 1; i < record->field_count; i++)
        arrput(frame_ids, record->fields[i]);
    hmput(loader->sites, id, frame_ids);
}

/* Only at the end, since a thread may use a frame that another has yet to record. */
static void resolve_sites(struct loader *loader) {
    struct process *process = loader->process;
    EACH_ENTRY (site, loader->sites) {
        const struct frame *frames[MAX_RECORD_FIELDS];
        size_t count = 0;
        FOR (id, site->value)
            count += (frames[count] = hmget(loader->frames, id)) != NULL;
        while (arrlen(process->sites) <= site->key)
            arrput(process->sites, NULL);
        process->sites[site->key] = stacks_add(loader->stacks, frames, count);
        arrfree(site->value);
    }
}

static void free_samples(struct sample **samples) {
    EACH (sample, *samples) {
        release((void *)sample->name);
        release((void *)sample->file);
    }
    arrfree(*samples);
}

static void free_snapshot(struct snapshot *snapshot) {
    free_samples(&snapshot->threads);
    free_samples(&snapshot->children);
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
                                .name = format("%s", record_text(record, 0)),
                                .file = format("%s", record_text(record, 1))};
        if (record->kind == KIND_THREAD)
            arrput(growing->threads, sample);
        else
            arrput(growing->children, sample);
    }
}

static void select_thread(struct loader *loader, int32_t id) {
    if (loader->thread && loader->thread->id == id)
        return;
    loader->thread = hmget(loader->threads, (int64_t){id});
    if (!loader->thread) {
        loader->thread = NEW(struct thread, id);
        hmput(loader->threads, (int64_t){id}, loader->thread);
    }
}

/* The model holds these in its own form. */
static bool is_modelled(unsigned kind) {
    return kind_info(kind)->traits & OPERATION || kind == KIND_COMM || kind == KIND_COMM_STATE ||
           kind == KIND_COMM_HASH || kind == KIND_STREAM_CREATE ||
           (kind >= KIND_TORCH_GROUP && kind <= KIND_GROUP_PURPOSE);
}

void loader_note(void *context, const struct record *record) {
    struct loader *loader = context;
    struct process *process = loader->process;
    unsigned kind = record->kind;
    if (kind == KIND_GAP)
        return waits_forget(loader);
    loader->now = sane_time(record->time_ns);
    process->last_seen_ns = greatest(process->last_seen_ns, loader->now);
    if (kind_info(kind)->traits & OPERATION || kind == KIND_COMM || kind == KIND_TORCH_GROUP ||
        kind == KIND_GRAPH_LAUNCH)
        process->last_progress_ns = greatest(process->last_progress_ns, loader->now);
    process->used_gpu |= kind >= KIND_SET_DEVICE && kind <= KIND_GRAPH_LAUNCH;
    select_thread(loader, record->thread);
    struct call *call = waits_note(loader, record);
    members_note(loader, record, call);
    work_note(loader, record);
    pace_note(loader, record, call);
    if (kind == KIND_FRAME) {
        const struct frame *frame = stacks_add_frame(loader->stacks, record);
        hmput(loader->frames, record->fields[0], frame);
        process->has_python |= frame->language == LANGUAGE_PYTHON;
    } else if (kind == KIND_SITE) {
        note_site(loader, record);
    } else if (kind >= KIND_SNAPSHOT && kind <= KIND_SNAPSHOT_END) {
        note_snapshot(loader, record);
    } else if (kind_info(kind)->quota && !is_modelled(kind)) {
        keep_fact(loader, record);
    }
}

static void free_loader(struct loader *loader) {
    EACH_ENTRY (entry, loader->threads) {
        arrfree(entry->value->grouped);
        arrfree(entry->value->busy_members);
        release(entry->value);
    }
    EACH_ENTRY (entry, loader->streams)
        release(entry->value);
    free_snapshot(&loader->growing_snapshot);
    arrfree(loader->unvisited);
    hmfree(loader->threads);
    hmfree(loader->members);
    hmfree(loader->backends);
    hmfree(loader->streams);
    hmfree(loader->events);
    hmfree(loader->works);
    hmfree(loader->polls);
    hmfree(loader->facts);
    hmfree(loader->frames);
    hmfree(loader->sites);
}

struct loader *loader_open(const struct source *source, struct stacks *stacks) {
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
    return NEW(struct loader, process, stacks);
}

struct process *loader_close(struct loader *loader, struct reading reading) {
    struct process *process = loader->process;
    process->reading = reading;
    process->last_seen_ns =
        greatest(process->last_seen_ns, sane_time(process->reading.pulse.at.monotonic_ns));
    resolve_sites(loader);
    waits_conclude(loader);
    free_loader(loader);
    release(loader);

    if (process->earlier_snapshot.ns < process->last_progress_ns)
        free_snapshot(&process->earlier_snapshot);
    if (process->snapshot.ns < process->last_progress_ns)
        free_snapshot(&process->snapshot);
    if (arrlen(process->backends)) /* the call that opened the store may be older than what was read */
        process->store_opened_ns = least(process->store_opened_ns, process->backends[0]->created_ns);
    const struct fact *exit = process_fact(process, KIND_EXIT);
    if (exit) {
        process->end.known = true;
        process->end.status = W_EXITCODE((int)(FACT(exit, exit)->status & 0xff), 0);
    }
    return process;
}

struct process *process_load(const struct source *source, uint64_t operations, struct stacks *stacks) {
    struct loader *loader = loader_open(source, stacks);
    return loader_close(loader, source_read(source, operations, loader_note, loader));
}
