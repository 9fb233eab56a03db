/* A bit-serial PCS transmitter, written from the clauses' own index formulas. It takes its markers from the stored
 * table and its parity from libfec, and shares no code with the headers. */
#ifndef TESTS_PHY_PCS_MODEL_H
#define TESTS_PHY_PCS_MODEL_H

#include "../support/data.h"
#include "block_model.h"

#include <fec.h>
#include <twill/phy/pcs_config.h>

enum {
    MODEL_LANE_BITS = 1 << 17
};

struct model_bits {
    size_t count;
    uint8_t bits[MODEL_LANE_BITS];
};

struct pcs_model {
    struct twill_pcs_config config;
    const uint8_t *headers;
    const uint64_t *payloads;
    size_t blocks;
    unsigned lane_count;
    uint8_t markers[32][15];
    struct model_bits lanes[32];
};

static inline void model_append(struct model_bits *to, const uint8_t *bits, size_t count)
{
    CHECK(to->count + count <= MODEL_LANE_BITS);
    memcpy(to->bits + to->count, bits, count);
    to->count += count;
}

static inline unsigned model_read_markers(uint8_t markers[32][15], const char *rate)
{
    FILE *file = data_open("phy/alignment_markers.txt");
    unsigned count = 0;
    for (char *line; (line = data_next_line(file));) {
        if (strncmp(line, rate, strlen(rate)) != 0)
            continue;
        CHECK_EQ(strtoul(line + strlen(rate), &line, 10), count);
        for (unsigned i = 0; *line; i++)
            markers[count][i] = (uint8_t)strtoul(line, &line, 16);
        count++;
    }
    fclose(file);
    return count;
}

static inline void model_scrambled_block(const struct pcs_model *model, struct model_scrambler *scrambler, size_t index,
                                         uint8_t block[66])
{
    model_put(block, model->headers[index], 2);
    model_put(block + 2, model->payloads[index], 64);
    model_scramble(scrambler, block + 2, 64);
}

static inline void model_marker_82(uint8_t block[66], const uint8_t octets[3], uint8_t bip3)
{
    model_put(block, 1, 2);
    for (unsigned i = 0; i < 4; i++) {
        model_put(block + 2 + 8 * i, i < 3 ? octets[i] : bip3, 8);
        model_put(block + 34 + 8 * i, (uint8_t) ~(i < 3 ? octets[i] : bip3), 8);
    }
}

/* Table 82-4. */
static inline uint8_t model_parity(const uint8_t block[66])
{
    unsigned parity = (unsigned)block[0] << 3 ^ (unsigned)block[1] << 4;
    for (unsigned i = 2; i < 66; i++)
        parity ^= (unsigned)block[i] << (i - 2) % 8;
    return (uint8_t)parity;
}

/* Clauses 49 (one lane, no markers) and 82. */
static inline void model_block_lanes(struct pcs_model *model, unsigned lanes)
{
    struct model_scrambler scrambler = model_scrambler_from(model->config.coding.scrambler_seed);
    uint8_t parities[20] = {0}, block[66];
    for (size_t row = 0, next = 0; next + lanes <= model->blocks; row++) {
        for (unsigned lane = 0; lane < lanes; lane++) {
            if (lanes > 1 && row % (16 * (size_t)model->config.marker_period_steps) == 0) {
                model_marker_82(block, model->markers[lane], parities[lane]);
                parities[lane] = 0;
            } else {
                model_scrambled_block(model, &scrambler, next++, block);
            }
            parities[lane] ^= model_parity(block);
            model_append(&model->lanes[lane], block, 66);
        }
    }
    model->lane_count = lanes;
}

/* Symbol i of the message is bits `first` + `spacing` i onwards. */
static inline void model_codeword(unsigned codeword[544], unsigned symbols, const uint8_t *bits, size_t first,
                                  size_t spacing)
{
    void *rs = init_rs_int(10, 0x409, 0, 1, (int)symbols - 514, 1023 - (int)symbols);
    for (size_t i = 0; i < 514; i++)
        codeword[i] = (unsigned)model_get(bits + first + spacing * i, 10);
    encode_rs_int(rs, codeword, codeword + 514);
    free_rs_int(rs);
}

static inline void model_send_symbol(struct model_bits *lane, unsigned symbol)
{
    uint8_t bits[10];
    model_put(bits, symbol, 10);
    model_append(lane, bits, 10);
}

/* 91.5.2.6, from row `row` of the twenty lanes, which holds their markers. */
static inline void model_markers_91(const struct pcs_model *model, const struct model_bits *twenty, size_t row,
                                    bool odd, uint8_t *message)
{
    for (unsigned x = 0; x < 20; x++) {
        uint8_t block[66];
        unsigned y = x <= 3 ? 0 : x >= 16 && !model->config.own_last_markers ? 16 : x;
        model_marker_82(block, model->markers[y], (uint8_t)model_get(twenty[x].bits + 66 * row + 26, 8));
        for (unsigned i = 0, bit = x / 4 * 64; i < 64; i++, bit++)
            message[10 * (4 * (bit / 10) + x % 4) + bit % 10] = block[2 + i];
    }
    model_put(message + 1280, odd ? 0x1a : 0x05, 5);
}

/* Clause 91 sits below a whole Clause 82 PCS, and reads its twenty lanes back in order. */
static inline void model_clause_91(struct pcs_model *model, unsigned symbols)
{
    static struct model_bits twenty[20];
    uint32_t period = model->config.marker_period_steps;
    CHECK(period % 4 == 0);
    model->config.marker_period_steps = period / 4; /* four codewords are 16 blocks of each lane */
    model_block_lanes(model, 20);
    model->config.marker_period_steps = period;
    memcpy(twenty, model->lanes, sizeof twenty);
    for (unsigned lane = 0; lane < 4; lane++)
        model->lanes[lane].count = 0;

    for (size_t word = 0; 66 * (4 * word + 4) <= twenty[19].count; word++) {
        uint8_t message[5140], headers[4];
        uint64_t payloads[4];
        unsigned codeword[544];
        if (word % period == 0)
            model_markers_91(model, twenty, 4 * word, word / period % 2, message);
        for (size_t i = word % period ? 0 : 20; i < 80; i++) {
            const uint8_t *block = twenty[i % 20].bits + 66 * (4 * word + i / 20);
            headers[i % 4] = (uint8_t)model_get(block, 2);
            payloads[i % 4] = model_get(block + 2, 64);
            if (i % 4 == 3)
                model_transcode(true, message + i / 4 * 257, headers, payloads);
        }
        model_codeword(codeword, symbols, message, 0, 10);
        for (unsigned i = 0; i < symbols; i++)
            model_send_symbol(&model->lanes[i % 4], codeword[i]);
    }
    model->lane_count = 4;
}

static inline void model_pad(uint8_t prbs9[9], uint8_t *bits, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        bits[at] = prbs9[4] ^ prbs9[8];
        memmove(prbs9 + 1, prbs9, 8);
        prbs9[0] = bits[at];
    }
}

/* 119.2.4.4. Returns the length of the group. */
static inline size_t model_markers_119(const struct pcs_model *model, unsigned lanes, unsigned flow, uint8_t pad[9],
                                       uint8_t *pair)
{
    size_t length = lanes == 8 ? 4 * 257 : 8 * 257;
    for (unsigned k = 0; k < 12; k++)
        for (unsigned j = 0; j < lanes / 2; j++)
            for (unsigned i = 0; i < 10; i++) {
                pair[10 * lanes * k + 20 * j + i] = model_bit(model->markers[16 * flow + 2 * j + k % 2], 10 * k + i);
                pair[10 * lanes * k + 20 * j + 10 + i] =
                    model_bit(model->markers[16 * flow + 2 * j + 1 - k % 2], 10 * k + i);
            }
    model_pad(pad, pair + 120 * lanes, length - 3 - 120 * lanes);
    model_put(pair + length - 3, model->config.status_bits, 3);
    return length;
}

static inline void model_clause_119(struct pcs_model *model, unsigned lanes, unsigned flow, unsigned flows)
{
    const struct twill_pcs_config *config = &model->config;
    struct model_scrambler scrambler =
        model_scrambler_from(flow ? config->flow_1_scrambler_seed : config->coding.scrambler_seed);
    uint8_t pad[9], pair[10280], headers[4];
    uint64_t payloads[4];
    unsigned a[544], b[544];
    for (unsigned i = 0; i < 9; i++)
        pad[i] = config->pad_seeds[flow] >> (8 - i) & 1;
    for (size_t step = 0, next = flow; next + 160 * flows <= model->blocks; step++) {
        size_t at = step % config->marker_period_steps ? 0 : model_markers_119(model, lanes, flow, pad, pair);
        for (; at < sizeof pair; at += 257) {
            for (unsigned i = 0; i < 4; i++, next += flows)
                headers[i] = model->headers[next], payloads[i] = model->payloads[next];
            model_transcode(false, pair + at, headers, payloads);
            model_scramble(&scrambler, pair + at, 257);
        }
        model_codeword(a, 544, pair, 0, 20);
        model_codeword(b, 544, pair, 10, 20);
        for (unsigned k = 0; k < 1088 / lanes; k++)
            for (unsigned j = 0; j < lanes / 2; j++) {
                model_send_symbol(&model->lanes[16 * flow + 2 * j], (k % 2 ? b : a)[lanes / 2 * k + j]);
                model_send_symbol(&model->lanes[16 * flow + 2 * j + 1], (k % 2 ? a : b)[lanes / 2 * k + j]);
            }
    }
    model->lane_count = lanes * flows;
}

/* Clause 175: groups go to the flows in turn, and each lane takes a symbol of A, B, C and D in turn. */
static inline void model_clause_175(struct pcs_model *model)
{
    const struct twill_pcs_config *config = &model->config;
    struct model_scrambler scramblers[2] = {model_scrambler_from(config->coding.scrambler_seed),
                                            model_scrambler_from(config->flow_1_scrambler_seed)};
    uint8_t pads[2][9], pairs[2][10280];
    unsigned codewords[4][544];
    for (unsigned i = 0; i < 18; i++)
        pads[i / 9][i % 9] = config->pad_seeds[i / 9] >> (8 - i % 9) & 1;
    for (size_t step = 0, next = 0; next + 320 <= model->blocks; step++) {
        size_t at = step % config->marker_period_steps ? 0 : 1028;
        for (unsigned flow = 0; at && flow < 2; flow++) {
            for (unsigned k = 0; k < 3; k++)
                for (unsigned j = 0; j < 16; j++)
                    for (unsigned i = 0; i < 20; i++)
                        pairs[flow][320 * k + 20 * j + i] = model_bit(model->markers[j], 40 * k + 20 * flow + i);
            model_pad(pads[flow], pairs[flow] + 960, flow ? 65 : 68);
        }
        if (at)
            model_put(pairs[1] + 1025, config->status_bits, 3);
        for (; at < 10280; at += 257)
            for (unsigned flow = 0; flow < 2; flow++, next += 4) {
                model_transcode(false, pairs[flow] + at, model->headers + next, model->payloads + next);
                model_scramble(&scramblers[flow], pairs[flow] + at, 257);
            }
        for (size_t word = 0; word < 4; word++)
            model_codeword(codewords[word], 544, pairs[word / 2], word % 2 * 10, 20);
        for (unsigned symbol = 0; symbol < 544; symbol++)
            for (unsigned word = 0; word < 4; word++)
                model_send_symbol(&model->lanes[symbol % 16], codewords[word][symbol]);
    }
    model->lane_count = 16;
}

/* Fills `lanes` from `config` and the blocks. The last blocks, short of a whole codeword, are dropped. */
static inline void pcs_model_run(struct pcs_model *model)
{
    static const char *const tables[] = {"none", "none", "40G",  "100G", "100G",
                                         "100G", "200G", "400G", "800G", "1600G"};
    unsigned markers = model_read_markers(model->markers, tables[model->config.rate]);
    for (unsigned lane = 0; lane < 32; lane++)
        model->lanes[lane].count = 0;
    if (model->config.rate <= TWILL_PCS_100G)
        model_block_lanes(model, markers ? markers : 1);
    else if (model->config.rate <= TWILL_PCS_100G_RS544)
        model_clause_91(model, model->config.rate == TWILL_PCS_100G_RS528 ? 528 : 544);
    else if (model->config.rate == TWILL_PCS_1600G)
        model_clause_175(model);
    else
        for (unsigned flows = markers == 32 ? 2 : 1, flow = 0; flow < flows; flow++)
            model_clause_119(model, markers / flows, flow, flows);
}

static inline uint8_t pcs_model_physical_bit(const struct pcs_model *model, unsigned physical_lane, size_t at)
{
    unsigned ways = model->lane_count / model->config.physical_lanes;
    enum twill_pcs_rate rate = model->config.rate;
    unsigned gbps = rate < TWILL_PCS_200G ? 100 : 200u << (rate - TWILL_PCS_200G);
    size_t turn = gbps / model->config.physical_lanes < 200 ? 1 : gbps == 1600 ? 40 : 20;
    unsigned lane = model->config.lane_order[physical_lane * ways + at / turn % ways];
    size_t bit = at / turn / ways * turn + at % turn, delay = turn != 20 || lane % 2 == 0 ? 0
                                                              : gbps == 200               ? 1370
                                                                                          : 690;
    CHECK(bit < model->lanes[lane].count);
    return bit < delay ? 0 : model->lanes[lane].bits[bit - delay];
}

#endif
