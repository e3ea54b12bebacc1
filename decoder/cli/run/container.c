#include "decoder/cli/run/container.h"

#include "common/procfs.h"
#include "decoder/base/text.h"

#include <fcntl.h>
#include <unistd.h>

struct mount {
    char source[1024]; /* the folder of its filesystem that is mounted */
    char type[64];
    uint64_t id;
};

/* The kernel names the mount of an open file, which spares us the rules for mounts that hide each other. */
static struct mount mount_of(const char *path) {
    struct mount mount = {0};
    char facts[512] = "", *line = NULL;
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return mount;
    proc_read(facts, sizeof facts, "/proc/self/fdinfo/%d", fd);
    close(fd);
    mount.id = proc_number(facts, "mnt_id:");
    FILE *table = fopen("/proc/self/mountinfo", "re");
    for (size_t size = 0; table && getline(&line, &size, table) > 0;)
        if (strtoull(line, NULL, 10) == mount.id && strstr(line, " - ")) {
            sscanf(line, "%*s %*s %*s %1023s", mount.source);
            sscanf(strstr(line, " - "), " - %63s", mount.type);
        }
    if (table)
        fclose(table);
    free(line);
    return mount;
}

/* Most runtimes lay an overlay over the image. The others mount a copy of it from their own store. */
static bool is_container_root(const struct mount *root) {
    static const char *const stores[] = {"/docker/", "/containers/", "/enroot", "/pyxis_"};
    for (size_t i = 0; i < COUNT(stores); i++)
        if (strstr(root->source, stores[i]))
            return true;
    return strstr(root->type, "overlay");
}

const char *container_ephemeral_place(const char *directory) {
    struct mount root = mount_of("/"), own = mount_of(directory);
    if (strstr(own.source, "/kubernetes.io~empty-dir/"))
        return "an emptyDir volume of the pod";
    if (!is_container_root(&root))
        return NULL;
    if (own.id == root.id)
        return "the container's own filesystem";
    return equal(own.type, "tmpfs") ? "the container's memory (tmpfs)" : NULL;
}
