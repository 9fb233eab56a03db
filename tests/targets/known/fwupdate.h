#include <twill/rdma/fwupdate.h>

#include "../known.h"

static int known_fwupdate(void *scratch)
{
    struct known_fwupdate_state {
        struct twill_fwupdate_device device;
        struct twill_fwupdate_sender sender;
        uint8_t image[255], mad[TWILL_MAD_BYTES], records[2][TWILL_FWUPDATE_RECORD_BYTES];
    } *s = (struct known_fwupdate_state *)scratch;
    struct twill_fwupdate_device_config config = {.component_count = 1, .first_handle = 0xfedcba};
    struct twill_fwupdate_job job;
    uint32_t digest = KNOWN_DIGEST_START;
    __builtin_memset(s, 0x5a, sizeof *s);
    config.components[0].identifier = TWILL_FWUPDATE_BOOT_IMAGE;
    config.components[0].max_bytes = 100000;
    config.components[0].running.generation = 1;

    KNOWN(!twill_fwupdate_device_init(&s->device, config));
    KNOWN(!twill_fwupdate_sender_init(&s->sender, twill_fwupdate_sender_config_default(s->image, sizeof s->image)));
    while (twill_fwupdate_sender_next_mad(&s->sender, 0, s->mad)) {
        KNOWN(twill_fwupdate_device_on_mad(&s->device, 0, s->mad, TWILL_MAD_BYTES));
        for (; twill_fwupdate_device_job(&s->device, &job);
             twill_fwupdate_device_job_done(&s->device, TWILL_FWUPDATE_OK, 5)) {
            if (job.kind == TWILL_FWUPDATE_WRITE_IMAGE)
                digest = known_digest_bytes(digest, job.data, (size_t)job.bytes);
            if (job.kind == TWILL_FWUPDATE_WRITE_RECORD)
                __builtin_memcpy(s->records[job.bank], job.data, (size_t)job.bytes);
        }
        twill_fwupdate_device_answer(&s->device, s->mad);
        KNOWN(twill_fwupdate_sender_on_mad(&s->sender, 0, s->mad, TWILL_MAD_BYTES));
    }
    KNOWN(s->sender.finished && !s->sender.error && digest == known_digest_bytes(KNOWN_DIGEST_START, s->image, 255));
    KNOWN(!__builtin_memcmp(s->records[1], "twfw\0\0\0\2\0\0\0\xff\0\0\0\5\x5d\xd1\xc4\xbb", 20));
    KNOWN(twill_fwupdate_choose_image(s->records[0], s->records[1]).bank == 1);
    return 0;
}
