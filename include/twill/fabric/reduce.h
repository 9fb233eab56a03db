/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/reduce.h 0.2: all-reduce in the network: a switch's aggregation engine, the host's side, and the
 * element-wise kernels.
 *
 * Each host cuts its vector into numbered packets and sends them to the engine above it. An engine combines its
 * children's packets of one number and sends the outcome to its parent; the root's outcome is broadcast back down.
 * Only hosts have timers. A packet may be lost, repeated or late, and is still counted exactly once.
 *
 *     struct twill_reduce_config config = {.children = 2, .slot_count = 4, .payload_bytes = 256, .timeout_ns = 10000};
 *     static uint64_t engine_memory[TWILL_REDUCE_ENGINE_BYTES(4, 256, 2, false) / 8];
 *     static uint64_t host_memory[2 * TWILL_REDUCE_HOST_BYTES(4) / 8];
 *     struct twill_reduce_engine engine;
 *     struct twill_reduce_host hosts[2];
 *     struct twill_reduce_packet packet;
 *     int32_t vectors[2][3] = {{1, 2, 3}, {10, 20, 30}};
 *     if (twill_reduce_engine_init(&engine, engine_memory, sizeof engine_memory, config))
 *         return 1;
 *     enum twill_reduce_status status = TWILL_REDUCE_KEPT;
 *     for (uint32_t i = 0; i < 2; i++) {
 *         size_t bytes = twill_reduce_host_size(config);
 *         if (twill_reduce_host_init(&hosts[i], host_memory + i * bytes / 8, bytes, config) ||
 *             twill_reduce_host_start(&hosts[i], vectors[i], vectors[i], 3, TWILL_REDUCE_I32, TWILL_REDUCE_SUM))
 *             return 1;
 *         while (twill_reduce_host_next_packet(&hosts[i], 0, &packet))
 *             status = twill_reduce_engine_on_child(&engine, i, &packet);
 *     }
 *     assert(status == TWILL_REDUCE_BROADCAST);                    // `packet` is now the result
 *     twill_reduce_host_on_result(&hosts[0], &packet);
 *     assert(twill_reduce_host_done(&hosts[0]) && vectors[0][2] == 33);
 *
 * Float results do not depend on the order of arrival, the packet size or the CPU: an engine keeps each child's packet
 * and combines them in the children's order, the 16-bit types in float32 with one rounding at the end. Sums and
 * products do depend on the tree's shape. It is IEEE 754 arithmetic: rounding is to nearest even, subnormals are kept,
 * and every NaN is the positive quiet one. The portable code uses integers only. The vector kernels need the FPU in its
 * default mode, which linking with -ffast-math changes.
 *
 * These are the mechanisms of SHARP (Graham et al., 2016) and SwitchML (Sapio et al., NSDI 2021), in the format of
 * neither. The caller frames the packets; elements are in the host's byte order, at any alignment.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT, TWILL_SIMD, TWILL_CPU_HAS.
 */
#ifndef TWILL_FABRIC_REDUCE_H
#define TWILL_FABRIC_REDUCE_H 200
#define TWILL_REDUCE_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

/* shared: the deadline of something that waits for nothing */
#ifndef TWILL_NEVER_NS
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_NEVER_NS 0xffffffffffffffffull
#else
#define TWILL_NEVER_NS 0xffffffffffffffffu
#endif
#endif
/* end shared */

#define TWILL_REDUCE_MAX_CHILDREN 4096

enum twill_reduce_error {
    TWILL_REDUCE_OK = 0,
    TWILL_REDUCE_ERR_CHILDREN = 1,
    TWILL_REDUCE_ERR_SLOTS = 2,
    TWILL_REDUCE_ERR_PAYLOAD = 3,
    TWILL_REDUCE_ERR_SIZE = 4,
    TWILL_REDUCE_ERR_ALIGNMENT = 5,
    TWILL_REDUCE_ERR_OPERATION = 6,
    TWILL_REDUCE_ERR_BUSY = 7,
};

enum twill_reduce_type {
    TWILL_REDUCE_I8 = 0,
    TWILL_REDUCE_U8 = 1,
    TWILL_REDUCE_I16 = 2,
    TWILL_REDUCE_U16 = 3,
    TWILL_REDUCE_I32 = 4,
    TWILL_REDUCE_U32 = 5,
    TWILL_REDUCE_I64 = 6,
    TWILL_REDUCE_U64 = 7,
    TWILL_REDUCE_F32 = 8, /* floats have no AND, OR or XOR */
    TWILL_REDUCE_F16 = 9,
    TWILL_REDUCE_BF16 = 10,
};

enum twill_reduce_operation {
    TWILL_REDUCE_SUM = 0, /* integers wrap */
    TWILL_REDUCE_MIN = 1, /* of floats, as IEEE 754-2019's minimum and maximum: a NaN wins, and -0 is below +0 */
    TWILL_REDUCE_MAX = 2,
    TWILL_REDUCE_AND = 3,
    TWILL_REDUCE_OR = 4,
    TWILL_REDUCE_XOR = 5,
};

/* One more type and one more operation (integers wrap). They stand outside their enums, so that a switch over all of an
 * enum's values draws no warning. */
#ifdef __cplusplus
#define TWILL_REDUCE_F64 (static_cast<twill_reduce_type>(11))
#define TWILL_REDUCE_PRODUCT (static_cast<twill_reduce_operation>(6))
#else
#define TWILL_REDUCE_F64 11
#define TWILL_REDUCE_PRODUCT 6
#endif

/* What to do with the packet after an engine has seen it. */
enum twill_reduce_status {
    TWILL_REDUCE_KEPT = 0,      /* nothing */
    TWILL_REDUCE_DROPPED = 1,   /* nothing; a counter has the cause */
    TWILL_REDUCE_SEND_UP = 2,   /* send it to the parent */
    TWILL_REDUCE_BROADCAST = 3, /* send it to every child */
    TWILL_REDUCE_REPLY = 4,     /* send it to the child that asked, which missed the broadcast */
};

/* All engines and hosts of a tree have the same slot_count, payload_bytes and first_sequence. */
struct twill_reduce_config {
    uint32_t slot_count;     /* packets in flight, a power of two up to 2^20; a round trip's worth fills the link */
    uint32_t payload_bytes;  /* of a full packet: a multiple of 8, up to 65536 */
    uint32_t first_sequence; /* after a restart, choose one far from the packets that may still be about */
    uint32_t children;       /* engine: hosts or engines below it */
    bool has_parent;         /* engine: it is not the root */
    bool integers_only;  /* engine: refuses floats, and keeps two packets a slot instead of one more for each child */
    uint64_t timeout_ns; /* host: sends a packet again after so long without its result; 0: never */
};

/* Upwards a contribution, downwards a result. A packet that is 2^32 numbers late would pass for a new one. */
struct twill_reduce_packet {
    uint32_t sequence;
    uint8_t type, operation; /* of the two enums */
    uint32_t payload_bytes;
    const void *payload;
};

struct twill_reduce_engine_counters {
    uint64_t results;
    uint64_t duplicates; /* answered or not */
    uint64_t out_of_window;
    uint64_t malformed; /* also: at odds with the other children's packets of that number */
};

struct twill_reduce_host_counters {
    uint64_t packets, resends;
    uint64_t duplicates; /* results that were not awaited */
    uint64_t malformed;
};

/* Only the counters are public. */
struct twill_reduce_engine {
    struct twill_reduce_engine_counters counters;
    struct twill_reduce_config config_;
    uint8_t *memory_;
    size_t header_bytes_, slot_bytes_;
};

struct twill_reduce_host {
    struct twill_reduce_host_counters counters;
    struct twill_reduce_config config_;
    struct twill_reduce_flight_ *flights_; /* one for each slot, and the head of their list */
    uint8_t *out_;
    const uint8_t *in_;
    size_t bytes_, sent_bytes_;
    uint32_t next_sequence_;
    uint8_t type_, operation_;
};

TWILL_API const char *twill_reduce_strerror(enum twill_reduce_error error);
/* 0 for no type. */
TWILL_API size_t twill_reduce_element_bytes(enum twill_reduce_type type);

/* out[i] = a[i] combined with b[i], for `count` elements. `out` may be `a` or `b`. */
TWILL_API enum twill_reduce_error twill_reduce_combine(void *out, const void *a, const void *b, size_t count,
                                                       enum twill_reduce_type type,
                                                       enum twill_reduce_operation operation);

/* The two sizes below as constants, for a good config. Both are multiples of 8. */
#define TWILL_REDUCE_ENGINE_BYTES(slot_count, payload_bytes, children, integers_only) \
    ((TWILL_REDUCE_HEADER_BYTES_(children) + (1ull + ((integers_only) ? 1u : (children))) * (payload_bytes)) * \
     (slot_count))
#define TWILL_REDUCE_HOST_BYTES(slot_count) (((slot_count) + 1ull) * sizeof(struct twill_reduce_flight_))

/* Memory is aligned to 8 bytes, and for speed to 64. A size is 0 if the config is bad. An init that fails leaves the
 * struct and the memory as they were, and they must not be used. */
TWILL_API size_t twill_reduce_engine_size(struct twill_reduce_config config);
TWILL_API enum twill_reduce_error twill_reduce_engine_init(struct twill_reduce_engine *engine, void *memory,
                                                           size_t memory_bytes, struct twill_reduce_config config);
/* A packet came from a child (0 to children - 1), or from the parent. If the status says to send, *packet has become
 * the packet to send; its payload lies in the engine until the next call. */
TWILL_API enum twill_reduce_status twill_reduce_engine_on_child(struct twill_reduce_engine *engine, uint32_t child,
                                                                struct twill_reduce_packet *packet);
TWILL_API enum twill_reduce_status twill_reduce_engine_on_parent(struct twill_reduce_engine *engine,
                                                                 struct twill_reduce_packet *packet);

TWILL_API size_t twill_reduce_host_size(struct twill_reduce_config config);
TWILL_API enum twill_reduce_error twill_reduce_host_init(struct twill_reduce_host *host, void *memory,
                                                         size_t memory_bytes, struct twill_reduce_config config);
/* Begins an all-reduce, once the last is done. Every host begins the same ones in the same order. Both buffers stay in
 * place until it is done; `out` may be `in`. */
TWILL_API enum twill_reduce_error twill_reduce_host_start(struct twill_reduce_host *host, void *out, const void *in,
                                                          size_t count, enum twill_reduce_type type,
                                                          enum twill_reduce_operation operation);
/* True: send *packet, whose payload lies in `in`. False: wait for a result or the deadline. O(1). */
TWILL_API bool twill_reduce_host_next_packet(struct twill_reduce_host *host, uint64_t now_ns,
                                             struct twill_reduce_packet *packet);
/* True: the result was new, and is now in `out`. */
TWILL_API bool twill_reduce_host_on_result(struct twill_reduce_host *host, const struct twill_reduce_packet *packet);
/* When a packet is next due to be sent again. A host never gives up by itself: watch `resends`. */
TWILL_API uint64_t twill_reduce_host_deadline_ns(const struct twill_reduce_host *host);
TWILL_API bool twill_reduce_host_done(const struct twill_reduce_host *host);

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

/* shared: forced inlining, for private helpers whose arguments must fold to constants */
#ifndef TWILL_INLINE_
#ifdef __CUDACC__
#define TWILL_INLINE_ static __forceinline__ __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_INLINE_ static inline __attribute__((__always_inline__, __unused__))
#endif
#endif
/* end shared */

/* shared: vector kernels */
#ifndef TWILL_SIMD
#if __STDC_HOSTED__ && !defined(__KERNEL__) && !defined(__CUDACC__) && !defined(_MSC_VER) && \
    ((defined(__x86_64__) && defined(__SSE2__)) || (defined(__AARCH64EL__) && defined(__ARM_NEON)))
#define TWILL_SIMD 1
#else
#define TWILL_SIMD 0
#endif
#endif
#if TWILL_SIMD && defined(__x86_64__)
#include <immintrin.h>
#ifndef TWILL_CPU_HAS
#define TWILL_CPU_HAS(feature) __builtin_cpu_supports(feature)
#endif
#elif TWILL_SIMD && defined(__aarch64__)
#include <arm_neon.h>
#endif
/* end shared */

TWILL_API const char *twill_reduce_strerror(enum twill_reduce_error error)
{
    switch (error) {
    case TWILL_REDUCE_OK: return "no error";
    case TWILL_REDUCE_ERR_CHILDREN: return "children is not 1 to 4096";
    case TWILL_REDUCE_ERR_SLOTS: return "slot_count is not a power of two up to 2^20";
    case TWILL_REDUCE_ERR_PAYLOAD: return "payload_bytes is not a multiple of 8 from 8 to 65536";
    case TWILL_REDUCE_ERR_SIZE: return "the memory is too small, or a size does not fit size_t";
    case TWILL_REDUCE_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_REDUCE_ERR_OPERATION: return "no such type or operation, or a bitwise operation on floats";
    case TWILL_REDUCE_ERR_BUSY: return "the last all-reduce is not done";
    }
    return "unknown error";
}

TWILL_API size_t twill_reduce_element_bytes(enum twill_reduce_type type)
{
    if ((unsigned)type <= TWILL_REDUCE_U64)
        return (size_t)1 << ((unsigned)type / 2);
    if (type == TWILL_REDUCE_F16 || type == TWILL_REDUCE_BF16)
        return 2;
    return type == TWILL_REDUCE_F32 ? 4 : (unsigned)type == TWILL_REDUCE_F64 ? 8 : 0;
}

TWILL_PRIVATE bool twill_reduce_exists_(unsigned type, unsigned operation)
{
    return type <= TWILL_REDUCE_F64 && (operation == TWILL_REDUCE_PRODUCT ||
                                        operation <= (type < TWILL_REDUCE_F32 ? TWILL_REDUCE_XOR : TWILL_REDUCE_MAX));
}

/* -- Portable kernels -- */

#define TWILL_REDUCE_SIGN_ 0x80000000u
#define TWILL_REDUCE_INFINITY_ 0x7f800000u
#define TWILL_REDUCE_NAN_ 0x7fc00000u
#define TWILL_REDUCE_INFINITY_64_ 0x7ff0000000000000
#define TWILL_REDUCE_NAN_64_ 0x7ff8000000000000

/* out = first + others[0] + others[stride] + ..., from the left. Only floats have more than one other. */
struct twill_reduce_job_ {
    uint8_t *out;
    const uint8_t *first, *others;
    size_t bytes, stride;
    uint32_t other_count;
};

TWILL_INLINE_ uint64_t twill_reduce_load_(const uint8_t *from, size_t bytes)
{
    uint64_t value = 0;
    __builtin_memcpy((uint8_t *)&value + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 8 - bytes : 0), from, bytes);
    return value;
}

TWILL_INLINE_ void twill_reduce_store_(uint8_t *to, uint64_t value, size_t bytes)
{
    __builtin_memcpy(to, (uint8_t *)&value + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 8 - bytes : 0), bytes);
}

TWILL_INLINE_ void twill_reduce_integers_(struct twill_reduce_job_ job, size_t at, size_t bytes, bool is_signed,
                                          unsigned operation)
{
    uint64_t sign = (uint64_t)is_signed << (8 * bytes - 1); /* flipping it orders signed numbers as unsigned ones */
    for (; at < job.bytes; at += bytes) {
        uint64_t a = twill_reduce_load_(job.first + at, bytes), b = twill_reduce_load_(job.others + at, bytes);
        if (operation == TWILL_REDUCE_SUM)
            a += b;
        else if (operation == TWILL_REDUCE_PRODUCT)
            a *= b;
        else if (operation <= TWILL_REDUCE_MAX)
            a = ((a ^ sign) < (b ^ sign)) == (operation == TWILL_REDUCE_MIN) ? a : b;
        else
            a = operation == TWILL_REDUCE_AND ? a & b : operation == TWILL_REDUCE_OR ? a | b : a ^ b;
        twill_reduce_store_(job.out + at, a, bytes);
    }
}

/* Drops the low `bits` bits, rounding to nearest even. */
TWILL_INLINE_ uint32_t twill_reduce_round_(uint32_t value, uint32_t bits)
{
    return (value + ((uint32_t)1 << (bits - 1)) - 1 + (value >> bits & 1)) >> bits;
}

/* IEEE 754 addition of two float32s, as bits. Significands carry six further bits, the last of them sticky. */
TWILL_PRIVATE uint32_t twill_reduce_add_f32_(uint32_t a, uint32_t b)
{
    uint32_t large = a << 1 < b << 1 ? b : a, small = large ^ a ^ b, sign = large & TWILL_REDUCE_SIGN_;
    bool subtracts = (a ^ b) >> 31;
    large &= ~TWILL_REDUCE_SIGN_;
    small &= ~TWILL_REDUCE_SIGN_;
    if (large >= TWILL_REDUCE_INFINITY_)
        return large > TWILL_REDUCE_INFINITY_ || (subtracts && small == large) ? TWILL_REDUCE_NAN_ : sign | large;
    if (subtracts && small == large)
        return 0;

    /* Exponents count from the subnormals', so that adding a significand with its leading one gives the encoding. */
    uint32_t exponent = (large >> 23) - (large >> 23 != 0), lower = (small >> 23) - (small >> 23 != 0);
    uint32_t sum = (large - (exponent << 23)) << 6, addend = (small - (lower << 23)) << 6;
    uint32_t shift = exponent - lower < 31 ? exponent - lower : 31;
    addend = addend >> shift | (addend >> shift << shift != addend);
    sum = subtracts ? sum - addend : sum + addend;
    if (sum >> 30) {
        sum = sum >> 1 | (sum & 1);
        exponent++;
    }
    for (; !(sum >> 29) && exponent; exponent--)
        sum <<= 1;
    sum = (exponent << 23) + twill_reduce_round_(sum, 6);
    return sign | (sum < TWILL_REDUCE_INFINITY_ ? sum : TWILL_REDUCE_INFINITY_);
}

/* The rarer operations serve both float32 and float64, as bits in a uint64_t. */
struct twill_reduce_format_ {
    uint64_t sign, infinity, nan;
    int fraction_bits, bias;
};

TWILL_INLINE_ struct twill_reduce_format_ twill_reduce_format_of_(unsigned type)
{
    const struct twill_reduce_format_ f32 = {TWILL_REDUCE_SIGN_, TWILL_REDUCE_INFINITY_, TWILL_REDUCE_NAN_, 23, 127};
    const struct twill_reduce_format_ f64 = {(uint64_t)1 << 63, TWILL_REDUCE_INFINITY_64_, TWILL_REDUCE_NAN_64_, 52,
                                             1023};
    return type == TWILL_REDUCE_F64 ? f64 : f32;
}

/* A size that is finite and not 0: significand * 2^(exponent - bias - 62), so that a normal one has bit 62 on top. */
struct twill_reduce_size_ {
    uint64_t significand;
    int exponent;
};

/* The lowest bit stays set if any that was shifted out was: that is all that rounding needs of them. */
TWILL_PRIVATE uint64_t twill_reduce_shift_sticky_(uint64_t value, int bits)
{
    return bits < 64 ? value >> bits | (value >> bits << bits != value) : value != 0;
}

TWILL_PRIVATE struct twill_reduce_size_ twill_reduce_normalize_(uint64_t significand, int exponent)
{
    const int left = __builtin_clzll(significand) - 1;
    struct twill_reduce_size_ size = {left < 0 ? twill_reduce_shift_sticky_(significand, 1) : significand << left,
                                      exponent - left};
    return size;
}

TWILL_PRIVATE struct twill_reduce_size_ twill_reduce_unpack_(uint64_t bits, const struct twill_reduce_format_ *format)
{
    const uint64_t field = bits >> format->fraction_bits, exponent = field ? field : 1;
    const uint64_t significand = bits - ((exponent - 1) << format->fraction_bits);
    return twill_reduce_normalize_(significand << (62 - format->fraction_bits), (int)exponent);
}

/* Rounds to nearest even. A carry out of the significand lands in the exponent, as it should. */
TWILL_PRIVATE uint64_t twill_reduce_pack_(struct twill_reduce_size_ size, const struct twill_reduce_format_ *format)
{
    const int spare_bits = 62 - format->fraction_bits;
    if (size.exponent > 2 * format->bias)
        return format->infinity;
    if (size.exponent < 1) {
        size.significand = twill_reduce_shift_sticky_(size.significand, 1 - size.exponent);
        size.exponent = 1;
    }
    size.significand += ((uint64_t)1 << (spare_bits - 1)) - 1 + (size.significand >> spare_bits & 1);
    return ((uint64_t)(size.exponent - 1) << format->fraction_bits) + (size.significand >> spare_bits);
}

/* Neither of these takes a NaN, and `large` is at least as large in size as `small`. */
TWILL_PRIVATE uint64_t twill_reduce_add_(uint64_t large, uint64_t small, const struct twill_reduce_format_ *format)
{
    const uint64_t sign = large & format->sign, large_size = large ^ sign, small_size = small & ~format->sign;
    const bool subtracts = (large ^ small) & format->sign;
    if (subtracts && large_size == small_size)
        return large_size == format->infinity ? format->nan : 0;
    if (large_size == format->infinity || small_size == 0)
        return large;
    struct twill_reduce_size_ a = twill_reduce_unpack_(large_size, format),
                              b = twill_reduce_unpack_(small_size, format);
    const uint64_t addend = twill_reduce_shift_sticky_(b.significand, a.exponent - b.exponent);
    const uint64_t sum = subtracts ? a.significand - addend : a.significand + addend;
    return sign | twill_reduce_pack_(twill_reduce_normalize_(sum, a.exponent), format);
}

TWILL_PRIVATE uint64_t twill_reduce_multiply_(uint64_t large, uint64_t small, const struct twill_reduce_format_ *format)
{
    const uint64_t sign = (large ^ small) & format->sign, large_size = large & ~format->sign,
                   small_size = small & ~format->sign;
    if (large_size == format->infinity)
        return small_size == 0 ? format->nan : sign | format->infinity;
    if (small_size == 0)
        return sign;
    struct twill_reduce_size_ a = twill_reduce_unpack_(large_size, format),
                              b = twill_reduce_unpack_(small_size, format);
    /* The high half of the 128-bit product, by long multiplication; the low half is only sticky. */
    const uint64_t a1 = a.significand >> 32, a0 = a.significand & 0xffffffffu;
    const uint64_t b1 = b.significand >> 32, b0 = b.significand & 0xffffffffu;
    const uint64_t high = a1 * b1 + ((a1 * b0 + a0 * b1 + (a0 * b0 >> 32)) >> 32);
    const uint64_t product = high | (a.significand * b.significand != 0);
    return sign |
           twill_reduce_pack_(twill_reduce_normalize_(product, a.exponent + b.exponent - format->bias + 2), format);
}

TWILL_PRIVATE uint64_t twill_reduce_two_floats_(uint64_t a, uint64_t b, const struct twill_reduce_format_ *format,
                                                unsigned operation)
{
    const uint64_t large = (a & ~format->sign) < (b & ~format->sign) ? b : a, small = large ^ a ^ b;
    if ((large & ~format->sign) > format->infinity)
        return format->nan;
    if (operation == TWILL_REDUCE_SUM)
        return twill_reduce_add_(large, small, format);
    if (operation == TWILL_REDUCE_PRODUCT)
        return twill_reduce_multiply_(large, small, format);
    /* The larger in size is the minimum exactly if it is negative; of x and -x, either may count as the larger. */
    return ((large & format->sign) != 0) == (operation == TWILL_REDUCE_MIN) ? large : small;
}

TWILL_PRIVATE uint32_t twill_reduce_widen_(const uint8_t *from, unsigned type)
{
    if (type == TWILL_REDUCE_F32)
        return (uint32_t)twill_reduce_load_(from, 4);
    uint32_t bits = (uint32_t)twill_reduce_load_(from, 2) << 16;
    uint32_t sign = bits & TWILL_REDUCE_SIGN_, size = (bits ^ sign) >> 3, exponent = 127 - 15;
    if (type == TWILL_REDUCE_BF16 || !size)
        return bits;
    if (size >> 23 == 31)
        return sign | TWILL_REDUCE_INFINITY_ | size;
    for (; !(size >> 23); size <<= 1)
        exponent--;
    return sign | (size + (exponent << 23));
}

TWILL_PRIVATE uint32_t twill_reduce_narrow_(uint32_t bits, unsigned type)
{
    if ((bits & ~TWILL_REDUCE_SIGN_) > TWILL_REDUCE_INFINITY_)
        return type == TWILL_REDUCE_F32 ? TWILL_REDUCE_NAN_ : type == TWILL_REDUCE_F16 ? 0x7e00 : 0x7fc0;
    if (type != TWILL_REDUCE_F16)
        return type == TWILL_REDUCE_F32 ? bits : twill_reduce_round_(bits, 16);
    uint32_t sign = bits >> 31 << 15, size = bits & ~TWILL_REDUCE_SIGN_, exponent = size >> 23;
    if (exponent >= 127 + 16)
        return sign | 0x7c00;
    if (exponent > 127 - 15)
        return sign | twill_reduce_round_(size - ((uint32_t)(127 - 15) << 23), 13);
    return exponent < 127 - 25 ? sign : sign | twill_reduce_round_((size & 0x7fffff) | 0x800000, 126 - exponent);
}

/* These three start at byte `at`. */
TWILL_PRIVATE void twill_reduce_portable_f64_(struct twill_reduce_job_ job, size_t at, unsigned operation)
{
    const struct twill_reduce_format_ format = twill_reduce_format_of_(TWILL_REDUCE_F64);
    for (; at < job.bytes; at += 8) {
        uint64_t result = twill_reduce_load_(job.first + at, 8);
        for (uint32_t i = 0; i < job.other_count; i++)
            result = twill_reduce_two_floats_(result, twill_reduce_load_(job.others + i * job.stride + at, 8), &format,
                                              operation);
        twill_reduce_store_(job.out + at, (result & ~format.sign) > format.infinity ? format.nan : result, 8);
    }
}

TWILL_PRIVATE void twill_reduce_portable_f32_(struct twill_reduce_job_ job, size_t at, unsigned type,
                                              unsigned operation)
{
    const struct twill_reduce_format_ format = twill_reduce_format_of_(TWILL_REDUCE_F32);
    for (; at < job.bytes; at += type == TWILL_REDUCE_F32 ? 4 : 2) {
        uint32_t result = twill_reduce_widen_(job.first + at, type);
        for (uint32_t i = 0; i < job.other_count; i++) {
            uint32_t other = twill_reduce_widen_(job.others + i * job.stride + at, type);
            result = operation == TWILL_REDUCE_SUM
                         ? twill_reduce_add_f32_(result, other)
                         : (uint32_t)twill_reduce_two_floats_(result, other, &format, operation);
        }
        if (type == TWILL_REDUCE_F32)
            twill_reduce_store_(job.out + at, twill_reduce_narrow_(result, type), 4);
        else
            twill_reduce_store_(job.out + at, twill_reduce_narrow_(result, type), 2);
    }
}

TWILL_PRIVATE void twill_reduce_portable_(struct twill_reduce_job_ job, size_t at, unsigned type, unsigned operation)
{
    switch (type / 2) {
    case 0: twill_reduce_integers_(job, at, 1, type % 2 == 0, operation); return;
    case 1: twill_reduce_integers_(job, at, 2, type % 2 == 0, operation); return;
    case 2: twill_reduce_integers_(job, at, 4, type % 2 == 0, operation); return;
    case 3: twill_reduce_integers_(job, at, 8, type % 2 == 0, operation); return;
    default: break;
    }
    if (type == TWILL_REDUCE_F64)
        twill_reduce_portable_f64_(job, at, operation);
    else
        twill_reduce_portable_f32_(job, at, type, operation);
}

/* -- Vector kernels. Each does whole vectors and returns the bytes done. -- */

#if TWILL_SIMD && (defined(__x86_64__) || defined(__aarch64__))

/* The 23 integer loops for each vector width are written once, in the compilers' vector arithmetic. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `element` is a type */
#define TWILL_REDUCE_LOOP_(width, element, expression) \
    { \
        typedef element vector __attribute__((__vector_size__(width))); \
        _Pragma("GCC unroll 2") for (size_t at = 0; at < bytes; at += (width)) \
        { \
            vector a, b; \
            __builtin_memcpy(&a, first + at, width); \
            __builtin_memcpy(&b, second + at, width); \
            a = (expression); \
            __builtin_memcpy(out + at, &a, width); \
        } \
        return bytes; \
    }
#define TWILL_REDUCE_BOUND_(width, element) \
    if (operation == TWILL_REDUCE_MIN) \
        TWILL_REDUCE_LOOP_(width, element, b ^ ((a ^ b) & (vector)(a < b))) \
    TWILL_REDUCE_LOOP_(width, element, b ^ ((a ^ b) & (vector)(a > b)))
#define TWILL_REDUCE_WIDTH_(width, bits) \
    if (operation == TWILL_REDUCE_SUM) \
        TWILL_REDUCE_LOOP_(width, uint##bits##_t, a + b) \
    if (type == TWILL_REDUCE_I##bits) { \
        TWILL_REDUCE_BOUND_(width, int##bits##_t) \
    } \
    TWILL_REDUCE_BOUND_(width, uint##bits##_t)
#define TWILL_REDUCE_INTEGERS_(width) \
    bytes -= bytes % (width); \
    if (operation == TWILL_REDUCE_AND) \
        TWILL_REDUCE_LOOP_(width, uint64_t, a &b) \
    if (operation == TWILL_REDUCE_OR) \
        TWILL_REDUCE_LOOP_(width, uint64_t, a | b) \
    if (operation == TWILL_REDUCE_XOR) \
        TWILL_REDUCE_LOOP_(width, uint64_t, a ^ b) \
    switch (type / 2) { \
    case 0: TWILL_REDUCE_WIDTH_(width, 8) \
    case 1: TWILL_REDUCE_WIDTH_(width, 16) \
    case 2: TWILL_REDUCE_WIDTH_(width, 32) \
    default: TWILL_REDUCE_WIDTH_(width, 64) \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* The float loop of one type, over an instruction set's load and store. The plain float32 sum has a loop of its own. */
#define TWILL_REDUCE_FLOAT_LOOP_(isa, vector, type, others_, expression) \
    { \
        const size_t step = sizeof(vector) / ((type) == TWILL_REDUCE_F16 || (type) == TWILL_REDUCE_BF16 ? 2 : 1), \
                     bytes = job.bytes - job.bytes % step; \
        _Pragma("GCC unroll 2") for (size_t at = 0; at < bytes; at += step) \
        { \
            vector a = twill_reduce_load_##isa##_(job.first + at, type); \
            for (uint32_t i = 0; i < (others_); i++) { \
                const vector b = twill_reduce_load_##isa##_(job.others + i * job.stride + at, type); \
                a = (expression); \
            } \
            twill_reduce_store_##isa##_(job.out + at, a, type); \
        } \
        return bytes; \
    }
#define TWILL_REDUCE_FLOATS_(isa, vector) \
    const struct twill_reduce_job_ job = *shared_job; \
    if (type == TWILL_REDUCE_F32 && job.other_count == 1) \
        TWILL_REDUCE_FLOAT_LOOP_(isa, vector, TWILL_REDUCE_F32, 1, a + b) \
    if (type == TWILL_REDUCE_F32) \
        TWILL_REDUCE_FLOAT_LOOP_(isa, vector, TWILL_REDUCE_F32, job.other_count, a + b) \
    if (type == TWILL_REDUCE_F16) \
        TWILL_REDUCE_FLOAT_LOOP_(isa, vector, TWILL_REDUCE_F16, job.other_count, a + b) \
    TWILL_REDUCE_FLOAT_LOOP_(isa, vector, TWILL_REDUCE_BF16, job.other_count, a + b)

/* The rarer kernels: products, float64, and the bounds of floats. The minimum keeps the bits of each operand that is
 * not the greater. Equal ones are so ORed, which prefers -0, and unordered ones too, which keeps a NaN. The maximum is
 * -min(-a, -b). */
/* NOLINTBEGIN(bugprone-macro-parentheses): `vector` and `bits` are types */
#define TWILL_REDUCE_MINIMUM_(vector, bits, a, b) \
    (vector)(((bits)(a) & ~(bits)((a) > (b))) | ((bits)(b) & ~(bits)((a) < (b))))
#define TWILL_REDUCE_RARE_TYPE_(isa, vector, bits, type) \
    if (operation == TWILL_REDUCE_PRODUCT) \
        TWILL_REDUCE_FLOAT_LOOP_(isa, vector, type, job.other_count, a *b) \
    if (operation == TWILL_REDUCE_MIN) \
        TWILL_REDUCE_FLOAT_LOOP_(isa, vector, type, job.other_count, TWILL_REDUCE_MINIMUM_(vector, bits, a, b)) \
    TWILL_REDUCE_FLOAT_LOOP_(isa, vector, type, job.other_count, -TWILL_REDUCE_MINIMUM_(vector, bits, -a, -b))
#define TWILL_REDUCE_RARE_FLOATS_(isa, floats, doubles, bits) \
    const struct twill_reduce_job_ job = *shared_job; \
    if (operation == TWILL_REDUCE_SUM && job.other_count == 1) \
        TWILL_REDUCE_FLOAT_LOOP_(isa##_f64, doubles, TWILL_REDUCE_F64, 1, a + b) \
    if (operation == TWILL_REDUCE_SUM) \
        TWILL_REDUCE_FLOAT_LOOP_(isa##_f64, doubles, TWILL_REDUCE_F64, job.other_count, a + b) \
    switch (type) { \
    case TWILL_REDUCE_F32: TWILL_REDUCE_RARE_TYPE_(isa, floats, bits, TWILL_REDUCE_F32) \
    case TWILL_REDUCE_F16: TWILL_REDUCE_RARE_TYPE_(isa, floats, bits, TWILL_REDUCE_F16) \
    case TWILL_REDUCE_BF16: TWILL_REDUCE_RARE_TYPE_(isa, floats, bits, TWILL_REDUCE_BF16) \
    default: TWILL_REDUCE_RARE_TYPE_(isa##_f64, doubles, bits, TWILL_REDUCE_F64) \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define TWILL_REDUCE_INTEGER_PRODUCTS_(width) \
    bytes -= bytes % (width); \
    switch (type / 2) { \
    case 0: TWILL_REDUCE_LOOP_(width, uint8_t, a *b) \
    case 1: TWILL_REDUCE_LOOP_(width, uint16_t, a *b) \
    case 2: TWILL_REDUCE_LOOP_(width, uint32_t, a *b) \
    default: TWILL_REDUCE_LOOP_(width, uint64_t, a *b) \
    }
#endif

#if TWILL_SIMD && defined(__x86_64__)

#define TWILL_REDUCE_AVX2_ __attribute__((__target__("avx2,f16c"))) /* every CPU with AVX2 has F16C */
#define TWILL_REDUCE_AVX512_ __attribute__((__target__("avx512f,avx512bw")))

TWILL_REDUCE_AVX2_ TWILL_INLINE_ __m256 twill_reduce_load_avx2_(const void *from, unsigned type)
{
    if (type == TWILL_REDUCE_F32)
        return _mm256_loadu_ps((const float *)from);
    __m128i halves = _mm_loadu_si128((const __m128i *)from);
    return type == TWILL_REDUCE_F16 ? _mm256_cvtph_ps(halves)
                                    : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

TWILL_REDUCE_AVX2_ TWILL_INLINE_ void twill_reduce_store_avx2_(void *to, __m256 sum, unsigned type)
{
    sum = _mm256_blendv_ps(sum, _mm256_castsi256_ps(_mm256_set1_epi32(TWILL_REDUCE_NAN_)),
                           _mm256_cmp_ps(sum, sum, _CMP_UNORD_Q));
    if (type == TWILL_REDUCE_F32) {
        _mm256_storeu_ps((float *)to, sum);
    } else if (type == TWILL_REDUCE_F16) {
        _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(sum, _MM_FROUND_TO_NEAREST_INT));
    } else {
        __m256i bits = _mm256_castps_si256(sum), odd = _mm256_srli_epi32(_mm256_slli_epi32(bits, 15), 31);
        bits = _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff)), 16);
        _mm_storeu_si128((__m128i *)to,
                         _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1)));
    }
}

TWILL_REDUCE_AVX2_ TWILL_INLINE_ __m256d twill_reduce_load_avx2_f64_(const void *from, unsigned type)
{
    (void)type;
    return _mm256_loadu_pd((const double *)from);
}

TWILL_REDUCE_AVX2_ TWILL_INLINE_ void twill_reduce_store_avx2_f64_(void *to, __m256d result, unsigned type)
{
    const __m256d nan = _mm256_castsi256_pd(_mm256_set1_epi64x(TWILL_REDUCE_NAN_64_));
    (void)type;
    _mm256_storeu_pd((double *)to, _mm256_blendv_pd(result, nan, _mm256_cmp_pd(result, result, _CMP_UNORD_Q)));
}

/* The forms with a full mask, because the plain ones make g++ 12 warn about its own headers. */
TWILL_REDUCE_AVX512_ TWILL_INLINE_ __m512 twill_reduce_load_avx512_(const void *from, unsigned type)
{
    if (type == TWILL_REDUCE_F32)
        return _mm512_loadu_ps(from);
    __m256i halves = _mm256_loadu_si256((const __m256i *)from);
    return type == TWILL_REDUCE_F16
               ? _mm512_maskz_cvtph_ps(0xffff, halves)
               : _mm512_castsi512_ps(_mm512_maskz_slli_epi32(0xffff, _mm512_maskz_cvtepu16_epi32(0xffff, halves), 16));
}

TWILL_REDUCE_AVX512_ TWILL_INLINE_ void twill_reduce_store_avx512_(void *to, __m512 sum, unsigned type)
{
    __m512i bits = _mm512_mask_mov_epi32(_mm512_castps_si512(sum), _mm512_cmpunord_ps_mask(sum, sum),
                                         _mm512_set1_epi32(TWILL_REDUCE_NAN_));
    if (type == TWILL_REDUCE_F32) {
        _mm512_storeu_si512(to, bits);
    } else if (type == TWILL_REDUCE_F16) {
        _mm256_storeu_si256((__m256i *)to,
                            _mm512_maskz_cvtps_ph(0xffff, _mm512_castsi512_ps(bits), _MM_FROUND_TO_NEAREST_INT));
    } else {
        __mmask16 odd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000));
        bits = _mm512_mask_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd, bits,
                                     _mm512_set1_epi32(0x8000));
        _mm256_storeu_si256((__m256i *)to,
                            _mm512_maskz_cvtepi32_epi16(0xffff, _mm512_maskz_srli_epi32(0xffff, bits, 16)));
    }
}

TWILL_REDUCE_AVX2_ TWILL_PRIVATE size_t twill_reduce_floats_avx2_(const struct twill_reduce_job_ *shared_job,
                                                                  unsigned type)
{
    TWILL_REDUCE_FLOATS_(avx2, __m256);
}

TWILL_REDUCE_AVX512_ TWILL_PRIVATE size_t twill_reduce_floats_avx512_(const struct twill_reduce_job_ *shared_job,
                                                                      unsigned type)
{
    TWILL_REDUCE_FLOATS_(avx512, __m512);
}

TWILL_REDUCE_AVX2_ TWILL_PRIVATE size_t twill_reduce_integers_avx2_(uint8_t *out, const uint8_t *first,
                                                                    const uint8_t *second, size_t bytes, unsigned type,
                                                                    unsigned operation)
{
    TWILL_REDUCE_INTEGERS_(32);
}

TWILL_REDUCE_AVX512_ TWILL_PRIVATE size_t twill_reduce_integers_avx512_(uint8_t *out, const uint8_t *first,
                                                                        const uint8_t *second, size_t bytes,
                                                                        unsigned type, unsigned operation)
{
    TWILL_REDUCE_INTEGERS_(64);
}

TWILL_REDUCE_AVX2_ TWILL_PRIVATE size_t twill_reduce_rare_floats_(const struct twill_reduce_job_ *shared_job,
                                                                  unsigned type, unsigned operation)
{
    TWILL_REDUCE_RARE_FLOATS_(avx2, __m256, __m256d, __m256i);
}

TWILL_REDUCE_AVX2_ TWILL_PRIVATE size_t twill_reduce_integer_products_(uint8_t *out, const uint8_t *first,
                                                                       const uint8_t *second, size_t bytes,
                                                                       unsigned type)
{
    TWILL_REDUCE_INTEGER_PRODUCTS_(32);
}

#elif TWILL_SIMD && defined(__aarch64__)

TWILL_INLINE_ float32x4_t twill_reduce_load_neon_(const uint8_t *from, unsigned type)
{
    if (type == TWILL_REDUCE_F32)
        return vreinterpretq_f32_u8(vld1q_u8(from));
    return type == TWILL_REDUCE_F16 ? vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)))
                                    : vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(from)), 16));
}

TWILL_INLINE_ void twill_reduce_store_neon_(uint8_t *to, float32x4_t sum, unsigned type)
{
    uint32x4_t bits = vbslq_u32(vceqq_f32(sum, sum), vreinterpretq_u32_f32(sum), vdupq_n_u32(TWILL_REDUCE_NAN_));
    uint32x4_t rounding = vaddq_u32(vshrq_n_u32(vshlq_n_u32(bits, 15), 31), vdupq_n_u32(0x7fff));
    if (type == TWILL_REDUCE_F32)
        vst1q_u8(to, vreinterpretq_u8_u32(bits));
    else if (type == TWILL_REDUCE_F16)
        vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(vreinterpretq_f32_u32(bits))));
    else
        vst1_u8(to, vreinterpret_u8_u16(vaddhn_u32(bits, rounding)));
}

TWILL_INLINE_ float64x2_t twill_reduce_load_neon_f64_(const uint8_t *from, unsigned type)
{
    (void)type;
    return vreinterpretq_f64_u8(vld1q_u8(from));
}

TWILL_INLINE_ void twill_reduce_store_neon_f64_(uint8_t *to, float64x2_t result, unsigned type)
{
    const uint64x2_t nan = vdupq_n_u64(TWILL_REDUCE_NAN_64_);
    (void)type;
    vst1q_u8(to, vreinterpretq_u8_u64(vbslq_u64(vceqq_f64(result, result), vreinterpretq_u64_f64(result), nan)));
}

TWILL_PRIVATE size_t twill_reduce_rare_floats_(const struct twill_reduce_job_ *shared_job, unsigned type,
                                               unsigned operation)
{
    TWILL_REDUCE_RARE_FLOATS_(neon, float32x4_t, float64x2_t, uint64x2_t);
}

TWILL_PRIVATE size_t twill_reduce_integer_products_(uint8_t *out, const uint8_t *first, const uint8_t *second,
                                                    size_t bytes, unsigned type)
{
    TWILL_REDUCE_INTEGER_PRODUCTS_(16);
}

TWILL_PRIVATE size_t twill_reduce_floats_neon_(const struct twill_reduce_job_ *shared_job, unsigned type)
{
    TWILL_REDUCE_FLOATS_(neon, float32x4_t);
}

TWILL_PRIVATE size_t twill_reduce_integers_neon_(uint8_t *out, const uint8_t *first, const uint8_t *second,
                                                 size_t bytes, unsigned type, unsigned operation)
{
    TWILL_REDUCE_INTEGERS_(16);
}

#endif

#if TWILL_SIMD && (defined(__x86_64__) || defined(__aarch64__))
TWILL_PRIVATE bool twill_reduce_is_rare_(unsigned type, unsigned operation)
{
    return type < TWILL_REDUCE_F32 ? operation == TWILL_REDUCE_PRODUCT
                                   : type == TWILL_REDUCE_F64 || operation != TWILL_REDUCE_SUM;
}

TWILL_PRIVATE size_t twill_reduce_rare_(const struct twill_reduce_job_ *job, unsigned type, unsigned operation)
{
    return type >= TWILL_REDUCE_F32
               ? twill_reduce_rare_floats_(job, type, operation)
               : twill_reduce_integer_products_(job->out, job->first, job->others, job->bytes, type);
}
#endif

TWILL_PRIVATE void twill_reduce_run_(const struct twill_reduce_job_ *job, unsigned type, unsigned operation)
{
    size_t done = 0;
#if TWILL_SIMD && defined(__x86_64__)
    if (twill_reduce_is_rare_(type, operation))
        done = TWILL_CPU_HAS("avx2") ? twill_reduce_rare_(job, type, operation) : 0;
    else if (TWILL_CPU_HAS("avx512bw"))
        done = type >= TWILL_REDUCE_F32
                   ? twill_reduce_floats_avx512_(job, type)
                   : twill_reduce_integers_avx512_(job->out, job->first, job->others, job->bytes, type, operation);
    else if (TWILL_CPU_HAS("avx2"))
        done = type >= TWILL_REDUCE_F32
                   ? twill_reduce_floats_avx2_(job, type)
                   : twill_reduce_integers_avx2_(job->out, job->first, job->others, job->bytes, type, operation);
#elif TWILL_SIMD && defined(__aarch64__)
    if (twill_reduce_is_rare_(type, operation))
        done = twill_reduce_rare_(job, type, operation);
    else if (type >= TWILL_REDUCE_F32)
        done = twill_reduce_floats_neon_(job, type);
    else
        done = twill_reduce_integers_neon_(job->out, job->first, job->others, job->bytes, type, operation);
#endif
    if (done < job->bytes)
        twill_reduce_portable_(*job, done, type, operation);
}

TWILL_API enum twill_reduce_error twill_reduce_combine(void *out, const void *a, const void *b, size_t count,
                                                       enum twill_reduce_type type,
                                                       enum twill_reduce_operation operation)
{
    if (!twill_reduce_exists_((unsigned)type, (unsigned)operation))
        return TWILL_REDUCE_ERR_OPERATION;
    struct twill_reduce_job_ job = {
        (uint8_t *)out, (const uint8_t *)a, (const uint8_t *)b, count * twill_reduce_element_bytes(type), 0, 1};
    twill_reduce_run_(&job, (unsigned)type, (unsigned)operation);
    return TWILL_REDUCE_OK;
}

/* -- The engine --
 *
 * Packet n uses slot n mod slot_count, and a host sends it only when it has the result of n - slot_count. So a slot
 * gathers one number and remembers the result before it: no child can need an older result or send a newer packet. */

struct twill_reduce_shape_ {
    uint32_t bytes; /* 0: no packet yet */
    uint8_t type, operation;
};

/* A bit for each child follows it; then, from header_bytes_ on, the last result and the packets being gathered. */
struct twill_reduce_slot_ {
    uint32_t sequence, arrived;
    struct twill_reduce_shape_ gathering, result;
};

TWILL_PRIVATE enum twill_reduce_error twill_reduce_check_(const struct twill_reduce_config *config)
{
    if (!config->slot_count || config->slot_count > (uint32_t)1 << 20 || config->slot_count & (config->slot_count - 1))
        return TWILL_REDUCE_ERR_SLOTS;
    bool fits = config->payload_bytes && config->payload_bytes <= 65536 && config->payload_bytes % 8 == 0;
    return fits ? TWILL_REDUCE_OK : TWILL_REDUCE_ERR_PAYLOAD;
}

TWILL_PRIVATE enum twill_reduce_error twill_reduce_check_memory_(const void *memory, size_t memory_bytes, size_t needed)
{
    if (!needed || memory_bytes < needed)
        return TWILL_REDUCE_ERR_SIZE;
    return memory && (uintptr_t)memory % 8 == 0 ? TWILL_REDUCE_OK : TWILL_REDUCE_ERR_ALIGNMENT;
}

#define TWILL_REDUCE_HEADER_BYTES_(children) ((sizeof(struct twill_reduce_slot_) + ((children) + 7) / 8 + 63) / 64 * 64)

TWILL_PRIVATE size_t twill_reduce_size_or_0_(uint64_t bytes) { return (size_t)bytes == bytes ? (size_t)bytes : 0; }

TWILL_API size_t twill_reduce_engine_size(struct twill_reduce_config config)
{
    if (twill_reduce_check_(&config) || !config.children || config.children > TWILL_REDUCE_MAX_CHILDREN)
        return 0;
    return twill_reduce_size_or_0_(
        TWILL_REDUCE_ENGINE_BYTES(config.slot_count, config.payload_bytes, config.children, config.integers_only));
}

TWILL_PRIVATE struct twill_reduce_slot_ *twill_reduce_slot_of_(const struct twill_reduce_engine *engine,
                                                               uint32_t sequence)
{
    void *slot = engine->memory_ + (sequence & (engine->config_.slot_count - 1)) * engine->slot_bytes_;
    return (struct twill_reduce_slot_ *)slot;
}

TWILL_API enum twill_reduce_error twill_reduce_engine_init(struct twill_reduce_engine *engine, void *memory,
                                                           size_t memory_bytes, struct twill_reduce_config config)
{
    size_t needed = twill_reduce_engine_size(config);
    enum twill_reduce_error error = twill_reduce_check_(&config);
    if (!error && (!config.children || config.children > TWILL_REDUCE_MAX_CHILDREN))
        error = TWILL_REDUCE_ERR_CHILDREN;
    if (!error)
        error = twill_reduce_check_memory_(memory, memory_bytes, needed);
    if (error)
        return error;
    struct twill_reduce_engine fresh = {{0, 0, 0, 0},
                                        config,
                                        (uint8_t *)memory,
                                        (size_t)TWILL_REDUCE_HEADER_BYTES_(config.children),
                                        (size_t)(needed / config.slot_count)};
    *engine = fresh;
    for (uint32_t i = 0; i < config.slot_count; i++) {
        struct twill_reduce_slot_ *slot = twill_reduce_slot_of_(engine, config.first_sequence + i);
        __builtin_memset(slot, 0, engine->header_bytes_);
        slot->sequence = config.first_sequence + i;
    }
    return TWILL_REDUCE_OK;
}

TWILL_PRIVATE bool twill_reduce_fits_(struct twill_reduce_shape_ shape, const struct twill_reduce_packet *packet)
{
    return packet->payload_bytes == shape.bytes && packet->type == shape.type && packet->operation == shape.operation;
}

TWILL_PRIVATE enum twill_reduce_status twill_reduce_drop_(uint64_t *counter)
{
    ++*counter;
    return TWILL_REDUCE_DROPPED;
}

/* The result is in its place: the slot goes on to its next number. */
TWILL_PRIVATE enum twill_reduce_status twill_reduce_finish_(struct twill_reduce_engine *engine,
                                                            struct twill_reduce_slot_ *slot,
                                                            struct twill_reduce_packet *packet)
{
    engine->counters.results++;
    slot->result = slot->gathering;
    slot->sequence += engine->config_.slot_count;
    slot->arrived = 0;
    __builtin_memset(slot + 1, 0, (engine->config_.children + 7) / 8);
    packet->payload = (uint8_t *)slot + engine->header_bytes_;
    return TWILL_REDUCE_BROADCAST;
}

/* Takes in a child's packet. After the last one, the outcome is at `outcome`. Integers are combined as they come. */
TWILL_PRIVATE void twill_reduce_gather_(const struct twill_reduce_config *config, uint8_t *outcome, uint8_t *gathered,
                                        uint32_t arrived, uint32_t child, const struct twill_reduce_packet *packet)
{
    bool is_last = arrived == config->children;
    const uint8_t *payload = (const uint8_t *)packet->payload;
    struct twill_reduce_job_ job = {is_last ? outcome : gathered, gathered, payload, packet->payload_bytes, 0, 1};
    if (packet->type >= TWILL_REDUCE_F32) {
        __builtin_memcpy(gathered + (size_t)child * config->payload_bytes, payload, job.bytes);
        job.stride = config->payload_bytes;
        job.others = gathered + job.stride;
        job.other_count = config->children - 1;
        if (is_last)
            twill_reduce_run_(&job, packet->type, packet->operation);
    } else if (arrived == 1) {
        __builtin_memcpy(job.out, payload, job.bytes);
    } else {
        twill_reduce_run_(&job, packet->type, packet->operation);
    }
}

TWILL_API enum twill_reduce_status twill_reduce_engine_on_child(struct twill_reduce_engine *engine, uint32_t child,
                                                                struct twill_reduce_packet *packet)
{
    const struct twill_reduce_config *config = &engine->config_;
    if (child >= config->children || !twill_reduce_exists_(packet->type, packet->operation) ||
        (config->integers_only && packet->type >= TWILL_REDUCE_F32) ||
        packet->payload_bytes - 1 >= config->payload_bytes ||
        packet->payload_bytes & (twill_reduce_element_bytes((enum twill_reduce_type)packet->type) - 1))
        return twill_reduce_drop_(&engine->counters.malformed);

    struct twill_reduce_slot_ *slot = twill_reduce_slot_of_(engine, packet->sequence);
    uint8_t *result = (uint8_t *)slot + engine->header_bytes_, *gathered = result + config->payload_bytes;
    bool is_answered = packet->sequence == slot->sequence - config->slot_count && slot->result.bytes;
    if (!is_answered && packet->sequence != slot->sequence)
        return twill_reduce_drop_(&engine->counters.out_of_window);
    if ((is_answered || slot->arrived) && !twill_reduce_fits_(is_answered ? slot->result : slot->gathering, packet))
        return twill_reduce_drop_(&engine->counters.malformed);
    if (is_answered) {
        engine->counters.duplicates++;
        packet->payload = result;
        return TWILL_REDUCE_REPLY;
    }

    uint8_t *seen = (uint8_t *)(slot + 1) + child / 8, bit = (uint8_t)(1u << child % 8);
    if (*seen & bit) {
        engine->counters.duplicates++;
        /* While the parent's answer is missing, every child asks again. Passing on one child's requests is enough. */
        if (slot->arrived < config->children || child)
            return TWILL_REDUCE_DROPPED;
    } else {
        struct twill_reduce_shape_ shape = {packet->payload_bytes, packet->type, packet->operation};
        *seen |= bit;
        slot->gathering = shape;
        twill_reduce_gather_(config, config->has_parent ? gathered : result, gathered, ++slot->arrived, child, packet);
        if (slot->arrived < config->children)
            return TWILL_REDUCE_KEPT;
        if (!config->has_parent)
            return twill_reduce_finish_(engine, slot, packet);
    }
    packet->payload = gathered;
    return TWILL_REDUCE_SEND_UP;
}

TWILL_API enum twill_reduce_status twill_reduce_engine_on_parent(struct twill_reduce_engine *engine,
                                                                 struct twill_reduce_packet *packet)
{
    struct twill_reduce_slot_ *slot = twill_reduce_slot_of_(engine, packet->sequence);
    if (packet->sequence == slot->sequence - engine->config_.slot_count)
        return twill_reduce_drop_(&engine->counters.duplicates);
    if (packet->sequence != slot->sequence || slot->arrived < engine->config_.children)
        return twill_reduce_drop_(&engine->counters.out_of_window);
    if (!twill_reduce_fits_(slot->gathering, packet))
        return twill_reduce_drop_(&engine->counters.malformed);
    __builtin_memcpy((uint8_t *)slot + engine->header_bytes_, packet->payload, packet->payload_bytes);
    return twill_reduce_finish_(engine, slot, packet);
}

/* -- The host -- */

/* The packets in flight form a ring, in the order in which they were last sent. One that is out of it points at itself.
 */
struct twill_reduce_flight_ {
    uint64_t sent_ns, offset;
    uint32_t sequence, older, newer, padding; /* 32 bytes on every target */
};

TWILL_API size_t twill_reduce_host_size(struct twill_reduce_config config)
{
    return twill_reduce_check_(&config) ? 0 : twill_reduce_size_or_0_(TWILL_REDUCE_HOST_BYTES(config.slot_count));
}

TWILL_API enum twill_reduce_error twill_reduce_host_init(struct twill_reduce_host *host, void *memory,
                                                         size_t memory_bytes, struct twill_reduce_config config)
{
    enum twill_reduce_error error = twill_reduce_check_(&config);
    if (!error)
        error = twill_reduce_check_memory_(memory, memory_bytes, twill_reduce_host_size(config));
    if (error)
        return error;
    __builtin_memset(host, 0, sizeof *host);
    host->config_ = config;
    host->flights_ = (struct twill_reduce_flight_ *)memory;
    host->next_sequence_ = config.first_sequence;
    for (uint32_t i = 0; i <= config.slot_count; i++)
        host->flights_[i].older = host->flights_[i].newer = i;
    return TWILL_REDUCE_OK;
}

/* The slot that has waited longest, or slot_count. */
TWILL_PRIVATE uint32_t twill_reduce_oldest_(const struct twill_reduce_host *host)
{
    return host->flights_[host->config_.slot_count].newer;
}

TWILL_PRIVATE void twill_reduce_unlink_(struct twill_reduce_flight_ *flights, uint32_t slot)
{
    flights[flights[slot].older].newer = flights[slot].newer;
    flights[flights[slot].newer].older = flights[slot].older;
    flights[slot].older = flights[slot].newer = slot;
}

TWILL_PRIVATE struct twill_reduce_shape_ twill_reduce_shape_at_(const struct twill_reduce_host *host, uint64_t offset)
{
    uint64_t left = host->bytes_ - offset;
    uint32_t full = host->config_.payload_bytes;
    struct twill_reduce_shape_ shape = {left < full ? (uint32_t)left : full, host->type_, host->operation_};
    return shape;
}

TWILL_API bool twill_reduce_host_done(const struct twill_reduce_host *host)
{
    return host->sent_bytes_ == host->bytes_ && twill_reduce_oldest_(host) == host->config_.slot_count;
}

TWILL_API enum twill_reduce_error twill_reduce_host_start(struct twill_reduce_host *host, void *out, const void *in,
                                                          size_t count, enum twill_reduce_type type,
                                                          enum twill_reduce_operation operation)
{
    if (!twill_reduce_exists_((unsigned)type, (unsigned)operation))
        return TWILL_REDUCE_ERR_OPERATION;
    if (count > (size_t)-1 / twill_reduce_element_bytes(type))
        return TWILL_REDUCE_ERR_SIZE;
    if (!twill_reduce_host_done(host))
        return TWILL_REDUCE_ERR_BUSY;
    host->out_ = (uint8_t *)out;
    host->in_ = (const uint8_t *)in;
    host->bytes_ = count * twill_reduce_element_bytes(type);
    host->sent_bytes_ = 0;
    host->type_ = (uint8_t)type;
    host->operation_ = (uint8_t)operation;
    return TWILL_REDUCE_OK;
}

TWILL_API uint64_t twill_reduce_host_deadline_ns(const struct twill_reduce_host *host)
{
    uint32_t oldest = twill_reduce_oldest_(host);
    if (oldest == host->config_.slot_count)
        return TWILL_NEVER_NS;
    uint64_t sent_ns = host->flights_[oldest].sent_ns, deadline_ns = sent_ns + host->config_.timeout_ns;
    return deadline_ns > sent_ns ? deadline_ns : TWILL_NEVER_NS;
}

TWILL_API bool twill_reduce_host_next_packet(struct twill_reduce_host *host, uint64_t now_ns,
                                             struct twill_reduce_packet *packet)
{
    struct twill_reduce_flight_ *flights = host->flights_;
    uint32_t head = host->config_.slot_count, slot = host->next_sequence_ & (head - 1);
    uint64_t deadline_ns = twill_reduce_host_deadline_ns(host);
    if (host->sent_bytes_ < host->bytes_ &&
        flights[slot].newer == slot) { /* new ones first: other hosts wait for them */
        flights[slot].sequence = host->next_sequence_++;
        flights[slot].offset = host->sent_bytes_;
        host->sent_bytes_ += twill_reduce_shape_at_(host, host->sent_bytes_).bytes;
        host->counters.packets++;
    } else if (deadline_ns <= now_ns && deadline_ns != TWILL_NEVER_NS) {
        slot = twill_reduce_oldest_(host);
        twill_reduce_unlink_(flights, slot);
        host->counters.resends++;
    } else {
        return false;
    }
    flights[slot].sent_ns = now_ns;
    flights[slot].older = flights[head].older;
    flights[slot].newer = head;
    flights[flights[head].older].newer = slot;
    flights[head].older = slot;

    struct twill_reduce_packet next = {flights[slot].sequence, host->type_, host->operation_,
                                       twill_reduce_shape_at_(host, flights[slot].offset).bytes,
                                       host->in_ + (size_t)flights[slot].offset};
    *packet = next;
    return true;
}

TWILL_API bool twill_reduce_host_on_result(struct twill_reduce_host *host, const struct twill_reduce_packet *packet)
{
    uint32_t slot = packet->sequence & (host->config_.slot_count - 1);
    const struct twill_reduce_flight_ *flight = &host->flights_[slot];
    if (flight->newer == slot || flight->sequence != packet->sequence) {
        host->counters.duplicates++;
        return false;
    }
    if (!twill_reduce_fits_(twill_reduce_shape_at_(host, flight->offset), packet)) {
        host->counters.malformed++;
        return false;
    }
    __builtin_memcpy(host->out_ + (size_t)flight->offset, packet->payload, packet->payload_bytes);
    twill_reduce_unlink_(host->flights_, slot);
    return true;
}

#endif
