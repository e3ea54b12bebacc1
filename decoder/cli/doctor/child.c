#include "decoder/cli/doctor/child.h"

#include "decoder/base/text.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CHILDREN = 2, REAP_TRIES = 500 };

struct child child_start(void (*work)(const void *context), const void *context) {
    int ends[2];
    fflush(NULL);
    if (pipe2(ends, O_CLOEXEC))
        return (struct child){.output = -1, .text = format("failed: pipe: %s\n", strerror(errno))};
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        setvbuf(stdout, NULL, _IONBF, 0);
        work(context);
        _exit(0);
    }
    struct child child = {.pid = pid, .output = ends[0], .text = format("%s", "")};
    if (pid < 0) {
        child = (struct child){.output = -1, .text = format("failed: fork: %s\n", strerror(errno))};
        close(ends[0]);
    }
    close(ends[1]);
    return child;
}

bool child_has_ended(const struct child *child) {
    return child->output < 0;
}

static void collect(struct child *child) {
    char chunk[4096];
    ssize_t count = read(child->output, chunk, sizeof chunk);
    if (count > 0) {
        append(&child->text, "%.*s", (int)count, chunk);
    } else if (count == 0 || errno != EINTR) {
        close(child->output);
        child->output = -1;
    }
}

bool children_await(struct child *children, size_t count, const char *wanted, int64_t timeout_ns) {
    for (int64_t deadline = clock_ns(CLOCK_MONOTONIC) + timeout_ns;;) {
        struct pollfd outputs[MOST_CHILDREN];
        size_t done = 0;
        for (size_t i = 0; i < count; i++) {
            bool said = strstr(children[i].text, wanted);
            if (!said && child_has_ended(&children[i]))
                return false;
            done += said;
            outputs[i] = (struct pollfd){.fd = children[i].output, .events = POLLIN};
        }
        int64_t left = deadline - clock_ns(CLOCK_MONOTONIC);
        if (done == count || left <= 0)
            return done == count;
        poll(outputs, count, (int)min64(left / MILLISECOND + 1, 1000));
        for (size_t i = 0; i < count; i++)
            if (outputs[i].revents)
                collect(&children[i]);
    }
}

void child_end(struct child *child) {
    if (child->pid)
        kill(child->pid, SIGKILL);
    for (int i = 0; child->pid && i < REAP_TRIES && waitpid(child->pid, NULL, WNOHANG) == 0; i++)
        usleep(10000);
    if (child->output >= 0)
        close(child->output);
    child->output = -1;
}

const char *child_said(const struct child *child, const char *label) {
    const char *last = NULL;
    for (const char *at = strstr(child->text, label); at; at = strstr(last, label))
        last = at + strlen(label);
    return last ? format("%.*s", (int)strcspn(last, "\n"), last) : NULL;
}

static void *or_exit(void *found) {
    if (found)
        return found;
    printf("failed: %s\n", dlerror() ?: "a symbol is missing");
    _exit(1);
}

void *child_load(const char *library) {
    return or_exit(dlopen(library, RTLD_LAZY));
}

void *child_symbol(void *library, const char *name) {
    return or_exit(dlsym(library, name));
}

void child_check(int result, const char *call) {
    if (!result)
        return;
    printf("failed: %s gave error %d\n", call, result);
    _exit(1);
}
