/* Finds the traces among the paths that a user gives, and sorts their files by process. */
#pragma once

#include "decoder/trace/read/trace_file.h"

/* One process's files: its generations, its ring, and copies of them. Or else one member of a pack. */
struct process_files {
    struct identity identity;
    struct instant started;
    struct trace_file *files, *rings; /* arrays */
};

/* Start with all zeros. */
struct catalog {
    struct process_files *sources; /* array */
    const char **problems; /* array: "PATH: cause" for whatever looked like a trace and could not be used */
    bool (*wants)(const char *file_name); /* optional: a filter on the files inside folders */
    bool is_over_limit;                   /* a problem says which, and nothing more was read */

    /* The rest is private to read/. */
    struct {
        uint64_t key;
        struct copies *value;
    } * by_id;
    const char **others; /* array: files in folders that are not named as traces are */
    struct conversion *conversions;
    struct {
        uint64_t files, held_bytes, unpacked_bytes;
    } spent;
};

/* Takes a trace, a pack, an archive, a file for a converter, or "-" for any of these on standard input.
 * In a folder and those below it, takes the files that are named as traces are.
 * False if `path` does not exist, or past a limit. */
bool catalog_add_path(struct catalog *catalog, const char *path);

/* Looks into the folders' other files, and runs the converters. False past a limit. */
bool catalog_finish(struct catalog *catalog);

/* "a trace", "a pack" and the like, if the file is one or is named like one; else NULL. */
const char *catalog_name_evidence(const char *path);

/* Takes one trace file or ring. */
void catalog_add_part(struct catalog *catalog, struct trace_file part);
