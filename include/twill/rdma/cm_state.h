/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/cm_state.h 0.2: the settings, reports and state of a connection manager. Part of cm.h.
 *
 * Below the types lies where it keeps things: the slots of its IDs, their indices and timers, and unsent messages.
 *
 * Needs: cm_message.h, mad.h, qp_state.h, qp_work.h, mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: as cm.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_CM_STATE_H
#define TWILL_RDMA_CM_STATE_H 200

#include "cm_message.h"
#include "qp_state.h"
#if TWILL_RDMA_CM_MESSAGE_H + 0 != 200 || TWILL_RDMA_QP_STATE_H + 0 != 200 || \
    (defined(TWILL_RDMA_CM_H) && TWILL_RDMA_CM_H + 0 != 200)
#error "twill: cm_state.h 0.2 is mixed with a file of another release"
#endif

#define TWILL_CM_MAX_CAPACITY 0x100000u

/* Start from twill_cm_config_default(). Timeouts are codes up to 31, for 4.096 us << code. */
struct twill_cm_config {
    uint32_t capacity;    /* listeners and connections: a power of two up to TWILL_CM_MAX_CAPACITY */
    uint32_t max_replies; /* unsent messages that belong to no ID, such as "no listener"; 1 to TWILL_CM_MAX_CAPACITY */
    uint64_t guid;        /* of this adapter */
    uint32_t first_id;    /* choose it at random, so that what was meant for an earlier run finds nothing */
    uint8_t prefix_bits;  /* every ID keeps this many top bits of `first_id`, by which you may route messages */

    uint16_t pkey;            /* the one partition that it serves */
    uint32_t max_mtu_bytes;   /* a request for more is refused */
    uint8_t response_timeout; /* for an answer, at both ends of the connections that start here */
    uint8_t retries;          /* likewise; up to 15 */
    uint8_t service_timeout;  /* the time that an MRA asks for, when the peer resends and you have not yet decided */
    uint8_t ack_delay;        /* the longest that a queue pair here takes to acknowledge */
    uint8_t longest_pause; /* after a peer's MRA, resend within this time, and spend no retry on it; 0 for no limit */
};

/* A service to offer. */
struct twill_cm_listener {
    uint64_t service_id;
    enum twill_qp_type type; /* of the queue pairs that may ask; 0 for any */
    uint8_t address[16];     /* for a service of RDMA-CM: the IP address, ::ffff:0.0.0.0 for all of IPv4, :: for all */
    bool ipv6_only;          /* :: leaves out IPv4 */
    uint32_t backlog;        /* requests that may wait for your decision; 0 for no limit */
    void *context;           /* yours; the IDs of its requests start with it */
};

/* A service to ask for. Start from twill_cm_request_default(). */
struct twill_cm_request {
    struct twill_packet_route route; /* of messages and data alike. Fill in the GIDs even for IB_LOCAL. */
    uint64_t service_id;
    struct twill_cm_ip ip;   /* only for a service of RDMA-CM */
    enum twill_qp_type type; /* UD asks only for the peer's queue pair (SIDR), and needs none of the next four */
    struct twill_cm_endpoint endpoint;
    uint32_t mtu_bytes; /* this, and the next two, hold for both queue pairs */
    uint8_t ack_timeout, retry_count;
    const void *private_data; /* up to 92 bytes, or 216 on UD; an IP header takes 36 of them */
    size_t private_bytes;
    void *context; /* yours */
};

/*  active:   REQ_SENT -> REP_RECEIVED -+               +-> DREQ_SENT -----+
 *                                      +-> ESTABLISHED +                  +-> TIME_WAIT -> ENDED
 *  passive:  REQ_RECEIVED -> REP_SENT -+               +-> DREQ_RECEIVED -+
 *
 * A refusal or a silent peer leads to ENDED, by way of TIME_WAIT once a REP has passed. On UD only the first state of
 * each line comes before ENDED. */
enum twill_cm_state {
    TWILL_CM_STATE_ENDED = 0, /* nothing more will happen, and the ID is left to be closed */
    TWILL_CM_STATE_LISTENING = 1,
    TWILL_CM_STATE_REQ_SENT = 2,
    TWILL_CM_STATE_REQ_RECEIVED = 3,
    TWILL_CM_STATE_REP_SENT = 4,
    TWILL_CM_STATE_REP_RECEIVED = 5,
    TWILL_CM_STATE_ESTABLISHED = 6,
    TWILL_CM_STATE_DREQ_SENT = 7,
    TWILL_CM_STATE_DREQ_RECEIVED = 8,
    TWILL_CM_STATE_TIME_WAIT = 9 /* late packets may still come, so the queue pair is not to be connected again */
};

enum twill_cm_event_kind {
    TWILL_CM_EVENT_NONE = 0,
    TWILL_CM_EVENT_REQUEST = 1,      /* `id` is new, and yours to close. Accept or reject it. */
    TWILL_CM_EVENT_RESPONSE = 2,     /* the peer accepted. Connect the queue pair and establish, or reject. */
    TWILL_CM_EVENT_ESTABLISHED = 3,  /* at the passive end: the RTU came */
    TWILL_CM_EVENT_RESOLVED = 4,     /* on UD: `message.endpoint` has the peer's queue pair and Q_Key */
    TWILL_CM_EVENT_REJECTED = 5,     /* `message.status` says why. Move the queue pair to Error. */
    TWILL_CM_EVENT_UNREACHABLE = 6,  /* a REQ, REP or SIDR_REQ ran out of retries. Likewise. */
    TWILL_CM_EVENT_DISCONNECTED = 7, /* by either end. Likewise, and then call twill_cm_disconnect() or close. */
    TWILL_CM_EVENT_TIME_WAIT_ENDED = 8
};

struct twill_cm_event {
    enum twill_cm_event_kind kind;
    uint32_t id;
    uint32_t listener; /* of a TWILL_CM_EVENT_REQUEST */
    void *context;
    /* That caused it; all zeros if a timer did. Its private data lies in the packet. For a REP that was refused as
     * stale, it is the REJ that went back. */
    struct twill_cm_message message;
};

/* What became of an arriving packet. */
enum twill_cm_verdict {
    TWILL_CM_PACKET_ACCEPTED = 0,
    TWILL_CM_PACKET_NOT_CM = 1,    /* not for QP 1, or a MAD of another class: perhaps for another agent of yours */
    TWILL_CM_PACKET_MALFORMED = 2, /* its length, version, method or kind, or a number that nothing can have */
    TWILL_CM_PACKET_BAD_CRC = 3,
    TWILL_CM_PACKET_WRONG_KEY = 4, /* P_Key or Q_Key */
    TWILL_CM_PACKET_UNKNOWN_ID = 5,
    TWILL_CM_PACKET_WRONG_PEER = 6, /* a known ID, but another address, sender's ID, queue pair or service */
    TWILL_CM_PACKET_WRONG_STATE = 7,
    TWILL_CM_PACKET_DUPLICATE = 8, /* answered again if need be */
    TWILL_CM_PACKET_REFUSED = 9,   /* with an answer: no listener, or an MTU, transport or path that will not do */
    TWILL_CM_PACKET_STALE = 10,    /* refused, and the connection that still had its queue pair is disconnected */
    TWILL_CM_PACKET_BUSY = 11      /* the backlog or the table is full; unanswered, so that the peer tries again */
};
/* The size of the array below, which leaves room for further verdicts. */
#define TWILL_CM_VERDICT_SLOTS 16

struct twill_cm_counters {
    uint64_t received[TWILL_CM_VERDICT_SLOTS]; /* by verdict */
    uint64_t sent;
    uint64_t resent;          /* after a timeout */
    uint64_t gave_up;         /* after the last retry */
    uint64_t replies_dropped; /* beyond `max_replies`; to the peer that is a lost packet */
};

/* A listener is found by its service, and a request by its sender's ID. Connections are found by the peer's QP. */
enum twill_cm_index_ {
    TWILL_CM_BY_NAME_ = 0,
    TWILL_CM_BY_QP_ = 1
};

struct twill_cm_letter_ {
    struct twill_packet_route route;
    uint8_t mad[TWILL_MAD_BYTES];
};

struct twill_cm_slot_ {
    uint64_t deadline_ns, wait_ns, transaction_id, service_id, peer_guid;
    void *context;
    uint32_t id, peer_id;
    uint32_t listener;       /* whose backlog it is in */
    uint32_t room;           /* in a listener's backlog */
    uint32_t request_digest; /* tells a duplicate from a new request of a peer that has restarted */
    uint32_t timer_at;       /* its place in the heap, from 1 */
    uint32_t bucket[2], next_in_bucket[2], next_free;
    struct twill_cm_endpoint own, peer;
    uint8_t state, type, mtu, ack_timeout, retry_count, retries, retries_left, last_kind;
    bool active, closed, free, due, ipv6_only, has_alternate;
    struct twill_cm_letter_ last; /* its route, and the message that it sent last; a listener's address is the source */

    uint32_t next_in_line; /* these two outlast an ID */
    bool in_line;
};

/* Slots name each other by number, from 1, so that 0 is none. */
struct twill_cm_queue_ {
    uint32_t first, last;
};

/* Only `counters` is public. */
struct twill_cm {
    struct twill_cm_counters counters;

    struct twill_cm_config config_;
    struct twill_cm_slot_ *slots_;
    struct twill_cm_letter_ *replies_; /* a ring */
    uint32_t *buckets_;                /* of both indices */
    uint32_t *timers_;                 /* a binary heap */
    struct twill_cm_queue_ free_, line_;
    uint32_t used_, timer_count_, due_count_, first_reply_, reply_count_;
};

/* ---- Implementation ---- */

/* -- IDs. The low bits of an ID's distance from `first_id` pick its slot, and the rest count the slot's uses. -- */

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_slot_at_(const struct twill_cm *cm, uint32_t number)
{
    return number ? &cm->slots_[number - 1] : NULL;
}

TWILL_PRIVATE uint32_t twill_cm_number_(const struct twill_cm *cm, uint32_t id)
{
    return ((id - cm->config_.first_id) & (cm->config_.capacity - 1)) + 1;
}

TWILL_PRIVATE uint32_t twill_cm_id_after_(const struct twill_cm *cm, uint32_t id, uint32_t distance)
{
    uint32_t moving = ~(uint32_t)0 >> cm->config_.prefix_bits;
    uint32_t next = (id & ~moving) | ((id + distance) & moving);
    return next ? next : cm->config_.capacity;
}

/* Closed IDs too, until their slot is used again. */
TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_find_(const struct twill_cm *cm, uint32_t id)
{
    uint32_t number = twill_cm_number_(cm, id);
    return number <= cm->used_ && cm->slots_[number - 1].id == id ? &cm->slots_[number - 1] : NULL;
}

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_find_open_(const struct twill_cm *cm, uint32_t id)
{
    struct twill_cm_slot_ *slot = twill_cm_find_(cm, id);
    return slot && !slot->closed ? slot : NULL;
}

/* -- Indices: hash tables with chains -- */

TWILL_PRIVATE uint32_t twill_cm_bucket_(const struct twill_cm *cm, enum twill_cm_index_ index, uint64_t key,
                                        uint32_t subkey)
{
    uint32_t hash = ((uint32_t)(key >> 32) * 0x9e3779b1u + (uint32_t)key) * 0x9e3779b1u + subkey;
    hash = (hash ^ hash >> 16) * 0x85ebca6bu;
    return ((hash ^ hash >> 15) & (cm->config_.capacity - 1)) * 2 + (uint32_t)index;
}

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_first_with_(const struct twill_cm *cm, enum twill_cm_index_ index,
                                                          uint64_t key, uint32_t subkey)
{
    return twill_cm_slot_at_(cm, cm->buckets_[twill_cm_bucket_(cm, index, key, subkey)]);
}

TWILL_PRIVATE void twill_cm_add_to_index_(struct twill_cm *cm, struct twill_cm_slot_ *slot, enum twill_cm_index_ index,
                                          uint64_t key, uint32_t subkey)
{
    uint32_t bucket = twill_cm_bucket_(cm, index, key, subkey);
    slot->bucket[index] = bucket + 1;
    slot->next_in_bucket[index] = cm->buckets_[bucket];
    cm->buckets_[bucket] = twill_cm_number_(cm, slot->id);
}

TWILL_PRIVATE void twill_cm_drop_from_index_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                             enum twill_cm_index_ index)
{
    if (!slot->bucket[index])
        return;
    uint32_t *link = &cm->buckets_[slot->bucket[index] - 1];
    while (&cm->slots_[*link - 1] != slot)
        link = &cm->slots_[*link - 1].next_in_bucket[index];
    *link = slot->next_in_bucket[index];
    slot->bucket[index] = 0;
}

/* -- Timers -- */

TWILL_PRIVATE uint64_t twill_cm_time_ns_(uint8_t code) { return (uint64_t)4096 << code; }

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_timer_at_(const struct twill_cm *cm, uint32_t at)
{
    return &cm->slots_[cm->timers_[at - 1] - 1];
}

TWILL_PRIVATE void twill_cm_put_timer_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint32_t at)
{
    cm->timers_[at - 1] = twill_cm_number_(cm, slot->id);
    slot->timer_at = at;
}

/* Moves the hole at `at` up or down to where `slot` belongs, and fills it. */
TWILL_PRIVATE void twill_cm_sift_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint32_t at)
{
    for (; at > 1 && twill_cm_timer_at_(cm, at / 2)->deadline_ns > slot->deadline_ns; at /= 2)
        twill_cm_put_timer_(cm, twill_cm_timer_at_(cm, at / 2), at);
    for (uint32_t child; (child = 2 * at) <= cm->timer_count_; at = child) {
        if (child < cm->timer_count_ &&
            twill_cm_timer_at_(cm, child + 1)->deadline_ns < twill_cm_timer_at_(cm, child)->deadline_ns)
            child++;
        if (twill_cm_timer_at_(cm, child)->deadline_ns >= slot->deadline_ns)
            break;
        twill_cm_put_timer_(cm, twill_cm_timer_at_(cm, child), at);
    }
    twill_cm_put_timer_(cm, slot, at);
}

TWILL_PRIVATE void twill_cm_start_timer_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint64_t deadline_ns)
{
    slot->deadline_ns = deadline_ns;
    twill_cm_sift_(cm, slot, slot->timer_at ? slot->timer_at : ++cm->timer_count_);
}

TWILL_PRIVATE void twill_cm_stop_timer_(struct twill_cm *cm, struct twill_cm_slot_ *slot)
{
    if (!slot->timer_at)
        return;
    struct twill_cm_slot_ *last = twill_cm_timer_at_(cm, cm->timer_count_--);
    if (last != slot)
        twill_cm_sift_(cm, last, slot->timer_at);
    slot->timer_at = 0;
}

/* -- Unsent messages. An ID holds its own, so it always finds room. All others share the ring, which goes first. -- */

TWILL_PRIVATE struct twill_cm_letter_ *twill_cm_new_reply_(struct twill_cm *cm)
{
    if (cm->reply_count_ == cm->config_.max_replies) {
        cm->counters.replies_dropped++;
        return NULL;
    }
    uint32_t at = cm->first_reply_ + cm->reply_count_++;
    return &cm->replies_[at < cm->config_.max_replies ? at : at - cm->config_.max_replies];
}

/* Clears the way for a slot's next message, so that an RTU, say, is not lost under a quick DREQ. */
TWILL_PRIVATE void twill_cm_move_unsent_(struct twill_cm *cm, struct twill_cm_slot_ *slot)
{
    if (!slot->due)
        return;
    struct twill_cm_letter_ *reply = twill_cm_new_reply_(cm);
    if (reply)
        *reply = slot->last;
    slot->due = false;
    cm->due_count_--;
}

TWILL_PRIVATE void twill_cm_send_last_(struct twill_cm *cm, struct twill_cm_slot_ *slot)
{
    cm->due_count_ += !slot->due;
    slot->due = true;
    if (slot->in_line)
        return;
    uint32_t number = twill_cm_number_(cm, slot->id);
    *(cm->line_.first ? &cm->slots_[cm->line_.last - 1].next_in_line : &cm->line_.first) = number;
    cm->line_.last = number;
    slot->next_in_line = 0;
    slot->in_line = true;
}

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_first_due_(struct twill_cm *cm)
{
    struct twill_cm_slot_ *slot;
    while ((slot = twill_cm_slot_at_(cm, cm->line_.first)) != NULL && !slot->due) {
        cm->line_.first = slot->next_in_line;
        slot->in_line = false;
    }
    return slot;
}

TWILL_PRIVATE const struct twill_cm_letter_ *twill_cm_first_letter_(struct twill_cm *cm)
{
    if (cm->reply_count_)
        return &cm->replies_[cm->first_reply_];
    return cm->due_count_ ? &twill_cm_first_due_(cm)->last : NULL;
}

TWILL_PRIVATE void twill_cm_letter_sent_(struct twill_cm *cm)
{
    cm->counters.sent++;
    if (cm->reply_count_) {
        cm->reply_count_--;
        cm->first_reply_ = cm->first_reply_ + 1 < cm->config_.max_replies ? cm->first_reply_ + 1 : 0;
        return;
    }
    twill_cm_first_due_(cm)->due = false;
    cm->due_count_--;
    twill_cm_first_due_(cm);
}

/* -- Slots. A closed ID is freed as soon as it awaits nothing. It goes on answering duplicates until its time ends or
 * its slot is needed, and the slot that has been free longest is taken first. So time-wait never fills the table. -- */

TWILL_PRIVATE void twill_cm_free_if_done_(struct twill_cm *cm, struct twill_cm_slot_ *slot)
{
    if (!slot->closed || slot->free || (slot->state != TWILL_CM_STATE_ENDED && slot->state != TWILL_CM_STATE_TIME_WAIT))
        return;
    uint32_t number = twill_cm_number_(cm, slot->id);
    *(cm->free_.first ? &cm->slots_[cm->free_.last - 1].next_free : &cm->free_.first) = number;
    cm->free_.last = number;
    slot->free = true;
}

TWILL_PRIVATE void twill_cm_forget_(struct twill_cm *cm, struct twill_cm_slot_ *slot)
{
    twill_cm_stop_timer_(cm, slot);
    twill_cm_drop_from_index_(cm, slot, TWILL_CM_BY_NAME_);
    twill_cm_drop_from_index_(cm, slot, TWILL_CM_BY_QP_);
}

TWILL_PRIVATE bool twill_cm_is_full_(const struct twill_cm *cm)
{
    return cm->used_ == cm->config_.capacity && !cm->free_.first;
}

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_new_slot_(struct twill_cm *cm)
{
    struct twill_cm_slot_ *slot;
    if (cm->used_ < cm->config_.capacity) {
        slot = &cm->slots_[cm->used_];
        __builtin_memset(slot, 0, sizeof *slot);
        slot->id = twill_cm_id_after_(cm, cm->config_.first_id, cm->used_++);
        return slot;
    }
    slot = twill_cm_slot_at_(cm, cm->free_.first);
    cm->free_.first = slot->next_free;
    twill_cm_move_unsent_(cm, slot);
    twill_cm_forget_(cm, slot);
    uint32_t id = twill_cm_id_after_(cm, slot->id, cm->config_.capacity);
    __builtin_memset(slot, 0, __builtin_offsetof(struct twill_cm_slot_, next_in_line));
    slot->id = id;
    return slot;
}

#endif
