/* Files through raw system calls, which are no cancellation points and pass by every hook. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int file_open(const char *path) {
    return syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static inline ssize_t file_read(int descriptor, uint64_t offset, void *out, size_t size) {
    return syscall(SYS_pread64, descriptor, out, size, offset);
}

static inline void file_close(int descriptor) {
    syscall(SYS_close, descriptor);
}
