#include "ratios.h"

#include <math.h>

void tally_add(struct tally *tally, uint64_t errors)
{
    tally->sum += errors;
    tally->sum_of_squares += errors * errors;
}

/* Wilson's interval. Wrong bits come in clumps, so the number of trials is first divided by how much more the count
 * varies between codewords than it would for independent bits. */
struct estimate tally_estimate(struct tally tally, uint64_t codewords, unsigned chances)
{
    const double z = 1.959964;
    double sum = (double)tally.sum, trials = (double)codewords * chances, p = sum / trials;
    if (chances > 1 && (tally.sum == 0 || codewords == 1))
        return (struct estimate){p, 0, NAN};
    if (chances > 1)
        trials /= fmax(1, ((double)tally.sum_of_squares - sum * sum / (double)codewords) / (sum * (1 - p)));
    double middle = p + z * z / (2 * trials), reach = z * sqrt((p * (1 - p) + z * z / (4 * trials)) / trials);
    double scale = 1 + z * z / trials;
    return (struct estimate){p, p == 0 ? 0 : (middle - reach) / scale, p == 1 ? 1 : (middle + reach) / scale};
}

double frame_loss_ratio(double codeword_error_ratio, struct code_size size, unsigned interleave)
{
    unsigned frames = size.k / 64;
    double lost = codeword_error_ratio * (1 + frames * interleave) / frames;
    return lost > 1 ? 1 : lost;
}
