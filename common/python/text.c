#include "common/python/text.h"

#include <stdint.h>
#include <string.h>

static uint32_t character_at(const void *characters, size_t width, size_t index) {
    uint32_t value = 0;
    memcpy(&value, (const char *)characters + index * width, width); /* little-endian */
    return !value || (value >= 0xd800 && value <= 0xdfff) || value > 0x10ffff ? '?' : value;
}

static size_t encoded_size(uint32_t character) {
    return 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
}

void python_text_encode(char *out, size_t size, const void *characters, size_t width, size_t count,
                        enum python_keep keep) {
    size_t kept = 0;
    for (size_t used = 0; kept < count; kept++) {
        used +=
            encoded_size(character_at(characters, width, keep == PYTHON_KEEP_END ? count - 1 - kept : kept));
        if (used >= size)
            break;
    }
    size_t first = keep == PYTHON_KEEP_END ? count - kept : 0;
    for (size_t i = first; i < first + kept; i++) {
        static const uint8_t lead[] = {0, 0xc0, 0xe0, 0xf0};
        uint32_t character = character_at(characters, width, i);
        size_t rest = encoded_size(character) - 1;
        *out++ = lead[rest] | character >> 6 * rest;
        while (rest--)
            *out++ = 0x80 | (character >> 6 * rest & 0x3f);
    }
    *out = '\0';
}
