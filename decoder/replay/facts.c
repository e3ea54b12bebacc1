#include "decoder/replay/facts.h"

#include "common/format.h"
#include "common/hash.h"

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

/* A fact is a row of numbers: these, then its fields. Before each eight comes a byte that says which of them
 * differ from the row before, and only those differences follow, seven bits to a byte. */
enum { FIELD_COUNT, DEPTH, TEXT_BYTES, THREAD, TIME, AGE, TEXT, FIRST_FIELD };
enum { MAX_ROW = FIRST_FIELD + MAX_RECORD_FIELDS, MAX_NUMBER_BYTES = 11 };

static uint8_t *put_row(uint8_t *at, const int64_t *row, int64_t *before) {
    uint8_t *changed = NULL;
    for (int64_t i = 0; i < FIRST_FIELD + row[FIELD_COUNT]; i++) {
        if (i % 8 == 0)
            *(changed = at++) = 0;
        uint64_t difference = (uint64_t)row[i] - (uint64_t)before[i],
                 folded = difference << 1 ^ -(difference >> 63);
        if (!folded)
            continue;
        *changed |= 1 << i % 8;
        before[i] = row[i];
        for (; folded >= 0x80; folded >>= 7)
            *at++ = (uint8_t)(folded | 0x80);
        *at++ = (uint8_t)folded;
    }
    return at;
}

static const uint8_t *take_row(const uint8_t *at, int64_t *row) {
    for (int64_t i = 0, changed = 0; i < FIRST_FIELD + row[FIELD_COUNT]; i++) {
        changed = i % 8 ? changed >> 1 : *at++;
        if (!(changed & 1))
            continue;
        uint64_t folded = *at & 0x7f;
        for (unsigned shift = 7; *at++ & 0x80; shift += 7)
            folded |= (uint64_t)(*at & 0x7f) << shift;
        row[i] = (int64_t)((uint64_t)row[i] + (folded >> 1 ^ -(folded & 1)));
    }
    return at;
}

/* Packs the facts from `place` on that are of its kind, and returns the end of their bytes. */
static uint8_t *fill_shelf(struct shelf *shelf, uint8_t *at, const struct fact_pile *pile, uint32_t place) {
    int64_t row[MAX_ROW], before[MAX_ROW] = {0};
    for (; place; place = pile->facts[place - 1].next, shelf->count++) {
        const struct piled_fact *piled = &pile->facts[place - 1];
        const struct record *record = &piled->fact.record;
        row[FIELD_COUNT] = record->field_count;
        row[DEPTH] = record->depth;
        row[TEXT_BYTES] = record->text_bytes;
        row[THREAD] = record->thread;
        row[TIME] = record->time_ns;
        row[AGE] = record->time_ns - piled->fact.first_ns;
        row[TEXT] = (intptr_t)record->text;
        for (unsigned i = 0; i < record->field_count; i++)
            row[FIRST_FIELD + i] = pile->fields[piled->first_field + i];
        at = put_row(at, row, before);
        shelf->most_fields = max64(shelf->most_fields, record->field_count);
    }
    return at;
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
           numbers = arrlenu(pile->facts) * FIRST_FIELD + arrlenu(pile->fields);
    struct fact_shelves *roomy = reallocate(NULL, head_bytes + numbers * MAX_NUMBER_BYTES);
    uint8_t *start = (uint8_t *)roomy, *end = start + head_bytes;
    *roomy = (struct fact_shelves){0};
    for (uint32_t place = 1; place <= arrlenu(pile->facts); place++) {
        unsigned kind = pile->facts[place - 1].fact.record.kind;
        if (firsts[kind] != place)
            continue;
        struct shelf *shelf = &roomy->all[roomy->count++];
        *shelf = (struct shelf){kind, .offset = end - start};
        end = fill_shelf(shelf, end, pile, firsts[kind]);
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
    size_t width = max64(shelf->most_fields, named_fields(shelf->kind)),
           field_bytes = shelf->count * width * sizeof(int64_t);
    const uint8_t *at = (uint8_t *)shelves + shelf->offset;
    int64_t row[MAX_ROW] = {0};
    shelf->unpacked = array_of(shelf->count, sizeof(struct fact), field_bytes);
    shelf->unpacked_at = shelves->unpackings++;
    int64_t *fields = memset(shelf->unpacked + shelf->count, 0, field_bytes);
    for (uint32_t i = 0; i < shelf->count; i++) {
        at = take_row(at, row);
        const char *text = (const char *)row[TEXT]; /* NOLINT(performance-no-int-to-ptr) */
        shelf->unpacked[i] = (struct fact){
            {shelf->kind, row[DEPTH], row[FIELD_COUNT], row[TEXT_BYTES], (int32_t)row[THREAD], row[TIME],
             memcpy(fields + i * width, row + FIRST_FIELD, row[FIELD_COUNT] * sizeof *row), text},
            row[TIME] - row[AGE]};
    }
}

struct fact *facts_of_kind(struct fact_shelves *shelves, unsigned kind) {
    for (struct shelf *shelf = shelves->all; shelf < shelves->all + shelves->count; shelf++)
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

void facts_drop_cache(struct fact_shelves *shelves, uint32_t mark) {
    for (struct shelf *shelf = shelves->all; shelf < shelves->all + shelves->count; shelf++)
        if (shelf->unpacked_at >= mark)
            arrfree(shelf->unpacked);
}
