#include <assert.h>
#include <stdio.h>
#include <twill/queue/broadcast.h>

TWILL_BROADCAST_DEFINE(prices, uint64_t)

static uint64_t memory[TWILL_BROADCAST_BYTES(4, 8) / 8];
static struct twill_broadcast_writer writer;
static struct twill_broadcast_reader reader;

/* The image: a ring of four into which 100 to 105 were written. */
static void open_stored_ring(void)
{
    FILE *file = fopen("images/broadcast.bin", "rb");
    assert(file && fread(memory, 1, sizeof memory, file) == 384 && fclose(file) == 0);
    assert(!prices_reader_attach(&reader, memory, sizeof memory) && twill_broadcast_position(&reader) == 6);
    uint64_t price, lost;
    assert(twill_broadcast_rewind(&reader, 2) == 2 && prices_pop(&reader, &price, &lost) && price == 104 && !lost);
    assert(prices_latest(&reader, &price) && price == 105 && !prices_writer_attach(&writer, memory, sizeof memory));
    price = 106;
    assert(prices_push(&writer, &price) && twill_broadcast_count(&reader) == 1);
}

int main(void)
{
    open_stored_ring();

    struct twill_broadcast_config config = {.capacity = 4, .element_bytes = 8};
    assert(twill_broadcast_size(config) == sizeof memory && !twill_broadcast_init(memory, sizeof memory, config));
    assert(twill_broadcast_reader_attach(&reader, memory, sizeof memory, 4) == TWILL_BROADCAST_ERR_SIZE);
    assert(*twill_broadcast_strerror(twill_broadcast_reader_error(&reader)));
    assert(!twill_broadcast_reader_attach(&reader, memory, sizeof memory, 8));
    assert(!twill_broadcast_writer_attach(&writer, memory, sizeof memory, 8));
    uint64_t value, lost;
    assert(!twill_broadcast_latest(&reader, &value));
    for (value = 0; value < 7; value++)
        assert(twill_broadcast_push(&writer, &value));
    assert(twill_broadcast_count(&reader) == 7 && twill_broadcast_pop(&reader, &value, &lost));
    assert(value == 3 && lost == 3 && twill_broadcast_latest(&reader, &value) && value == 6);
}
