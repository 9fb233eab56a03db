#include "endpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/pcapwrite.h"
#include "common/progress.h"
#include "meeting.h"

#define SECOND_NS UINT64_C(1000000000)
#define SILENCE_NS (30 * SECOND_NS) /* after which a peer that gives no other sign is taken for gone */

enum {
    BASE_RTT_NS = 200000, /* of two processes that must be woken */
    CALM_TIMEOUT = 16,    /* 268 ms */
    LOSSY_TIMEOUT = 11,   /* 8 ms; doubled seven times, it too lasts for 2 s */
    BURST_BYTES = 16384,
    BATCH_PACKETS = 32,
    WINDOW_PACKETS = 32, /* this and the next keep a flight within a socket's default buffer */
    WINDOW_BYTES = 65536
};

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_nsec;
}

static uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* -- Set-up -- */

static bool set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

/* The ICRC covers the IPv4 identification, which Linux leaves at 0 if the socket is unconnected and may not fragment.
 * RoCE peers send no UDP checksum, even on IPv6. */
static bool tune_socket(int socket, bool ipv4)
{
    if (ipv4)
        return set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
               set_option(socket, IPPROTO_IP, IP_TOS, TWILL_PACKET_ECN_ECT0) &&
               set_option(socket, IPPROTO_IP, IP_RECVTOS, 1);
    return set_option(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO) &&
           set_option(socket, IPPROTO_IPV6, IPV6_TCLASS, TWILL_PACKET_ECN_ECT0) &&
           set_option(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1) && set_option(socket, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1);
}

bool endpoint_bind(struct endpoint *endpoint, struct address local)
{
    union socket_address name;
    socklen_t length = address_to_socket(&name, local);
    endpoint->local = local;
    endpoint->socket = socket(name.any.sa_family, SOCK_DGRAM, 0);
    if (endpoint->socket < 0)
        return false;
    if (tune_socket(endpoint->socket, address_is_ipv4(local)) && bind(endpoint->socket, &name.any, length) == 0)
        return true;
    int cause = errno;
    close(endpoint->socket);
    errno = cause;
    return false;
}

static void check_peer(const struct endpoint *endpoint, struct card theirs)
{
    if (memcmp(theirs.address.gid, &in6addr_any, 16) == 0)
        cli_fail("the peer gave no GID; run ibv_rc_pingpong with -g");
    if (address_is_ipv4(theirs.address) != address_is_ipv4(endpoint->local) ||
        address_is_loopback(theirs.address) != address_is_loopback(endpoint->local))
        cli_fail("the peer's address %s cannot be reached from %s; see --local", address_show(theirs.address).text,
                 address_show(endpoint->local).text);
    if (theirs.qp == TWILL_QP_MULTICAST)
        cli_fail("the peer gave the multicast number as its own");
}

static void start_pacing(struct endpoint *endpoint)
{
    uint64_t line_bps = (uint64_t)(endpoint->options->rate_gbps * 1e9);
    struct twill_pacer_config pacing = {.rate_bps = line_bps, .burst_bytes = BURST_BYTES};
    endpoint->dcqcn_config = twill_dcqcn_config_paper(line_bps, BASE_RTT_NS);
    if (twill_dcqcn_init(&endpoint->dcqcn, &endpoint->dcqcn_config) || twill_pacer_init(&endpoint->pacer, pacing))
        cli_refuse("--rate: DCQCN cannot run at %g Gb/s", endpoint->options->rate_gbps);
    twill_dcqcn_rx_init(&endpoint->notifier);
    endpoint->lowest_rate_bps = line_bps;
}

void endpoint_connect(struct endpoint *endpoint)
{
    const struct options *options = endpoint->options;
    struct card ours = {(uint32_t)options->qp, (uint32_t)options->psn, endpoint->local};
    struct card theirs = meeting_trade_cards(endpoint->connection, endpoint->is_client, ours);
    check_peer(endpoint, theirs);
    memcpy(endpoint->peer.gid, theirs.address.gid, 16);

    struct twill_packet_route route = route_between(endpoint->local, endpoint->peer);
    route.link = TWILL_PACKET_LINK_UDP;
    route.traffic_class = TWILL_PACKET_ECN_ECT0;
    struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, theirs.qp);
    attributes.mtu_bytes = (uint32_t)options->mtu_bytes;
    attributes.send_psn = ours.psn;
    attributes.receive_psn = theirs.psn;
    attributes.timeout = options->ack_timeout ? (uint8_t)options->ack_timeout : CALM_TIMEOUT;
    node_open(&endpoint->node, TWILL_QP_RC, ours.qp);
    node_connect(&endpoint->node, &attributes);
    twill_qp_set_window(&endpoint->node.qp, earlier(WINDOW_PACKETS * options->mtu_bytes, WINDOW_BYTES));
    start_pacing(endpoint);
    endpoint->loss_rng = (struct rng){2 * options->seed + endpoint->is_client};
    endpoint->mark_rng = (struct rng){rng_next(&endpoint->loss_rng)};
    endpoint->heard_ns = clock_ns(CLOCK_MONOTONIC);
}

/* -- Packets -- */

/* A socket shows no headers below the BTH, so they are made up again from the route. */
static void record(struct endpoint *endpoint, struct twill_packet_route route, const uint8_t *datagram, size_t bytes)
{
    struct twill_packet packet;
    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    if (!endpoint->pcap || twill_packet_parse_udp(&packet, datagram, bytes, &route))
        return;
    route.link = TWILL_PACKET_LINK_ETHERNET;
    size_t frame_bytes = twill_packet_size(&route, packet.transport.opcode, packet.payload_bytes);
    twill_packet_build_headers(frame, sizeof frame, &route, &packet.transport, packet.payload_bytes);
    memcpy(frame + frame_bytes - bytes, datagram, bytes);
    pcap_write_frame(endpoint->pcap, clock_ns(CLOCK_REALTIME), frame, frame_bytes);
}

static uint8_t traffic_class_of(struct msghdr *message)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    int ipv6_class = 0;
    if (header && header->cmsg_level == IPPROTO_IP)
        return *CMSG_DATA(header);
    if (header)
        memcpy(&ipv6_class, CMSG_DATA(header), sizeof ipv6_class);
    return (uint8_t)ipv6_class;
}

/* False if the socket is empty. */
static bool receive_packet(struct endpoint *endpoint, uint64_t now_ns)
{
    uint8_t datagram[TWILL_PACKET_MAX_BYTES];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    union socket_address source;
    struct msghdr message = {.msg_name = &source,
                             .msg_namelen = sizeof source,
                             .msg_iov = &(struct iovec){datagram, sizeof datagram},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t bytes = recvmsg(endpoint->socket, &message, MSG_DONTWAIT);
    if (bytes < 0)
        return false;

    struct twill_packet_route route = route_between(address_from_socket(&source), endpoint->local);
    route.traffic_class = traffic_class_of(&message);
    if (rng_real(&endpoint->mark_rng) < endpoint->options->mark)
        route.traffic_class |= TWILL_PACKET_ECN_CE;
    record(endpoint, route, datagram, (size_t)bytes);
    struct twill_packet packet;
    enum twill_packet_error error = twill_packet_parse_udp(&packet, datagram, (size_t)bytes, &route);
    if (error && error != TWILL_PACKET_ERR_OPCODE)
        endpoint->malformed++;
    else if (twill_qp_on_packet(&endpoint->node.qp, now_ns, &packet) == TWILL_QP_PACKET_ACCEPTED)
        endpoint->heard_ns = now_ns;
    return true;
}

/* A long timeout forgives a peer that is kept waiting for a CPU, and a short one repairs a loss sooner. So it is long
 * until the first loss, and from then on starts short and doubles. */
static void adapt_timeout(struct endpoint *endpoint, struct twill_qp_events events)
{
    struct twill_qp *qp = &endpoint->node.qp;
    uint8_t timeout = twill_qp_current_attributes(qp).timeout;
    if (events.acked_packets > 0 && qp->counters.resent > 0)
        timeout = LOSSY_TIMEOUT;
    else if (events.flags & TWILL_QP_EVENT_TIMEOUT && timeout < CALM_TIMEOUT + 2)
        timeout++;
    twill_qp_set_timeout(qp, timeout);
}

static void control_congestion(struct endpoint *endpoint, uint64_t now_ns, uint32_t events)
{
    const struct twill_dcqcn_config *config = &endpoint->dcqcn_config;
    if (twill_dcqcn_rx_on_timer(&endpoint->notifier, config, now_ns) ||
        (events & TWILL_QP_EVENT_MARKED && twill_dcqcn_rx_on_mark(&endpoint->notifier, config, now_ns)))
        twill_qp_send_cnp(&endpoint->node.qp);
    if (events & TWILL_QP_EVENT_CNP)
        twill_dcqcn_on_cnp(&endpoint->dcqcn, config, now_ns);
    twill_dcqcn_on_timer(&endpoint->dcqcn, config, now_ns);
    twill_pacer_set_rate(&endpoint->pacer, twill_dcqcn_rate_bps(&endpoint->dcqcn));
    endpoint->lowest_rate_bps = earlier(endpoint->lowest_rate_bps, twill_dcqcn_rate_bps(&endpoint->dcqcn));
}

/* False if nothing may go now. ACKs and CNPs pass the pacer. */
static bool send_packet(struct endpoint *endpoint, uint64_t now_ns)
{
    uint8_t datagram[TWILL_PACKET_MAX_BYTES];
    struct twill_qp *qp = &endpoint->node.qp;
    size_t bytes = twill_qp_next_control_packet(qp, now_ns, datagram, sizeof datagram);
    if (bytes == 0) {
        if (!twill_pacer_ready(&endpoint->pacer, now_ns))
            return false;
        bytes = twill_qp_next_packet(qp, now_ns, datagram, sizeof datagram);
        if (bytes == 0)
            return false;
        twill_pacer_on_send(&endpoint->pacer, now_ns, (uint32_t)bytes);
        twill_dcqcn_on_send(&endpoint->dcqcn, &endpoint->dcqcn_config, now_ns, (uint32_t)bytes);
    }
    if (endpoint->pcap) {
        struct twill_packet_route route = route_between(endpoint->local, endpoint->peer);
        route.traffic_class = TWILL_PACKET_ECN_ECT0;
        record(endpoint, route, datagram, bytes);
    }
    if (rng_real(&endpoint->loss_rng) < endpoint->options->loss)
        return true;

    union socket_address to;
    socklen_t length = address_to_socket(&to, endpoint->peer);
    if (sendto(endpoint->socket, datagram, bytes, 0, &to.any, length) < 0 && errno != ENOBUFS)
        cli_fail("cannot send to %s: %s%s", address_show(endpoint->peer).text, strerror(errno),
                 errno == EMSGSIZE ? "; try a smaller --mtu" : "");
    return true;
}

/* -- Waiting -- */

static void send_batch(struct endpoint *endpoint)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    twill_qp_on_timer(&endpoint->node.qp, now_ns);
    struct twill_qp_events events = twill_qp_take_events(&endpoint->node.qp);
    if (!endpoint->options->ack_timeout)
        adapt_timeout(endpoint, events);
    control_congestion(endpoint, now_ns, events.flags);
    for (int i = 0; i < BATCH_PACKETS && send_packet(endpoint, now_ns); i++)
        continue;
}

static void receive_batch(struct endpoint *endpoint)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < BATCH_PACKETS && receive_packet(endpoint, now_ns); i++)
        continue;
}

static void sleep_until_needed(struct endpoint *endpoint)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), wake_ns = now_ns + SECOND_NS;
    wake_ns = earlier(wake_ns, twill_qp_deadline_ns(&endpoint->node.qp));
    wake_ns = earlier(wake_ns, twill_dcqcn_rx_deadline_ns(&endpoint->notifier));
    if (twill_qp_has_work(&endpoint->node.qp))
        wake_ns = earlier(
            wake_ns, earlier(twill_pacer_deadline_ns(&endpoint->pacer), twill_dcqcn_deadline_ns(&endpoint->dcqcn)));
    uint64_t wait_ns = wake_ns > now_ns ? wake_ns - now_ns : 0;
    struct timespec wait = {(time_t)(wait_ns / SECOND_NS), (long)(wait_ns % SECOND_NS)};
    struct pollfd watched[] = {{.fd = endpoint->socket, .events = POLLIN},
                               {.fd = endpoint->peer_has_left ? -1 : endpoint->connection, .events = POLLIN}};
    if (ppoll(watched, 2, &wait, NULL) > 0 && watched[1].revents) {
        char goodbye;
        bool has_left = recv(endpoint->connection, &goodbye, 1, 0) <= 0;
        endpoint->peer_has_left |= has_left;
        endpoint->peer_is_done |= !has_left;
    }
}

static bool is_silent(const struct endpoint *endpoint)
{
    return !endpoint->peer_says_goodbye && clock_ns(CLOCK_MONOTONIC) - endpoint->heard_ns > SILENCE_NS;
}

static bool give_up(const char *cause, const char *hint)
{
    progress_clear();
    cli_warn("the transfer failed: %s%s", cause, hint);
    return false;
}

/* Packets are read before the timer is looked at, so that a long pause of our own is not taken for a loss. */
bool endpoint_wait(struct endpoint *endpoint, struct twill_qp_completion *done)
{
    struct twill_qp *qp = &endpoint->node.qp;
    for (bool first = true; twill_qp_cq_poll(&endpoint->node.cq, done, 1) == 0; first = false) {
        if (endpoint->peer_says_goodbye && endpoint->peer_has_left && !endpoint->peer_is_done)
            return give_up("the peer has gone", "");
        if (is_silent(endpoint))
            return give_up("the peer has fallen silent", "");
        if (!first)
            sleep_until_needed(endpoint);
        receive_batch(endpoint);
        send_batch(endpoint);
    }
    if (done->status == TWILL_QP_SUCCESS)
        return true;
    enum twill_qp_status cause = twill_qp_failure(qp);
    bool mismatch = cause == TWILL_QP_REMOTE_INVALID_REQUEST || cause == TWILL_QP_LOCAL_LENGTH_ERROR;
    return give_up(twill_qp_status_text(cause), mismatch ? "; do both ends have the same --mtu and --size?" : "");
}

void endpoint_say_goodbye(struct endpoint *endpoint) { send(endpoint->connection, "", 1, MSG_NOSIGNAL); }

bool endpoint_linger(struct endpoint *endpoint)
{
    while (!endpoint->peer_is_done && !endpoint->peer_has_left && !is_silent(endpoint)) {
        sleep_until_needed(endpoint);
        receive_batch(endpoint);
        send_batch(endpoint);
    }
    return endpoint->peer_is_done || !endpoint->peer_says_goodbye || give_up("the peer has gone", "");
}

void endpoint_close(struct endpoint *endpoint)
{
    close(endpoint->connection);
    close(endpoint->socket);
    node_close(&endpoint->node);
}

void endpoint_report_counters(const struct endpoint *endpoint)
{
    FILE *out = endpoint->report;
    const struct twill_qp_counters *counters = &endpoint->node.qp.counters;
    fprintf(
        out, "sent %" PRIu64 " packets, %" PRIu64 " of them again, after %" PRIu64 " NAKs and %" PRIu64 " timeouts\n",
        counters->sent, counters->resent, counters->naks_received + counters->rnr_naks_received, counters->timeouts);
    fprintf(out, "received: %" PRIu64 " accepted", counters->received[TWILL_QP_PACKET_ACCEPTED]);
    for (int verdict = TWILL_QP_PACKET_MALFORMED; verdict < TWILL_QP_VERDICT_SLOTS; verdict++) {
        uint64_t count = counters->received[verdict] + (verdict == TWILL_QP_PACKET_MALFORMED ? endpoint->malformed : 0);
        if (count > 0)
            fprintf(out, ", %" PRIu64 " %s", count, twill_qp_verdict_text((enum twill_qp_verdict)verdict));
    }
    fprintf(out, "\nDCQCN: %" PRIu64 " CNPs received, %" PRIu64 " sent; lowest rate %.3f of %g Gb/s\n",
            counters->cnps_received, counters->cnps_sent, (double)endpoint->lowest_rate_bps / 1e9,
            endpoint->options->rate_gbps);
}
