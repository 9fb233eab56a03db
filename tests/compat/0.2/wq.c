#include <assert.h>
#include <twill/queue/wq.h>

int main(void)
{
    uint64_t addresses[4], taken[4];
    uint32_t tail = 0xffffffff, head = tail, flags = 0, granted;
    struct twill_wq_counted_memory ring = {
        .blocks = addresses, .blocks_bytes = sizeof addresses, .tail = &tail, .head = &head, .wakeup_flags = &flags};
    struct twill_wq_config config = twill_wq_config_xdp_addresses(4);
    struct twill_wq_producer producer;
    struct twill_wq_consumer consumer;
    assert(!twill_wq_producer_join(&producer, ring, config));
    ring.wakeup_flags = NULL;
    assert(!twill_wq_consumer_join(&consumer, ring, config));
    for (uint64_t address = 1; address <= 3; address++)
        assert(twill_wq_push(&producer, &address, 8, 0, TWILL_WQ_UNSIGNALLED));
    assert(!twill_wq_publish(&producer) && tail == 2 && twill_wq_pending_blocks(&producer) == 3);
    flags = 1;
    assert(twill_wq_needs_wakeup(&producer));

    assert(*(const uint64_t *)twill_wq_peek(&consumer, 4, &granted) == 1 && granted == 1);
    twill_wq_release(&consumer, granted);
    assert(twill_wq_pop_burst(&consumer, taken, 4) == 2 && taken[1] == 3 && head == 2);
    assert(twill_wq_pending_blocks(&producer) == 0 && twill_wq_size(config) == TWILL_WQ_BYTES(4, 8));

    assert(twill_wq_blocks_size(twill_wq_config_xdp_descriptors(4)) == TWILL_WQ_BLOCKS_BYTES(4, 16));
    assert(twill_wq_blocks_size(twill_wq_config_io_uring(4, 64)) == 256);
    assert(twill_wq_blocks_size(twill_wq_config_e1000(8)) == 128);
}
