/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/qp_table.h 0.2: the queue pairs of one port: look-up by number, and multicast groups.
 *
 *     static uint64_t memory[TWILL_QP_TABLE_BYTES(8, 4) / 8];
 *     struct twill_qp_table table;
 *     struct twill_qp_table_config config = {.capacity = 8, .max_attachments = 4};
 *     if (twill_qp_table_init(&table, memory, sizeof memory, config))
 *         return 1;
 *     // twill_qp_table_add(&table, &qp) for each queue pair; then, for each frame from the wire:
 *     uint8_t frame[20] = {0};
 *     size_t receivers = twill_qp_table_on_frame(&table, 0, frame, sizeof frame, TWILL_PACKET_LINK_ETHERNET);
 *     assert(receivers == 0 && table.counters.not_rdma == 1);
 *
 * Needs: qp.h, qp_work.h, qp_state.h, qp_requester.h, qp_responder.h, mr.h, packet.h, packet_build.h, packet_parse.h,
 * crc.h. Threads: as qp.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_QP_TABLE_H
#define TWILL_RDMA_QP_TABLE_H 200
#define TWILL_QP_TABLE_RELEASE 200

#include "qp.h"
#if TWILL_RDMA_QP_H + 0 != 200
#error "twill: qp_table.h 0.2 is mixed with a file of another release"
#endif

/* twill_qp_table_size() as a constant expression, for static memory. It checks nothing. A multiple of 8. */
#define TWILL_QP_TABLE_BYTES(capacity, max_attachments) \
    (((size_t)(capacity)*2 * sizeof(struct twill_qp_table_slot_) + \
      (size_t)(max_attachments) * sizeof(struct twill_qp_attachment_) + 7) / \
     8 * 8)

struct twill_qp_table_config {
    uint32_t capacity;        /* queue pairs, with any numbers: a power of two */
    uint32_t max_attachments; /* of one queue pair to one multicast group */
};

/* Frames that reached no queue pair. The rest are counted by the queue pair that got them. */
struct twill_qp_table_counters {
    uint64_t not_rdma, malformed, unknown_qp, unknown_group;
};

struct twill_qp_attachment_ {
    struct twill_qp *qp;
    uint8_t gid[16];
};

struct twill_qp_table_slot_ {
    struct twill_qp *qp;
    uint32_t number; /* a copy, so that a search reads no other queue pair */
};

/* Only `counters` is public. */
struct twill_qp_table {
    struct twill_qp_table_counters counters;
    struct twill_qp_table_slot_ *slots_;       /* open addressing, at most half full */
    struct twill_qp_attachment_ *attachments_; /* sorted by GID */
    uint32_t mask_, shift_, count_, attachment_count_, max_attachments_;
};

TWILL_API size_t twill_qp_table_size(struct twill_qp_table_config config);

/* After a failure the table is full, and finds nothing. */
TWILL_API enum twill_qp_error twill_qp_table_init(struct twill_qp_table *table, void *memory, size_t memory_bytes,
                                                  struct twill_qp_table_config config);

/* Fails with ERR_EXISTS if the number is taken, or ERR_FULL. O(1) on average, like `remove` and `find`. */
TWILL_API enum twill_qp_error twill_qp_table_add(struct twill_qp_table *table, struct twill_qp *qp);

/* Also detaches it from its groups. */
TWILL_API enum twill_qp_error twill_qp_table_remove(struct twill_qp_table *table, struct twill_qp *qp);

/* Null if there is none. */
TWILL_API struct twill_qp *twill_qp_table_find(const struct twill_qp_table *table, uint32_t number);

/* Lets a UD queue pair of the table receive what is sent to a multicast GID: ff00::/8, or ::ffff:224.0.0.0/100 on IPv4.
 * Joining the group in the network is the caller's task. O(attachments); a packet finds its group in O(log) of them. */
TWILL_API enum twill_qp_error twill_qp_table_attach(struct twill_qp_table *table, struct twill_qp *qp,
                                                    const uint8_t gid[16]);
TWILL_API enum twill_qp_error twill_qp_table_detach(struct twill_qp_table *table, struct twill_qp *qp,
                                                    const uint8_t gid[16]);

/* Gives each queue pair that a packet is for, one a call, and then null. `*cursor` starts as 0. For callers that use
 * DMA, or that need to know which queue pairs to look at afterwards. */
TWILL_API struct twill_qp *twill_qp_table_next_receiver(struct twill_qp_table *table, const struct twill_packet *packet,
                                                        uint32_t *cursor);

/* Parses a frame, hands it to each queue pair that it is for, and returns how many those were. */
TWILL_API size_t twill_qp_table_on_frame(struct twill_qp_table *table, uint64_t now_ns, const void *frame, size_t bytes,
                                         enum twill_packet_link link);

/* ---- Implementation ---- */

TWILL_API size_t twill_qp_table_size(struct twill_qp_table_config config)
{
    if (config.capacity == 0 || !twill_qp_is_ring_capacity_(config.capacity) ||
        config.max_attachments > TWILL_QP_MAX_CAPACITY)
        return 0;
    return TWILL_QP_TABLE_BYTES(config.capacity, config.max_attachments);
}

TWILL_API enum twill_qp_error twill_qp_table_init(struct twill_qp_table *table, void *memory, size_t memory_bytes,
                                                  struct twill_qp_table_config config)
{
    enum twill_qp_error error = twill_qp_check_memory_(memory, memory_bytes, twill_qp_table_size(config));
    __builtin_memset(table, 0, sizeof *table);
    if (error) {
        static const struct twill_qp_table_slot_ never_used[2] = {{NULL, 0}, {NULL, 0}};
        table->slots_ = (struct twill_qp_table_slot_ *)(uintptr_t)never_used;
        table->mask_ = table->count_ = 1;
        table->shift_ = 31;
        return error;
    }
    __builtin_memset(memory, 0, twill_qp_table_size(config));
    table->mask_ = 2 * config.capacity - 1;
    table->slots_ = (struct twill_qp_table_slot_ *)memory;
    table->attachments_ = (struct twill_qp_attachment_ *)(void *)(table->slots_ + table->mask_ + 1);
    table->max_attachments_ = config.max_attachments;
    while (~0u >> table->shift_ != table->mask_)
        table->shift_++;
    return TWILL_QP_OK;
}

/* Fibonacci hashing, since numbers often come in strides. Eight in a row stay together, to share cache lines. */
TWILL_PRIVATE uint32_t twill_qp_table_home_(const struct twill_qp_table *table, uint32_t number)
{
    return ((uint32_t)(number / 8 * 0x9e3779b1u) >> table->shift_ ^ number % 8) & table->mask_;
}

/* The slot that has `number`, or the empty one where it would go. */
TWILL_PRIVATE uint32_t twill_qp_table_search_(const struct twill_qp_table *table, uint32_t number)
{
    uint32_t index = twill_qp_table_home_(table, number);
    while (table->slots_[index].qp && table->slots_[index].number != number)
        index = (index + 1) & table->mask_;
    return index;
}

TWILL_API struct twill_qp *twill_qp_table_find(const struct twill_qp_table *table, uint32_t number)
{
    return table->slots_[twill_qp_table_search_(table, number)].qp;
}

TWILL_API enum twill_qp_error twill_qp_table_add(struct twill_qp_table *table, struct twill_qp *qp)
{
    struct twill_qp_table_slot_ *slot = &table->slots_[twill_qp_table_search_(table, qp->number_)];
    if (slot->qp)
        return TWILL_QP_ERR_EXISTS;
    if (table->count_ > table->mask_ / 2)
        return TWILL_QP_ERR_FULL;
    slot->qp = qp;
    slot->number = qp->number_;
    table->count_++;
    return TWILL_QP_OK;
}

TWILL_PRIVATE void twill_qp_table_drop_attachment_(struct twill_qp_table *table, uint32_t index)
{
    table->attachments_[index].qp->group_count_--;
    __builtin_memmove(table->attachments_ + index, table->attachments_ + index + 1,
                      (--table->attachment_count_ - index) * sizeof *table->attachments_);
}

TWILL_API enum twill_qp_error twill_qp_table_remove(struct twill_qp_table *table, struct twill_qp *qp)
{
    uint32_t hole = twill_qp_table_search_(table, qp->number_), mask = table->mask_;
    if (table->slots_[hole].qp != qp)
        return TWILL_QP_ERR_NOT_FOUND;
    for (uint32_t index = table->attachment_count_; qp->group_count_ > 0 && index-- > 0;)
        if (table->attachments_[index].qp == qp)
            twill_qp_table_drop_attachment_(table, index);

    /* An entry whose search passes the hole moves into it. */
    for (uint32_t index = (hole + 1) & mask; table->slots_[index].qp; index = (index + 1) & mask) {
        uint32_t home = twill_qp_table_home_(table, table->slots_[index].number);
        if (((index - home) & mask) >= ((index - hole) & mask)) {
            table->slots_[hole] = table->slots_[index];
            hole = index;
        }
    }
    table->slots_[hole].qp = NULL;
    table->count_--;
    return TWILL_QP_OK;
}

/* Where the members of a group start, or would. */
TWILL_PRIVATE uint32_t twill_qp_table_find_group_(const struct twill_qp_table *table, const uint8_t *gid)
{
    uint32_t low = 0;
    for (uint32_t high = table->attachment_count_; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (__builtin_memcmp(table->attachments_[middle].gid, gid, 16) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

TWILL_PRIVATE bool twill_qp_table_is_member_(const struct twill_qp_table *table, uint32_t index, const uint8_t *gid)
{
    return index < table->attachment_count_ && __builtin_memcmp(table->attachments_[index].gid, gid, 16) == 0;
}

/* Where `qp` is in a group, or else the place after the group's last member. */
TWILL_PRIVATE uint32_t twill_qp_table_find_attachment_(const struct twill_qp_table *table, const struct twill_qp *qp,
                                                       const uint8_t *gid)
{
    uint32_t index = twill_qp_table_find_group_(table, gid);
    while (twill_qp_table_is_member_(table, index, gid) && table->attachments_[index].qp != qp)
        index++;
    return index;
}

TWILL_PRIVATE bool twill_qp_table_is_group_(const uint8_t *gid)
{
    bool is_ipv4 = (twill_load_be32_(gid) | twill_load_be32_(gid + 4)) == 0 && twill_load_be32_(gid + 8) == 0xffff;
    return is_ipv4 ? gid[12] >> 4 == 0xe : gid[0] == 0xff;
}

TWILL_API enum twill_qp_error twill_qp_table_attach(struct twill_qp_table *table, struct twill_qp *qp,
                                                    const uint8_t gid[16])
{
    if (qp->service_ != TWILL_PACKET_UD)
        return TWILL_QP_ERR_OPERATION;
    if (!twill_qp_table_is_group_(gid))
        return TWILL_QP_ERR_ROUTE;
    if (twill_qp_table_find(table, qp->number_) != qp)
        return TWILL_QP_ERR_NOT_FOUND;
    uint32_t index = twill_qp_table_find_attachment_(table, qp, gid);
    if (twill_qp_table_is_member_(table, index, gid))
        return TWILL_QP_ERR_EXISTS;
    if (table->attachment_count_ == table->max_attachments_)
        return TWILL_QP_ERR_FULL;
    struct twill_qp_attachment_ *attachment = &table->attachments_[index];
    __builtin_memmove(attachment + 1, attachment, (table->attachment_count_++ - index) * sizeof *attachment);
    attachment->qp = qp;
    __builtin_memcpy(attachment->gid, gid, 16);
    qp->group_count_++;
    return TWILL_QP_OK;
}

TWILL_API enum twill_qp_error twill_qp_table_detach(struct twill_qp_table *table, struct twill_qp *qp,
                                                    const uint8_t gid[16])
{
    uint32_t index = twill_qp_table_find_attachment_(table, qp, gid);
    if (!twill_qp_table_is_member_(table, index, gid))
        return TWILL_QP_ERR_NOT_FOUND;
    twill_qp_table_drop_attachment_(table, index);
    return TWILL_QP_OK;
}

TWILL_API struct twill_qp *twill_qp_table_next_receiver(struct twill_qp_table *table, const struct twill_packet *packet,
                                                        uint32_t *cursor)
{
    bool first_call = *cursor == 0;
    if (packet->transport.dest_qp != TWILL_QP_MULTICAST) {
        struct twill_qp *qp = first_call ? twill_qp_table_find(table, packet->transport.dest_qp) : NULL;
        table->counters.unknown_qp += first_call && !qp;
        *cursor = 1;
        return qp;
    }
    uint32_t index = first_call ? twill_qp_table_find_group_(table, packet->route.destination_gid) : *cursor;
    *cursor = index + 1;
    if (twill_qp_table_is_member_(table, index, packet->route.destination_gid))
        return table->attachments_[index].qp;
    table->counters.unknown_group += first_call;
    return NULL;
}

TWILL_API size_t twill_qp_table_on_frame(struct twill_qp_table *table, uint64_t now_ns, const void *frame, size_t bytes,
                                         enum twill_packet_link link)
{
    struct twill_packet packet;
    enum twill_packet_error error = twill_packet_parse(&packet, frame, bytes, link);
    if (error && (error != TWILL_PACKET_ERR_OPCODE || packet.transport.opcode & TWILL_PACKET_SERVICE_MASK)) {
        table->counters.not_rdma += error == TWILL_PACKET_ERR_NOT_RDMA;
        table->counters.malformed += error != TWILL_PACKET_ERR_NOT_RDMA;
        return 0;
    }
    size_t receivers = 0;
    uint32_t cursor = 0;
    for (struct twill_qp *qp; (qp = twill_qp_table_next_receiver(table, &packet, &cursor)) != NULL; receivers++)
        twill_qp_on_packet(qp, now_ns, &packet);
    return receivers;
}

#endif
