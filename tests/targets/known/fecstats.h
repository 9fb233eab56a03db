#include <twill/phy/fecstats.h>

#include "../known.h"

static int known_fecstats(void *scratch)
{
    /* A real port, for which SONiC predicts 6.52025e-46, and an exact histogram of random errors. */
    const uint64_t quiet[16] = {78924019231u, 118358, 279};
    const uint64_t noisy[16] = {4301790400u, 3353560982u, 1304770425, 337808208, 65473497, 10133217,
                                1304497,     143676,      13821,      1180,      90,       6};
    struct twill_fecstats_prediction *got = (struct twill_fecstats_prediction *)scratch;
    KNOWN(!twill_fecstats_predict(got, quiet, twill_fecstats_config_rs544(1)));
    KNOWN(got->predicted.frames.mantissa_e3 == 6520 && got->predicted.frames.exponent == -46);
    KNOWN(!twill_fecstats_predict(got, noisy, twill_fecstats_config_rs544(1)));
    KNOWN(got->predicted.frames.log10_e6 == -12601465 && got->r_squared_ppm == 985191 && got->fitted_bins == 0x7fe);
    KNOWN(got->optimistic.codewords.mantissa_e3 == 3418 && got->optimistic.codewords.exponent == -16);
    return 0;
}
