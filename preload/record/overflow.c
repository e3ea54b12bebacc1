#include "preload/record/overflow.h"

#include "preload/interpose/hook_table.h"
#include "preload/record/ring.h"

static struct { _Atomic int64_t limit, count, recorded; } tables[OVERFLOW_LIMIT] PER_PROCESS;

bool overflow_count(enum overflow table, int64_t limit) {
    tables[table].limit = limit;
    return tables[table].count++ == 0;
}

void overflow_record(void) {
    tables[OVERFLOW_LIBRARY_COPIES].limit = HOOK_COPIES;
    tables[OVERFLOW_LIBRARY_COPIES].count = hooks_unserved;
    for (int table = 0; table < OVERFLOW_LIMIT; table++) {
        int64_t count = tables[table].count;
        if (count && atomic_exchange(&tables[table].recorded, count) != count)
            record_fact(KIND_OVERFLOW,
                        FIELDS(overflow, .table = table, .limit = tables[table].limit, .count = count), NULL);
    }
}
