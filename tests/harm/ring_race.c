/* ring_race paced|flooded FOLDER: the ring's own code under ThreadSanitizer. More threads write than may
 * keep a chunk, while one packs. When flooded, the writers take back chunks that are still to be packed. */
#include "common/hash.h"
#include "common/procfs.h"
#include "common/writer.h"
#include "preload/record/packer.h"
#include "preload/record/ring.h"
#include "preload/record/timed_io.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

_Atomic long hooks_unserved; /* there are no hooks here */

enum { CHUNKS = 64, WRITERS = 24, GENERATIONS = 3, CALLS = 800 };

static bool paced;
static atomic_bool stopping, failed;

void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);

static void when_filling(void) {}

static void *write_calls(void *unused) {
    state_reset_thread();
    for (int64_t i = 0; i < CALLS; i++) {
        while (paced && ring.chunks_in_use > CHUNKS / 2)
            usleep(200);
        if (i % 16)
            record_call(KIND_STREAM_SYNC, FIELDS(sync, i, .bytes = (int64_t)hash_mix(0, i)));
        else
            record_slow_call(KIND_STORE_WAIT, FIELDS(call, i), TEXTS("a key"));
        record_return(0);
    }
    return unused;
}

static void *pack(void *unused) {
    state_reset_thread();
    timed_io_run_inline();
    if (!paced) /* it copies chunks that may be overwritten, and drops a copy if the serial has changed */
        AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
    for (bool last = false; !last; usleep(paced ? 100 : 20000)) {
        last = stopping;
        failed |= packer_run(0) != 0;
    }
    if (!paced)
        AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    return unused;
}

static uint64_t count_packed(const char *path) {
    FILE *file = fopen(path, "r");
    uint64_t records = 0;
    struct block_header block;
    for (long at = sizeof(struct trace_header);
         file && fseek(file, at, SEEK_SET) == 0 && fread(&block, sizeof block, 1, file) == 1;
         at += sizeof block + block.packed_bytes)
        records += block.flags & BLOCK_CHECKPOINT ? 0 : block.records;
    if (file)
        fclose(file);
    return records;
}

static void run_threads(void) {
    pthread_t packer, writers[WRITERS];
    pthread_create(&packer, NULL, pack, NULL);
    for (int generation = 0; generation < GENERATIONS; generation++) {
        for (int i = 0; i < WRITERS; i++)
            pthread_create(&writers[i], NULL, write_calls, NULL);
        for (int i = 0; i < WRITERS; i++)
            pthread_join(writers[i], NULL);
    }
    stopping = true;
    pthread_join(packer, NULL);
}

int main(int argc, char **argv) {
    static _Alignas(4096) char memory[2 * RING_HEADER_BYTES + CHUNKS * CHUNK_BYTES];
    struct identity identity;
    char name[100], path[PATH_MAX];
    if (argc != 3)
        return 2;
    paced = !strcmp(argv[1], "paced");
    setenv("RANKTRACE_DIR", argv[2], true);
    settings_read(&settings);
    proc_identify(&identity, settings.stall_ms);
    ring_attach(memory, CHUNKS, &identity, when_filling);
    if (!state_map_guard() || !packer_start(NULL))
        return 2;
    fork_guard->epoch = 1;
    run_threads();

    identity_name(&identity, name, sizeof name);
    snprintf(path, sizeof path, "%s/%s" TRACE_SUFFIX, argv[2], name);
    uint64_t written = 2 * WRITERS * GENERATIONS * CALLS, packed = count_packed(path);
    unlink(path);
    printf("written %ju, packed with marks %ju, lost %ju, chunks in use %d, kept %d\n", (uintmax_t)written,
           (uintmax_t)packed, (uintmax_t)ring.records_lost, ring.chunks_in_use, ring.chunks_kept);
    return failed || packed + ring.records_lost < written || (ring.records_lost == 0) != paced ||
           ring.chunks_in_use || ring.chunks_kept;
}
