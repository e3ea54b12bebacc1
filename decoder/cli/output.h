/* The file that a command's -o names. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* False, after a complaint, if writing there would destroy evidence: a trace, a ring, a pack, an archive, a
 * dump, or any of the `count` inputs. Call it before the work. `path` may be NULL. */
bool output_is_free(const char *path, int count, char **inputs);

/* Has `put` write the file. A regular file is replaced only once the new one is whole, and is owner-only like
 * the traces. False after a complaint. */
bool output_save(const char *path, bool (*put)(FILE *out, const void *context), const void *context);
