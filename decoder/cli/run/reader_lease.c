#include "decoder/cli/run/reader_lease.h"

#include "common/clock.h"
#include "decoder/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define TURN_FILE "%s/.reading"
/* The holder touches the file every second. One that stays as it is for this long was left by a kill. */
#define ABANDONED (5 * SECOND)

static volatile sig_atomic_t held = -1;
static char turn_path[PATH_MAX];

static void touch_held(int number __attribute__((unused))) {
    int saved_errno = errno;
    futimens(held, NULL);
    errno = saved_errno;
}

static void keep_touching(time_t seconds) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = touch_held, .sa_flags = SA_RESTART}, NULL);
    sigprocmask(seconds ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{seconds}, {seconds}}, NULL);
}

/* Opens the file, since NFS may answer a plain stat from its cache. */
static bool is_abandoned(void) {
    static int64_t touched_ns, unchanged_since_ns;
    struct stat file = {0};
    int fd = open(turn_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return false;
    if (fd >= 0) {
        fstat(fd, &file);
        close(fd);
    }
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC),
            mtime_ns = file.st_mtim.tv_sec * SECOND + file.st_mtim.tv_nsec;
    if (mtime_ns != touched_ns || !unchanged_since_ns) {
        touched_ns = mtime_ns;
        unchanged_since_ns = now_ns;
    }
    return now_ns - unchanged_since_ns >= ABANDONED;
}

bool turn_take(const char *directory) {
    snprintf(turn_path, sizeof turn_path, TURN_FILE, directory);
    if (is_abandoned() && unlink(turn_path) && errno != ENOENT)
        return true; /* it is another user's */
    held = open(turn_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (held < 0)
        return errno != EEXIST;
    keep_touching(1);
    return true;
}

void turn_end(void) {
    if (held < 0)
        return;
    keep_touching(0);
    close(held);
    held = -1;
    unlink(turn_path);
}

static char *path_of(const char *directory, enum board board) {
    return format("%s/%s", directory, board == BOARD_ENDED ? ".ended" : ".checked");
}

void bulletin_write(const char *directory, enum board board, struct bulletin bulletin,
                    const uint64_t *subjects) {
    const char *path = path_of(directory, board), *partial = format("%s-%" PRIx64, path, bulletin.serial);
    int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    ssize_t bytes = arrlen(subjects) * (ssize_t)sizeof *subjects;
    bool written =
        write(fd, &bulletin, sizeof bulletin) == sizeof bulletin && write(fd, subjects, bytes) == bytes;
    if (close(fd) || !written || rename(partial, path))
        unlink(partial);
}

struct bulletin bulletin_read(const char *directory, enum board board, uint64_t subject) {
    struct bulletin bulletin = {0};
    uint64_t subjects[1024];
    bool found = false;
    int fd = open(path_of(directory, board), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return bulletin;
    if (read(fd, &bulletin, sizeof bulletin) == sizeof bulletin)
        for (ssize_t bytes; !found && (bytes = read(fd, subjects, sizeof subjects)) > 0;)
            for (size_t i = 0; i < bytes / sizeof *subjects; i++)
                found |= subjects[i] == subject;
    close(fd);
    return found ? bulletin : (struct bulletin){0};
}
