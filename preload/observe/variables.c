#include "preload/observe/variables.h"

#include "common/hash.h"
#include "common/host/variables.h"
#include "preload/record/ring.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_VARIABLES = 256, MAX_NAME = 96 };

static struct {
    atomic_bool busy;
    struct known {
        uint64_t name_hash, value_hash;
        bool seen;
    } known[MAX_VARIABLES];
    size_t count;
} recorded PER_PROCESS;

static void note(const char *name, const char *value) {
    uint64_t name_hash = hash_text(0, name), value_hash = hash_text(0, value) | 1;
    struct known *known = recorded.known;
    while (known < recorded.known + recorded.count && known->name_hash != name_hash)
        known++;
    if (known == recorded.known + MAX_VARIABLES)
        return;
    recorded.count += known == recorded.known + recorded.count;
    if (known->value_hash != value_hash)
        record_fact(KIND_VARIABLE, FIELDS(variable, (int64_t)name_hash, true), TEXTS(name, value));
    *known = (struct known){name_hash, value_hash, true};
}

void variables_record(void) {
    if (atomic_exchange(&recorded.busy, true))
        return;
    for (char **entry = environ; entry && *entry; entry++) {
        char name[MAX_NAME];
        size_t length = strcspn(*entry, "=");
        if (length >= sizeof name || !(*entry)[length])
            continue;
        memcpy(name, *entry, length);
        name[length] = 0;
        if (variable_is_allowed(name, *entry + length + 1))
            note(name, *entry + length + 1);
    }
    for (struct known *known = recorded.known; known < recorded.known + recorded.count; known++) {
        if (!known->seen && known->value_hash) {
            record_fact(KIND_VARIABLE, FIELDS(variable, (int64_t)known->name_hash, false), NULL);
            known->value_hash = 0;
        }
        known->seen = false;
    }
    recorded.busy = false;
}

bool variables_give_rank(void) {
    for (const struct rank_variables *names = rank_variables; names->rank; names++)
        if (getenv(names->rank))
            return true;
    return false;
}
