/* Learns from NCCL's log which transport joins two ranks. */
#pragma once

/* Call before this process becomes rank 0 of a new communicator: NCCL prints its version then. */
void nccl_log_note_leader(void);

/* Records that transports go unseen, if that release is too new for its log to be hidden. */
void nccl_log_note_release(int version);
