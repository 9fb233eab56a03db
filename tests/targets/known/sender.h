#include <twill/cc/sender.h>

#include "../known.h"

static int known_sender(void *scratch)
{
    const struct twill_cc_path path = {100000000000u, 8000, 4000};
    struct twill_cc_config *cc = (struct twill_cc_config *)scratch;
    struct twill_sender sender;
    KNOWN(!twill_cc_config_init(cc, "nscc", path) && !twill_sender_init(&sender, twill_sender_config_smooth(cc)));
    KNOWN(twill_sender_window_bytes(&sender) == 146001);

    /* A CNP marks the ACK behind it, and DCTCP's first cut is a half. */
    const struct twill_sender_report report = {4000, 96000, 9000, 0, 1, 1, NULL, false};
    KNOWN(!twill_cc_config_init(cc, "dctcp", path) && !twill_sender_init(&sender, twill_sender_config_smooth(cc)));
    twill_sender_on_report(&sender, 9000, &report);
    twill_sender_on_send(&sender, 9000, 4000, 100000);
    KNOWN(twill_sender_window_bytes(&sender) == 50000 && twill_sender_deadline_ns(&sender, true) == 9640);
    return 0;
}
