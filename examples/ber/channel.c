#include "channel.h"

#include <math.h>

double channel_sigma(double snr_db)
{
    const double mean_power = (9 + 1 + 1 + 9) / 4.0;
    return sqrt(mean_power / pow(10, snr_db / 10));
}

void channel_init(struct channel *channel, struct channel_config config, uint64_t seed)
{
    *channel = (struct channel){.config = config, .rng = {seed}, .sigma = channel_sigma(config.snr_db)};
    channel->log_quiet = log1p(-erfc(1 / channel->sigma / M_SQRT2));
    for (int i = 0, guided = 0; i < 2 * CHANNEL_REACH; i++) {
        double sigmas = (i + 1 - CHANNEL_REACH) / (channel->sigma * CHANNEL_STEP);
        channel->noise_below[i] = i + 1 < 2 * CHANNEL_REACH ? erfc(-sigmas / M_SQRT2) / 2 : 1;
        while (guided < 256 * channel->noise_below[i])
            channel->noise_guide[guided++] = (uint16_t)i;
    }
}

static double exponential(struct rng *rng) { return -log(1 - rng_real(rng)); }

static double noise(struct channel *channel)
{
    double radius = sqrt(2 * exponential(&channel->rng));
    return channel->sigma * radius * cos(2 * M_PI * rng_real(&channel->rng));
}

/* Noise, given that its size is over 1: Marsaglia's method for the tail of a normal distribution. */
static double loud_noise(struct channel *channel)
{
    double edge = 1 / channel->sigma, excess;
    do
        excess = exponential(&channel->rng) / edge;
    while (excess * excess > 2 * exponential(&channel->rng));
    return (rng_next(&channel->rng) & 1 ? 1 : -1) * (edge + excess) * channel->sigma;
}

static int8_t disturb(struct channel *channel, int8_t sample, double by)
{
    double sent = (double)sample / CHANNEL_STEP, seen = sent + by + channel->config.dfe_tap * channel->last_mistake;
    double decided = fmin(3, fmax(-3, 2 * floor(seen / 2) + 1));
    channel->last_mistake = sent - decided;
    return (int8_t)fmin(INT8_MAX, fmax(INT8_MIN, floor(seen * CHANNEL_STEP)));
}

/* After a right decision, only loud noise matters. Going straight to the next such sample gives the same statistics
 * as visiting them all. */
static void add_noise(struct channel *channel, int8_t *samples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (channel->config.every_sample || channel->last_mistake != 0) {
            samples[i] = disturb(channel, samples[i], noise(channel));
            continue;
        }
        double quiet_samples = exponential(&channel->rng) / -channel->log_quiet;
        if (!(quiet_samples < (double)(count - i)))
            return;
        i += (size_t)quiet_samples;
        samples[i] = disturb(channel, samples[i], loud_noise(channel));
    }
}

void channel_carry(struct channel *channel, uint8_t *received, const uint8_t *sent, size_t bytes)
{
    const struct twill_pam4_levels levels = twill_pam4_levels_even(CHANNEL_STEP);
    int8_t samples[4 * CHANNEL_MOST_BYTES];
    if (channel->config.precoded) {
        twill_pam4_precode(&channel->tx, received, sent, bytes);
        sent = received;
    }
    twill_pam4_map(samples, sent, bytes, levels);
    add_noise(channel, samples, 4 * bytes);
    twill_pam4_slice(received, samples, bytes, twill_pam4_thresholds_between(levels));
    if (channel->config.precoded)
        twill_pam4_unprecode(&channel->rx, received, received, bytes);
}

/* Noise in whole samples, rounded down: the inverse of its distribution, by Chen and Asau's guide table. */
static int whole_noise(struct channel *channel)
{
    double chance = rng_real(&channel->rng);
    int i = channel->noise_guide[(int)(256 * chance)];
    while (channel->noise_below[i] <= chance)
        i++;
    return i - CHANNEL_REACH;
}

void channel_blur(struct channel *channel, int8_t *samples, size_t count, size_t stride)
{
    for (; count--; samples += stride) {
        if (channel->config.every_sample || channel->last_mistake != 0) {
            *samples = disturb(channel, *samples, noise(channel));
            continue;
        }
        int by = whole_noise(channel);
        bool is_quiet = by >= -CHANNEL_STEP && by < CHANNEL_STEP;
        *samples = (int8_t)(is_quiet ? *samples + by : disturb(channel, *samples, (by + 0.5) / CHANNEL_STEP));
    }
}
