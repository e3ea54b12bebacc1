#include "decoder/analysis/hosts/profile.h"

#include <inttypes.h>

static struct trait_entry *entry_for(struct profile *profile, const char *name) {
    if (!profile->traits)
        sh_new_strdup(profile->traits);
    if (shgeti(profile->traits, name) < 0)
        shputs(profile->traits, ((struct trait_entry){(char *)name}));
    return shgetp(profile->traits, name);
}

void profile_add(struct profile *profile, const char *name, const char *value) {
    struct trait_entry *entry = entry_for(profile, name);
    ptrdiff_t at = 0;
    while (at < arrlen(entry->values) && strverscmp(entry->values[at], value) < 0)
        at++;
    if (at < arrlen(entry->values) && equal(entry->values[at], value))
        return;
    arrput(entry->values, NULL);
    memmove(entry->values + at + 1, entry->values + at, (arrlen(entry->values) - 1 - at) * sizeof(char *));
    entry->values[at] = format("%s", value);
}

void profile_add_unread(struct profile *profile, const char *name, const char *why) {
    struct trait_entry *entry = entry_for(profile, name);
    entry->unread = entry->unread ?: format("%s", why);
}

void profile_add_fact(void *profile, const char *name, const char *value, int error) {
    if (error)
        profile_add_unread(profile, name, strerror(error));
    else
        profile_add(profile, name, value);
}

const char *nccl_release_text(int64_t version) {
    return format("%" PRId64 ".%" PRId64 ".%" PRId64, version / 10000, version / 100 % 100, version % 100);
}

const char *cuda_release_text(int64_t version) {
    return format("%" PRId64 ".%" PRId64, version / 1000, version % 1000 / 10);
}

static void add_library(struct profile *profile, const struct record *record) {
    const struct library_fields *library = (const void *)record->fields;
    if (library->library == LIBRARY_NCCL) {
        profile_add(profile, "nccl.version", nccl_release_text(library->version));
        profile_add(profile, "nccl.path", record_text(record, 0));
    } else if (library->library == LIBRARY_CUDA) {
        profile_add(profile, "cuda.driver.version", cuda_release_text(library->version));
        profile_add(profile, "cuda.driver.path", record_text(record, 0));
    } else if (library->library == LIBRARY_TORCH && library->version) {
        profile_add(profile, "pytorch.version", nccl_release_text(library->version));
    } else if (library->library == LIBRARY_PYTHON) {
        profile_add(profile, "python.version", record_text(record, 1));
    }
}

void profile_add_record(struct profile *profile, const struct record *record) {
    const char *first = record_text(record, 0), *second = record_text(record, 1);
    if (record->kind == KIND_HOST_FACT && equal(first, "cuda.runtime.version") && *second)
        profile_add(profile, first, cuda_release_text(strtoll(second, NULL, 10)));
    else if (record->kind == KIND_HOST_FACT)
        profile_add_fact(profile, first, second,
                         (int)((const struct host_fact_fields *)record->fields)->error);
    else if (record->kind == KIND_VARIABLE && *first)
        profile_add(profile, format("env.%s", first), second);
    else if (record->kind == KIND_GPU)
        profile_add(profile, format("gpu.%s.uuid", second), first);
    else if (record->kind == KIND_LIBRARY)
        add_library(profile, record);
}

static const char *joined(const struct trait_entry *entry) {
    if (arrlen(entry->values) < 2)
        return entry->values ? entry->values[0] : NULL;
    char *text = NULL;
    FOR_EACH (value, entry->values)
        append(&text, "%s%s", text ? " | " : "", value);
    return text;
}

const char *profile_value(const struct profile *profile, const char *name) {
    struct trait_entry *traits = profile->traits, *entry = traits ? shgetp_null(traits, name) : NULL;
    return entry ? joined(entry) : NULL;
}

bool profile_number(const struct profile *profile, const char *name, int64_t *number) {
    const char *text = profile_value(profile, name) ?: "";
    char *end;
    *number = strtoll(text, &end, 10);
    return *text && !*end;
}
