/* The dynamic loader and other libraries. This program links no NCCL. */
#include <dlfcn.h>

#include "scenario.h"

#include <execinfo.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void *load(const char *path, int flags) {
    void *handle = dlopen(path, flags);
    CHECK(handle);
    return handle;
}

static void *find(void *handle, const char *name) {
    void *address = dlsym(handle, name);
    CHECK(address);
    return address;
}

static void run_plugin(void *plugin) {
    CHECK(((int (*)(void))find(plugin, "splits_and_reduces"))() == 0);
}

SCENARIO(a_local_plugin_finds_itself) {
    void *plugin = load(arguments[0], RTLD_NOW | RTLD_LOCAL);
    CHECK(((int (*)(void))find(plugin, "finds_itself_by_default"))());
    CHECK(!dlsym(RTLD_DEFAULT, "finds_itself_by_default"));
    run_plugin(plugin);
}

SCENARIO(a_plugin_opens_by_its_runpath) {
    void *plugin = load(arguments[0], RTLD_LAZY);
    CHECK(!dlopen("libneighbour.so", RTLD_NOW));
    CHECK(((int (*)(const char *))find(plugin, "opens_by_runpath"))("libneighbour.so"));
    run_plugin(plugin);
}

SCENARIO(a_pending_error_is_kept) {
    int (*first_calls)(void) = find(load(arguments[0], RTLD_NOW), "splits_and_reduces");
    CHECK(!dlopen("libabsent.so", RTLD_NOW));
    use_network();
    CHECK(first_calls() == 0);
    CHECK(strstr(dlerror() ?: "", "libabsent.so"));
}

static _Atomic int unmappings = -1; /* a seccomp listener */

/* The thread stops at each munmap, until the listener answers for it. */
static void *unload_slowly(void *plugin) {
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_munmap, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                                &(struct sock_fprog){sizeof steps / sizeof *steps, steps});
    CHECK(listener >= 0);
    unmappings = listener;
    dlclose(plugin);
    return NULL;
}

/* The child's list of objects then holds one that is unmapped. */
SCENARIO(fork_while_a_plugin_is_unloaded) {
    void *plugin = load(arguments[0], RTLD_NOW);
    char *inside = find(plugin, "splits_and_reduces");
    pthread_t unloader;
    CHECK(pthread_create(&unloader, NULL, unload_slowly, plugin) == 0);
    while (unmappings < 0)
        sched_yield();
    for (bool is_gone = false; !is_gone;) {
        struct seccomp_notif call = {0};
        CHECK(ioctl(unmappings, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0);
        CHECK(munmap((void *)call.data.args[0], call.data.args[1]) == 0);
        is_gone = (uintptr_t)inside - call.data.args[0] < call.data.args[1];
        if (!is_gone)
            CHECK(ioctl(unmappings, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){call.id}) == 0);
    }
    pid_t child = fork();
    if (child == 0) {
        use_network();
        _exit(dlsym(RTLD_DEFAULT, "puts") ? KEEPS_ITS_TRACE : 1);
    }
    CHECK(status_of(child) == W_EXITCODE(KEEPS_ITS_TRACE, 0));
    puts("done");
    _exit(0);
}

static sem_t arrived;

static int stay_inside(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    sem_post(&arrived);
    for (;;)
        pause();
    return 1;
}

static void *visit_for_ever(void *unused) {
    dl_iterate_phdr(stay_inside, NULL);
    return unused;
}

/* The child inherits the loader's lock held. It becomes a rank, and runs the destructors. */
SCENARIO(a_child_uses_an_inherited_plugin) {
    void *plugin = load(arguments[0], RTLD_NOW);
    find(plugin, "splits_and_reduces");
    CHECK(sem_init(&arrived, 0, 0) == 0);
    start_thread(visit_for_ever, NULL);
    CHECK(sem_wait(&arrived) == 0);
    pid_t child = fork();
    if (child == 0) {
        run_plugin(plugin);
        exit(!dlsym(RTLD_DEFAULT, "puts"));
    }
    CHECK(status_of(child) == 0);
    puts("done");
    _exit(0);
}

SCENARIO(a_child_loads_and_unloads) {
    void *plugin = load(arguments[0], RTLD_NOW);
    pid_t child = fork();
    if (child == 0) {
        run_plugin(plugin);
        CHECK(dlclose(plugin) == 0);
        run_plugin(load(arguments[0], RTLD_NOW));
        _exit(0);
    }
    CHECK(status_of(child) == 0);
}

SCENARIO(a_deeply_bound_plugin) {
    use_network();
    run_plugin(load(arguments[0], RTLD_NOW | RTLD_DEEPBIND));
}

SCENARIO(a_constructor_waits_for_a_thread) {
    setenv("PLUGIN_STARTS", "thread", true);
    run_plugin(load(arguments[0], RTLD_NOW));
}

/* The old place is taken, so that the mock comes back elsewhere. */
SCENARIO(nccl_is_unloaded_and_loaded_again) {
    setenv("PLUGIN_STARTS", "here", true);
    for (int round = 0; round < 3; round++) {
        void *plugin = load(arguments[0], RTLD_NOW);
        void *page = (void *)((uintptr_t)find(plugin, "mock_hang") & -(uintptr_t)getpagesize());
        run_plugin(plugin);
        CHECK(dlclose(plugin) == 0);
        CHECK(mmap(page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == page);
    }
}

/* The job's own release has a soname that the library's dependencies have too. */
SCENARIO(the_job_gets_its_own_release) {
    run_plugin(load(arguments[0], RTLD_NOW));
    CHECK(find(load(arguments[1], RTLD_NOW), "mock_hang"));
}

SCENARIO(the_job_uses_zstd_and_libunwind) {
    void *zstd = load("libzstd.so.1", RTLD_NOW | RTLD_GLOBAL), *frames[8];
    void *unwind = load("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    run_plugin(load(arguments[0], RTLD_NOW));
    CHECK(dlsym(RTLD_DEFAULT, "ZSTD_compress2") == find(zstd, "ZSTD_compress2"));
    CHECK(((__typeof__(backtrace) *)find(unwind, "unw_backtrace"))(frames, 8) >= 3);
    CHECK(!dlsym(RTLD_DEFAULT, "unw_backtrace") && !dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"));
}

int main(int argc __attribute__((unused)), char **argv) {
    return run_scenario(argv);
}
