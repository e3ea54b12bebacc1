#include "common/codec.h"

#include <string.h>

enum { MAX_VARINT_BYTES = 10 };

static void put(struct buffer *column, uint64_t value) {
    uint8_t *at = column->data + column->size;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    column->size = at - column->data;
}

static void put_difference(struct buffer *column, int64_t value, int64_t *previous) {
    uint64_t difference = (uint64_t)value - (uint64_t)*previous;
    *previous = value;
    put(column, difference << 1 ^ -(difference >> 63));
}

/* Fields past the predicted ones, as in a long stack, each follow the field before them. */
static int64_t *prediction(struct predictor *previous, unsigned kind, unsigned field) {
    return &previous->fields[kind % KIND_LIMIT][field < PREDICTED_FIELDS ? field : PREDICTED_FIELDS - 1];
}

bool encoder_add(struct encoder *encoder, const struct record *record) {
    struct buffer *columns = encoder->columns;
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (!buffer_reserve(&columns[i], MAX_RECORD_FIELDS * MAX_VARINT_BYTES + MAX_RECORD_TEXT))
            return false;
    if (encoder->records++ == 0)
        encoder->base_ns = record->time_ns / TIME_UNIT_NS * TIME_UNIT_NS;
    encoder->operations += (kind_info(record->kind)->traits & OPERATION) != 0;

    put(&columns[COLUMN_HEADS], record->kind);
    put(&columns[COLUMN_HEADS], record->depth);
    put(&columns[COLUMN_HEADS], record->field_count);
    put(&columns[COLUMN_HEADS], record->text_bytes);
    put_difference(&columns[COLUMN_THREADS], record->thread, &encoder->previous.thread);
    put_difference(&columns[COLUMN_TIMES], record->time_ns / TIME_UNIT_NS - encoder->base_ns / TIME_UNIT_NS,
                   &encoder->previous.time);
    for (unsigned i = 0; i < record->field_count; i++)
        put_difference(&columns[COLUMN_FIELDS], record->fields[i],
                       prediction(&encoder->previous, record->kind, i));
    if (record->text_bytes) {
        memcpy(columns[COLUMN_TEXT].data + columns[COLUMN_TEXT].size, record->text, record->text_bytes);
        columns[COLUMN_TEXT].size += record->text_bytes;
    }
    return true;
}

size_t encoder_bytes(const struct encoder *encoder) {
    size_t bytes = 0;
    for (int i = 0; i < COLUMN_COUNT; i++)
        bytes += encoder->columns[i].size;
    return bytes;
}

bool encoder_finish(const struct encoder *encoder, struct buffer *plain) {
    plain->size = 0;
    if (!buffer_reserve(plain, encoder_bytes(encoder) + COLUMN_COUNT * MAX_VARINT_BYTES))
        return false;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        const struct buffer *column = &encoder->columns[i];
        put(plain, column->size);
        if (column->size)
            memcpy(plain->data + plain->size, column->data, column->size);
        plain->size += column->size;
    }
    return true;
}

void encoder_reset(struct encoder *encoder) {
    for (int i = 0; i < COLUMN_COUNT; i++)
        encoder->columns[i].size = 0;
    memset(&encoder->previous, 0, sizeof encoder->previous);
    encoder->records = encoder->operations = 0;
}

void encoder_free(struct encoder *encoder) {
    for (int i = 0; i < COLUMN_COUNT; i++)
        buffer_free(&encoder->columns[i]);
}

static __attribute__((noinline)) uint64_t take_long(struct column_cursor *column, bool *damaged) {
    uint64_t value = 0;
    const uint8_t *at = column->at;
    for (unsigned shift = 0; at < column->end && shift < 64; shift += 7) {
        uint8_t byte = *at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return column->at = at, value;
    }
    *damaged = true;
    return 0;
}

static inline uint64_t take(struct column_cursor *column, bool *damaged) {
    const uint8_t *at = column->at;
    if (column->end - at < 2 || at[0] & at[1] & 0x80)
        return take_long(column, damaged);
    if (at[0] < 0x80)
        return column->at = at + 1, at[0];
    return column->at = at + 2, (at[0] & 0x7f) | at[1] << 7;
}

static inline int64_t add_difference(int64_t *previous, uint64_t folded) {
    return *previous = (int64_t)((uint64_t)*previous + (folded >> 1 ^ -(folded & 1)));
}

/* Most records are read straight into their kind's predictions, which end in zeros as `fields` must. */
static inline const int64_t *take_fields(struct frame_decoder *decoder, unsigned kind, unsigned count) {
    struct column_cursor *column = &decoder->columns[COLUMN_FIELDS];
    uint8_t *widest = &decoder->widest[kind % KIND_LIMIT];
    if (count < *widest || count > PREDICTED_FIELDS) {
        *widest = count > *widest ? count : *widest;
        memset(decoder->fields, 0, PREDICTED_FIELDS * sizeof *decoder->fields);
        for (unsigned i = 0; i < count; i++)
            decoder->fields[i] =
                add_difference(prediction(&decoder->previous, kind, i), take(column, &decoder->damaged));
        return decoder->fields;
    }
    *widest = count;
    int64_t *fields = prediction(&decoder->previous, kind, 0);
    const uint8_t *at = column->at, *end = column->end;
    for (int64_t *field = fields; field < fields + count; field++) {
        if (at < end && !*at) {
            at++;
            continue;
        }
        column->at = at;
        add_difference(field, take(column, &decoder->damaged));
        at = column->at;
    }
    column->at = at;
    return fields;
}

bool frame_decoder_start(struct frame_decoder *decoder, const struct frame_header *header,
                         const void *plain) {
    struct column_cursor whole = {plain, (const uint8_t *)plain + header->plain_bytes};
    memset(decoder, 0, sizeof *decoder);
    decoder->header = *header;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        uint64_t size = take(&whole, &decoder->damaged);
        if (decoder->damaged || size > (uint64_t)(whole.end - whole.at))
            return false;
        decoder->columns[i] = (struct column_cursor){whole.at, whole.at + size};
        whole.at += size;
    }
    return true;
}

bool frame_decoder_next(struct frame_decoder *decoder, struct record *record) {
    struct column_cursor *heads = &decoder->columns[COLUMN_HEADS], *text = &decoder->columns[COLUMN_TEXT];
    if (heads->at == heads->end)
        return false;
    uint64_t kind = take(heads, &decoder->damaged), depth = take(heads, &decoder->damaged);
    uint64_t field_count = take(heads, &decoder->damaged), text_bytes = take(heads, &decoder->damaged);
    if (kind > UINT16_MAX || depth > UINT16_MAX || field_count > MAX_RECORD_FIELDS ||
        text_bytes > MAX_RECORD_TEXT || text_bytes > (uint64_t)(text->end - text->at))
        decoder->damaged = true;
    if (decoder->damaged)
        return false;

    int64_t thread =
        add_difference(&decoder->previous.thread, take(&decoder->columns[COLUMN_THREADS], &decoder->damaged));
    uint64_t units =
        add_difference(&decoder->previous.time, take(&decoder->columns[COLUMN_TIMES], &decoder->damaged));
    *record =
        (struct record){kind,
                        depth,
                        field_count,
                        text_bytes,
                        (int32_t)thread,
                        (int64_t)((uint64_t)decoder->header.base_ns + units * decoder->header.time_unit_ns),
                        take_fields(decoder, kind, field_count),
                        (const char *)text->at};
    text->at += text_bytes;
    return !decoder->damaged;
}
