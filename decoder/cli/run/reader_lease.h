/* How the `run`s that share a folder take turns at reading all of it, so that the cost of a verdict does not
 * grow with their number. Whoever has read it leaves a bulletin for the others.
 *
 * This relies on neither file locks nor the hosts' clocks. At worst, two read at once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bulletin {
    uint64_t serial;  /* differs from that of every other bulletin */
    int64_t pause_ns; /* until its writer looks again */
    uint64_t hang;    /* names the hang that the job is in; or 0 */
    uint64_t stuck;   /* the same, if the job is proved stuck */
    uint64_t is_last; /* the job has ended or is ending, and its verdict has been printed */
};

/* False while another `run` has the turn. Where the folder cannot be written, everyone has it. */
bool turn_take(const char *directory);
void turn_end(void);

enum board {
    BOARD_LATEST,
    BOARD_ENDED, /* the last on which --kill-after acted. The kill changes the verdict, so the others follow
                    this. */
};

/* `subjects` is an stb_ds array of the ids of the processes that the bulletin is about. */
void bulletin_write(const char *directory, enum board board, struct bulletin bulletin,
                    const uint64_t *subjects);

/* All zero unless the bulletin on that board is about that process. */
struct bulletin bulletin_read(const char *directory, enum board board, uint64_t subject);
