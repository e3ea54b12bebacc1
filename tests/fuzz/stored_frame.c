#include "tests/fuzz/stored_frame.h"

#include "common/hash.h"
#include "common/writer.h"

#include <zstd.h>

void put_bytes(uint8_t **file, const void *bytes, size_t size) {
    if (size)
        memcpy(arraddnptr(*file, size), bytes, size);
}

void put_stored_frame(uint8_t **file, struct block_header header, const uint8_t *plain, size_t size) {
    enum { BLOCK_HEADER_BYTES = 3, WINDOW_OF_16_MIB = 14 << 3 };
    const uint32_t magic = ZSTD_MAGICNUMBER;
    uint8_t *packed = NULL;
    put_bytes(&packed, &magic, sizeof magic);
    put_bytes(&packed, (uint8_t[]){0, WINDOW_OF_16_MIB}, 2);
    for (size_t done = 0, block; done < size; done += block) {
        block = min64((int64_t)(size - done), ZSTD_BLOCKSIZE_MAX);
        uint32_t block_header = block << 3 | (done + block == size);
        put_bytes(&packed, &block_header, BLOCK_HEADER_BYTES);
        put_bytes(&packed, plain + done, block);
    }
    header.magic = BLOCK_MAGIC;
    header.skip_bytes = sizeof header - 8;
    header.packed_bytes = arrlenu(packed);
    header.plain_bytes = size;
    header.checksum = checksum(&header, offsetof(struct block_header, checksum));
    put_bytes(file, &header, sizeof header);
    put_bytes(file, packed, arrlenu(packed));
    arrfree(packed);
}

static void repair_frames(uint8_t *at, const uint8_t *end) {
    const uint32_t magic = BLOCK_MAGIC;
    for (; (at = memmem(at, end - at, &magic, sizeof magic)) && at + sizeof(struct block_header) <= end;
         at++) {
        uint32_t sum = checksum(at, offsetof(struct block_header, checksum));
        memcpy(at + offsetof(struct block_header, checksum), &sum, sizeof sum);
    }
}

void repair_checksums(uint8_t *file, size_t size) {
    if (size < sizeof(struct ring_header))
        return;
    if (!memcmp(file, RING_SIGNATURE, strlen(RING_SIGNATURE))) {
        struct ring_header *header = (void *)file;
        header->checksum = identity_checksum(&header->identity, &header->started);
        header->heartbeat.checksum = heartbeat_checksum(&header->heartbeat);
        return;
    }
    struct trace_header *header = (void *)file;
    header->checksum = identity_checksum(&header->identity, &header->started);
    header->heartbeat.checksum = heartbeat_checksum(&header->heartbeat);
    repair_frames(file + sizeof *header, file + size);
}
