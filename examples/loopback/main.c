/* Sends a file across one modelled lane of an 800G link. Read this file first, then link.c, then lane.c.
 *
 * This is the host: it posts packets to a ring and reaps their completions, while the link runs in another thread. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cli.h"
#include "common/outfile.h"
#include "common/progress.h"
#include "link.h"
#include "report.h"

static const char help[] =
    "usage: examples/run loopback [--snr-db X] [--retry] [--seed N] [-o OUT] [FILE]\n\n"
    "Sends FILE (- for standard input), or a built-in message, across one modelled 100G lane of an 800G\n"
    "link, and prints what each layer did. Any size streams in constant memory.\n\n"
    "  --snr-db X  mean signal power over noise power at the slicer; 18 by default. Near 16.5, FEC begins to lose.\n"
    "  --retry     link-level retry resends what FEC could not mend, down to about 15.6 dB\n"
    "  --seed N    of the noise and the marks; 1 by default\n"
    "  -o OUT      where the received bytes go, if all of them arrive; with -, the report goes to standard error\n\n"
    "Exit status: 0 every packet arrived; 1 some did not, and OUT is not written; 2 bad usage or input.\n";

static FILE *open_message(void)
{
    static const char line[] = "A twill is a weave in which each row steps one thread along from the last.\n";
    static char message[100000][sizeof line - 1];
    for (size_t i = 0; i < sizeof message / sizeof *message; i++)
        memcpy(message[i], line, sizeof *message);
    FILE *file = fmemopen(message, sizeof message, "r");
    if (!file)
        cli_refuse("the built-in message: %s", strerror(errno));
    return file;
}

/* Lays out both queues, and gives the host and the link one end of each. */
static void connect_queues(struct host *host, struct link *link)
{
    static _Alignas(128) char ring[TWILL_SPSC_BYTES(QUEUE_DEPTH, sizeof(struct packet))];
    twill_spsc_init(ring, sizeof ring, (struct twill_spsc_config){QUEUE_DEPTH, sizeof(struct packet)});
    packets_producer_attach(&host->ring, ring, sizeof ring);
    packets_consumer_attach(&link->ring, ring, sizeof ring);

    struct twill_cq_config config = twill_cq_config_verbs(QUEUE_DEPTH);
    static _Alignas(128) char completions[TWILL_CQ_BYTES(QUEUE_DEPTH, sizeof(struct twill_cq_entry))];
    twill_cq_init(completions, sizeof completions, config);
    twill_cq_producer_attach(&link->completions, completions, sizeof completions, config);
    twill_cq_consumer_attach(&host->completions, completions, sizeof completions, config);

    sem_init(&link->doorbell, 0, 0);
    sem_init(&link->interrupt, 0, 0);
}

/* Reads the next packet straight into the ring. False at the end, which an empty packet tells the link. */
static bool post(struct host *host, struct link *link, FILE *in, const char *name)
{
    uint32_t granted;
    struct packet *packet = packets_reserve(&host->ring, 1, &granted); /* main() keeps within QUEUE_DEPTH */
    uint32_t bytes = feof(in) ? 0 : (uint32_t)fread(packet->payload, 1, PAYLOAD_BYTES, in);
    if (ferror(in))
        cli_refuse("%s: %s", name, strerror(errno));
    packet->bytes = bytes;
    twill_spsc_commit(&host->ring, 1);
    if (twill_spsc_should_wake_consumer(&host->ring, NULL))
        sem_post(&link->doorbell);
    host->posted += bytes > 0;
    host->bytes += bytes;
    return bytes > 0;
}

/* Takes the completions that are there, or else sleeps until there are some. */
static void reap(struct host *host, struct link *link)
{
    struct twill_cq_entry entries[QUEUE_DEPTH];
    uint32_t count = twill_cq_pop_burst(&host->completions, entries, QUEUE_DEPTH);
    for (uint32_t i = 0; i < count; i++) {
        host->arrived_bytes += entries[i].bytes;
        if (entries[i].status != COMPLETION_GOOD && !host->failed++)
            host->first_failed = entries[i].work_id;
    }
    host->completed += count;
    if (!count && twill_cq_arm(&host->completions, TWILL_CQ_ARM_ANY) && !sem_wait(&link->interrupt))
        twill_cq_on_event(&host->completions);
}

int main(int argc, char **argv)
{
    static struct link link = {.snr_db = 18, .seed = 1};
    const char *in_path = NULL, *out_path = NULL;
    cli_start("loopback", help, argc, argv);
    while (cli_more())
        if (!cli_real("--snr-db", &link.snr_db, -100, 200) && !cli_unsigned("--seed", &link.seed, 0, UINT64_MAX) &&
            !cli_flag("--retry", &link.retry) && !cli_text("-o", &out_path))
            cli_operand(&in_path);

    const char *name = !in_path ? "the built-in message" : strcmp(in_path, "-") != 0 ? in_path : "standard input";
    FILE *in = in_path ? cli_open(in_path) : open_message();
    struct stat status;
    double size = in_path && !fstat(fileno(in), &status) ? (double)status.st_size : 0;
    link.out = out_path ? outfile_open(out_path) : NULL;
    link.out_path = out_path;

    struct host host = {0};
    connect_queues(&host, &link);
    double start = wall_seconds();
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, link_run, &link)))
        cli_refuse("cannot start a thread: %s", strerror(errno));
    for (bool more = true; more || host.completed < host.posted;) {
        if (more && host.posted - host.completed < QUEUE_DEPTH)
            more = post(&host, &link, in, name);
        else
            reap(&host, &link);
        progress_show(size > 0 ? "sent" : "bytes sent", (double)host.bytes, size);
    }
    pthread_join(thread, NULL);
    double seconds = wall_seconds() - start;
    progress_clear();

    if (link.out)
        (host.failed ? outfile_discard : outfile_commit)(link.out);
    report(out_path && outfile_is_stdout(out_path) ? stderr : stdout, name, &host, &link, seconds);
    if (host.failed)
        cli_fail("%" PRIu64 " of %" PRIu64 " packets were lost, the first at byte %" PRIu64 "%s%s%s", host.failed,
                 host.posted, host.first_failed * PAYLOAD_BYTES, out_path ? "; " : "", out_path ? out_path : "",
                 out_path ? " was not written" : "");
    return cli_finish(EXIT_SUCCESS);
}
