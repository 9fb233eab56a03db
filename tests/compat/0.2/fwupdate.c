#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <twill/rdma/fwupdate.h>

/* The image: the two records in flash after one update, to version 2 of 8 bytes. This is the next update. */
int main(void)
{
    uint8_t records[2][TWILL_FWUPDATE_RECORD_BYTES], banks[2][64] = {{0}}, mad[TWILL_MAD_BYTES];
    FILE *file = fopen("images/fwupdate_records.bin", "rb");
    assert(file && fread(records, 1, sizeof records, file) == 40 && fclose(file) == 0);
    struct twill_fwupdate_image running = twill_fwupdate_choose_image(records[0], records[1]);
    assert(running.bank == 1 && running.generation == 1 && running.bytes == 8 && running.version == 2);

    struct twill_fwupdate_device_config config = {
        .component_count = 1,
        .components = {{.identifier = TWILL_FWUPDATE_BOOT_IMAGE, .max_bytes = 64, .running = running}},
        .first_handle = 1};
    struct twill_fwupdate_device device;
    struct twill_fwupdate_sender sender;
    assert(!twill_fwupdate_device_init(&device, config));
    assert(!twill_fwupdate_sender_init(&sender, twill_fwupdate_sender_config_default("a newer code", 12)));
    while (twill_fwupdate_sender_next_mad(&sender, 0, mad)) {
        assert(twill_fwupdate_device_on_mad(&device, 0, mad, sizeof mad));
        for (struct twill_fwupdate_job job; twill_fwupdate_device_job(&device, &job);) {
            if (job.kind == TWILL_FWUPDATE_WRITE_IMAGE)
                memcpy(banks[job.bank] + job.offset, job.data, job.bytes);
            if (job.kind == TWILL_FWUPDATE_WRITE_RECORD)
                memcpy(records[job.bank], job.data, job.bytes);
            twill_fwupdate_device_job_done(&device, TWILL_FWUPDATE_OK, 3);
        }
        twill_fwupdate_device_answer(&device, mad);
        assert(twill_fwupdate_sender_on_mad(&sender, 0, mad, sizeof mad));
    }
    assert(sender.finished && !sender.error && sender.running_version == 2 && sender.sent_bytes == 12);
    assert(twill_fwupdate_sender_deadline_ns(&sender) == TWILL_NEVER_NS &&
           twill_fwupdate_device_wants_reset(&device, 0));
    running = twill_fwupdate_choose_image(records[0], records[1]);
    assert(running.bank == 0 && running.version == 3 && !memcmp(banks[0], "a newer code", 12));
    assert(*twill_fwupdate_strerror(TWILL_FWUPDATE_ERR_DIGEST));
}
