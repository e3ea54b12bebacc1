/* The user's secret behind pseudonyms and the digests of withheld values. No trace holds it, so a guess at
 * what those stand for cannot be checked. */
#pragma once

#include "common/files.h"

#include <limits.h>
#include <sys/stat.h>

struct key {
    uint64_t halves[2];
};

/* What key_load's file tasks work on. */
struct key_file {
    char path[PATH_MAX]; /* "" if there is no home */
    char other_path[PATH_MAX + 32], line[1024];
    struct stat folder;
};

/* From RANKTRACE_REDACT_KEY, or else from the user's key file, which is made if it is missing. Allocates
 * nothing. Returns 0 or a negative errno. */
int key_load(struct key *key, struct key_file *file, file_runner *run);

/* SipHash-2-4. Those in hash.h can be run backwards. */
uint64_t key_hash(const struct key *key, const void *data, size_t size);

/* Tells keys apart, and is never 0. */
int64_t key_fingerprint(const struct key *key);
