#include <assert.h>
#include <stdio.h>
#include <twill/queue/cq.h>

static uint64_t memory[TWILL_CQ_BYTES(4, 8) / 8];
static struct twill_cq_producer producer;
static struct twill_cq_consumer consumer;

/* The image: a queue of four with a done bit, whose producer has pushed 100 and 101. */
static void open_stored_queue(void)
{
    struct twill_cq_config config = {
        .capacity = 4, .element_bytes = 8, .owner_offset = 4, .owner_mask = 1, .first_owner = TWILL_CQ_DONE_BIT};
    FILE *file = fopen("images/cq_done_bit.bin", "rb");
    assert(file && fread(memory, 1, sizeof memory, file) == 512 && fclose(file) == 0);
    assert(twill_cq_size(config) == sizeof memory && !twill_cq_consumer_attach(&consumer, memory, 512, config));
    uint32_t entries[4][2];
    assert(twill_cq_pop_burst(&consumer, entries, 4) == 2 && entries[0][0] == 100 && entries[1][0] == 101);
    assert(memory[384 / 8] == 100); /* the bit is clear again */
}

int main(void)
{
    open_stored_queue();

    struct twill_cq_config config = twill_cq_config_e1000(8);
    unsigned char descriptor[16] = {0};
    assert(twill_cq_entries_size(config) == TWILL_CQ_ENTRIES_BYTES(8, 16) && !twill_cq_clear(memory, 128, config));
    assert(!twill_cq_producer_adopt(&producer, memory, 128, NULL, config));
    assert(!twill_cq_consumer_adopt(&consumer, memory, 128, NULL, config));
    assert(twill_cq_push(&producer, descriptor) && ((unsigned char *)memory)[12] == 1);
    assert(twill_cq_pop(&consumer, descriptor) && twill_cq_doorbell(&consumer) == 1);
}
