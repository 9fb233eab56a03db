/* Replays what Linux's soft-RoCE did. Our `a` and `b` get the work requests of a capture's transcript and hear only the
 * captured frames, never each other. They must send those frames too, and give the transcript's completions. */
#define TWILL_SIMD 0
#include "qp_expect.h"

#include "pcap_frames.h"

enum {
    LANDING_AT = 32768 /* receives, READs and atomics land here, clear of all that the captures read */
};

static struct {
    const char *name;
    const struct pcap_frames *pcap;
    size_t next;              /* the frame to replay, from 1 */
    const unsigned *rxe_only; /* frames that soft-RoCE sends and we do not; ends with 0 */
    bool lossy;               /* frames are missing, and soft-RoCE resends more than it has to */
    uint32_t posted_psn;
    uint64_t remote_address;
    struct sent {
        struct frame frame;
        const struct end *from;
        bool matched;
    } sent[512];
    size_t sent_count;
    unsigned surplus; /* packets that we sent and soft-RoCE did not */
} replay;

static struct twill_packet captured(size_t number) { return pcap_frames_parse(replay.pcap, number); }

static struct end *sender_of(const struct twill_packet *packet)
{
    return packet->traits & TWILL_PACKET_IS_RESPONSE ? &b : &a;
}

static void collect(struct end *end)
{
    for (struct frame *frame; (frame = take(end)) != NULL;) {
        CHECK(replay.sent_count < COUNT_OF(replay.sent));
        struct sent *sent = &replay.sent[replay.sent_count++];
        *sent = (struct sent){*frame, end, false};
        sent->frame.packet.payload = sent->frame.data + (frame->packet.payload - frame->data);
    }
}

/* Whole frames, but for IPv4, where the identification differs and with it both checksums. */
static bool is_same(const struct frame *ours, size_t number)
{
    struct twill_packet theirs = captured(number);
    const uint8_t *data = replay.pcap->frames[number - 1].data;
    if (replay.lossy && theirs.transport.opcode == TWILL_PACKET_READ_RESPONSE_MIDDLE &&
        ours->packet.transport.opcode == TWILL_PACKET_READ_RESPONSE_FIRST) /* as each of us resumes a READ */
        return ours->packet.transport.psn == theirs.transport.psn &&
               memcmp(ours->packet.payload, theirs.payload, MTU) == 0;
    if (ours->bytes != theirs.packet_bytes)
        return false;
    if (theirs.route.framing == TWILL_PACKET_ROCE_V2_IPV6)
        return memcmp(ours->data, data, ours->bytes) == 0;
    size_t ip = 14 + 4u * theirs.route.vlan_count;
    return memcmp(ours->data, data, ip + 4) == 0 &&
           memcmp(ours->data + ip + 12, data + ip + 12, ours->bytes - ip - 16) == 0;
}

static bool match(struct end *sender, size_t number)
{
    collect(sender);
    for (struct sent *sent = replay.sent; sent < replay.sent + replay.sent_count; sent++)
        if (sent->from == sender && (!sent->matched || replay.lossy) && is_same(&sent->frame, number))
            return sent->matched = true;
    return false;
}

static bool is_listed(const unsigned *list, size_t number)
{
    while (*list && *list != number)
        list++;
    return *list;
}

static void deliver(struct end *to, size_t number)
{
    twill_qp_on_frame(&to->qp, now_ns, replay.pcap->frames[number - 1].data, replay.pcap->frames[number - 1].bytes);
    collect(to);
}

static bool section_has_frames(void)
{
    return replay.next <= replay.pcap->count && captured(replay.next).transport.dest_qp == a.config.number;
}

static void replay_frame(void)
{
    size_t number = replay.next++;
    struct twill_packet packet = captured(number);
    struct end *sender = sender_of(&packet);
    if (!is_listed(replay.rxe_only, number) && !match(sender, number)) {
        if (twill_qp_deadline_ns(&sender->qp) != TWILL_NEVER_NS)
            wait_for_deadline(sender);
        CHECKF(match(sender, number), "%s: we did not send frame %zu", replay.name, number);
    }
    deliver(peer_of(sender), number);
}

/* -- Transcripts -- */

static uint64_t field(const char *line, const char *name)
{
    const char *at = strstr(line, name);
    return at ? strtoull(at + strlen(name), NULL, 0) : 0;
}

static uint32_t field32(const char *line, const char *name) { return (uint32_t)field(line, name); }

static void give_b_the_key(uint32_t key)
{
    struct twill_mr_region region = twill_mr_region_of(b.buffer, BUFFER_BYTES, PD, ALL_RIGHTS);
    struct twill_mr_keys keys;
    region.address = replay.remote_address;
    region.key = key;
    twill_mr_deregister(&b.regions, b.key);
    CHECK(!twill_mr_register(&b.regions, &keys, region));
    b.key = key;
}

static void begin_section(const char *line)
{
    prepare(strstr(line, "# UC") ? TWILL_QP_UC : strstr(line, "# UD") ? TWILL_QP_UD : TWILL_QP_RC);
    use_srq(&b);
    a.attributes.route = captured(replay.next).route;
    b.attributes.route = twill_packet_route_reply(&a.attributes.route);
    b.attributes.route.traffic_class = a.attributes.route.traffic_class;
    b.attributes.route.flow_label = a.attributes.route.flow_label;
    for (struct end *end = &a; end; end = end == &a ? &b : NULL) {
        end->config.number = end->attributes.dest_qp = field32(line, "qpA=");
        end->attributes.mtu_bytes = field32(line, "mtu=");
        end->attributes.send_psn = end->attributes.receive_psn = replay.posted_psn = field32(line, "psn=");
        end->attributes.rnr_retry_count = (uint8_t)field(line, "rnr_retry=");
        end->attributes.retry_count = (uint8_t)field(line, " retry=");
        end->attributes.timeout = (uint8_t)field(line, "timeout=");
        end->attributes.rnr_timer = 20;
        end->options.clears_migreq = true;
    }
    start();
    replay.remote_address = field(line, "vaB=");
    give_b_the_key(field32(line, "rkeyB="));
    if (strstr(line, "silent responder"))
        CHECK(!twill_qp_modify(&b.qp, TWILL_QP_STATE_ERROR, NULL));
    if (replay.lossy)
        memset(b.buffer + 4096, 0, 8);
}

static void count_surplus(void)
{
    for (size_t i = 0; i < replay.sent_count; i++)
        replay.surplus += !replay.sent[i].matched;
    replay.sent_count = 0;
}

static void end_section(void)
{
    while (section_has_frames())
        replay_frame();
    count_surplus();
}

/* A transcript lacks keys, operands and flags. They are taken from the frame that has this PSN, if there is one. */
static struct twill_packet_transport coming_request(uint32_t psn)
{
    for (size_t number = replay.next; number <= replay.pcap->count; number++) {
        struct twill_packet packet = captured(number);
        if (sender_of(&packet) == &a && packet.transport.psn == (psn & 0xffffff))
            return packet.transport;
    }
    return (struct twill_packet_transport){0};
}

static void post_request(uint64_t id, const char *name, const char *line)
{
    const char *names[] = {"WRITE",    "WRITE_IMM", "SEND", "SEND_IMM", "READ",
                           "CMP_SWAP", "FETCH_ADD", "",     "",         "SEND_INV"};
    struct work work = {.work_id = id, .bytes = field32(line, "len="), .immediate = 0xc0de0000 + (uint32_t)id};
    while (strcmp(names[work.opcode], name) != 0)
        CHECK(++work.opcode < COUNT_OF(names));
    bool fetches = work.opcode >= TWILL_QP_READ && work.opcode <= TWILL_QP_FETCH_ADD;
    uint32_t packets = work.bytes ? (work.bytes - 1) / a.attributes.mtu_bytes + 1 : 1;
    struct twill_packet_transport first = coming_request(replay.posted_psn);
    struct twill_packet_transport last = coming_request(replay.posted_psn + (fetches ? 0 : packets - 1));
    replay.posted_psn += packets;
    if (first.swap_add == 16) /* the first atomic of the RC captures, for which the word was set */
        memcpy(b.buffer + 4096, &(uint64_t){0x0102030405060708}, 8);

    struct twill_qp_sge sge = {ADDRESS + (fetches ? LANDING_AT : 0), work.bytes, a.key};
    struct twill_qp_send_request request = {.work_id = id,
                                            .opcode = work.opcode,
                                            .flags = TWILL_QP_SIGNALLED | (last.solicited ? TWILL_QP_SOLICITED : 0),
                                            .sges = &sge,
                                            .sge_count = 1,
                                            .rkey = first.rkey | last.invalidate_rkey,
                                            .remote_address = replay.remote_address + field(line, "off="),
                                            .swap_add = first.swap_add,
                                            .compare = first.compare,
                                            .immediate = work.immediate,
                                            .dest_qp = b.config.number,
                                            .qkey = QKEY,
                                            .route = &a.attributes.route};
    CHECK(!twill_qp_post_send(&a.qp, &request));
}

static bool rnr_nak_is_coming(void)
{
    for (size_t number = replay.next; number <= replay.pcap->count; number++) {
        struct twill_packet_transport transport = captured(number).transport;
        if (transport.dest_qp == a.config.number && transport.syndrome >> 5 == 1)
            return true;
    }
    return false;
}

static void on_post(struct end *end, uint64_t id, const char *line)
{
    char name[16];
    CHECK(sscanf(line, "%*s post %*s %15s", name) == 1);
    if (end == &a) {
        post_request(id, name, line);
    } else if (strcmp(name, "BIND_MW") == 0) { /* a memory window: here, one more region */
        struct twill_mr_region window = {.pd = PD, .access = ALL_RIGHTS, .key = field32(line, "rkey=")};
        CHECK(!twill_mr_register(&b.regions, &(struct twill_mr_keys){0}, window));
    } else {
        while (rnr_nak_is_coming())
            replay_frame();
        CHECK(!try_receive(
            &b, id, &(struct twill_qp_sge){replay.remote_address + LANDING_AT, field32(line, "len="), b.key}, 1));
    }
}

static void on_done(struct end *end, uint64_t id, const char *line)
{
    struct twill_qp_completion done;
    if (field(line, "opcode=") == 5) /* BIND_MW */
        return;
    while (twill_qp_cq_poll(&end->cq, &done, 1) == 0) {
        if (section_has_frames()) {
            replay_frame();
        } else {
            wait_for_deadline(end);
            collect(end);
        }
    }
    /* For a SEND that is too long we blame the length, where soft-RoCE has "local QP operation error". */
    uint32_t status = field(line, "status=") == 2 ? TWILL_QP_LOCAL_LENGTH_ERROR : field32(line, "status=");
    CHECKF(done.work_id == id && done.status == status, "%s: %s: got status %d", replay.name, line, done.status);
    if (status != TWILL_QP_SUCCESS)
        return;
    CHECK_EQ(done.opcode, field(line, "opcode="));
    CHECK(!strstr(line, "old=") || word_at(&a, LANDING_AT) == field(line, "old="));
    if (end == &a)
        return;
    CHECK_EQ(done.bytes, field(line, "len="));
    uint32_t flags = field32(line, "flags="), skip = b.config.type == TWILL_QP_UD ? 40 : 0;
    CHECK_EQ(done.flags & 10, (flags & 2) | (flags & 4) << 1); /* the kernel's "with invalidate" is 4 */
    CHECK(!(flags & 2) || done.immediate == 0xc0de0000 + id + 1 || done.immediate == 0xc0de0000 + id - 1);
    CHECK(done.opcode != TWILL_QP_DONE_RECEIVE || holds(&b, LANDING_AT + skip, &a, 0, done.bytes - skip));
}

static void check_network_header(const char *hex)
{
    for (size_t i = 0; i < 40; i++)
        CHECK_EQ(b.buffer[LANDING_AT + i], strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16));
}

static void load(const char *name, bool lossy, const unsigned *rxe_only)
{
    char path[64];
    snprintf(path, sizeof path, "wire/%s.pcap", name);
    replay.pcap = pcap_frames_load(data_open(path));
    replay.name = name;
    replay.next = 1;
    replay.lossy = lossy;
    replay.rxe_only = rxe_only;
}

/* Returns the surplus. */
static unsigned play(const char *name, bool lossy, const unsigned *rxe_only)
{
    char line[256];
    load(name, lossy, rxe_only);
    snprintf(line, sizeof line, "wire/%s.txt", name);
    FILE *transcript = data_open(line);
    while (fgets(line, sizeof line, transcript)) {
        struct end *end = line[0] == 'A' ? &a : &b;
        if (strstr(line, "qpA=")) {
            end_section();
            begin_section(line);
        } else if (strstr(line, " post ")) {
            on_post(end, field(line, " post "), line);
        } else if (strstr(line, " done ")) {
            on_done(end, field(line, " done "), line);
        } else if (strstr(line, "UD receive buffer: ")) {
            check_network_header(strchr(line, ':') + 2);
        } else {
            CHECK_EQ(word_at(&b, 4096), field(line, "FETCH_ADDs of 1: "));
        }
    }
    fclose(transcript);
    end_section();
    CHECK_EQ(replay.next, replay.pcap->count + 1);
    return replay.surplus;
}

static const unsigned none[] = {0};

Test(qp_replay, rc_on_ipv4) { CHECK_EQ(play("rxe-rc-v4", false, none), 0); }
Test(qp_replay, rc_on_ipv6) { CHECK_EQ(play("rxe-rc-v6", false, none), 0); }
Test(qp_replay, uc_and_ud_on_ipv4) { CHECK_EQ(play("rxe-uc-ud-v4", false, none), 0); }
Test(qp_replay, uc_and_ud_on_ipv6) { CHECK_EQ(play("rxe-uc-ud-v6", false, none), 0); }
Test(qp_replay, loss) { play("rxe-loss", true, none); }

/* 21 and 22 resend a whole WRITE after an RNR NAK of its last packet. 40 is NAK 0x63 where we send 0x61. That is one
 * of our two further packets; the other is a WRITE that soft-RoCE flushed before it had left. */
Test(qp_replay, errors) { CHECK_EQ(play("rxe-errors", false, (const unsigned[]){21, 22, 40, 0}), 2); }

/* Crafted requests, so only `b` plays. Soft-RoCE's frame 21 acknowledges a duplicate with an atomic's PSN, where we
 * give the duplicate's own; 40 is a sequence NAK after an RNR NAK, where we keep silent; 48 and 50 accept packets of
 * the wrong length, which we refuse. */
static unsigned play_responder(const char *name)
{
    load(name, true, (const unsigned[]){21, 40, 48, 50, 0});
    for (size_t number = 1; number <= replay.pcap->count; number++) {
        struct twill_packet packet;
        twill_packet_parse(&packet, replay.pcap->frames[number - 1].data, replay.pcap->frames[number - 1].bytes,
                           replay.pcap->link);
        if (packet.traits & TWILL_PACKET_IS_RESPONSE) {
            CHECKF(match(&b, number) != is_listed(replay.rxe_only, number), "%s: frame %zu", name, number);
            continue;
        }
        count_surplus();
        if (packet.transport.dest_qp != b.config.number) {
            prepare(TWILL_QP_RC);
            use_srq(&b);
            b.config.number = packet.transport.dest_qp;
            b.attributes.route = captured(number + 1).route;
            b.attributes.dest_qp = 0x77;
            b.attributes.receive_psn = packet.transport.psn;
            b.attributes.rnr_timer = 20;
            b.options.clears_migreq = true;
            start();
            replay.remote_address = captured(1).transport.address;
            give_b_the_key(captured(1).transport.rkey);
            memset(b.buffer + 4096, 0, 8);
            CHECK(!try_receive(&b, 1, &(struct twill_qp_sge){replay.remote_address + LANDING_AT, 1024, b.key}, 1));
        }
        deliver(&b, number);
    }
    count_surplus();
    return replay.surplus;
}

Test(qp_replay, crafted_requests) { CHECK_EQ(play_responder("rxe-responder"), 3); }
Test(qp_replay, crafted_requests_on_a_vlan) { CHECK_EQ(play_responder("rxe-vlan"), 0); }
