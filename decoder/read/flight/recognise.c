/* Tells dumps from other files. */
#include "decoder/read/flight/flight.h"

enum { START_BYTES = 4096 };

/* PyTorch adds the rank to a prefix of the user's choice, and people add a suffix. */
bool flight_name_fits(const char *name) {
    static const char *const suffixes[] = {"", ".json", ".pkl", ".pickle"};
    const char *end = NULL;
    for (const char *at = name; *at; at++)
        if (*at >= '0' && *at <= '9')
            end = at + 1;
    for (size_t i = 0; end && *name != '.' && i < COUNT(suffixes); i++)
        if (equal(end, suffixes[i]))
            return true;
    return false;
}

bool flight_is_dump(const struct part *part) {
    static const char *const keys[] = {"pg_config",    "pg_status",         "comm_lib_version",
                                       "nccl_version", "collective_seq_id", "profiling_name"};
    char start[START_BYTES];
    struct part_reader reader;
    size_t size = part_open(&reader, part) ? 0 : part_read(&reader, start, sizeof start, 0), kept = 0;
    part_close(&reader);
    for (size_t i = 0; i < size; i++) /* Windows shells save text as UTF-16 */
        if (start[i])
            start[kept++] = start[i];
    for (size_t i = 0; i < COUNT(keys); i++)
        if (memmem(start, kept, keys[i], strlen(keys[i])))
            return true;
    return false;
}
