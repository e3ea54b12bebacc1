#include "common/executable.h"

#include "common/raw.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEAD_BYTES = 256, MOST_INTERPRETERS = 5, MOST_SEGMENTS = 128 }; /* the first two are the kernel's */

union head {
    ElfW(Ehdr) elf;
    char text[HEAD_BYTES + 1];
};

const char *library_in_variable(const char *variable) {
    return strncmp(variable, PRELOAD_VARIABLE, strlen(PRELOAD_VARIABLE)) ? NULL
                                                                         : strstr(variable, LIBRARY_NAME);
}

static bool is_regular(int folder, const char *path) {
    struct stat file = {0};
    return RAW(newfstatat, folder, path, &file, AT_EMPTY_PATH) == 0 && S_ISREG(file.st_mode);
}

static bool is_for_this_machine(const ElfW(Ehdr) * program) {
    extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
    return program->e_ident[EI_CLASS] == __ehdr_start.e_ident[EI_CLASS] &&
           program->e_machine == __ehdr_start.e_machine;
}

static enum preload_form form_for_elf(long fd, const ElfW(Ehdr) * program) {
    if (!is_for_this_machine(program))
        return PRELOAD_NONE;
    for (unsigned i = 0; i < program->e_phnum && i < MOST_SEGMENTS; i++) {
        ElfW(Phdr) segment = {0};
        RAW(pread64, fd, &segment, sizeof segment, program->e_phoff + i * sizeof segment);
        if (segment.p_type != PT_INTERP)
            continue;
        char loader[HEAD_BYTES + 1] = "";
        RAW(pread64, fd, loader, HEAD_BYTES, segment.p_offset);
        return strstr(loader, "/ld-linux") ? PRELOAD_PLAIN : PRELOAD_GLIBC_ONLY;
    }
    /* The prefix leads nowhere on a system without /lib, such as NixOS. */
    return RAW(faccessat, AT_FDCWD, "/lib", F_OK) ? PRELOAD_PLAIN : PRELOAD_GLIBC_ONLY;
}

static long open_program(int folder, const char *path) {
    if (!is_regular(folder, path)) /* merely opening a device or a pipe can act on it */
        return -1;
    return *path ? RAW(openat, folder, path, O_RDONLY | O_CLOEXEC) : RAW(fcntl, folder, F_DUPFD_CLOEXEC);
}

enum preload_form preload_form_at(int folder, const char *path) {
    union head head;
    for (int i = 0; i < MOST_INTERPRETERS; i++, folder = AT_FDCWD) {
        long fd = open_program(folder, path);
        if (fd < 0)
            break;
        memset(&head, 0, sizeof head);
        RAW(pread64, fd, head.text, HEAD_BYTES, 0);
        bool is_elf = !memcmp(head.elf.e_ident, ELFMAG, SELFMAG);
        enum preload_form form = is_elf ? form_for_elf(fd, &head.elf) : PRELOAD_PLAIN;
        RAW(close, fd);
        if (memcmp(head.text, "#!", 2) != 0)
            return form;
        char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = 0;
        path = interpreter;
    }
    return PRELOAD_PLAIN;
}

enum preload_form preload_form_in_path(const char *name) {
    size_t name_bytes = strlen(name) + 1;
    if (strchr(name, '/') || name_bytes > NAME_MAX + 1)
        return preload_form_at(AT_FDCWD, name);
    for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin";; folder++) {
        size_t length = strcspn(folder, ":");
        if (length >= PATH_MAX)
            break;
        char path[length + 1 + name_bytes];
        memcpy(path, folder, length);
        path[length] = '/';
        memcpy(path + length + (length > 0), name, name_bytes);
        if (is_regular(AT_FDCWD, path) && RAW(faccessat, AT_FDCWD, path, X_OK) == 0)
            return preload_form_at(AT_FDCWD, path);
        folder += length;
        if (!*folder)
            break;
    }
    return PRELOAD_PLAIN;
}
