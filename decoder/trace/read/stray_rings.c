/* On a full disk a process may get no trace file, which is what leads a reader to a ring in another folder.
 */
#include "common/files.h"
#include "common/procfs.h"
#include "common/settings.h"
#include "decoder/trace/read/detect_format.h"

struct stray_search {
    struct catalog *catalog;
    const char *folder;
    const char *names[2]; /* of the trace folder */
};

static void take_if_ours(void *context, const char *name) {
    const struct stray_search *search = context;
    struct catalog *catalog = search->catalog;
    if (!ends_with(name, RING_SUFFIX) || (catalog->wants && !catalog->wants(name)))
        return;
    struct trace_file part = {format("%s/%s", search->folder, name)};
    struct part_reader reader;
    struct ring_page page = {0};
    if (!part_open(&reader, &part))
        part_read(&reader, &page, sizeof page - 1, 0);
    part_close(&reader);
    if (equal(page.directory, search->names[0]) || equal(page.directory, search->names[1]))
        catalog_add_part(catalog, part);
}

void stray_rings_take(struct catalog *catalog, const char *directory) {
    if (file_room(&(struct file_request){directory}) != 0)
        return;
    char *real = realpath(directory, NULL);
    struct stray_search search = {catalog, getenv("RANKTRACE_RING_DIR"), {directory, real}};
    if (search.folder)
        directory_each(search.folder, take_if_ours, &search);
    for (unsigned i = 0; i < TEMPORARY_FOLDERS; i++)
        if ((search.folder = temporary_folder(i)))
            directory_each(search.folder, take_if_ours, &search);
    free(real);
}
