#include "decoder/commands/run/drain.h"

#include "common/writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static void collect(void *context, const struct record *record) {
    struct record **records = context;
    struct record copy = *record;
    copy.fields = duplicate(record->fields, record->field_count * sizeof *record->fields);
    copy.text = duplicate(record->text, record->text_bytes);
    arrput(*records, copy);
}

static int append_records(struct writer *writer, const struct record *records) {
    int error = 0;
    for (ptrdiff_t i = 0; i < arrlen(records) && !error; i++) {
        error = writer_add(writer, &records[i]);
        if (!error && (writer_is_full(writer) || i + 1 == arrlen(records)))
            error = writer_flush(writer);
        writer->segment_records = 0; /* this writer lacks the earlier records, so it must not write a carry */
    }
    return error;
}

static void drain_locked(const struct process *process, const char *directory) {
    struct writer *writer = allocate(1, sizeof *writer);
    struct record *records = NULL;
    struct stat file;
    writer_init(writer, directory, &process->identity, process->source->started, UINT64_MAX);
    struct reading reading = source_read_ring(process->source, collect, &records);
    if (reading.ring_path && !reading.ends_torn && stat(writer->path, &file) == 0) {
        writer->file_bytes = file.st_size;
        writer->frames = reading.last_frame;
        if (!append_records(writer, records) && !writer_pulse(writer, reading.pulse))
            unlink(reading.ring_path);
    }
    writer_free(writer);
}

void drain_ring(const struct process *process, const char *directory) {
    if (!process->reading.ring_path || process->presence != PRESENCE_GONE)
        return;
    int lock = open(process->reading.ring_path, O_RDONLY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0) /* another `run` may be at it */
        drain_locked(process, directory);
    if (lock >= 0)
        close(lock);
}
