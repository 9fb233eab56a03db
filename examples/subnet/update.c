/* twill-subnet update: sends an image to many nodes at once, and reads back the version that each then runs. */
#include <errno.h>
#include <string.h>

#include "common/cli.h"
#include "common/progress.h"
#include "common/rng.h"
#include "firmware.h"
#include "inside.h"
#include "server.h"

enum {
    AT_ONCE = 64,
    TIMEOUT_MS = 50,
    TRIES = 40,
    BUILT_IN_BYTES = 16384
};

/* A node that is being updated. */
struct job {
    const struct inside_port *target; /* NULL: a free place */
    struct twill_fwupdate_sender sender;
    bool reads_back;
    uint32_t old_version;
};

struct update {
    struct inside_agent agent;
    uint8_t *image;
    uint32_t bytes, version;
    struct job jobs[AT_ONCE];
    size_t finished, updated;
    uint32_t senders;
};

static void load_image(struct update *update, const char *path)
{
    const size_t most = FIRMWARE_MAX_BYTES - FIRMWARE_DIGEST_BYTES;
    size_t bytes = BUILT_IN_BYTES;
    update->image = cli_alloc(FIRMWARE_MAX_BYTES, 1);
    if (path) {
        FILE *file = cli_open(path);
        bytes = fread(update->image, 1, most + 1, file);
        if (ferror(file))
            cli_refuse("%s: %s", path, strerror(errno));
        if (!bytes || bytes > most)
            cli_refuse("%s: an image has from 1 byte to 16 MiB", path);
        fclose(file);
    } else {
        rng_fill(&(struct rng){1}, update->image, bytes);
    }
    update->version = firmware_seal(update->image, bytes);
    update->bytes = (uint32_t)bytes + FIRMWARE_DIGEST_BYTES;
}

/* Adds one port for each node of the list that is not there yet: an Active one, if it has any. */
static void add_targets(struct inside_port **targets, size_t *count, const char *name)
{
    struct inside_port *ports;
    size_t port_count = inside_list_ports(name, &ports), earlier = *count;
    *targets = cli_resize(*targets, *count + port_count, sizeof **targets);
    for (size_t i = 0; i < port_count; i++) {
        struct inside_port *same = i && !strcmp(ports[i].node, ports[i - 1].node) ? &(*targets)[*count - 1] : NULL;
        for (size_t j = 0; j < earlier; j++)
            same = strcmp(ports[i].node, (*targets)[j].node) ? same : &(*targets)[j];
        if (!same) {
            (*targets)[*count] = ports[i];
            (*targets)[(*count)++].node = strdup(ports[i].node);
        } else if (ports[i].active && !same->active) {
            same->lid = ports[i].lid;
            same->active = true;
        }
    }
    inside_free_ports(ports, port_count);
}

static void start_sender(struct update *update, struct job *job)
{
    struct twill_fwupdate_sender_config config =
        job->reads_back ? twill_fwupdate_sender_config_default(NULL, 0)
                        : twill_fwupdate_sender_config_default(update->image, update->bytes);
    config.first_id = update->senders++ << 18; /* an image has fewer blocks, so no two at work share an id */
    config.timeout_ns = (uint64_t)TIMEOUT_MS * 1000000;
    config.tries = TRIES;
    twill_fwupdate_sender_init(&job->sender, config);
}

static void give_verdict(struct update *update, struct job *job, const char *failure)
{
    progress_clear();
    if (failure)
        printf("%s: failed: %s\n", job->target->node, failure);
    else
        printf("%s: updated from %08x to %08x\n", job->target->node, job->old_version, update->version);
    update->finished++;
    update->updated += !failure;
    job->target = NULL;
}

/* Sends what is due, and moves on when a sender has finished. */
static void advance(struct update *update, struct job *job, uint64_t now_ns)
{
    uint8_t mad[TWILL_MAD_BYTES];
    if (!job->target->lid) {
        give_verdict(update, job, "it has no LID");
    } else if (twill_fwupdate_sender_next_mad(&job->sender, now_ns, mad)) {
        inside_send(update->agent, job->target->lid, mad, TIMEOUT_MS, 0);
    } else if (job->sender.finished && job->sender.error) {
        give_verdict(update, job, twill_fwupdate_strerror(job->sender.error));
    } else if (job->sender.finished && job->reads_back) {
        give_verdict(update, job, job->sender.running_version == update->version ? NULL : "it runs another image");
    } else if (job->sender.finished) {
        job->old_version = job->sender.running_version;
        job->reads_back = true;
        start_sender(update, job);
    }
}

/* Waits for one MAD, and takes all that have come. */
static void take_answers(struct update *update, int timeout_ms)
{
    uint8_t mad[TWILL_MAD_BYTES];
    for (uint16_t lid; (lid = inside_receive(update->agent, mad, timeout_ms)); timeout_ms = 0)
        for (struct job *job = update->jobs; job < update->jobs + AT_ONCE; job++)
            if (job->target && job->target->lid == lid)
                twill_fwupdate_sender_on_mad(&job->sender, server_clock_ns(), mad, sizeof mad);
}

int inside_update(const char *const *words)
{
    struct update update = {0};
    struct inside_port *targets = NULL;
    size_t count = 0, started = 0;
    load_image(&update, *words ? *words++ : NULL);
    do
        add_targets(&targets, &count, *words);
    while (*words && *++words);
    update.agent = inside_open(TWILL_FWUPDATE_CLASS);

    while (update.finished < count) {
        uint64_t now_ns = server_clock_ns(), deadline_ns = TWILL_NEVER_NS;
        double done = (double)update.finished;
        for (struct job *job = update.jobs; job < update.jobs + AT_ONCE; job++) {
            if (!job->target && started < count) {
                *job = (struct job){.target = &targets[started++]};
                start_sender(&update, job);
            }
            if (!job->target)
                continue;
            done += job->reads_back ? 1 : (double)job->sender.sent_bytes / update.bytes;
            advance(&update, job, now_ns);
            uint64_t due_ns = job->target ? twill_fwupdate_sender_deadline_ns(&job->sender) : 0;
            deadline_ns = due_ns < deadline_ns ? due_ns : deadline_ns;
        }
        progress_show("updating", done, (double)count);
        take_answers(&update, deadline_ns > now_ns ? (int)((deadline_ns - now_ns) / 1000000) + 1 : 0);
    }
    progress_clear();
    printf("%zu of %zu nodes updated\n", update.updated, count);
    inside_free_ports(targets, count);
    free(update.image);
    return update.updated == count ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}
