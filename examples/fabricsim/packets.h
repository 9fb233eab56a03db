/* Packets, their pool and their queues. A packet is one cache line, and more only where it carries telemetry. */
#ifndef FABRICSIM_PACKETS_H
#define FABRICSIM_PACKETS_H

#include <twill/cc/hpcc.h>

enum packet_kind {
    PACKET_DATA,
    PACKET_CONTRIBUTION, /* of a reduction in the switches, on its way up */
    PACKET_RESULT,
    /* The rest are control packets: they go ahead of data, and outside flow control. */
    PACKET_TRIMMED,
    PACKET_ACK,
    PACKET_NACK,
    PACKET_PAUSE
};

#define NO_LINK UINT32_MAX
#define CACHE_LINE_BYTES 64

struct packet {
    struct packet *next;
    uint32_t flow; /* or the job of a reduction */
    uint32_t source, destination, entropy;
    uint32_t psn;
    uint32_t bytes;   /* on the wire */
    uint32_t ingress; /* the port whose buffer holds it, or NO_LINK */
    uint8_t kind, attempt, switches;
    uint8_t lane, ingress_lane;
    uint8_t base_lane; /* of its service level */
    bool marked, wants_ack;
    bool pxn;
    bool queues_as_data; /* an ACK that is no control packet */
    uint16_t next_port;  /* at the node that it is flying to, if that is known yet */
    union {
        struct {
            uint64_t bitmap;
            uint32_t bitmap_psn, next_psn;
        } ack;
        bool trimmed_at_last_hop;
        struct {
            uint8_t named, paused; /* a bit for each lane */
        } pause;
        struct {
            uint64_t value;
            uint32_t tree; /* which of the job's trees, as a failure brings a new one */
        } reduction;
    };
    struct twill_hpcc_telemetry telemetry[];
};

struct packet_pool {
    struct packet *free, *blocks;
    size_t packet_bytes;
};

struct queue {
    struct packet *first, *last;
    struct packet **to_last; /* the pointer to the last packet */
    uint64_t bytes;
};

void packet_pool_init(struct packet_pool *pool, bool telemetry);
void packet_pool_grow(struct packet_pool *pool);
void packet_pool_free(struct packet_pool *pool);

static inline bool packet_is_control(const struct packet *packet)
{
    return packet->kind >= PACKET_TRIMMED && !packet->queues_as_data;
}

static inline bool packet_is_of_flow(const struct packet *packet)
{
    return packet->kind != PACKET_CONTRIBUTION && packet->kind != PACKET_RESULT && packet->kind != PACKET_PAUSE;
}

/* Its fields are not set. */
static inline struct packet *packet_new(struct packet_pool *pool)
{
    if (!pool->free)
        packet_pool_grow(pool);
    struct packet *packet = pool->free;
    pool->free = packet->next;
    return packet;
}

static inline void packet_free(struct packet_pool *pool, struct packet *packet)
{
    packet->next = pool->free;
    pool->free = packet;
}

static inline void queue_push(struct queue *queue, struct packet *packet)
{
    packet->next = NULL;
    queue->to_last = queue->first ? &queue->last->next : &queue->first;
    *queue->to_last = queue->last = packet;
    queue->bytes += packet->bytes;
}

static inline struct packet *queue_pop(struct queue *queue)
{
    struct packet *packet = queue->first;
    queue->first = packet->next;
    if (queue->to_last == &packet->next)
        queue->to_last = &queue->first;
    queue->bytes -= packet->bytes;
    return packet;
}

/* Puts a packet in the place of the last one, and returns that. */
static inline struct packet *queue_replace_last(struct queue *queue, struct packet *packet)
{
    struct packet *last = queue->last;
    packet->next = NULL;
    *queue->to_last = queue->last = packet;
    queue->bytes = queue->bytes + packet->bytes - last->bytes;
    return last;
}

#endif
