#include "preload/record/ring.h"

#include "common/procfs.h"
#include "common/raw.h"
#include "common/secrets.h"
#include "common/writer.h"
#include "preload/record/overflow.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

struct place {
    struct chunk_descriptor *chunk;
    uint64_t serial;
    uint32_t room;
};

/* A thread keeps its chunk open between records only if few others do, and closes and reopens it
 * otherwise. So any number of idle threads leave the ring free. */
static __thread struct {
    uint64_t epoch;
    struct place place;
    bool keeps, ending;
} own __attribute__((tls_model("initial-exec")));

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
        if (spread < best_spread) {
            best = (struct instant){.tick = before, .monotonic_ns = monotonic, .realtime_ns = realtime};
            best_spread = spread;
        }
    }
    return best;
}

/* The kernel keeps this source only while the counters of all CPUs agree. */
static bool kernel_trusts_cycle_counter(void) {
    char source[16];
    proc_read(source, sizeof source, "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    return !strcmp(source, "tsc\n");
}

static void at_thread_end(void *unused UNUSED) {
    if (thread.epoch != process_epoch())
        return;
    while (thread.depth) /* it was cancelled in a call */
        record_return(RESULT_THREW);
    own.ending = true; /* another destructor may still record */
    ring_leave();
}

void ring_prepare(void) {
    if (!has_thread_end_key)
        has_thread_end_key = pthread_key_create(&thread_end_key, at_thread_end) == 0;
}

void ring_attach(void *memory, uint32_t chunk_count, const struct identity *identity,
                 void (*when_filling)(void)) {
    ring_prepare();
    ring.header = memory;
    ring.chunks = (struct chunk_descriptor *)((uint8_t *)memory + RING_HEADER_BYTES);
    ring.data = (uint8_t *)memory + ring_data_offset(chunk_count);
    ring.capacity = chunk_count;
    ring.chunk_count = chunk_count;
    ring.cycle_counter = kernel_trusts_cycle_counter();
    ring.when_filling = when_filling;
    struct instant now = ring_now();
    *ring.header = (struct ring_header){.version = FORMAT_VERSION,
                                        .checksum = identity_checksum(identity, &now),
                                        .identity = *identity,
                                        .started = now,
                                        .heartbeat.at = now,
                                        .chunk_count = chunk_count,
                                        .chunk_bytes = CHUNK_BYTES};
    ring.header->heartbeat.checksum = heartbeat_checksum(&ring.header->heartbeat);
    atomic_thread_fence(memory_order_release);
    memcpy(ring.header->signature, RING_SIGNATURE, sizeof ring.header->signature);
}

static uint8_t *data_of(const struct chunk_descriptor *chunk) {
    return ring.data + (size_t)(chunk - ring.chunks) * CHUNK_BYTES;
}

void ring_count_lost(uint64_t records) {
    ring.records_lost += records;
    ring.header->records_lost += records;
}

bool ring_replace_mapping(const void *address) {
    __typeof__(+ring.damage) whole = RING_WHOLE;
    uint64_t bytes = ring_bytes(ring.capacity);
    if (!ring.header || (uintptr_t)address - (uintptr_t)ring.header >= bytes)
        return false;
    if (!atomic_compare_exchange_strong(&ring.damage, &whole, RING_REPLACING))
        return true;
    if (RAW(mmap, ring.header, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) <
        0) {
        ring.damage = RING_WHOLE;
        return false;
    }
    ring.chunks_in_use = 0;
    ring_count_lost(1); /* at least; the count went with the records */
    ring.damage = RING_REPLACED;
    return true;
}

static atomic_bool *holder_of(const struct chunk_descriptor *chunk) {
    return &ring.held[chunk - ring.chunks];
}

static void let_go(struct chunk_descriptor *chunk) {
    atomic_store_explicit(holder_of(chunk), false, memory_order_release);
}

static bool retag(struct chunk_descriptor *chunk, uint64_t from, uint64_t to) {
    return atomic_compare_exchange_strong(&chunk->tag, &from, to);
}

static bool hold(struct chunk_descriptor *chunk, uint64_t from, uint64_t to) {
    if (atomic_exchange(holder_of(chunk), true))
        return false;
    if (retag(chunk, from, to))
        return true;
    let_go(chunk);
    return false;
}

void ring_free_if_packed(struct chunk_descriptor *chunk, uint64_t serial, uint32_t bytes) {
    uint64_t closed = chunk_tag(serial, CHUNK_CLOSED);
    if (chunk->tag != closed || !hold(chunk, closed, closed))
        return;
    if (chunk->used == bytes && retag(chunk, closed, chunk_tag(serial, CHUNK_FREE)))
        ring.chunks_in_use--;
    let_go(chunk);
}

/* The serial changes before the contents do, so that a reader who checks it again notices. */
static struct chunk_descriptor *take_free_chunk(uint64_t claim) {
    uint32_t count = ring.chunk_count;
    if (ring.chunks_in_use >= (int)count)
        return NULL;
    uint32_t first = atomic_load_explicit(&ring.next_chunk, memory_order_relaxed);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = (first + i) % count;
        uint64_t tag = atomic_load_explicit(&ring.chunks[index].tag, memory_order_relaxed);
        if (chunk_state(tag) == CHUNK_FREE && hold(&ring.chunks[index], tag, claim)) {
            atomic_store_explicit(&ring.next_chunk, index + 1, memory_order_relaxed);
            ring.chunks_in_use++;
            return &ring.chunks[index];
        }
    }
    return NULL;
}

static uint64_t count_unpacked(const struct chunk_descriptor *chunk, uint64_t serial) {
    uint32_t at = chunk_packed_bytes(chunk->packed, serial), end = chunk->used;
    uint64_t count = 0;
    for (; at + sizeof(struct ring_record) <= end && end <= CHUNK_BYTES; count++) {
        const struct ring_record *record = (const struct ring_record *)(data_of(chunk) + at);
        at += ring_record_bytes(record->field_count, record->text_bytes);
    }
    return count;
}

uint64_t ring_count_unpacked(void) {
    uint64_t count = 0;
    for (struct chunk_descriptor *chunk = ring.chunks; chunk < ring.chunks + ring.chunk_count; chunk++) {
        uint64_t tag = chunk->tag;
        count += chunk_state(tag) >= CHUNK_OPEN ? count_unpacked(chunk, chunk_serial(tag)) : 0;
    }
    return count;
}

/* A hang shows in the newest records, so a full ring gives up its oldest. They are counted first, so that
 * no kill can come between a loss and its count. */
static struct chunk_descriptor *take_oldest_chunk(uint64_t claim) {
    struct chunk_descriptor *oldest = NULL;
    uint64_t oldest_tag = 0, oldest_rank = UINT64_MAX;
    for (struct chunk_descriptor *chunk = ring.chunks; chunk < ring.chunks + ring.chunk_count; chunk++) {
        uint64_t tag = atomic_load_explicit(&chunk->tag, memory_order_relaxed);
        bool spared = chunk->holds_facts && chunk - ring.chunks < ring.chunk_count * 3 / 4;
        uint64_t rank = chunk_serial(tag) | (uint64_t)spared << 62;
        if (chunk_state(tag) == CHUNK_CLOSED && rank < oldest_rank && !*holder_of(chunk)) {
            oldest = chunk;
            oldest_tag = tag;
            oldest_rank = rank;
        }
    }
    if (!oldest || !hold(oldest, oldest_tag, oldest_tag))
        return NULL;
    ring_count_lost(count_unpacked(oldest, chunk_serial(oldest_tag)));
    oldest->tag = claim;
    return oldest;
}

static struct place open_chunk(void) {
    uint64_t serial = atomic_fetch_add_explicit(&ring.serials, 1, memory_order_relaxed) + 1;
    uint64_t claim = chunk_tag(serial, CHUNK_CLAIMED);
    if (!thread.tid)
        thread.tid = (int32_t)RAW(gettid);
    for (int tries = 0; tries < 4; tries++) {
        struct chunk_descriptor *chunk = take_free_chunk(claim);
        while (!chunk && ring.grow && ring.grow())
            chunk = take_free_chunk(claim);
        chunk = chunk ?: take_oldest_chunk(claim);
        if (!chunk)
            continue;
        atomic_store_explicit(&chunk->used, 0, memory_order_relaxed);
        atomic_store_explicit(&chunk->holds_facts, false, memory_order_relaxed);
        __atomic_store_n(&chunk->thread, thread.tid, __ATOMIC_RELAXED);
        if (retag(chunk, claim, chunk_tag(serial, CHUNK_OPEN)))
            return (struct place){.chunk = chunk, .serial = serial, .room = CHUNK_BYTES};
        let_go(chunk); /* the mapping was replaced meanwhile */
    }
    return (struct place){0};
}

static void close_chunk(const struct place *place) {
    retag(place->chunk, chunk_tag(place->serial, CHUNK_OPEN), chunk_tag(place->serial, CHUNK_CLOSED));
    let_go(place->chunk);
}

/* Takes the thread off the fast path. */
static void put_chunk_down(void) {
    if (!thread.chunk)
        return;
    own.place.room = thread.room;
    thread.room = 0;
    thread.chunk = NULL;
    close_chunk(&own.place);
}

void ring_leave(void) {
    if (own.epoch != thread.epoch)
        return;
    thread.writing = true;
    atomic_signal_fence(memory_order_seq_cst);
    put_chunk_down();
    ring.chunks_kept -= own.keeps;
    own.keeps = false;
    atomic_signal_fence(memory_order_seq_cst);
    thread.writing = false;
}

/* Whether the thread's last chunk is open and can take that much more. */
static bool resume_chunk(uint32_t bytes) {
    struct place *place = &own.place;
    uint64_t open = chunk_tag(place->serial, CHUNK_OPEN);
    if (thread.chunk)
        place->room = thread.room;
    if (place->room < bytes || thread.open_tag != open)
        return false;
    return thread.chunk ? place->chunk->tag == open
                        : hold(place->chunk, chunk_tag(place->serial, CHUNK_CLOSED), open);
}

static void keep_or_close_chunk(void) {
    if (!own.keeps && !own.ending && ring.chunks_kept < (int)ring.chunk_count / 4) {
        own.keeps = true;
        ring.chunks_kept++;
    }
    if (!own.keeps) {
        close_chunk(&own.place);
        return;
    }
    thread.chunk = own.place.chunk;
    thread.chunk_end = data_of(own.place.chunk) + CHUNK_BYTES;
    thread.room = own.place.room;
}

static size_t text_limit(size_t used) {
    return used + 1 < MAX_RECORD_TEXT ? MAX_RECORD_TEXT - used - 1 : 0;
}

static void write_record(struct place *place, struct ring_record head, const void *fields,
                         const char *const *texts) {
    struct chunk_descriptor *chunk = place->chunk;
    struct ring_record *record = (struct ring_record *)(data_of(chunk) + CHUNK_BYTES - place->room);
    *record = head;
    memcpy(record->fields, fields, head.field_count * sizeof(int64_t));
    char *text = (char *)(record->fields + head.field_count);
    for (size_t at = 0, i = 0; at < head.text_bytes && texts[i]; i++) {
        size_t length =
            secrets_mask(text + at, head.text_bytes - at - 1, texts[i], text_role(head.kind, i, *texts));
        text[at + length] = 0;
        at += length + 1;
    }
    const struct kind_info *info = kind_info(head.kind);
    if (info->max_retained && !(info->traits & OPERATION))
        atomic_store_explicit(&chunk->holds_facts, true, memory_order_relaxed);
    place->room -= ring_record_bytes(head.field_count, head.text_bytes);
    atomic_store_explicit(&chunk->used, CHUNK_BYTES - place->room, memory_order_release);
}

/* A thread's chunks are read in the order of their serials, so its next record must be in a later one. */
static void append_from_handler(struct ring_record head, const void *fields, const char *const *texts) {
    struct place place = open_chunk();
    if (!place.chunk) {
        ring_count_lost(1);
        return;
    }
    write_record(&place, head, fields, texts);
    close_chunk(&place);
    thread.open_tag = UINT64_MAX;
}

/* Returns whether it took a new chunk. */
static bool append(struct ring_record head, const void *fields, const char *const *texts) {
    if (own.epoch != thread.epoch) {
        own = (__typeof__(own)){.epoch = thread.epoch};
        if (has_thread_end_key)
            pthread_setspecific(thread_end_key, &thread);
    }
    bool changes = !resume_chunk(ring_record_bytes(head.field_count, head.text_bytes));
    if (changes) {
        put_chunk_down();
        own.place = open_chunk();
        thread.open_tag = chunk_tag(own.place.serial, CHUNK_OPEN);
    }
    if (own.place.chunk) {
        write_record(&own.place, head, fields, texts);
        keep_or_close_chunk();
    } else {
        ring_count_lost(1);
    }
    return changes;
}

void ring_append_slowly(unsigned kind, uint64_t tick, const void *fields, size_t field_bytes,
                        const char *const *texts) {
    int saved_errno = errno;
    static const char *const no_texts[] = {NULL};
    texts = texts ?: no_texts;
    size_t text_bytes = 0;
    for (size_t i = 0; texts[i] && text_bytes < MAX_RECORD_TEXT; i++)
        text_bytes += secrets_mask(NULL, text_limit(text_bytes), texts[i], text_role(kind, i, *texts)) + 1;
    if (text_bytes >= MAX_RECORD_TEXT)
        overflow_count(OVERFLOW_TEXTS, MAX_RECORD_TEXT);
    struct ring_record head = {.kind = kind,
                               .field_count = field_bytes / 8,
                               .text_bytes = text_bytes,
                               .depth = thread.depth,
                               .tick = tick};
    if (thread.writing) {
        append_from_handler(head, fields, texts);
    } else {
        thread.writing = true;
        atomic_signal_fence(memory_order_seq_cst);
        bool changed = append(head, fields, texts);
        atomic_signal_fence(memory_order_seq_cst);
        thread.writing = false;
        if (changed && ring.chunks_in_use - ring.chunks_kept >= (int)ring.chunk_count / 4)
            ring.when_filling();
    }
    errno = saved_errno;
}
