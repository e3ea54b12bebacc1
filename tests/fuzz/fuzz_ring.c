/* The input is a small_ring. */
#include "tests/fuzz/small_ring.h"
#include "tests/fuzz/stored_frame.h"
#include "tests/fuzz/whole_decoder.h"

static struct catalog *catalog_of(const uint8_t *data, size_t size) {
    struct small_ring ring;
    size_t end = ring_data_offset(SMALL_RING_CHUNKS), taken = sizeof ring;
    uint8_t *file = allocate(1, end + SMALL_RING_CHUNKS * CHUNK_BYTES);
    memcpy(&ring, data, sizeof ring);
    memcpy(file, &ring.header, sizeof ring.header);
    memcpy(file + RING_HEADER_BYTES, ring.chunks, sizeof ring.chunks);
    for (size_t i = 0; i < SMALL_RING_CHUNKS && taken < size; i++) {
        size_t bytes = min64(min64(ring.chunks[i].used, CHUNK_BYTES), (int64_t)(size - taken)),
               start = ring_data_offset(SMALL_RING_CHUNKS) + i * CHUNK_BYTES;
        memcpy(file + start, data + taken, bytes);
        taken += bytes;
        end = start + bytes;
    }
    repair_checksums(file, end);
    struct catalog *catalog = allocate(1, sizeof *catalog);
    catalog_add_file(catalog, (struct trace_file){"input" RING_SUFFIX, reallocate(file, end), end});
    return catalog;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < sizeof(struct small_ring))
        return 0;
    struct arena *arena = arena_open();
    read_everything(catalog_of(data, size));
    decode_everything(catalog_of(data, size));
    arena_close(arena);
    return 0;
}
