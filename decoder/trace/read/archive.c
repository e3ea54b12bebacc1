/* Reads tar and zip archives and compressed files with libarchive. Nothing is written to disk. */
#include "decoder/trace/read/detect_format.h"

#include <archive.h>
#include <archive_entry.h>
#include <limits.h>
#include <stdio.h>
#include <zstd.h>

enum { BLOCK_BYTES = 64 << 10, TAR_MAGIC_OFFSET = 257 };

struct input {
    const struct part_reader *reader;
    int64_t at;
    uint8_t block[BLOCK_BYTES];
};

bool archive_has_magic(const uint8_t *head, size_t size) {
    static const struct {
        size_t offset;
        const char *bytes;
    } magics[] = {{TAR_MAGIC_OFFSET, "ustar"}, {0, "PK\3\4"},   {0, "PK\5\6"}, {0, "\x1f\x8b"},
                  {0, "\x28\xb5\x2f\xfd"},     {0, "\3757zXZ"}, {0, "BZh"}};
    for (size_t i = 0; i < COUNT(magics); i++)
        if (size >= magics[i].offset + strlen(magics[i].bytes) &&
            !memcmp(head + magics[i].offset, magics[i].bytes, strlen(magics[i].bytes)))
            return true;
    return false;
}

bool archive_has_name(const char *path) {
    static const char *const suffixes[] = {".tar",  ".zip", ".gz",  ".tgz", ".zst",
                                           ".tzst", ".xz",  ".txz", ".bz2", ".tbz2"};
    for (size_t i = 0; i < COUNT(suffixes); i++)
        if (!strcasecmp(strrchr(path, '.') ?: "", suffixes[i]))
            return true;
    return false;
}

static la_ssize_t read_block(struct archive *archive __attribute__((unused)), void *context,
                             const void **block) {
    struct input *input = context;
    size_t size = part_read(input->reader, input->block, sizeof input->block, input->at);
    input->at += (int64_t)size;
    *block = input->block;
    return (la_ssize_t)size;
}

static la_int64_t seek(struct archive *archive __attribute__((unused)), void *context, la_int64_t offset,
                       int whence) {
    struct input *input = context;
    int64_t size = (int64_t)input->reader->size, from = whence == SEEK_SET   ? 0
                                                        : whence == SEEK_CUR ? input->at
                                                                             : size;
    return offset < -from ? ARCHIVE_FATAL : (input->at = from + min64(offset, size - from));
}

static la_int64_t skip(struct archive *archive, void *context, la_int64_t bytes) {
    int64_t before = ((struct input *)context)->at;
    return seek(archive, context, bytes, SEEK_CUR) - before;
}

/* For a compression that it was built without, libarchive would start a program. A trace is itself a zstd
 * stream, so zstd is undone only in a file that starts with it. */
static void choose_formats(struct archive *archive, const struct part_reader *reader) {
    uint32_t magic = 0;
    part_read(reader, &magic, sizeof magic, 0);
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

static void note_error(struct catalog *catalog, struct archive *archive, const char *path) {
    const char *cause = archive_error_string(archive) ?: "no cause is given";
    intake_problem(catalog, path,
                   format("it cannot be read to its end (%.*s)", (int)strcspn(cause, "\n"), cause));
}

/* A compressed file that is no archive has one member, named as the file is without its suffix. */
static char *member_path(struct archive *archive, struct archive_entry *entry, const char *path) {
    if (archive_format(archive) == ARCHIVE_FORMAT_RAW)
        return format(
            "%.*s", (int)(archive_has_name(path) ? (size_t)(strrchr(path, '.') - path) : strlen(path)), path);
    const char *name = archive_entry_pathname(entry) ?: archive_entry_pathname_utf8(entry) ?: "?";
    return format("%s/%.*s", path, PATH_MAX, name + (starts_with(name, "./") ? 2 : 0));
}

static void take_members(struct catalog *catalog, struct archive *archive, const char *path,
                         struct place place) {
    struct archive_entry *entry;
    int layers = archive_filter_count(archive) - 1, result;
    if (layers > MAX_COMPRESSION_LAYERS)
        return intake_problem(catalog, path,
                              format("it is compressed more than %d times over", MAX_COMPRESSION_LAYERS));
    while ((result = archive_read_next_header(archive, &entry)) == ARCHIVE_OK || result == ARCHIVE_WARN) {
        bool is_raw = archive_format(archive) == ARCHIVE_FORMAT_RAW;
        if (is_raw && !layers)
            return intake_problem(catalog, path, "it is a damaged archive, or of a kind that is not read");
        const char *member = member_path(archive, entry, path);
        uint64_t size = max64(archive_entry_size(entry), 0);
        /* In a compressed tar, even passing over a member unpacks it. */

        if (!intake_count_file(catalog, member) || !intake_count_unpacked(catalog, path, layers ? size : 0))
            return;
        if (archive_entry_filetype(entry) == AE_IFLNK && has_trace_name(member))
            intake_problem(catalog, member, "it is only a symbolic link: archive with `tar -h`");
        if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
            continue;
        struct place inside = {is_raw && place.is_named, place.archive_depth + 1};
        if (intake_stream(catalog, member, size, read_member, archive, inside))
            continue;
        note_error(catalog, archive, member);
        if (is_raw || (archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR)
            return;
    }
    if (result != ARCHIVE_EOF)
        note_error(catalog, archive, path);
}

void archive_take(struct catalog *catalog, const struct part_reader *reader, struct place place) {
    const char *path = reader->part->path;
    if (place.archive_depth >= MAX_ARCHIVE_DEPTH)
        return intake_problem(catalog, path,
                              format("archives are nested more than %d deep", MAX_ARCHIVE_DEPTH));
    struct archive *archive = archive_read_new();
    if (!archive)
        return intake_problem(catalog, path, "there is no memory to read it");
    struct input *input = allocate(1, sizeof *input);
    input->reader = reader;
    choose_formats(archive, reader);
    archive_read_set_seek_callback(archive, seek);
    if (archive_read_open2(archive, input, NULL, read_block, skip, NULL) >= ARCHIVE_WARN)
        take_members(catalog, archive, path, place);
    else
        note_error(catalog, archive, path);
    archive_read_free(archive);
    release(input);
}
