#include "decoder/analysis/hosts/profile.h"
#include "decoder/platform/host_facts.h"
#include "decoder/trace/read/scrub.h"

static struct profile_entry *entry_for(struct profile *profile, const char *name) {
    if (!profile->entries)
        sh_new_strdup(profile->entries);
    if (shgeti(profile->entries, name) < 0)
        shputs(profile->entries, ((struct profile_entry){.key = (char *)name}));
    return shgetp(profile->entries, name);
}

void profile_add(struct profile *profile, const char *name, const char *value) {
    struct profile_entry *entry = entry_for(profile, name);
    ptrdiff_t at = 0;
    while (at < arrlen(entry->values) && strverscmp(entry->values[at], value) < 0)
        at++;
    if (at == arrlen(entry->values) || !equal(entry->values[at], value))
        arrins(entry->values, at, format("%s", value));
}

void profile_add_unread(struct profile *profile, const char *name, const char *why) {
    struct profile_entry *entry = entry_for(profile, name);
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

const char *profile_value(const struct profile *profile, const char *name) {
    struct profile_entry *entries = profile->entries, *entry = entries ? shgetp_null(entries, name) : NULL;
    if (!entry || !entry->values)
        return NULL;
    return arrlen(entry->values) == 1 ? entry->values[0] : joined(entry->values, " | ");
}

int64_t profile_number(const struct profile *profile, const char *name) {
    const char *text = profile_value(profile, name) ?: "";
    char *end;
    int64_t number = strtoll(text, &end, 10);
    return *text && !*end ? number : -1;
}

static int occurrences(const char *text, char wanted) {
    int count = 0;
    for (; *text; text++)
        count += *text == wanted;
    return count;
}

/* Devices are compared as a set, whatever their bus addresses: gpu.BUS.model becomes gpu.model. */
static const char *without_bus(const char *name) {
    const char *prefix = starts_with(name, "pci.") ? "pci.gpu." : "gpu.";
    return starts_with(name, prefix) && strchr(name, ':') ? format("%s%s", prefix, strrchr(name, '.') + 1)
                                                          : name;
}

static const char *without_serials(const char *name, const char *value) {
    if (equal(name, "pci.gpu.place"))
        return format("%d", (int)max64(occurrences(value, '/') - 1, 0));
    if (starts_with(name, "net.") && ends_with(name, ".addresses") && strpbrk(value, ".:"))
        return strchr(value, '.') ? "IPv4" : "IPv6 only";
    if (equal(name, "env.CUDA_VISIBLE_DEVICES") && (starts_with(value, "GPU-") || starts_with(value, "MIG-")))
        return format("%d by UUID", occurrences(value, ',') + 1);
    return value;
}

struct profile comparable(const struct profile *profile) {
    struct profile result = {.name = profile->name};
    const char *driver = profile_value(profile, "driver.version");
    FOR_EACH_ENTRY (entry, profile->entries) {
        const char *name = without_bus(entry->key);
        if (equal(name, "driver.kernel_module") && (!driver || equal(profile_value(profile, name), driver)))
            name = "driver.version";
        FOR_EACH (value, entry->values)
            profile_add(&result, name, fact_info(name)->weight ? without_serials(name, value) : "");
        if (!entry->values)
            profile_add_unread(&result, name, entry->unread);
    }
    return result;
}

const char *comparable_value(const struct profile *profile, const char *name) {
    struct profile_entry *entries = profile->entries;
    if (entries && shgeti(entries, name) >= 0)
        return profile_value(profile, name);
    if (starts_with(name, "env."))
        return "not set";
    if (starts_with(name, "net."))
        return profile_value(profile, "net.interfaces") ? "none" : NULL;
    return starts_with(name, "ib.") && profile_value(profile, "ib.active_ports") ? "none" : NULL;
}

void profile_to_json(const struct profile *profile, json_t *snapshot) {
    json_t *facts = json_object(), *unread = json_object();
    FOR_EACH_ENTRY (entry, profile->entries)
        json_object_set_new(entry->values ? facts : unread, printable(entry->key),
                            json_text(profile_value(profile, entry->key) ?: entry->unread));
    json_object_set_new(snapshot, "host", json_text(profile->name));
    json_object_set_new(snapshot, "facts", facts);
    json_object_set_new(snapshot, "unread", unread);
}

bool profile_from_json(struct profile *profile, json_t *snapshot) {
    const char *kind, *host, *name;
    json_t *facts, *unread, *value;
    if (json_unpack(snapshot, "{ss ss so so}", "kind", &kind, "host", &host, "facts", &facts, "unread",
                    &unread) ||
        !equal(kind, SNAPSHOT_KIND) || !json_is_object(facts))
        return false;
    profile->name = format("%s", host);
    json_object_foreach (facts, name, value) {
        const char *text = json_string_value(value);
        if (text)
            profile_add(profile, name,
                        starts_with(name, "env.") ? scrub_value(name + strlen("env."), text) : text);
    }
    json_object_foreach (unread, name, value)
        profile_add_unread(profile, name, json_string_value(value) ?: "unread");
    return true;
}
