#include "decoder/trace/write/synthetic_trace.h"

#include "common/hash.h"
#include "decoder/trace/read/scrub.h"

enum { MOST_TEXTS = 3, LONGEST_TEXT = MAX_RECORD_TEXT / MOST_TEXTS - 1, MOST_IDS = 65535 };

void synthetic_add(struct synthetic_trace *trace, unsigned kind, const void *fields, size_t bytes,
                   const char *const *texts) {
    char text[MAX_RECORD_TEXT];
    size_t length = 0;
    for (size_t i = 0; texts && i < MOST_TEXTS && texts[i]; i++) {
        size_t part = strnlen(texts[i], LONGEST_TEXT);
        memcpy(text + length, texts[i], part);
        text[length + part] = 0;
        length += part + 1;
    }
    struct record record = {kind,   0,   bytes / sizeof(int64_t), length, trace->thread, trace->now_ns,
                            fields, text};
    struct scrubbed space;
    trace_builder_add(&trace->builder, scrub_record(&space, &record));
}

/* 0 once the ids have run out. */
static int64_t intern(struct draft_id **ids, uint64_t key, bool *is_new) {
    int64_t id = hmget(*ids, key);
    *is_new = !id && hmlen(*ids) < MOST_IDS;
    if (*is_new) {
        id = hmlen(*ids) + 1;
        hmput(*ids, key, id);
    }
    return id;
}

int64_t synthetic_frame(struct synthetic_trace *trace, enum language language, const char *file,
                        const char *function, int64_t position, const char *build_id) {
    bool is_new;
    int64_t id =
        intern(&trace->frames, hash_mix(hash_text(hash_text(language, file), function), position), &is_new);
    if (is_new)
        synthetic_add(trace, KIND_FRAME, FIELDS(frame, id, language, position),
                      TEXTS(file, function, build_id));
    return id;
}

int64_t synthetic_site(struct synthetic_trace *trace, const int64_t *frames) {
    size_t bytes = min64(arrlen(frames), MAX_RECORD_FIELDS - 1) * sizeof *frames;
    if (!bytes)
        return 0;
    bool is_new;
    int64_t fields[MAX_RECORD_FIELDS] = {intern(&trace->sites, hash_bytes(0, frames, bytes), &is_new)};
    memcpy(fields + 1, frames, bytes);
    if (is_new)
        synthetic_add(trace, KIND_SITE, fields, sizeof *fields + bytes, NULL);
    return fields[0];
}

struct trace_file synthetic_finish(struct synthetic_trace *trace, struct instant end, const char *path) {
    hmfree(trace->frames);
    hmfree(trace->sites);
    return trace_builder_finish(&trace->builder, (struct heartbeat){end, .flags = HEARTBEAT_CLOSED}, path);
}
