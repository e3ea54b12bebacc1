/* Where a command writes: the file that -o names, or stdout for NULL and "-". Failures end the command. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Refuses a path that holds evidence: a trace, a ring, a pack, an archive, a dump, or one of the `count`
 * inputs. Call it before the work. */
void output_check(const char *path, int count, char **inputs);

/* One at a time. A regular file is owner-only like the traces, and is replaced only by a whole new one. */
FILE *output_open(const char *path);
void output_close(FILE *out, bool is_whole); /* errno says why it is not. stdout is only flushed. */
