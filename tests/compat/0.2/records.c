#include <assert.h>
#include <twill/queue/records.h>

int main(void)
{
    static uint64_t memory[TWILL_RECORDS_BYTES(128) / 8];
    struct twill_records_producer producer;
    struct twill_records_consumer consumer;
    assert(!twill_records_init(memory, sizeof memory, (struct twill_records_config){.capacity_bytes = 128}));
    assert(!twill_records_producer_attach(&producer, memory, sizeof memory));
    assert(!twill_records_consumer_attach(&consumer, memory, sizeof memory));
    assert(twill_records_used_bytes(&consumer) == 0 && twill_records_push(&producer, "abc", 3));
    assert(twill_records_used_bytes(&consumer) == 16 && twill_records_room_bytes(&producer) == 112);
}
