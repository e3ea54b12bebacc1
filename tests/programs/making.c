/* making MISTAKE [healthy]: mistakes in making communicators.
 *
 * skipped-split [leave]  Only ranks 0 and 1 split the world. The others go on to use it, or destroy it.
 * extra-split            Rank 0 splits once more than the others.
 * file [late|reader]     The id is passed in a file, which an earlier run may have left. Rank 0 makes its own
 *                        only after the others have read that, or it reads the old one too.
 * again                  The ranks destroy the world and make another, and rank 1 reads the first id again.
 */
#include "job.h"

static ncclComm_t skip_split(void) {
    ncclComm_t world = join_world(), pair = NULL;
    int color = rank < 2 ? 0 : NCCL_SPLIT_NOCOLOR;
    ready();
    if (rank < 2 || given("healthy"))
        CHECK(ncclCommSplit(world, color, rank, &pair, NULL)); /* the pair's split */
    if (pair)
        CHECK(ncclCommDestroy(pair));
    return world;
}

static ncclComm_t split_once_more(void) {
    ncclComm_t world = join_world(), own, half;
    ready();
    if (rank == 0 || given("healthy"))
        CHECK(ncclCommSplit(world, size + rank, 0, &own, NULL)); /* the extra split */
    CHECK(ncclCommSplit(world, rank % 2, rank, &half, NULL));    /* the common split */
    return world;
}

static ncclComm_t meet_by_file(void) {
    ncclComm_t comm;
    if (rank == 0 && given("late"))
        await_file("ready.1", NULL, 0);
    ncclUniqueId id = share_id(given("healthy") ? "fresh" : "id", rank == 0 && !given("reader"));
    ready();
    CHECK(ncclCommInitRank(&comm, size, id, rank));
    return comm;
}

static ncclComm_t make_again(void) {
    CHECK(ncclCommDestroy(join_world())); /* the first world's end */
    ready();
    return join(at_fault(1) ? "world" : "second", size, rank);
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t comm = given("skipped-split") ? skip_split()
                      : given("extra-split") ? split_once_more()
                      : given("file")        ? meet_by_file()
                                             : make_again();
    if (!given("leave")) {
        ALL_REDUCE(comm);
        WAIT();
    }
    CHECK(ncclCommDestroy(comm));
}
