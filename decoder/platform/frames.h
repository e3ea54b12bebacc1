/* What a stack frame's file, module or function says about the code that it belongs to. */
#pragma once

#include <stdbool.h>

#define DEFAULT_GROUP_PURPOSE "default_pg" /* PyTorch's description of its default process group */

enum frame_class {
    /* PyTorch's Python */
    FRAME_TORCH = 1 << 0,
    FRAME_TORCH_DISTRIBUTED = 1 << 1,
    FRAME_C10D = 1 << 2, /* the module that holds the collectives and makes the groups */
    FRAME_C10D_LOGGER = 1 << 3,
    FRAME_RENDEZVOUS = 1 << 4,
    FRAME_AUTOGRAD = 1 << 5,
    FRAME_TORCH_CUDA = 1 << 6,
    FRAME_DATA_LOADER = 1 << 7,
    FRAME_CUDA_INIT = 1 << 8,
    FRAME_INIT_GROUP = 1 << 9, /* makes the default group */
    FRAME_NEW_GROUP = 1 << 10,
    FRAME_NEW_STORE = 1 << 11,
    FRAME_BARRIER = 1 << 12,
    /* Native code */
    FRAME_TORCH_NATIVE = 1 << 13,
    FRAME_C10D_NATIVE = 1 << 14, /* its name mentions the namespace c10d */
    FRAME_C10D_METHOD = 1 << 15, /* its name begins with that */
    FRAME_STORE = 1 << 16,
    FRAME_NCCL = 1 << 17,
    FRAME_COMMUNICATION = 1 << 18, /* of c10d or a back end */
    FRAME_CUDA_LIBRARY = 1 << 19,
    FRAME_CUDA = 1 << 20, /* in such a library, or in a runtime that is linked statically */
    FRAME_INTERPRETER = 1 << 21,
    FRAME_EVAL = 1 << 22, /* the interpreter runs Python code here */
    FRAME_LIBC = 1 << 23,
    FRAME_RANKTRACE = 1 << 24,
    FRAME_CXX_THROW = 1 << 25,
};

/* Each of the three may be "". `module` is the path of a native frame's binary. */
unsigned frame_classes(const char *file, const char *module, const char *function);

/* Whether it is not the user's own code. */
bool is_installed_file(const char *path);
bool is_system_module(const char *path);

/* The communication library without hooks that a function belongs to, or NULL. */
const char *foreign_library(const char *function);
bool foreign_call_needs_all(const char *function); /* all ranks must call it */

bool is_autograd_thread(const char *name);
