/* The process's connection manager, and the routing of its messages among the processes of a host. An ID starts with
 * its process's slot. A request goes to the process that has claimed its port. */
#include "manager.h"

#include <endian.h>
#include <sys/random.h>

#include "rdmacm.h"

enum {
    SLOT_BITS = 10,
    MAX_IDS = QPS_PER_SLOT,
    MAX_REPLIES = 256,
    RECENT_REQUESTS = 256
};

struct twill_cm manager;
static bool is_started;

/* -- Set-up -- */

static bool is_lossy(void) { return port.settings.loss > 0 || port.settings.corrupt > 0; }

/* A timeout code, made long enough for --delay-us. */
static uint8_t above_delay(uint8_t code)
{
    while (code < 31 && (double)(UINT64_C(4096) << code) < 4000 * port.settings.delay_us)
        code++;
    return code;
}

/* Linux takes 19, or 2 s, which each lost last packet would cost. On one host a timeout may be short, since the port
 * excuses a peer that stands still. */
uint8_t manager_ack_timeout(void)
{
    uint8_t code = port.settings.udp ? 17 : 14;
    return above_delay(is_lossy() ? code - 2 : code);
}

int manager_start(void)
{
    static uint64_t memory[TWILL_CM_BYTES(MAX_IDS, MAX_REPLIES) / 8];
    uint32_t random = 0;
    if (is_started)
        return 0;
    if (port_start() || getrandom(&random, sizeof random, 0) < 0)
        return errno;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    uint64_t guid = devices ? be64toh(ibv_get_device_guid(devices[0])) : 0;
    ibv_free_device_list(devices);
    struct twill_cm_config config =
        twill_cm_config_default(MAX_IDS, MAX_REPLIES, guid, port.slot << (32 - SLOT_BITS) | random >> SLOT_BITS);
    config.prefix_bits = SLOT_BITS;
    config.max_mtu_bytes = 128u << address_mtu();
    config.response_timeout = above_delay(is_lossy() ? 16 : port.settings.udp ? 18 : config.response_timeout);
    config.service_timeout = is_lossy() ? 20 : config.service_timeout;
    config.longest_pause = is_lossy() ? config.response_timeout : 0;
    is_started = !twill_cm_init(&manager, memory, sizeof memory, config);
    return is_started ? 0 : complain(EINVAL, "cannot make the connection manager");
}

void manager_after_fork(void)
{
    struct id *id;
    LIST_FOREACH (id, &ids, link) {
        id->stage = id->stage == ID_NEW ? ID_NEW : ID_OF_PARENT;
        id->number = id->claim = id->peer_slot = 0;
        id->events_taken = id->events_completed;
    }
    manager = (struct twill_cm){0};
    is_started = false;
    early_after_fork();
}

/* -- Packets -- */

uint32_t manager_slot_in(uint32_t number) { return number >> (32 - SLOT_BITS); }

/* A request's sender does not know the receiver's ID when it resends or gives up, and by then the port may be free. */
uint32_t manager_slot_of(const struct twill_packet *packet)
{
    static struct {
        uint32_t sender_id, slot;
    } recent[RECENT_REQUESTS];
    struct twill_cm_message message;
    if (twill_cm_parse(&message, packet->payload, packet->payload_bytes))
        return 0;
    if (message.receiver_id)
        return manager_slot_in(message.receiver_id);
    uint32_t at = message.sender_id % RECENT_REQUESTS;
    uint32_t owner =
        message.service_id && message.service_id >> 32 == 0 ? network_owner((uint32_t)message.service_id) : 0;
    if (owner || recent[at].sender_id != message.sender_id) {
        recent[at].sender_id = message.sender_id;
        recent[at].slot = owner;
    }
    return recent[at].slot;
}

/* Nobody repeats a last word for a process that has ended, and another host does not hear of the end. */
static int copies_of(const uint8_t *mad)
{
    struct twill_cm_message message;
    bool is_last = !twill_cm_parse(&message, mad, TWILL_MAD_BYTES) &&
                   (message.kind == TWILL_CM_DREP || message.kind == TWILL_CM_REJ);
    return is_last && port.settings.udp && is_lossy() ? 4 : 1;
}

static void send_what_is_due(void)
{
    uint8_t mad[TWILL_MAD_BYTES];
    for (struct twill_packet_route wanted; twill_cm_next_mad(&manager, &wanted, mad);) {
        struct twill_packet_route route = address_route(wanted.source_gid, wanted.destination_gid);
        struct twill_packet_transport transport = {.opcode = TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY,
                                                   .pkey = 0xffff,
                                                   .dest_qp = TWILL_MAD_GENERAL_QP,
                                                   .source_qp = TWILL_MAD_GENERAL_QP,
                                                   .qkey = TWILL_MAD_GENERAL_QKEY,
                                                   .psn = (uint32_t)manager.counters.sent};
        route.traffic_class = wanted.traffic_class;
        for (int copies = copies_of(mad); copies > 0; copies--)
            port_send(&route, &transport, mad, sizeof mad);
    }
}

int manager_finish(const char *call, enum twill_cm_error error)
{
    send_what_is_due();
    return error ? explain(error == TWILL_CM_ERR_FULL     ? ENOMEM
                           : error == TWILL_CM_ERR_IN_USE ? EADDRINUSE
                                                          : EINVAL,
                           "%s: %s", call, twill_cm_strerror(error))
                 : 0;
}

/* A process that never used librdmacm may get a request too, and then says that nothing listens. */
void manager_take(const struct twill_packet *packet)
{
    struct twill_cm_event event;
    if (manager_start())
        return;
    enum twill_cm_verdict verdict = twill_cm_on_packet(&manager, port.now_ns, packet, &event);
    bool is_usual = verdict == TWILL_CM_PACKET_ACCEPTED || verdict == TWILL_CM_PACKET_DUPLICATE ||
                    verdict == TWILL_CM_PACKET_REFUSED || verdict == TWILL_CM_PACKET_UNKNOWN_ID;
    if (!is_usual)
        explain(0, "the connection manager has no use for a message from %s: %s",
                gid_show(packet->route.source_gid).text, twill_cm_verdict_text(verdict));
    id_on_event(&event);
}

void manager_on_packet(const struct twill_packet *packet)
{
    if (!early_keep(packet))
        manager_take(packet);
}

/* -- Time, and ends -- */

uint64_t manager_deadline_ns(void)
{
    return twill_cm_has_work(&manager) ? 0 : earlier(twill_cm_deadline_ns(&manager), early_deadline_ns());
}

static void run_timers(uint64_t now_ns)
{
    for (struct twill_cm_event event; twill_cm_on_timer(&manager, now_ns, &event);)
        id_on_event(&event);
    send_what_is_due();
}

void manager_on_timer(void)
{
    early_on_timer();
    run_timers(port.now_ns);
}

/* Says what the kernel would have said for the dead process. */
void manager_on_slot_gone(uint32_t slot)
{
    struct id *id;
    LIST_FOREACH (id, &ids, link) {
        if (id->peer_slot != slot)
            continue;
        bool is_connected = twill_cm_current_state(&manager, id->number) >= TWILL_CM_STATE_ESTABLISHED;
        struct twill_cm_message message = {.kind = is_datagram(id) ? TWILL_CM_SIDR_REP
                                                   : is_connected  ? TWILL_CM_DREQ
                                                                   : TWILL_CM_REJ,
                                           .sender_id = id->peer_number,
                                           .receiver_id = id->number,
                                           .receiver_qp = id->own.qp,
                                           .status =
                                               is_datagram(id) ? TWILL_CM_SIDR_REFUSED : TWILL_CM_REJECT_CONSUMER};
        struct twill_packet_route route = address_route(peer_gid(id), own_gid(id));
        struct twill_cm_event event = {0};
        uint8_t mad[TWILL_MAD_BYTES];
        id->peer_slot = 0;
        if (!twill_cm_build(mad, &message))
            twill_cm_on_mad(&manager, port.now_ns, &route, mad, sizeof mad, &event);
        id_on_event(&event);
    }
}

/* The kernel would go on resending DREQs to another host. We put the clock forward, and resend a few in haste. */
void manager_at_exit(void)
{
    struct id *id;
    if (!is_started)
        return;
    LIST_FOREACH (id, &ids, link)
        twill_cm_close(&manager, port_clock(), id->number);
    send_what_is_due();
    for (uint64_t round = 1; round <= 8 && port.settings.udp && twill_cm_deadline_ns(&manager) != TWILL_NEVER_NS;
         round++) {
        usleep(10000);
        port_progress();
        run_timers(port.now_ns + round * 1000 * SECOND_NS);
    }
}
