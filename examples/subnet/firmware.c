#include "firmware.h"

#include <string.h>

#include "common/cli.h"

/* FNV-1a, where a real device checks a signature. */
static const uint32_t empty_digest = 0x811c9dc5;
static uint32_t digest_byte(uint32_t digest, uint8_t byte) { return (digest ^ byte) * 0x01000193; }

uint32_t firmware_seal(uint8_t *image, size_t bytes)
{
    uint32_t digest = empty_digest;
    for (size_t i = 0; i < bytes; i++)
        digest = digest_byte(digest, image[i]);
    twill_mad_set_bits(image + bytes, 0, 32, digest);
    return digest;
}

void firmware_boot(struct firmware *firmware)
{
    struct twill_fwupdate_device_config config = {
        .component_count = 1,
        .components = {{TWILL_FWUPDATE_BOOT_IMAGE, FIRMWARE_MAX_BYTES,
                        twill_fwupdate_choose_image(firmware->records[0], firmware->records[1])}},
        .first_handle = firmware->boots++ % 256 << 16 | 1,
        .lock_timeout_ns = 5000000000,
        .psid = "twill",
    };
    enum twill_fwupdate_error error = twill_fwupdate_device_init(&firmware->device, config);
    if (error)
        cli_fail("%s", twill_fwupdate_strerror(error));
}

uint32_t firmware_version(const struct firmware *firmware)
{
    return firmware->device.config.components[0].running.version;
}

static void write_block(struct firmware *firmware, const struct twill_fwupdate_job *job)
{
    for (uint32_t i = 0; i < job->bytes; i++) {
        uint8_t byte = job->data[i] ^ firmware->spoils_next_write;
        firmware->spoils_next_write = false;
        if (firmware->image_bytes - (job->offset + i) > FIRMWARE_DIGEST_BYTES)
            firmware->digest = digest_byte(firmware->digest, byte);
        else
            firmware->stated_digest = firmware->stated_digest << 8 | byte;
    }
}

static enum twill_fwupdate_error do_job(struct firmware *firmware, const struct twill_fwupdate_job *job)
{
    switch (job->kind) {
    case TWILL_FWUPDATE_ERASE_RECORD: memset(firmware->records[job->bank], 0xff, job->bytes); break;
    case TWILL_FWUPDATE_ERASE_IMAGE:
        firmware->image_bytes = job->bytes;
        firmware->digest = empty_digest;
        firmware->stated_digest = 0;
        break;
    case TWILL_FWUPDATE_WRITE_IMAGE: write_block(firmware, job); break;
    case TWILL_FWUPDATE_VERIFY:
        return firmware->digest == firmware->stated_digest ? TWILL_FWUPDATE_OK : TWILL_FWUPDATE_ERR_DIGEST;
    case TWILL_FWUPDATE_WRITE_RECORD: memcpy(firmware->records[job->bank], job->data, job->bytes); break;
    case TWILL_FWUPDATE_PASS_ON: return TWILL_FWUPDATE_ERR_NOT_APPLICABLE;
    }
    return TWILL_FWUPDATE_OK;
}

bool firmware_receive(struct firmware *firmware, uint64_t now_ns, uint8_t *mad, size_t bytes)
{
    struct twill_fwupdate_device *device = &firmware->device;
    if (!twill_fwupdate_device_on_mad(device, now_ns, mad, bytes))
        return false;
    for (struct twill_fwupdate_job job; twill_fwupdate_device_job(device, &job);) {
        enum twill_fwupdate_error error = do_job(firmware, &job);
        twill_fwupdate_device_job_done(device, error, firmware->digest);
    }
    twill_fwupdate_device_answer(device, mad);
    if (twill_fwupdate_device_wants_reset(device, now_ns))
        firmware_boot(firmware);
    return true;
}
