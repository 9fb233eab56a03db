/* stamped.h, for the plot of latency against load. */
#include "stamped_twill.h"

STAMPED_TWILL(spsc_lowest64, "twill, stamped.h", 64)
