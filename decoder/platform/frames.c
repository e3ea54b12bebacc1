#include "decoder/platform/frames.h"

#include "decoder/base/text.h"

enum frame_part { FILE_PATH, MODULE_NAME, FUNCTION };

static bool contains(const char *text, const char *part) {
    return strstr(text, part);
}

static const struct {
    unsigned classes;
    enum frame_part part;
    bool (*matches)(const char *text, const char *pattern);
    const char *pattern;
} patterns[] = {
    {FRAME_TORCH, FILE_PATH, contains, "/torch/"},
    {FRAME_TORCH_DISTRIBUTED, FILE_PATH, contains, "/torch/distributed/"},
    {FRAME_C10D, FILE_PATH, ends_with, "/torch/distributed/distributed_c10d.py"},
    {FRAME_C10D_LOGGER, FILE_PATH, ends_with, "/torch/distributed/c10d_logger.py"},
    {FRAME_RENDEZVOUS, FILE_PATH, ends_with, "/torch/distributed/rendezvous.py"},
    {FRAME_AUTOGRAD, FILE_PATH, contains, "/torch/autograd/"},
    {FRAME_TORCH_CUDA, FILE_PATH, contains, "/torch/cuda/"},
    {FRAME_DATA_LOADER, FILE_PATH, contains, "/utils/data/dataloader.py"},
    {FRAME_CUDA_INIT, FUNCTION, equal, "_lazy_init"},
    {FRAME_INIT_GROUP, FUNCTION, contains, "init_process_group"},
    {FRAME_NEW_GROUP, FUNCTION, contains, "_new_process_group_helper"},
    {FRAME_NEW_STORE, FUNCTION, contains, "_create_c10d_store"},
    {FRAME_BARRIER, FUNCTION, equal, "barrier"},
    {FRAME_TORCH_NATIVE, MODULE_NAME, contains, "libtorch"},
    {FRAME_C10D_NATIVE, FUNCTION, contains, "c10d::"},
    {FRAME_C10D_METHOD | FRAME_COMMUNICATION, FUNCTION, starts_with, "c10d::"},
    {FRAME_STORE, FUNCTION, contains, "Store::"},
    {FRAME_NCCL | FRAME_COMMUNICATION, MODULE_NAME, starts_with, "libnccl"},
    {FRAME_COMMUNICATION, FUNCTION, starts_with, "nccl"},
    {FRAME_COMMUNICATION, FUNCTION, starts_with, "gloo::"},
    {FRAME_CUDA_LIBRARY | FRAME_CUDA, MODULE_NAME, starts_with, "libcuda"},
    {FRAME_CUDA, FUNCTION, starts_with, "cuda"},
    {FRAME_INTERPRETER, MODULE_NAME, starts_with, "python"},
    {FRAME_INTERPRETER, MODULE_NAME, starts_with, "libpython"},
    {FRAME_EVAL, FUNCTION, contains, "PyEval_EvalFrame"},
    {FRAME_LIBC, MODULE_NAME, starts_with, "libc."},
    {FRAME_RANKTRACE, MODULE_NAME, starts_with, "libranktrace"},
    {FRAME_CXX_THROW, FUNCTION, contains, "__cxa_throw"},
    {FRAME_CXX_THROW, FUNCTION, contains, "terminate"},
};

unsigned frame_classes(const char *file, const char *module, const char *function) {
    const char *parts[] = {[FILE_PATH] = file, [MODULE_NAME] = base_name(module), [FUNCTION] = function};
    unsigned classes = 0;
    for (size_t i = 0; i < COUNT(patterns); i++)
        if (patterns[i].matches(parts[patterns[i].part], patterns[i].pattern))
            classes |= patterns[i].classes;
    return classes;
}

bool is_installed_file(const char *path) {
    static const char *const folders[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                          "/lib64/python3"};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (strstr(path, folders[i]))
            return true;
    return !*path || starts_with(path, "<frozen ");
}

bool is_system_module(const char *path) {
    static const char *const names[] = {
        "libc.",    "libc-",  "libpthread", "libstdc++", "ld-linux",  "libgomp", "libcuda", "libnccl",
        "libtorch", "libc10", "libmpi",     "libopen-",  "libpython", "python",  "libffi",  "libranktrace"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (starts_with(base_name(path), names[i]))
            return true;
    return starts_with(path, "/lib") || starts_with(path, "/usr/lib") || *path == '[' ||
           is_installed_file(path);
}

const char *foreign_library(const char *function) {
    static const char *const prefixes[][2] = {{"MPI_", "MPI"},
                                              {"PMPI_", "MPI"},
                                              {"ompi_", "MPI"},
                                              {"nvshmem", "NVSHMEM"},
                                              {"ucc_", "UCC"},
                                              {"horovod::", "Horovod"},
                                              {"custom_all_reduce", "a custom all-reduce"}};
    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (starts_with(function, prefixes[i][0]))
            return prefixes[i][1];
    return NULL;
}

bool foreign_call_needs_all(const char *function) {
    return starts_with(function, "MPI_All") || equal(function, "MPI_Barrier");
}

bool is_autograd_thread(const char *name) {
    return starts_with(name, "pt_autograd");
}
