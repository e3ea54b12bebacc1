#include "preload/record/overflow.h"

#include "preload/interpose/hook_table.h"
#include "preload/record/state.h"

#include <stdatomic.h>

static struct { _Atomic int64_t limit, count, taken; } tables[OVERFLOW_LIMIT] PER_PROCESS;

bool overflow_count(enum overflow table, int64_t limit) {
    tables[table].limit = limit;
    return tables[table].count++ == 0;
}

bool overflow_take_change(enum overflow table, struct overflow_fields *fields) {
    bool is_of_hooks = table == OVERFLOW_LIBRARY_COPIES; /* the layer below counts those */
    int64_t count = is_of_hooks ? hooks_unserved : tables[table].count;
    *fields = (struct overflow_fields){
        .table = table, .limit = is_of_hooks ? HOOK_COPIES : tables[table].limit, .count = count};
    return count && atomic_exchange(&tables[table].taken, count) != count;
}
