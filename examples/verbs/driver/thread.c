/* Who does the port's work. A program that polls does it inside ibv_poll_cq, with no system call, while the port's own
 * thread dozes and only looks in now and then. Otherwise that thread does it: the target of a WRITE or a READ never
 * polls. It then sleeps until a peer wakes it or a deadline comes, so an idle device uses no CPU. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "link.h"

#define DOZE_NS MILLISECOND_NS
#define SPIN_NS 50000u    /* that the thread looks for more before it sleeps */
#define NUDGE_NS 10000u   /* after which a peer that reads nothing has its thread woken */
#define CROWDED_NS 50000u /* of polling in vain, after which the peer may be waiting for our CPU */

enum {
    FULL_POLL_EVERY = 8,
    PROMPT_POSTS = 4,
    BATCH_POSTS = 16
};

static int bell = -1;
static uint64_t wakes_ns; /* at the latest; 0 while it is awake */
static bool dozes;
static uint64_t polled_ns, armed_ns, busy_ns, nudged_ns;
static unsigned posts_in_a_row, idle_polls;
static bool program_called, is_unhurried;

void thread_wake(void)
{
    if (wakes_ns != 0)
        eventfd_write(bell, 1);
    wakes_ns = 0;
    dozes = false;
}

void thread_check(void)
{
    if (wakes_ns != 0 && !dozes && (port_deadline_ns() < wakes_ns || shm_needs_arming()))
        thread_wake();
}

/* Most polls find nothing, and how soon they see a packet depends on how little else they do. */
void thread_help(void)
{
    if (!port.slot || (++idle_polls % FULL_POLL_EVERY != 0 && port_is_quiet()))
        return;
    if (port_progress())
        busy_ns = nudged_ns = port.now_ns;
}

bool thread_note_poll(bool found)
{
    polled_ns = port.now_ns;
    program_called = is_unhurried = true;
    posts_in_a_row = 0;
    if (found || port.now_ns - nudged_ns < NUDGE_NS)
        return false;
    nudged_ns = port.now_ns;
    shm_nudge();
    return port.now_ns - busy_ns > CROWDED_NS;
}

/* A long run of posts goes in batches, and the next poll sends the rest. */
void thread_note_post(bool sends)
{
    program_called = true;
    posts_in_a_row += sends;
    is_unhurried = !sends || (posts_in_a_row > PROMPT_POSTS && posts_in_a_row % BATCH_POSTS != 0);
}

/* Only while the thread dozes: if there is no next call, that sees to it when it looks in. */
bool thread_takes_its_time(void)
{
    bool may = is_unhurried && dozes;
    is_unhurried = false;
    return may;
}

void thread_note_arming(void)
{
    armed_ns = port_clock();
    if (dozes)
        thread_wake();
}

static bool program_polls(void) { return port.now_ns - polled_ns < DOZE_NS && port.now_ns - armed_ns > DOZE_NS; }

/* Works until it is time to sleep, and returns until when. It spins only for a program that makes no calls: one that
 * does needs the CPU, perhaps to watch its memory for a WRITE. */
static uint64_t work(void)
{
    uint64_t began_ns = port_clock(), spin_until_ns = 0;
    bool may_spin = !program_called;
    for (program_called = false;;) {
        bool moved = port_progress();
        if ((dozes = program_polls()))
            return port.now_ns + DOZE_NS;
        if (moved && may_spin)
            spin_until_ns = port.now_ns + SPIN_NS;
        if (!moved && (port.now_ns >= spin_until_ns || program_called) && shm_arm())
            return port_deadline_ns();
        if (port.now_ns - began_ns > DOZE_NS)
            return 0; /* the sockets need a look too */
        port_unlock();
        port_lock();
    }
}

/* Since Linux 6.12 a thread that asks for short time slices takes the CPU as it wakes. Older kernels ignore the wish.
 */
static void ask_for_promptness(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } wish = {0};
    if (syscall(SYS_sched_getattr, 0, &wish, sizeof wish, 0) == 0 && wish.policy == SCHED_OTHER) {
        wish.runtime_ns = 100000;
        syscall(SYS_sched_setattr, 0, &wish, 0);
    }
    prctl(PR_SET_TIMERSLACK, 1000ul);
}

static void *run(void *unused)
{
    static struct pollfd fds[1 + SHM_MAX_WATCHED + UDP_MAX_WATCHED];
    prctl(PR_SET_NAME, "twill0");
    ask_for_promptness();
    port_lock();
    for (;;) {
        uint64_t until_ns = work(), wait_ns = until_ns > port.now_ns ? until_ns - port.now_ns : 0;
        struct timespec wait = {(time_t)(wait_ns / SECOND_NS), (long)(wait_ns % SECOND_NS)};
        fds[0] = (struct pollfd){.fd = bell, .events = POLLIN};
        size_t links = shm_watch(fds + 1), sockets = dozes ? 0 : udp_watch(fds + 1 + links);
        wakes_ns = wait_ns ? until_ns : 0;

        port_unlock();
        ppoll(fds, 1 + links + sockets, until_ns == TWILL_NEVER_NS ? NULL : &wait, NULL);
        port_lock();

        eventfd_t rings;
        if (fds[0].revents)
            eventfd_read(bell, &rings);
        wakes_ns = 0;
        port_clock();
        shm_on_ready(fds + 1, links);
    }
    return unused;
}

int thread_start(void)
{
    sigset_t all, before;
    pthread_t thread;
    if ((bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return errno;
    sigfillset(&all); /* the program's signals are for its own threads */
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? complain(error, "cannot start a thread: %s", strerror(error)) : pthread_detach(thread);
}

void thread_after_fork(void)
{
    close_once(&bell);
    wakes_ns = 0;
    dozes = false;
}
