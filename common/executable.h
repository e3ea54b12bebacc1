/* How a program is given the library in LD_PRELOAD, so that it runs as it would without.
 *
 * Nothing here allocates or takes a lock, so it may be called between vfork and exec. */
#pragma once

#define LIBRARY_NAME "libranktrace.so"
#define PRELOAD_VARIABLE "LD_PRELOAD="

/* Before an absolute path, this leads glibc's loader to the same file. musl's does not expand $LIB, and
 * passes over a preload that it cannot find. */
#define GLIBC_ONLY_PREFIX "/$LIB/../../../.."

/* Where the library's name is in "LD_PRELOAD=...". NULL if it is not, or for another variable. */
const char *library_in_variable(const char *variable);

enum preload_form {
    PRELOAD_PLAIN,
    PRELOAD_GLIBC_ONLY, /* for musl and for static programs, whose own children may have either C library */
    PRELOAD_NONE,       /* for another word size or processor, whose loader would print an error */
};

/* For the program that execveat would run, which for a script is its interpreter. An empty `path` means
 * `folder` itself. PRELOAD_PLAIN if it cannot be read. */
enum preload_form preload_form_at(int folder, const char *path);

/* For the program that execvp would run. */
enum preload_form preload_form_in_path(const char *name);
