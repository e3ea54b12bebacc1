#include "preload/record/ring_file.h"

#include "common/writer.h"
#include "preload/record/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { ZFS_MAGIC = 0x2fc12fc1 };

/* A store to a mapped network file can wait for the server, or raise SIGBUS. */
static bool is_local(const char *directory) {
    static const uint32_t local[] = {EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC,   TMPFS_MAGIC,      RAMFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, ZFS_MAGIC};
    struct statfs filesystem;
    if (!directory || *directory != '/' || statfs(directory, &filesystem))
        return false;
    for (size_t i = 0; i < sizeof local / sizeof *local; i++)
        if ((uint32_t)filesystem.f_type == local[i])
            return true;
    return false;
}

static const char *choose_directory(void) {
    const char *wanted = settings.ring_directory[0] ? settings.ring_directory : settings.directory;
    if (make_directories(wanted) || is_local(wanted))
        return wanted;
    /* /dev/shm comes last, because it is what NCCL runs out of. */
    const char *temporary[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < sizeof temporary / sizeof *temporary; i++)
        if (is_local(temporary[i]) && access(temporary[i], W_OK | X_OK) == 0)
            return temporary[i];
    return NULL;
}

/* Every block is reserved first: a hole that cannot be filled later is a SIGBUS. */
static void *map_new_file(const char *path, size_t bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
        return errno = EFBIG, NULL;
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    int error = posix_fallocate(fd, 0, (off_t)bytes);
    void *memory = error ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        error = error ?: errno;
        unlink(path);
    }
    close(fd);
    errno = error;
    return error ? NULL : memory;
}

void *ring_file_map(const struct identity *identity, size_t bytes, char path[RING_PATH_BYTES]) {
    char name[100];
    identity_name(identity, name, sizeof name);
    const char *directory = choose_directory();
    snprintf(path, RING_PATH_BYTES, "%.4000s/%s" RING_SUFFIX, directory ?: "/tmp", name);
    if (!directory)
        return errno = ENOTSUP, NULL;
    return map_new_file(path, bytes);
}
