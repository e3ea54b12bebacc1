#include "decoder/trace/redact/vocabulary.h"

#include "decoder/base/embed.h"
#include "decoder/base/text.h"

#include <ctype.h>

EMBED_TEXT(vocabulary, "decoder/trace/redact/vocabulary.txt");

static bool find(const char *list, const char *text, size_t length, bool whole_word) {
    if (!length || memchr(text, ' ', length) || memchr(text, '\n', length))
        return false;
    /* A list that does not exist is empty. */
    const char *start = strchrnul(strstr(vocabulary, list) ?: "", '\n'), *end = strchrnul(start, '[');
    for (const char *at = memmem(start, end - start, text, length); at;
         at = memmem(at + 1, end - at - 1, text, length))
        if (isspace(at[-1]) && (!whole_word || isspace(at[length])))
            return true;
    return false;
}

bool is_listed(const char *list, const char *word, size_t length) {
    return find(list, word, length, true);
}

bool begins_listed_word(const char *list, const char *text, size_t length) {
    return find(list, text, length, false);
}

size_t listed_prefix(const char *list, const char *text, size_t length) {
    size_t longest = 0;
    for (size_t size = 1; size <= length && begins_listed_word(list, text, size); size++)
        longest = is_listed(list, text, size) ? size : longest;
    return longest;
}

static bool is_common_word(const char *word, size_t length) {
    char lower[32];
    for (size_t i = 0; i < length && i < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)word[i]);
    return length <= sizeof lower && is_listed("[common]", lower, length);
}

/* As in ncclAllReduce, or in TCPStore. */
static bool starts_part(const char *at, const char *end) {
    return isupper((unsigned char)*at) &&
           (islower((unsigned char)at[-1]) || (at + 1 < end && islower((unsigned char)at[1])));
}

/* A lone letter in a compound tells hosts apart, as in node_a. */
bool is_common(const char *word, size_t length) {
    if (is_common_word(word, length))
        return true;
    for (const char *end = word + length, *next; word < end; word = next) {
        next = word + 1;
        if (*word == '_')
            continue;
        while (next < end && *next != '_' && !starts_part(next, end))
            next++;
        if (next - word < 2 || !is_common_word(word, next - word))
            return false;
    }
    return true;
}
