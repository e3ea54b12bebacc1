/* Hashes. Their values are stored in traces and compared between processes, so they never change. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* `value` is spread first, or small pairs such as (2, 1) and (3, 0) would collide. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value * 0xd6e8feb86659fd93) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 29) + 1;
}

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    const char *bytes = data;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = hash_mix(hash, word);
    }
    word = (uint64_t)size << 56;
    if (size)
        memcpy(&word, bytes, size);
    return hash_mix(hash, word);
}

static inline uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text));
}

static inline uint32_t checksum(const void *data, size_t size) {
    return (uint32_t)hash_bytes(0, data, size);
}
