#include "common/buffer.h"

#include <sys/mman.h>

enum { FIRST_CAPACITY = 64 << 10 };

bool buffer_grow(struct buffer *buffer, size_t extra) {
    size_t capacity = buffer->capacity ? buffer->capacity : FIRST_CAPACITY;
    while (capacity - buffer->size < extra)
        capacity *= 2;
    void *data = buffer->data
                     ? mremap(buffer->data, buffer->capacity, capacity, MREMAP_MAYMOVE)
                     : mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return false;
    madvise(data, capacity, MADV_NOHUGEPAGE);
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(struct buffer *buffer) {
    if (buffer->data)
        munmap(buffer->data, buffer->capacity);
    *buffer = (struct buffer){0};
}
