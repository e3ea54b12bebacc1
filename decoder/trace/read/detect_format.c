#include "decoder/trace/read/detect_format.h"

#include "decoder/trace/read/pack.h"
#include "decoder/trace/read/ring_copy.h"

#include <errno.h>

enum { FIRST_ROOM = 64 << 10, BYTES_PER_FILE = 512 /* what the catalog itself holds for one */ };

struct conversion {
    const struct converter *converter;
    struct trace_file *files;
};

/* Weak, so that a program without converters links. */
extern const struct converter *__start_converters[] __attribute__((weak)),
    *__stop_converters[] __attribute__((weak));

void intake_problem(struct catalog *catalog, const char *path, const char *cause) {
    if (!catalog->is_over_limit)
        arrput(catalog->problems, format("%s: %s", path, cause));
}

/* The message goes first, since only the first few problems are shown. */
static bool refuse(struct catalog *catalog, const char *path, const char *cause) {
    if (!catalog->is_over_limit)
        arrins(catalog->problems, 0, format("%s: %s", path, cause));
    catalog->is_over_limit = true;
    return false;
}

bool intake_hold(struct catalog *catalog, const char *path, uint64_t bytes) {
    if (bytes > MAX_HELD_BYTES - catalog->spent.held_bytes)
        return refuse(catalog, path,
                      format("reading on would take more than %s of memory: unpack the archives, or gather "
                             "with `ranktrace pack`",
                             bytes_text(MAX_HELD_BYTES)));
    catalog->spent.held_bytes += bytes;
    return !catalog->is_over_limit;
}

bool intake_count_file(struct catalog *catalog, const char *path) {
    if (++catalog->spent.files > MAX_FILES)
        return refuse(catalog, path,
                      format("there are more than %d files: name only the traces' folders", MAX_FILES));
    return intake_hold(catalog, path, BYTES_PER_FILE + strlen(path));
}

bool intake_count_unpacked(struct catalog *catalog, const char *path, uint64_t bytes) {
    if (bytes > MAX_UNPACKED_BYTES - catalog->spent.unpacked_bytes)
        return refuse(catalog, path,
                      format("the archives unpack to more than %s: archive only the traces",
                             bytes_text(MAX_UNPACKED_BYTES)));
    catalog->spent.unpacked_bytes += bytes;
    return !catalog->is_over_limit;
}

/* "._" files are what macOS adds to a copied folder. */
static bool is_metadata(const char *path) {
    return starts_with(base_name(path), "._");
}

bool has_trace_name(const char *path) {
    return (ends_with(path, TRACE_SUFFIX) || ends_with(path, RING_SUFFIX)) && !is_metadata(path);
}

static bool is_expected(const char *path, struct place place) {
    return place.is_named || has_trace_name(path) ||
           ((ends_with(path, PACK_SUFFIX) || archive_has_name(path)) && !is_metadata(path));
}

static const struct converter *converter_for(const char *path, const uint8_t *head, size_t size) {
    for (const struct converter **converter = __start_converters; converter < __stop_converters; converter++)
        if ((*converter)->recognizes(path, head, size))
            return *converter;
    return NULL;
}

static bool has_at(const uint8_t *head, size_t size, size_t offset, const char *signature) {
    return size >= offset + strlen(signature) && !memcmp(head + offset, signature, strlen(signature));
}

enum content content_of(const char *path, const uint8_t *head, size_t size, struct place place) {
    if (has_at(head, size, offsetof(struct trace_header, signature), TRACE_SIGNATURE))
        return CONTENT_TRACE;
    if (has_at(head, size, offsetof(struct ring_header, signature), RING_SIGNATURE))
        return CONTENT_RING;
    if (archive_has_magic(head, size) && is_expected(path, place))
        return CONTENT_ARCHIVE;
    if (pack_has_magic(head, size))
        return CONTENT_PACK;
    return converter_for(path, head, size) ? CONTENT_FOREIGN : CONTENT_OTHER;
}

const char *catalog_name_evidence(const char *path) {
    static const char *const names[] = {[CONTENT_TRACE] = "a trace",
                                        [CONTENT_RING] = "a ring",
                                        [CONTENT_PACK] = "a pack",
                                        [CONTENT_ARCHIVE] = "an archive",
                                        [CONTENT_FOREIGN] = "a Flight Recorder dump"};
    struct trace_file part = {path};
    struct part_reader reader;
    uint8_t head[HEAD_BYTES];
    size_t size = part_open(&reader, &part) ? 0 : part_read(&reader, head, sizeof head, 0);
    part_close(&reader);
    enum content content = content_of(path, head, size, (struct place){.is_named = true});
    if (content == CONTENT_OTHER && (ends_with(path, PACK_SUFFIX) || archive_has_name(path)))
        return "named like a pack or an archive";
    return names[content];
}

static void pass_over(struct catalog *catalog, const char *path, size_t size, struct place place) {
    if (is_expected(path, place))
        intake_problem(catalog, path,
                       !size ? "it is empty"
                       : has_trace_name(path)
                           ? "it is not a ranktrace file"
                           : "it is not a ranktrace file, a Flight Recorder dump, or a tar or zip archive");
}

static uint64_t size_limit(enum content content) {
    return content == CONTENT_FOREIGN ? MAX_CONVERTED_FILE_BYTES : MAX_FILE_BYTES;
}

static bool fits(struct catalog *catalog, const char *path, enum content content, uint64_t size) {
    if (size > size_limit(content))
        intake_problem(catalog, path,
                       format("it is larger than %s, the most that is read into memory",
                              bytes_text((double)size_limit(content))));
    return size <= size_limit(content);
}

static void let_go(struct catalog *catalog, const struct trace_file *part) {
    catalog->spent.held_bytes -= part->bytes ? part->size : 0;
    release((void *)part->bytes);
}

static void queue_conversion(struct catalog *catalog, const struct converter *converter,
                             struct trace_file part) {
    struct conversion *found = NULL;
    FOR_EACH_PTR (conversion, catalog->conversions)
        found = conversion->converter == converter ? conversion : found;
    if (!found)
        *(found = arraddnptr(catalog->conversions, 1)) = (struct conversion){converter};
    arrput(found->files, part);
}

static void take_foreign(struct catalog *catalog, const struct part_reader *reader,
                         const struct converter *converter) {
    struct trace_file part = *reader->part;
    if (!part.bytes) {
        if (!fits(catalog, part.path, CONTENT_FOREIGN, reader->size) ||
            !intake_hold(catalog, part.path, reader->size))
            return;
        uint8_t *bytes = reallocate(NULL, reader->size);
        part = (struct trace_file){part.path, bytes, part_read(reader, bytes, reader->size, 0)};
    }
    queue_conversion(catalog, converter, part);
}

static void take(struct catalog *catalog, struct trace_file part, const struct part_reader *reader,
                 struct place place) {
    uint8_t head[HEAD_BYTES];
    size_t size = part_read(reader, head, sizeof head, 0);
    enum content content = content_of(part.path, head, size, place);
    if (content == CONTENT_RING && part.bytes) {
        catalog->spent.held_bytes -= part.size;
        ring_shrink(&part);
        catalog->spent.held_bytes += part.size;
    }
    switch (content) {
    case CONTENT_TRACE:
    case CONTENT_RING:
        return catalog_add_part(catalog, part);
    case CONTENT_PACK:
        return pack_take(catalog, reader);
    case CONTENT_FOREIGN:
        return take_foreign(catalog, reader, converter_for(part.path, head, size));
    case CONTENT_ARCHIVE:
        archive_take(catalog, reader, place);
        return let_go(catalog, &part);
    case CONTENT_OTHER:
        pass_over(catalog, part.path, size, place);
        return let_go(catalog, &part);
    }
}

void intake_file(struct catalog *catalog, struct trace_file part, struct place place) {
    struct part_reader reader;
    int error = part_open(&reader, &part);
    if (error && !part_has_just_gone(&part, error) && is_expected(part.path, place))
        intake_problem(catalog, part.path, part_error_text(error));
    if (!error && intake_hold(catalog, part.path, part.bytes ? part.size : 0))
        take(catalog, part, &reader, place);
    part_close(&reader);
}

struct stream {
    stream_reader *read;
    void *context;
    uint8_t *bytes;
    size_t size;
    bool has_ended, has_failed;
};

static void fill(struct stream *stream, size_t size) {
    stream->bytes = reallocate(stream->bytes, size);
    while (stream->size < size && !stream->has_ended) {
        ptrdiff_t count = stream->read(stream->context, stream->bytes + stream->size, size - stream->size);
        stream->size += max64(count, 0);
        stream->has_ended = count <= 0;
        stream->has_failed = count < 0;
    }
}

/* Memory is taken as the bytes come, whatever size was claimed. */
static bool read_rest(struct catalog *catalog, struct stream *stream, const char *path,
                      enum content content) {
    uint64_t most =
        min64((int64_t)size_limit(content), (int64_t)(MAX_HELD_BYTES - catalog->spent.held_bytes));
    while (!stream->has_ended && stream->size <= most)
        fill(stream, min64(max64(2 * (int64_t)stream->size, FIRST_ROOM), (int64_t)most + 1));
    return fits(catalog, path, content, stream->size);
}

bool intake_stream(struct catalog *catalog, const char *path, uint64_t size, stream_reader *read,
                   void *context, struct place place) {
    struct stream stream = {read, context};
    fill(&stream, HEAD_BYTES);
    enum content content = content_of(path, stream.bytes, stream.size, place);
    if (content == CONTENT_OTHER && !stream.has_failed)
        pass_over(catalog, path, stream.size, place);
    bool is_read = content != CONTENT_OTHER && fits(catalog, path, content, size) &&
                   read_rest(catalog, &stream, path, content);
    if (intake_count_unpacked(catalog, path, stream.size) && is_read) {
        struct trace_file part = {path, reallocate(stream.bytes, stream.size), stream.size,
                                  .is_cut = size ? stream.size < size : stream.has_failed};
        intake_file(catalog, part, place);
    } else {
        release(stream.bytes);
    }
    return !stream.has_failed;
}

/* Beside traces of the same job, the converted ones would pass for a newer run and hide the better evidence.
 */
static void convert(struct catalog *catalog, const struct conversion *conversion, bool has_traces) {
    struct trace_file *traces =
        has_traces ? NULL : conversion->converter->convert(conversion->files, &catalog->problems);
    if (has_traces)
        intake_problem(catalog, conversion->files->path,
                       "it and any like it are left out, since there are traces");
    FOR_EACH_PTR (trace, traces)
        catalog_add_part(catalog, *trace);
    FOR_EACH_PTR (file, conversion->files)
        let_go(catalog, file);
}

bool catalog_finish(struct catalog *catalog) {
    FOR_EACH (path, catalog->others)
        if (!catalog->is_over_limit)
            intake_file(catalog, (struct trace_file){path}, (struct place){0});
    bool has_traces = arrlen(catalog->sources);
    FOR_EACH_PTR (conversion, catalog->is_over_limit ? NULL : catalog->conversions)
        convert(catalog, conversion, has_traces);
    arrfree(catalog->others);
    arrfree(catalog->conversions);
    return !catalog->is_over_limit;
}
