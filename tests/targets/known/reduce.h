#include <twill/fabric/reduce.h>

#include "../known.h"

/* Each operation on each type, with the elements' top bytes drawn from a few, so that sizes are often alike. */
static int known_reduce_rare(uint8_t *scratch)
{
    enum {
        BYTES = 264
    };
    static const uint8_t operations[] = {TWILL_REDUCE_SUM, TWILL_REDUCE_MIN, TWILL_REDUCE_MAX, TWILL_REDUCE_PRODUCT};
    static const uint8_t tops[] = {0x00, 0x80, 0x3f, 0xbf, 0x40, 0x7f, 0xff, 0x20};
    uint32_t seed = 1, digest = KNOWN_DIGEST_START;
    for (unsigned run = 0; run < 4 * (TWILL_REDUCE_F64 + 1); run++) {
        const enum twill_reduce_type type = (enum twill_reduce_type)(run / 4);
        const size_t size = twill_reduce_element_bytes(type),
                     flip = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? size - 1 : 0;
        for (size_t i = 0; i < 2 * BYTES; i++) {
            const uint32_t bits = known_random(&seed);
            scratch[i ^ flip] = size > 1 && i % size == size - 1 ? tops[bits % 8] : bits >> 30 ? (uint8_t)bits : 0xff;
        }
        KNOWN(!twill_reduce_combine(scratch, scratch, scratch + BYTES, BYTES / size, type,
                                    (enum twill_reduce_operation)operations[run % 4]));
        for (size_t i = 0; i < BYTES; i++)
            digest = known_digest_bytes(digest, scratch + (i ^ flip), 1);
    }
    KNOWN(digest == 0xb62a878eu);
    return 0;
}

static int known_reduce(void *scratch)
{
    enum {
        BYTES = 1000
    };
    /* 1 + 2^-24 ties to even; infinities of both signs give NaN; two subnormals give the smallest normal. */
    uint32_t a[3] = {0x3f800000, 0x7f800000, 0x00400000}, b[3] = {0x33800000, 0xff800000, 0x00400000};
    struct twill_reduce_config config = {.slot_count = 1, .payload_bytes = BYTES, .children = 3};
    struct twill_reduce_engine engine;
    uint32_t seed = 1, digest = KNOWN_DIGEST_START, type, child, i;

    KNOWN(!twill_reduce_combine(a, a, b, 3, TWILL_REDUCE_F32, TWILL_REDUCE_SUM));
    KNOWN(a[0] == 0x3f800000 && a[1] == 0x7fc00000 && a[2] == 0x00800000);

    KNOWN(!twill_reduce_engine_init(&engine, (uint64_t *)scratch + BYTES, 8 * BYTES, config));
    for (type = 0; type <= TWILL_REDUCE_BF16; type++) {
        /* Flips an offset's low bits to find an element's low byte first, on either byte order. */
        uint32_t flip = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
                            ? (uint32_t)twill_reduce_element_bytes((enum twill_reduce_type)type) - 1
                            : 0;
        struct twill_reduce_packet packet = {type, (uint8_t)type, (uint8_t)(type < TWILL_REDUCE_F32 ? type % 6 : 0),
                                             BYTES, scratch};
        for (child = 3; child-- > 0;) {
            for (i = 0; i < BYTES; i++)
                ((uint8_t *)scratch)[i ^ flip] = (uint8_t)known_random(&seed);
            KNOWN(twill_reduce_engine_on_child(&engine, child, &packet) ==
                  (child ? TWILL_REDUCE_KEPT : TWILL_REDUCE_BROADCAST));
        }
        for (i = 0; i < BYTES; i++)
            digest = known_digest_bytes(digest, (const uint8_t *)packet.payload + (i ^ flip), 1);
    }
    KNOWN(digest == 0xed83cb64u);
    return known_reduce_rare((uint8_t *)scratch);
}
