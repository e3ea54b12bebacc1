#include "preload/observe/fault.h"

#include "preload/observe/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

struct fault fault_from(int number, const siginfo_t *info, const ucontext_t *context) {
    struct fault fault = {.number = number, .code = info->si_code};
    if (info->si_code > 0)
        fault.address = (uintptr_t)info->si_addr;
    else
        fault.sender = info->si_pid;
#if defined(__x86_64__)
    fault.pc = context->uc_mcontext.gregs[REG_RIP];
    fault.sp = context->uc_mcontext.gregs[REG_RSP];
#elif defined(__aarch64__)
    fault.pc = context->uc_mcontext.pc;
    fault.sp = context->uc_mcontext.sp;
#endif
    return fault;
}

static bool is_unreadable(uintptr_t address) {
    char byte;
    struct iovec to = {.iov_base = &byte, .iov_len = 1}, from = {.iov_base = (void *)address, .iov_len = 1};
    return process_vm_readv((pid_t)syscall(SYS_gettid), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

/* A push or probe just below the stack pointer, or a store into a frame that was opened past the end. */
static bool overflowed(const struct fault *fault) {
    enum { PROBE_BYTES = 64 << 10, FRAME_BYTES = 64 << 20 };
    if (fault->address <= fault->sp)
        return fault->sp - fault->address < PROBE_BYTES;
    return fault->address - fault->sp < FRAME_BYTES && is_unreadable(fault->sp);
}

/* A line of /proc/self/maps: "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
static bool read_mapping(char *line, uintptr_t address, uint64_t *offset, char file[FAULT_FILE_BYTES]) {
    uintptr_t start = strtoull(line, &line, 16), end = *line ? strtoull(line + 1, &line, 16) : 0;
    char *path = strchr(line, '/');
    if (address < start || address >= end || !path || path < line + sizeof " rwxp")
        return false;
    *offset = strtoull(line + sizeof " rwxp", NULL, 16) + address - start;
    snprintf(file, FAULT_FILE_BYTES, "%s", path);
    return true;
}

static bool find_mapped_file(uintptr_t address, uint64_t *offset, char file[FAULT_FILE_BYTES]) {
    char block[4096], line[FAULT_FILE_BYTES + 100];
    size_t length = 0;
    bool found = false;
    int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    while (!found) {
        ssize_t count = read(fd, block, sizeof block);
        if (count <= 0)
            break;
        for (ssize_t i = 0; i < count && !found; i++) {
            if (block[i] == '\n') {
                line[length] = 0;
                length = 0;
                found = read_mapping(line, address, offset, file);
            } else if (length + 1 < sizeof line) {
                line[length++] = block[i];
            }
        }
    }
    close(fd);
    return found;
}

void fault_explain(const struct fault *fault, struct signal_fields *fields, char file[FAULT_FILE_BYTES]) {
    uint64_t offset;
    if (fault->code <= 0)
        return;
    if (fault->number == SIGSEGV && overflowed(fault)) {
        fields->flags |= SIGNAL_STACK_OVERFLOW;
        fields->limit = getpid() == syscall(SYS_gettid) ? limit_of(RLIMIT_STACK) : UNKNOWN;
    } else if (fault->number == SIGBUS && find_mapped_file(fault->address, &offset, file)) {
        struct stat status;
        struct space space = space_around(file);
        if (stat(file, &status) == 0 && S_ISREG(status.st_mode) && offset >= (uint64_t)status.st_size)
            fields->flags |= SIGNAL_PAST_FILE_END;
        fields->limit = space.total;
        fields->available = space.available;
    }
}
