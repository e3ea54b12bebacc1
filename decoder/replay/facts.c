#include "decoder/replay/facts.h"

#include "common/format.h"
#include "common/hash.h"

struct pending_fact {
    struct fact fact;
    size_t first_field; /* in the builder's `fields` */
    uint32_t next;      /* of its kind, plus one */
};

struct packed_kind {
    uint16_t kind, most_fields;
    uint32_t count, offset; /* of its bytes, which follow the last packed_kind */
    uint32_t unpacked_at;   /* how many kinds had been unpacked before */
    struct fact *unpacked;
};

struct packed_facts {
    uint32_t count, unpackings;
    struct packed_kind all[];
};

void facts_note(struct fact_builder *builder, struct pool *pool, const struct record *record, int64_t now) {
    uint64_t key =
        hash_bytes(record->kind, record->fields, kind_info(record->kind)->key_fields * sizeof(int64_t));
    size_t place = table_number(&builder->places, key);
    if (!place) {
        APPEND(builder->facts, .fact.first_ns = now);
        place = arrlenu(builder->facts);
        table_set(&builder->places, key, place);
    }
    struct pending_fact *pending = &builder->facts[place - 1];
    if (record->field_count > pending->fact.record.field_count)
        pending->first_field = arraddnindex(builder->fields, record->field_count);
    if (record->field_count)
        memcpy(builder->fields + pending->first_field, record->fields, record->field_count * sizeof(int64_t));
    pending->fact.record = *record;
    pending->fact.record.time_ns = now;
    pending->fact.record.text = record->text_bytes ? pool_bytes(pool, record->text, record->text_bytes) : "";
}

/* A fact is a row of numbers: these, then its fields. Before each eight comes a byte that says which of them
 * differ from the row before, and only those differences follow, seven bits to a byte. */
enum { FIELD_COUNT, DEPTH, TEXT_BYTES, THREAD, TIME, AGE, TEXT, FIRST_FIELD };
enum { MAX_ROW = FIRST_FIELD + MAX_RECORD_FIELDS, MAX_NUMBER_BYTES = 11 };

static uint8_t *put_row(uint8_t *at, const int64_t *row, int64_t *before) {
    uint8_t *changed = NULL;
    for (int64_t i = 0; i < FIRST_FIELD + row[FIELD_COUNT]; i++) {
        if (i % 8 == 0) {
            changed = at++;
            *changed = 0;
        }
        uint64_t difference = (uint64_t)row[i] - (uint64_t)before[i],
                 zigzag = difference << 1 ^ -(difference >> 63);
        if (!zigzag)
            continue;
        *changed |= 1 << i % 8;
        before[i] = row[i];
        for (; zigzag >= 0x80; zigzag >>= 7)
            *at++ = (uint8_t)(zigzag | 0x80);
        *at++ = (uint8_t)zigzag;
    }
    return at;
}

static const uint8_t *take_row(const uint8_t *at, int64_t *row) {
    for (int64_t i = 0, changed = 0; i < FIRST_FIELD + row[FIELD_COUNT]; i++) {
        changed = i % 8 ? changed >> 1 : *at++;
        if (!(changed & 1))
            continue;
        uint64_t zigzag = *at & 0x7f;
        for (unsigned shift = 7; *at++ & 0x80; shift += 7)
            zigzag |= (uint64_t)(*at & 0x7f) << shift;
        row[i] = (int64_t)((uint64_t)row[i] + (zigzag >> 1 ^ -(zigzag & 1)));
    }
    return at;
}

/* Packs the facts from `place` on that are of its kind, and returns the end of their bytes. */
static uint8_t *pack_kind(struct packed_kind *part, uint8_t *at, const struct fact_builder *builder,
                          uint32_t place) {
    int64_t row[MAX_ROW], before[MAX_ROW] = {0};
    for (; place; place = builder->facts[place - 1].next, part->count++) {
        const struct pending_fact *pending = &builder->facts[place - 1];
        const struct record *record = &pending->fact.record;
        row[FIELD_COUNT] = record->field_count;
        row[DEPTH] = record->depth;
        row[TEXT_BYTES] = record->text_bytes;
        row[THREAD] = record->thread;
        row[TIME] = record->time_ns;
        row[AGE] = record->time_ns - pending->fact.first_ns;
        row[TEXT] = (intptr_t)record->text;
        for (unsigned i = 0; i < record->field_count; i++)
            row[FIRST_FIELD + i] = builder->fields[pending->first_field + i];
        at = put_row(at, row, before);
        part->most_fields = max64(part->most_fields, record->field_count);
    }
    return at;
}

struct packed_facts *facts_pack(struct fact_builder *builder) {
    uint32_t firsts[KIND_LIMIT] = {0}, kinds = 0;
    for (uint32_t place = arrlenu(builder->facts); place; place--) {
        uint32_t *first = &firsts[builder->facts[place - 1].fact.record.kind];
        kinds += !*first;
        builder->facts[place - 1].next = *first;
        *first = place;
    }
    size_t head_bytes = sizeof(struct packed_facts) + kinds * sizeof(struct packed_kind),
           numbers = arrlenu(builder->facts) * FIRST_FIELD + arrlenu(builder->fields);
    struct packed_facts *roomy = reallocate(NULL, head_bytes + numbers * MAX_NUMBER_BYTES);
    uint8_t *start = (uint8_t *)roomy, *end = start + head_bytes;
    *roomy = (struct packed_facts){0};
    for (uint32_t place = 1; place <= arrlenu(builder->facts); place++) {
        unsigned kind = builder->facts[place - 1].fact.record.kind;
        if (firsts[kind] != place)
            continue;
        struct packed_kind *part = &roomy->all[roomy->count++];
        *part = (struct packed_kind){.kind = kind, .offset = end - start};
        end = pack_kind(part, end, builder, firsts[kind]);
    }
    struct packed_facts *packed = duplicate(roomy, end - start);
    release(roomy);
    table_free(&builder->places);
    arrfree(builder->facts);
    arrfree(builder->fields);
    return packed;
}

static int64_t named_fields(unsigned kind) {
    int64_t count = 1;
    for (const char *at = kind_info(kind)->field_names; *at; at++)
        count += *at == ',';
    return count;
}

/* Fields that an older writer did not know are 0. */
static void unpack(struct packed_facts *packed, struct packed_kind *part) {
    size_t width = max64(part->most_fields, named_fields(part->kind)),
           field_bytes = part->count * width * sizeof(int64_t);
    const uint8_t *at = (uint8_t *)packed + part->offset;
    int64_t row[MAX_ROW] = {0};
    part->unpacked = array_of(part->count, sizeof(struct fact), field_bytes);
    part->unpacked_at = packed->unpackings++;
    int64_t *fields = memset(part->unpacked + part->count, 0, field_bytes);
    for (uint32_t i = 0; i < part->count; i++) {
        at = take_row(at, row);
        const char *text = (const char *)row[TEXT]; /* NOLINT(performance-no-int-to-ptr) */
        memcpy(fields + i * width, row + FIRST_FIELD, row[FIELD_COUNT] * sizeof *row);
        struct record record = {.kind = part->kind,
                                .depth = row[DEPTH],
                                .field_count = row[FIELD_COUNT],
                                .text_bytes = row[TEXT_BYTES],
                                .thread = (int32_t)row[THREAD],
                                .time_ns = row[TIME],
                                .fields = fields + i * width,
                                .text = text};
        part->unpacked[i] = (struct fact){.record = record, .first_ns = row[TIME] - row[AGE]};
    }
}

struct fact *facts_of_kind(struct packed_facts *packed, unsigned kind) {
    for (struct packed_kind *part = packed->all; part < packed->all + packed->count; part++)
        if (part->kind == kind) {
            if (!part->unpacked)
                unpack(packed, part);
            return part->unpacked;
        }
    return NULL;
}

uint32_t facts_mark(const struct packed_facts *packed) {
    return packed->unpackings;
}

void facts_drop_cache(struct packed_facts *packed, uint32_t mark) {
    for (struct packed_kind *part = packed->all; part < packed->all + packed->count; part++)
        if (part->unpacked_at >= mark)
            arrfree(part->unpacked);
}
