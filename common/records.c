#include "common/records.h"

#include "common/hash.h"

#include <string.h>

#define X(name, ...) static const char name##_names[] __attribute__((unused)) = #__VA_ARGS__;
RECORD_SHAPES(X)
#undef X

#define KIND_ROW(id, NAME, name, shape, traits, key_fields, quota, texts) \
    [id] = {name, shape##_names, texts, traits, key_fields, quota},
#define OPERATION_ROW(base, name) [base] = {name, op_names, "", CALL | OF_COMM | OPERATION, 3, 65536},
#define OPERATION_ROWS(offset, NAME, name)               \
    OPERATION_ROW(KIND_NCCL_OP + (offset), "nccl" #name) \
    OPERATION_ROW(KIND_GLOO_OP + (offset), "glo"         \
                                           "o" #name)

const struct kind_info kind_infos[KIND_LIMIT] = {RECORD_KINDS(KIND_ROW) OPERATIONS(OPERATION_ROWS)};

const char *operation_name(enum operation operation) {
    return kind_infos[KIND_NCCL_OP + operation].name + strlen("nccl");
}

const char *record_text(const struct record *record, unsigned index) {
    const char *part = record->text;
    for (size_t left = record->text_bytes; left;) {
        const char *end = memchr(part, 0, left);
        if (!end)
            break;
        if (index-- == 0)
            return part;
        left -= end + 1 - part;
        part = end + 1;
    }
    return "";
}

uint64_t frame_place_hash(const struct record *frame) {
    struct frame_fields fields = {0};
    size_t size = frame->field_count * sizeof *frame->fields;
    memcpy(&fields, frame->fields, size < sizeof fields ? size : sizeof fields);
    bool native = fields.language == LANGUAGE_NATIVE;
    uint64_t hash = hash_text(hash_text(native, record_text(frame, 0)), record_text(frame, native ? 2 : 1));
    return hash_mix(hash, fields.position);
}
