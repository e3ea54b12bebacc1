#include "decoder/model/facts.h"

#include "common/hash.h"

enum { MAX_NUMBER_BYTES = 10, NUMBERS_BESIDE_FIELDS = 7, PREDICTED = 8 };

struct piled_fact {
    struct fact fact;
    size_t first_field; /* in the pile's `fields` */
    uint32_t next;      /* of its kind, plus one */
};

struct shelf {
    uint16_t kind, most_fields;
    uint32_t count, offset; /* of its bytes, which follow the shelves */
    uint32_t unpacked_at;   /* how many times a shelf had been unpacked before */
    struct fact *unpacked;
};

struct fact_shelves {
    uint32_t count, unpackings;
    struct shelf all[];
};

void facts_note(struct fact_pile *pile, struct pool *pool, const struct record *record, int64_t now) {
    uint64_t key =
        hash_bytes(record->kind, record->fields, kind_info(record->kind)->key_fields * sizeof(int64_t));
    size_t place = table_number(&pile->places, key);
    if (!place) {
        arrput(pile->facts, ((struct piled_fact){.fact.first_ns = now}));
        table_set(&pile->places, key, place = arrlenu(pile->facts));
    }
    struct piled_fact *piled = &pile->facts[place - 1];
    if (record->field_count > piled->fact.record.field_count)
        piled->first_field = arraddnindex(pile->fields, record->field_count);
    if (record->field_count)
        memcpy(pile->fields + piled->first_field, record->fields, record->field_count * sizeof(int64_t));
    piled->fact.record = *record;
    piled->fact.record.time_ns = now;
    piled->fact.record.text = record->text_bytes ? pool_bytes(pool, record->text, record->text_bytes) : "";
}

/* Each number is stored as its difference from the same number of the fact before, seven bits to a byte. */
struct stream {
    uint8_t *at;
    int64_t depth, field_count, text_bytes, thread, time, age, text, fields[PREDICTED];
};

static void put(struct stream *stream, int64_t *previous, int64_t value) {
    uint64_t difference = (uint64_t)value - (uint64_t)*previous,
             folded = difference << 1 ^ -(difference >> 63);
    uint8_t *at = stream->at;
    for (; folded >= 0x80; folded >>= 7)
        *at++ = (uint8_t)(folded | 0x80);
    *at++ = (uint8_t)folded;
    stream->at = at;
    *previous = value;
}

static int64_t take(struct stream *stream, int64_t *previous) {
    uint64_t folded = *stream->at & 0x7f;
    for (unsigned shift = 7; *stream->at++ & 0x80; shift += 7)
        folded |= (uint64_t)(*stream->at & 0x7f) << shift;
    return *previous = (int64_t)((uint64_t)*previous + (folded >> 1 ^ -(folded & 1)));
}

static void put_fact(struct stream *stream, const struct fact *fact, const int64_t *fields, size_t first) {
    const struct record *record = &fact->record;
    put(stream, &stream->depth, record->depth);
    put(stream, &stream->field_count, record->field_count);
    put(stream, &stream->text_bytes, record->text_bytes);
    put(stream, &stream->thread, record->thread);
    put(stream, &stream->time, record->time_ns);
    put(stream, &stream->age, record->time_ns - fact->first_ns);
    put(stream, &stream->text, (intptr_t)record->text);
    for (unsigned i = 0; i < record->field_count; i++)
        put(stream, &stream->fields[i % PREDICTED], fields[first + i]);
}

static void take_fact(struct stream *stream, struct fact *fact, int64_t *fields) {
    struct record *record = &fact->record;
    record->depth = take(stream, &stream->depth);
    record->field_count = take(stream, &stream->field_count);
    record->text_bytes = take(stream, &stream->text_bytes);
    record->thread = (int32_t)take(stream, &stream->thread);
    record->time_ns = take(stream, &stream->time);
    fact->first_ns = record->time_ns - take(stream, &stream->age);
    record->text = (const char *)take(stream, &stream->text); /* NOLINT(performance-no-int-to-ptr) */
    record->fields = fields;
    for (unsigned i = 0; i < record->field_count; i++)
        fields[i] = take(stream, &stream->fields[i % PREDICTED]);
}

struct fact_shelves *facts_pack(struct fact_pile *pile) {
    uint32_t firsts[KIND_LIMIT] = {0}, kinds = 0;
    for (uint32_t place = arrlenu(pile->facts); place; place--) {
        uint32_t *first = &firsts[pile->facts[place - 1].fact.record.kind];
        kinds += !*first;
        pile->facts[place - 1].next = *first;
        *first = place;
    }
    size_t head_bytes = sizeof(struct fact_shelves) + kinds * sizeof(struct shelf),
           numbers = arrlenu(pile->facts) * NUMBERS_BESIDE_FIELDS + arrlenu(pile->fields);
    struct fact_shelves *roomy = reallocate(NULL, head_bytes + numbers * MAX_NUMBER_BYTES);
    uint8_t *start = (uint8_t *)roomy, *end = start + head_bytes;
    *roomy = (struct fact_shelves){0};
    for (unsigned kind = 0; kind < KIND_LIMIT; kind++) {
        if (!firsts[kind])
            continue;
        struct shelf shelf = {kind, .offset = end - start};
        struct stream stream = {end};
        for (uint32_t place = firsts[kind]; place; place = pile->facts[place - 1].next, shelf.count++) {
            const struct piled_fact *piled = &pile->facts[place - 1];
            put_fact(&stream, &piled->fact, pile->fields, piled->first_field);
            shelf.most_fields = greatest(shelf.most_fields, piled->fact.record.field_count);
        }
        roomy->all[roomy->count++] = shelf;
        end = stream.at;
    }
    struct fact_shelves *shelves = duplicate(roomy, end - start);
    release(roomy);
    table_free(&pile->places);
    arrfree(pile->facts);
    arrfree(pile->fields);
    return shelves;
}

static int64_t named_fields(unsigned kind) {
    int64_t count = 1;
    for (const char *at = kind_info(kind)->field_names; *at; at++)
        count += *at == ',';
    return count;
}

/* Fields that an older writer did not know are 0. */
static void unpack(struct fact_shelves *shelves, struct shelf *shelf) {
    size_t width = greatest(shelf->most_fields, named_fields(shelf->kind)),
           field_bytes = shelf->count * width * sizeof(int64_t);
    struct stream stream = {(uint8_t *)shelves + shelf->offset};
    shelf->unpacked = array_of(shelf->count, sizeof(struct fact), field_bytes);
    shelf->unpacked_at = shelves->unpackings++;
    int64_t *fields = memset(shelf->unpacked + shelf->count, 0, field_bytes);
    for (uint32_t i = 0; i < shelf->count; i++) {
        shelf->unpacked[i].record.kind = shelf->kind;
        take_fact(&stream, &shelf->unpacked[i], fields + i * width);
    }
}

struct fact *facts_of_kind(struct fact_shelves *shelves, unsigned kind) {
    for (struct shelf *shelf = shelves->all; shelf < shelves->all + shelves->count && shelf->kind <= kind;
         shelf++)
        if (shelf->kind == kind) {
            if (!shelf->unpacked)
                unpack(shelves, shelf);
            return shelf->unpacked;
        }
    return NULL;
}

uint32_t facts_mark(const struct fact_shelves *shelves) {
    return shelves->unpackings;
}

void facts_put_back(struct fact_shelves *shelves, uint32_t mark) {
    for (struct shelf *shelf = shelves->all; shelf < shelves->all + shelves->count; shelf++)
        if (shelf->unpacked_at >= mark)
            arrfree(shelf->unpacked);
}
