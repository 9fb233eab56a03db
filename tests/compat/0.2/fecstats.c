#include <assert.h>
#include <twill/phy/fecstats.h>

int main(void)
{
    const uint64_t tenfold[TWILL_FECSTATS_MAX_BINS] = {900000000, 90000000, 9000000, 900000, 90000, 9000, 900, 90};
    const uint64_t clean[TWILL_FECSTATS_MAX_BINS] = {1000000};
    struct twill_fecstats_config config = twill_fecstats_config_rs544(2);
    struct twill_fecstats_prediction port;
    assert(!twill_fecstats_predict(&port, tenfold, config) && port.fitted_bins == 0xfe && port.r_squared_ppm > 999000);
    assert(port.predicted.frames.exponent == -16 && port.predicted.frames.mantissa_e3 / 100 == 21);
    assert(port.optimistic.frames.log10_e6 < port.predicted.frames.log10_e6);
    assert(twill_fecstats_predict(&port, clean, config) == TWILL_FECSTATS_ERR_TOO_FEW_BINS);
    assert(*twill_fecstats_strerror(TWILL_FECSTATS_ERR_NOT_FALLING));
}
