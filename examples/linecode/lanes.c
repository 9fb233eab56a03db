/* The whole PCS: frames to the words of each physical lane, and back. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <twill/phy/pcs.h>

#include "blocks.h"
#include "common/progress.h"

enum {
    STRIDE = TWILL_PCS_MAX_STEP_BYTES,
    RECEIVER_LAG_STEPS = 4,
    LAG_STEPS_OF_200G_LANES = 2 /* more */
};

struct link {
    struct job *job;
    struct twill_pcs_config config;
    const struct twill_pcs_geometry *geometry;
    size_t step_bytes;
    unsigned width;
    enum {
        STAGE_LANES,
        STAGE_BLOCKS,
        STAGE_CODEWORDS
    } stage;

    /* The step under way, and on each lane the word that it leaves unfinished. */
    uint8_t step[TWILL_PCS_MAX_LANES * STRIDE];
    uint64_t words[TWILL_PCS_MAX_LANES];
    size_t held_bits;
};

static struct twill_pcs_tx tx;
static struct twill_pcs_channel channel;
static struct twill_pcs_rx rx;

static void insist(enum twill_pcs_error error)
{
    if (error)
        cli_refuse("%s", twill_pcs_strerror(error));
}

/* False if the option was not given. */
static bool option_list(const char *name, uint32_t *values, uint32_t count, uint32_t highest)
{
    const char *list = option_text(name), *item = list;
    for (uint32_t i = 0; list && i < count; i++) {
        char *rest;
        unsigned long long value = strtoull(item, &rest, 10);
        if (rest == item || value > highest || *rest != (i + 1 < count ? ',' : '\0'))
            cli_refuse("%s takes %u numbers from 0 to %u between commas, not '%s'", name, count, highest, list);
        values[i] = (uint32_t)value;
        item = rest + 1;
    }
    return list != NULL;
}

static struct link *start_link(struct job *job)
{
    static struct link link;
    enum twill_pcs_rate rate = (enum twill_pcs_rate)job->variant;
    struct twill_pcs_config *config = &link.config;
    link.job = job;
    link.geometry = twill_pcs_geometry_of(rate);
    link.width = (unsigned)option_number("--width", 64, 1, 64);
    uint32_t of_200g = twill_pcs_lanes_of_200g(rate), fewest = of_200g ? of_200g : link.geometry->fewest_physical_lanes;
    *config = twill_pcs_config_ethernet(rate, (uint32_t)option_number("--lanes", 0, fewest, link.geometry->lanes));
    config->marker_period_steps = (uint32_t)option_number("--marker-period", config->marker_period_steps, 2, 65536);
    config->coding.scrambler_seed = config->flow_1_scrambler_seed = scrambler_seed();

    uint32_t order[TWILL_PCS_MAX_LANES], lanes = link.geometry->lanes;
    if (option_list("--lane-order", order, lanes, lanes - 1))
        for (uint32_t i = 0; i < lanes; i++)
            config->lane_order[i] = (uint8_t)order[i];
    insist(twill_pcs_config_check(config));
    link.step_bytes = twill_pcs_step_bytes(config);
    return &link;
}

static void choose_last_markers(struct link *link)
{
    const char *which = option_text("--last-markers");
    if (!which)
        return;
    if (link->geometry->clause != 91)
        cli_refuse("--last-markers applies only to pcs-100g-rs528 and pcs-100g-rs544");
    if (strcmp(which, "own") != 0 && strcmp(which, "copy") != 0)
        cli_refuse("--last-markers takes own or copy, not '%s'", which);
    link->config.own_last_markers = !strcmp(which, "own");
}

static void choose_stage(struct link *link)
{
    const char *stage = option_text("--stage");
    if (!stage || !strcmp(stage, "lanes"))
        return;
    if (!strcmp(stage, "blocks"))
        link->stage = STAGE_BLOCKS;
    else if (!strcmp(stage, "codewords") && link->geometry->codewords)
        link->stage = STAGE_CODEWORDS;
    else
        cli_refuse("--stage takes lanes, blocks or, at a rate with FEC, codewords; not '%s'", stage);
    if (option_text("--delay") || option_text("--errors-ppb"))
        cli_refuse("--delay and --errors-ppb act on the lanes, so --stage %s would not show them", stage);
}

/* Returns the longest delay, in whole steps. */
static uint64_t start_channel(const struct link *link)
{
    struct twill_pcs_channel_config config = twill_pcs_channel_config_straight(link->config.physical_lanes);
    config.bit_errors_ppb = (uint32_t)option_number("--errors-ppb", 0, 0, 500000000);
    uint32_t burst_ppb = (uint32_t)option_number("--burst-ppb", 0, 0, 990000000);
    if (burst_ppb && !config.bit_errors_ppb)
        cli_refuse("--burst-ppb spreads the errors of --errors-ppb, and there are none");
    option_list("--delay", config.delay_bits, config.lanes, TWILL_PCS_CHANNEL_MAX_DELAY_BITS);
    insist(twill_pcs_channel_init(&channel, config));
    insist(twill_pcs_channel_set_bursts(&channel, burst_ppb));

    uint32_t longest = 0;
    for (uint32_t i = 0; i < config.lanes; i++)
        longest = config.delay_bits[i] > longest ? config.delay_bits[i] : longest;
    return (longest + 8 * link->step_bytes - 1) / (8 * link->step_bytes);
}

static void write_lanes(struct link *link)
{
    static uint8_t sent[sizeof link->step];
    uint32_t lanes = link->config.physical_lanes;
    twill_pcs_channel_pass(&channel, sent, link->step, STRIDE, link->step_bytes);
    for (size_t bit = 0; bit < 8 * link->step_bytes; bit++) {
        for (size_t lane = 0; lane < lanes; lane++)
            link->words[lane] |= (uint64_t)(sent[lane * STRIDE + bit / 8] >> bit % 8 & 1) << link->held_bits;
        if (++link->held_bits < link->width)
            continue;
        for (size_t lane = 0; lane < lanes; lane++)
            write_hex(link->job, link->words[lane], link->width);
        end_line(link->job);
        memset(link->words, 0, sizeof link->words);
        link->held_bits = 0;
    }
}

static void write_codewords(const struct link *link)
{
    uint16_t symbols[TWILL_RSFEC_MAX_SYMBOLS];
    size_t bytes = link->geometry->codeword_bytes, count = bytes * 8 / 10;
    for (size_t codeword = 0; codeword < link->geometry->codewords; codeword++) {
        twill_rsfec_unpack(symbols, tx.stages.codewords + codeword * bytes, count);
        for (size_t i = 0; i < count; i++)
            write_hex(link->job, symbols[i], 10);
        end_line(link->job);
    }
}

static void write_step(struct link *link)
{
    if (link->stage == STAGE_LANES)
        write_lanes(link);
    else if (link->stage == STAGE_CODEWORDS)
        write_codewords(link);
    else
        for (size_t i = 0; i < tx.stages.blocks; i++)
            write_block(link->job, tx.stages.headers[i], tx.stages.payloads[i]);
}

static void send_idles(struct link *link, uint64_t steps)
{
    for (uint64_t i = 0; i < steps; i++) {
        twill_pcs_tx_idle_step(&tx, link->step, STRIDE);
        write_step(link);
        progress_show("idle steps", (double)i, (double)steps);
    }
}

void encode_pcs(struct job *job)
{
    struct link *link = start_link(job);
    choose_last_markers(link);
    choose_stage(link);
    uint64_t delay_steps = start_channel(link);
    insist(twill_pcs_tx_init(&tx, link->config));

    /* Lock takes two markers, and the first may pass while a receiver is still finding the blocks. */
    uint64_t lock_steps = link->geometry->lanes > 1 ? 2 * (uint64_t)link->config.marker_period_steps + 1 : 16;
    uint64_t lead_in = option_number("--lead-in", lock_steps, 0, 1000000);
    bool more = next_record(job);
    send_idles(link, lead_in);
    for (; more; more = next_record(job)) {
        size_t bytes;
        const uint8_t *frame = read_frame(job, &bytes);
        twill_pcs_tx_start(&tx, frame, bytes);
        while (twill_pcs_tx_frame_step(&tx, link->step, STRIDE))
            write_step(link);
    }
    if (link->config.physical_lanes == twill_pcs_lanes_of_200g(link->config.rate))
        delay_steps += LAG_STEPS_OF_200G_LANES;
    send_idles(link, 1 + delay_steps + RECEIVER_LAG_STEPS);
}

static void write_frame(struct job *job, struct twill_64b66b_frame frame)
{
    if (frame.status != TWILL_64B66B_FRAME_GOOD) {
        note_failure(job, job->input.number, "a frame that ends near here is %s",
                     frame.status == TWILL_64B66B_FRAME_BAD ? "cut short by a bad block" : "over 1 MiB long");
        write_failed(job, 1, 9);
    } else {
        for (size_t i = 0; i < frame.bytes; i++)
            write_hex(job, frame.data[i] | (job->readmemh && i + 1 == frame.bytes ? 0x100u : 0), job->readmemh ? 9 : 8);
    }
    end_line(job);
}

static void receive_held_bytes(struct link *link)
{
    struct twill_64b66b_frame frame;
    size_t next = 0;
    while (twill_pcs_rx_frame(&rx, &frame, link->step, STRIDE, link->held_bits / 8, &next))
        write_frame(link->job, frame);
    link->held_bits = 0;
}

static void read_lanes(struct link *link)
{
    struct job *job = link->job;
    uint32_t lanes = link->config.physical_lanes, count = 0;
    for (; has_word(job, count, lanes); count++)
        link->words[count % lanes] = read_hex(job, "word", link->width);
    if (count != lanes)
        lines_refuse(&job->input, "%u words for %u lanes; --lanes sets their number", count, lanes);

    for (unsigned bit = 0; bit < link->width; bit++) {
        for (size_t lane = 0; lane < lanes; lane++) {
            uint8_t *byte = &link->step[lane * STRIDE + link->held_bits / 8];
            *byte = (uint8_t)(*byte >> 1 | (link->words[lane] >> bit & 1) << 7);
        }
        if (++link->held_bits == 8 * link->step_bytes)
            receive_held_bytes(link);
    }
}

/* Damage that no frame shows, since a frame whose start is lost never comes out. */
static void report_link(const struct link *link)
{
    struct job *job = link->job;
    uint64_t bip_errors = 0, losses = rx.aligner.counters.losses + rx.line.lock.counters.losses;
    for (size_t i = 0; i < TWILL_PCS_MAX_BIP_LANES; i++)
        bip_errors += rx.counters.bip_errors[i];

    progress_clear();
    if (rx.counters.corrected_symbols)
        cli_warn("%s: corrected symbols: %" PRIu64, job->input.name, rx.counters.corrected_symbols);
    if (rx.counters.uncorrectable_codewords)
        note_failure(job, 0, "uncorrectable codewords: %" PRIu64, rx.counters.uncorrectable_codewords);
    if (rx.deframer.counters.errored_blocks)
        note_failure(job, 0, "errored blocks: %" PRIu64, rx.deframer.counters.errored_blocks);
    if (bip_errors)
        note_failure(job, 0, "BIP errors: %" PRIu64, bip_errors);
    if (losses)
        note_failure(job, 0, "losses of lock: %" PRIu64, losses);
    else if (!twill_pcs_rx_link_up(&rx))
        note_failure(
            job, 0,
            "the link is not up: check --lanes, --width and --marker-period; skew may be up to %u bits a PCS lane",
            twill_pcs_skew_limit_bits(&link->config));
}

void decode_pcs(struct job *job)
{
    static uint8_t frame[1 << 20];
    struct link *link = start_link(job);
    insist(twill_pcs_rx_init(&rx, frame, sizeof frame, link->config));
    while (next_record(job))
        read_lanes(link);
    receive_held_bytes(link);
    report_link(link);
}
