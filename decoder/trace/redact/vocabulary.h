/* What is known to be public. Redaction replaces everything else. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Each is a list of words, with a space before and after each. */
extern const char standard_folders[], public_packages[], public_libraries[], library_prefixes[],
    device_stems[], public_fields[], hardware_facts[];

bool is_listed(const char *list, const char *word, size_t length);

/* The length of the longest word in the list that begins the text, or 0. */
size_t listed_prefix(const char *list, const char *text, size_t length);

/* A common word, or several joined by underscores or by capitals, in either case. */
bool is_common(const char *word, size_t length);
