/* Finds the traces among the paths that a user gives, and sorts their files by process. */
#ifndef DECODER_READ_CATALOG_H
#define DECODER_READ_CATALOG_H

#include "decoder/read/part.h"

/* One process's files: its generations, its ring, and copies of them. */
struct source {
    struct identity identity;
    struct instant started;
    struct part *files, *rings; /* arrays */
};

struct catalog {
    struct source *sources; /* array */
    const char **problems;  /* array: "PATH: cause" for whatever looked like a trace and could not be used */
    bool (*wants)(const char *file_name); /* optional: a filter on the files inside folders */
    struct {
        uint64_t key;
        size_t value;
    } * by_id;
};

/* A folder is searched to any depth, for files named as traces are. Other files in it are ignored.
 * False if `path` does not exist. */
bool catalog_add_path(struct catalog *catalog, const char *path);
void catalog_add_part(struct catalog *catalog, struct part part);

#endif
