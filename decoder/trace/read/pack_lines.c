#include "decoder/trace/read/pack_lines.h"

#include "common/clock.h"
#include "common/hash.h"

#include <sodium.h>
#include <sys/random.h>
#include <unistd.h>

enum { MARK_BYTES = sizeof PACK_LINE_MARK - 1, LINE_BYTES = 511, MOST_TORN_LINES = 256, SHORT_END = 6 };
#define BASE64 sodium_base64_VARIANT_ORIGINAL_NO_PADDING

static uint64_t line_hash(const struct pack_line *line) {
    return hash_bytes(0, line, offsetof(struct pack_line, hash));
}

struct line_writer {
    int fd;
    struct pack_line line;
};

static bool put_line(struct line_writer *writer) {
    struct pack_line *line = &writer->line;
    char text[LINE_BYTES + 1] = PACK_LINE_MARK;
    line->hash = line_hash(line);
    sodium_bin2base64(text + MARK_BYTES, sizeof text - MARK_BYTES, (uint8_t *)line, sizeof *line, BASE64);
    text[LINE_BYTES] = '\n';
    for (size_t done = 0; done < sizeof text;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(writer->fd, text + done, sizeof text - done));
        if (count <= 0)
            return false;
        done += count;
    }
    *line = (struct pack_line){.pack = line->pack, .offset = line->offset + line->size};
    return true;
}

static ssize_t write_lines(void *context, const char *bytes, size_t size) {
    struct line_writer *writer = context;
    for (size_t i = 0; i < size; i++) {
        if (writer->line.size == sizeof writer->line.data && !put_line(writer))
            return 0;
        writer->line.data[writer->line.size++] = bytes[i];
    }
    return (ssize_t)size;
}

static int close_lines(void *context) {
    struct line_writer *writer = context;
    return !writer->line.size || put_line(writer) ? 0 : EOF;
}

FILE *pack_lines_open(int fd) {
    struct line_writer *writer = NEW(struct line_writer, .fd = fd);
    if (getentropy(&writer->line.pack, sizeof writer->line.pack))
        writer->line.pack = hash_mix(clock_ns(CLOCK_REALTIME), getpid());
    return fopencookie(writer, "w", (cookie_io_functions_t){.write = write_lines, .close = close_lines});
}

struct piece {
    const char *text;
    ptrdiff_t size;
};

/* Open MPI passes on blocks, not lines, so another task's output may come in the middle of a line. */
struct line_reader {
    struct pack_line **lines;
    struct piece *starts; /* array: of lines whose ends are still to come */
    const char *end;      /* of the text */
    int64_t tries_left;   /* keeps the time linear */
    bool has_lost_any;
};

/* Takes the line that `start` and the end of `rest` make, if the bits of its hash in `mask` are right. */
static bool take_line(struct line_reader *reader, struct piece start, struct piece rest, uint64_t mask) {
    char text[LINE_BYTES];
    ptrdiff_t lacking = LINE_BYTES - start.size;
    if (rest.size < lacking)
        return false;
    memcpy(text, start.text, start.size);
    memcpy(text + start.size, rest.text + rest.size - lacking, lacking);
    struct pack_line line = {0};
    if (sodium_base642bin((uint8_t *)&line, sizeof line, text + MARK_BYTES, LINE_BYTES - MARK_BYTES, NULL,
                          NULL, NULL, BASE64))
        return false;
    if ((line.hash ^ line_hash(&line)) & mask || line.size > sizeof line.data)
        return false;
    arrput(*reader->lines, line);
    return true;
}

/* Completes a torn start with the end of `rest`, and returns how many bytes that took. Several sizes are
 * tried, since the last few bytes of another line may have been taken for part of the start, or the other way
 * round. */
static ptrdiff_t mend_line(struct line_reader *reader, struct piece rest) {
    for (ptrdiff_t i = 0; i < arrlen(reader->starts) && reader->tries_left-- > 0; i++) {
        struct piece start = reader->starts[i];
        ptrdiff_t most =
            min64(min64(start.size + SHORT_END, reader->end - start.text), LINE_BYTES - SHORT_END - 1);
        for (ptrdiff_t size = most; size >= max64(start.size - 2 * MARK_BYTES, MARK_BYTES); size--)
            if (take_line(reader, (struct piece){start.text, size}, rest, UINT64_MAX)) {
                arrdel(reader->starts, i);
                return LINE_BYTES - size;
            }
    }
    return 0;
}

/* Remembers the starts of torn lines. One that lacks only SHORT_END digits has all of its data and half of
 * its hash, and is taken at once: so short an end would fit many starts. */
static void keep_starts(struct line_reader *reader, struct piece rest) {
    const char *end = rest.text + rest.size,
               *at = memmem(rest.text, rest.size, PACK_LINE_MARK, MARK_BYTES) ?: end;
    for (const char *next; at < end; at = next) {
        next = memmem(at + 1, end - at - 1, PACK_LINE_MARK, MARK_BYTES) ?: end;
        if (reader->end - at >= LINE_BYTES - SHORT_END && reader->tries_left-- > 0 &&
            take_line(reader, (struct piece){at, LINE_BYTES - SHORT_END}, (struct piece){"AAAAAA", SHORT_END},
                      UINT32_MAX))
            continue;
        if (arrlen(reader->starts) == MOST_TORN_LINES) {
            arrdel(reader->starts, 0);
            reader->has_lost_any = true;
        }
        APPEND(reader->starts, at, next - at);
    }
}

/* A line is recognised by its hash, so its mark may be torn. */
static void read_line(struct line_reader *reader, struct piece rest) {
    rest.size -= rest.size && rest.text[rest.size - 1] == '\r';
    if (take_line(reader, (struct piece){PACK_LINE_MARK, MARK_BYTES}, rest, UINT64_MAX))
        rest.size -= LINE_BYTES - MARK_BYTES;
    else
        rest.size -= mend_line(reader, rest);
    if (rest.size >= MARK_BYTES && !memcmp(rest.text + rest.size - MARK_BYTES, PACK_LINE_MARK, MARK_BYTES))
        rest.size -= MARK_BYTES;
    keep_starts(reader, rest);
}

bool pack_lines_read(const char *text, size_t size, struct pack_line **lines) {
    struct line_reader reader = {.lines = lines, .end = text + size, .tries_left = (int64_t)size / 8};
    for (const char *next; text < reader.end; text = next + (next < reader.end)) {
        next = memchr(text, '\n', reader.end - text) ?: reader.end;
        read_line(&reader, (struct piece){text, next - text});
    }
    FOR_EACH_PTR (start, reader.starts)
        reader.has_lost_any |= start->size > 2 * MARK_BYTES;
    arrfree(reader.starts);
    return !reader.has_lost_any;
}

static int compare_lines(const void *a, const void *b) {
    const struct pack_line *first = a, *second = b;
    return COMPARE(first->pack, second->pack) ?: COMPARE(first->offset, second->offset);
}

struct trace_file pack_lines_join(struct pack_line *lines, const char *path) {
    uint8_t *bytes = reallocate(NULL, arrlenu(lines) * sizeof lines->data);
    SORT(lines, compare_lines);
    size_t size = 0;
    FOR_EACH_PTR (line, lines)
        if (line == lines || compare_lines(line - 1, line)) {
            memcpy(bytes + size, line->data, line->size);
            size += line->size;
        }
    arrfree(lines);
    return (struct trace_file){.path = path, .bytes = bytes, .size = size};
}
