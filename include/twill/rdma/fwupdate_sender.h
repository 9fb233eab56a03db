/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/fwupdate_sender.h 0.2: the sender's side of a firmware update, for one device.
 *
 * A part of fwupdate.h, which is the header to include. Needs: fwupdate_wire.h and mad.h.
 *
 * It has one request under way at a time (stop and wait). To update many devices at once, keep a sender for each.
 */
#ifndef TWILL_RDMA_FWUPDATE_SENDER_H
#define TWILL_RDMA_FWUPDATE_SENDER_H 200

#include "fwupdate_wire.h"
#if TWILL_RDMA_FWUPDATE_WIRE_H + 0 != 200
#error "twill: fwupdate_sender.h 0.2 is mixed with a file of another release"
#endif

struct twill_fwupdate_sender_config {
    uint16_t identifier; /* of the component */
    const void *image;   /* it must outlive the update. NULL, with 0 bytes: only read the version */
    uint32_t image_bytes;
    uint64_t key;
    uint32_t first_id;    /* of the transactions, which count up. The upper half of an id is left to the kernel */
    uint32_t tries;       /* for each request */
    uint64_t timeout_ns;  /* for each try */
    uint64_t poll_ns;     /* between questions to a device that is at work */
    uint64_t patience_ns; /* for each step of that work */
};

/* Read the fields without a final underscore; write none. */
struct twill_fwupdate_sender {
    struct twill_fwupdate_sender_config config;
    bool finished;
    /* The verdict, once finished. After any error one whole image boots: the old one, unless only the answers to the
     * activation were lost. Read the version after the device's reset to be sure. */
    enum twill_fwupdate_error error;
    uint32_t sent_bytes;      /* that the device has taken */
    uint32_t running_version; /* before the update */

    uint64_t due_ns_, step_start_ns_;
    uint32_t id_, tries_, handle_;
    uint16_t index_, block_bytes_;
    uint8_t step_;
    bool polls_; /* the step's instruction was taken, and its end is awaited */
};

/* The boot image; 20 tries of 200 ms; and, as Linux's mlxfw, a poll every 200 ms for 30 s. */
TWILL_API struct twill_fwupdate_sender_config twill_fwupdate_sender_config_default(const void *image, uint32_t bytes);
/* A refusal leaves a sender that has finished with that error. */
TWILL_API enum twill_fwupdate_error twill_fwupdate_sender_init(struct twill_fwupdate_sender *sender,
                                                               struct twill_fwupdate_sender_config config);

/* True: send this MAD to the device's QP 1. Call it after each answer, and at the deadline. */
TWILL_API bool twill_fwupdate_sender_next_mad(struct twill_fwupdate_sender *sender, uint64_t now_ns,
                                              uint8_t mad[TWILL_MAD_BYTES]);
/* Takes a MAD of any content. False if it is not the awaited answer, and then nothing changes. */
TWILL_API bool twill_fwupdate_sender_on_mad(struct twill_fwupdate_sender *sender, uint64_t now_ns, const uint8_t *mad,
                                            size_t bytes);
/* It may be in the past. TWILL_NEVER_NS once finished. */
TWILL_API uint64_t twill_fwupdate_sender_deadline_ns(const struct twill_fwupdate_sender *sender);

/* ---- Implementation ---- */

/* In order. After a failure under the lock, EXPLAIN asks for the device's verdict, and CANCEL leads on to RELEASE. */
enum twill_fwupdate_step_ {
    TWILL_FWUPDATE_STEP_FIND_,
    TWILL_FWUPDATE_STEP_VERSION_,
    TWILL_FWUPDATE_STEP_LIMITS_,
    TWILL_FWUPDATE_STEP_OFFER_,
    TWILL_FWUPDATE_STEP_LOCK_,
    TWILL_FWUPDATE_STEP_UPDATE_,
    TWILL_FWUPDATE_STEP_BLOCKS_,
    TWILL_FWUPDATE_STEP_VERIFY_,
    TWILL_FWUPDATE_STEP_ACTIVATE_,
    TWILL_FWUPDATE_STEP_RELEASE_,
    TWILL_FWUPDATE_STEP_EXPLAIN_,
    TWILL_FWUPDATE_STEP_CANCEL_,
};

/* A step's register; and for MCC its instruction (0: a query), the state that ends it, and the one to wait in. */
struct twill_fwupdate_plan_ {
    uint16_t number;
    uint8_t instruction, goal, working;
};

TWILL_PRIVATE struct twill_fwupdate_plan_ twill_fwupdate_plan_of_(const struct twill_fwupdate_sender *sender)
{
    static const struct twill_fwupdate_plan_ plans[] = {
        {TWILL_FWUPDATE_MCQS_, 0, 0, 0},
        {TWILL_FWUPDATE_MCQI_, 0, 0, 0},
        {TWILL_FWUPDATE_MCQI_, 0, 0, 0},
        {TWILL_FWUPDATE_MCC_, 0, 0, 0},
        {TWILL_FWUPDATE_MCC_, TWILL_FWUPDATE_DO_LOCK_, TWILL_FWUPDATE_LOCKED_, TWILL_FWUPDATE_LOCKED_},
        {TWILL_FWUPDATE_MCC_, TWILL_FWUPDATE_DO_UPDATE_, TWILL_FWUPDATE_DOWNLOADING_, TWILL_FWUPDATE_INITIALISING_},
        {TWILL_FWUPDATE_MCDA_, 0, 0, 0},
        {TWILL_FWUPDATE_MCC_, TWILL_FWUPDATE_DO_VERIFY_, TWILL_FWUPDATE_LOCKED_, TWILL_FWUPDATE_VERIFYING_},
        {TWILL_FWUPDATE_MCC_, TWILL_FWUPDATE_DO_ACTIVATE_, TWILL_FWUPDATE_LOCKED_, TWILL_FWUPDATE_ACTIVATING_},
        {TWILL_FWUPDATE_MCC_, TWILL_FWUPDATE_DO_RELEASE_, 0, 0},
        {TWILL_FWUPDATE_MCC_, 0, 0, 0},
        {TWILL_FWUPDATE_MCC_, TWILL_FWUPDATE_DO_CANCEL_, 0, 0},
    };
    return plans[sender->step_];
}

TWILL_API struct twill_fwupdate_sender_config twill_fwupdate_sender_config_default(const void *image, uint32_t bytes)
{
    struct twill_fwupdate_sender_config config = {
        TWILL_FWUPDATE_BOOT_IMAGE, image, bytes, 0, 1, 20, 200000000, 200000000, 30000000000ull,
    };
    return config;
}

TWILL_API enum twill_fwupdate_error twill_fwupdate_sender_init(struct twill_fwupdate_sender *sender,
                                                               struct twill_fwupdate_sender_config config)
{
    __builtin_memset(sender, 0, sizeof *sender);
    sender->config = config;
    sender->id_ = config.first_id;
    sender->step_start_ns_ = TWILL_NEVER_NS;
    sender->finished = !config.image != !config.image_bytes || !config.tries || !config.timeout_ns || !config.poll_ns;
    return sender->error = sender->finished ? TWILL_FWUPDATE_ERR_CONFIG : TWILL_FWUPDATE_OK;
}

TWILL_API uint64_t twill_fwupdate_sender_deadline_ns(const struct twill_fwupdate_sender *sender)
{
    return sender->finished ? TWILL_NEVER_NS : sender->due_ns_;
}

TWILL_PRIVATE uint32_t twill_fwupdate_next_block_bytes_(const struct twill_fwupdate_sender *sender)
{
    uint32_t left = sender->config.image_bytes - sender->sent_bytes;
    return left < sender->block_bytes_ ? left : sender->block_bytes_;
}

/* Fills the step's register, and gives its whole size. */
TWILL_PRIVATE unsigned twill_fwupdate_fill_(const struct twill_fwupdate_sender *sender,
                                            struct twill_fwupdate_plan_ plan, uint8_t *reg)
{
    if (plan.number == TWILL_FWUPDATE_MCDA_) {
        uint32_t bytes = twill_fwupdate_next_block_bytes_(sender);
        twill_mad_set_bits(reg, TWILL_FWUPDATE_BLOCK_HANDLE_, sender->handle_);
        twill_mad_set_bits(reg, TWILL_FWUPDATE_OFFSET_, sender->sent_bytes);
        twill_mad_set_bits(reg, TWILL_FWUPDATE_BYTES_, bytes);
        __builtin_memcpy(reg + TWILL_FWUPDATE_MCDA_BYTES_, (const uint8_t *)sender->config.image + sender->sent_bytes,
                         (size_t)bytes);
        return TWILL_FWUPDATE_MCDA_BYTES_ + TWILL_FWUPDATE_BLOCK_BYTES;
    }
    if (plan.number == TWILL_FWUPDATE_MCC_) {
        twill_mad_set_bits(reg, TWILL_FWUPDATE_INSTRUCTION_, plan.instruction);
        twill_mad_set_bits(reg, TWILL_FWUPDATE_HANDLE_, sender->handle_);
        if (sender->step_ > TWILL_FWUPDATE_STEP_LOCK_)
            twill_mad_set_bits(reg, TWILL_FWUPDATE_COMPONENT_, sender->index_);
        if (plan.instruction == TWILL_FWUPDATE_DO_UPDATE_)
            twill_mad_set_bits(reg, TWILL_FWUPDATE_IMAGE_BYTES_, sender->config.image_bytes);
        return 32;
    }
    twill_mad_set_bits(reg, TWILL_FWUPDATE_INDEX_, sender->index_);
    if (plan.number == TWILL_FWUPDATE_MCQS_)
        return TWILL_FWUPDATE_MCQS_BYTES_;
    twill_mad_set_bits(reg, TWILL_FWUPDATE_KIND_, sender->step_ == TWILL_FWUPDATE_STEP_VERSION_);
    twill_mad_set_bits(reg, TWILL_FWUPDATE_ASKED_BYTES_, 128);
    return 148;
}

TWILL_API bool twill_fwupdate_sender_next_mad(struct twill_fwupdate_sender *sender, uint64_t now_ns,
                                              uint8_t mad[TWILL_MAD_BYTES])
{
    if (sender->finished || now_ns < sender->due_ns_)
        return false;
    if (sender->tries_ == sender->config.tries) {
        sender->finished = true;
        if (sender->step_ < TWILL_FWUPDATE_STEP_RELEASE_)
            sender->error = TWILL_FWUPDATE_ERR_NO_ANSWER;
        return false;
    }
    sender->tries_++;
    sender->due_ns_ = now_ns + sender->config.timeout_ns;
    if (sender->step_start_ns_ == TWILL_NEVER_NS)
        sender->step_start_ns_ = now_ns;

    struct twill_mad_header header =
        twill_mad_request(TWILL_FWUPDATE_CLASS, TWILL_FWUPDATE_ACCESS_REGISTER_, sender->id_);
    struct twill_fwupdate_plan_ plan = twill_fwupdate_plan_of_(sender);
    header.method = TWILL_MAD_SET;
    plan.instruction = sender->polls_ ? 0 : plan.instruction;
    twill_mad_build(mad, &header);
    twill_mad_set_bits(mad + TWILL_FWUPDATE_KEY_AT_, 0, 64, sender->config.key);
    twill_store_be16_(mad + TWILL_FWUPDATE_OPERATION_AT_, TWILL_FWUPDATE_OPERATION_);
    twill_store_be16_(mad + TWILL_FWUPDATE_NUMBER_AT_, plan.number);
    bool writes = plan.instruction || plan.number == TWILL_FWUPDATE_MCDA_;
    mad[TWILL_FWUPDATE_METHOD_AT_] = writes ? TWILL_FWUPDATE_WRITE_ : TWILL_FWUPDATE_QUERY_;
    mad[TWILL_FWUPDATE_METHOD_AT_ + 1] = TWILL_FWUPDATE_CLASS;
    unsigned bytes = twill_fwupdate_fill_(sender, plan, mad + TWILL_FWUPDATE_REGISTER_AT_);
    twill_store_be16_(mad + TWILL_FWUPDATE_LENGTH_AT_, TWILL_FWUPDATE_LENGTH_TYPE_ + bytes / 4 + 1);
    return true;
}

TWILL_PRIVATE void twill_fwupdate_go_(struct twill_fwupdate_sender *sender, unsigned step)
{
    sender->step_ = (uint8_t)step;
    sender->polls_ = false;
    sender->step_start_ns_ = TWILL_NEVER_NS;
}

/* Takes the next step towards an unlocked device, or finishes if this sender has no lock. */
TWILL_PRIVATE void twill_fwupdate_back_out_(struct twill_fwupdate_sender *sender)
{
    if (sender->step_ <= TWILL_FWUPDATE_STEP_LOCK_ || sender->step_ == TWILL_FWUPDATE_STEP_RELEASE_)
        sender->finished = true;
    else if (sender->step_ == TWILL_FWUPDATE_STEP_BLOCKS_)
        twill_fwupdate_go_(sender, TWILL_FWUPDATE_STEP_EXPLAIN_);
    else if (sender->step_ == TWILL_FWUPDATE_STEP_CANCEL_)
        twill_fwupdate_go_(sender, TWILL_FWUPDATE_STEP_RELEASE_);
    else
        twill_fwupdate_go_(sender, TWILL_FWUPDATE_STEP_CANCEL_);
}

TWILL_PRIVATE void twill_fwupdate_fail_(struct twill_fwupdate_sender *sender, enum twill_fwupdate_error error)
{
    if (sender->step_ < TWILL_FWUPDATE_STEP_RELEASE_) /* from there on, the verdict is known */
        sender->error = error;
    twill_fwupdate_back_out_(sender);
}

TWILL_PRIVATE void twill_fwupdate_wait_(struct twill_fwupdate_sender *sender, uint64_t now_ns)
{
    if (now_ns - sender->step_start_ns_ > sender->config.patience_ns)
        twill_fwupdate_fail_(sender, TWILL_FWUPDATE_ERR_STUCK);
    else
        sender->due_ns_ = now_ns + sender->config.poll_ns;
}

/* Verdicts that this release has no name for count as general. */
TWILL_PRIVATE enum twill_fwupdate_error twill_fwupdate_verdict_(const uint8_t *mcc)
{
    uint64_t code = twill_mad_get_bits(mcc, TWILL_FWUPDATE_ERROR_);
    return code == 7 || code > 9 ? TWILL_FWUPDATE_ERR_GENERAL : (enum twill_fwupdate_error)code;
}

TWILL_PRIVATE void twill_fwupdate_on_component_(struct twill_fwupdate_sender *sender, const uint8_t *reg)
{
    if (sender->step_ == TWILL_FWUPDATE_STEP_FIND_) {
        if (twill_mad_get_bits(reg, TWILL_FWUPDATE_IDENTIFIER_) == sender->config.identifier)
            twill_fwupdate_go_(sender, TWILL_FWUPDATE_STEP_VERSION_);
        else if (twill_mad_get_bits(reg, TWILL_FWUPDATE_IS_LAST_) || ++sender->index_ == 256)
            twill_fwupdate_fail_(sender, TWILL_FWUPDATE_ERR_NO_COMPONENT);
    } else if (sender->step_ == TWILL_FWUPDATE_STEP_VERSION_) {
        sender->running_version = (uint32_t)twill_mad_get_bits(reg, TWILL_FWUPDATE_VERSION_);
        sender->finished = !sender->config.image;
        twill_fwupdate_go_(sender, TWILL_FWUPDATE_STEP_LIMITS_);
    } else {
        uint32_t most = (uint32_t)twill_mad_get_bits(reg, TWILL_FWUPDATE_MAX_WRITE_BYTES_);
        unsigned shift = (unsigned)twill_mad_get_bits(reg, TWILL_FWUPDATE_WORD_SHIFT_);
        most = most < TWILL_FWUPDATE_BLOCK_BYTES ? most : TWILL_FWUPDATE_BLOCK_BYTES;
        sender->block_bytes_ = (uint16_t)(most >> shift << shift);
        if (sender->config.image_bytes > twill_mad_get_bits(reg, TWILL_FWUPDATE_MAX_BYTES_))
            twill_fwupdate_fail_(sender, TWILL_FWUPDATE_ERR_TOO_LARGE);
        else if (!sender->block_bytes_)
            twill_fwupdate_fail_(sender, TWILL_FWUPDATE_ERR_REFUSED);
        else
            twill_fwupdate_go_(sender, TWILL_FWUPDATE_STEP_OFFER_);
    }
}

TWILL_PRIVATE void twill_fwupdate_on_control_(struct twill_fwupdate_sender *sender, uint64_t now_ns, const uint8_t *mcc)
{
    struct twill_fwupdate_plan_ plan = twill_fwupdate_plan_of_(sender);
    uint64_t state = twill_mad_get_bits(mcc, TWILL_FWUPDATE_STATE_);
    uint32_t handle = (uint32_t)twill_mad_get_bits(mcc, TWILL_FWUPDATE_HANDLE_);
    enum twill_fwupdate_error verdict =
        handle == sender->handle_ ? twill_fwupdate_verdict_(mcc) : TWILL_FWUPDATE_ERR_REFUSED;
    if (sender->step_ == TWILL_FWUPDATE_STEP_OFFER_) {
        sender->handle_ = handle;
        if (state == TWILL_FWUPDATE_IDLE_)
            twill_fwupdate_go_(sender, TWILL_FWUPDATE_STEP_LOCK_);
        else
            twill_fwupdate_fail_(sender, TWILL_FWUPDATE_ERR_LOCKED);
    } else if (sender->step_ >= TWILL_FWUPDATE_STEP_RELEASE_) {
        if (sender->step_ == TWILL_FWUPDATE_STEP_EXPLAIN_ && verdict)
            sender->error = verdict;
        twill_fwupdate_back_out_(sender);
    } else if (verdict || (state != plan.goal && state != plan.working)) {
        twill_fwupdate_fail_(sender, verdict ? verdict : TWILL_FWUPDATE_ERR_REFUSED);
    } else if (state == plan.goal) {
        twill_fwupdate_go_(sender, sender->step_ + 1u);
    } else if (sender->polls_) {
        twill_fwupdate_wait_(sender, now_ns);
    } else {
        sender->polls_ = true;
    }
}

TWILL_API bool twill_fwupdate_sender_on_mad(struct twill_fwupdate_sender *sender, uint64_t now_ns, const uint8_t *mad,
                                            size_t bytes)
{
    struct twill_mad_header header;
    uint16_t number = twill_fwupdate_plan_of_(sender).number;
    if (sender->finished || !sender->tries_ || twill_mad_parse(&header, mad, bytes) ||
        header.management_class != TWILL_FWUPDATE_CLASS || header.method != TWILL_MAD_GET_RESPONSE ||
        header.attribute != TWILL_FWUPDATE_ACCESS_REGISTER_ || (uint32_t)header.transaction_id != sender->id_ ||
        (!header.status && twill_load_be16_(mad + TWILL_FWUPDATE_NUMBER_AT_) != number))
        return false;
    sender->id_++;
    sender->tries_ = 0;
    sender->due_ns_ = now_ns;

    const uint8_t *reg = mad + TWILL_FWUPDATE_REGISTER_AT_;
    unsigned status = header.status == TWILL_MAD_STATUS_BUSY ? (unsigned)TWILL_FWUPDATE_BUSY_
                      : header.status                        ? (unsigned)TWILL_FWUPDATE_BAD_REGISTER_
                                                             : mad[TWILL_FWUPDATE_STATUS_AT_] & 0x7fu;
    if (status == TWILL_FWUPDATE_NOT_NOW_ && sender->step_ == TWILL_FWUPDATE_STEP_LOCK_) {
        twill_fwupdate_fail_(sender, TWILL_FWUPDATE_ERR_LOCKED);
    } else if (status == TWILL_FWUPDATE_BUSY_ || status == TWILL_FWUPDATE_NOT_NOW_) {
        twill_fwupdate_wait_(sender, now_ns);
    } else if (status) {
        twill_fwupdate_fail_(sender, TWILL_FWUPDATE_ERR_REFUSED);
    } else if (number == TWILL_FWUPDATE_MCC_) {
        twill_fwupdate_on_control_(sender, now_ns, reg);
    } else if (number == TWILL_FWUPDATE_MCDA_) {
        sender->sent_bytes += twill_fwupdate_next_block_bytes_(sender);
        bool all_sent = sender->sent_bytes == sender->config.image_bytes;
        twill_fwupdate_go_(sender, all_sent ? TWILL_FWUPDATE_STEP_VERIFY_ : TWILL_FWUPDATE_STEP_BLOCKS_);
    } else {
        twill_fwupdate_on_component_(sender, reg);
    }
    return true;
}

#endif
