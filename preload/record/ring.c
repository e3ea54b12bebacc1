#include "preload/record/ring.h"

#include "common/procfs.h"
#include "common/writer.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

struct ring ring PER_PROCESS;
static pthread_key_t thread_end_key;
static bool has_thread_end_key;

uint64_t ring_bytes(uint32_t chunk_count) {
    return ring_data_offset(chunk_count) + (uint64_t)chunk_count * CHUNK_BYTES;
}

/* The tightest of a few readings, since the thread may be preempted between two clocks. */
struct instant ring_now(void) {
    struct instant best = {0};
    uint64_t best_spread = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = ring_tick();
        int64_t monotonic = clock_ns(CLOCK_MONOTONIC), realtime = clock_ns(CLOCK_REALTIME);
        uint64_t spread = ring_tick() - before;
        if (spread < best_spread)
            best = (struct instant){before, monotonic, realtime}, best_spread = spread;
    }
    return best;
}

/* The kernel keeps this source only while the counters of all CPUs agree. */
static bool kernel_trusts_cycle_counter(void) {
    char source[16];
    proc_read(source, sizeof source, "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    return !strcmp(source, "tsc\n");
}

static void at_thread_end(void *unused __attribute__((unused))) {
    if (thread.epoch != process_epoch())
        return;
    while (thread.depth) /* it was cancelled in a call */
        record_return(RESULT_THREW);
    ring_leave();
}

void ring_attach(void *memory, uint32_t chunk_count, const struct identity *identity,
                 void (*when_filling)(void)) {
    if (!has_thread_end_key)
        has_thread_end_key = pthread_key_create(&thread_end_key, at_thread_end) == 0;
    ring.header = memory;
    ring.chunks = (struct chunk_descriptor *)((uint8_t *)memory + RING_HEADER_BYTES);
    ring.data = (uint8_t *)memory + ring_data_offset(chunk_count);
    ring.chunk_count = chunk_count;
    ring.cycle_counter = kernel_trusts_cycle_counter();
    ring.when_filling = when_filling;
    struct instant now = ring_now();
    *ring.header = (struct ring_header){.version = FORMAT_VERSION,
                                        .checksum = identity_checksum(identity, &now),
                                        .identity = *identity,
                                        .started = now,
                                        .pulse.at = now,
                                        .chunk_count = chunk_count,
                                        .chunk_bytes = CHUNK_BYTES};
    ring.header->pulse.checksum = pulse_checksum(&ring.header->pulse);
    atomic_thread_fence(memory_order_release);
    memcpy(ring.header->signature, RING_SIGNATURE, sizeof ring.header->signature);
}

static uint8_t *data_of(const struct chunk_descriptor *chunk) {
    return ring.data + (size_t)(chunk - ring.chunks) * CHUNK_BYTES;
}

/* The serial changes before the contents do, so that a reader who checks it again notices. */
static bool take(struct chunk_descriptor *chunk, uint64_t tag) {
    uint64_t serial = atomic_fetch_add_explicit(&ring.serials, 1, memory_order_relaxed) + 1;
    return atomic_compare_exchange_strong(&chunk->tag, &tag, chunk_tag(serial, CHUNK_CLAIMED));
}

static struct chunk_descriptor *take_free_chunk(void) {
    if (ring.chunks_in_use >= ring.chunk_count)
        return NULL;
    uint32_t first = atomic_load_explicit(&ring.next_chunk, memory_order_relaxed);
    for (uint32_t i = 0; i < ring.chunk_count; i++) {
        uint32_t index = (first + i) % ring.chunk_count;
        uint64_t tag = atomic_load_explicit(&ring.chunks[index].tag, memory_order_relaxed);
        if (chunk_state(tag) == CHUNK_FREE && take(&ring.chunks[index], tag)) {
            atomic_store_explicit(&ring.next_chunk, index + 1, memory_order_relaxed);
            ring.chunks_in_use++;
            return &ring.chunks[index];
        }
    }
    return NULL;
}

static uint64_t count_records(const uint8_t *data, uint32_t at, uint32_t end) {
    uint64_t count = 0;
    for (; at + sizeof(struct ring_record) <= end && end <= CHUNK_BYTES; count++) {
        const struct ring_record *record = (const struct ring_record *)(data + at);
        at += ring_record_bytes(record->field_count, record->text_bytes);
    }
    return count;
}

/* A hang shows in the newest records, so a full ring gives up its oldest. */
static struct chunk_descriptor *take_oldest_chunk(void) {
    struct chunk_descriptor *oldest = NULL;
    uint64_t oldest_tag = 0, oldest_rank = UINT64_MAX;
    for (struct chunk_descriptor *chunk = ring.chunks; chunk < ring.chunks + ring.chunk_count; chunk++) {
        uint64_t tag = atomic_load_explicit(&chunk->tag, memory_order_relaxed);
        bool spared = chunk->holds_facts && chunk - ring.chunks < ring.chunk_count * 3 / 4;
        uint64_t rank = chunk_serial(tag) | (uint64_t)spared << 62;
        if (chunk_state(tag) == CHUNK_CLOSED && rank < oldest_rank)
            oldest = chunk, oldest_tag = tag, oldest_rank = rank;
    }
    if (!oldest || !take(oldest, oldest_tag))
        return NULL;
    uint32_t packed = chunk_packed_bytes(oldest->packed, chunk_serial(oldest_tag));
    ring.header->records_lost += count_records(data_of(oldest), packed, oldest->used);
    return oldest;
}

static struct chunk_descriptor *open_chunk(void) {
    struct chunk_descriptor *chunk = NULL;
    for (int tries = 0; tries < 4 && !chunk; tries++)
        chunk = take_free_chunk() ?: take_oldest_chunk();
    if (!chunk)
        return NULL;
    if (!thread.tid)
        thread.tid = (int32_t)syscall(SYS_gettid);
    atomic_store_explicit(&chunk->used, 0, memory_order_relaxed);
    atomic_store_explicit(&chunk->holds_facts, false, memory_order_relaxed);
    chunk->thread = thread.tid;
    atomic_store_explicit(&chunk->tag, chunk_tag(chunk_serial(chunk->tag), CHUNK_OPEN), memory_order_release);
    return chunk;
}

static void close_chunk(struct chunk_descriptor *chunk) {
    atomic_store_explicit(&chunk->tag, chunk_tag(chunk_serial(chunk->tag), CHUNK_CLOSED),
                          memory_order_release);
}

void ring_leave(void) {
    struct chunk_descriptor *chunk = thread.chunk;
    thread.room = 0;
    thread.chunk = NULL;
    if (chunk)
        close_chunk(chunk);
}

static void change_chunk(void) {
    bool first = !thread.chunk;
    ring_leave();
    thread.chunk = open_chunk();
    if (!thread.chunk)
        return;
    thread.data = data_of(thread.chunk);
    thread.room = CHUNK_BYTES;
    if (first && has_thread_end_key)
        pthread_setspecific(thread_end_key, &thread);
}

static size_t text_limit(size_t used) {
    return used + 1 < MAX_RECORD_TEXT ? MAX_RECORD_TEXT - used - 1 : 0;
}

static void write_record(struct chunk_descriptor *chunk, struct ring_record head, const void *fields,
                         const char *const *texts) {
    uint32_t used = atomic_load_explicit(&chunk->used, memory_order_relaxed);
    struct ring_record *record = (struct ring_record *)(data_of(chunk) + used);
    *record = head;
    memcpy(record->fields, fields, head.field_count * sizeof(int64_t));
    char *text = (char *)(record->fields + head.field_count);
    for (size_t at = 0; at < head.text_bytes && *texts; texts++) {
        size_t length = strnlen(*texts, head.text_bytes - at - 1);
        memcpy(text + at, *texts, length);
        text[at + length] = 0;
        at += length + 1;
    }
    const struct kind_info *info = kind_info(head.kind);
    if (info->quota && !(info->traits & OPERATION))
        atomic_store_explicit(&chunk->holds_facts, true, memory_order_relaxed);
    atomic_store_explicit(&chunk->used, used + ring_record_bytes(head.field_count, head.text_bytes),
                          memory_order_release);
}

void ring_append_slowly(unsigned kind, uint64_t tick, const void *fields, size_t field_bytes,
                        const char *const *texts) {
    int saved_errno = errno;
    size_t text_bytes = 0;
    for (const char *const *text = texts; text && *text && text_bytes < MAX_RECORD_TEXT; text++)
        text_bytes += strnlen(*text, text_limit(text_bytes)) + 1;
    struct ring_record head = {kind, field_bytes / 8, text_bytes, thread.depth, tick};
    uint32_t bytes = ring_record_bytes(head.field_count, head.text_bytes);

    bool interrupted = thread.writing, changes = !interrupted && thread.room < bytes;
    thread.writing = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (changes)
        change_chunk();
    struct chunk_descriptor *chunk = interrupted ? open_chunk() : thread.chunk;
    if (!chunk) {
        ring.header->records_lost++;
    } else {
        write_record(chunk, head, fields, texts);
        if (interrupted)
            close_chunk(chunk);
        else
            thread.room -= bytes;
    }
    atomic_signal_fence(memory_order_seq_cst);
    thread.writing = interrupted;
    if (changes && ring.chunks_in_use >= ring.chunk_count / 4)
        ring.when_filling();
    errno = saved_errno;
}
