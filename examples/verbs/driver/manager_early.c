/* Requests that come just before their listener. On hardware a client spends milliseconds on resolving its address, and
 * programs such as perftest count on the server being ready by then. Ours takes no time, so a request waits a while. */
#include "link.h"
#include "rdmacm.h"

#define PATIENCE_NS (500 * MILLISECOND_NS)
#define LOOK_NS (2 * MILLISECOND_NS)

enum {
    MAX_WAITING = 4096
};

static struct parcels waiting = STAILQ_HEAD_INITIALIZER(waiting);
static size_t waiting_count;
static uint64_t look_ns = TWILL_NEVER_NS;

static bool listens_here(uint64_t service_id)
{
    struct id *id;
    LIST_FOREACH (id, &ids, link) {
        if (id->stage == ID_LISTENING && id->claim == service_id)
            return true;
    }
    return false;
}

/* True if the request has gone its way. */
static bool pass_on(const struct parcel *parcel, uint32_t withdrawn_id)
{
    struct twill_packet packet;
    struct twill_cm_message request;
    if (twill_packet_parse(&packet, parcel->frame, parcel->bytes, TWILL_PACKET_LINK_IP) ||
        twill_cm_parse(&request, packet.payload, packet.payload_bytes))
        return true;
    if (withdrawn_id)
        return request.sender_id == withdrawn_id;
    if (parcel->due_ns <= port.now_ns || listens_here(request.service_id)) {
        manager_take(&packet);
        return true;
    }
    uint32_t owner = network_owner((uint32_t)request.service_id);
    if (owner == port.slot || !shm_peer(owner))
        return false;
    shm_send(owner, parcel->frame, parcel->bytes);
    return true;
}

static void look(uint32_t withdrawn_id)
{
    for (size_t left = waiting_count; left > 0; left--) {
        struct parcel *parcel = STAILQ_FIRST(&waiting);
        STAILQ_REMOVE_HEAD(&waiting, link);
        if (pass_on(parcel, withdrawn_id)) {
            waiting_count--;
            free(parcel);
        } else {
            STAILQ_INSERT_TAIL(&waiting, parcel, link);
        }
    }
    look_ns = waiting_count ? port.now_ns + LOOK_NS : TWILL_NEVER_NS;
}

bool early_keep(const struct twill_packet *packet)
{
    struct twill_cm_message message;
    if (twill_cm_parse(&message, packet->payload, packet->payload_bytes))
        return false;
    if (message.kind == TWILL_CM_REJ && message.receiver_id == 0 && message.sender_id != 0)
        look(message.sender_id);
    if (!message.ip.version || waiting_count == MAX_WAITING || listens_here(message.service_id))
        return false;

    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    struct twill_packet_route route = packet->route;
    route.link = TWILL_PACKET_LINK_IP;
    struct parcel *parcel = parcel_of(
        0, frame,
        twill_packet_build(frame, sizeof frame, &route, &packet->transport, packet->payload, packet->payload_bytes));
    if (!parcel)
        return false;
    parcel->due_ns = port.now_ns + PATIENCE_NS;
    STAILQ_INSERT_TAIL(&waiting, parcel, link);
    waiting_count++;
    look_ns = earlier(look_ns, port.now_ns + LOOK_NS);
    return true;
}

uint64_t early_deadline_ns(void) { return look_ns; }

void early_on_timer(void)
{
    if (look_ns <= port.now_ns)
        look(0);
}

void early_after_fork(void)
{
    parcels_free(&waiting);
    waiting_count = 0;
    look_ns = TWILL_NEVER_NS;
}
