/* Keeps the library from a new program that could not load it. These hooks record nothing, and run in the
 * child of a vfork, so they use no memory but the stack. */
#include "common/executable.h"
#include "common/raw.h"
#include "preload/interpose/hook.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#define SEPARATORS " :"

typedef char *const strings[];

struct launch {
    int (*start)(const struct launch *launch, char *const *environment);
    void *real;
    const char *path;
    char *const *arguments;
    bool searches; /* PATH */
    int folder, flags;
    pid_t *pid;
    const void *actions, *attributes;
};

/* The library's place in LD_PRELOAD. */
struct entry {
    size_t variable; /* its index in the environment */
    const char *start, *end;
};

static struct entry find_entry(char *const *environment) {
    if (!environment)
        return (struct entry){0};
    for (size_t i = 0; environment[i]; i++) {
        const char *text = environment[i];
        const char *start = library_in_variable(text);
        if (!start)
            continue;
        while (start > text + strlen(PRELOAD_VARIABLE) && !strchr(SEPARATORS, start[-1]))
            start--;
        return (struct entry){.variable = i, .start = start, .end = start + strcspn(start, SEPARATORS)};
    }
    return (struct entry){0};
}

static bool has_prefix(struct entry entry) {
    return !strncmp(entry.start, GLIBC_ONLY_PREFIX, strlen(GLIBC_ONLY_PREFIX));
}

/* Whether the library's file can no longer be opened, as after a chroot or a change of user. */
static bool is_out_of_reach(struct entry entry) {
    const char *start = entry.start + (has_prefix(entry) ? strlen(GLIBC_ONLY_PREFIX) : 0);
    size_t length = entry.end - start;
    if (*start != '/' || length >= PATH_MAX || memchr(start, '$', length))
        return false;
    char path[length + 1];
    *(char *)mempcpy(path, start, length) = 0;
    long fd = RAW(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        RAW(close, fd);
    return fd == -ENOENT || fd == -ENOTDIR || fd == -EACCES;
}

static int start_with_form(const struct launch *launch, char *const *environment, struct entry entry,
                           enum preload_form form) {
    size_t count = entry.variable + 1;
    while (environment[count])
        count++;
    const char *old = environment[entry.variable];
    char *changed[count + 1], variable[strlen(old) + sizeof GLIBC_ONLY_PREFIX];
    memcpy(changed, environment, sizeof changed);
    changed[entry.variable] = variable;
    char *at = mempcpy(variable, old, entry.start - old);
    if (form == PRELOAD_NONE)
        stpcpy(at, entry.end + strspn(entry.end, SEPARATORS));
    else
        stpcpy(stpcpy(at, GLIBC_ONLY_PREFIX), entry.start);
    return launch->start(launch, changed);
}

static int start_program(const struct launch *launch, char *const *environment) {
    struct entry entry = find_entry(environment);
    if (!entry.start || !launch->path)
        return launch->start(launch, environment);
    enum preload_form form =
        launch->searches ? preload_form_in_path(launch->path) : preload_form_at(launch->folder, launch->path);
    if (is_out_of_reach(entry))
        form = PRELOAD_NONE;
    if (form == PRELOAD_PLAIN || (form == PRELOAD_GLIBC_ONLY && (has_prefix(entry) || *entry.start != '/')))
        return launch->start(launch, environment);
    return start_with_form(launch, environment, entry, form);
}

/* ---- The calls that take an environment ---- */

static int start_by_name(const struct launch *launch, char *const *environment) {
    __typeof__(execve) *real = launch->real;
    return real(launch->path, launch->arguments, environment);
}

static int exec_by_name(void *real, bool searches, const char *path, strings arguments, strings environment) {
    struct launch launch = {.start = start_by_name,
                            .real = real,
                            .path = path,
                            .arguments = arguments,
                            .searches = searches,
                            .folder = AT_FDCWD};
    return start_program(&launch, environment);
}

LIBC_HOOK(int, execve, (const char *path, strings arguments, strings environment),
          (path, arguments, environment)) {
    return exec_by_name(real, false, path, arguments, environment);
}

LIBC_HOOK(int, execvpe, (const char *name, strings arguments, strings environment),
          (name, arguments, environment)) {
    return exec_by_name(real, true, name, arguments, environment);
}

static int start_by_descriptor(const struct launch *launch, char *const *environment) {
    __typeof__(fexecve) *real = launch->real;
    return real(launch->folder, launch->arguments, environment);
}

LIBC_HOOK(int, fexecve, (int fd, strings arguments, strings environment), (fd, arguments, environment)) {
    return start_program(
        &(struct launch){
            .start = start_by_descriptor, .real = real, .path = "", .arguments = arguments, .folder = fd},
        environment);
}

static int start_at(const struct launch *launch, char *const *environment) {
    return (int)syscall(SYS_execveat, launch->folder, launch->path, launch->arguments, environment,
                        launch->flags);
}

/* No hook, since glibc has it only from 2.34. */
__attribute__((visibility("default"))) int exec_at(int folder, const char *path, strings arguments,
                                                   strings environment, int flags) __asm__("execveat");

int exec_at(int folder, const char *path, strings arguments, strings environment, int flags) {
    struct launch launch = {.start = start_at,
                            .real = NULL,
                            .path = path,
                            .arguments = arguments,
                            .folder = folder,
                            .flags = flags};
    return start_program(&launch, environment);
}

static int start_child(const struct launch *launch, char *const *environment) {
    int (*real)(pid_t *, const char *, const void *, const void *, strings, strings) = launch->real;
    return real(launch->pid, launch->path, launch->actions, launch->attributes, launch->arguments,
                environment);
}

#define SPAWN_HOOK(name, searches_path)                                                    \
    LIBC_HOOK(int, name,                                                                   \
              (pid_t * pid, const char *path, const void *actions, const void *attributes, \
               strings arguments, strings environment),                                    \
              (pid, path, actions, attributes, arguments, environment)) {                  \
        struct launch launch = {.start = start_child,                                      \
                                .real = real,                                              \
                                .path = path,                                              \
                                .arguments = arguments,                                    \
                                .searches = searches_path,                                 \
                                .folder = AT_FDCWD,                                        \
                                .pid = pid,                                                \
                                .actions = actions,                                        \
                                .attributes = attributes};                                 \
        return start_program(&launch, environment);                                        \
    }
SPAWN_HOOK(posix_spawn, false)
SPAWN_HOOK(posix_spawnp, true)

/* ---- The others. glibc builds them on those above, by internal calls that no hook sees. ---- */

static int start_with_own_environment(const struct launch *launch, char *const *environment) {
    __typeof__(execv) *real = launch->real;
    if (environment == environ)
        return real(launch->path, launch->arguments);
    __typeof__(execve) *with_environment = hook_real(launch->searches ? &hook_execvpe : &hook_execve, 0);
    return with_environment(launch->path, launch->arguments, environment);
}

LIBC_HOOK(int, execv, (const char *path, strings arguments), (path, arguments)) {
    struct launch launch = {.start = start_with_own_environment,
                            .real = real,
                            .path = path,
                            .arguments = arguments,
                            .folder = AT_FDCWD};
    return start_program(&launch, environ);
}

LIBC_HOOK(int, execvp, (const char *name, strings arguments), (name, arguments)) {
    struct launch launch = {.start = start_with_own_environment,
                            .real = real,
                            .path = name,
                            .arguments = arguments,
                            .searches = true};
    return start_program(&launch, environ);
}

static int exec_list(struct hook *hook, bool lists_environment, const char *path, const char *first,
                     va_list rest) {
    va_list counted;
    size_t count = 1;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    __typeof__(execve) *exec = hook->entries[0];
    return exec(path, arguments, lists_environment ? va_arg(rest, char *const *) : environ);
}

#define LIST_FUNCTION(name, hook, lists_environment)                                            \
    __attribute__((visibility("default"))) int list_##name(const char *path, const char *first, \
                                                           ...) __asm__(#name);                 \
    int list_##name(const char *path, const char *first, ...) {                                 \
        va_list rest;                                                                           \
        va_start(rest, first);                                                                  \
        int result = exec_list(&(hook), lists_environment, path, first, rest);                  \
        va_end(rest);                                                                           \
        return result;                                                                          \
    }
LIST_FUNCTION(execl, hook_execve, false)
LIST_FUNCTION(execle, hook_execve, true)
LIST_FUNCTION(execlp, hook_execvpe, false)
