/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/cm_message.h 0.2: parse and build the messages of the InfiniBand connection manager. Part of cm.h.
 *
 * Each is one management datagram (MAD) of class 7, version 2, method Send. A request for a service of RDMA-CM starts
 * its private data with the 36-byte header of the "RDMA IP CM service". Here that header is the field `ip`, and the
 * private data is what follows it.
 *
 * Needs: mad.h. Threads: any. Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_CM_MESSAGE_H
#define TWILL_RDMA_CM_MESSAGE_H 200

#include "mad.h"
#if TWILL_RDMA_MAD_H + 0 != 200 || (defined(TWILL_RDMA_CM_H) && TWILL_RDMA_CM_H + 0 != 200)
#error "twill: cm_message.h 0.2 is mixed with a file of another release"
#endif

#define TWILL_CM_IP_HEADER_BYTES 36
#define TWILL_CM_MAX_EXTRA_BYTES 72
#define TWILL_CM_UDP_QKEY 0x01234567u /* of the UD queue pairs in TWILL_CM_SPACE_UDP */

enum twill_cm_error {
    TWILL_CM_OK = 0,
    TWILL_CM_ERR_CONFIG = 1,
    TWILL_CM_ERR_SIZE = 2,
    TWILL_CM_ERR_ALIGNMENT = 3,
    TWILL_CM_ERR_NOT_CM = 4,   /* not a whole MAD of the connection manager's class */
    TWILL_CM_ERR_MESSAGE = 5,  /* an unknown version, method or kind */
    TWILL_CM_ERR_TOO_LONG = 6, /* more private or extra data than the message holds */
    TWILL_CM_ERR_VALUE = 7,    /* a value that its field cannot hold */
    TWILL_CM_ERR_FULL = 8,
    TWILL_CM_ERR_IN_USE = 9, /* another listener has that service and address */
    TWILL_CM_ERR_ID = 10,    /* unknown, or closed */
    TWILL_CM_ERR_STATE = 11
};

/* The values are the MAD's attribute. */
enum twill_cm_kind {
    TWILL_CM_REQ = 0x10,      /* request */
    TWILL_CM_MRA = 0x11,      /* message receipt acknowledgement: the answer will take longer */
    TWILL_CM_REJ = 0x12,      /* reject */
    TWILL_CM_REP = 0x13,      /* reply */
    TWILL_CM_RTU = 0x14,      /* ready to use */
    TWILL_CM_DREQ = 0x15,     /* disconnection request */
    TWILL_CM_DREP = 0x16,     /* and its reply */
    TWILL_CM_SIDR_REQ = 0x17, /* service ID resolution: which UD queue pair has this service? */
    TWILL_CM_SIDR_REP = 0x18,
    TWILL_CM_LAP = 0x19, /* load alternate path */
    TWILL_CM_APR = 0x1a  /* alternate path response */
};

/* The port spaces of RDMA-CM, with its numbers. */
enum twill_cm_space {
    TWILL_CM_SPACE_IPOIB = 0x002,
    TWILL_CM_SPACE_TCP = 0x106,
    TWILL_CM_SPACE_UDP = 0x111,
    TWILL_CM_SPACE_IB = 0x13f
};

/* What an MRA or a REJ answers. */
enum twill_cm_subject {
    TWILL_CM_ABOUT_REQ = 0,
    TWILL_CM_ABOUT_REP = 1,
    TWILL_CM_ABOUT_OTHER = 2
};

/* The reasons of a REJ that cm.h sends. A peer may send any other. */
enum twill_cm_reason {
    TWILL_CM_REJECT_TIMEOUT = 4, /* the sender gave up */
    TWILL_CM_REJECT_UNKNOWN_ID = 6,
    TWILL_CM_REJECT_NO_LISTENER = 8,
    TWILL_CM_REJECT_TRANSPORT = 9,
    TWILL_CM_REJECT_STALE = 10, /* that queue pair is still connected, or in time-wait */
    TWILL_CM_REJECT_GID = 12,
    TWILL_CM_REJECT_LID = 13,
    TWILL_CM_REJECT_MTU = 26,
    TWILL_CM_REJECT_CONSUMER = 28 /* the program refused */
};

/* The status of a SIDR_REP. */
enum twill_cm_sidr_status {
    TWILL_CM_SIDR_OK = 0,
    TWILL_CM_SIDR_NO_LISTENER = 1,
    TWILL_CM_SIDR_REFUSED = 2
};

/* What one end says of its queue pair. A SIDR_REP has only `qp` and `qkey`. */
struct twill_cm_endpoint {
    uint32_t qp;
    uint32_t psn; /* the first that this end expects to receive; choose it at random */
    uint32_t qkey;
    uint8_t responder_resources; /* READs and atomics that the peer may have open */
    uint8_t initiator_depth;     /* and that this end may */
    uint8_t rnr_retry_count;     /* for the peer to use; up to 7 */
    bool flow_control;           /* its ACKs carry credit counts */
    bool has_srq;
};

/* "Local" is the sender's end. Times are codes, for 4.096 us << code. */
struct twill_cm_path {
    uint8_t local_gid[16], remote_gid[16];
    uint16_t local_lid, remote_lid; /* 0xffff on RoCE */
    uint32_t flow_label;
    uint8_t rate, traffic_class, hop_limit, service_level, ack_timeout;
    bool subnet_local;
};

/* The destination port is the low 16 bits of the service ID. */
struct twill_cm_ip {
    uint8_t version; /* 4 or 6; 0 if there is no header, or none that can be read */
    uint16_t source_port;
    uint8_t source[16], destination[16]; /* IPv4 is ::ffff:a.b.c.d, as in a route */
};

/* Numbers are in the host's byte order. Fields that the kind lacks are ignored by building, and 0 after parsing. */
struct twill_cm_message {
    enum twill_cm_kind kind;
    uint64_t transaction_id;
    uint32_t sender_id;   /* communication ID: all but SIDR_REP */
    uint32_t receiver_id; /* all but REQ and SIDR_REQ */
    uint32_t receiver_qp; /* DREQ, LAP */

    uint64_t service_id;               /* REQ, SIDR_REQ, SIDR_REP */
    uint64_t guid;                     /* REQ, REP: of the sender's adapter */
    struct twill_cm_endpoint endpoint; /* REQ, REP, SIDR_REP */
    struct twill_cm_path path;         /* REQ */
    struct twill_cm_path alternate;    /* REQ, LAP */
    struct twill_cm_ip ip;             /* REQ, SIDR_REQ */
    uint16_t pkey;                     /* REQ, SIDR_REQ */
    uint16_t status;                   /* REJ: the reason. SIDR_REP, APR: 0 is success */
    uint8_t transport;                 /* REQ: 0 RC, 1 UC, 2 RD, 3 extended */
    uint8_t extended_transport;        /* REQ: 1 XRC */
    uint8_t mtu;                       /* REQ: 128 << mtu bytes */
    uint8_t retry_count;               /* REQ: for both queue pairs */
    uint8_t cm_retries;                /* REQ: how often either end may resend a message */
    uint8_t remote_timeout;            /* REQ, LAP: the time that the receiver has to answer */
    uint8_t local_timeout;             /* REQ: and that the sender may take */
    uint8_t ack_delay;                 /* REP: the longest that the sender's queue pair takes to acknowledge */
    uint8_t failover;                  /* REP: 0 the alternate path is accepted, 1 not supported, 2 refused */
    uint8_t subject;                   /* MRA, REJ: enum twill_cm_subject */
    uint8_t service_timeout;           /* MRA: the further time to wait */

    /* After parsing these point into the MAD. Private data has no length on the wire: it comes padded with zeros. */
    uint8_t extra_bytes; /* REJ, SIDR_REP, APR */
    const uint8_t *extra;
    const uint8_t *private_data;
    size_t private_bytes;
};

TWILL_API const char *twill_cm_strerror(enum twill_cm_error error);

/* "REQ", "SIDR_REP" and so on. */
TWILL_API const char *twill_cm_kind_text(enum twill_cm_kind kind);

TWILL_API uint64_t twill_cm_service_id(enum twill_cm_space space, uint16_t port_number);

/* The private data that a kind holds, an IP header included: 92 bytes in a REQ. 0 for an unknown kind. */
TWILL_API size_t twill_cm_private_capacity(enum twill_cm_kind kind);

/* An error writes nothing. */
TWILL_API enum twill_cm_error twill_cm_build(uint8_t out[TWILL_MAD_BYTES], const struct twill_cm_message *message);
TWILL_API enum twill_cm_error twill_cm_parse(struct twill_cm_message *message, const void *mad, size_t bytes);

/* ---- Implementation ---- */

#define TWILL_CM_CLASS_VERSION_ 2

/* Where a member of the message lies in the body, which starts after the MAD's header. Bit 0 is the top bit of byte 0.
 * A member of 16 bytes is an address, and is copied. */
struct twill_cm_field_ {
    uint8_t kind, member_at, member_bytes, bits;
    uint16_t first_bit;
};

#define TWILL_CM_FIELD_(kind, member, byte, bit, bits) \
    { \
        TWILL_CM_##kind, offsetof(struct twill_cm_message, member), sizeof((struct twill_cm_message *)0)->member, \
            bits, (byte)*8 + (bit) \
    }
/* NOLINTBEGIN(bugprone-macro-parentheses): `path` names a member */
#define TWILL_CM_PATH_FIELDS_(kind, path, at, class_at, rate_at) \
    TWILL_CM_FIELD_(kind, path.local_lid, at, 0, 16), TWILL_CM_FIELD_(kind, path.remote_lid, (at) + 2, 0, 16), \
        TWILL_CM_FIELD_(kind, path.local_gid, (at) + 4, 0, 128), \
        TWILL_CM_FIELD_(kind, path.remote_gid, (at) + 20, 0, 128), \
        TWILL_CM_FIELD_(kind, path.flow_label, (at) + 36, 0, 20), TWILL_CM_FIELD_(kind, path.rate, rate_at, 2, 6), \
        TWILL_CM_FIELD_(kind, path.traffic_class, class_at, 0, 8), \
        TWILL_CM_FIELD_(kind, path.hop_limit, (class_at) + 1, 0, 8), \
        TWILL_CM_FIELD_(kind, path.service_level, (at) + 42, 0, 4), \
        TWILL_CM_FIELD_(kind, path.subnet_local, (at) + 42, 4, 1), \
        TWILL_CM_FIELD_(kind, path.ack_timeout, (at) + 43, 0, 5)
/* NOLINTEND(bugprone-macro-parentheses) */
#define TWILL_CM_ID_FIELDS_(kind) \
    TWILL_CM_FIELD_(kind, sender_id, 0, 0, 32), TWILL_CM_FIELD_(kind, receiver_id, 4, 0, 32)

/* The fields of one kind lie together, and the list ends with kind 0. */
TWILL_PRIVATE const struct twill_cm_field_ *twill_cm_fields_(enum twill_cm_kind kind)
{
    static const struct twill_cm_field_ fields[] = {
        TWILL_CM_FIELD_(REQ, sender_id, 0, 0, 32),
        TWILL_CM_FIELD_(REQ, service_id, 8, 0, 64),
        TWILL_CM_FIELD_(REQ, guid, 16, 0, 64),
        TWILL_CM_FIELD_(REQ, endpoint.qkey, 28, 0, 32),
        TWILL_CM_FIELD_(REQ, endpoint.qp, 32, 0, 24),
        TWILL_CM_FIELD_(REQ, endpoint.responder_resources, 35, 0, 8),
        TWILL_CM_FIELD_(REQ, endpoint.initiator_depth, 39, 0, 8),
        TWILL_CM_FIELD_(REQ, remote_timeout, 43, 0, 5),
        TWILL_CM_FIELD_(REQ, transport, 43, 5, 2),
        TWILL_CM_FIELD_(REQ, endpoint.flow_control, 43, 7, 1),
        TWILL_CM_FIELD_(REQ, endpoint.psn, 44, 0, 24),
        TWILL_CM_FIELD_(REQ, local_timeout, 47, 0, 5),
        TWILL_CM_FIELD_(REQ, retry_count, 47, 5, 3),
        TWILL_CM_FIELD_(REQ, pkey, 48, 0, 16),
        TWILL_CM_FIELD_(REQ, mtu, 50, 0, 4),
        TWILL_CM_FIELD_(REQ, endpoint.rnr_retry_count, 50, 5, 3),
        TWILL_CM_FIELD_(REQ, cm_retries, 51, 0, 4),
        TWILL_CM_FIELD_(REQ, endpoint.has_srq, 51, 4, 1),
        TWILL_CM_FIELD_(REQ, extended_transport, 51, 5, 3),
        TWILL_CM_PATH_FIELDS_(REQ, path, 52, 92, 91),
        TWILL_CM_PATH_FIELDS_(REQ, alternate, 96, 136, 135),

        TWILL_CM_ID_FIELDS_(MRA),
        TWILL_CM_FIELD_(MRA, subject, 8, 0, 2),
        TWILL_CM_FIELD_(MRA, service_timeout, 9, 0, 5),

        TWILL_CM_ID_FIELDS_(REJ),
        TWILL_CM_FIELD_(REJ, subject, 8, 0, 2),
        TWILL_CM_FIELD_(REJ, extra_bytes, 9, 0, 7),
        TWILL_CM_FIELD_(REJ, status, 10, 0, 16),

        TWILL_CM_ID_FIELDS_(REP),
        TWILL_CM_FIELD_(REP, endpoint.qkey, 8, 0, 32),
        TWILL_CM_FIELD_(REP, endpoint.qp, 12, 0, 24),
        TWILL_CM_FIELD_(REP, endpoint.psn, 20, 0, 24),
        TWILL_CM_FIELD_(REP, endpoint.responder_resources, 24, 0, 8),
        TWILL_CM_FIELD_(REP, endpoint.initiator_depth, 25, 0, 8),
        TWILL_CM_FIELD_(REP, ack_delay, 26, 0, 5),
        TWILL_CM_FIELD_(REP, failover, 26, 5, 2),
        TWILL_CM_FIELD_(REP, endpoint.flow_control, 26, 7, 1),
        TWILL_CM_FIELD_(REP, endpoint.rnr_retry_count, 27, 0, 3),
        TWILL_CM_FIELD_(REP, endpoint.has_srq, 27, 3, 1),
        TWILL_CM_FIELD_(REP, guid, 28, 0, 64),

        TWILL_CM_ID_FIELDS_(RTU),

        TWILL_CM_ID_FIELDS_(DREQ),
        TWILL_CM_FIELD_(DREQ, receiver_qp, 8, 0, 24),

        TWILL_CM_ID_FIELDS_(DREP),

        TWILL_CM_FIELD_(SIDR_REQ, sender_id, 0, 0, 32),
        TWILL_CM_FIELD_(SIDR_REQ, pkey, 4, 0, 16),
        TWILL_CM_FIELD_(SIDR_REQ, service_id, 8, 0, 64),

        TWILL_CM_FIELD_(SIDR_REP, receiver_id, 0, 0, 32),
        TWILL_CM_FIELD_(SIDR_REP, status, 4, 0, 8),
        TWILL_CM_FIELD_(SIDR_REP, extra_bytes, 5, 0, 8),
        TWILL_CM_FIELD_(SIDR_REP, endpoint.qp, 8, 0, 24),
        TWILL_CM_FIELD_(SIDR_REP, service_id, 12, 0, 64),
        TWILL_CM_FIELD_(SIDR_REP, endpoint.qkey, 20, 0, 32),

        TWILL_CM_ID_FIELDS_(LAP),
        TWILL_CM_FIELD_(LAP, receiver_qp, 12, 0, 24),
        TWILL_CM_FIELD_(LAP, remote_timeout, 15, 0, 5),
        TWILL_CM_PATH_FIELDS_(LAP, alternate, 20, 59, 61),

        TWILL_CM_ID_FIELDS_(APR),
        TWILL_CM_FIELD_(APR, extra_bytes, 8, 0, 8),
        TWILL_CM_FIELD_(APR, status, 9, 0, 8),
        {0, 0, 0, 0, 0},
    };
    const struct twill_cm_field_ *field = fields;
    while (field->kind != 0 && field->kind != kind)
        field++;
    return field;
}

TWILL_API size_t twill_cm_private_capacity(enum twill_cm_kind kind)
{
    switch (kind) {
    case TWILL_CM_REQ: return 92;
    case TWILL_CM_MRA: return 222;
    case TWILL_CM_REJ:
    case TWILL_CM_APR: return 148;
    case TWILL_CM_REP: return 196;
    case TWILL_CM_RTU:
    case TWILL_CM_DREP: return 224;
    case TWILL_CM_DREQ: return 220;
    case TWILL_CM_SIDR_REQ: return 216;
    case TWILL_CM_SIDR_REP: return 136;
    case TWILL_CM_LAP: return 168;
    }
    return 0;
}

/* Extra data lies just before the private data. */
TWILL_PRIVATE bool twill_cm_has_extra_(enum twill_cm_kind kind)
{
    return kind == TWILL_CM_REJ || kind == TWILL_CM_SIDR_REP || kind == TWILL_CM_APR;
}

TWILL_PRIVATE bool twill_cm_is_request_(enum twill_cm_kind kind)
{
    return kind == TWILL_CM_REQ || kind == TWILL_CM_SIDR_REQ;
}

TWILL_API uint64_t twill_cm_service_id(enum twill_cm_space space, uint16_t port_number)
{
    return (uint64_t)space << 16 | port_number;
}

TWILL_PRIVATE bool twill_cm_is_ip_service_(uint64_t service_id)
{
    return service_id >> 24 == 1 || service_id >> 16 == TWILL_CM_SPACE_IPOIB;
}

TWILL_PRIVATE bool twill_cm_is_ipv4_(const uint8_t address[16])
{
    return __builtin_memcmp(address, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0;
}

TWILL_PRIVATE uint64_t twill_cm_member_(const struct twill_cm_message *message, const struct twill_cm_field_ *field)
{
    const void *member = (const uint8_t *)message + field->member_at;
    switch (field->member_bytes) {
    case 1: return *(const uint8_t *)member;
    case 2: return *(const uint16_t *)member;
    case 4: return *(const uint32_t *)member;
    default: return *(const uint64_t *)member;
    }
}

TWILL_PRIVATE void twill_cm_put_field_(uint8_t *body, const struct twill_cm_message *message,
                                       const struct twill_cm_field_ *field)
{
    if (field->member_bytes == 16)
        __builtin_memcpy(body + field->first_bit / 8, (const uint8_t *)message + field->member_at, 16);
    else
        twill_mad_set_bits(body, field->first_bit, field->bits, twill_cm_member_(message, field));
}

TWILL_PRIVATE void twill_cm_get_field_(struct twill_cm_message *message, const uint8_t *body,
                                       const struct twill_cm_field_ *field)
{
    void *member = (uint8_t *)message + field->member_at;
    if (field->member_bytes == 16) {
        __builtin_memcpy(member, body + field->first_bit / 8, 16);
        return;
    }
    uint64_t value = twill_mad_get_bits(body, field->first_bit, field->bits);
    switch (field->member_bytes) {
    case 1: *(uint8_t *)member = (uint8_t)value; break;
    case 2: *(uint16_t *)member = (uint16_t)value; break;
    case 4: *(uint32_t *)member = (uint32_t)value; break;
    default: *(uint64_t *)member = value;
    }
}

/* The IP header:  0 version (0) | 1 IP version << 4 | 2 source port | 4 source | 20 destination
 * An IPv4 address there is 12 zeros and the address, without the ffff of a GID. */
TWILL_PRIVATE void twill_cm_put_ip_(uint8_t *to, const struct twill_cm_ip *ip)
{
    size_t unused = ip->version == 4 ? 12 : 0;
    to[1] = (uint8_t)(ip->version << 4);
    twill_store_be16_(to + 2, ip->source_port);
    __builtin_memcpy(to + 4 + unused, ip->source + unused, 16 - unused);
    __builtin_memcpy(to + 20 + unused, ip->destination + unused, 16 - unused);
}

TWILL_PRIVATE bool twill_cm_get_ip_(struct twill_cm_ip *ip, const uint8_t *from)
{
    uint8_t version = from[1] >> 4;
    if (from[0] >> 4 != 0 || (version != 4 && version != 6))
        return false;
    size_t unused = version == 4 ? 12 : 0;
    ip->version = version;
    ip->source_port = twill_load_be16_(from + 2);
    ip->source[10] = ip->source[11] = ip->destination[10] = ip->destination[11] = 0xff;
    __builtin_memcpy(ip->source + unused, from + 4 + unused, 16 - unused);
    __builtin_memcpy(ip->destination + unused, from + 20 + unused, 16 - unused);
    return true;
}

TWILL_PRIVATE size_t twill_cm_ip_bytes_(const struct twill_cm_message *message)
{
    return twill_cm_is_request_(message->kind) && message->ip.version ? TWILL_CM_IP_HEADER_BYTES : 0;
}

TWILL_PRIVATE enum twill_cm_error twill_cm_check_message_(const struct twill_cm_message *message)
{
    size_t capacity = twill_cm_private_capacity(message->kind), ip_bytes = twill_cm_ip_bytes_(message);
    if (capacity == 0)
        return TWILL_CM_ERR_MESSAGE;
    if (message->private_bytes > capacity - ip_bytes ||
        (twill_cm_has_extra_(message->kind) && message->extra_bytes > TWILL_CM_MAX_EXTRA_BYTES))
        return TWILL_CM_ERR_TOO_LONG;
    if (ip_bytes && message->ip.version != 4 && message->ip.version != 6)
        return TWILL_CM_ERR_VALUE;
    for (const struct twill_cm_field_ *field = twill_cm_fields_(message->kind); field->kind == message->kind; field++)
        if (field->bits < 64 && twill_cm_member_(message, field) >> field->bits != 0)
            return TWILL_CM_ERR_VALUE;
    return TWILL_CM_OK;
}

TWILL_API enum twill_cm_error twill_cm_build(uint8_t out[TWILL_MAD_BYTES], const struct twill_cm_message *message)
{
    enum twill_cm_error error = twill_cm_check_message_(message);
    if (error)
        return error;
    struct twill_mad_header header =
        twill_mad_request(TWILL_MAD_CLASS_CONNECTION, (uint16_t)message->kind, message->transaction_id);
    header.class_version = TWILL_CM_CLASS_VERSION_;
    header.method = TWILL_MAD_SEND;
    twill_mad_build(out, &header);
    for (const struct twill_cm_field_ *field = twill_cm_fields_(message->kind); field->kind == message->kind; field++)
        twill_cm_put_field_(out + TWILL_MAD_HEADER_BYTES, message, field);

    uint8_t *private_data = out + TWILL_MAD_BYTES - twill_cm_private_capacity(message->kind);
    if (twill_cm_has_extra_(message->kind) && message->extra_bytes)
        __builtin_memcpy(private_data - TWILL_CM_MAX_EXTRA_BYTES, message->extra, message->extra_bytes);
    if (twill_cm_ip_bytes_(message))
        twill_cm_put_ip_(private_data, &message->ip);
    if (message->private_bytes)
        __builtin_memcpy(private_data + twill_cm_ip_bytes_(message), message->private_data, message->private_bytes);
    return TWILL_CM_OK;
}

TWILL_API enum twill_cm_error twill_cm_parse(struct twill_cm_message *message, const void *mad, size_t bytes)
{
    struct twill_mad_header header;
    if (twill_mad_parse(&header, mad, bytes) || header.management_class != TWILL_MAD_CLASS_CONNECTION)
        return TWILL_CM_ERR_NOT_CM;
    if (header.class_version != TWILL_CM_CLASS_VERSION_ || header.method != TWILL_MAD_SEND ||
        header.attribute < TWILL_CM_REQ || header.attribute > TWILL_CM_APR)
        return TWILL_CM_ERR_MESSAGE;

    __builtin_memset(message, 0, sizeof *message);
    message->kind = (enum twill_cm_kind)header.attribute;
    message->transaction_id = header.transaction_id;
    for (const struct twill_cm_field_ *field = twill_cm_fields_(message->kind); field->kind == message->kind; field++)
        twill_cm_get_field_(message, (const uint8_t *)mad + TWILL_MAD_HEADER_BYTES, field);

    message->private_bytes = twill_cm_private_capacity(message->kind);
    message->private_data = (const uint8_t *)mad + TWILL_MAD_BYTES - message->private_bytes;
    if (twill_cm_has_extra_(message->kind)) {
        message->extra = message->private_data - TWILL_CM_MAX_EXTRA_BYTES;
        if (message->extra_bytes > TWILL_CM_MAX_EXTRA_BYTES)
            message->extra_bytes = TWILL_CM_MAX_EXTRA_BYTES;
    }
    if (twill_cm_is_request_(message->kind) && twill_cm_is_ip_service_(message->service_id) &&
        twill_cm_get_ip_(&message->ip, message->private_data)) {
        message->private_data += TWILL_CM_IP_HEADER_BYTES;
        message->private_bytes -= TWILL_CM_IP_HEADER_BYTES;
    }
    return TWILL_CM_OK;
}

TWILL_API const char *twill_cm_kind_text(enum twill_cm_kind kind)
{
    switch (kind) {
    case TWILL_CM_REQ: return "REQ";
    case TWILL_CM_MRA: return "MRA";
    case TWILL_CM_REJ: return "REJ";
    case TWILL_CM_REP: return "REP";
    case TWILL_CM_RTU: return "RTU";
    case TWILL_CM_DREQ: return "DREQ";
    case TWILL_CM_DREP: return "DREP";
    case TWILL_CM_SIDR_REQ: return "SIDR_REQ";
    case TWILL_CM_SIDR_REP: return "SIDR_REP";
    case TWILL_CM_LAP: return "LAP";
    case TWILL_CM_APR: return "APR";
    }
    return "unknown message";
}

TWILL_API const char *twill_cm_strerror(enum twill_cm_error error)
{
    switch (error) {
    case TWILL_CM_OK: return "no error";
    case TWILL_CM_ERR_CONFIG: return "bad config";
    case TWILL_CM_ERR_SIZE: return "too little memory";
    case TWILL_CM_ERR_ALIGNMENT: return "misaligned memory";
    case TWILL_CM_ERR_NOT_CM: return "not a MAD of the connection manager";
    case TWILL_CM_ERR_MESSAGE: return "unknown version, method or message";
    case TWILL_CM_ERR_TOO_LONG: return "more data than the message holds";
    case TWILL_CM_ERR_VALUE: return "a value is out of range";
    case TWILL_CM_ERR_FULL: return "every ID is in use";
    case TWILL_CM_ERR_IN_USE: return "the service has a listener already";
    case TWILL_CM_ERR_ID: return "unknown or closed ID";
    case TWILL_CM_ERR_STATE: return "not allowed in this state";
    }
    return "unknown error";
}

#endif
