/* A host's profile in the JSON that `doctor` saves and `diff` reads. */
#pragma once

#include "decoder/analysis/hosts/profile.h"

#include <jansson.h>

/* The keys "host", "facts" and "unread". */
void profile_to_json(const struct profile *profile, json_t *snapshot);
bool profile_from_json(struct profile *profile, json_t *snapshot);

#define SNAPSHOT_KIND "ranktrace-doctor"
