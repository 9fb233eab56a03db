#include <assert.h>
#include <twill/cc/sender.h>

int main(void)
{
    struct twill_cc_path path = {.line_bps = 100000000000, .base_rtt_ns = 8000, .mtu_bytes = 4000};
    struct twill_cc_config cc;
    struct twill_sender sender;
    assert(!twill_cc_config_init(&cc, "dcqcn", path) && !twill_sender_init(&sender, twill_sender_config_smooth(&cc)));
    assert(twill_sender_ready(&sender, 0) && twill_sender_window_allows(&sender, 0, 4000));
    twill_sender_on_send(&sender, 0, 4000, 4000);
    assert(!twill_sender_ready(&sender, 319) && twill_sender_ready_ns(&sender) == 320);
    assert(twill_sender_deadline_ns(&sender, true) == 320 && twill_sender_window_bytes(&sender) > 0);

    twill_sender_on_report(&sender, 8000, &(struct twill_sender_report){.acked_bytes = 4000, .notifications = 1});
    twill_sender_on_event(&sender, 70000, &(struct twill_cc_event){.kind = TWILL_CC_NOTIFY});
    uint64_t cut_bps = twill_sender_decision(&sender).rate_bps;
    for (int i = 0; i < 1000 && twill_sender_deadline_ns(&sender, false) != TWILL_NEVER_NS; i++)
        twill_sender_on_timer(&sender, twill_sender_deadline_ns(&sender, false), 0);
    assert(cut_bps < path.line_bps && twill_sender_decision(&sender).rate_bps > cut_bps);
}
