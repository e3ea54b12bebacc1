#include "decoder/read/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 64 };

struct folder_id {
    uint64_t device, inode;
};

struct search {
    struct catalog *catalog;
    struct {
        struct folder_id key;
        bool value;
    } * visited;
};

static void note_problem(struct catalog *catalog, const char *path, const char *cause) {
    arrput(catalog->problems, format("%s: %s", path, cause));
}

void catalog_add_part(struct catalog *catalog, struct part part) {
    struct part_reader reader;
    struct heading heading;
    int error = part_open(&reader, &part);
    if (error == -ENOENT && ends_with(part.path, RING_SUFFIX)) /* its process has just ended */
        return;
    const char *cause = error == -EINVAL ? "it is not a regular file"
                        : error          ? strerror(-error)
                                         : part_heading(&reader, &heading);
    part_close(&reader);
    if (error || cause)
        return note_problem(catalog, part.path, cause);
    if (hmgeti(catalog->by_id, heading.identity.id) < 0) {
        hmput(catalog->by_id, heading.identity.id, arrlenu(catalog->sources));
        arrput(catalog->sources, ((struct source){heading.identity, heading.started}));
    }
    struct source *source = &catalog->sources[hmget(catalog->by_id, heading.identity.id)];
    if (heading.is_ring)
        arrput(source->rings, part);
    else
        arrput(source->files, part);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* "._" files are what macOS adds to a copied folder. */
static bool is_wanted(const struct catalog *catalog, const char *name) {
    return (ends_with(name, TRACE_SUFFIX) || ends_with(name, RING_SUFFIX)) && !starts_with(name, "._") &&
           (!catalog->wants || catalog->wants(name));
}

static void search_path(struct search *search, const char *path, int depth);

static void search_folder(struct search *search, const char *path, int depth) {
    DIR *folder = depth <= MAX_FOLDER_DEPTH ? opendir(path) : NULL;
    if (!folder)
        return note_problem(search->catalog, path,
                            depth > MAX_FOLDER_DEPTH ? "folders are nested more than 64 deep"
                                                     : strerror(errno));
    char **paths = NULL;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!equal(entry->d_name, ".") && !equal(entry->d_name, "..") &&
            (entry->d_type != DT_REG || is_wanted(search->catalog, entry->d_name)))
            arrput(paths, format("%s%s%s", path, ends_with(path, "/") ? "" : "/", entry->d_name));
    closedir(folder);
    SORT(paths, compare_names);
    FOR (inner, paths)
        search_path(search, inner, depth + 1);
    arrfree(paths);
}

static void search_path(struct search *search, const char *path, int depth) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        struct folder_id id = {status.st_dev, status.st_ino};
        if (hmgeti(search->visited, id) >= 0)
            return;
        hmput(search->visited, id, true);
        search_folder(search, path, depth);
    } else if (depth == 0 || is_wanted(search->catalog, base_name(path))) {
        catalog_add_part(search->catalog, (struct part){path});
    }
}

bool catalog_add_path(struct catalog *catalog, const char *path) {
    struct stat status;
    if (stat(path, &status))
        return note_problem(catalog, path, strerror(errno)), false;
    struct search search = {catalog};
    search_path(&search, path, 0);
    hmfree(search.visited);
    return true;
}
