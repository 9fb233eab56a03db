/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/moderation.h 0.2: interrupt coalescing by count and time, fixed or adaptive.
 *
 * An interrupt is held back until `count` completions wait, or the oldest has waited `delay_ns`. That pair
 * (ethtool's rx-frames and rx-usecs) is a profile. Given a ladder of profiles, the moderator tries a neighbour from
 * time to time and keeps the better one: more throughput first, then fewer interrupts, then the shorter delay. So a
 * stream climbs, while request-and-reply traffic, which any delay slows, stays at the bottom.
 *
 *     struct twill_moderation moderation;
 *     if (twill_moderation_init(&moderation, twill_moderation_config_fixed(16, 50000)))
 *         return 1;
 *     bool at_once = twill_moderation_on_completions(&moderation, 1000, 1, 4096);  // false: held back
 *     uint64_t deadline_ns = twill_moderation_deadline_ns(&moderation);
 *     bool by_timer = twill_moderation_on_timer(&moderation, deadline_ns);         // true: raise the interrupt
 *     assert(!at_once && deadline_ns == 51000 && by_timer);
 *
 * A change counts when it exceeds 10%, as in Linux's DIM (dynamic interrupt moderation). The search is a hill climb of
 * twill's own, and is tested in simulation only.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_QUEUE_MODERATION_H
#define TWILL_QUEUE_MODERATION_H 200
#define TWILL_MODERATION_RELEASE 200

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

#define TWILL_MODERATION_MAX_PROFILES 9

enum twill_moderation_error {
    TWILL_MODERATION_OK = 0,
    TWILL_MODERATION_ERR_PROFILE_COUNT = 1, /* no profile, or more than TWILL_MODERATION_MAX_PROFILES */
    TWILL_MODERATION_ERR_ORDER = 2          /* a profile has a shorter delay than the one before it */
};

struct twill_moderation_profile {
    uint32_t count;    /* completions that raise the interrupt; 0: only time does */
    uint32_t delay_ns; /* the longest that a completion waits; 0: none is held back */
};

struct twill_moderation_config {
    struct twill_moderation_profile profiles[TWILL_MODERATION_MAX_PROFILES]; /* it starts on the first */
    uint32_t profile_count;                                                  /* 1: fixed */
    uint32_t interrupts_per_decision;                                        /* 0: 64 */
};

struct twill_moderation_counters {
    uint64_t completions;
    uint64_t interrupts;
    uint64_t timeouts; /* interrupts that the delay raised, and not the count */
    uint64_t profile_changes;
};

/* Private: what one period between decisions achieved, per 2^30 ns. */
struct twill_moderation_rates_ {
    uint64_t bytes, completions, interrupts;
};

/* Only `counters` is public. */
struct twill_moderation {
    struct twill_moderation_config config_;
    uint32_t profile_;

    uint64_t held_completions_, held_bytes_, held_since_ns_;

    bool period_is_open_;
    uint32_t period_interrupts_;
    uint64_t period_start_ns_, period_completions_, period_bytes_;

    struct twill_moderation_rates_ reference_; /* of the profile that a trial has to beat */
    bool on_trial_, climbing_;
    uint32_t rest_left_, rest_periods_; /* until the next trial; the rest grows while trials keep failing */

    struct twill_moderation_counters counters;
};

/* One profile, never changed. */
TWILL_API struct twill_moderation_config twill_moderation_config_fixed(uint32_t count, uint32_t delay_ns);

/* Five profiles, from no delay at all to 128 completions or 64 us. */
TWILL_API struct twill_moderation_config twill_moderation_config_adaptive(void);

/* The five receive profiles that Linux gives a NIC that times from the first completion: 2 to 64 us. */
TWILL_API struct twill_moderation_config twill_moderation_config_network(void);

/* After a failure the moderator is valid, and holds nothing back. */
TWILL_API enum twill_moderation_error twill_moderation_init(struct twill_moderation *moderation,
                                                            struct twill_moderation_config config);
TWILL_API const char *twill_moderation_strerror(enum twill_moderation_error error);

/* ---- In a device or its model. All calls are O(1), and time must not run backwards. ---- */

/* `count` completions were written, for `bytes` of data (0 if that means nothing here). True: raise the interrupt. */
TWILL_API bool twill_moderation_on_completions(struct twill_moderation *moderation, uint64_t now_ns, uint32_t count,
                                               uint64_t bytes);

/* True: raise the interrupt. Call it at the deadline, which is TWILL_NEVER_NS while nothing is held; early or extra
 * calls do no harm. */
TWILL_API bool twill_moderation_on_timer(struct twill_moderation *moderation, uint64_t now_ns);
TWILL_API uint64_t twill_moderation_deadline_ns(const struct twill_moderation *moderation);

/* The driver polled the queue empty by itself: what was held needs no interrupt. */
TWILL_API void twill_moderation_on_drained(struct twill_moderation *moderation);

/* ---- In a driver whose hardware does the holding back: use this in place of the calls above ---- */

/* An interrupt came and brought this much work. True: the profile changed, so program the hardware again. */
TWILL_API bool twill_moderation_on_interrupt(struct twill_moderation *moderation, uint64_t now_ns, uint32_t count,
                                             uint64_t bytes);

/* The profile in force. */
TWILL_API uint32_t twill_moderation_count(const struct twill_moderation *moderation);
TWILL_API uint32_t twill_moderation_delay_ns(const struct twill_moderation *moderation);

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

/* shared: 64-bit division */
#ifndef TWILL_DIV64
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/math64.h>
#define TWILL_DIV64(dividend, divisor) div64_u64(dividend, divisor)
#else
#define TWILL_DIV64(dividend, divisor) ((uint64_t)(dividend) / (uint64_t)(divisor))
#endif
#endif
/* end shared */

#define TWILL_MODERATION_LONGEST_REST_ 64u

TWILL_PRIVATE void twill_moderation_add_profile_(struct twill_moderation_config *config, uint32_t count,
                                                 uint32_t delay_ns)
{
    config->profiles[config->profile_count].count = count;
    config->profiles[config->profile_count].delay_ns = delay_ns;
    config->profile_count++;
}

TWILL_API struct twill_moderation_config twill_moderation_config_fixed(uint32_t count, uint32_t delay_ns)
{
    struct twill_moderation_config config;
    __builtin_memset(&config, 0, sizeof config);
    twill_moderation_add_profile_(&config, count, delay_ns);
    return config;
}

TWILL_API struct twill_moderation_config twill_moderation_config_adaptive(void)
{
    struct twill_moderation_config config = twill_moderation_config_fixed(1, 0);
    for (unsigned step = 0; step < 4; step++)
        twill_moderation_add_profile_(&config, (uint32_t)16 << step, (uint32_t)8000 << step);
    return config;
}

TWILL_API struct twill_moderation_config twill_moderation_config_network(void)
{
    struct twill_moderation_config config = twill_moderation_config_fixed(256, 2000);
    twill_moderation_add_profile_(&config, 128, 8000);
    twill_moderation_add_profile_(&config, 64, 16000);
    twill_moderation_add_profile_(&config, 64, 32000);
    twill_moderation_add_profile_(&config, 64, 64000);
    return config;
}

TWILL_API enum twill_moderation_error twill_moderation_init(struct twill_moderation *moderation,
                                                            struct twill_moderation_config config)
{
    __builtin_memset(moderation, 0, sizeof *moderation);
    if (config.profile_count == 0 || config.profile_count > TWILL_MODERATION_MAX_PROFILES)
        return TWILL_MODERATION_ERR_PROFILE_COUNT;
    for (uint32_t i = 1; i < config.profile_count; i++)
        if (config.profiles[i].delay_ns < config.profiles[i - 1].delay_ns)
            return TWILL_MODERATION_ERR_ORDER;
    if (config.interrupts_per_decision == 0)
        config.interrupts_per_decision = 64;
    moderation->config_ = config;
    return TWILL_MODERATION_OK;
}

TWILL_API const char *twill_moderation_strerror(enum twill_moderation_error error)
{
    switch (error) {
    case TWILL_MODERATION_OK: return "no error";
    case TWILL_MODERATION_ERR_PROFILE_COUNT: return "the number of profiles is not between 1 and 9";
    case TWILL_MODERATION_ERR_ORDER: return "the profiles are not in order of delay";
    }
    return "unknown error";
}

TWILL_API uint32_t twill_moderation_count(const struct twill_moderation *moderation)
{
    return moderation->config_.profiles[moderation->profile_].count;
}

TWILL_API uint32_t twill_moderation_delay_ns(const struct twill_moderation *moderation)
{
    return moderation->config_.profiles[moderation->profile_].delay_ns;
}

TWILL_PRIVATE uint64_t twill_moderation_rate_(uint64_t amount, uint64_t elapsed_ns)
{
    while (amount >> 33) {
        amount >>= 1;
        elapsed_ns >>= 1;
    }
    return TWILL_DIV64(amount << 30, elapsed_ns ? elapsed_ns : 1);
}

/* 1 or -1 if `value` is more than a tenth above or below `reference`, else 0. A reference of 0 is not divided by. */
TWILL_PRIVATE int twill_moderation_trend_(uint64_t value, uint64_t reference)
{
    uint64_t margin = TWILL_DIV64(reference, 10);
    if (value > reference)
        return value - reference > margin ? 1 : 0;
    return reference - value > margin ? -1 : 0;
}

TWILL_PRIVATE int twill_moderation_throughput_trend_(const struct twill_moderation_rates_ *rates,
                                                     const struct twill_moderation_rates_ *reference)
{
    int trend = twill_moderation_trend_(rates->bytes, reference->bytes);
    return trend ? trend : twill_moderation_trend_(rates->completions, reference->completions);
}

TWILL_PRIVATE bool twill_moderation_trial_won_(const struct twill_moderation *moderation,
                                               const struct twill_moderation_rates_ *rates)
{
    int verdict = twill_moderation_throughput_trend_(rates, &moderation->reference_);
    if (verdict == 0)
        verdict = -twill_moderation_trend_(rates->interrupts, moderation->reference_.interrupts);
    return verdict ? verdict > 0 : !moderation->climbing_;
}

TWILL_PRIVATE bool twill_moderation_can_step_(const struct twill_moderation *moderation)
{
    return moderation->climbing_ ? moderation->profile_ + 1 < moderation->config_.profile_count
                                 : moderation->profile_ > 0;
}

TWILL_PRIVATE void twill_moderation_step_(struct twill_moderation *moderation)
{
    moderation->profile_ = moderation->climbing_ ? moderation->profile_ + 1 : moderation->profile_ - 1;
}

TWILL_PRIVATE void twill_moderation_rest_(struct twill_moderation *moderation)
{
    moderation->on_trial_ = false;
    moderation->rest_left_ = moderation->rest_periods_;
    if (moderation->rest_periods_ < TWILL_MODERATION_LONGEST_REST_)
        moderation->rest_periods_ = moderation->rest_periods_ ? 4 * moderation->rest_periods_ : 1;
}

TWILL_PRIVATE void twill_moderation_end_trial_(struct twill_moderation *moderation,
                                               const struct twill_moderation_rates_ *rates)
{
    if (!twill_moderation_trial_won_(moderation, rates)) {
        moderation->climbing_ = !moderation->climbing_; /* back, and the next trial is of the other neighbour */
        twill_moderation_step_(moderation);
        twill_moderation_rest_(moderation);
        return;
    }
    /* The best throughput so far stays the mark, so that losses too small to count cannot add up. */
    struct twill_moderation_rates_ *reference = &moderation->reference_;
    reference->bytes = rates->bytes > reference->bytes ? rates->bytes : reference->bytes;
    reference->completions = rates->completions > reference->completions ? rates->completions : reference->completions;
    reference->interrupts = rates->interrupts;
    if (twill_moderation_can_step_(moderation))
        twill_moderation_step_(moderation);
    else
        twill_moderation_rest_(moderation);
}

TWILL_PRIVATE void twill_moderation_consider_trial_(struct twill_moderation *moderation,
                                                    const struct twill_moderation_rates_ *rates)
{
    int load_trend = twill_moderation_throughput_trend_(rates, &moderation->reference_);
    if (load_trend != 0) {
        moderation->climbing_ = load_trend > 0;
        moderation->rest_periods_ = 0;
    } else if (moderation->rest_left_ > 0) {
        moderation->rest_left_--;
        return;
    }
    if (!twill_moderation_can_step_(moderation))
        moderation->climbing_ = !moderation->climbing_;
    moderation->reference_ = *rates;
    moderation->on_trial_ = true;
    twill_moderation_step_(moderation);
}

TWILL_PRIVATE void twill_moderation_decide_(struct twill_moderation *moderation, uint64_t elapsed_ns)
{
    struct twill_moderation_rates_ rates;
    rates.bytes = twill_moderation_rate_(moderation->period_bytes_, elapsed_ns);
    rates.completions = twill_moderation_rate_(moderation->period_completions_, elapsed_ns);
    rates.interrupts = twill_moderation_rate_(moderation->period_interrupts_, elapsed_ns);

    /* Where the next completion is seldom due within the longest delay, or where waiting gathers nothing, a delay only
     * adds latency. The first test also keeps the noise of thin traffic from passing for a result. */
    uint32_t longest_ns = moderation->config_.profiles[moderation->config_.profile_count - 1].delay_ns;
    bool thin = TWILL_DIV64(elapsed_ns, moderation->period_completions_ + 1) > longest_ns;
    bool alone = twill_moderation_trend_(moderation->period_completions_, moderation->period_interrupts_) <= 0;
    if (thin || (alone && moderation->profile_ > 0 && !moderation->on_trial_)) {
        moderation->profile_ = 0;
        moderation->reference_ = rates;
        moderation->on_trial_ = false;
    } else if (moderation->on_trial_) {
        twill_moderation_end_trial_(moderation, &rates);
    } else {
        twill_moderation_consider_trial_(moderation, &rates);
    }
}

TWILL_PRIVATE bool twill_moderation_record_interrupt_(struct twill_moderation *moderation, uint64_t now_ns,
                                                      uint64_t count, uint64_t bytes)
{
    moderation->counters.interrupts++;
    if (moderation->config_.profile_count < 2)
        return false;
    uint32_t profile_before = moderation->profile_;
    if (moderation->period_is_open_) {
        moderation->period_completions_ += count;
        moderation->period_bytes_ += bytes;
        if (++moderation->period_interrupts_ < moderation->config_.interrupts_per_decision)
            return false;
        twill_moderation_decide_(moderation, now_ns - moderation->period_start_ns_);
    }
    moderation->period_is_open_ = true;
    moderation->period_start_ns_ = now_ns;
    moderation->period_interrupts_ = 0;
    moderation->period_completions_ = moderation->period_bytes_ = 0;
    bool changed = moderation->profile_ != profile_before;
    moderation->counters.profile_changes += changed;
    return changed;
}

TWILL_API bool twill_moderation_on_interrupt(struct twill_moderation *moderation, uint64_t now_ns, uint32_t count,
                                             uint64_t bytes)
{
    moderation->counters.completions += count;
    return twill_moderation_record_interrupt_(moderation, now_ns, count, bytes);
}

TWILL_PRIVATE void twill_moderation_raise_(struct twill_moderation *moderation, uint64_t now_ns)
{
    twill_moderation_record_interrupt_(moderation, now_ns, moderation->held_completions_, moderation->held_bytes_);
    moderation->held_completions_ = moderation->held_bytes_ = 0;
}

TWILL_API void twill_moderation_on_drained(struct twill_moderation *moderation)
{
    moderation->period_completions_ += moderation->held_completions_; /* throughput all the same */
    moderation->period_bytes_ += moderation->held_bytes_;
    moderation->held_completions_ = moderation->held_bytes_ = 0;
}

TWILL_API uint64_t twill_moderation_deadline_ns(const struct twill_moderation *moderation)
{
    if (moderation->held_completions_ == 0)
        return TWILL_NEVER_NS;
    return moderation->held_since_ns_ + twill_moderation_delay_ns(moderation);
}

TWILL_API bool twill_moderation_on_timer(struct twill_moderation *moderation, uint64_t now_ns)
{
    if (moderation->held_completions_ == 0 ||
        now_ns - moderation->held_since_ns_ < twill_moderation_delay_ns(moderation))
        return false;
    moderation->counters.timeouts++;
    twill_moderation_raise_(moderation, now_ns);
    return true;
}

TWILL_API bool twill_moderation_on_completions(struct twill_moderation *moderation, uint64_t now_ns, uint32_t count,
                                               uint64_t bytes)
{
    if (moderation->held_completions_ == 0)
        moderation->held_since_ns_ = now_ns;
    moderation->held_completions_ += count;
    moderation->held_bytes_ += bytes;
    moderation->counters.completions += count;
    uint32_t enough = twill_moderation_count(moderation);
    if (enough == 0 || moderation->held_completions_ < enough)
        return twill_moderation_on_timer(moderation, now_ns);
    twill_moderation_raise_(moderation, now_ns);
    return true;
}

#endif
