#include "decoder/trace/read/archive.h"

#include "decoder/trace/read/detect_format.h"

#include <archive.h>
#include <archive_entry.h>
#include <limits.h>
#include <zstd.h>

struct input {
    const struct trace_reader *reader;
    int64_t at;
    uint8_t block[64 << 10];
};

static la_ssize_t read_block(struct archive *archive __attribute__((unused)), void *context,
                             const void **block) {
    struct input *input = context;
    size_t size = trace_read(input->reader, input->block, sizeof input->block, input->at);
    input->at += (int64_t)size;
    *block = input->block;
    return (la_ssize_t)size;
}

static la_int64_t seek(struct archive *archive __attribute__((unused)), void *context, la_int64_t offset,
                       int whence) {
    struct input *input = context;
    int64_t size = (int64_t)input->reader->size, base = whence == SEEK_CUR ? input->at : 0;
    if (whence == SEEK_END)
        base = size;
    if (offset < -base)
        return ARCHIVE_FATAL;
    input->at = base + min64(offset, size - base);
    return input->at;
}

static la_int64_t skip(struct archive *archive, void *context, la_int64_t bytes) {
    int64_t before = ((struct input *)context)->at;
    return seek(archive, context, bytes, SEEK_CUR) - before;
}

/* For a compression that it was built without, libarchive would start a program. A trace is itself a zstd
 * stream, so zstd is undone only in a file that starts with it. */
static void choose_formats(struct archive *archive, const struct trace_reader *reader) {
    uint32_t magic = 0;
    trace_read(reader, &magic, sizeof magic, 0);
    if (archive_zlib_version())
        archive_read_support_filter_gzip(archive);
    if (archive_libzstd_version() && magic == ZSTD_MAGICNUMBER)
        archive_read_support_filter_zstd(archive);
    if (archive_liblzma_version())
        archive_read_support_filter_xz(archive);
    if (archive_bzlib_version())
        archive_read_support_filter_bzip2(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_format_zip(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
}

static ptrdiff_t read_member(void *archive, void *to, size_t bytes) {
    return archive_read_data(archive, to, bytes);
}

static const char *error_of(struct archive *archive) {
    const char *cause = archive_error_string(archive) ?: "no cause is given";
    return format("it cannot be read to its end (%.*s)", (int)strcspn(cause, "\n"), cause);
}

/* A compressed file that is no archive has one member, named as the file is without its suffix. */
static char *member_path(struct archive *archive, struct archive_entry *entry, const char *path) {
    size_t stem = has_archive_name(path) ? (size_t)(strrchr(path, '.') - path) : strlen(path);
    if (archive_format(archive) == ARCHIVE_FORMAT_RAW)
        return format("%.*s", (int)stem, path);
    const char *name = archive_entry_pathname(entry) ?: archive_entry_pathname_utf8(entry) ?: "?";
    return format("%s/%.*s", path, PATH_MAX, name + (starts_with(name, "./") ? 2 : 0));
}

static const char *load_members(struct catalog *catalog, struct archive *archive, const char *path,
                                struct provenance from, stream_loader *load) {
    int layers = archive_filter_count(archive) - 1;
    if (layers > MAX_COMPRESSION_LAYERS)
        return format("it is compressed more than %d times over", MAX_COMPRESSION_LAYERS);
    for (;;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(archive, &entry);
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return result == ARCHIVE_EOF ? NULL : error_of(archive);
        bool is_raw = archive_format(archive) == ARCHIVE_FORMAT_RAW;
        if (is_raw && !layers)
            return "it is a damaged archive, or of a kind that is not read";
        const char *member = member_path(archive, entry, path);
        uint64_t size = max64(archive_entry_size(entry), 0);
        /* In a compressed tar, even passing over a member unpacks it. */
        if (!catalog_count_file(catalog, member) || !catalog_count_unpacked(catalog, path, layers ? size : 0))
            return NULL;
        if (archive_entry_filetype(entry) == AE_IFLNK && has_trace_name(member))
            catalog_note_problem(catalog, member, "it is only a symbolic link: archive with `tar -h`");
        if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
            continue;
        struct stream stream = {
            .path = member, .claimed_size = size, .read = read_member, .context = archive};
        struct provenance inside = {.is_named = is_raw && from.is_named,
                                    .archive_depth = from.archive_depth + 1};
        if (load(catalog, stream, inside))
            continue;
        catalog_note_problem(catalog, member, error_of(archive));
        if (is_raw || (archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR)
            return NULL;
    }
}

const char *archive_load(struct catalog *catalog, const struct trace_reader *reader, struct provenance from,
                         stream_loader *load) {
    if (from.archive_depth >= MAX_ARCHIVE_DEPTH)
        return format("archives are nested more than %d deep", MAX_ARCHIVE_DEPTH);
    struct archive *archive = archive_read_new();
    if (!archive)
        return "there is no memory to read it";
    struct input *input = allocate(1, sizeof *input);
    input->reader = reader;
    choose_formats(archive, reader);
    archive_read_set_seek_callback(archive, seek);
    bool is_open = archive_read_open2(archive, input, NULL, read_block, skip, NULL) >= ARCHIVE_WARN;
    const char *problem =
        is_open ? load_members(catalog, archive, reader->file->path, from, load) : error_of(archive);
    archive_read_free(archive);
    release(input);
    return problem;
}
