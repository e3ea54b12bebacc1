#include "preload/interpose/inherited.h"

#include "common/raw.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/uio.h>

enum { MAX_OBJECTS = 4096 };

/* By position. Written under the loader's lock. */
static struct {
    struct segments {
        const ElfW(Dyn) * dynamic;
        const char *name;
        const ElfW(Phdr) * headers;
        ElfW(Half) count;
    } of[MAX_OBJECTS];
    unsigned long long unloads;
} seen;

static struct {
    atomic_bool is_current;
    pthread_mutex_t lock; /* stands in for the loader's */
    unsigned depth, count;
    atomic_int closing;
    const struct link_map *unmapped;
    const struct link_map *maps[MAX_OBJECTS];
} inherited;

void inherited_remember(const struct object *object) {
    const struct dl_phdr_info *info = object->info;
    seen.unloads = info->dlpi_subs;
    if (object->position < MAX_OBJECTS)
        seen.of[object->position] = (struct segments){.dynamic = object->dynamic,
                                                      .name = info->dlpi_name,
                                                      .headers = info->dlpi_phdr,
                                                      .count = info->dlpi_phnum};
}

static bool is_unmapped(const void *address) {
    unsigned char resident;
    return address && RAW(mincore, (uintptr_t)address & -getauxval(AT_PAGESZ), 1, &resident) == -ENOMEM;
}

/* A dlclose that the fork interrupted may have unmapped an object that is still listed. That is looked for
 * now, before the child maps something else there. */
void inherited_after_fork(void) {
    const struct link_map *map = _r_debug.r_map;
    inherited.lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    inherited.depth = inherited.count = 0;
    inherited.closing = 0;
    for (; map && inherited.count < MAX_OBJECTS; map = map->l_next) {
        inherited.maps[inherited.count++] = map;
        if (_r_debug.r_state != RT_CONSISTENT && is_unmapped(map->l_ld))
            inherited.unmapped = map;
    }
    inherited.is_current = !map;
}

/* Follows no pointer to an object that was not inherited, since that may be on its way out again. */
static bool list_is_unchanged(void) {
    const struct link_map *next = _r_debug.r_map;
    for (unsigned i = 0; i < inherited.count; i++) {
        if (next != inherited.maps[i])
            return false;
        next = __atomic_load_n(&next->l_next, __ATOMIC_ACQUIRE);
    }
    return !next;
}

/* Right for all but prelinked objects and those whose headers patchelf has moved. */
static struct segments guess_segments(const struct link_map *map) {
    enum { SMALLEST_PAGE = 4096 };
    ElfW(Ehdr) elf = {0};
    struct iovec to = {.iov_base = &elf, .iov_len = sizeof elf},
                 from = {.iov_base = (void *)map->l_addr, .iov_len = sizeof elf};
    long pid = RAW(getpid);
    RAW(process_vm_readv, pid, &to, 1, &from, 1);
    if (elf.e_phoff != sizeof elf || sizeof elf + elf.e_phnum * sizeof(ElfW(Phdr)) > SMALLEST_PAGE)
        return (struct segments){0};
    const ElfW(Phdr) *headers = (const void *)(map->l_addr + sizeof elf);
    for (unsigned i = 0; i < elf.e_phnum; i++)
        if (headers[i].p_type == PT_DYNAMIC && map->l_addr + headers[i].p_vaddr == (uintptr_t)map->l_ld)
            return (struct segments){
                .dynamic = map->l_ld, .name = map->l_name, .headers = headers, .count = elf.e_phnum};
    return (struct segments){0};
}

/* An object keeps its position, or moves up when an earlier one is unloaded. */
static struct segments segments_of(const struct link_map *map, unsigned position) {
    for (const struct segments *known = seen.of + position; known < seen.of + MAX_OBJECTS && known->name;
         known++)
        if (known->dynamic == map->l_ld && known->name == map->l_name)
            return *known;
    return guess_segments(map);
}

static void visit_inherited(object_visitor *visit, void *context) {
    for (unsigned i = 0; i < inherited.count; i++) {
        const struct link_map *map = inherited.maps[i];
        struct segments segments = segments_of(map, i);
        struct dl_phdr_info info = {.dlpi_addr = map->l_addr,
                                    .dlpi_name = map->l_name,
                                    .dlpi_phdr = segments.headers,
                                    .dlpi_phnum = segments.count,
                                    .dlpi_adds =
                                        ~0ULL - inherited.count, /* unlike any count of the loader's */
                                    .dlpi_subs = seen.unloads};
        if (map != inherited.unmapped &&
            visit(context, &(struct object){.info = &info, .position = i, .dynamic = map->l_ld}))
            return;
    }
}

bool inherited_each(object_visitor *visit, void *context) {
    if (!inherited.is_current)
        return false;
    pthread_mutex_lock(&inherited.lock);
    if (!inherited.depth && inherited.is_current && (inherited.closing || !list_is_unchanged()))
        inherited.is_current = false;
    bool is_current = inherited.is_current;
    if (is_current) {
        inherited.depth++;
        visit_inherited(visit, context);
        inherited.depth -= inherited.depth > 0; /* a signal handler may have forked meanwhile */
    }
    pthread_mutex_unlock(&inherited.lock);
    return is_current;
}

void inherited_close_begins(void) {
    if (!inherited.is_current)
        return;
    pthread_mutex_lock(&inherited.lock); /* waits for a visit that is under way */
    inherited.closing++;
    pthread_mutex_unlock(&inherited.lock);
}

void inherited_close_ends(void) {
    if (inherited.closing > 0)
        inherited.closing--;
}
