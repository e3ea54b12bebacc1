/* A process's facts: the latest record for each key of the kinds that outlive rotation.
 *
 * A rank has hundreds, mostly of sockets, and few are ever looked at. So they lie packed, with their texts in
 * a pool, and each kind is unpacked when it is first asked for. */
#pragma once

#include "common/records.h"
#include "decoder/base/pool.h"

struct fact {
    struct record record;
    int64_t first_ns; /* of the first such record that was read */
};

/* While records are read. All zeros at first. */
struct fact_pile {
    struct table places; /* by kind and key: an index into `facts`, plus one */
    struct piled_fact *facts;
    int64_t *fields;
};

struct fact_shelves;

void facts_note(struct fact_pile *pile, struct pool *pool, const struct record *record, int64_t now);

/* Frees the pile. */
struct fact_shelves *facts_pack(struct fact_pile *pile);

/* An array in the order of their first records, or NULL. */
struct fact *facts_of_kind(struct fact_shelves *shelves, unsigned kind);

/* For a pass over all ranks that keeps no pointer to a fact: frees the kinds that were unpacked since the
 * mark. Texts stay. */
uint32_t facts_mark(const struct fact_shelves *shelves);
void facts_drop_cache(struct fact_shelves *shelves, uint32_t mark);
