#include <twill/phy/8b10b.h>

#include "../known.h"

static int known_8b10b(void *scratch)
{
    enum {
        COUNT = 131 /* whole vectors and a few more, and all fits into 6 KiB */
    };
    struct known_8b10b_memory {
        struct twill_8b10b code;
        uint16_t groups[COUNT], found[TWILL_8B10B_LINE_GROUPS(2 * COUNT)];
        uint8_t bytes[COUNT], flags[COUNT], line[2 * COUNT];
    } *memory = (struct known_8b10b_memory *)scratch;
    const struct twill_8b10b *code = &memory->code;
    uint32_t state = 1;

    twill_8b10b_init(&memory->code);
    for (size_t i = 0; i < COUNT; i++) {
        memory->bytes[i] = i ? (uint8_t)known_random(&state) : TWILL_8B10B_COM;
        memory->flags[i] = !i || i == 100 || (twill_8b10b_is_control(memory->bytes[i]) && state >> 31);
    }
    memory->bytes[1] = TWILL_8B10B_BYTE(11, 7), memory->flags[1] = 0;
    memory->bytes[100] = 0;

    struct twill_8b10b_encoder encoder = {false, {0}}, single_encoder = encoder;
    twill_8b10b_encode_bulk(&encoder, code, memory->groups, memory->bytes, memory->flags, COUNT);
    KNOWN(memory->groups[0] == 0x17c && memory->groups[1] == 0x04b && encoder.counters.invalid_controls == 1);
    for (size_t i = 0; i < COUNT; i++) {
        struct twill_8b10b_character character = {memory->bytes[i], memory->flags[i]};
        KNOWN(memory->groups[i] == twill_8b10b_encode(&single_encoder, code, character));
    }

    struct twill_8b10b_aligner aligner;
    __builtin_memset(&aligner, 0, sizeof aligner);
    memory->line[0] = 0x55;
    twill_8b10b_pack(memory->line, 7, memory->groups, COUNT);
    KNOWN(twill_8b10b_align(&aligner, memory->found, memory->line, (10 * COUNT + 14) / 8) == COUNT);
    KNOWN(!__builtin_memcmp(memory->found, memory->groups, sizeof memory->groups));

    for (size_t i = 10; i < COUNT; i += 3)
        memory->found[i] ^= (uint16_t)(1u << i % 16);
    struct twill_8b10b_decoder decoder = {false, {0, 0}}, single_decoder = decoder;
    KNOWN(twill_8b10b_decode_bulk(&decoder, code, memory->bytes, memory->flags, memory->found, COUNT) > 10);
    for (size_t i = 0; i < COUNT; i++) {
        struct twill_8b10b_character character = twill_8b10b_decode(&single_decoder, code, memory->found[i]);
        KNOWN(memory->bytes[i] == character.byte && memory->flags[i] == character.flags);
    }
#ifdef TWILL_8B10B_WIDTH_
    /* The kernel itself must take valid groups, and not leave them to the portable loop. */
    bool positive = false;
    KNOWN(!TWILL_8B10B_HAS_KERNEL_ ||
          twill_8b10b_decode_kernel_(&positive, code, memory->bytes, NULL, memory->groups, COUNT) == 128);
#endif
    return 0;
}
