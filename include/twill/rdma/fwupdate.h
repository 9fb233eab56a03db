/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/fwupdate.h 0.2: in-band firmware update over InfiniBand MADs: the device's side, and the sender's.
 *
 * The device's side turns requests into jobs (erase, write, verify), in an order that leaves one whole image bootable
 * whatever is lost or repeated, and wherever power fails. Flash, signatures and the reset are the caller's.
 *
 *     uint8_t images[2][64], records[2][TWILL_FWUPDATE_RECORD_BYTES] = {{0}};          // the flash
 *     struct twill_fwupdate_device_config config = {.component_count = 1, .first_handle = 1};
 *     config.components[0].identifier = TWILL_FWUPDATE_BOOT_IMAGE;
 *     config.components[0].max_bytes = sizeof images[0];
 *     config.components[0].running = twill_fwupdate_choose_image(records[0], records[1]);
 *     struct twill_fwupdate_device device;
 *     struct twill_fwupdate_sender sender;
 *     if (twill_fwupdate_device_init(&device, config) ||
 *         twill_fwupdate_sender_init(&sender, twill_fwupdate_sender_config_default("new code", 8)))
 *         return 1;
 *
 *     uint8_t mad[TWILL_MAD_BYTES];
 *     while (twill_fwupdate_sender_next_mad(&sender, 0, mad) &&
 *            twill_fwupdate_device_on_mad(&device, 0, mad, sizeof mad)) {
 *         for (struct twill_fwupdate_job job; twill_fwupdate_device_job(&device, &job);) {
 *             if (job.kind == TWILL_FWUPDATE_ERASE_RECORD)
 *                 memset(records[job.bank], 0xff, job.bytes);
 *             if (job.kind == TWILL_FWUPDATE_WRITE_IMAGE)
 *                 memcpy(images[job.bank] + job.offset, job.data, job.bytes);
 *             if (job.kind == TWILL_FWUPDATE_WRITE_RECORD)
 *                 memcpy(records[job.bank], job.data, job.bytes);
 *             twill_fwupdate_device_job_done(&device, TWILL_FWUPDATE_OK, 2);   // a real VERIFY checks a signature
 *         }
 *         twill_fwupdate_device_answer(&device, mad);
 *         twill_fwupdate_sender_on_mad(&sender, 0, mad, sizeof mad);
 *     }
 *     struct twill_fwupdate_image next = twill_fwupdate_choose_image(records[0], records[1]);
 *     assert(sender.finished && !sender.error && next.version == 2 && !memcmp(images[next.bank], "new code", 8));
 *
 * InfiniBand has no standard for this. The requests are NVIDIA's registers MCQS, MCQI, MCC and MCDA in MADs of vendor
 * class 0x0A. The device takes a recorded burn by mstflint 4.31, of a cable's firmware; no more is claimed, and the
 * sender has met no other device. The records in flash are twill's own.
 *
 * Needs: fwupdate_device.h and fwupdate_sender.h (the API), fwupdate_wire.h and mad.h. Threads: one per struct.
 * Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_FWUPDATE_H
#define TWILL_RDMA_FWUPDATE_H 200
#define TWILL_FWUPDATE_RELEASE 200

#include "fwupdate_device.h"
#include "fwupdate_sender.h"
#if TWILL_RDMA_FWUPDATE_DEVICE_H + 0 != 200 || TWILL_RDMA_FWUPDATE_SENDER_H + 0 != 200
#error "twill: fwupdate.h 0.2 is mixed with a file of another release"
#endif

#endif
