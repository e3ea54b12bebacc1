/* fuzz_seeds CORPUS TRACES...: turns each folder or pack of real traces into inputs for the fuzzers, in the
 * folders CORPUS/records, CORPUS/frames and CORPUS/ring. */
#include "common/hash.h"
#include "common/writer.h"
#include "decoder/trace/read/blocks.h"
#include "decoder/trace/read/search.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/small_ring.h"
#include "tests/fuzz/stored_frame.h"

#include <stdio.h>
#include <zstd.h>

static void save(const char *corpus, const char *target, const uint8_t *bytes, size_t size) {
    char *folder = format("%s/%s", corpus, target),
         *path = format("%s/seed-%08x", folder, checksum(bytes, size));
    FILE *file = make_directories(folder) ? NULL : fopen(path, "w");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file)) {
        perror(path);
        exit(1);
    }
}

static void save_blocks(const char *corpus, const struct process_files *source) {
    struct trace_header header;
    struct trace_reader reader;
    struct blocks blocks;
    uint8_t *file = NULL;
    if (!source->files || trace_open(&reader, source->files))
        return;
    put_bytes(&file, &header, trace_read(&reader, &header, sizeof header, 0));
    trace_close(&reader);
    blocks_load(&blocks, source, 1);
    FOR_EACH_PTR (block, blocks.list) {
        size_t size = block->header.plain_bytes;
        uint8_t *plain = allocate(1, size);
        if (ZSTD_decompress(plain, size, block->payload, block->header.packed_bytes) == size)
            put_stored_frame(&file, block->header, plain, size);
    }
    save(corpus, "frames", file, arrlenu(file));
}

/* With the records that were packed already, which a dead process's ring still holds. */
static void save_ring(const char *corpus, const struct process_files *source) {
    struct small_ring ring = {0};
    struct trace_reader reader;
    uint8_t *file = NULL, data[CHUNK_BYTES];
    if (!source->rings || trace_open(&reader, source->rings))
        return;
    trace_read(&reader, &ring.header, sizeof ring.header, 0);
    trace_read(&reader, ring.chunks, sizeof ring.chunks, RING_HEADER_BYTES);
    arraddnptr(file, sizeof ring);
    for (size_t i = 0; i < SMALL_RING_CHUNKS; i++) {
        uint64_t start = ring_data_offset(ring.header.chunk_count) + i * CHUNK_BYTES;
        ring.chunks[i].packed = 0;
        put_bytes(&file, data, trace_read(&reader, data, min64(ring.chunks[i].used, CHUNK_BYTES), start));
    }
    trace_close(&reader);
    ring.header.chunk_count = SMALL_RING_CHUNKS;
    save(corpus, "ring", memcpy(file, &ring, sizeof ring), arrlenu(file));
}

int main(int count, char **words) {
    for (int i = 2; i < count; i++) {
        struct arena *arena = arena_open();
        struct catalog catalog = {0};
        if (!catalog_add_path(&catalog, words[i]) || !catalog.processes) {
            fprintf(stderr, "no trace in %s\n", words[i]);
            return 1;
        }
        const struct buffer *script = script_bytes(script_from_catalog(&catalog));
        save(words[1], "records", script->data, script->size);
        FOR_EACH_PTR (source, catalog.processes) {
            save_blocks(words[1], source);
            save_ring(words[1], source);
        }
        arena_close(arena);
    }
    return 0;
}
