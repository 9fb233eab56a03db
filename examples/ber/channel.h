/* A PAM4 lane with Gaussian noise, whose receiver may have a one-tap decision-feedback equalizer. A wrong decision
 * leaves part of a symbol in the next sample, and so starts a burst. */
#ifndef EXAMPLES_BER_CHANNEL_H
#define EXAMPLES_BER_CHANNEL_H

#include <stdbool.h>
#include <twill/phy/pam4.h>

#include "common/rng.h"

enum {
    /* Samples per unit of level. Thresholds then fall on whole samples, so rounding down changes no decision. */
    CHANNEL_STEP = 32,
    CHANNEL_MOST_BYTES = 4 * 680,
    CHANNEL_REACH = 256 /* of noise, in samples: more takes any level out of range */
};

struct channel_config {
    double snr_db;
    double dfe_tap; /* relative to the main cursor; 0 gives independent errors */
    bool precoded;
    bool every_sample; /* draw noise even where it cannot change a decision */
};

struct channel {
    struct channel_config config;
    struct rng rng;
    double sigma;        /* of the noise, with levels at -3, -1, 1 and 3 */
    double log_quiet;    /* of the chance that noise stays within the distance to a threshold */
    double last_mistake; /* the level sent less the level decided */
    struct twill_pam4_precoder tx, rx;

    double noise_below[2 * CHANNEL_REACH]; /* the chance of less than i + 1 - CHANNEL_REACH samples of noise */
    uint16_t noise_guide[256];             /* where in it each 256th of the chances begins */
};

double channel_sigma(double snr_db);
void channel_init(struct channel *channel, struct channel_config config, uint64_t seed);

/* Carries packed bits across, at most CHANNEL_MOST_BYTES in a call. */
void channel_carry(struct channel *channel, uint8_t *received, const uint8_t *sent, size_t bytes);

/* For a soft decoder: adds noise to every one of `count` samples, which lie `stride` apart. Nothing is precoded. */
void channel_blur(struct channel *channel, int8_t *samples, size_t count, size_t stride);

#endif
