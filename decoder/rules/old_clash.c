#include "decoder/rules/old_clash.h"

#include "decoder/job/comms.h"
#include "decoder/replay/history.h"

/* What a member's calls up to `seq` come to; 0 if it is not known. */
typedef uint64_t summary(const struct member *member, int64_t seq);

static uint64_t hash_at(const struct member *member, int64_t seq) {
    FOR_EACH_PTR (hash, member->collectives.last_seq >= seq ? member->hashes : NULL)
        if (hash->seq == seq)
            return hash->hash;
    return 0;
}

static uint64_t digest_at(const struct member *member, int64_t seq) {
    return member->abandoned ? 0 : sequence_digest(member->process, &member->collectives, seq + 1);
}

/* Those whose summary differs from the most common one; all of them on a tie. */
static struct rank **odd_ones(const struct comm *comm, summary *summary_at, int64_t seq) {
    struct table votes = {0};
    struct rank **odd = NULL;
    uint64_t *values = NULL, most = 0, winners = 0;
    FOR_EACH (member, comm->members) {
        uint64_t value = summary_at(member, seq), count = table_number(&votes, value) + 1;
        arrput(values, value);
        if (!value)
            continue;
        table_set(&votes, value, count);
        winners = count > most ? 1 : winners + (count == most);
        most = count > most ? count : most;
    }
    FOR_EACH_PTR (value, votes.count > 1 ? values : NULL)
        if (*value && (winners > 1 || table_number(&votes, *value) < most))
            arrput(odd, comm->members[value - values]->rank);
    table_free(&votes);
    arrfree(values);
    return odd;
}

/* From where every member's operations were read without a gap. */
static int64_t first_seq_in_all(const struct comm *comm) {
    int64_t first = 1;
    FOR_EACH (member, comm->members) {
        const struct op_sequence *sequence = &member->collectives;
        first = max64(first, max64(sequence->last_seq - sequence_count(sequence) + 1, sequence->digest_seq));
    }
    return first;
}

/* Hashes come at fixed numbers, so they say more nearly where. Digests reach up to what was read. */
struct old_clash old_collective_clash(const struct comm *comm, int64_t seq) {
    struct old_clash clash = {.first_seq = 1, .last_seq = seq};
    int64_t first_read = first_seq_in_all(comm);
    if (first_read == 1)
        return clash;
    FOR_EACH_PTR (hash, comm->members[0]->hashes) {
        struct rank **odd = hash->seq < clash.last_seq ? odd_ones(comm, hash_at, hash->seq) : NULL;
        if (odd)
            clash.suspects = odd, clash.last_seq = hash->seq;
    }
    if (!clash.suspects && first_read <= seq && comm->backend->uses_gpu)
        clash.suspects = odd_ones(comm, digest_at, clash.last_seq = first_read - 1);
    FOR_EACH_PTR (hash, comm->members[0]->hashes)
        if (hash->seq < clash.last_seq)
            clash.first_seq = max64(clash.first_seq, hash->seq + 1);
    if (clash.first_seq >= first_read) /* what was read shows it to be harmless */
        clash.suspects = NULL;
    return clash;
}

struct old_clash old_pair_clash(const struct comm *comm) {
    FOR_EACH (member, !comm->backend->uses_gpu ? NULL : comm->members)
        FOR_EACH_ENTRY (pair, member->abandoned ? NULL : member->pairs) {
            struct member *peer = pair->key.operation == OP_SEND ? comm_member(comm, pair->key.peer) : NULL;
            const struct op_sequence *sends = pair->value,
                                     *receives = peer ? member_pair_sequence(peer, OP_RECV, member->index,
                                                                             pair->key.tag)
                                                      : NULL;
            int64_t seq = receives && !peer->abandoned ? max64(sends->digest_seq, receives->digest_seq) : 0;
            uint64_t sent = seq ? sequence_digest(member->process, sends, seq) : 0,
                     received = sent ? sequence_digest(peer->process, receives, seq) : 0;
            if (!received || sent == received)
                continue;
            struct old_clash clash = {NULL, 1, seq - 1, true};
            arrput(clash.suspects, member->rank);
            arrput(clash.suspects, peer->rank);
            return clash;
        }
    return (struct old_clash){0};
}
