/* Starts a program in each of libc's ways. */
#include "scenario.h"

#include <fcntl.h>
#include <spawn.h>

static void replace_self(const char *how, char **words) {
    if (!strcmp(how, "execv"))
        execv(words[0], words);
    else if (!strcmp(how, "execve"))
        execve(words[0], words, environ);
    else if (!strcmp(how, "execvp"))
        execvp(words[0], words);
    else if (!strcmp(how, "execvpe"))
        execvpe(words[0], words, environ);
    else if (!strcmp(how, "execl"))
        execl(words[0], words[0], words[1], NULL);
    else if (!strcmp(how, "execle"))
        execle(words[0], words[0], words[1], NULL, environ);
    else if (!strcmp(how, "execlp"))
        execlp(words[0], words[0], words[1], NULL);
    else if (!strcmp(how, "fexecve"))
        fexecve(open(words[0], O_RDONLY), words, environ);
#if __GLIBC_PREREQ(2, 34)
    else if (!strcmp(how, "execveat"))
        execveat(open(".", O_PATH), words[0], words, environ, 0);
#endif
}

/* HOW PROGRAM WORD: prints the error, if it cannot be started. */
SCENARIO(start) {
    const char *how = arguments[0];
    char **words = arguments + 1;
    pid_t child = 0;
    if (!strcmp(how, "posix_spawn"))
        errno = posix_spawn(&child, words[0], NULL, NULL, words, environ);
    else if (!strcmp(how, "posix_spawnp"))
        errno = posix_spawnp(&child, words[0], NULL, NULL, words, environ);
    else
        replace_self(how, words);
    if (errno)
        printf("error %d\n", errno);
    exit(errno || status_of(child));
}

int main(int argc __attribute__((unused)), char **argv) {
    return run_scenario(argv);
}
