/* The digest of a sequence's NCCL operations: equal on two ranks if their calls agreed. A checkpointed
 * operation holds that of the operations before it, so a reader who starts there still notices an older
 * difference.
 *
 * Digests are stored in traces, so these never change. 0 is "unknown", and stays so. */
#pragma once

#include "common/hash.h"
#include "common/records.h"

enum { FIRST_DIGEST = 1, DIGEST_FIELD = sizeof(struct op_fields) / sizeof(int64_t) };

/* By ncclDataType_t; 0 if it is not known. */
static inline int type_bytes(int64_t type) {
    static const int8_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return (uint64_t)type < sizeof sizes ? sizes[type] : 0;
}

/* Where nothing is reduced, ranks may see the same bytes as different types. */
static inline uint64_t digest_add(uint64_t digest, enum operation operation, const struct op_fields *op) {
    if (!digest || op->count < 0 || !type_bytes(op->type))
        return 0;
    bool reduces = operation == OP_ALL_REDUCE || operation == OP_REDUCE || operation == OP_REDUCE_SCATTER;
    uint64_t what = is_collective(operation) ? operation | (uint64_t)op->peer << 32 : 0;
    if (reduces)
        what |= op->type << 8 | (op->reduction & 0xff) << 16;
    return hash_mix(hash_mix(digest, what), (uint64_t)op->count * type_bytes(op->type));
}

/* The hash in `communicator-hash` records. The caller works it out, so it is shorter than a digest. */
static inline uint64_t comm_hash_add(uint64_t hash, enum operation operation, const struct op_fields *op) {
    uint64_t what =
        operation + ((uint64_t)op->type << 8) + ((uint64_t)op->reduction << 16) + ((uint64_t)op->peer << 32);
    return hash_mix(hash + what, op->count);
}
