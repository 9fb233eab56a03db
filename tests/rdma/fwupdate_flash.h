/* A device with NOR flash, for the suite and the fuzzer: an erase sets bits, a write clears them, and power may fail
 * after any byte. An image is whole if its bytes sum to 0; its version is its first byte. */
#ifndef TESTS_RDMA_FWUPDATE_FLASH_H
#define TESTS_RDMA_FWUPDATE_FLASH_H

#include <string.h>
#include <twill/rdma/fwupdate.h>

enum {
    BANK_BYTES = 1024,
    FACTORY_BYTES = 200
};

struct board {
    struct twill_fwupdate_device device;
    struct bank {
        uint8_t record[TWILL_FWUPDATE_RECORD_BYTES], image[BANK_BYTES];
    } banks[2][2];  /* by component */
    long power;     /* the bytes that flash can still change; negative: no limit */
    bool takes_any; /* VERIFY checks nothing */
    unsigned jobs[6], boots;
};

static inline bool is_whole(const uint8_t *image, size_t bytes)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < bytes; i++)
        sum += image[i];
    return !sum;
}

static inline void make_image(uint8_t *image, size_t bytes, uint8_t version)
{
    image[bytes - 1] = 0;
    for (size_t i = 0; i + 1 < bytes; i++)
        image[bytes - 1] -= image[i] = (uint8_t)(version + i * i);
}

static inline struct twill_fwupdate_image board_choice(const struct board *board, int component)
{
    return twill_fwupdate_choose_image(board->banks[component][0].record, board->banks[component][1].record);
}

static inline bool board_can_boot(const struct board *board, int component)
{
    struct twill_fwupdate_image image = board_choice(board, component);
    const uint8_t *bytes = board->banks[component][image.bank].image;
    return bytes[0] == image.version && is_whole(bytes, image.bytes ? image.bytes : FACTORY_BYTES);
}

static inline struct twill_fwupdate_device_config board_config(struct board *board)
{
    return (struct twill_fwupdate_device_config){
        .component_count = 2,
        .components = {{1, BANK_BYTES, board_choice(board, 0)}, {0xc, BANK_BYTES, board_choice(board, 1)}},
        .first_handle = 0x123456 + 0x100 * board->boots++,
        .lock_timeout_ns = 60000000000,
        .device_id = 0xcf08,
        .hardware_id = 0x24d,
        .psid = "TWILL",
    };
}

static inline bool board_boot(struct board *board)
{
    board->power = -1;
    return !twill_fwupdate_device_init(&board->device, board_config(board));
}

static inline bool board_from_factory(struct board *board)
{
    memset(board, 0, sizeof *board);
    for (int component = 0; component < 2; component++)
        make_image(board->banks[component][0].image, FACTORY_BYTES, 0);
    return board_boot(board);
}

/* Does the job that waits. False if there is none, or the power has failed. */
static inline bool board_work(struct board *board)
{
    struct twill_fwupdate_job job;
    if (!board->power || !twill_fwupdate_device_job(&board->device, &job))
        return false;
    struct bank *bank = &board->banks[job.component][job.bank];
    bool of_record = job.kind == TWILL_FWUPDATE_ERASE_RECORD || job.kind == TWILL_FWUPDATE_WRITE_RECORD;
    uint8_t *flash = of_record ? bank->record : bank->image + job.offset;
    for (uint32_t i = 0; i < job.bytes && job.kind != TWILL_FWUPDATE_VERIFY && job.kind != TWILL_FWUPDATE_PASS_ON;
         i++) {
        flash[i] = job.data ? flash[i] & job.data[i] : 0xff;
        if (board->power > 0 && --board->power == 0)
            return false;
    }
    board->jobs[job.kind]++;
    bool bad = job.kind == TWILL_FWUPDATE_VERIFY && !board->takes_any && !is_whole(bank->image, job.bytes);
    twill_fwupdate_device_job_done(&board->device, bad ? TWILL_FWUPDATE_ERR_DIGEST : TWILL_FWUPDATE_OK, bank->image[0]);
    return true;
}

#endif
