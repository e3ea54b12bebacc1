#include "decoder/base/pool.h"

#include "common/hash.h"

enum { ROOM_BYTES = 32 << 10 };

struct copy {
    size_t size;
    uint8_t bytes[];
};

const void *pool_bytes(struct pool *pool, const void *bytes, size_t size) {
    uint64_t hash = hash_bytes(size, bytes, size);
    struct copy *copy = table_pointer(&pool->known, hash);
    if (copy && copy->size == size && !memcmp(copy->bytes, bytes, size))
        return copy->bytes;
    size_t needed = sizeof *copy + (size + 7) / 8 * 8;
    if (needed > pool->room_bytes) {
        pool->room_bytes = needed > ROOM_BYTES ? needed : ROOM_BYTES;
        pool->room = reallocate(NULL, pool->room_bytes);
    }
    copy = (struct copy *)pool->room;
    pool->room += needed;
    pool->room_bytes -= needed;
    copy->size = size;
    table_point(&pool->known, hash, copy);
    return memcpy(copy->bytes, bytes, size);
}

const char *pool_text(struct pool *pool, const char *text) {
    return pool_bytes(pool, text, strlen(text) + 1);
}
