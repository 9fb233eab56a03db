#include "nic.h"

#include <twill/cc/dcqcn.h>
#include <twill/cc/pacer.h>
#include <twill/link/credit.h>

#include "peer.h"

enum {
    QUEUE_DEPTH = 12,
    POLL_NS = 200,
    STATUS_DROPPED = 1
};

static uint64_t ring_memory[TWILL_SPSC_BYTES(QUEUE_DEPTH, sizeof(struct request)) / 8];
static uint64_t cq_memory[TWILL_CQ_BYTES(QUEUE_DEPTH, sizeof(struct twill_cq_entry)) / 8];

/* Only the handler touches this while the interrupt is on. Time is the model's, so a run gives the same figures on any
 * processor and however the interrupts fall. */
static struct {
    struct twill_spsc_consumer requests;
    struct twill_cq_producer completions;
    struct twill_credit_tx credits;
    struct twill_dcqcn_config dcqcn;
    struct twill_dcqcn flow;
    struct twill_pacer pacer;
    uint64_t now_ns, lowest_bps;
} nic;

bool nic_init(struct twill_spsc_producer *requests, struct twill_cq_consumer *completions)
{
    struct twill_spsc_config ring = {.capacity = QUEUE_DEPTH, .element_bytes = sizeof(struct request)};
    struct twill_cq_config cq = twill_cq_config_verbs(QUEUE_DEPTH);
    struct twill_pacer_config pacing = {.rate_bps = LINE_BPS, .burst_bytes = LINE_BPS / 8 * POLL_NS / 1000000000};
    nic.dcqcn = twill_dcqcn_config_paper(LINE_BPS, ROUND_TRIP_NS);
    nic.lowest_bps = LINE_BPS;

    return !twill_spsc_init(ring_memory, sizeof ring_memory, ring) &&
           !requests_producer_attach(requests, ring_memory, sizeof ring_memory) &&
           !requests_consumer_attach(&nic.requests, ring_memory, sizeof ring_memory) &&
           !twill_cq_init(cq_memory, sizeof cq_memory, cq) &&
           !twill_cq_producer_attach(&nic.completions, cq_memory, sizeof cq_memory, cq) &&
           !twill_cq_consumer_attach(completions, cq_memory, sizeof cq_memory, cq) &&
           !twill_credit_tx_init(&nic.credits, twill_credit_config_infiniband()) &&
           !twill_dcqcn_init(&nic.flow, &nic.dcqcn) && !twill_pacer_init(&nic.pacer, pacing);
}

static void wait_for_feedback(void)
{
    nic.now_ns += POLL_NS;
    struct peer_feedback feedback = peer_poll(nic.now_ns);
    twill_credit_tx_update(&nic.credits, feedback.credit_limit);
    if (feedback.cnp)
        twill_dcqcn_on_cnp(&nic.flow, &nic.dcqcn, nic.now_ns);
    twill_dcqcn_on_timer(&nic.flow, &nic.dcqcn, nic.now_ns);

    uint64_t rate_bps = twill_dcqcn_rate_bps(&nic.flow);
    twill_pacer_set_rate(&nic.pacer, rate_bps);
    if (rate_bps < nic.lowest_bps)
        nic.lowest_bps = rate_bps;
}

static bool send(uint32_t bytes)
{
    uint32_t blocks = twill_credit_blocks(twill_credit_config_infiniband(), bytes);
    while (!twill_pacer_ready(&nic.pacer, nic.now_ns) || !twill_credit_tx_take(&nic.credits, blocks))
        wait_for_feedback();
    twill_pacer_on_send(&nic.pacer, nic.now_ns, bytes);
    twill_dcqcn_on_send(&nic.flow, &nic.dcqcn, nic.now_ns, bytes);
    return peer_on_packet(nic.now_ns, blocks);
}

void nic_on_interrupt(void)
{
    struct request request;
    if (twill_cq_room(&nic.completions) == 0 || !requests_pop(&nic.requests, &request))
        return;
    struct twill_cq_entry done = {.work_id = request.id, .bytes = request.bytes};
    if (!send(request.bytes))
        done.status = STATUS_DROPPED;
    completions_push(&nic.completions, &done);
}

struct nic_report nic_report(void)
{
    return (struct nic_report){
        .elapsed_us = (uint32_t)(nic.now_ns / 1000),
        .credit_stalls = (uint32_t)nic.credits.counters.stalls,
        .cnps = nic.flow.counters.cnps,
        .lowest_mbps = (uint32_t)(nic.lowest_bps / 1000000),
        .last_mbps = (uint32_t)(twill_dcqcn_rate_bps(&nic.flow) / 1000000),
    };
}
