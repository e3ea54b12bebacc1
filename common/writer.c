#include "common/writer.h"

#include "common/hash.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

enum {
    FRAME_RECORDS = 16384,
    FRAME_PLAIN_BYTES = 512 << 10,
    SEGMENT_RECORDS = 32768,
    SEGMENT_TO_CARRY = 16, /* a segment has at least this many times the records of its carry */
    COMPRESSION_LEVEL = 1,
};

void identity_name(const struct identity *identity, char *name, size_t size) {
    char host[sizeof identity->host] = "";
    for (size_t i = 0; i + 1 < sizeof host && identity->host[i]; i++) {
        unsigned char c = identity->host[i];
        host[i] = c < 0x80 && (isalnum(c) || (i && (c == '-' || c == '.'))) ? c : '_';
    }
    snprintf(name, size, "%s-%d-%08" PRIx32, host, identity->pid, (uint32_t)identity->id);
}

uint32_t identity_checksum(const struct identity *identity, const struct instant *started) {
    return (uint32_t)hash_bytes(hash_bytes(0, identity, sizeof *identity), started, sizeof *started);
}

uint32_t pulse_checksum(const struct pulse *pulse) {
    return checksum(pulse, offsetof(struct pulse, checksum));
}

int make_directories(const char *path) {
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT)
        return -errno;
    char prefix[PATH_MAX];
    snprintf(prefix, sizeof prefix, "%s", path);
    for (char *slash = prefix; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(prefix, 0777);
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : -errno;
}

void writer_init(struct writer *writer, const char *directory, const struct identity *identity,
                 struct instant started, uint64_t max_bytes) {
    char name[100];
    identity_name(identity, name, sizeof name);
    snprintf(writer->directory, sizeof writer->directory, "%s", directory);
    snprintf(writer->path, sizeof writer->path, "%s/%s" TRACE_SUFFIX, directory, name);
    snprintf(writer->old_path, sizeof writer->old_path, "%s/%s" OLD_TRACE_SUFFIX, directory, name);
    writer->max_bytes = max_bytes;
    writer->header = (struct trace_header){TRACE_MAGIC,
                                           sizeof(struct trace_header) - 8,
                                           TRACE_SIGNATURE,
                                           FORMAT_VERSION,
                                           identity_checksum(identity, &started),
                                           *identity,
                                           started,
                                           {started}};
    writer->header.pulse.checksum = pulse_checksum(&writer->header.pulse);
}

static uint64_t file_size_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) ? UINT64_MAX : limit.rlim_cur;
}

static int write_at(const char *path, int flags, const void *data, size_t size, uint64_t offset) {
    if (offset + size > file_size_limit())
        return -EFBIG; /* the kernel would send SIGXFSZ */
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | flags, 0600), error = 0;
    if (fd < 0)
        return -errno;
    for (size_t done = 0; done < size && !error;) {
        ssize_t count = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += count;
        else if (count == 0 || errno != EINTR)
            error = count ? -errno : -ENOSPC;
    }
    /* A network filesystem reports its errors only here. */
    return close(fd) && errno != EINTR && !error ? -errno : error;
}

static int create_file(struct writer *writer) {
    int error = make_directories(writer->directory);
    if (!error)
        error = write_at(writer->path, O_CREAT | O_TRUNC, &writer->header, sizeof writer->header, 0);
    if (!error)
        writer->file_bytes = sizeof writer->header;
    return error;
}

static int write_part(struct writer *writer, const void *data, size_t size, uint64_t offset) {
    int error = write_at(writer->path, 0, data, size, offset);
    if (error == -ENOENT) { /* deleted from outside: start anew */
        writer->file_bytes = 0;
        writer->carry_owed = true;
    }
    return error;
}

static int compress(struct writer *writer) {
    size_t workspace = ZSTD_estimateCCtxSize(COMPRESSION_LEVEL),
           bound = ZSTD_compressBound(writer->plain.size);
    if (!buffer_reserve(&writer->workspace, workspace) ||
        !buffer_reserve(&writer->packed, sizeof(struct frame_header) + bound))
        return -ENOMEM;
    ZSTD_CCtx *context = ZSTD_initStaticCCtx(writer->workspace.data, writer->workspace.capacity);
    if (!context)
        return -ENOMEM;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t size = ZSTD_compress2(context, writer->packed.data + sizeof(struct frame_header), bound,
                                 writer->plain.data, writer->plain.size);
    return ZSTD_isError(size) ? -ENOMEM : (int)size;
}

/* Empties the encoder whether or not it succeeds. */
static int write_frame(struct writer *writer, uint32_t flags) {
    struct encoder *encoder = &writer->encoder;
    int packed = encoder_finish(encoder, &writer->plain) ? compress(writer) : -ENOMEM;
    struct frame_header header = {
        FRAME_MAGIC, sizeof header - 8, writer->frames + 1,  encoder->base_ns, TIME_UNIT_NS,
        flags,       encoder->records,  encoder->operations, packed,           writer->plain.size};
    encoder_reset(encoder);
    if (packed < 0)
        return packed;
    header.checksum = checksum(&header, offsetof(struct frame_header, checksum));
    memcpy(writer->packed.data, &header, sizeof header);
    int error = write_part(writer, writer->packed.data, sizeof header + packed, writer->file_bytes);
    if (error)
        return error;
    writer->file_bytes += sizeof header + packed;
    writer->frames++;
    return 0;
}

bool writer_is_full(const struct writer *writer) {
    size_t bytes = encoder_bytes(&writer->encoder);
    return writer->encoder.records >= FRAME_RECORDS || bytes >= FRAME_PLAIN_BYTES ||
           bytes >= writer->max_bytes / 8;
}

struct carrying {
    struct writer *writer;
    uint32_t flags;
    int error;
};

static bool carry_one(void *context, const struct record *record, bool open) {
    struct carrying *carrying = context;
    struct writer *writer = carrying->writer;
    struct record carried = *record;
    if (!open)
        carried.depth = CARRIED_DEPTH;
    if (!encoder_add(&writer->encoder, &carried))
        carrying->error = -ENOMEM;
    writer->carry_records++;
    if (!carrying->error && writer_is_full(writer)) {
        carrying->error = write_frame(writer, carrying->flags);
        carrying->flags = FRAME_CARRY | FRAME_CONTINUES_CARRY;
    }
    return !carrying->error;
}

static int write_carry(struct writer *writer) {
    struct carrying carrying = {writer, FRAME_CARRY};
    writer->carry_records = 0;
    if (carry_each(&writer->carry, carry_one, &carrying) && writer->encoder.records)
        carrying.error = write_frame(writer, carrying.flags);
    encoder_reset(&writer->encoder);
    writer->carry_owed = carrying.error != 0;
    writer->segment_records = 0;
    return carrying.error;
}

/* Runs before a frame's first record, so that a carry holds exactly what precedes it. */
static int prepare_frame(struct writer *writer) {
    uint64_t limit = file_size_limit(),
             generation = writer->max_bytes / 2 < limit ? writer->max_bytes / 2 : limit;
    if (writer->file_bytes > generation - generation / 4 && writer->segment_records) {
        if (rename(writer->path, writer->old_path) && errno != ENOENT)
            return -errno;
        writer->file_bytes = 0;
        writer->carry_owed = true;
    }
    int error = writer->file_bytes ? 0 : create_file(writer);
    bool due = writer->segment_records >= SEGMENT_RECORDS &&
               writer->segment_records >= SEGMENT_TO_CARRY * writer->carry_records;
    return !error && (due || writer->carry_owed) ? write_carry(writer) : error;
}

int writer_add(struct writer *writer, const struct record *record) {
    int error = writer->encoder.records ? 0 : prepare_frame(writer);
    if (error)
        return error;
    if (!encoder_add(&writer->encoder, record)) {
        encoder_reset(&writer->encoder);
        return -ENOMEM;
    }
    carry_note(&writer->carry, record);
    return 0;
}

int writer_flush(struct writer *writer) {
    uint32_t records = writer->encoder.records;
    int error = records ? write_frame(writer, 0) : 0;
    if (!error)
        writer->segment_records += records;
    return error;
}

int writer_pulse(struct writer *writer, struct pulse pulse) {
    pulse.checksum = pulse_checksum(&pulse);
    writer->header.pulse = pulse;
    if (!writer->file_bytes)
        return prepare_frame(writer);
    return write_part(writer, &pulse, sizeof pulse, offsetof(struct trace_header, pulse));
}

void writer_free(struct writer *writer) {
    encoder_free(&writer->encoder);
    carry_free(&writer->carry);
    buffer_free(&writer->plain);
    buffer_free(&writer->packed);
    buffer_free(&writer->workspace);
}
