/* load_local LIBRARY WORD...: runs a job that was built as a library, loading it and its NCCL RTLD_LOCAL. */
#include <dlfcn.h>
#include <err.h>
#include <stddef.h>

int main(int argc, char **argv) {
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*job)(int, char **) = library ? dlsym(library, "main") : NULL;
    if (!job)
        errx(1, "%s", dlerror() ?: "no library was named");
    return job(argc - 1, argv + 1);
}
