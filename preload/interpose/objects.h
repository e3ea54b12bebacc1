/* Reads the dynamic tables of loaded objects.
 *
 * The dl* functions are no use for this: they miss libraries that were loaded RTLD_LOCAL, and every
 * call of ours would erase the job's pending dlerror(). */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Not strncmp: a sanitizer replaces that, and calls our dlsym before its replacements work. */
static inline bool name_begins(const char *name, const char *prefix) {
    while (*prefix && *name == *prefix)
        name++, prefix++;
    return !*prefix;
}

static inline bool name_is(const char *name, const char *other) {
    while (*other && *name == *other)
        name++, other++;
    return *name == *other;
}

struct object {
    const struct dl_phdr_info *info;
    unsigned position; /* in load order */
    const ElfW(Dyn) * dynamic;
};

struct tables {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *sysv_hash;
    const uint16_t *versions;
};

/* Visits in load order until `visit` returns true. No object is unloaded meanwhile, visits by different
 * threads exclude each other, and they may nest. fork waits for them. */
typedef bool object_visitor(void *context, const struct object *object);
void objects_each(object_visitor *visit, void *context);
void objects_guard_fork(void);

/* Returns once the loader's list could be locked, which in a forked child may be never; see inherited.h. */
void objects_await_lock(void);

/* fork waits between these too, for a fraction of a second at most. They may nest. */
void objects_hold_forks(void);
void objects_release_forks(void);

uintptr_t object_value(const struct object *object, int64_t tag);
const void *object_table(const struct object *object, int64_t tag);
struct tables object_tables(const struct object *object);
bool object_holds(const struct object *object, const void *address);
bool object_is_ours(const struct object *object);

/* The default version of a symbol that the object defines, or NULL. */
const ElfW(Sym) * object_entry(const struct object *object, const char *name);
void *object_symbol(const struct object *object, const char *name, bool *versioned);

/* The first definition outside this library; and the first after it, as RTLD_NEXT would find if every
 * library were global. */
void *objects_find(const char *name);
void *objects_find_next(const char *name);

/* The definition in the object that holds `address`, else the first after this library. */
void *objects_find_beside(const void *address, const char *name);

/* The path of the object that holds `address`, valid while that is loaded; or NULL. */
const char *objects_path(const void *address);
