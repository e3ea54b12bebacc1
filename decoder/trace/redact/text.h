/* Replaces what is not known to be public in a text. A word gets the same pseudonym wherever it stands. */
#pragma once

#include "common/key.h"

#include <stdbool.h>

struct redactor {
    struct key key;
    const char *
        *own_names; /* array: the host and the job, which are replaced even if they are common words */
};

/* Every function returns allocated text. */
typedef char *text_redaction(const struct redactor *redactor, const char *text);

/* One pseudonym for all of it. Empty stays empty. */
text_redaction redact_whole;

/* A host's name or its address. A short name and the start of the full name stay alike. */
text_redaction redact_host;

/* Keeps punctuation, numbers and common words. Of the folders in an absolute path, only standard ones. */
text_redaction redact_message;

/* As a message, but a long number may be a job's id. For store keys and the like. */
text_redaction redact_label;

/* As a label, and keeps what shows which library a function or a thread belongs to. */
text_redaction redact_symbol;

/* As a symbol, with only standard folders. Keeps the part in a public package, or a public library's name. */
text_redaction redact_path;

/* A network device, or a list of them. A name that is a prefix of another stays so, for NCCL matches by
 * prefix. */
text_redaction redact_devices;

/* Where the path enters Python's own files or a public package, or names a public library; or NULL. */
const char *public_part(const char *path);
