#include "preload/record/ring_file.h"

#include "common/writer.h"
#include "preload/record/errand.h"
#include "preload/record/state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static long map_in(struct ring_file *file, const char *folder, const char *name, size_t bytes) {
    snprintf(file->path, sizeof file->path, "%.4000s/%s" RING_SUFFIX, folder, name);
    return errand_run(file_map_new, (struct file_request){file->path, .size = bytes});
}

static long map_in_temporary_folder(struct ring_file *file, const char *name, size_t bytes) {
    /* /dev/shm comes last, because it is what NCCL runs out of. */
    const char *folders[] = {getenv("TMPDIR") ?: "", "/tmp", "/var/tmp", "/dev/shm"};
    long result = -ENOTSUP;
    file->is_temporary = true;
    for (size_t i = 0; i < sizeof folders / sizeof *folders && result < 0 && result != -ETIMEDOUT; i++)
        if (*folders[i] == '/' && errand_run(file_is_local, (struct file_request){folders[i]}) == 1)
            result = map_in(file, folders[i], name, bytes);
    return result;
}

/* A store to a mapped network file can wait for the server, or raise SIGBUS. */
void *ring_file_map(struct ring_file *file, const struct identity *identity, size_t bytes) {
    char name[100];
    identity_name(identity, name, sizeof name);
    struct file_request wanted = {settings.ring_directory[0] ? settings.ring_directory : settings.directory};
    file_runner *run = settings.ring_directory[0] ? errand_run : errand_in_folder;
    snprintf(file->path, sizeof file->path, "%s", wanted.path);
    long result = run(file_make_folder, wanted) ?: run(file_is_local, wanted);
    if (result == 1)
        result = map_in(file, wanted.path, name, bytes);
    else if (result == 0 || result == -ETIMEDOUT)
        result = map_in_temporary_folder(file, name, bytes);
    file->error = result < 0 ? (int)-result : 0;
    return result < 0 ? NULL : (void *)result;
}
