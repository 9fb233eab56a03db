/* An adapter pins registered pages, so a program that frees them too early does not crash. We cannot pin. Instead a
 * fault inside a packet's copy is given a scratch page, the copy ends, and the queue pair then fails. Any other fault
 * goes to the handler that was there before. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "link.h"

enum {
    MAX_PAGES = 2 * (TWILL_QP_MAX_SGES + 1) /* that one packet can touch */
};

_Thread_local __attribute__((tls_model("initial-exec"))) struct guard guard;

static struct sigaction previous;
static void *pages[MAX_PAGES];
static size_t page_bytes;

static bool lend_page(const void *address)
{
    void *page = (void *)((uintptr_t)address / page_bytes * page_bytes);
    if (guard.pages == MAX_PAGES || mmap(page, page_bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != page)
        return false;
    pages[guard.pages++] = page;
    return true;
}

static void on_fault(int number, siginfo_t *fault, void *context)
{
    if (guard.is_up && fault->si_code == SEGV_MAPERR && lend_page(fault->si_addr))
        return;
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
        sigaction(number, &previous, NULL); /* the instruction is tried again */
        if (fault->si_code <= 0)
            raise(number);
    } else if (previous.sa_flags & SA_SIGINFO) {
        previous.sa_sigaction(number, fault, context);
    } else {
        previous.sa_handler(number);
    }
}

void guard_open(void)
{
    page_bytes = (size_t)getpagesize();
    sigaction(SIGSEGV, NULL, &previous);
    struct sigaction ours = previous;
    ours.sa_sigaction = on_fault;
    ours.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &ours, NULL);
}

void guard_blame(struct pair *pair)
{
    complain(0, "queue pair %#x has failed: the page at %p was unmapped while it was still registered",
             pair ? pair->number : 0, pages[0]);
    while (guard.pages > 0)
        munmap(pages[--guard.pages], page_bytes);
    if (!pair)
        return;
    pair->touched_hole = true;
    twill_qp_give_up(&pair->nic.qp, TWILL_QP_LOCAL_PROTECTION_ERROR);
    twill_nic_doorbell(&port.nic, &pair->nic);
}
