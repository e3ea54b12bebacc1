#include "decoder/cli/doctor/snapshot.h"

#include "decoder/base/json.h"
#include "decoder/trace/read/scrub.h"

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
