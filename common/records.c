#include "common/records.h"

#include "common/hash.h"

#include <string.h>

/* Each name brings a separator in front of it, and the first of those is skipped. */
#define NO_TEXTS
#define F(type, ...) ", " #__VA_ARGS__
#define T(type, name) ", " #name
#define SHAPE(name, fields) static const char name##_names[] = fields;
#define KIND(id, NAME, name, shape, library, traits, keys, max_retained, texts) \
    static const char NAME##_names[] = texts "\0\0";
RECORD_SHAPES(SHAPE)
RECORD_KINDS(KIND)
#undef F
#undef T
#undef SHAPE
#undef KIND
#define NAMES(list) &(list)[sizeof ", " - 1]

/* F gives its type once for each of its names. */
#define ELEVENTH(a, b, c, d, e, f, g, h, i, j, k, ...) k
#define LIST(...) __VA_ARGS__,
#define SPREAD(arguments) LIST arguments
#define REPEAT(t, ...)                                                                                    \
    SPREAD(ELEVENTH(__VA_ARGS__, (t, t, t, t, t, t, t, t, t, t), (t, t, t, t, t, t, t, t, t),             \
                    (t, t, t, t, t, t, t, t), (t, t, t, t, t, t, t), (t, t, t, t, t, t), (t, t, t, t, t), \
                    (t, t, t, t), (t, t, t), (t, t), (t)))
#define F(type, ...) REPEAT(FIELD_IS_##type, __VA_ARGS__)
#define T(type, name) TEXT_IS_##type,
#define SHAPE(name, fields) static const uint8_t name##_types[] = {fields FIELDS_END};
#define KIND(id, NAME, name, shape, library, traits, keys, max_retained, texts) \
    static const uint8_t NAME##_types[] = {texts TEXTS_END};
RECORD_SHAPES(SHAPE)
RECORD_KINDS(KIND)

#define KIND_ROW(id, NAME, its_name, its_shape, its_library, its_traits, keys, its_max_retained, texts) \
    [id] = {.name = (its_name),                                                                         \
            .field_names = NAMES(its_shape##_names),                                                    \
            .field_types = its_shape##_types,                                                           \
            .text_names = NAMES(NAME##_names),                                                          \
            .text_types = NAME##_types,                                                                 \
            .traits = (its_traits),                                                                     \
            .key_fields = (keys),                                                                       \
            .max_retained = (its_max_retained),                                                         \
            .shape = SHAPE_##its_shape,                                                                 \
            .library = LIBRARY_##its_library,                                                           \
            .call_slot = CALL_SLOT_##NAME},
#define OPERATION_ROW(its_library, offset, its_name)                                         \
    [KIND_##its_library##_OP + (offset)] = {.name = (its_name),                              \
                                            .field_names = NAMES(op_names),                  \
                                            .field_types = op_types,                         \
                                            .text_names = "",                                \
                                            .text_types = (const uint8_t[]){TEXTS_END},      \
                                            .traits = CALL | OF_COMM | OPERATION | PROGRESS, \
                                            .key_fields = 3,                                 \
                                            .max_retained = 65536,                           \
                                            .shape = SHAPE_op,                               \
                                            .library = LIBRARY_##its_library,                \
                                            .operation = (offset)},
#define OPERATION_ROWS(offset, NAME, name, sides) \
    OPERATION_ROW(NCCL, offset, "nccl" #name) OPERATION_ROW(GLOO, offset, "gloo" #name)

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
