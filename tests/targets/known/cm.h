#include <twill/rdma/cm.h>

#include "../known.h"

struct known_cm_state {
    uint64_t memory[TWILL_CM_BYTES(4, 1) / 8];
    struct twill_cm cm;
    struct twill_cm_request request;
    struct twill_cm_event event;
    struct twill_qp_attributes attributes;
    struct twill_packet_route route;
    uint8_t mad[1 + TWILL_MAD_BYTES];
};

/* Carries a message back to its sender, and returns the CRC-32 of its body. */
static uint32_t known_cm_carry(struct known_cm_state *state)
{
    uint8_t *mad = state->mad + 1;
    if (!twill_cm_next_mad(&state->cm, &state->route, mad) ||
        twill_cm_on_mad(&state->cm, 0, &state->route, mad, TWILL_MAD_BYTES, &state->event))
        return 0;
    return twill_crc32(0, mad + TWILL_MAD_HEADER_BYTES, TWILL_MAD_BYTES - TWILL_MAD_HEADER_BYTES);
}

/* The REQ is the first that Linux sent in tests/data/wire/rxe-cm-rping.pcap. */
static int known_cm(void *scratch)
{
    struct known_cm_state *state = (struct known_cm_state *)scratch;
    struct twill_cm *cm = &state->cm;
    struct twill_cm_listener listener = {.service_id = twill_cm_service_id(TWILL_CM_SPACE_TCP, 7174)};
    struct twill_cm_endpoint server = {.qp = 0xabcdef, .psn = 0xfedcba};
    uint32_t client, listening;

    KNOWN(!twill_cm_init(cm, state->memory, sizeof state->memory,
                         twill_cm_config_default(4, 1, 0xfffe00000a, 0xe3a96b33)));
    state->route = twill_packet_route_ipv4(0xc0000201, 0xc0000202);
    state->route.flow_label = 0xcd3bf;
    state->request = twill_cm_request_default(&state->route, listener.service_id, 0x22, 0xc96089);
    state->request.ip.source_port = 0xed27;
    state->request.mtu_bytes = 4096;
    state->request.ack_timeout = 19;
    KNOWN(!twill_cm_connect(cm, 0, &client, &state->request) && !twill_cm_listen(cm, &listening, &listener));
    KNOWN(twill_cm_deadline_ns(cm) == 6442450944);
    KNOWN(known_cm_carry(state) == 0x4deaebba && state->event.message.ip.source_port == 0xed27);

    KNOWN(!twill_cm_accept(cm, 0, state->event.id, &server, NULL, 0));
    KNOWN(known_cm_carry(state) && state->event.kind == TWILL_CM_EVENT_RESPONSE);
    KNOWN(!twill_cm_qp_attributes(cm, client, &state->attributes) && state->attributes.mtu_bytes == 4096);
    KNOWN(state->attributes.dest_qp == 0xabcdef && state->attributes.send_psn == 0xfedcba);
    KNOWN(!twill_cm_establish(cm, client, NULL, 0) && !twill_cm_close(cm, 0, client));
    KNOWN(known_cm_carry(state) && state->event.kind == TWILL_CM_EVENT_ESTABLISHED);
    KNOWN(known_cm_carry(state) && state->event.kind == TWILL_CM_EVENT_DISCONNECTED);
    return 0;
}
