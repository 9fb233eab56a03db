/* The messages of replay.h, and where they meet crc.h, credit.h and 64b66b.h. */
#include <twill/link/credit.h>
#include <twill/link/replay.h>
#include <twill/phy/64b66b.h>
#include <twill/rdma/crc.h>

#include "../support/data.h"

static size_t from_hex(uint8_t *bytes, const char *text)
{
    size_t count = strlen(text) / 2;
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    return count;
}

static unsigned next_number(char **line, int base) { return (unsigned)strtoul(*line, line, base); }

Test(replay_messages, dllps_match_two_other_implementations)
{
    static const uint8_t scales[] = {0, 1, 4, 16};
    static const enum twill_replay_kind flow_kinds[] = {0, TWILL_REPLAY_INIT_FC1, TWILL_REPLAY_UPDATE_FC,
                                                        TWILL_REPLAY_INIT_FC2};
    FILE *file = data_open("link/pcie_dllp.txt");
    int rows = 0;
    for (char *line; (line = data_next_line(file)); rows++) {
        struct twill_replay_message wanted, parsed;
        struct twill_replay_flow_control *flow = &wanted.flow_control;
        uint8_t bytes[6], built[6];
        unsigned type = next_number(&line, 16);
        memset(&wanted, 0, sizeof wanted);
        wanted.kind = type >> 6 ? flow_kinds[type >> 6] : type == 0x31 ? TWILL_REPLAY_NOP : type ? TWILL_REPLAY_NAK : 0;
        flow->traffic = type >> 6 ? type >> 4 & 3 : 0;
        flow->vc = (uint8_t)next_number(&line, 10);
        wanted.sequence = next_number(&line, 10);
        flow->header_scale = scales[next_number(&line, 10)];
        flow->header_limit = (uint16_t)(next_number(&line, 10) * (flow->header_scale + !flow->header_scale));
        flow->data_scale = scales[next_number(&line, 10)];
        flow->data_limit = (uint16_t)(next_number(&line, 10) * (flow->data_scale + !flow->data_scale));
        CHECK_EQ(from_hex(bytes, line + 1), 6);

        CHECKF(twill_replay_dllp_build(built, 6, &wanted) == 6 && !memcmp(built, bytes, 6), "row %d", rows);
        CHECK(!twill_replay_dllp_parse(&parsed, bytes, 6) && parsed.kind == wanted.kind &&
              parsed.sequence == wanted.sequence);
        const struct twill_replay_flow_control *got = &parsed.flow_control;
        CHECK(got->traffic == flow->traffic && got->vc == flow->vc && got->header_scale == flow->header_scale);
        CHECK(got->data_scale == flow->data_scale && got->header_limit == flow->header_limit &&
              got->data_limit == flow->data_limit);
        for (int bit = 0; bit < 48; bit++) {
            memcpy(built, bytes, 6);
            built[bit / 8] ^= (uint8_t)(1 << bit % 8);
            CHECK_EQ(twill_replay_dllp_parse(&parsed, built, 6), TWILL_REPLAY_ERR_CRC);
        }
        CHECK(twill_replay_dllp_parse(&parsed, bytes, 5) == TWILL_REPLAY_ERR_SHORT &&
              !twill_replay_dllp_build(built, 5, &wanted));
    }
    fclose(file);
    CHECK_EQ(rows, 23);
}

Test(replay_messages, only_the_known_dllp_types_parse)
{
    int known = 0;
    for (unsigned type = 0; type < 256; type++) {
        uint8_t bytes[6] = {(uint8_t)type, 0xff, 0xff, 0xff};
        uint16_t crc = twill_crc16(0, bytes, 4);
        bytes[4] = (uint8_t)crc, bytes[5] = (uint8_t)(crc >> 8);
        struct twill_replay_message message = {.sequence = 7};
        enum twill_replay_error error = twill_replay_dllp_parse(&message, bytes, 6);
        CHECK(error ? error == TWILL_REPLAY_ERR_TYPE && message.sequence == 7
                    : message.sequence == (type <= 0x10 ? 0xfff : 0));
        known += !error;
    }
    CHECK_EQ(known, 3 + 3 * 3 * 8);
}

Test(replay_messages, a_field_that_does_not_fit_is_refused)
{
    const struct twill_replay_message neither[] = {
        {.kind = TWILL_REPLAY_ACK, .sequence = 1 << 20},
        {.kind = TWILL_REPLAY_INIT, .sequence = 1 << 20},
        {.kind = TWILL_REPLAY_CF_UPDATE, .freed = {{0, 0}, {32, 0}}},
        {.kind = TWILL_REPLAY_CF_UPDATE, .freed = {{0, 1 << 15}, {0, 0}}},
        {.kind = TWILL_REPLAY_UPDATE_FC, .flow_control = {.vc = 8}},
        {.kind = TWILL_REPLAY_UPDATE_FC, .flow_control = {.traffic = 3}},
        {.kind = TWILL_REPLAY_UPDATE_FC, .flow_control = {.header_scale = 2}},
        {.kind = TWILL_REPLAY_UPDATE_FC, .flow_control = {.header_scale = 4, .header_limit = 1024}},
        {.kind = TWILL_REPLAY_UPDATE_FC, .flow_control = {.data_limit = 4096}},
        {.kind = 9},
    };
    uint8_t bytes[6];
    for (size_t i = 0; i < COUNT_OF(neither); i++)
        CHECKF(!twill_replay_dllp_build(bytes, 6, &neither[i]) && !twill_replay_ctlos_build(&neither[i]), "case %zu",
               i);
    CHECK(
        !twill_replay_dllp_build(bytes, 6, &(struct twill_replay_message){.kind = TWILL_REPLAY_NAK, .sequence = 4096}));
    CHECK(!twill_replay_dllp_build(bytes, 6, &(struct twill_replay_message){.kind = TWILL_REPLAY_INIT}));
    CHECK(!twill_replay_ctlos_build(&(struct twill_replay_message){.kind = TWILL_REPLAY_NOP}));
}

Test(replay_messages, the_lcrc_is_the_crc_32_of_number_and_tlp)
{
    FILE *file = data_open("link/pcie_lcrc.txt");
    int rows = 0;
    for (char *line; (line = data_next_line(file)); rows++) {
        unsigned sequence = next_number(&line, 10);
        uint8_t frame[512] = {(uint8_t)(sequence >> 8), (uint8_t)sequence};
        size_t bytes = 2 + from_hex(frame + 2, strtok(line, " "));
        bytes += from_hex(frame + bytes, strtok(NULL, " "));
        CHECK_EQ(twill_crc32(0, frame, bytes), TWILL_CRC32_RESIDUE);
    }
    fclose(file);
    CHECK_EQ(rows, 5);
}

/* The limits cross in DLLPs, at every scale and through many wraps, and the receiver is never overrun. */
Test(replay_messages, dllps_carry_the_limits_of_credit_h)
{
    for (uint8_t scale = 1; scale <= 16; scale *= 4) {
        struct twill_credit_config configs[] = {twill_credit_config_pcie_header(scale),
                                                twill_credit_config_pcie_data(scale)};
        struct twill_credit_tx tx[2];
        struct twill_credit_rx rx[2];
        for (int i = 0; i < 2; i++)
            CHECK(!twill_credit_tx_init(&tx[i], configs[i]) &&
                  !twill_credit_rx_init(&rx[i], configs[i], i ? 1000 : 40));
        for (int round = 0; round < 2000; round++) {
            struct twill_replay_message sent = {.kind = TWILL_REPLAY_UPDATE_FC}, heard;
            sent.flow_control =
                (struct twill_replay_flow_control){.header_scale = scale,
                                                   .data_scale = scale,
                                                   .header_limit = (uint16_t)twill_credit_rx_limit(&rx[0]),
                                                   .data_limit = (uint16_t)twill_credit_rx_limit(&rx[1])};
            uint8_t dllp[TWILL_REPLAY_DLLP_BYTES];
            CHECK(twill_replay_dllp_build(dllp, sizeof dllp, &sent) &&
                  !twill_replay_dllp_parse(&heard, dllp, sizeof dllp));
            CHECK(twill_credit_tx_update(&tx[0], heard.flow_control.header_limit));
            CHECK(twill_credit_tx_update(&tx[1], heard.flow_control.data_limit));
            uint32_t packets = 0;
            for (; twill_credit_tx_take_both(&tx[0], 1, &tx[1], 33); packets++)
                CHECK(twill_credit_rx_accept(&rx[0], 1) && twill_credit_rx_accept(&rx[1], 33));
            CHECK(packets >= 25);
            twill_credit_rx_release(&rx[0], packets);
            twill_credit_rx_release(&rx[1], 33 * packets);
        }
    }
}

Test(replay_messages, control_ordered_sets_have_the_described_bytes)
{
    const struct {
        struct twill_replay_message message;
        const char *bytes;
    } cases[] = {
        {{.kind = TWILL_REPLAY_ACK, .sequence = 0x12345}, "4b01123456000000"},
        {{.kind = TWILL_REPLAY_NAK, .sequence = 0xfffff}, "4b02fffff6000000"},
        {{.kind = TWILL_REPLAY_INIT, .sequence = 1, .init_data = 0xbeef}, "4b03000016beef00"},
        {{.kind = TWILL_REPLAY_INIT_ECHO, .sequence = 0x80000, .init_data = 2}, "4b04800006000200"},
        {{.kind = TWILL_REPLAY_CF_UPDATE, .freed = {{31, 1}, {1, 0x7ffe}}}, "4b10f800160fffe0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct twill_replay_message *wanted = &cases[i].message;
        struct twill_replay_message parsed;
        uint64_t payload = __builtin_bswap64(strtoull(cases[i].bytes, NULL, 16));
        CHECK_EQ(twill_replay_ctlos_build(wanted), payload);
        CHECK(!twill_replay_ctlos_parse(&parsed, payload) && parsed.kind == wanted->kind);
        CHECK(parsed.sequence == wanted->sequence && parsed.init_data == wanted->init_data);
        for (int n = 0; n < 2; n++)
            CHECK(parsed.freed[n].vc == wanted->freed[n].vc && parsed.freed[n].credits == wanted->freed[n].credits);
        for (int bit = 0; bit < 3; bit++) /* the block's type, the set's, and the O code */
            CHECK_EQ(twill_replay_ctlos_parse(&parsed, payload ^ 1ull << (int[]){0, 14, 32}[bit]),
                     TWILL_REPLAY_ERR_TYPE);
    }
}

/* A frame of 600 bytes between idles, with an ACK before each block in turn. */
Test(replay_messages, a_set_passes_anywhere_in_a_frame)
{
    enum {
        BLOCKS = 80
    };
    const uint64_t ack = twill_replay_ctlos_build(&(struct twill_replay_message){.sequence = 0x12345});
    const struct twill_64b66b_config config = twill_64b66b_config_40g();
    uint8_t sent[600], buffer[600];
    rng_fill(&(struct rng){1}, sent, sizeof sent);

    for (size_t at = 0; at < BLOCKS - 1; at++) {
        struct twill_64b66b_framer framer;
        uint8_t headers[BLOCKS + 1], controls[BLOCKS + 1], headers_again[BLOCKS];
        uint64_t payloads[BLOCKS + 1], words[BLOCKS + 1], payloads_again[BLOCKS], sets[BLOCKS];
        twill_64b66b_idle(headers, payloads, BLOCKS + 1);
        CHECK(!twill_64b66b_framer_init(&framer, config) && twill_64b66b_framer_start(&framer, sent, sizeof sent));
        twill_64b66b_framer_blocks(&framer, headers, payloads, at);
        CHECK_EQ(twill_64b66b_framer_allows_ctlos(&framer), at == 0 || at >= 1 + 256 / 8);
        headers[at] = TWILL_64B66B_HEADER_CONTROL, payloads[at] = ack;
        twill_64b66b_framer_blocks(&framer, headers + at + 1, payloads + at + 1, BLOCKS - at);

        for (int passes = 0; passes < 2; passes++) {
            struct twill_64b66b_decoder decoder;
            struct twill_64b66b_encoder encoder;
            CHECK(!twill_64b66b_decoder_init(&decoder, config) && !twill_64b66b_encoder_init(&encoder, config));
            if (passes)
                twill_64b66b_decoder_pass_ctlos(&decoder), twill_64b66b_encoder_pass_ctlos(&encoder);
            twill_64b66b_decoder_bulk(&decoder, controls, words, headers, payloads, BLOCKS + 1);
            CHECK_EQ(decoder.counters.errored_blocks == 0, passes);
            CHECK_EQ(controls[at + 1] == 1 && words[at + 1] == 0x563412015cu, passes);
            controls[at + 1] = 1, words[at + 1] = 0x563412015cu;
            twill_64b66b_encoder_bulk(&encoder, headers_again, payloads_again, controls + 1, words + 1, BLOCKS);
            CHECK_EQ(!memcmp(headers_again, headers, BLOCKS) &&
                         !memcmp(payloads_again, payloads, sizeof payloads_again),
                     passes);
        }

        struct twill_64b66b_deframer deframer;
        struct twill_64b66b_frame frame;
        size_t next = 0;
        payloads[BLOCKS - 1] = ack, headers[BLOCKS - 1] = TWILL_64B66B_HEADER_DATA; /* data that only looks like one */
        CHECK(twill_64b66b_remove_ctlos(headers, payloads, BLOCKS, sets) == BLOCKS - 1 && sets[0] == ack);
        CHECK(!twill_64b66b_deframer_init(&deframer, buffer, sizeof buffer, config));
        CHECK(twill_64b66b_deframe(&deframer, &frame, headers, payloads, BLOCKS - 1, &next));
        CHECK(frame.status == TWILL_64B66B_FRAME_GOOD && frame.bytes == sizeof sent &&
              !memcmp(frame.data, sent, sizeof sent));
    }
}
