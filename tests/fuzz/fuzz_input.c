/* The input is any file that a user may name: an archive, a pack, or a Flight Recorder dump. */
#include "decoder/trace/read/detect_format.h"
#include "tests/fuzz/whole_decoder.h"

enum { ROOM = 16 << 20 }; /* below each limit, so that a bomb is refused soon */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena *arena = arena_open();
    struct catalog catalog = {.spent = {MAX_FILES - 1000, MAX_HELD_BYTES - ROOM, MAX_UNPACKED_BYTES - ROOM}};
    intake_file(&catalog, (struct trace_file){"rank_1", duplicate(data, size), size},
                (struct place){.is_named = true});
    if (catalog_finish(&catalog))
        decode_everything(&catalog);
    arena_close(arena);
    return 0;
}
