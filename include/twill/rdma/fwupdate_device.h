/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/fwupdate_device.h 0.2: the device's side of a firmware update, and the choice of a bank at boot.
 *
 * A part of fwupdate.h, which is the header to include. Needs: fwupdate_wire.h and mad.h.
 *
 * Each component has two banks of flash (A/B slots), and each bank has a record in an erase unit of its own. An update
 * never touches the bank that runs. It erases the other's record, then its image; writes and verifies the image; and
 * only then writes a record with a higher generation and a checksum. So wherever power fails, the newest sound record
 * belongs to a whole image.
 */
#ifndef TWILL_RDMA_FWUPDATE_DEVICE_H
#define TWILL_RDMA_FWUPDATE_DEVICE_H 200

#include "fwupdate_wire.h"
#if TWILL_RDMA_FWUPDATE_WIRE_H + 0 != 200
#error "twill: fwupdate_device.h 0.2 is mixed with a file of another release"
#endif

#define TWILL_FWUPDATE_MAX_COMPONENTS 4
#define TWILL_FWUPDATE_RECORD_BYTES 20

/* An image in flash. */
struct twill_fwupdate_image {
    uint8_t bank;        /* 0 or 1 */
    uint32_t generation; /* one more with each update; it wraps */
    uint32_t bytes, version;
};

struct twill_fwupdate_component {
    uint16_t identifier;                 /* TWILL_FWUPDATE_BOOT_IMAGE, for instance */
    uint32_t max_bytes;                  /* of a bank, without its record */
    struct twill_fwupdate_image running; /* from twill_fwupdate_choose_image */
};

struct twill_fwupdate_device_config {
    uint8_t component_count; /* 1 to 4 */
    struct twill_fwupdate_component components[TWILL_FWUPDATE_MAX_COMPONENTS];
    uint64_t key;             /* that each MAD must carry; 0: none */
    uint32_t first_handle;    /* 1 to 0xFFFFFF. Vary it between boots, so that a reset ends a sender's update */
    uint64_t lock_timeout_ns; /* a sender that is silent for so long loses its lock; 0: never */
    /* mstflint serves only the devices that it knows by these. */
    uint16_t device_id, hardware_id;
    char psid[16];
};

enum twill_fwupdate_job_kind {
    TWILL_FWUPDATE_ERASE_RECORD = 0,
    TWILL_FWUPDATE_ERASE_IMAGE = 1,  /* at least its first `bytes` */
    TWILL_FWUPDATE_WRITE_IMAGE = 2,  /* `bytes` of `data` at `offset`. Blocks come in order, once each */
    TWILL_FWUPDATE_VERIFY = 3,       /* check the `bytes` in flash: digest, signature, model. Report the version */
    TWILL_FWUPDATE_WRITE_RECORD = 4, /* `bytes` of `data`. This is the moment at which the new image counts */
    TWILL_FWUPDATE_PASS_ON = 5,      /* copy the verified image to the cables; fail it where there are none */
};

struct twill_fwupdate_job {
    enum twill_fwupdate_job_kind kind;
    uint8_t component, bank; /* an index into the config's; and never the running bank */
    uint32_t offset, bytes;
    const uint8_t *data; /* within the device's struct, until the job is done */
};

/* They wrap. */
struct twill_fwupdate_counters {
    uint32_t answered;     /* with success */
    uint32_t refused;      /* with another status */
    uint32_t malformed;    /* dropped: short, of another class or base version, or no request */
    uint32_t unauthorised; /* dropped: the wrong key */
};

/* Read `config` and `counters`; the rest is private. */
struct twill_fwupdate_device {
    struct twill_fwupdate_device_config config;
    struct twill_fwupdate_counters counters;

    uint64_t heard_ns_;
    uint32_t handle_, oldest_offer_, offers_; /* the lock's; and those that idle queries have offered since the last */
    uint32_t received_bytes_, block_bytes_;
    uint32_t bytes_[TWILL_FWUPDATE_MAX_COMPONENTS], versions_[TWILL_FWUPDATE_MAX_COMPONENTS]; /* of the new images */
    uint8_t verified_, committed_; /* a bit for each component */
    uint8_t state_, error_, component_, job_;
    bool has_job_, passed_on_;
    uint8_t block_[TWILL_FWUPDATE_BLOCK_BYTES];
};

/* For the boot loader: the image to run, from the two banks' records as they are read from flash. With no sound record
 * it is bank 0, as the factory left it, with 0 in the other fields. */
TWILL_API struct twill_fwupdate_image twill_fwupdate_choose_image(const uint8_t record_0[TWILL_FWUPDATE_RECORD_BYTES],
                                                                  const uint8_t record_1[TWILL_FWUPDATE_RECORD_BYTES]);

/* A refusal leaves a device without components, which refuses every update. */
TWILL_API enum twill_fwupdate_error twill_fwupdate_device_init(struct twill_fwupdate_device *device,
                                                               struct twill_fwupdate_device_config config);

/* Takes a MAD of any content. True: it has an answer. Then do the jobs, or start them; call
 * twill_fwupdate_device_answer on the same MAD; and send it back. A repeated request is answered as the first was, and
 * makes no job. O(1). */
TWILL_API bool twill_fwupdate_device_on_mad(struct twill_fwupdate_device *device, uint64_t now_ns, uint8_t *mad,
                                            size_t bytes);
/* Completes the answer with the state that the jobs have reached. mstflint does not wait for a VERIFY: finish that one
 * first if it is to be the sender. */
TWILL_API void twill_fwupdate_device_answer(const struct twill_fwupdate_device *device, uint8_t mad[TWILL_MAD_BYTES]);

/* The job that waits, if any: the same one until it is done. Meanwhile the sender is told to wait. */
TWILL_API bool twill_fwupdate_device_job(const struct twill_fwupdate_device *device, struct twill_fwupdate_job *job);
/* An error, which is one of the device's verdicts, ends the update. `version` counts only after VERIFY. */
TWILL_API void twill_fwupdate_device_job_done(struct twill_fwupdate_device *device, enum twill_fwupdate_error error,
                                              uint32_t version);

/* A new image is in place and its sender has gone: reset when it suits. Until then, that component takes no other. */
TWILL_API bool twill_fwupdate_device_wants_reset(const struct twill_fwupdate_device *device, uint64_t now_ns);

/* ---- Implementation ---- */

/* -- Records: "twfw", then generation, bytes and version, and the CRC-32 of those 16 bytes; all big-endian -- */

#define TWILL_FWUPDATE_MAGIC_ 0x74776677u
#define TWILL_FWUPDATE_HANDLES_ 0xffffffu /* they run from 1 to this, and round */

TWILL_PRIVATE uint32_t twill_fwupdate_record_crc_(const uint8_t *record)
{
    uint32_t crc = 0xffffffffu;
    for (unsigned bit = 0; bit < 128; bit++)
        crc = crc >> 1 ^ ((crc ^ (uint32_t)record[bit / 8] >> bit % 8) & 1 ? 0xedb88320u : 0);
    return ~crc;
}

TWILL_API struct twill_fwupdate_image twill_fwupdate_choose_image(const uint8_t record_0[TWILL_FWUPDATE_RECORD_BYTES],
                                                                  const uint8_t record_1[TWILL_FWUPDATE_RECORD_BYTES])
{
    struct twill_fwupdate_image chosen = {0, 0, 0, 0};
    bool found = false;
    for (uint8_t bank = 0; bank < 2; bank++) {
        const uint8_t *record = bank ? record_1 : record_0;
        struct twill_fwupdate_image image = {bank, twill_load_be32_(record + 4), twill_load_be32_(record + 8),
                                             twill_load_be32_(record + 12)};
        bool sound = twill_load_be32_(record) == TWILL_FWUPDATE_MAGIC_ &&
                     twill_load_be32_(record + 16) == twill_fwupdate_record_crc_(record);
        if (sound && (!found || (chosen.generation - image.generation) >> 31)) {
            chosen = image;
            found = true;
        }
    }
    return chosen;
}

/* -- Jobs -- */

TWILL_API enum twill_fwupdate_error twill_fwupdate_device_init(struct twill_fwupdate_device *device,
                                                               struct twill_fwupdate_device_config config)
{
    __builtin_memset(device, 0, sizeof *device);
    device->oldest_offer_ = 1;
    if (config.component_count < 1 || config.component_count > TWILL_FWUPDATE_MAX_COMPONENTS ||
        config.first_handle < 1 || config.first_handle > TWILL_FWUPDATE_HANDLES_)
        return TWILL_FWUPDATE_ERR_CONFIG;
    for (unsigned i = 0; i < config.component_count; i++)
        if (!config.components[i].max_bytes || config.components[i].running.bank > 1)
            return TWILL_FWUPDATE_ERR_CONFIG;
    device->config = config;
    device->oldest_offer_ = config.first_handle;
    return TWILL_FWUPDATE_OK;
}

TWILL_PRIVATE void twill_fwupdate_start_(struct twill_fwupdate_device *device, enum twill_fwupdate_state_ state,
                                         enum twill_fwupdate_job_kind job)
{
    device->state_ = (uint8_t)state;
    device->job_ = (uint8_t)job;
    device->has_job_ = true;
}

/* Starts on the record of the next verified component, or ends the activation. */
TWILL_PRIVATE void twill_fwupdate_commit_next_(struct twill_fwupdate_device *device)
{
    device->state_ = TWILL_FWUPDATE_LOCKED_;
    for (uint8_t i = 0; i < device->config.component_count; i++) {
        if (!((device->verified_ & ~device->committed_) >> i & 1))
            continue;
        uint8_t *record = device->block_;
        twill_store_be32_(record, TWILL_FWUPDATE_MAGIC_);
        twill_store_be32_(record + 4, device->config.components[i].running.generation + 1);
        twill_store_be32_(record + 8, device->bytes_[i]);
        twill_store_be32_(record + 12, device->versions_[i]);
        twill_store_be32_(record + 16, twill_fwupdate_record_crc_(record));
        device->component_ = i;
        twill_fwupdate_start_(device, TWILL_FWUPDATE_ACTIVATING_, TWILL_FWUPDATE_WRITE_RECORD);
        return;
    }
}

TWILL_API bool twill_fwupdate_device_job(const struct twill_fwupdate_device *device, struct twill_fwupdate_job *job)
{
    if (!device->has_job_)
        return false;
    __builtin_memset(job, 0, sizeof *job);
    job->kind = (enum twill_fwupdate_job_kind)device->job_;
    job->component = device->component_;
    job->bank = !device->config.components[job->component].running.bank;
    job->bytes = device->bytes_[job->component];
    if (job->kind == TWILL_FWUPDATE_WRITE_IMAGE) {
        job->offset = device->received_bytes_ - device->block_bytes_;
        job->bytes = device->block_bytes_;
    } else if (job->kind == TWILL_FWUPDATE_ERASE_RECORD || job->kind == TWILL_FWUPDATE_WRITE_RECORD) {
        job->bytes = TWILL_FWUPDATE_RECORD_BYTES;
    }
    if (job->kind == TWILL_FWUPDATE_WRITE_IMAGE || job->kind == TWILL_FWUPDATE_WRITE_RECORD)
        job->data = device->block_;
    return true;
}

TWILL_API void twill_fwupdate_device_job_done(struct twill_fwupdate_device *device, enum twill_fwupdate_error error,
                                              uint32_t version)
{
    if (!device->has_job_)
        return;
    uint8_t bit = (uint8_t)(1u << device->component_);
    device->has_job_ = false;
    if (error) {
        device->error_ = (uint8_t)((unsigned)error < 256 ? error : TWILL_FWUPDATE_ERR_GENERAL);
        device->verified_ &= device->committed_;
        device->state_ = TWILL_FWUPDATE_LOCKED_;
    } else if (device->job_ == TWILL_FWUPDATE_ERASE_RECORD) {
        twill_fwupdate_start_(device, TWILL_FWUPDATE_INITIALISING_, TWILL_FWUPDATE_ERASE_IMAGE);
    } else if (device->job_ == TWILL_FWUPDATE_WRITE_RECORD) {
        device->committed_ |= bit;
        twill_fwupdate_commit_next_(device);
    } else if (device->job_ == TWILL_FWUPDATE_VERIFY) {
        device->verified_ |= bit;
        device->versions_[device->component_] = version;
        device->state_ = TWILL_FWUPDATE_LOCKED_;
    } else {
        device->state_ = device->job_ == TWILL_FWUPDATE_PASS_ON ? TWILL_FWUPDATE_LOCKED_ : TWILL_FWUPDATE_DOWNLOADING_;
    }
}

/* -- The lock -- */

TWILL_PRIVATE bool twill_fwupdate_is_free_(const struct twill_fwupdate_device *device, uint64_t now_ns)
{
    uint64_t timeout_ns = device->config.lock_timeout_ns;
    return device->state_ == TWILL_FWUPDATE_IDLE_ ||
           (timeout_ns && !device->has_job_ && now_ns - device->heard_ns_ >= timeout_ns);
}

TWILL_API bool twill_fwupdate_device_wants_reset(const struct twill_fwupdate_device *device, uint64_t now_ns)
{
    return device->committed_ && twill_fwupdate_is_free_(device, now_ns);
}

TWILL_PRIVATE void twill_fwupdate_release_(struct twill_fwupdate_device *device)
{
    device->state_ = TWILL_FWUPDATE_IDLE_;
    device->verified_ = device->error_ = 0;
    device->passed_on_ = false;
}

TWILL_PRIVATE uint32_t twill_fwupdate_handle_after_(uint32_t handle, uint32_t steps)
{
    return handle + steps - (handle + steps > TWILL_FWUPDATE_HANDLES_ ? TWILL_FWUPDATE_HANDLES_ : 0);
}

/* Each idle query offers a new handle, so that two senders never hold the same. A lock spends all the offers, so that
 * a late copy of it cannot lock the device again. */
TWILL_PRIVATE uint32_t twill_fwupdate_offer_(struct twill_fwupdate_device *device)
{
    if (device->offers_ == 0xffff)
        device->oldest_offer_ = twill_fwupdate_handle_after_(device->oldest_offer_, 1);
    else
        device->offers_++;
    return twill_fwupdate_handle_after_(device->oldest_offer_, device->offers_ - 1);
}

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_lock_(struct twill_fwupdate_device *device, uint32_t handle)
{
    if (device->state_ != TWILL_FWUPDATE_IDLE_)
        return handle == device->handle_ ? TWILL_FWUPDATE_DONE_ : TWILL_FWUPDATE_NOT_NOW_;
    uint32_t place = handle - device->oldest_offer_ + (handle < device->oldest_offer_ ? TWILL_FWUPDATE_HANDLES_ : 0);
    if (!handle || place >= device->offers_)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    device->oldest_offer_ = twill_fwupdate_handle_after_(device->oldest_offer_, device->offers_);
    device->offers_ = 0;
    device->handle_ = handle;
    device->state_ = TWILL_FWUPDATE_LOCKED_;
    return TWILL_FWUPDATE_DONE_;
}

/* -- Instructions. A repeat finds the state that its first copy made, and succeeds without doing anything. -- */

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_update_(struct twill_fwupdate_device *device, uint32_t index,
                                                                 uint32_t bytes)
{
    if (index >= device->config.component_count || !bytes || bytes > device->config.components[index].max_bytes)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    bool repeats =
        device->verified_ >> index & 1 || (device->state_ != TWILL_FWUPDATE_LOCKED_ && index == device->component_);
    if (repeats || device->state_ != TWILL_FWUPDATE_LOCKED_)
        return repeats && bytes == device->bytes_[index] ? TWILL_FWUPDATE_DONE_ : TWILL_FWUPDATE_BAD_PARAMETER_;
    if (device->committed_ >> index & 1) /* the spare bank is the one that the next boot takes */
        device->error_ = TWILL_FWUPDATE_ERR_RESET_PENDING;
    if (device->error_) /* it stands until a cancel, so that a repeat cannot hide it */
        return TWILL_FWUPDATE_DONE_;
    device->component_ = (uint8_t)index;
    device->bytes_[index] = bytes;
    device->received_bytes_ = 0;
    twill_fwupdate_start_(device, TWILL_FWUPDATE_INITIALISING_, TWILL_FWUPDATE_ERASE_RECORD);
    return TWILL_FWUPDATE_DONE_;
}

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_verify_(struct twill_fwupdate_device *device, uint32_t index)
{
    if (index >= device->config.component_count)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    bool is_current = index == device->component_;
    if (device->error_ || device->verified_ >> index & 1 || (is_current && device->state_ == TWILL_FWUPDATE_VERIFYING_))
        return TWILL_FWUPDATE_DONE_;
    if (!is_current || device->state_ != TWILL_FWUPDATE_DOWNLOADING_ ||
        device->received_bytes_ != device->bytes_[index])
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    if (device->has_job_)
        return TWILL_FWUPDATE_NOT_NOW_;
    twill_fwupdate_start_(device, TWILL_FWUPDATE_VERIFYING_, TWILL_FWUPDATE_VERIFY);
    return TWILL_FWUPDATE_DONE_;
}

/* Activation, or passing on. Both are for what has been verified, whichever component the register names. */
TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_apply_(struct twill_fwupdate_device *device,
                                                                enum twill_fwupdate_state_ state)
{
    if (device->error_ || device->state_ == state)
        return TWILL_FWUPDATE_DONE_;
    if (device->state_ != TWILL_FWUPDATE_LOCKED_ || !device->verified_)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    if (state == TWILL_FWUPDATE_ACTIVATING_) {
        twill_fwupdate_commit_next_(device);
        return TWILL_FWUPDATE_DONE_;
    }
    for (uint8_t i = 0; i < device->config.component_count; i++) {
        if (device->verified_ >> i & 1 && device->config.components[i].identifier == TWILL_FWUPDATE_CABLE_IMAGE) {
            if (!device->passed_on_) {
                device->component_ = i;
                twill_fwupdate_start_(device, state, TWILL_FWUPDATE_PASS_ON);
            }
            device->passed_on_ = true;
            return TWILL_FWUPDATE_DONE_;
        }
    }
    return TWILL_FWUPDATE_BAD_PARAMETER_;
}

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_instruct_(struct twill_fwupdate_device *device,
                                                                   const uint8_t *mcc)
{
    uint32_t handle = (uint32_t)twill_mad_get_bits(mcc, TWILL_FWUPDATE_HANDLE_);
    uint32_t index = (uint32_t)twill_mad_get_bits(mcc, TWILL_FWUPDATE_COMPONENT_);
    uint8_t instruction = (uint8_t)twill_mad_get_bits(mcc, TWILL_FWUPDATE_INSTRUCTION_);
    if (instruction == TWILL_FWUPDATE_DO_LOCK_)
        return twill_fwupdate_lock_(device, handle);
    bool releases = instruction == TWILL_FWUPDATE_DO_RELEASE_ || instruction == TWILL_FWUPDATE_DO_FORCE_RELEASE_;
    if (device->state_ == TWILL_FWUPDATE_IDLE_)
        return releases ? TWILL_FWUPDATE_DONE_ : TWILL_FWUPDATE_BAD_PARAMETER_;
    if (handle != device->handle_ && instruction != TWILL_FWUPDATE_DO_FORCE_RELEASE_)
        return TWILL_FWUPDATE_BAD_PARAMETER_;

    switch (instruction) {
    case TWILL_FWUPDATE_DO_UPDATE_:
        return twill_fwupdate_update_(device, index, (uint32_t)twill_mad_get_bits(mcc, TWILL_FWUPDATE_IMAGE_BYTES_));
    case TWILL_FWUPDATE_DO_VERIFY_: return twill_fwupdate_verify_(device, index);
    case TWILL_FWUPDATE_DO_ACTIVATE_: return twill_fwupdate_apply_(device, TWILL_FWUPDATE_ACTIVATING_);
    case TWILL_FWUPDATE_DO_PASS_ON_: return twill_fwupdate_apply_(device, TWILL_FWUPDATE_PASSING_ON_);
    default: break;
    }
    if (!releases && instruction != TWILL_FWUPDATE_DO_CANCEL_)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    if (device->has_job_)
        return TWILL_FWUPDATE_NOT_NOW_;
    twill_fwupdate_release_(device);
    if (!releases)
        device->state_ = TWILL_FWUPDATE_LOCKED_;
    return TWILL_FWUPDATE_DONE_;
}

/* -- Registers -- */

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_mcc_(struct twill_fwupdate_device *device, uint64_t now_ns,
                                                              uint8_t *mcc, bool write)
{
    enum twill_fwupdate_status_ status = write ? twill_fwupdate_instruct_(device, mcc) : TWILL_FWUPDATE_DONE_;
    bool idle = device->state_ == TWILL_FWUPDATE_IDLE_;
    if (!status && !idle && twill_mad_get_bits(mcc, TWILL_FWUPDATE_HANDLE_) == device->handle_)
        device->heard_ns_ = now_ns;
    if (!write)
        twill_mad_set_bits(mcc, TWILL_FWUPDATE_HANDLE_, idle ? twill_fwupdate_offer_(device) : device->handle_);
    return status;
}

/* mstflint repeats transaction ids, so a block that came before is known by its offset. */
TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_mcda_(struct twill_fwupdate_device *device, uint64_t now_ns,
                                                               const uint8_t *mcda, size_t room_bytes)
{
    uint32_t offset = (uint32_t)twill_mad_get_bits(mcda, TWILL_FWUPDATE_OFFSET_);
    uint32_t bytes = (uint32_t)twill_mad_get_bits(mcda, TWILL_FWUPDATE_BYTES_), received = device->received_bytes_;
    if (device->state_ != TWILL_FWUPDATE_DOWNLOADING_ ||
        twill_mad_get_bits(mcda, TWILL_FWUPDATE_BLOCK_HANDLE_) != device->handle_ || !bytes || bytes > room_bytes ||
        bytes > TWILL_FWUPDATE_BLOCK_BYTES || offset > received)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    if (bytes > (offset < received ? received : device->bytes_[device->component_]) - offset)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    if (offset == received && device->has_job_)
        return TWILL_FWUPDATE_BUSY_;
    device->heard_ns_ = now_ns;
    if (offset == received) {
        __builtin_memcpy(device->block_, mcda + TWILL_FWUPDATE_MCDA_BYTES_, (size_t)bytes);
        device->block_bytes_ = bytes;
        device->received_bytes_ += bytes;
        twill_fwupdate_start_(device, TWILL_FWUPDATE_DOWNLOADING_, TWILL_FWUPDATE_WRITE_IMAGE);
    }
    return TWILL_FWUPDATE_DONE_;
}

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_mcqs_(const struct twill_fwupdate_device *device,
                                                               uint8_t *mcqs)
{
    const uint32_t in_use = 2, index = (uint32_t)twill_mad_get_bits(mcqs, TWILL_FWUPDATE_INDEX_);
    if (index >= device->config.component_count)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    __builtin_memset(mcqs + 4, 0, TWILL_FWUPDATE_MCQS_BYTES_ - 4);
    twill_mad_set_bits(mcqs, TWILL_FWUPDATE_IS_LAST_, index + 1 == device->config.component_count);
    twill_mad_set_bits(mcqs, TWILL_FWUPDATE_IDENTIFIER_, device->config.components[index].identifier);
    twill_mad_set_bits(mcqs, TWILL_FWUPDATE_PRESENCE_, in_use);
    return TWILL_FWUPDATE_DONE_;
}

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_mcqi_(const struct twill_fwupdate_device *device,
                                                               uint8_t *mcqi, size_t bytes)
{
    uint32_t index = (uint32_t)twill_mad_get_bits(mcqi, TWILL_FWUPDATE_INDEX_);
    uint64_t kind = twill_mad_get_bits(mcqi, TWILL_FWUPDATE_KIND_);
    if (index >= device->config.component_count || kind > 1)
        return TWILL_FWUPDATE_BAD_PARAMETER_;
    const struct twill_fwupdate_component *component = &device->config.components[index];
    bool pending = twill_mad_get_bits(mcqi, TWILL_FWUPDATE_OF_PENDING_) && device->committed_ >> index & 1;
    __builtin_memset(mcqi + 24, 0, bytes - 24);
    twill_mad_set_bits(mcqi, TWILL_FWUPDATE_INFO_BYTES_, TWILL_FWUPDATE_MCQI_BYTES_ - 24);
    if (kind == 1) {
        twill_mad_set_bits(mcqi, TWILL_FWUPDATE_VERSION_,
                           pending ? device->versions_[index] : component->running.version);
        return TWILL_FWUPDATE_DONE_;
    }
    twill_mad_set_bits(mcqi, TWILL_FWUPDATE_KINDS_, 3);
    twill_mad_set_bits(mcqi, TWILL_FWUPDATE_PRESENT_BYTES_, pending ? device->bytes_[index] : component->running.bytes);
    twill_mad_set_bits(mcqi, TWILL_FWUPDATE_MAX_BYTES_, component->max_bytes);
    twill_mad_set_bits(mcqi, TWILL_FWUPDATE_WORD_SHIFT_, 2);
    twill_mad_set_bits(mcqi, TWILL_FWUPDATE_MAX_WRITE_BYTES_, TWILL_FWUPDATE_BLOCK_BYTES);
    return TWILL_FWUPDATE_DONE_;
}

/* What mstflint reads before it starts: the device's names, the registers that it has, and a port's module, left empty.
 */
#define TWILL_FWUPDATE_MGIR_ 0x9020u
#define TWILL_FWUPDATE_MCAM_ 0x907fu
#define TWILL_FWUPDATE_PORT_MODULE_ 0x5012u

TWILL_PRIVATE void twill_fwupdate_describe_(const struct twill_fwupdate_device_config *config, uint16_t number,
                                            uint8_t *reg, size_t bytes)
{
    bool first_group = !reg[3];
    size_t selector_bytes = number == TWILL_FWUPDATE_MCAM_ ? 4 : 0;
    __builtin_memset(reg + selector_bytes, 0, bytes - selector_bytes);
    if (number == TWILL_FWUPDATE_MGIR_) {
        twill_store_be16_(reg + 2, config->device_id);
        twill_store_be16_(reg + 10, config->hardware_id);
        twill_mad_set_bits(reg, 264, 16, config->components[0].running.version >> 16); /* major 8 bits, minor 8 */
        twill_mad_set_bits(reg, 280, 8, config->components[0].running.version);
        __builtin_memcpy(reg + 48, config->psid, sizeof config->psid);
    } else if (number == TWILL_FWUPDATE_MCAM_ && first_group) {
        /* 128 bits, the lowest for register 0x9000. mstflint wants 0x9064 too, and does without it. */
        twill_mad_set_bits(reg + 8, 127 - 0x64, 5, 0x1f);
        twill_mad_set_bits(reg + 8, 127 - 0x20, 1, 1);
    }
}

/* The least that a register's request must hold; 0 for an unknown one. */
TWILL_PRIVATE size_t twill_fwupdate_register_bytes_(uint16_t number)
{
    switch (number) {
    case TWILL_FWUPDATE_MCQS_: return TWILL_FWUPDATE_MCQS_BYTES_;
    case TWILL_FWUPDATE_MCQI_: return TWILL_FWUPDATE_MCQI_BYTES_;
    case TWILL_FWUPDATE_MCC_: return TWILL_FWUPDATE_MCC_BYTES_;
    case TWILL_FWUPDATE_MCDA_: return TWILL_FWUPDATE_MCDA_BYTES_;
    case TWILL_FWUPDATE_MGIR_: return 64;
    case TWILL_FWUPDATE_MCAM_: return 24;
    case TWILL_FWUPDATE_PORT_MODULE_: return 4;
    default: return 0;
    }
}

TWILL_PRIVATE enum twill_fwupdate_status_ twill_fwupdate_access_(struct twill_fwupdate_device *device, uint64_t now_ns,
                                                                 uint8_t *mad)
{
    uint8_t *reg = mad + TWILL_FWUPDATE_REGISTER_AT_, method = mad[TWILL_FWUPDATE_METHOD_AT_];
    uint16_t number = twill_load_be16_(mad + TWILL_FWUPDATE_NUMBER_AT_);
    uint16_t words = (uint16_t)(twill_load_be16_(mad + TWILL_FWUPDATE_LENGTH_AT_) - TWILL_FWUPDATE_LENGTH_TYPE_ - 1);
    size_t bytes = (size_t)4 * words, needed_bytes = twill_fwupdate_register_bytes_(number);
    if (twill_load_be16_(mad + TWILL_FWUPDATE_OPERATION_AT_) != TWILL_FWUPDATE_OPERATION_ ||
        words > (TWILL_MAD_BYTES - TWILL_FWUPDATE_REGISTER_AT_) / 4)
        return TWILL_FWUPDATE_BAD_FRAME_;
    if (!needed_bytes)
        return TWILL_FWUPDATE_BAD_REGISTER_;
    bool may_write = number == TWILL_FWUPDATE_MCC_ || number == TWILL_FWUPDATE_MCDA_;
    if (method == TWILL_FWUPDATE_WRITE_ ? !may_write
                                        : method != TWILL_FWUPDATE_QUERY_ || number == TWILL_FWUPDATE_MCDA_)
        return TWILL_FWUPDATE_BAD_METHOD_;
    if (bytes < needed_bytes)
        return TWILL_FWUPDATE_BAD_PARAMETER_;

    if (twill_fwupdate_is_free_(device, now_ns))
        twill_fwupdate_release_(device);
    switch (number) {
    case TWILL_FWUPDATE_MCQS_: return twill_fwupdate_mcqs_(device, reg);
    case TWILL_FWUPDATE_MCQI_: return twill_fwupdate_mcqi_(device, reg, bytes);
    case TWILL_FWUPDATE_MCC_: return twill_fwupdate_mcc_(device, now_ns, reg, method == TWILL_FWUPDATE_WRITE_);
    case TWILL_FWUPDATE_MCDA_: return twill_fwupdate_mcda_(device, now_ns, reg, bytes - needed_bytes);
    default: twill_fwupdate_describe_(&device->config, number, reg, bytes); return TWILL_FWUPDATE_DONE_;
    }
}

/* Two plain attributes tell mstflint that registers may come in these MADs, and what the hardware is. */
TWILL_PRIVATE uint16_t twill_fwupdate_get_(const struct twill_fwupdate_device *device, uint8_t *mad,
                                           const struct twill_mad_header *header)
{
    const uint16_t general_info = 0x17, config_space = 0x50;
    const uint32_t one_word_at_0xf0014 = 0x0f010014;
    if (header->method != TWILL_MAD_GET || (header->attribute != general_info && header->attribute != config_space))
        return TWILL_MAD_STATUS_BAD_ATTRIBUTE;
    if (header->attribute == config_space && header->modifier != one_word_at_0xf0014)
        return TWILL_MAD_STATUS_BAD_VALUE;
    __builtin_memset(mad + 32, 0, TWILL_MAD_BYTES - 32);
    if (header->attribute == config_space)
        twill_store_be32_(mad + 32, device->config.hardware_id);
    else
        twill_store_be32_(mad + 160, (uint32_t)1 << 20);
    return TWILL_MAD_STATUS_OK;
}

TWILL_API bool twill_fwupdate_device_on_mad(struct twill_fwupdate_device *device, uint64_t now_ns, uint8_t *mad,
                                            size_t bytes)
{
    struct twill_mad_header header;
    if (twill_mad_parse(&header, mad, bytes) || header.management_class != TWILL_FWUPDATE_CLASS ||
        !twill_mad_is_request(header.method)) {
        device->counters.malformed++;
        return false;
    }
    if (device->config.key && device->config.key != twill_mad_get_bits(mad + TWILL_FWUPDATE_KEY_AT_, 0, 64)) {
        device->counters.unauthorised++;
        return false;
    }
    uint16_t status = TWILL_MAD_STATUS_OK;
    enum twill_fwupdate_status_ register_status = TWILL_FWUPDATE_DONE_;
    if (header.class_version != 1) {
        status = TWILL_MAD_STATUS_BAD_VERSION;
    } else if (header.method != TWILL_MAD_GET && header.method != TWILL_MAD_SET) {
        status = TWILL_MAD_STATUS_BAD_METHOD;
    } else if (header.attribute == TWILL_FWUPDATE_ACCESS_REGISTER_ && header.method == TWILL_MAD_SET) {
        register_status = twill_fwupdate_access_(device, now_ns, mad);
        mad[TWILL_FWUPDATE_STATUS_AT_] = (uint8_t)register_status;
        mad[TWILL_FWUPDATE_METHOD_AT_] |= 0x80;
    } else {
        status = twill_fwupdate_get_(device, mad, &header);
    }
    ++*(status || register_status ? &device->counters.refused : &device->counters.answered);
    twill_mad_answer(mad, status);
    return true;
}

TWILL_API void twill_fwupdate_device_answer(const struct twill_fwupdate_device *device, uint8_t mad[TWILL_MAD_BYTES])
{
    if (twill_load_be16_(mad + 4) || twill_load_be16_(mad + 16) != TWILL_FWUPDATE_ACCESS_REGISTER_ ||
        twill_load_be16_(mad + TWILL_FWUPDATE_NUMBER_AT_) != TWILL_FWUPDATE_MCC_)
        return;
    uint8_t *mcc = mad + TWILL_FWUPDATE_REGISTER_AT_, state = device->state_;
    uint64_t instruction = twill_mad_get_bits(mcc, TWILL_FWUPDATE_INSTRUCTION_);
    /* mstflint must see these two begin, however fast they end. */
    if (mad[TWILL_FWUPDATE_METHOD_AT_] == (0x80 | TWILL_FWUPDATE_WRITE_) && !mad[TWILL_FWUPDATE_STATUS_AT_] &&
        !device->error_) {
        if (instruction == TWILL_FWUPDATE_DO_ACTIVATE_)
            state = TWILL_FWUPDATE_ACTIVATING_;
        else if (instruction == TWILL_FWUPDATE_DO_PASS_ON_)
            state = TWILL_FWUPDATE_PASSING_ON_;
    }
    twill_store_be32_(mcc + 12, 0);
    twill_mad_set_bits(mcc, TWILL_FWUPDATE_ERROR_, device->error_);
    twill_mad_set_bits(mcc, TWILL_FWUPDATE_STATE_, state);
}

#endif
