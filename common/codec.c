#include "common/codec.h"

#include <string.h>

enum { MAX_VARINT_BYTES = 10 };

/* Writes a varint and returns its end. Passing the position by value keeps it in a register. */
static inline uint8_t *put(uint8_t *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline uint8_t *put_difference(uint8_t *at, int64_t value, int64_t *previous) {
    uint64_t difference = (uint64_t)value - (uint64_t)*previous;
    *previous = value;
    return put(at, difference << 1 ^ -(difference >> 63));
}

static uint8_t *end_of(const struct buffer *column) {
    return column->data + column->size;
}

static void end_at(struct buffer *column, const uint8_t *end) {
    column->size = end - column->data;
}

/* Fields past PREDICTED_FIELDS, as in a long stack, are each predicted by the field before them. */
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

    const struct record copy = *record; /* or byte stores, which may alias it, force reloads */
    struct predictor *previous = &encoder->previous;
    uint8_t *at = put(put(end_of(&columns[COLUMN_HEADS]), copy.kind), copy.depth);
    end_at(&columns[COLUMN_HEADS], put(put(at, copy.field_count), copy.text_bytes));
    at = put_difference(end_of(&columns[COLUMN_THREADS]), copy.thread, &previous->thread);
    end_at(&columns[COLUMN_THREADS], at);
    int64_t units = copy.time_ns / TIME_UNIT_NS - encoder->base_ns / TIME_UNIT_NS;
    end_at(&columns[COLUMN_TIMES], put_difference(end_of(&columns[COLUMN_TIMES]), units, &previous->time));
    at = end_of(&columns[COLUMN_FIELDS]);
    int64_t *predicted = prediction(previous, copy.kind, 0), *last = predicted + PREDICTED_FIELDS - 1;
    for (unsigned i = 0; i < copy.field_count; i++, predicted += predicted < last)
        if (copy.fields[i] == *predicted)
            *at++ = 0;
        else
            at = put_difference(at, copy.fields[i], predicted);
    end_at(&columns[COLUMN_FIELDS], at);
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
        end_at(plain, put(end_of(plain), column->size));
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

/* Returns the number's end, or NULL if it has none. */
static inline const uint8_t *read_number(const uint8_t *at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
        *value |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80)
            return at;
    }
    return NULL;
}

static inline bool take(struct column_cursor *column, uint64_t *value) {
    if (__builtin_expect(column->at < column->end && *column->at < 0x80, true)) {
        *value = *column->at++;
        return true;
    }
    const uint8_t *next = read_number(column->at, column->end, value);
    if (!next)
        return false;
    column->at = next;
    return true;
}

static inline int64_t add_difference(int64_t *previous, uint64_t folded) {
    *previous = (int64_t)((uint64_t)*previous + (folded >> 1 ^ -(folded & 1)));
    return *previous;
}

static __attribute__((noinline)) const int64_t *take_odd_fields(struct block_decoder *decoder, unsigned kind,
                                                                unsigned count) {
    memset(decoder->fields, 0, PREDICTED_FIELDS * sizeof *decoder->fields);
    for (uint64_t i = 0, folded; i < count; i++) {
        if (!take(&decoder->columns[COLUMN_FIELDS], &folded))
            return NULL;
        decoder->fields[i] = add_difference(prediction(&decoder->previous, kind, i), folded);
    }
    return decoder->fields;
}

/* Most records are read straight into their kind's predictions, which end in zeros as `fields` must.
 * NULL if the column is damaged. */
static inline const int64_t *take_fields(struct block_decoder *decoder, unsigned kind, unsigned count) {
    int64_t *fields = prediction(&decoder->previous, kind, 0);
    uint8_t *widest = &decoder->widest[kind % KIND_LIMIT];
    if (!*widest) /* a hung process writes many small blocks, so only the kinds that come are cleared */
        memset(fields, 0, PREDICTED_FIELDS * sizeof *fields);
    if (count > *widest)
        *widest = count;
    struct column_cursor column = decoder->columns[COLUMN_FIELDS];
    if (count < *widest || count > PREDICTED_FIELDS || column.end - column.at < count * MAX_VARINT_BYTES)
        return take_odd_fields(decoder, kind, count);
    for (int64_t *field = fields; field < fields + count; field++) {
        uint64_t folded = *column.at++;
        if (!folded)
            continue;
        if (folded >= 0x80) {
            column.at = read_number(column.at - 1, column.end, &folded);
            if (!column.at)
                return NULL;
        }
        add_difference(field, folded);
    }
    decoder->columns[COLUMN_FIELDS].at = column.at;
    return fields;
}

bool block_decoder_start(struct block_decoder *decoder, const struct block_header *header,
                         const void *plain) {
    struct column_cursor whole = {.at = plain, .end = (const uint8_t *)plain + header->plain_bytes};
    memset(decoder->widest, 0, sizeof decoder->widest);
    decoder->previous.thread = decoder->previous.time = 0;
    decoder->damaged = false;
    decoder->header = *header;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        uint64_t size;
        if (!take(&whole, &size) || size > (uint64_t)(whole.end - whole.at))
            return false;
        decoder->columns[i] = (struct column_cursor){.at = whole.at, .end = whole.at + size};
        whole.at += size;
    }
    return true;
}

bool block_decoder_next(struct block_decoder *decoder, struct record *record) {
    struct column_cursor heads = decoder->columns[COLUMN_HEADS], *text = &decoder->columns[COLUMN_TEXT];
    uint64_t kind, depth, field_count, text_bytes, thread, time;
    if (heads.at == heads.end || decoder->damaged)
        return false;
    if (!take(&heads, &kind) || !take(&heads, &depth) || !take(&heads, &field_count) ||
        !take(&heads, &text_bytes) || (kind | depth) > UINT16_MAX || field_count > MAX_RECORD_FIELDS ||
        text_bytes > MAX_RECORD_TEXT || text_bytes > (uint64_t)(text->end - text->at) ||
        !take(&decoder->columns[COLUMN_THREADS], &thread) || !take(&decoder->columns[COLUMN_TIMES], &time)) {
        decoder->damaged = true;
        return false;
    }
    decoder->columns[COLUMN_HEADS].at = heads.at;
    uint64_t units = add_difference(&decoder->previous.time, time);
    *record = (struct record){
        .kind = kind,
        .depth = depth,
        .field_count = field_count,
        .text_bytes = text_bytes,
        .thread = (int32_t)add_difference(&decoder->previous.thread, thread),
        .time_ns = (int64_t)((uint64_t)decoder->header.base_ns + units * decoder->header.time_unit_ns),
        .text = (const char *)text->at};
    text->at += text_bytes;
    record->fields = take_fields(decoder, kind, field_count);
    decoder->damaged = !record->fields;
    return record->fields;
}
