/* The input is any file that a user may name: an archive, a pack, or a Flight Recorder dump. */
#include "decoder/import/flight/flight.h"
#include "decoder/trace/read/load.h"
#include "decoder/trace/read/search.h"
#include "tests/fuzz/whole_decoder.h"

enum { ROOM = 16 << 20 }; /* below each limit, so that a bomb is refused soon */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena *arena = arena_open();
    struct catalog catalog = {.converter = &flight_converter,
                              .spent = {MAX_FILES - 1000, MAX_HELD_BYTES - ROOM, MAX_UNPACKED_BYTES - ROOM}};
    load_file(&catalog, (struct trace_file){"rank_1", duplicate(data, size), size},
              (struct provenance){.is_named = true});
    if (catalog_finish(&catalog))
        decode_everything(&catalog);
    arena_close(arena);
    return 0;
}
