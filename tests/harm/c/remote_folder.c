/* remote_folder MOUNT_POINT: a network filesystem in the manner of Lustre. What is written stays in ./node
 * until fsync sends it to ./server. It does not answer while this process is stopped. */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int node, server;

static int answer(long result) {
    return result < 0 ? -errno : (int)result;
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file) {
    return answer(fstatat(node, path + 1, status, AT_EMPTY_PATH));
}

static int create(const char *path, mode_t mode, struct fuse_file_info *file) {
    int fd = openat(node, path + 1, O_RDWR | (file->flags & (O_CREAT | O_TRUNC)), mode);
    file->fh = fd;
    return fd < 0 ? -errno : 0;
}

static int open_file(const char *path, struct fuse_file_info *file) {
    return create(path, 0, file);
}

static int write_file(const char *path, const char *data, size_t size, off_t at,
                      struct fuse_file_info *file) {
    return answer(pwrite((int)file->fh, data, size, at));
}

static int send_to_server(const char *path, int only_data, struct fuse_file_info *file) {
    int fd = openat(server, ".arriving", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ssize_t sent = sendfile(fd, (int)file->fh, &(off_t){0}, 1 << 30);
    close(fd);
    return sent < 0 ? -EIO : answer(renameat(server, ".arriving", server, path + 1));
}

static int release(const char *path, struct fuse_file_info *file) {
    return answer(close((int)file->fh));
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
    return fuse_main(4, ((char *[]){argv[0], "-f", "-s", argv[1], NULL}), &operations, NULL);
}
