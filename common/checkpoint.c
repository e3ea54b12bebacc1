#include "common/checkpoint.h"

#include "common/digest.h"

#include <string.h>

enum { KEPT_ENDED_COMMS = 256, FIRST_SLOTS = 1024, MAX_ENTRY_BYTES = 8 << 20 };

struct entry {
    uint64_t key;
    uint32_t bytes;
    bool dead, changed;
    struct record record; /* its pointers are not kept up */
    int64_t fields[];
};

#define EACH(entry_name, carry)                                                               \
    for (struct entry *entry_name = (struct entry *)(carry)->entries.data;                    \
         entry_name && (uint8_t *)entry_name < (carry)->entries.data + (carry)->entries.size; \
         entry_name = (struct entry *)((uint8_t *)entry_name + entry_name->bytes))

static uint64_t key_of(unsigned kind, const int64_t *fields, unsigned count) {
    uint64_t key = hash_mix(0, kind);
    for (unsigned i = 0; i < count; i++)
        key = hash_mix(key, fields[i]);
    return key;
}

static struct entry *entry_at(const struct carry *carry, uint32_t slot_value) {
    return (struct entry *)(carry->entries.data + slot_value - 1);
}

static uint32_t *find_slot(const struct carry *carry, uint64_t key) {
    uint32_t *slots = (uint32_t *)carry->index.data;
    size_t mask = carry->slots - 1, i = key & mask;
    while (slots[i] && entry_at(carry, slots[i])->key != key)
        i = (i + 1) & mask;
    return &slots[i];
}

/* Squeezes out dead entries and sizes the index for what is left. */
static bool rebuild(struct carry *carry) {
    size_t slots = FIRST_SLOTS, kept = 0;
    while (slots < 4 * carry->count)
        slots *= 2;
    if (!buffer_reserve(&carry->index, slots * sizeof(uint32_t)))
        return false;
    memset(carry->index.data, 0, slots * sizeof(uint32_t));
    carry->slots = slots;
    for (size_t at = 0, bytes; at < carry->entries.size; at += bytes) {
        struct entry *entry = entry_at(carry, at + 1);
        bytes = entry->bytes;
        if (entry->dead)
            continue;
        uint64_t key = entry->key;
        memmove(carry->entries.data + kept, entry, bytes);
        *find_slot(carry, key) = kept + 1;
        kept += bytes;
    }
    carry->entries.size = kept;
    carry->dead_bytes = 0;
    return true;
}

static void retire(struct carry *carry, struct entry *entry) {
    entry->dead = true;
    carry->changed -= entry->changed;
    carry->dead_bytes += entry->bytes;
    carry->per_kind[entry->record.kind]--;
    carry->count--;
}

static bool is_end_of_comm(const struct record *record, const int64_t *fields) {
    return record->kind == KIND_COMM_STATE && record->field_count > 1 && fields[1] == COMM_ENDED;
}

/* Keeps the first few and the latest of the communicators that have ended. */
static void forget_ended_comms(struct carry *carry) {
    int64_t doomed[KEPT_ENDED_COMMS / 2];
    size_t seen = 0, count = 0;
    EACH(entry, carry)
    if (!entry->dead && is_end_of_comm(&entry->record, entry->fields) && ++seen > KEPT_ENDED_COMMS / 8 &&
        count < KEPT_ENDED_COMMS / 2)
        doomed[count++] = entry->fields[0];
    EACH(entry, carry)
    if (kind_info(entry->record.kind)->traits & OF_COMM)
        for (size_t i = 0; i < count && !entry->dead; i++)
            if (entry->fields[0] == doomed[i])
                retire(carry, entry);
    carry->ended_comms = seen - count;
    rebuild(carry);
}

static void fill(struct carry *carry, struct entry *entry, const struct record *record) {
    carry->changed += !entry->changed;
    entry->changed = true;
    entry->record = *record;
    memcpy(entry->fields, record->fields, record->field_count * sizeof(int64_t));
    if (record->text_bytes)
        memcpy(entry->fields + record->field_count, record->text, record->text_bytes);
}

/* Of the operations before `op`, given the sequence's last. A call that failed leaves its number to the next. */
static uint64_t digest_before(const struct op_fields *op, const struct entry *last) {
    if (op->seq == 1)
        return FIRST_DIGEST;
    if (!last || last->record.field_count <= DIGEST_FIELD)
        return 0;
    const struct op_fields *before = (const void *)last->fields;
    uint64_t digest = last->fields[DIGEST_FIELD], step = (uint64_t)op->seq - before->seq;
    return step == 0 ? digest : step == 1 ? digest_add(digest, kind_operation(last->record.kind), before) : 0;
}

static void store(struct carry *carry, const struct record *record, uint64_t key, uint32_t *slot,
                  struct entry *old) {
    uint32_t bytes = sizeof(struct entry) + record->field_count * 8 + (record->text_bytes + 7) / 8 * 8;
    if (old && old->bytes >= bytes) {
        carry->per_kind[old->record.kind]--;
        carry->per_kind[record->kind]++;
        fill(carry, old, record);
        return;
    }
    if (old)
        retire(carry, old);
    if (carry->per_kind[record->kind] >= kind_info(record->kind)->quota ||
        carry->entries.size > MAX_ENTRY_BYTES || !buffer_reserve(&carry->entries, bytes))
        return;
    *slot = carry->entries.size + 1;
    struct entry *entry = entry_at(carry, *slot);
    *entry = (struct entry){key, bytes};
    fill(carry, entry, record);
    carry->entries.size += bytes;
    carry->per_kind[record->kind]++;
    carry->count++;
    if (is_end_of_comm(record, record->fields) && ++carry->ended_comms > KEPT_ENDED_COMMS)
        forget_ended_comms(carry);
}

static void keep(struct carry *carry, const struct record *record, const struct kind_info *info) {
    if ((2 * carry->count >= carry->slots || 2 * carry->dead_bytes > carry->entries.size) && !rebuild(carry))
        return;
    uint64_t key = key_of(record->kind, record->fields, info->key_fields);
    if (info->traits & OPERATION && is_collective(kind_operation(record->kind)))
        key = key_of(KIND_NCCL_OP, record->fields, 1); /* all collectives share one sequence */
    uint32_t *slot = find_slot(carry, key);
    struct entry *old = *slot && !entry_at(carry, *slot)->dead ? entry_at(carry, *slot) : NULL;
    if (!(info->traits & OPERATION) || record->field_count != DIGEST_FIELD)
        return store(carry, record, key, slot, old);
    const struct op_fields *op = (const void *)record->fields;
    if (old && op->flags & OP_IS_CAPTURED) /* it has no place in the sequence */
        return;
    int64_t fields[DIGEST_FIELD + 1];
    struct record with_digest = *record;
    with_digest.fields = memcpy(fields, op, sizeof *op);
    fields[with_digest.field_count++] = record->kind < KIND_GLOO_OP ? (int64_t)digest_before(op, old) : 0;
    store(carry, &with_digest, key, slot, old);
}

/* A thread keeps its place only while it has an open call. NULL when all places are taken. */
static struct thread_calls *calls_of(struct carry *carry, int32_t thread) {
    if (carry->last_thread && carry->last_thread->thread == thread)
        return carry->last_thread;
    struct thread_calls *idle = NULL;
    for (struct thread_calls *t = carry->threads; t < carry->threads + CARRIED_THREADS; t++) {
        if (t->thread == thread)
            return carry->last_thread = t;
        if (!idle && !t->depth)
            idle = t;
        if (!t->thread)
            break;
    }
    if (idle)
        idle->thread = thread;
    return carry->last_thread = idle;
}

static void track_calls(struct carry *carry, const struct record *record, bool opens) {
    struct thread_calls *thread = calls_of(carry, record->thread);
    if (!thread)
        return;
    if (thread->depth > record->depth)
        thread->depth = record->depth;
    if (!opens || thread->depth != record->depth || record->depth >= MAX_CALL_DEPTH)
        return;
    struct open_call *call = &thread->calls[thread->depth++];
    call->record = *record;
    if (record->field_count > OPEN_CALL_FIELDS)
        call->record.field_count = OPEN_CALL_FIELDS;
    memcpy(call->fields, record->fields, call->record.field_count * sizeof(int64_t));
    if (record->text_bytes > OPEN_CALL_TEXT)
        call->record.text_bytes = OPEN_CALL_TEXT;
    if (call->record.text_bytes) {
        memcpy(call->text, record->text, call->record.text_bytes);
        call->text[call->record.text_bytes - 1] = 0;
    }
}

void carry_note(struct carry *carry, const struct record *record) {
    const struct kind_info *info = kind_info(record->kind);
    if (record->thread)
        track_calls(carry, record, info->traits & CALL);
    if (info->quota && record->field_count >= info->key_fields)
        keep(carry, record, info);
}

static bool visit_carry(struct carry *carry, bool only_changes, carry_visitor *visit, void *context) {
    EACH(entry, carry) {
        struct record record = entry->record;
        record.fields = entry->fields;
        record.text = (const char *)(entry->fields + record.field_count);
        if (!entry->dead && (entry->changed || !only_changes) && !visit(context, &record, false))
            return false;
    }
    for (struct thread_calls *t = carry->threads; t < carry->threads + CARRIED_THREADS && t->thread; t++)
        for (unsigned depth = 0; depth < t->depth; depth++) {
            struct record record = t->calls[depth].record;
            record.fields = t->calls[depth].fields;
            record.text = t->calls[depth].text;
            if (!visit(context, &record, true))
                return false;
        }
    return true;
}

bool carry_each(struct carry *carry, carry_visitor *visit, void *context) {
    return visit_carry(carry, false, visit, context);
}

bool carry_each_change(struct carry *carry, carry_visitor *visit, void *context) {
    return visit_carry(carry, true, visit, context);
}

void carry_settle(struct carry *carry) {
    EACH(entry, carry)
    entry->changed = false;
    carry->changed = 0;
}

void carry_free(struct carry *carry) {
    buffer_free(&carry->entries);
    buffer_free(&carry->index);
}
