#include "preload/interpose/objects.h"

#include "common/raw.h"
#include "preload/interpose/inherited.h"

#include <pthread.h>
#include <stdatomic.h>

/* A child inherits the lock that dl_iterate_phdr holds, and would hang in its first dlopen. So fork and
 * our visits wait for each other, but never for long: the wait itself must not become a deadlock. */
enum { PATIENCE_STEPS = 2000, HIDDEN_VERSION = 0x8000 };
static atomic_int visiting, forking;
static __thread unsigned nesting __attribute__((tls_model("initial-exec")));

static void pause_briefly(void) {
    raw_sleep(100000);
}

static void before_fork(void) {
    forking++;
    for (int i = 0; !nesting && visiting && i < PATIENCE_STEPS; i++)
        pause_briefly();
    nesting++; /* other fork handlers may look symbols up */
}

static void after_fork_in_parent(void) {
    nesting--;
    forking--;
}

static void after_fork_in_child(void) {
    nesting--;
    forking = 0;
    visiting = nesting > 0;
    inherited_take_stock();
}

void objects_guard_fork(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

uintptr_t object_value(const struct object *object, int64_t tag) {
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const void *object_table(const struct object *object, int64_t tag) {
    uintptr_t value = object_value(object, tag), base = object->info->dlpi_addr;
    return (const void *)(value && value < base ? base + value : value); /* the loader relocates most */
}

bool object_holds(const struct object *object, const void *address) {
    const struct dl_phdr_info *info = object->info;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++)
        if (header->p_type == PT_LOAD &&
            (uintptr_t)address - info->dlpi_addr - header->p_vaddr < header->p_memsz)
            return true;
    return false;
}

bool object_is_ours(const struct object *object) {
    return object->dynamic == _DYNAMIC;
}

struct visit {
    object_visitor *visit;
    void *context;
    unsigned position;
};

static int visit_one(struct dl_phdr_info *info, size_t size __attribute__((unused)), void *context) {
    struct visit *visit = context;
    struct object object = {info, visit->position++};
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++)
        if (header->p_type == PT_DYNAMIC)
            object.dynamic = (const ElfW(Dyn) *)(info->dlpi_addr + header->p_vaddr);
    inherited_remember(&object);
    return visit->visit(visit->context, &object);
}

void objects_hold_forks(void) {
    for (int i = 0; !nesting; i++) {
        visiting++;
        if (!forking || i == PATIENCE_STEPS)
            break;
        visiting--;
        pause_briefly();
    }
    nesting++;
}

void objects_release_forks(void) {
    if (--nesting == 0)
        visiting--;
}

typedef __typeof__(dl_iterate_phdr) iterator;

/* libc's own, for the same reason as name_is. The list needs no lock as far as libc, which never leaves. */
static iterator *find_iterator(void) {
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        struct dl_phdr_info info;
        info.dlpi_addr = map->l_addr;
        struct object object = {&info, 0, map->l_ld};
        if (object_entry(&object, "gnu_get_libc_version"))
            return (iterator *)object_symbol(&object, "dl_iterate_phdr", NULL) ?: dl_iterate_phdr;
    }
    return dl_iterate_phdr;
}

static iterator *libc_iterator(void) {
    static iterator *_Atomic found;
    if (!found)
        found = find_iterator();
    return found;
}

void objects_each(object_visitor *visit, void *context) {
    objects_hold_forks();
    if (!inherited_each(visit, context))
        libc_iterator()(visit_one, &(struct visit){visit, context});
    objects_release_forks();
}

static int stop_at_once(struct dl_phdr_info *info, size_t size, void *context) {
    (void)info, (void)size, (void)context;
    return 1;
}

void objects_await_lock(void) {
    libc_iterator()(stop_at_once, NULL);
}

struct tables object_tables(const struct object *object) {
    return (struct tables){object_table(object, DT_SYMTAB), object_table(object, DT_STRTAB),
                           object_table(object, DT_GNU_HASH), object_table(object, DT_HASH),
                           object_table(object, DT_VERSYM)};
}

static bool defines(const struct tables *tables, uint32_t index, const char *name) {
    const ElfW(Sym) *symbol = &tables->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC &&
           !(tables->versions && tables->versions[index] & HIDDEN_VERSION) &&
           name_is(tables->names + symbol->st_name, name);
}

static uint32_t find_by_gnu_hash(const struct tables *tables, const char *name) {
    const uint32_t *table = tables->gnu_hash;
    uint32_t hash = 5381, bucket_count = table[0], first = table[1], bloom_words = table[2];
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        hash = hash * 33 + *c;
    const uint32_t *buckets = (const uint32_t *)((const uintptr_t *)(table + 4) + bloom_words);
    const uint32_t *chain = buckets + bucket_count;
    for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i && i >= first; i++) {
        if ((chain[i - first] | 1) == (hash | 1) && defines(tables, i, name))
            return i;
        if (chain[i - first] & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_sysv_hash(const struct tables *tables, const char *name) {
    const uint32_t *table = tables->sysv_hash;
    uint32_t hash = 0, bucket_count = table[0];
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        hash = (hash << 4) + *c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t i = bucket_count ? table[2 + hash % bucket_count] : 0;
    while (i && !defines(tables, i, name))
        i = table[2 + bucket_count + i];
    return i;
}

const ElfW(Sym) * object_entry(const struct object *object, const char *name) {
    struct tables tables = object_tables(object);
    if (!tables.symbols || !tables.names)
        return NULL;
    uint32_t index = tables.gnu_hash    ? find_by_gnu_hash(&tables, name)
                     : tables.sysv_hash ? find_by_sysv_hash(&tables, name)
                                        : 0;
    return index ? &tables.symbols[index] : NULL;
}

void *object_symbol(const struct object *object, const char *name, bool *versioned) {
    const ElfW(Sym) *symbol = object_entry(object, name);
    if (symbol && versioned) {
        struct tables tables = object_tables(object);
        *versioned = tables.versions && tables.versions[symbol - tables.symbols] > VER_NDX_GLOBAL;
    }
    return symbol ? (void *)(object->info->dlpi_addr + symbol->st_value) : NULL;
}

struct search {
    const char *name;
    const void *beside;
    bool started;
    void *found;
};

static bool search_one(void *context, const struct object *object) {
    struct search *search = context;
    if (object_is_ours(object))
        search->started = !search->beside;
    else if (search->started || (search->beside && object_holds(object, search->beside)))
        search->found = object_symbol(object, search->name, NULL);
    return search->found;
}

static void *find(struct search search) {
    objects_each(search_one, &search);
    return search.found;
}

void *objects_find(const char *name) {
    return find((struct search){name, .started = true});
}

void *objects_find_next(const char *name) {
    return find((struct search){name});
}

void *objects_find_beside(const void *address, const char *name) {
    return find((struct search){name, address}) ?: objects_find_next(name);
}

static bool name_holder(void *context, const struct object *object) {
    struct search *search = context;
    if (object_holds(object, search->beside))
        search->name = object->info->dlpi_name;
    return search->name;
}

const char *objects_path(const void *address) {
    struct search search = {.beside = address};
    objects_each(name_holder, &search);
    return search.name;
}
