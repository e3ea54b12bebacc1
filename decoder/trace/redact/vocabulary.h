/* What is known to be public: the lists in vocabulary.txt, named like "[folders]". All else is redacted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool is_listed(const char *list, const char *word, size_t length);
bool begins_listed_word(const char *list, const char *text, size_t length);

/* The length of the longest word in the list that begins the text, or 0. */
size_t listed_prefix(const char *list, const char *text, size_t length);

/* A common word, or several joined by underscores or by capitals, in either case. */
bool is_common(const char *word, size_t length);
