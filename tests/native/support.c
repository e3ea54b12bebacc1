#include "tests/native/support.h"

#include <dirent.h>
#include <dlfcn.h>
#include <ftw.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *const CHAIN_BUILDS[BUILDS] = {FIXTURES "/plain.so", FIXTURES "/framed.so",
                                          FIXTURES "/unoptimised.so", FIXTURES "/hardened.so"};

chain_function *load_chain(const char *build) {
    void *handle = dlopen(build, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(handle);
    return dlsym(handle, "chain_run");
}

void *run_lines(const char *path, struct sites *sites) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(handle);
    void (*run)(struct sites *) = dlsym(handle, "lines_run");
    run(sites);
    return handle;
}

uintptr_t offset_of(uintptr_t pc) {
    Dl_info info;
    struct link_map *map;
    assert_true(dladdr1((void *)pc, &info, (void **)&map, RTLD_DL_LINKMAP));
    return pc - map->l_addr;
}

const char *exported_name(uintptr_t pc) {
    Dl_info info;
    return dladdr((void *)pc, &info) && info.dli_sname ? info.dli_sname : "";
}

static bool in_c_library(uintptr_t pc) {
    Dl_info info;
    return dladdr((void *)pc, &info) && strstr(info.dli_fname, "/libc.so");
}

bool matches_chain(const struct chain *chain, const uintptr_t *pcs, size_t count) {
    size_t depth = chain->depth;
    while (count > 0 && in_c_library(*pcs))
        pcs++, count--;
    if (depth < 2 || count != depth)
        return false;
    /* A compiler may move a call that never returns into a piece without an exported name. */
    if (chain->action != CHAIN_ABORT &&
        strcmp(exported_name(pcs[0]), exported_name((uintptr_t)chain->frames[0])) != 0)
        return false;
    for (size_t i = 1; i < depth; i++)
        if (pcs[i] != (uintptr_t)chain->frames[i] - 1)
            return false;
    return true;
}

int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

void copy_file(const char *from, const char *to, size_t at_most) {
    FILE *in = fopen(from, "rb"), *out = fopen(to, "wb");
    if (!in || !out)
        abort();
    for (int byte; at_most > 0 && (byte = getc(in)) != EOF; at_most--)
        putc(byte, out);
    fclose(in);
    assert_int_equal(fclose(out), 0);
}

int enter_scratch_folder(void **state) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/scratch-XXXXXX", FIXTURES);
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
    (void)status, (void)kind, (void)position;
    return remove(path);
}

int leave_scratch_folder(void **state) {
    return chdir(FIXTURES) || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
