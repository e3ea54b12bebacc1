#include "decoder/trace/read/trace_file.h"

#include "common/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int part_open(struct part_reader *reader, const struct trace_file *part) {
    *reader = (struct part_reader){part, -1, part->size};
    if (part->bytes)
        return 0;
    struct stat status;
    const char *path = part->pack ?: part->path;
    if (stat(path, &status))
        return -errno;
    if (!S_ISREG(status.st_mode)) /* merely opening a device can act on it */
        return -EINVAL;
    reader->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->fd < 0)
        return -errno;
    part_measure(reader);
    return 0;
}

void part_measure(struct part_reader *reader) {
    struct stat status;
    if (reader->fd >= 0 && !reader->part->pack)
        reader->size = fstat(reader->fd, &status) ? 0 : status.st_size;
}

bool part_has_just_gone(const struct trace_file *part, int error) {
    struct stat link;
    return error == -ENOENT && lstat(part->path, &link) != 0;
}

const char *part_error_text(int error) {
    return error == -EINVAL ? "it is not a regular file" : strerror(-error);
}

size_t part_read(const struct part_reader *reader, void *to, size_t bytes, uint64_t offset) {
    bytes = offset < reader->size ? min64((int64_t)bytes, (int64_t)(reader->size - offset)) : 0;
    if (reader->part->bytes) {
        if (bytes)
            memcpy(to, reader->part->bytes + offset, bytes);
        return bytes;
    }
    offset += reader->part->offset;
    size_t done = 0;
    while (done < bytes) {
        ssize_t count = pread(reader->fd, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (count > 0)
            done += count;
        else if (count == 0 || errno != EINTR)
            break;
    }
    return done;
}

void part_close(struct part_reader *reader) {
    if (reader->fd >= 0)
        close(reader->fd);
    reader->fd = -1;
}

const char *part_heading(const struct part_reader *reader, struct heading *heading) {
    union {
        struct trace_header trace;
        struct ring_header ring;
    } header = {0};
    size_t size = part_read(reader, &header, sizeof header, 0);
    bool is_ring = !memcmp(header.ring.signature, RING_SIGNATURE, sizeof header.ring.signature);
    if (!is_ring && memcmp(header.trace.signature, TRACE_SIGNATURE, sizeof header.trace.signature) != 0)
        return size ? "it is not a ranktrace file" : "it is empty";
    uint32_t version = is_ring ? header.ring.version : header.trace.version;
    if (version > FORMAT_VERSION)
        return format(
            "it has format version %u, and this ranktrace reads up to version %d: upgrade ranktrace", version,
            FORMAT_VERSION);
    if (size < (is_ring ? sizeof header.ring : sizeof header.trace))
        return "it is cut short within its header";
    *heading = is_ring
                   ? (struct heading){header.ring.identity, header.ring.started, header.ring.heartbeat, true}
                   : (struct heading){header.trace.identity, header.trace.started, header.trace.heartbeat};
    if (!version || identity_checksum(&heading->identity, &heading->started) !=
                        (is_ring ? header.ring.checksum : header.trace.checksum))
        return "its header is damaged";
    if (heartbeat_checksum(&heading->heartbeat) != heading->heartbeat.checksum)
        heading->heartbeat = (struct heartbeat){heading->started};
    if (is_ring && header.ring.records_lost > heading->heartbeat.records_lost)
        heading->heartbeat.records_lost = header.ring.records_lost;
    heading->identity.host[sizeof heading->identity.host - 1] = 0;
    heading->identity.boot_id[sizeof heading->identity.boot_id - 1] = 0;
    return NULL;
}
