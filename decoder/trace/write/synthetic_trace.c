#include "decoder/trace/write/synthetic_trace.h"

#include "common/hash.h"
#include "decoder/trace/read/scrub.h"

enum { MOST_TEXTS = 3, LONGEST_TEXT = MAX_RECORD_TEXT / MOST_TEXTS - 1, MOST_IDS = 65535 };

void synthetic_add(struct synthetic_trace *trace, unsigned kind, const void *fields, size_t bytes,
                   const char *const *texts) {
    char text[MAX_RECORD_TEXT], *end = text;
    for (size_t i = 0; texts && i < MOST_TEXTS && texts[i]; i++) {
        end = mempcpy(end, texts[i], strnlen(texts[i], LONGEST_TEXT));
        *end++ = 0;
    }
    struct record record = {
        .kind = kind, .thread = trace->thread, .time_ns = trace->now_ns, .fields = fields, .text = text};
    record.field_count = bytes / sizeof(int64_t);
    record.text_bytes = end - text;
    struct scrubbed space;
    trace_builder_add(&trace->builder, scrub_record(&space, &record));
}

/* Returns the key's new id; or 0 if it has one, or if the ids have run out. */
static int64_t assign_id(struct table *ids, uint64_t key) {
    if (table_number(ids, key) || ids->count >= MOST_IDS)
        return 0;
    table_set(ids, key, ids->count + 1);
    return (int64_t)ids->count;
}

int64_t synthetic_frame(struct synthetic_trace *trace, enum language language, const char *file,
                        const char *function, int64_t position, const char *build_id) {
    uint64_t key = hash_mix(hash_text(hash_text(language, file), function), position);
    int64_t id = assign_id(&trace->frames, key);
    if (id)
        synthetic_add(trace, KIND_FRAME, FIELDS(frame, id, language, position),
                      TEXTS(file, function, build_id));
    return (int64_t)table_number(&trace->frames, key);
}

int64_t synthetic_site(struct synthetic_trace *trace, const int64_t *frames) {
    size_t bytes = min64(arrlen(frames), MAX_RECORD_FIELDS - 1) * sizeof *frames;
    if (!bytes)
        return 0;
    uint64_t key = hash_bytes(0, frames, bytes);
    int64_t fields[MAX_RECORD_FIELDS] = {assign_id(&trace->sites, key)};
    memcpy(fields + 1, frames, bytes);
    if (fields[0])
        synthetic_add(trace, KIND_SITE, fields, sizeof *fields + bytes, NULL);
    return (int64_t)table_number(&trace->sites, key);
}

struct trace_file synthetic_finish(struct synthetic_trace *trace, struct instant end, const char *path) {
    table_free(&trace->frames);
    table_free(&trace->sites);
    return trace_builder_finish(&trace->builder, (struct heartbeat){.at = end, .flags = HEARTBEAT_CLOSED},
                                path);
}

void synthetic_add_overflow(struct synthetic_trace *trace, enum overflow table, int64_t limit,
                            int64_t count) {
    if (count > limit)
        synthetic_add(trace, KIND_OVERFLOW,
                      FIELDS(overflow, .table = table, .limit = limit, .count = count - limit), NULL);
}
