#include "decoder/read/ring_copy.h"

static void copy_chunk(struct ring_copy *copy, const struct part_reader *reader, uint32_t index,
                       uint32_t chunk_count, const struct chunk_descriptor *chunk) {
    uint64_t serial = chunk_serial(chunk->tag), tag_afterwards = 0;
    uint32_t packed = chunk_packed_bytes(chunk->packed, serial), used = chunk->used;
    if (chunk_state(chunk->tag) < CHUNK_OPEN || packed >= used || used > CHUNK_BYTES)
        return;
    uint8_t *data = reallocate(NULL, used);
    used = part_read(reader, data, used, ring_data_offset(chunk_count) + (uint64_t)index * CHUNK_BYTES);
    part_read(reader, &tag_afterwards, sizeof tag_afterwards, RING_HEADER_BYTES + index * sizeof *chunk);
    if (chunk_serial(tag_afterwards) == serial)
        arrput(copy->cursors, ((struct chunk_cursor){data, packed, used, index, chunk->thread, serial}));
    else /* it was packed and reused meanwhile, so its records are in the file */
        release(data);
}

bool ring_copy_take(struct ring_copy *copy, const struct part *part, uint64_t id) {
    struct part_reader reader;
    struct ring_header header;
    bool is_ours = !part_open(&reader, part) && !part_heading(&reader, &copy->heading) &&
                   copy->heading.is_ring && copy->heading.identity.id == id &&
                   part_read(&reader, &header, sizeof header, 0) == sizeof header &&
                   header.chunk_count <= MAX_CHUNKS && header.chunk_bytes == CHUNK_BYTES;
    if (is_ours) {
        struct chunk_descriptor *chunks = allocate(header.chunk_count, sizeof *chunks);
        part_read(&reader, chunks, header.chunk_count * sizeof *chunks, RING_HEADER_BYTES);
        for (uint32_t index = 0; index < header.chunk_count; index++)
            copy_chunk(copy, &reader, index, header.chunk_count, &chunks[index]);
        release(chunks);
    }
    part_close(&reader);
    return is_ours;
}

void ring_copy_skip(struct ring_copy *copy, const struct mark_fields *mark) {
    EACH (cursor, copy->cursors)
        if (cursor->serial == (uint64_t)mark->serial && mark->bytes > cursor->at)
            cursor->at = least(mark->bytes, cursor->end);
}

void ring_copy_free(struct ring_copy *copy) {
    EACH (cursor, copy->cursors)
        release((void *)cursor->data);
    arrfree(copy->cursors);
}
