/* Only libunwind's remote interface is used, with our own accessors. Its local one takes the loader's lock
 * and probes addresses through a pipe, whose descriptors the job may close and reuse. */
#include "preload/unwind/cfi.h"

#include "common/compiler.h"
#include "common/raw.h"
#include "preload/unwind/eh_frame_hdr.h"

#include <dlfcn.h>
#include <errno.h>
#include <libunwind.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define QUOTE(name) #name
#define SYMBOL(name) QUOTE(name)

/* The version that is loaded may not be the one whose header we saw, and later ones extend structures. */
enum { SPARE_WORDS = 16 };

/* unw_dyn_info_t, whose last member moved by a word in 1.6, under the same soname. */
struct table_info {
    void *links[2];
    unw_word_t start, end, global_pointer;
    int32_t format, padding;
    unw_word_t rest[SPARE_WORDS];
};

/* What the accessors are given. */
struct visit {
    struct workspace *workspace;
    const struct frame *frame;
    enum step failure;
};

static struct {
    __typeof__(unw_create_addr_space) *create_space;
    __typeof__(unw_init_remote) *init;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_is_signal_frame) *left_signal_frame;
    int (*search)(unw_addr_space_t, unw_word_t, struct table_info *, unw_proc_info_t *, int, void *);
    unw_addr_space_t space;
    size_t table_shift; /* where unw_dyn_remote_table_info_t starts in table_info's `rest` */
    bool initialised;
} libunwind;

static atomic_bool is_open;

static bool describe_table(struct workspace *workspace, uintptr_t address, struct table_info *info) {
    struct module module;
    uint32_t entries = eh_frame_hdr_find(workspace, address, &module);
    if (!entries)
        return false;
    unw_dyn_remote_table_info_t table = {
        .segbase = module.eh_frame_hdr,
        .table_len = (size_t)entries * EH_ENTRY_BYTES / sizeof(unw_word_t),
        .table_data = module.eh_frame_hdr + EH_TABLE_OFFSET,
    };
    *info = (struct table_info){
        .start = module.code_start, .end = module.code_end, .format = UNW_INFO_FORMAT_REMOTE_TABLE};
    memcpy(info->rest + libunwind.table_shift, &table, sizeof table);
    return true;
}

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int with_rules, void *argument) {
    struct visit *visit = argument;
    struct table_info info;
    if (describe_table(visit->workspace, address, &info) &&
        libunwind.search(space, address, &info, procedure, with_rules, visit) >= 0)
        return 0;
    visit->failure = STEP_NO_RULE;
    return -UNW_EINVAL; /* UNW_ENOINFO would make unw_step guess */
}

static void release_procedure(unw_addr_space_t space UNUSED, unw_proc_info_t *procedure UNUSED,
                              void *argument UNUSED) {}

static int find_dynamic_list(unw_addr_space_t space UNUSED, unw_word_t *address UNUSED,
                             void *argument UNUSED) {
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writing,
                         void *argument) {
    struct visit *visit = argument;
    (void)space;
    if (writing || !memory_read(&visit->workspace->memory, address, value, sizeof *value))
        return -UNW_EINVAL;
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int writing,
                           void *argument) {
    struct visit *visit = argument;
    (void)space;
    if (writing || number < 0 || number >= ARCH_REGISTERS)
        return -UNW_EBADREG;
    if (!(visit->frame->known >> number & 1)) {
        visit->failure = number == ARCH_FP ? STEP_NEEDS_FP : STEP_FAILED;
        return -UNW_EBADREG;
    }
    /* A new cursor takes its pc as exact. */
    *value = number == ARCH_PC ? frame_address(visit->frame) : visit->frame->registers[number];
    return 0;
}

static int access_float(unw_addr_space_t space UNUSED, unw_regnum_t number UNUSED, unw_fpreg_t *value UNUSED,
                        int writing UNUSED, void *argument UNUSED) {
    return -UNW_EBADREG;
}

enum step cfi_step(struct workspace *workspace, struct frame *frame) {
    struct visit visit = {.workspace = workspace, .frame = frame, .failure = STEP_FAILED};
    unw_cursor_t cursor;
    if (libunwind.init(&cursor, libunwind.space, &visit) < 0 || !workspace_enter(workspace))
        return STEP_FAILED;
    int result = libunwind.step(&cursor);
    workspace_leave(workspace);
    if (result <= 0)
        return result == 0 ? STEP_OUTERMOST : visit.failure;

    struct frame caller = {.exact = libunwind.left_signal_frame(&cursor) > 0};
    for (int number = 0; number < ARCH_REGISTERS; number++) {
        unw_word_t value;
        if (libunwind.get_register(&cursor, number, &value) == 0) {
            caller.registers[number] = value;
            caller.known |= UINT64_C(1) << number;
        }
    }
    *frame = caller;
    return STEP_DONE;
}

bool cfi_function(struct workspace *workspace, uintptr_t address, struct extent *function) {
    struct visit visit = {.workspace = workspace};
    union {
        unw_proc_info_t info;
        unw_word_t room[sizeof(unw_proc_info_t) / sizeof(unw_word_t) + SPARE_WORDS];
    } procedure = {.room = {0}};
    /* Without the rules, libunwind allocates nothing and so takes no mutex. */
    if (find_procedure(libunwind.space, address, &procedure.info, false, &visit) < 0)
        return false;
    *function = (struct extent){.start = procedure.info.start_ip, .end = procedure.info.end_ip};
    return true;
}

static int initialise_without_descriptors(void *unused) {
    static const struct rlimit none = {.rlim_cur = 0, .rlim_max = 0};
    struct frame frame = {0};
    struct visit visit = {.frame = &frame};
    unw_cursor_t cursor;
    (void)unused;
    if (setrlimit(RLIMIT_NOFILE, &none) == 0) {
        libunwind.init(&cursor, libunwind.space, &visit);
        libunwind.initialised = true;
    }
    return 0;
}

/* Up to 1.6, libunwind opens its pipe at the first call of either interface. So that call is made by a
 * child that shares our memory and may open nothing. It raises no SIGCHLD, and wait() does not see it. */
static bool initialise(void) {
    enum { STACK_SIZE = 128 * 1024 };
    char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED)
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* the job's handlers must not run in the child */
    pid_t child = __clone(initialise_without_descriptors, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, NULL);
    while (child > 0 && syscall(SYS_wait4, child, NULL, __WCLONE, NULL) < 0 && errno == EINTR) {
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    munmap(stack, STACK_SIZE);
    return libunwind.initialised;
}

#ifdef LIBUNWIND_IS_INSIDE
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, struct table_info *, unw_proc_info_t *,
                                       int, void *);

/* The packages hold a libunwind whose names are hidden. */
static bool find_functions(void *(*find_symbol)(void *handle, const char *name)) {
    (void)find_symbol;
    libunwind.create_space = unw_create_addr_space;
    libunwind.init = unw_init_remote;
    libunwind.step = unw_step;
    libunwind.get_register = unw_get_reg;
    libunwind.left_signal_frame = unw_is_signal_frame;
    libunwind.search = UNW_OBJ(dwarf_search_unwind_table);
    return true;
}
#else
/* In a namespace of its own, libunwind and the liblzma that it needs cannot take the place of the job's
 * other releases of them. A second libc is safe only since glibc 2.34 took in libpthread.
 * RTLD_NOW keeps the loader out of signal handlers. */
static void *open_library(void) {
#if __GLIBC_PREREQ(2, 34)
    void *handle = dlmopen(LM_ID_NEWLM, ARCH_LIBUNWIND, RTLD_NOW | RTLD_LOCAL);
    if (handle)
        return handle;
#endif
    return dlopen(ARCH_LIBUNWIND, RTLD_NOW | RTLD_LOCAL);
}

static bool find_functions(void *(*find_symbol)(void *handle, const char *name)) {
    void *handle = open_library();
    if (handle) {
        libunwind.create_space = find_symbol(handle, SYMBOL(unw_create_addr_space));
        libunwind.init = find_symbol(handle, SYMBOL(unw_init_remote));
        libunwind.step = find_symbol(handle, SYMBOL(unw_step));
        libunwind.get_register = find_symbol(handle, SYMBOL(unw_get_reg));
        libunwind.left_signal_frame = find_symbol(handle, SYMBOL(unw_is_signal_frame));
        libunwind.search = find_symbol(handle, SYMBOL(UNW_OBJ(dwarf_search_unwind_table)));
    }
    if (!handle || !libunwind.create_space || !libunwind.init || !libunwind.step || !libunwind.get_register ||
        !libunwind.left_signal_frame || !libunwind.search) {
        dlerror(); /* the job must not find our error there */
        return false;
    }
    return true;
}
#endif

static bool load(void *(*find_symbol)(void *handle, const char *name)) {
    static union {
        unw_accessors_t accessors;
        unw_word_t room[sizeof(unw_accessors_t) / sizeof(unw_word_t) + SPARE_WORDS];
    } ours = {.accessors = {.find_proc_info = find_procedure,
                            .put_unwind_info = release_procedure,
                            .get_dyn_info_list_addr = find_dynamic_list,
                            .access_mem = access_memory,
                            .access_reg = access_register,
                            .access_fpreg = access_float}};
    if (!find_functions(find_symbol))
        return false;
    /* A new address space caches nothing, so dlclose cannot leave stale rules in it. */
    libunwind.space = libunwind.create_space(&ours.accessors, 0);
    return libunwind.space != NULL;
}

/* Picks the layout of table_info under which libunwind finds this very function. */
static bool calibrate(void) {
    struct workspace *workspace = workspace_claim();
    struct extent function;
    bool found = false;
    if (!workspace)
        return false;
    for (int shift = 1; shift >= 0 && !found; shift--) {
        libunwind.table_shift = shift;
        found = cfi_function(workspace, (uintptr_t)calibrate, &function) &&
                function.start == (uintptr_t)calibrate;
    }
    workspace_release(workspace);
    return found;
}

bool cfi_open(void *(*find_symbol)(void *handle, const char *name)) {
    if (!is_open)
        is_open = load(find_symbol) && initialise() && calibrate() && workspace_guard_forks();
    return is_open;
}

bool cfi_is_open(void) {
    return is_open;
}
