/* stamped.h, the ring that the manual advises for latency, beside every one-to-one peer and the stamped textbook rings.
 */
// Needs: libdpdk-dev libck-dev libboost-dev libreaderwriterqueue-dev libatomic-queue-dev
#include "spsc_cases.h"
#include "stamped_twill.h"

STAMPED_TWILL(twill8, NULL, 8)
STAMPED_TWILL(twill64, NULL, 64)

static void add_contender(size_t bytes, const struct spsc_contender *queue)
{
    spsc_add_paced("lowest", bytes, queue, false);
    spsc_add("lowest", bytes, "roundtrip", (struct bench_entry){.peer = queue->name, .run = queue->roundtrip});
    spsc_add("lowest", bytes, "single", (struct bench_entry){.peer = queue->name, .run = queue->single});
}

BENCH_REGISTER
{
    for (size_t bytes = 8; bytes <= 64; bytes *= 8) {
        add_contender(bytes, bytes == 8 ? &twill8 : &twill64);
        add_contender(bytes, bytes == 8 ? &spsc_stamped8 : &spsc_stamped64);
        add_contender(bytes, bytes == 8 ? &spsc_stamped_padded8 : &spsc_stamped_padded64);
        for (size_t i = 0; spsc_peer(i, bytes); i++)
            add_contender(bytes, spsc_peer(i, bytes));
    }
}
