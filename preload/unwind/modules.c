#include "preload/unwind/modules.h"

#include "preload/unwind/file.h"

#include <link.h>
#include <string.h>
#include <time.h>

enum { MAPPINGS_LAST_MS = 1000, MOST_NOTES = 1024 };

struct maps_line {
    uintptr_t start, end;
    uint64_t offset, device, inode;
    bool executable;
    const char *path;
};

struct maps_reader {
    int descriptor;
    char *text;
    size_t capacity, next, filled;
    uint64_t position;
};

/* Also skips the separator that follows. */
static uint64_t parse_number(const char **text, unsigned base) {
    uint64_t value = 0;
    for (; **text; ++*text) {
        char digit = **text;
        if (digit >= '0' && digit <= '9')
            value = value * base + (digit - '0');
        else if (digit >= 'a' && digit <= 'f')
            value = value * base + (digit - 'a' + 10);
        else
            break;
    }
    *text += **text != '\0';
    return value;
}

static bool parse_line(const char *text, struct maps_line *line) {
    line->start = parse_number(&text, 16);
    line->end = parse_number(&text, 16);
    if (strnlen(text, 5) < 5)
        return false;
    line->executable = text[2] == 'x';
    text += 5;
    line->offset = parse_number(&text, 16);
    line->device = parse_number(&text, 16) << 32;
    line->device |= parse_number(&text, 16);
    line->inode = parse_number(&text, 10);
    line->path = text + strspn(text, " ");
    return true;
}

static bool maps_open(struct maps_reader *reader, struct modules *modules) {
    *reader = (struct maps_reader){.text = modules->text, .capacity = sizeof modules->text};
    /* /proc/self/maps is empty once the main thread has exited. */
    reader->descriptor = file_open("/proc/thread-self/maps");
    if (reader->descriptor < 0)
        reader->descriptor = file_open("/proc/self/maps");
    return reader->descriptor >= 0;
}

static bool maps_next(struct maps_reader *reader, struct maps_line *line) {
    for (;;) {
        char *start = reader->text + reader->next;
        size_t left = reader->filled - reader->next;
        char *end = memchr(start, '\n', left);
        if (end) {
            *end = '\0';
            reader->next = end + 1 - reader->text;
            return parse_line(start, line);
        }
        memmove(reader->text, start, left);
        ssize_t got =
            file_read(reader->descriptor, reader->position, reader->text + left, reader->capacity - left);
        if (got <= 0)
            return false;
        reader->position += got;
        reader->next = 0;
        reader->filled = left + got;
    }
}

static int64_t now_ms(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* True if the table was renewed. */
static bool refresh(struct modules *modules) {
    struct maps_reader reader;
    struct maps_line line, file = {0};
    uintptr_t header = 0;
    if (modules->asked)
        return false;
    modules->asked = true;
    if (!maps_open(&reader, modules))
        return false;
    modules->count = 0;
    while (modules->count < MODULES_MAPPINGS && maps_next(&reader, &line)) {
        bool has_file = line.inode != 0 || strcmp(line.path, "[vdso]") == 0;
        if (has_file) {
            bool same = line.inode == file.inode && line.device == file.device;
            /* lld maps a small file's first page once per segment; the header is the first of those. */
            if (!same || (line.offset == 0 && (file.offset != 0 || file.end != line.start)))
                header = line.offset == 0 ? line.start : 0;
            file = line;
        }
        if (line.executable)
            modules->mappings[modules->count++] = (struct mapping){
                .start = line.start, .end = line.end, .header = has_file ? header : 0, .inode = line.inode};
    }
    file_close(reader.descriptor);
    modules->read_at_ms = now_ms();
    modules->current = true;
    return true;
}

void modules_begin(struct modules *modules) {
    modules->asked = modules->current = false;
    if (modules->count == 0 || now_ms() - modules->read_at_ms > MAPPINGS_LAST_MS)
        refresh(modules);
}

static const struct mapping *find_mapping(const struct modules *modules, uintptr_t address) {
    size_t low = 0, high = modules->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct mapping *mapping = &modules->mappings[middle];
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

bool modules_is_code(struct modules *modules, uintptr_t address) {
    return find_mapping(modules, address) || (refresh(modules) && find_mapping(modules, address));
}

/* False past the last one, or if `header` is no ELF header. */
static bool read_segment(struct memory *memory, uintptr_t header, size_t index, ElfW(Phdr) * segment) {
    ElfW(Ehdr) elf;
    return memory_read(memory, header, &elf, sizeof elf) && memcmp(elf.e_ident, ELFMAG, SELFMAG) == 0 &&
           elf.e_phentsize == sizeof *segment && index < elf.e_phnum &&
           memory_read(memory, header + elf.e_phoff + index * sizeof *segment, segment, sizeof *segment);
}

/* The headers are read every time, so a mapping that dlclose has made stale cannot mislead. */
static bool read_module(struct memory *memory, const struct mapping *mapping, uintptr_t address,
                        struct module *module) {
    ElfW(Phdr) segment;
    bool biased = false;
    if (!mapping)
        return false;
    *module = (struct module){.header = mapping->header, .inode = mapping->inode};
    for (size_t i = 0; read_segment(memory, module->header, i, &segment); i++) {
        if (segment.p_type == PT_GNU_EH_FRAME)
            module->eh_frame_hdr = segment.p_vaddr;
        if (segment.p_type != PT_LOAD)
            continue;
        if (!biased)
            module->bias = module->header - (segment.p_vaddr - segment.p_offset);
        biased = true;
        uintptr_t start = module->bias + segment.p_vaddr;
        if ((segment.p_flags & PF_X) && address - start < segment.p_memsz) {
            module->code_start = start;
            module->code_end = start + segment.p_memsz;
        }
    }
    if (module->eh_frame_hdr)
        module->eh_frame_hdr += module->bias;
    return module->code_end != 0;
}

bool modules_find(struct modules *modules, struct memory *memory, uintptr_t address, struct module *module) {
    return read_module(memory, find_mapping(modules, address), address, module) ||
           (refresh(modules) && read_module(memory, find_mapping(modules, address), address, module));
}

bool modules_path(struct modules *modules, const struct module *module, char *path, size_t size) {
    static const char deleted[] = " (deleted)";
    struct maps_reader reader;
    struct maps_line line;
    bool found = false;
    if (!maps_open(&reader, modules))
        return false;
    while (!found && maps_next(&reader, &line))
        found = line.start == module->header;
    file_close(reader.descriptor);
    if (!found)
        return false;
    size_t length = strlen(line.path);
    if (length >= sizeof deleted && strcmp(line.path + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    if (length >= size)
        length = size - 1;
    memcpy(path, line.path, length);
    path[length] = '\0';
    return true;
}

static bool find_build_id(struct memory *memory, uintptr_t bias, const ElfW(Phdr) * notes,
                          struct build_id *id) {
    struct {
        ElfW(Nhdr) head;
        char name[4];
    } note;
    uintptr_t start = bias + notes->p_vaddr;
    uint64_t padding = notes->p_align == 8 ? 7 : 3;
    for (uint64_t at = 0, seen = 0; seen < MOST_NOTES && at + sizeof note <= notes->p_filesz; seen++) {
        if (!memory_read(memory, start + at, &note, sizeof note))
            return false;
        at = (at + sizeof note.head + note.head.n_namesz + padding) & ~padding;
        if (note.head.n_type == NT_GNU_BUILD_ID && note.head.n_namesz == sizeof note.name &&
            memcmp(note.name, "GNU", sizeof note.name) == 0) {
            id->file_offset = notes->p_offset + at;
            id->size = note.head.n_descsz < sizeof id->bytes ? note.head.n_descsz : sizeof id->bytes;
            return memory_read(memory, start + at, id->bytes, id->size);
        }
        at = (at + note.head.n_descsz + padding) & ~padding;
    }
    return false;
}

void modules_build_id(struct memory *memory, const struct module *module, struct build_id *id) {
    ElfW(Phdr) segment;
    for (size_t i = 0; read_segment(memory, module->header, i, &segment); i++)
        if (segment.p_type == PT_NOTE && find_build_id(memory, module->bias, &segment, id))
            return;
    *id = (struct build_id){0};
}
