/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/fwupdate_wire.h 0.2: what the two sides of a firmware update share: errors, and registers in vendor MADs.
 *
 * A part of fwupdate.h, which is the header to include. Needs: mad.h.
 */
#ifndef TWILL_RDMA_FWUPDATE_WIRE_H
#define TWILL_RDMA_FWUPDATE_WIRE_H 200

#include "mad.h"
#if TWILL_RDMA_MAD_H + 0 != 200
#error "twill: fwupdate_wire.h 0.2 is mixed with a file of another release"
#endif

/* shared: the deadline of something that waits for nothing */
#ifndef TWILL_NEVER_NS
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_NEVER_NS 0xffffffffffffffffull
#else
#define TWILL_NEVER_NS 0xffffffffffffffffu
#endif
#endif
/* end shared */

#define TWILL_FWUPDATE_CLASS 0x0a /* the management class, on QP 1 */
#define TWILL_FWUPDATE_BLOCK_BYTES 128

/* What a component is. */
#define TWILL_FWUPDATE_BOOT_IMAGE 0x01
#define TWILL_FWUPDATE_CABLE_IMAGE 0x0c

enum twill_fwupdate_error {
    TWILL_FWUPDATE_OK = 0,
    /* A device's verdicts, with their numbers on the wire. */
    TWILL_FWUPDATE_ERR_GENERAL = 1,
    TWILL_FWUPDATE_ERR_DIGEST = 2,
    TWILL_FWUPDATE_ERR_NOT_APPLICABLE = 3,
    TWILL_FWUPDATE_ERR_UNKNOWN_KEY = 4,
    TWILL_FWUPDATE_ERR_AUTHENTICATION = 5,
    TWILL_FWUPDATE_ERR_UNSIGNED = 6,
    TWILL_FWUPDATE_ERR_FORMAT = 8,
    TWILL_FWUPDATE_ERR_RESET_PENDING = 9,
    /* Set-up, and what a sender finds by itself. */
    TWILL_FWUPDATE_ERR_CONFIG = 256,
    TWILL_FWUPDATE_ERR_NO_ANSWER = 257,
    TWILL_FWUPDATE_ERR_NO_COMPONENT = 258,
    TWILL_FWUPDATE_ERR_TOO_LARGE = 259,
    TWILL_FWUPDATE_ERR_LOCKED = 260,
    TWILL_FWUPDATE_ERR_REFUSED = 261,
    TWILL_FWUPDATE_ERR_STUCK = 262,
};

TWILL_API const char *twill_fwupdate_strerror(enum twill_fwupdate_error error);

/* ---- Implementation ---- */

TWILL_API const char *twill_fwupdate_strerror(enum twill_fwupdate_error error)
{
    switch (error) {
    case TWILL_FWUPDATE_OK: return "no error";
    case TWILL_FWUPDATE_ERR_GENERAL: return "the device failed";
    case TWILL_FWUPDATE_ERR_DIGEST: return "the image's digest is wrong";
    case TWILL_FWUPDATE_ERR_NOT_APPLICABLE: return "the image is not for this device";
    case TWILL_FWUPDATE_ERR_UNKNOWN_KEY: return "the image is signed with an unknown key";
    case TWILL_FWUPDATE_ERR_AUTHENTICATION: return "the image's signature is wrong";
    case TWILL_FWUPDATE_ERR_UNSIGNED: return "the image is not signed";
    case TWILL_FWUPDATE_ERR_FORMAT: return "the image's format is wrong";
    case TWILL_FWUPDATE_ERR_RESET_PENDING: return "an earlier update waits for a reset";
    case TWILL_FWUPDATE_ERR_CONFIG: return "a field of the config is out of range";
    case TWILL_FWUPDATE_ERR_NO_ANSWER: return "no answer";
    case TWILL_FWUPDATE_ERR_NO_COMPONENT: return "the device has no such component";
    case TWILL_FWUPDATE_ERR_TOO_LARGE: return "the image is too large for the device";
    case TWILL_FWUPDATE_ERR_LOCKED: return "another update holds the device";
    case TWILL_FWUPDATE_ERR_REFUSED: return "the device refused a request, or was reset";
    case TWILL_FWUPDATE_ERR_STUCK: return "the device did not finish a step in time";
    }
    return "unknown error";
}

/* A register travels in a Set of attribute 0xFF52, whether it is queried or written:
 *
 *     byte 24   the vendor key, 8 bytes
 *          32   type 1 and length 4 (0x0804); the status; a reserved byte
 *          36   the register's number, 2 bytes; the method, whose top bit marks an answer; a class
 *          40   an id, 8 bytes
 *          48   type 3 (5 bits), and the length in words with this one (11 bits); 2 reserved bytes
 *          52   the register
 */
#define TWILL_FWUPDATE_ACCESS_REGISTER_ 0xff52
#define TWILL_FWUPDATE_KEY_AT_ 24
#define TWILL_FWUPDATE_OPERATION_AT_ 32
#define TWILL_FWUPDATE_STATUS_AT_ 34
#define TWILL_FWUPDATE_NUMBER_AT_ 36
#define TWILL_FWUPDATE_METHOD_AT_ 38
#define TWILL_FWUPDATE_LENGTH_AT_ 48
#define TWILL_FWUPDATE_REGISTER_AT_ 52
#define TWILL_FWUPDATE_OPERATION_ 0x0804u
#define TWILL_FWUPDATE_LENGTH_TYPE_ 0x1800u
#define TWILL_FWUPDATE_QUERY_ 1
#define TWILL_FWUPDATE_WRITE_ 2

enum twill_fwupdate_status_ {
    TWILL_FWUPDATE_DONE_ = 0,
    TWILL_FWUPDATE_BUSY_ = 1,
    TWILL_FWUPDATE_BAD_FRAME_ = 3,
    TWILL_FWUPDATE_BAD_REGISTER_ = 4,
    TWILL_FWUPDATE_BAD_METHOD_ = 6,
    TWILL_FWUPDATE_BAD_PARAMETER_ = 7,
    TWILL_FWUPDATE_NOT_NOW_ = 8,
};

/* The registers, the bytes that each needs, and their fields as "first bit, width" for twill_mad_get_bits. */
#define TWILL_FWUPDATE_MCQS_ 0x9060u /* which components there are */
#define TWILL_FWUPDATE_MCQS_BYTES_ 16
#define TWILL_FWUPDATE_INDEX_ 16, 16 /* of a component, here and in MCQI */
#define TWILL_FWUPDATE_IS_LAST_ 0, 1
#define TWILL_FWUPDATE_IDENTIFIER_ 48, 16
#define TWILL_FWUPDATE_PRESENCE_ 87, 5

#define TWILL_FWUPDATE_MCQI_ 0x9061u /* a component's limits (kind 0) or version (kind 1) */
#define TWILL_FWUPDATE_MCQI_BYTES_ 44
#define TWILL_FWUPDATE_OF_PENDING_ 0, 1
#define TWILL_FWUPDATE_KIND_ 91, 5
#define TWILL_FWUPDATE_INFO_BYTES_ 96, 32
#define TWILL_FWUPDATE_ASKED_BYTES_ 176, 16
#define TWILL_FWUPDATE_KINDS_ 192, 32
#define TWILL_FWUPDATE_VERSION_ 224, 32
#define TWILL_FWUPDATE_PRESENT_BYTES_ 224, 32
#define TWILL_FWUPDATE_MAX_BYTES_ 256, 32
#define TWILL_FWUPDATE_WORD_SHIFT_ 288, 4
#define TWILL_FWUPDATE_MAX_WRITE_BYTES_ 304, 16

#define TWILL_FWUPDATE_MCC_ 0x9062u /* the state machine */
#define TWILL_FWUPDATE_MCC_BYTES_ 20
#define TWILL_FWUPDATE_INSTRUCTION_ 24, 8
#define TWILL_FWUPDATE_COMPONENT_ 48, 16
#define TWILL_FWUPDATE_HANDLE_ 72, 24
#define TWILL_FWUPDATE_ERROR_ 112, 8
#define TWILL_FWUPDATE_STATE_ 124, 4
#define TWILL_FWUPDATE_IMAGE_BYTES_ 128, 32

#define TWILL_FWUPDATE_MCDA_ 0x9063u /* a block of the image, which follows these bytes */
#define TWILL_FWUPDATE_MCDA_BYTES_ 16
#define TWILL_FWUPDATE_BLOCK_HANDLE_ 8, 24
#define TWILL_FWUPDATE_OFFSET_ 32, 32
#define TWILL_FWUPDATE_BYTES_ 80, 16

enum twill_fwupdate_instruction_ {
    TWILL_FWUPDATE_DO_LOCK_ = 1,
    TWILL_FWUPDATE_DO_RELEASE_ = 2,
    TWILL_FWUPDATE_DO_UPDATE_ = 3,
    TWILL_FWUPDATE_DO_VERIFY_ = 4,
    TWILL_FWUPDATE_DO_ACTIVATE_ = 6,
    TWILL_FWUPDATE_DO_CANCEL_ = 8,
    TWILL_FWUPDATE_DO_FORCE_RELEASE_ = 10,
    TWILL_FWUPDATE_DO_PASS_ON_ = 12,
};

/*   Idle --lock--> Locked --update--> Initialise --> Download --verify--> Verify --> Locked --release--> Idle
 *                  Locked --activate--> Activate --> Locked,   and likewise Passing on.
 * A cancel or a failed job leads back to Locked. */
enum twill_fwupdate_state_ {
    TWILL_FWUPDATE_IDLE_ = 0,
    TWILL_FWUPDATE_LOCKED_ = 1,
    TWILL_FWUPDATE_INITIALISING_ = 2,
    TWILL_FWUPDATE_DOWNLOADING_ = 3,
    TWILL_FWUPDATE_VERIFYING_ = 4,
    TWILL_FWUPDATE_ACTIVATING_ = 6,
    TWILL_FWUPDATE_PASSING_ON_ = 9,
};

#endif
