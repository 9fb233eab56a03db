/* spsc.h with its pause. */
#define TWILL_SPSC_PAUSE 1
#include "spsc_twill.h"

SPSC_TWILL(spsc_paused8, "twill, TWILL_SPSC_PAUSE=1", 8)
SPSC_TWILL(spsc_paused64, "twill, TWILL_SPSC_PAUSE=1", 64)
