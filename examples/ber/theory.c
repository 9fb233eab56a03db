/* The equalizer's last mistake, of 0 to 3 levels either way, is a Markov chain, and its sign does not matter. A matrix
 * holds the chances of going from one size of mistake to another while something happens, such as a wrong symbol.
 * Chances are only added and multiplied, so a tail of 1e-50 keeps all its digits. */
#include "theory.h"

#include <math.h>
#include <stdlib.h>

enum {
    STATES = 4
};

struct chances {
    double of[STATES];
};

struct matrix {
    struct chances from[STATES];
};

/* What a stretch of PAM4 symbols does. `bits` weighs each chance by the number of wrong bits. */
struct stretch {
    struct matrix right, wrong, bits;
};

static void add_step(struct chances *to, const struct chances *from, const struct matrix *step)
{
    for (int i = 0; i < STATES; i++)
        for (int j = 0; j < STATES; j++)
            to->of[j] += from->of[i] * step->from[i].of[j];
}

static void add_product(struct matrix *to, const struct matrix *a, const struct matrix *b)
{
    for (int i = 0; i < STATES; i++)
        add_step(&to->from[i], &a->from[i], b);
}

static double total(struct chances chances) { return chances.of[0] + chances.of[1] + chances.of[2] + chances.of[3]; }

static struct matrix right_or_wrong(const struct stretch *stretch)
{
    struct matrix any = stretch->right;
    for (int i = 0; i < STATES; i++)
        for (int j = 0; j < STATES; j++)
            any.from[i].of[j] += stretch->wrong.from[i].of[j];
    return any;
}

static struct stretch followed_by(struct stretch a, struct stretch b)
{
    struct stretch both = {0};
    struct matrix any_a = right_or_wrong(&a), any_b = right_or_wrong(&b);
    add_product(&both.right, &a.right, &b.right);
    add_product(&both.wrong, &a.right, &b.wrong);
    add_product(&both.wrong, &a.wrong, &any_b);
    add_product(&both.bits, &any_a, &b.bits);
    add_product(&both.bits, &a.bits, &any_b);
    return both;
}

static double normal_tail(double x) { return erfc(x / M_SQRT2) / 2; }

static double normal_between(double low, double high)
{
    return low > 0 ? normal_tail(low) - normal_tail(high) : normal_tail(-high) - normal_tail(-low);
}

static struct stretch one_symbol(struct channel_config channel)
{
    const int gray_bits[4] = {0, 1, 2, 1}; /* wrong, by the error modulo 4 */
    struct stretch symbol = {0};
    double sigma = channel_sigma(channel.snr_db);
    for (int last = 0; last < STATES; last++) {
        for (int sent = 0; sent < 4; sent++) {
            for (int decided = 0; decided < 4; decided++) {
                int mistake = sent - decided, bits = gray_bits[(4 + mistake + (channel.precoded ? last : 0)) % 4];
                double off = -2 * (mistake + channel.dfe_tap * last); /* from the sample's mean to the level decided */
                double chance = normal_between(decided == 0 ? -INFINITY : (off - 1) / sigma,
                                               decided == 3 ? INFINITY : (off + 1) / sigma) /
                                4;
                (bits ? &symbol.wrong : &symbol.right)->from[last].of[abs(mistake)] += chance;
                symbol.bits.from[last].of[abs(mistake)] += bits * chance;
            }
        }
    }
    return symbol;
}

/* The chances of each state after 1024 symbols, when the start is long forgotten. */
static struct chances stationary(const struct stretch *symbol)
{
    struct matrix steps = right_or_wrong(symbol);
    for (int i = 0; i < 10; i++) {
        struct matrix twice = {0};
        add_product(&twice, &steps, &steps);
        steps = twice;
    }
    return steps.from[0];
}

double theory_bits_before(struct channel_config channel)
{
    struct stretch symbol = one_symbol(channel);
    struct chances start = stationary(&symbol), bits = {0};
    add_step(&bits, &start, &symbol.bits);
    return total(bits) / 2;
}

double theory_snr_db(struct channel_config channel, double bits_before)
{
    double low = 0, high = 30;
    for (int i = 0; i < 40; i++) {
        channel.snr_db = (low + high) / 2;
        *(theory_bits_before(channel) > bits_before ? &low : &high) = channel.snr_db;
    }
    return channel.snr_db;
}

/* Five PAM4 symbols, and then those of the other codewords, whose errors do not count. */
static struct stretch one_turn(struct stretch symbol, unsigned interleave)
{
    struct stretch turn = symbol, others = {.right = right_or_wrong(&symbol)};
    for (unsigned i = 1; i < 5 * interleave; i++)
        turn = followed_by(turn, i < 5 ? symbol : others);
    return turn;
}

struct theory theory_of(struct channel_config channel, struct code_size size, unsigned interleave)
{
    struct stretch symbol = one_symbol(channel), turn = one_turn(symbol, interleave);
    struct count { /* by wrong symbols so far, where t + 1 stands for all that are too many */
        struct chances chances[BINS + 1], bits[BINS + 1];
    } now = {.chances = {stationary(&symbol)}};
    for (unsigned position = 0; position < size.n; position++) {
        struct count next = {0};
        for (unsigned wrong = 0; wrong <= size.t + 1; wrong++) {
            unsigned more = wrong + (wrong <= size.t);
            add_step(&next.chances[wrong], &now.chances[wrong], &turn.right);
            add_step(&next.chances[more], &now.chances[wrong], &turn.wrong);
            add_step(&next.bits[wrong], &now.bits[wrong], &turn.right);
            add_step(&next.bits[more], &now.bits[wrong], &turn.wrong);
            add_step(&next.bits[more], &now.chances[wrong], &turn.bits);
        }
        now = next;
    }

    struct theory theory;
    theory.ratios[BITS_BEFORE] = theory_bits_before(channel);
    theory.ratios[CODEWORDS] = fmin(1, total(now.chances[size.t + 1]));
    theory.ratios[BITS_AFTER] = total(now.bits[size.t + 1]) / (10.0 * size.n);
    theory.ratios[FRAMES] = frame_loss_ratio(theory.ratios[CODEWORDS], size, interleave);
    theory.ratios[BITS_BETWEEN] = NAN;
    for (unsigned wrong = 0; wrong < BINS; wrong++)
        theory.bins[wrong] = wrong <= size.t ? total(now.chances[wrong]) : NAN;
    return theory;
}
