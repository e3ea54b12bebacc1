/* remote_folder MOUNT_POINT: a network filesystem in the manner of Lustre. What is written stays in ./node
 * until fsync sends it to ./server.
 *
 * A byte on stdin has it stop itself, until SIGCONT: 'i' as soon as it is idle, 'w' within the next write.
 * A SIGSTOP from outside could fall anywhere, and where it falls decides whether a client can still end. */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <fuse3/fuse_lowlevel.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int node, server, open_files;
static char order;

static int answer(long result) {
    return result < 0 ? -errno : (int)result;
}

static void stop_if_ordered(char wanted) {
    if (order == wanted) {
        order = 0;
        raise(SIGSTOP);
    }
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file) {
    return answer(fstatat(node, path + 1, status, AT_EMPTY_PATH));
}

static int create(const char *path, mode_t mode, struct fuse_file_info *file) {
    int fd = openat(node, path + 1, O_RDWR | (file->flags & (O_CREAT | O_TRUNC)), mode);
    file->fh = fd;
    open_files += fd >= 0;
    return fd < 0 ? -errno : 0;
}

static int open_file(const char *path, struct fuse_file_info *file) {
    return create(path, 0, file);
}

static int write_file(const char *path, const char *data, size_t size, off_t at,
                      struct fuse_file_info *file) {
    stop_if_ordered('w');
    return answer(pwrite((int)file->fh, data, size, at));
}

static int send_to_server(const char *path, int only_data, struct fuse_file_info *file) {
    int fd = openat(server, ".arriving", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ssize_t sent = sendfile(fd, (int)file->fh, &(off_t){0}, 1 << 30);
    close(fd);
    return sent < 0 ? -EIO : answer(renameat(server, ".arriving", server, path + 1));
}

static int release(const char *path, struct fuse_file_info *file) {
    open_files--;
    return answer(close((int)file->fh));
}

/* Idle means that no file is open either, because no signal ends the wait for a close. */
static int serve(struct fuse_session *session) {
    struct pollfd inputs[] = {{STDIN_FILENO, POLLIN}, {fuse_session_fd(session), POLLIN}};
    struct fuse_buf request = {0};
    while (poll(inputs, 2, -1) > 0) {
        if (inputs[0].revents && read(STDIN_FILENO, &order, 1) != 1)
            return 0;
        if (inputs[1].revents) {
            if (fuse_session_receive_buf(session, &request) <= 0)
                break;
            fuse_session_process_buf(session, &request);
        }
        if (!open_files)
            stop_if_ordered('i');
    }
    return 1;
}

int main(int argc, char **argv) {
    static const struct fuse_operations operations = {.getattr = get_attributes,
                                                      .create = create,
                                                      .open = open_file,
                                                      .write = write_file,
                                                      .fsync = send_to_server,
                                                      .release = release};
    if (argc != 2 || mkdir("node", 0700) || mkdir("server", 0700))
        return 2;
    node = open("node", O_DIRECTORY);
    server = open("server", O_DIRECTORY);
    struct fuse *fuse = fuse_new(&(struct fuse_args){1, argv}, &operations, sizeof operations, NULL);
    return !fuse || fuse_mount(fuse, argv[1]) || serve(fuse_get_session(fuse));
}
