/* A small NIC, in simulated time. A driver posts WRITEs on a work queue (wq.h). The NIC hands them to a queue pair
 * (qp.h), sends as fast as a congestion controller allows (cc.h), and reports on a completion queue (cq.h). Between it
 * and its peer stands a switch with a slower port. */
#include <stdlib.h>
#include <string.h>
#include <twill/queue/cq.h>
#include <twill/queue/wq.h>

#include "common/cli.h"
#include "common/controlled_qp.h"
#include "common/rng.h"
#include "host.h"

static const char help[] = "usage: examples/run small_nic [--loss P] [ALGORITHM[:PRESET]]\n\n"
                           "Sends 16 MiB from a NIC of 25 Gb/s through a port of 10 Gb/s, under several congestion\n"
                           "controllers or the one named. --loss is the share of data packets that the wire loses.\n";

enum {
    WRITES = 64,
    WRITE_BYTES = 256 << 10,
    MTU = 1024,
    NIC_GBPS = 25,
    PORT_GBPS = 10,
    PORT_FRAMES = 1024,
    ONE_WAY_NS = 4000,
    TICK_NS = 100,
    TIMEOUT_CODE = 10 /* 4 ms */
};

struct work {
    uint32_t bytes, rkey;
};

struct driver {
    struct twill_wq_producer work_queue;
    struct twill_wq_request requests[HOST_DEPTH];
    struct twill_cq_consumer completions;
    unsigned posted, completed;
};

struct nic {
    struct twill_wq_consumer work_queue;
    struct twill_cq_producer completions;
    struct host host;
    struct twill_sender sender;
};

/* One direction of the network: the queue of a switch's port, and the cable behind it. */
struct path {
    struct frame {
        uint64_t arrives_ns;
        size_t bytes;
        uint8_t data[MTU + TWILL_PACKET_MAX_HEADER_BYTES + 8];
    } frames[PORT_FRAMES];
    unsigned head, tail, marked, dropped;
    uint64_t free_ns, longest_wait_ns;
    double loss;
};

struct machine {
    struct driver driver;
    struct nic nic, peer;
    struct path out, back;
    struct twill_cc_config cc;
    struct rng rng;
    uint64_t wq_memory[TWILL_WQ_BYTES(HOST_DEPTH, sizeof(struct work)) / 8];
    uint64_t cq_memory[TWILL_CQ_BYTES(HOST_DEPTH, sizeof(struct twill_cq_entry)) / 8];
    uint8_t message[WRITE_BYTES], copy[WRITE_BYTES];
};

/* ---- The driver sees two rings, and nothing of the network ---- */

static void run_driver(struct driver *driver, uint32_t rkey)
{
    for (struct twill_cq_entry done; twill_cq_pop(&driver->completions, &done); driver->completed++)
        if (done.status || !twill_wq_retire(&driver->work_queue, (uint32_t)done.work_id, NULL))
            cli_fail("a WRITE failed: %s", twill_qp_status_text((enum twill_qp_status)done.status));
    struct work work = {WRITE_BYTES, rkey};
    while (driver->posted < WRITES &&
           twill_wq_push(&driver->work_queue, &work, sizeof work, driver->posted, TWILL_WQ_SIGNALLED))
        driver->posted++;
    twill_wq_publish(&driver->work_queue); /* this NIC polls, and needs no doorbell */
}

/* ---- The network ---- */

static void enter_path(struct machine *machine, struct path *path, struct frame *frame, uint64_t now_ns)
{
    if (path->tail - path->head == PORT_FRAMES || rng_real(&machine->rng) < path->loss) {
        path->dropped++;
        return;
    }
    uint64_t wait_ns = path->free_ns > now_ns ? path->free_ns - now_ns : 0;
    if (machine->cc.fabric.marking == TWILL_CC_MARKING_ECN &&
        twill_ecn_should_mark(&machine->cc.fabric.ecn, wait_ns * PORT_GBPS / 8, rng_next32(&machine->rng)))
        path->marked += twill_packet_mark_congestion(frame->data, frame->bytes, TWILL_PACKET_LINK_ETHERNET);
    path->longest_wait_ns = wait_ns > path->longest_wait_ns ? wait_ns : path->longest_wait_ns;
    path->free_ns = now_ns + wait_ns + frame->bytes * 8 / PORT_GBPS;
    frame->arrives_ns = path->free_ns + ONE_WAY_NS;
    path->frames[path->tail++ % PORT_FRAMES] = *frame;
}

/* ---- The NIC ---- */

static void serve_driver(struct nic *nic)
{
    struct work work;
    struct twill_wq_work fetched;
    while (twill_wq_pop(&nic->work_queue, &work, sizeof work, &fetched))
        host_write(&nic->host, fetched.index, work.bytes, work.rkey);

    struct twill_qp_completion done;
    while (twill_cq_room(&nic->completions) > 0 && twill_qp_cq_poll(&nic->host.cq, &done, 1))
        twill_cq_push(&nic->completions,
                      &(struct twill_cq_entry){.work_id = done.work_id, .status = (uint8_t)done.status});
}

static void serve_wire(struct machine *machine, struct nic *nic, struct path *in, struct path *out, uint64_t now_ns)
{
    for (; in->head != in->tail && in->frames[in->head % PORT_FRAMES].arrives_ns <= now_ns; in->head++) {
        const struct frame *arrived = &in->frames[in->head % PORT_FRAMES];
        twill_qp_on_frame(&nic->host.qp, now_ns, arrived->data, arrived->bytes);
    }
    struct frame frame;
    while ((frame.bytes = controlled_next_packet(&nic->host.qp, &nic->sender, now_ns, frame.data, sizeof frame.data)))
        enter_path(machine, out, &frame, now_ns);
}

/* ---- Setting up ---- */

static void open_nic(struct nic *nic, const struct twill_cc_config *cc, uint32_t number, uint32_t peer, void *buffer)
{
    host_open(&nic->host, "NIC", number, buffer, WRITE_BYTES);
    struct twill_packet_route route = host_route(number, peer);
    route.traffic_class = TWILL_PACKET_ECN_ECT0; /* "you may mark this" */
    struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, peer);
    attributes.mtu_bytes = MTU;
    attributes.timeout = TIMEOUT_CODE;
    attributes.ack_interval_packets = 1;
    struct twill_sender_config sending = {.cc = cc, .burst_bytes = TICK_NS * NIC_GBPS / 8};
    if (twill_qp_set_options(&nic->host.qp, (struct twill_qp_options){.notify_marks = true}) ||
        twill_qp_connect(&nic->host.qp, &attributes) || twill_sender_init(&nic->sender, sending))
        cli_fail("cannot connect");
}

static void open_rings(struct machine *machine)
{
    struct twill_wq_config wq = {.capacity = HOST_DEPTH, .element_bytes = sizeof(struct work)};
    struct twill_cq_config cq = twill_cq_config_verbs(HOST_DEPTH);
    struct driver *driver = &machine->driver;
    size_t wq_bytes = sizeof machine->wq_memory, cq_bytes = sizeof machine->cq_memory;
    if (twill_wq_init(machine->wq_memory, wq_bytes, wq) || twill_cq_init(machine->cq_memory, cq_bytes, cq) ||
        twill_wq_producer_attach(&driver->work_queue, machine->wq_memory, wq_bytes, wq, driver->requests, HOST_DEPTH) ||
        twill_wq_consumer_attach(&machine->nic.work_queue, machine->wq_memory, wq_bytes, wq) ||
        twill_cq_producer_attach(&machine->nic.completions, machine->cq_memory, cq_bytes, cq) ||
        twill_cq_consumer_attach(&driver->completions, machine->cq_memory, cq_bytes, cq))
        cli_fail("cannot set the rings up");
}

static struct twill_cc_config controller_named(const char *name)
{
    const struct twill_cc_path path = {NIC_GBPS * 1000000000ull, 2 * ONE_WAY_NS + 1000, MTU};
    struct twill_cc_config cc;
    enum twill_cc_error error = twill_cc_config_init(&cc, name, path);
    if (error)
        cli_refuse("%s: %s", name, twill_cc_strerror(error));
    if (!strcmp(cc.algorithm->name, "hpcc") || cc.fabric.marking == TWILL_CC_MARKING_FECN)
        cli_refuse("%s needs a signal that this switch does not give: it marks by ECN alone", name);
    return cc;
}

static void simulate(const char *name, double loss)
{
    struct machine *machine = cli_alloc(1, sizeof *machine);
    machine->cc = controller_named(name);
    machine->out.loss = loss;
    rng_fill(&machine->rng, machine->message, WRITE_BYTES);
    open_rings(machine);
    open_nic(&machine->nic, &machine->cc, 2, 3, machine->message);
    open_nic(&machine->peer, &machine->cc, 3, 2, machine->copy);

    uint64_t now_ns = 0;
    for (; machine->driver.completed < WRITES; now_ns += TICK_NS) {
        run_driver(&machine->driver, machine->peer.host.keys.rkey);
        serve_driver(&machine->nic);
        serve_wire(machine, &machine->nic, &machine->back, &machine->out, now_ns);
        serve_wire(machine, &machine->peer, &machine->out, &machine->back, now_ns);
    }
    if (memcmp(machine->message, machine->copy, WRITE_BYTES) != 0)
        cli_fail("the copy differs");
    printf("%-10s %5.1f %15.0f %7u %8u %7u\n", name, 8.0 * WRITES * WRITE_BYTES / (double)now_ns,
           (double)machine->out.longest_wait_ns / 1000, machine->out.marked, machine->out.dropped,
           (unsigned)machine->nic.host.qp.counters.resent);
    free(machine);
}

int main(int argc, char **argv)
{
    const char *name = NULL;
    double loss = 0;
    cli_start("small_nic", help, argc, argv);
    while (cli_more())
        if (!cli_real("--loss", &loss, 0, 0.05))
            cli_operand(&name);
    if (name)
        controller_named(name); /* a bad name is refused before anything is printed */

    printf("%d WRITEs of %d KiB, from a NIC of %d Gb/s through a port of %d Gb/s.\n\n", WRITES, WRITE_BYTES >> 10,
           NIC_GBPS, PORT_GBPS);
    printf("%-10s %5s %15s %7s %8s %7s\n", "controller", "Gb/s", "peak queue, us", "marked", "dropped", "resent");
    static const char *const usual[] = {"none", "dcqcn", "swift"};
    for (size_t i = 0; i < (name ? 1 : sizeof usual / sizeof *usual); i++)
        simulate(name ? name : usual[i], loss);
    puts("\nGb/s counts the payload that arrived, once. The last three columns count packets.\n"
         "In every row the driver saw each WRITE succeed, and the peer's memory is right.");
    return cli_finish(0);
}
