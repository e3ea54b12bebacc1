/* The input is a loaded module with a stack in it, and then four registers as 16-bit offsets into that. */
#include "common/x86_64.h"
#include "preload/unwind/frame_records.h"

#include <err.h>
#include <string.h>
#include <sys/mman.h>

/* At a fixed place, so that an input can hold pointers into itself. */
enum { BASE = 0x10000000, PAGE = 4096, MOST_BYTES = 1024, MOST_FRAMES = 8 };

static struct workspace workspace = {
    .modules = {.asked = true, .count = 1, .mappings = {{BASE, BASE + MOST_BYTES, BASE}}}};

static bool read_bytes(void *memory, uintptr_t address, void *to, size_t bytes) {
    return memory_read(memory, address, to, bytes);
}

static bool is_code(__attribute__((unused)) void *memory, uintptr_t address) {
    return modules_is_code(&workspace.modules, address);
}

static void walk_with(void (*follow)(struct walk *, const struct registers *),
                      const struct registers *registers) {
    uintptr_t pcs[MOST_FRAMES];
    struct walk walk = {&workspace, pcs, 0, MOST_FRAMES};
    follow(&walk, registers);
    for (size_t i = 0; i < walk.count; i++)
        if (pcs[i] % 4 != 3)
            errx(1, "a frame does not end with an instruction");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void *module;
    uint16_t offsets[4];
    module = module ?: mmap((void *)BASE, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (module != (void *)BASE)
        errx(1, "the module's place is taken");
    if (size < sizeof offsets || size > MOST_BYTES)
        return 0;
    size -= sizeof offsets;
    memcpy(memset(module, 0, PAGE), data, size);
    memcpy(offsets, data + size, sizeof offsets);
    memory_reset(&workspace.memory);

    struct registers registers = {BASE + offsets[0], BASE + offsets[1], BASE + offsets[2], BASE + offsets[3]};
    walk_with(frame_records_follow_sleeper, &registers);
    walk_with(frame_records_follow_interrupted, &registers);
    struct code_reader reader = {.context = &workspace.memory, .read = read_bytes, .is_code = is_code};
    x86_call_before(&reader, registers.link, &(uintptr_t){0});
    return 0;
}
