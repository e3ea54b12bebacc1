/* The input is a module, whose headers and symbols the library searches, and a function whose code it reads.
 */
#include "common/x86_64.h"
#include "preload/unwind/eh_frame_hdr.h"
#include "preload/unwind/names.c" /* NOLINT(bugprone-suspicious-include): its search is private */

#include <err.h>
#include <sys/mman.h>

enum { LONGEST_FUNCTION = 1024 };

static void search_symbols(const uint8_t *data, size_t size, uintptr_t address) {
    static ElfW(Sym) batch[NAMES_BATCH];
    static int fd;
    fd = fd ?: memfd_create("module", MFD_CLOEXEC);
    if (ftruncate(fd, 0) || pwrite(fd, data, size, 0) != (ssize_t)size)
        err(1, "memfd");
    ElfW(Ehdr) elf;
    char name[NAME_SIZE] = "";
    struct image image = {fd};
    if (image_read(&image, 0, &elf, sizeof elf))
        search_image(&image, &elf, batch, &(struct search){address, .end = UINTPTR_MAX, .name = name});
    if (!memchr(name, 0, sizeof name))
        errx(1, "a name has no end");
}

/* As if it were loaded, and the kernel had just said so. */
static void read_headers(const uint8_t *data, size_t size) {
    static struct workspace workspace = {.modules = {.asked = true, .count = 1}};
    uintptr_t start = (uintptr_t)data;
    struct module module = {.header = start};
    workspace.modules.mappings[0] = (struct mapping){start, start + size, start};
    memory_reset(&workspace.memory);
    eh_frame_hdr_find(&workspace, start + size / 2, &module);
    modules_build_id(&workspace.memory, &module, &(struct build_id){0});
}

static bool read_bytes(void *memory, uintptr_t address, void *to, size_t bytes) {
    return memory_read(memory, address, to, bytes);
}

static void read_code(const uint8_t *data, size_t size) {
    static struct memory memory;
    struct code_reader reader = {.context = &memory, .read = read_bytes};
    struct extent function = {(uintptr_t)data, (uintptr_t)data + size};
    uintptr_t depth;
    memory_reset(&memory);
    x86_frame_depth(&reader, function, function.end - 1, &depth);
    x86_may_tail_call(&reader, function);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    search_symbols(data, size, data[size - 2] << 8 | data[size - 1]);
    read_headers(data, size);
    read_code(data, size < LONGEST_FUNCTION ? size : LONGEST_FUNCTION);
    return 0;
}
