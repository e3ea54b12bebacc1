/* Walks the paths that a user gives. */
#include "decoder/base/parallel.h"
#include "decoder/trace/read/detect_format.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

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

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Reading one of the kernel's files can block, or act on a device. */
static bool is_kernel_path(const char *path) {
    struct statfs system;
    return statfs(path, &system) == 0 && (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
                                          system.f_type == DEBUGFS_MAGIC || system.f_type == TRACEFS_MAGIC);
}

static bool is_wanted(const struct catalog *catalog, const char *name) {
    return !catalog->wants || (has_trace_name(name) && catalog->wants(name));
}

/* An array of paths, sorted. */
static char **list_folder(struct catalog *catalog, const char *path) {
    char **paths = NULL;
    DIR *folder = opendir(path);
    if (!folder)
        return intake_problem(catalog, path, strerror(errno)), NULL;
    for (struct dirent *entry; (entry = readdir(folder)) && intake_count_file(catalog, path);)
        if (!equal(entry->d_name, ".") && !equal(entry->d_name, "..") &&
            (entry->d_type != DT_REG || is_wanted(catalog, entry->d_name)))
            arrput(paths, format("%s%s%s", path, ends_with(path, "/") ? "" : "/", entry->d_name));
    closedir(folder);
    SORT(paths, compare_names);
    return paths;
}

/* A sound trace or ring needs only its heading read. Any other entry takes the long way, which says why. */
struct entry {
    const char *path;
    bool is_trace;
    struct heading heading;
};

static void glance_at(void *entries, int worker __attribute__((unused)), size_t index) {
    struct entry *entry = (struct entry *)entries + index;
    struct trace_file part = {entry->path};
    struct part_reader reader;
    if (!entry->is_trace)
        return;
    entry->is_trace = !part_open(&reader, &part) && !part_heading(&reader, &entry->heading);
    part_close(&reader);
}

static void search_path(struct search *search, const char *path, int depth);

static void search_folder(struct search *search, const char *path, struct folder_id id, int depth) {
    if (hmgeti(search->visited, id) >= 0 || is_kernel_path(path))
        return;
    hmput(search->visited, id, true);
    if (depth == 0)
        stray_rings_take(search->catalog, path);
    if (depth > MAX_FOLDER_DEPTH)
        return intake_problem(search->catalog, path,
                              format("folders are nested more than %d deep", MAX_FOLDER_DEPTH));
    char **paths = list_folder(search->catalog, path);
    struct entry *entries = NULL;
    arrsetcap(entries, arrlenu(paths));
    FOR_EACH (inner, search->catalog->is_over_limit ? NULL : paths)
        arrput(entries, ((struct entry){inner, has_trace_name(inner) &&
                                                   is_wanted(search->catalog, base_name(inner))}));
    parallel_each("finding traces", arrlenu(entries), glance_at, entries);
    FOR_EACH_PTR (entry, entries)
        if (entry->is_trace)
            catalog_add_headed(search->catalog, (struct trace_file){entry->path}, entry->heading);
        else if (!search->catalog->is_over_limit)
            search_path(search, entry->path, depth + 1);
    arrfree(entries);
    arrfree(paths);
}

static void search_path(struct search *search, const char *path, int depth) {
    struct catalog *catalog = search->catalog;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        search_folder(search, path, (struct folder_id){status.st_dev, status.st_ino}, depth);
    else if (depth == 0)
        intake_file(catalog, (struct trace_file){path}, (struct place){.is_named = true});
    else if (!is_wanted(catalog, base_name(path)))
        return;
    else if (has_trace_name(path))
        intake_file(catalog, (struct trace_file){path}, (struct place){0});
    else if (exists && S_ISREG(status.st_mode))
        arrput(catalog->others, path);
}

static ptrdiff_t read_input(void *context __attribute__((unused)), void *to, size_t bytes) {
    return TEMP_FAILURE_RETRY(read(STDIN_FILENO, to, bytes));
}

bool catalog_add_path(struct catalog *catalog, const char *path) {
    struct search search = {catalog};
    if (equal(path, "-")) {
        if (!intake_stream(catalog, "standard input", 0, read_input, NULL, (struct place){.is_named = true}))
            intake_problem(catalog, "standard input", "it could not be read to its end");
    } else if (access(path, F_OK)) {
        return intake_problem(catalog, path, strerror(errno)), false;
    } else {
        search_path(&search, path, 0);
    }
    hmfree(search.visited);
    return !catalog->is_over_limit;
}
