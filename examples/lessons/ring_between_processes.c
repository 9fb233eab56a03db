/* Lesson: a ring between two processes, each of which sleeps on a futex when it has to wait.
 *
 * The pattern is the same at both ends. When a call refuses: arm, and sleep only if the arm says so. After a call
 * succeeds: ask whether the peer has to be woken. While both keep up, neither makes a system call. */
#include <twill/queue/spsc.h>

#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/cli.h"

enum {
    CAPACITY = 1000,
    TRICKLE = 20,
    FLOOD = 1000000
};

struct message {
    uint32_t number;
    char text[12];
};
TWILL_SPSC_DEFINE(messages, struct message)

static const struct twill_spsc_config config = {.capacity = CAPACITY, .element_bytes = sizeof(struct message)};

/* The kernel finds a shared futex by its page, so the two processes may know it by different addresses. */
static void sleep_on(struct twill_spsc_wait wait) { syscall(SYS_futex, wait.word, FUTEX_WAIT, wait.value, NULL); }
static void wake(const uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE, 1); }

static void *map(int file)
{
    void *memory = mmap(NULL, twill_spsc_size(config), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        cli_fail("cannot map the ring");
    return memory;
}

static void require(enum twill_spsc_error error)
{
    if (error)
        cli_fail("%s", twill_spsc_strerror(error));
}

static void send_message(struct twill_spsc_producer *producer, struct message message)
{
    struct twill_spsc_wait wait;
    while (!messages_push(producer, &message)) {
        require(twill_spsc_producer_error(producer));
        if (twill_spsc_producer_arm(producer, CAPACITY / 2, &wait)) /* not worth waking for less */
            sleep_on(wait);
    }
    const uint32_t *word;
    if (twill_spsc_should_wake_consumer(producer, &word))
        wake(word);
}

static void produce(void *memory)
{
    struct twill_spsc_producer producer;
    require(messages_producer_attach(&producer, memory, twill_spsc_size(config)));
    for (uint32_t number = 0; number < TRICKLE + FLOOD; number++) {
        if (number < TRICKLE)
            nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        send_message(&producer, (struct message){number, "hello"});
    }
}

static void consume(struct twill_spsc_consumer *consumer, const char *pace, uint32_t first, uint32_t count)
{
    unsigned sleeps = 0, wake_ups = 0;
    for (uint32_t number = first; number < first + count; number++) {
        struct message message;
        struct twill_spsc_wait wait;
        while (!messages_pop(consumer, &message)) {
            require(twill_spsc_consumer_error(consumer));
            if (twill_spsc_consumer_arm(consumer, 1, &wait)) {
                sleep_on(wait);
                sleeps++;
            }
        }
        if (message.number != number)
            cli_fail("message %u came in place of %u", message.number, number);
        const uint32_t *word;
        if (twill_spsc_should_wake_producer(consumer, &word)) {
            wake(word);
            wake_ups++;
        }
    }
    printf("%s: %u messages in order; the consumer waited %u times, and woke the producer %u times\n", pace, count,
           sleeps, wake_ups);
}

int main(int argc, char **argv)
{
    cli_start("ring_between_processes",
              "usage: examples/run ring_between_processes\n\n"
              "Sends a trickle and then a flood of messages to another process, and counts the futex calls.\n",
              argc, argv);
    while (cli_more())
        cli_operand(NULL);

    size_t bytes = twill_spsc_size(config);
    int file = memfd_create("ring", 0);
    if (file < 0 || ftruncate(file, (off_t)bytes) != 0)
        cli_fail("cannot make shared memory");
    void *here = map(file), *there = map(file);
    require(twill_spsc_init(here, bytes, config));
    printf("one ring, at %p in the consumer and %p in the producer\n", here, there);
    fflush(stdout);

    pid_t child = fork();
    if (child < 0)
        cli_fail("cannot start the producer");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* or it would sleep for ever if the consumer died */
        produce(there);
        return 0;
    }
    struct twill_spsc_consumer consumer;
    require(messages_consumer_attach(&consumer, here, bytes));
    consume(&consumer, "trickle", 0, TRICKLE);
    consume(&consumer, "flood", TRICKLE, FLOOD);
    waitpid(child, NULL, 0);
    puts("\nEach wait and each wake-up is a system call. A trickle pays for every message, and burns no CPU between\n"
         "them. In a flood, one call serves many messages.");
    return cli_finish(0);
}
