#include "decoder/trace/read/ring_copy.h"

static bool has_unpacked(const struct chunk_descriptor *chunk) {
    return chunk_state(chunk->tag) >= CHUNK_OPEN && chunk->used <= CHUNK_BYTES &&
           chunk_packed_bytes(chunk->packed, chunk_serial(chunk->tag)) < chunk->used;
}

/* Returns the new cursor's index, or -1. */
static ptrdiff_t copy_chunk(struct ring_copy *copy, const struct trace_reader *reader, uint32_t index,
                            uint32_t chunk_count, const struct chunk_descriptor *chunk) {
    uint64_t serial = chunk_serial(chunk->tag), tag_afterwards = 0;
    copy->is_damaged |= chunk->used > CHUNK_BYTES;
    if (!has_unpacked(chunk))
        return -1;
    uint8_t *data = reallocate(NULL, chunk->used);
    uint32_t used =
        trace_read(reader, data, chunk->used, ring_data_offset(chunk_count) + (uint64_t)index * CHUNK_BYTES);
    trace_read(reader, &tag_afterwards, sizeof tag_afterwards, RING_HEADER_BYTES + index * sizeof *chunk);
    if (chunk_serial(tag_afterwards) != serial) { /* it was packed and reused meanwhile */
        release(data);
        return -1;
    }
    copy->is_damaged |= used < chunk->used;
    struct chunk_cursor cursor = {
        .data = data, .end = used, .index = index, .thread = chunk->thread, .serial = serial};
    cursor.at = chunk_packed_bytes(chunk->packed, serial);
    arrput(copy->cursors, cursor);
    return arrlen(copy->cursors) - 1;
}

static void copy_chunks(struct ring_copy *copy, const struct trace_reader *reader, uint32_t count) {
    struct chunk_descriptor *chunks = allocate(count, sizeof *chunks);
    copy->is_damaged =
        trace_read(reader, chunks, count * sizeof *chunks, RING_HEADER_BYTES) < count * sizeof *chunks;
    for (uint32_t index = 0; index < count; index++) {
        uint64_t serial = chunk_serial(chunks[index].tag);
        struct chunk_progress progress = {.packed = chunk_packed_bytes(chunks[index].packed, serial),
                                          .cursor = copy_chunk(copy, reader, index, count, &chunks[index])};
        if (progress.packed || progress.cursor >= 0)
            hmput(copy->chunks, serial, progress);
    }
    release(chunks);
}

static bool has_known_layout(const struct ring_header *header) {
    return header->chunk_count <= MAX_CHUNKS && header->chunk_bytes == CHUNK_BYTES;
}

bool ring_copy_take(struct ring_copy *copy, const struct trace_file *file, uint64_t id) {
    struct trace_reader reader;
    struct ring_header header;
    bool is_ours = !trace_open_info(&reader, file, &copy->info) && copy->info.is_ring &&
                   copy->info.identity.id == id &&
                   trace_read(&reader, &header, sizeof header, 0) == sizeof header;
    if (is_ours && has_known_layout(&header))
        copy_chunks(copy, &reader, header.chunk_count);
    else
        copy->is_damaged = is_ours;
    trace_close(&reader);
    return is_ours;
}

void ring_copy_skip(struct ring_copy *copy, const struct mark_fields *mark) {
    uint64_t serial = mark->serial;
    ptrdiff_t found = copy->chunks ? hmgeti(copy->chunks, serial) : -1;
    copy->highest_mark = serial > copy->highest_mark ? serial : copy->highest_mark;
    if (found < 0)
        return;
    struct chunk_progress *progress = &copy->chunks[found].value;
    struct chunk_cursor *cursor = progress->cursor < 0 ? NULL : &copy->cursors[progress->cursor];
    progress->marked = max64(progress->marked, mark->bytes);
    if (cursor && mark->bytes > cursor->at)
        cursor->at = min64(mark->bytes, cursor->end);
}

void ring_copy_forget_marks(struct ring_copy *copy) {
    FOR_EACH_ENTRY (chunk, copy->chunks)
        chunk->value.marked = 0;
}

bool ring_copy_is_ahead(const struct ring_copy *copy, bool saw_all_marks) {
    FOR_EACH_ENTRY (chunk, copy->chunks)
        if (chunk->value.marked < chunk->value.packed &&
            (chunk->value.marked || (saw_all_marks && chunk->key > copy->highest_mark)))
            return true;
    return false;
}

void ring_copy_free(struct ring_copy *copy) {
    FOR_EACH_PTR (cursor, copy->cursors)
        release((void *)cursor->data);
    arrfree(copy->cursors);
    hmfree(copy->chunks);
}

/* The descriptors of the other chunks stay, after those that have data. */
void ring_shrink(struct trace_file *file) {
    uint8_t *bytes = (uint8_t *)file->bytes;
    const struct ring_header *header = (const void *)bytes;
    if (file->size < sizeof *header || !has_known_layout(header) ||
        file->size < ring_data_offset(header->chunk_count) + (uint64_t)header->chunk_count * CHUNK_BYTES)
        return;
    struct chunk_descriptor *chunks = (void *)(bytes + RING_HEADER_BYTES), held;
    uint8_t *data = bytes + ring_data_offset(header->chunk_count);
    size_t kept = 0;
    for (size_t index = 0; index < header->chunk_count; index++) {
        if (!has_unpacked(&chunks[index]))
            continue;
        memmove(data + kept * CHUNK_BYTES, data + index * CHUNK_BYTES, CHUNK_BYTES);
        memcpy(&held, &chunks[index], sizeof held);
        memmove(&chunks[index], &chunks[kept], sizeof held);
        memcpy(&chunks[kept++], &held, sizeof held);
    }
    file->size = data + kept * CHUNK_BYTES - bytes;
    file->bytes = reallocate(bytes, file->size);
}
