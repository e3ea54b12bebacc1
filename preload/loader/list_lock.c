#include "preload/loader/list_lock.h"

#include "common/raw.h"
#include "preload/loader/objects.h"

#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>

static pthread_mutex_t *list_lock;
static const struct link_map *stale;

struct watch {
    char *start, *end; /* the loader's variables */
    pthread_mutex_t *found;
    unsigned depth, matches;
};

static bool is_held(const pthread_mutex_t *mutex, pid_t owner, unsigned depth) {
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP && mutex->__data.__owner == owner &&
           mutex->__data.__count == depth && mutex->__data.__lock;
}

static bool find_variables(void *context, const struct object *object) {
    struct watch *watch = context;
    const ElfW(Sym) *symbol = object_entry(object, "_rtld_global");
    if (symbol) {
        watch->start = (char *)(object->info->dlpi_addr + symbol->st_value);
        watch->end = watch->start + symbol->st_size;
    }
    return symbol;
}

/* Nothing else in the loader is held that many times over. */
static bool look_from_within(void *context, const struct object *object __attribute__((unused))) {
    enum { DEPTH = 5 };
    struct watch *watch = context;
    if (++watch->depth < DEPTH) {
        objects_each(look_from_within, watch);
        return true;
    }
    pid_t self = (pid_t)RAW(gettid);
    for (char *at = watch->start; at + sizeof *list_lock <= watch->end; at += _Alignof(pthread_mutex_t))
        if (is_held((pthread_mutex_t *)at, self, DEPTH))
            watch->found = (pthread_mutex_t *)at, watch->matches++;
    return true;
}

void list_lock_find(void) {
    struct watch watch = {0};
    objects_each(find_variables, &watch);
    if (watch.start)
        objects_each(look_from_within, &watch);
    if (watch.matches == 1)
        list_lock = watch.found;
}

static bool is_unmapped(const void *address) {
    unsigned char resident;
    return address && RAW(mincore, (uintptr_t)address & -getauxval(AT_PAGESZ), 1, &resident) == -ENOMEM;
}

/* In glibc 2.28 to 2.42 three things take the lock. A visit changes nothing, and dlopen links an object in
 * with one store. dlclose unmaps an object, unlinks it and then frees it, so the list can always be walked,
 * but one of its objects may be gone. That is looked for now, before the child maps something else there. */
void list_lock_free(void) {
    if (!list_lock || !list_lock->__data.__lock)
        return;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (is_unmapped(map->l_ld))
            stale = map;
    *list_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

bool list_lock_is_stale(const struct dl_phdr_info *object) {
    return stale && object->dlpi_name == stale->l_name;
}
