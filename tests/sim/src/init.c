/* init namespace|shared COMMAND...: runs COMMAND, passes signals down and the exit status up, and ends
 * whatever COMMAND leaves behind, even if this process is killed. With `namespace` the kernel does that,
 * through a PID namespace. With `shared` a subreaper does, and also removes $SIMGPU_DIR. */
#include <dirent.h>
#include <err.h>
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ORPHANED = SIGPWR }; /* tells the subreaper that its parent has died */

static sigset_t handled;
static bool interactive;

static pid_t fork_or_die(void) {
    pid_t child = fork();
    if (child < 0)
        err(125, "fork");
    return child;
}

/* Reaps all children until that one ends, and returns its status as a shell would. */
static int supervise(pid_t child) {
    for (;;) {
        siginfo_t info = {0};
        int status, number = sigwaitinfo(&handled, &info);
        if (number == ORPHANED)
            return 128 + SIGKILL;
        bool heard = interactive && info.si_code == SI_KERNEL; /* a terminal tells the whole group */
        if (number > 0 && number != SIGCHLD && !heard)
            kill(child, number);
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == child)
                return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

static pid_t parent_of(pid_t pid) {
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    pid_t parent = 0;
    while (fgets(line, sizeof line, file) && sscanf(line, "PPid: %d", &parent) != 1)
        continue;
    fclose(file);
    return parent;
}

/* A child's id cannot be reused before we reap it, and its own children then become ours. */
static void end_descendants(void) {
    for (bool found = true; found;) {
        DIR *proc = opendir("/proc");
        if (!proc)
            return;
        found = false;
        for (struct dirent *entry; (entry = readdir(proc));) {
            pid_t pid = atoi(entry->d_name);
            if (pid > 0 && parent_of(pid) == getpid() && !kill(pid, SIGKILL))
                found |= waitpid(pid, NULL, 0) == pid;
        }
        closedir(proc);
    }
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk) {
    return remove(path);
}

int main(int argc, char **argv) {
    static const int signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, ORPHANED};
    const char *state = getenv("SIMGPU_DIR");
    if (argc < 3 || !state)
        errx(125, "this program is started by `run`");
    bool shared = !strcmp(argv[1], "shared");
    sigset_t before;
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaddset(&handled, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &handled, &before);
    interactive = isatty(0) && tcgetpgrp(0) == getpgrp();
    if (!shared && unshare(CLONE_NEWPID))
        err(125, "PID namespace");
    pid_t child = fork_or_die();
    if (child)
        return supervise(child);

    prctl(PR_SET_PDEATHSIG, shared ? ORPHANED : SIGKILL);
    if (!interactive)
        setsid(); /* or a signal to the process group would arrive three times */
    if (shared)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    else if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
        err(125, "mount /proc");
    child = fork_or_die();
    if (!child) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        execvp(argv[2], argv + 2);
        err(127, "%s", argv[2]);
    }
    int status = supervise(child);
    if (shared) {
        end_descendants();
        nftw(state, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    }
    return status;
}
