/* The words for ranks, operations and waits, so that every rule says them alike. */
#pragma once

#include "decoder/rules/graph.h"

char *rank_text(const struct rank *rank); /* "rank 5", or "process 8812" where its rank is unknown */
char *ranks_text(struct rank **ranks);    /* "rank 5", "ranks 0-4,6-7" */
bool is_one_rank(struct rank **ranks);
const char *for_ranks(struct rank **ranks, const char *one, const char *many); /* a verb or a pronoun */
char *process_place(const struct process *process);                            /* "node-b, pid 8812" */
char *ending_text(int wait_status); /* "exited with status 1", "was killed by SIGKILL" */

const char *op_kind_name(const struct op *op); /* NCCL's; "Collective" if the kind was not seen */
const char *op_name(const struct op *op);      /* the same, or "barrier" */
char *op_title(const struct op *op);           /* "AllReduce #4812", "Recv #2 from rank 1", "barrier #21" */
char *op_arguments(const struct op *op);       /* "1024 x float32 sum"; "" if none were seen */
const struct stack *op_stack(const struct op *op);

char *sync_point_text(
    const struct sync_point *sync_point); /* "AllReduce #21 on default_pg", "the creation of ..." */
char *owed_text(const struct sync_point *sync_point); /* the same, as the missing rank would call it */
char *wait_name(const struct wait *wait);             /* the call that it waits in, without "nccl" */
char *wait_evidence(const struct wait *wait);         /* "blocked in cudaStreamSynchronize" */
const struct stack *waiting_stack(const struct waiting *waiting);
