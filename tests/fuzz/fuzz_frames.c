/* The input is a trace file. Its checksums are made right, unless its size is a multiple of 8. */
#include "tests/fuzz/stored_frame.h"
#include "tests/fuzz/whole_decoder.h"

static struct catalog *catalog_of(const uint8_t *data, size_t size) {
    struct catalog *catalog = allocate(1, sizeof *catalog);
    uint8_t *file = duplicate(data, size);
    if (size % 8)
        repair_checksums(file, size);
    catalog_add_file(catalog, (struct trace_file){"input" TRACE_SUFFIX, file, size});
    catalog_add_file(catalog, (struct trace_file){"an earlier copy" TRACE_SUFFIX, file, size / 2});
    return catalog;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena *arena = arena_open();
    read_everything(catalog_of(data, size));
    decode_everything(catalog_of(data, size));
    arena_close(arena);
    return 0;
}
