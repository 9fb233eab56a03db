/* Moves fresh one-to-one queues to a chosen position, as if that many elements had gone through. Tests start them
 * just below 2^32, which is also just below the 16-bit and 24-bit wraps of the device formats. */
#ifndef TESTS_QUEUE_BELOW_WRAP_H
#define TESTS_QUEUE_BELOW_WRAP_H

#include <twill/queue/cq.h>
#include <twill/queue/spsc.h>
#include <twill/queue/wq.h>

/* Between init and attach. */
static inline void spsc_start_at(void *memory, uint32_t position)
{
    struct twill_spsc_shared_ *shared = (struct twill_spsc_shared_ *)memory;
    shared->producer.position = shared->producer.lap_start = position;
    shared->producer.wake_at += position;
    shared->consumer = shared->producer;
}

/* After both ends have attached. */
static inline void cq_start_at(struct twill_cq_producer *producer, struct twill_cq_consumer *consumer,
                               uint32_t position)
{
    producer->end_.position = producer->end_.lap_start = position;
    consumer->end_.position = consumer->end_.lap_start = position;
    producer->limit_ += position;
    producer->solicited_end_ = producer->armed_position_ = position;
    if (consumer->end_.record)
        *consumer->end_.record = twill_cq_record_order_(&consumer->end_, twill_cq_doorbell(consumer));
}

static inline void wq_start_at(struct twill_wq_producer *producer, struct twill_wq_consumer *consumer,
                               uint32_t position)
{
    producer->retired_.position = producer->published_.position = producer->tail_.position = position;
    consumer->head_.position = position;
    uint32_t word = twill_wq_memory_order_(&producer->end_, twill_wq_tail(producer));
    if (producer->end_.record)
        *producer->end_.record = word;
    if (producer->end_.event_index)
        *producer->end_.event_index = word;
}

#endif
