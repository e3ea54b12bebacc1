/* Frames whose zstd payload is stored, not compressed, so that a changed byte is a changed column. */
#ifndef TESTS_FUZZ_STORED_FRAME_H
#define TESTS_FUZZ_STORED_FRAME_H

#include "common/format.h"
#include "decoder/base/text.h"

/* Both append to the array *file. */
void put_bytes(uint8_t **file, const void *bytes, size_t size);
void put_stored_frame(uint8_t **file, struct block_header header, const uint8_t *plain, size_t size);

/* Makes the checksums in the header of a trace file or ring right, and those of its frames' headers. */
void repair_checksums(uint8_t *file, size_t size);

#endif
