/* Each _BYTES macro equals its _size function. */
#include <twill/queue/cq.h>
#include <twill/queue/mpmc.h>
#include <twill/queue/mpmc_seq.h>
#include <twill/queue/records.h>
#include <twill/queue/spsc.h>
#include <twill/queue/wq.h>

#include "../support/check.h"

Test(sizes, rings)
{
    for (uint32_t bytes = 1; bytes < 140; bytes++) {
        for (uint32_t capacity = 1; capacity < 140; capacity++) {
            struct twill_spsc_config spsc = {.capacity = capacity, .element_bytes = bytes};
            CHECK_EQ(TWILL_SPSC_BYTES(capacity, bytes), twill_spsc_size(spsc));
        }
        for (uint32_t capacity = 2; capacity <= 1u << 24; capacity *= 2) {
            struct twill_mpmc_seq_config seq = {.capacity = capacity, .element_bytes = bytes};
            struct twill_mpmc_config mpmc = {.capacity = capacity, .element_bytes = bytes, .producers = capacity - 1};
            CHECK_EQ(TWILL_MPMC_SEQ_BYTES(capacity, bytes), twill_mpmc_seq_size(seq));
            if (capacity <= TWILL_MPMC_MAX_CAPACITY)
                CHECK_EQ(TWILL_MPMC_BYTES(capacity, bytes, capacity - 1), twill_mpmc_size(mpmc));
        }
    }
    for (uint32_t bytes = 128; bytes <= TWILL_RECORDS_MAX_CAPACITY_BYTES; bytes *= 2)
        CHECK_EQ(TWILL_RECORDS_BYTES(bytes),
                 twill_records_size((struct twill_records_config){.capacity_bytes = bytes}));
}

static void check_cq(struct twill_cq_config config, uint32_t slot_count, uint32_t entry_bytes)
{
    CHECK_EQ(TWILL_CQ_BYTES(slot_count, entry_bytes), twill_cq_size(config));
    CHECK_EQ(TWILL_CQ_ENTRIES_BYTES(slot_count, entry_bytes), twill_cq_entries_size(config));
}

static void check_wq(struct twill_wq_config config, uint32_t slot_count, uint32_t block_bytes)
{
    CHECK_EQ(TWILL_WQ_BYTES(slot_count, block_bytes), twill_wq_size(config));
    CHECK_EQ(TWILL_WQ_BLOCKS_BYTES(slot_count, block_bytes), twill_wq_blocks_size(config));
}

Test(sizes, device_queues_by_the_first_argument_of_each_preset)
{
    for (uint32_t count = 2; count <= 65536; count++) {
        check_cq(twill_cq_config_verbs(count), count, sizeof(struct twill_cq_entry));
        check_cq(twill_cq_config_nvme(count), count, 16);
        check_wq(twill_wq_config_nvme(count), count, 64);
    }
    for (uint32_t count = 1; count <= 32768; count *= 2) {
        check_cq(twill_cq_config_mlx5(count, 128), count, 128);
        check_wq(twill_wq_config_mlx5_send(count, 64), count, 64);
        check_wq(twill_wq_config_mlx5_receive(count, 16), count, 16);
    }
}
