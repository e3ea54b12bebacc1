#include "common/sweep.h"

#include "common/clock.h"
#include "common/procfs.h"
#include "common/raw.h"
#include "common/settings.h"
#include "common/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

struct search {
    struct sweep *sweep;
    const char *folder;
};

static bool is_sound(const struct ring_page *page) {
    const struct ring_header *header = &page->header;
    return !memcmp(header->signature, RING_SIGNATURE, sizeof header->signature) &&
           header->version == FORMAT_VERSION &&
           header->checksum == identity_checksum(&header->identity, &header->started) &&
           header->chunk_count && header->chunk_count <= MAX_CHUNKS && header->chunk_bytes == CHUNK_BYTES &&
           !page->directory[sizeof page->directory - 1];
}

/* A free lock proves the owner dead, across pid namespaces, execs and reboots. A held one proves nothing,
 * since a forked child inherits it. */
static bool owner_is_dead(int fd, const struct ring_page *page, const struct identity *here) {
    if (page->holds_lock && RAW(flock, fd, LOCK_EX | LOCK_NB) == 0) {
        RAW(flock, fd, LOCK_UN);
        return true;
    }
    const struct identity *owner = &page->header.identity;
    if (same_pid_space(owner, here) && owner->pid == here->pid) /* this process, before an exec */
        return owner->id != here->id;
    return process_has_ended(owner, here);
}

/* Others' rings are not to be trusted, since a ring says where to write. */
static bool is_own_file(int fd) {
    struct stat file = {0};
    return RAW(fstat, fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink &&
           file.st_uid == RAW(geteuid);
}

static void fold_if_dead(struct sweep *sweep, const char *folder, const char *path) {
    int fd = (int)RAW(openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return;
    struct ring_page page = {0};
    struct flock folding = {.l_type = F_WRLCK};
    if (is_own_file(fd) && RAW(pread64, fd, &page, sizeof page, 0) == sizeof page && is_sound(&page) &&
        owner_is_dead(fd, &page, sweep->here) && RAW(fcntl, fd, F_SETLK, &folding) == 0 &&
        is_own_file(fd) /* again: another process may just have folded and removed it */)
        sweep->has_stalled =
            fold_ring(&(struct dead_ring){.fd = fd, .folder = folder, .path = path, .page = &page},
                      &sweep->access) == -ETIMEDOUT;
    RAW(close, fd);
}

static void visit_name(void *context, const char *name) {
    const struct search *search = context;
    struct sweep *sweep = search->sweep;
    char path[PATH_MAX + NAME_MAX + 1];
    if (!name_has_suffix(name, RING_SUFFIX) || (sweep->only_pid && !name_has_pid(name, sweep->only_pid)) ||
        sweep->has_stalled || clock_ns(CLOCK_MONOTONIC) > sweep->deadline_ns)
        return;
    snprintf(path, sizeof path, "%s/%s", search->folder, name);
    fold_if_dead(sweep, search->folder, path);
}

void sweep_folder(struct sweep *sweep, const char *folder) {
    directory_each(folder, visit_name, &(struct search){.sweep = sweep, .folder = folder});
}

void sweep_temporary_folders(struct sweep *sweep) {
    for (unsigned i = 0; i < TEMPORARY_FOLDERS && !sweep->has_stalled; i++) {
        const char *folder = temporary_folder(i);
        if (folder && sweep->access.other(file_is_local, (struct file_request){.path = folder}) == 1)
            sweep_folder(sweep, folder);
    }
}

int64_t sweep_pause_ns(int64_t cpu_ns) {
    enum { IDLE_TO_BUSY = 1000 };
    int64_t pause_ns = 2 * SECOND + IDLE_TO_BUSY * cpu_ns;
    return pause_ns < 8 * SECOND ? pause_ns : 8 * SECOND;
}
