/* Decodes a capture of InfiniBand or RoCE traffic, checks its CRCs, and sums up each queue pair. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/capture_packet.h"
#include "common/cli.h"
#include "common/progress.h"
#include "decode.h"
#include "flows.h"

static const char help[] =
    "usage: examples/run pcapcheck [--tsv | --summary] FILE\n"
    "\n"
    "Decodes the InfiniBand and RoCE packets of a capture, checks their CRCs (ICRC, VCRC, and the\n"
    "FCS where the file announces one), and sums up what was sent to each queue pair.\n"
    "RoCE is found inside ERSPAN I, II and III, GRE and VXLAN too.\n"
    "FILE is pcap, pcapng or ERF, or - for standard input. A frame may have 262144 bytes.\n"
    "\n"
    "  --summary  of the single packets, print only the faulty ones\n"
    "  --tsv      print only a table: frame, opcode, dest_qp, psn, and icrc as ok, bad or cut\n"
    "             (by the snap length, or by a switch); faults are explained on standard error\n"
    "\n"
    "Exit status: 0 good; 1 a CRC is bad, or an RDMA packet is too malformed to find its CRC;\n"
    "2 bad usage, or the file is damaged or cut short and no CRC before that was bad.\n"
    "\n"
    "Try: examples/run pcapcheck tests/data/wire/rxe-responder.pcap\n";

struct totals {
    uint64_t frames, packets, other;
    uint64_t icrc[3], vcrc[3], fcs[3]; /* by verdict */
    uint64_t malformed, unreadable, unsupported, cut_before_bth, unknown_link;
    uint32_t unknown_link_type;
};

struct run {
    bool tsv, summary;
    const char *name;
    uint64_t start_ns;
    struct totals totals;
    struct flows *flows;
};

/* What is wrong with one frame, as text. Empty if nothing is. */
struct faults {
    char text[320];
};

static void add_fault(struct faults *faults, const char *text)
{
    size_t used = strlen(faults->text);
    snprintf(faults->text + used, sizeof faults->text - used, "%s%s", used ? "; " : "", text);
}

/* Both values are shown as the bytes on the wire, which is how Wireshark shows the ICRC. */
static void add_bad_crc(struct faults *faults, const char *name, const uint8_t *carried, uint32_t right, int bytes)
{
    uint32_t carried_shown = 0, right_shown = 0;
    for (int i = 0; i < bytes; i++) {
        carried_shown = carried_shown << 8 | carried[i];
        right_shown = right_shown << 8 | (right >> 8 * i & 0xff);
    }
    char text[64];
    snprintf(text, sizeof text, "bad %s 0x%0*" PRIx32 ", should be 0x%0*" PRIx32, name, 2 * bytes, carried_shown,
             2 * bytes, right_shown);
    add_fault(faults, text);
}

/* Returns the verdict on the ICRC. */
static enum twill_packet_verdict check_crcs(struct totals *totals, const struct capture_frame *frame,
                                            const struct twill_packet *packet, struct faults *faults)
{
    enum twill_packet_verdict icrc = twill_packet_check_icrc(packet), vcrc = twill_packet_check_vcrc(packet);
    bool native = packet->route.link == TWILL_PACKET_LINK_INFINIBAND;
    totals->icrc[icrc]++;
    totals->vcrc[vcrc] += native;
    if (icrc == TWILL_PACKET_CRC_BAD)
        add_bad_crc(faults, "ICRC", packet->data + packet->packet_bytes - (native ? 6 : 4), twill_packet_icrc(packet),
                    4);
    if (vcrc == TWILL_PACKET_CRC_BAD)
        add_bad_crc(faults, "VCRC", packet->data + packet->packet_bytes - 2, twill_packet_vcrc(packet), 2);

    if (frame->has_fcs && frame->link_type == CAPTURE_ETHERNET && frame->present_bytes == frame->wire_bytes) {
        bool right = twill_crc32(0, frame->data, frame->wire_bytes) == TWILL_CRC32_RESIDUE;
        size_t fcs_at = frame->wire_bytes - 4;
        totals->fcs[right ? TWILL_PACKET_CRC_OK : TWILL_PACKET_CRC_BAD]++;
        if (!right)
            add_bad_crc(faults, "FCS", frame->data + fcs_at, twill_crc32(0, frame->data, fcs_at), 4);
    }
    return icrc;
}

static void start_line(const struct run *run, const struct capture_frame *frame)
{
    progress_clear();
    printf("%6" PRIu64 " %11.6f  ", frame->number, (double)(int64_t)(frame->time_ns - run->start_ns) / 1e9);
}

static void warn_of_frame(const struct run *run, const struct capture_frame *frame, const char *text)
{
    progress_clear();
    cli_warn("%s: frame %" PRIu64 ": %s", run->name, frame->number, text);
}

static void check_packet(struct run *run, const struct capture_frame *frame, const struct twill_packet *packet,
                         enum twill_packet_error error)
{
    static const char *const verdicts[] = {"ok", "bad", "cut"};
    const struct twill_packet_transport *t = &packet->transport;
    struct faults faults;
    faults.text[0] = '\0';
    enum twill_packet_verdict icrc = check_crcs(&run->totals, frame, packet, &faults);
    if (error && error != TWILL_PACKET_ERR_CUT) {
        run->totals.malformed++;
        add_fault(&faults, twill_packet_strerror(error));
    }
    bool sound = faults.text[0] == '\0';
    run->totals.packets++;
    if (run->tsv) {
        printf("%" PRIu64 "\t%u\t%" PRIu32 "\t%" PRIu32 "\t%s\n", frame->number, t->opcode, t->dest_qp, t->psn,
               verdicts[icrc]);
        if (!sound)
            warn_of_frame(run, frame, faults.text);
        return;
    }
    bool resend = flows_add(run->flows, packet, sound);
    if (run->summary && sound)
        return;
    start_line(run, frame);
    print_packet(stdout, packet, error);
    printf("%s  [%s]\n", resend ? " resend" : "", sound ? verdicts[icrc] : faults.text);
}

/* A frame in which no BTH was found. */
static void pass_over(struct run *run, const struct capture_frame *frame, bool is_rdma, enum twill_packet_error error)
{
    struct totals *totals = &run->totals;
    if (error == TWILL_PACKET_ERR_CUT) {
        totals->cut_before_bth++;
    } else if (!is_rdma) {
        totals->other++;
        if (!capture_link_is_known(frame->link_type)) {
            totals->unknown_link++;
            totals->unknown_link_type = frame->link_type;
        }
    } else {
        ++*(error == TWILL_PACKET_ERR_UNSUPPORTED ? &totals->unsupported : &totals->unreadable);
        if (run->tsv) {
            warn_of_frame(run, frame, twill_packet_strerror(error));
        } else {
            start_line(run, frame);
            printf("[%s]\n", twill_packet_strerror(error));
        }
    }
}

static void print_count(uint64_t count, const char *what)
{
    if (count > 0)
        printf(", %" PRIu64 " %s", count, what);
}

static void print_verdicts(const char *name, const uint64_t counts[3])
{
    if (counts[TWILL_PACKET_CRC_OK] + counts[TWILL_PACKET_CRC_BAD] + counts[TWILL_PACKET_CRC_UNCHECKED] == 0)
        return;
    printf("%s: %" PRIu64 " ok, %" PRIu64 " bad", name, counts[TWILL_PACKET_CRC_OK], counts[TWILL_PACKET_CRC_BAD]);
    print_count(counts[TWILL_PACKET_CRC_UNCHECKED], "cut off by the snap length or a switch");
    putchar('\n');
}

static void print_summary(const struct run *run)
{
    const struct totals *totals = &run->totals;
    if (totals->frames > totals->other)
        putchar('\n');
    flows_print(run->flows, stdout);
    printf("frames: %" PRIu64 " in all, %" PRIu64 " RDMA", totals->frames, totals->packets);
    if (totals->malformed > 0)
        printf(" (%" PRIu64 " malformed)", totals->malformed);
    print_count(totals->unreadable, "too malformed to check");
    print_count(totals->unsupported, "fragmented or with IP options");
    print_count(totals->cut_before_bth, "cut too short to decode");
    printf(", %" PRIu64 " other\n", totals->other);
    print_verdicts("ICRC", totals->icrc);
    print_verdicts("VCRC", totals->vcrc);
    print_verdicts("FCS", totals->fcs);
}

/* Returns the exit status. */
static int conclude(const struct run *run, const char *file_error)
{
    const struct totals *totals = &run->totals;
    progress_clear();
    if (!run->tsv && (totals->frames > 0 || !file_error))
        print_summary(run);
    fflush(stdout);
    if (totals->unknown_link > 0)
        cli_warn("%s: frames passed over because their link type, such as %" PRIu32 ", is not known: %" PRIu64,
                 run->name, totals->unknown_link_type, totals->unknown_link);
    if (totals->cut_before_bth > 0)
        cli_warn("%s: frames that the snap length cuts before the end of a BTH: %" PRIu64, run->name,
                 totals->cut_before_bth);
    if (totals->frames == totals->other && (totals->frames || !file_error))
        cli_warn("%s: no RDMA packet in its %" PRIu64
                 " frames, so nothing was checked. Adapters that offload RDMA hide it "
                 "from an ordinary capture: mirror a switch's port, or capture on the RDMA device",
                 run->name, totals->frames);
    if (file_error)
        cli_warn("%s: %s", run->name, file_error);
    if (totals->icrc[TWILL_PACKET_CRC_BAD] || totals->vcrc[TWILL_PACKET_CRC_BAD] || totals->fcs[TWILL_PACKET_CRC_BAD] ||
        totals->unreadable)
        return EXIT_CHECK_FAILED;
    return file_error ? EXIT_BAD_INPUT : 0;
}

static int check_file(struct run *run, FILE *file)
{
    struct stat status;
    double file_bytes = fstat(fileno(file), &status) == 0 ? (double)status.st_size : 0;
    bool shows_progress = run->summary || !isatty(STDOUT_FILENO);
    struct capture *capture = capture_open(file);
    struct capture_frame frame;
    bool more = capture_next(capture, &frame);
    if (run->tsv && (more || !capture_error(capture)))
        puts("frame\topcode\tdest_qp\tpsn\ticrc");
    for (run->start_ns = more ? frame.time_ns : 0; more && !ferror(stdout); more = capture_next(capture, &frame)) {
        struct twill_packet packet;
        enum twill_packet_error error = capture_parse_mirrored(&packet, &frame);
        if (packet.has_bth)
            check_packet(run, &frame, &packet, error);
        else
            pass_over(run, &frame, packet.is_rdma, error);
        if (++run->totals.frames % 4096 == 0 && shows_progress)
            progress_show("reading", (double)capture_bytes_read(capture), file_bytes);
    }
    int exit_status = conclude(run, capture_error(capture));
    capture_close(capture);
    return exit_status;
}

int main(int argc, char **argv)
{
    struct run run = {0};
    const char *path = NULL;
    cli_start("pcapcheck", help, argc, argv);
    while (cli_more())
        if (!cli_flag("--tsv", &run.tsv) && !cli_flag("--summary", &run.summary))
            cli_operand(&path);
    if (!path)
        cli_refuse("name a capture file, or - for standard input; see --help");
    if (run.tsv && run.summary)
        cli_refuse("--tsv and --summary exclude each other");

    run.name = strcmp(path, "-") != 0 ? path : "standard input";
    FILE *file = cli_open(path);
    cli_refuse_compressed(file, run.name);
    run.flows = flows_create();
    int status = check_file(&run, file);
    flows_destroy(run.flows);
    fclose(file);
    return cli_finish(status);
}
