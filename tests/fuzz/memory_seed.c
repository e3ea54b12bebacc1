/* Loaded into a real interpreter, this saves what the frame reader reads there as an input for fuzz_memory.
 */
#include "common/python/memory.h"
#include "tests/fuzz/memory_image.h"

#include <dlfcn.h>
#include <unistd.h>

static FILE *image;

__typeof__(python_memory_read) read_and_save __asm__("__wrap_python_memory_read");
__typeof__(python_memory_read) read_really __asm__("__real_python_memory_read");

bool read_and_save(struct python_memory *memory, uintptr_t address, void *buffer, size_t size) {
    if (!read_really(memory, address, buffer, size))
        return false;
    fwrite(&(struct image_piece){address, size}, sizeof(struct image_piece), 1, image);
    fwrite(buffer, 1, size, image);
    return true;
}

static void ignore(__attribute__((unused)) const struct python_place *place) {}

__attribute__((visibility("default"))) int save_image(const char *path, int minor);

/* 0 on success. */
int save_image(const char *path, int minor) {
    struct image_header header = {.minor = minor};
    for (size_t i = 0; i < IMAGE_SYMBOLS; i++)
        header.symbols[i] = (uintptr_t)dlsym(RTLD_DEFAULT, image_symbols[i]);
    image = fopen(path, "w");
    if (!image)
        return -1;
    fwrite(&header, sizeof header, 1, image);
    image_each_place(&header, getpid(), ignore);
    return fclose(image);
}
