/* What librdmacm has and we lack, with the names of later releases too: rsockets, and enhanced connection
 * establishment. Its own examples wait for a channel with rpoll(), which for other descriptors than rsockets is poll().
 */
#include <errno.h>
#include <poll.h>
#include <sys/select.h>

#include "port.h"

EXPORTED int rpoll(struct pollfd *fds, nfds_t count, int timeout_ms) { return poll(fds, count, timeout_ms); }

EXPORTED int rselect(int count, fd_set *reads, fd_set *writes, fd_set *exceptions, struct timeval *timeout)
{
    return select(count, reads, writes, exceptions, timeout);
}

/* A long serves as -1 for every result that these have. */
#define LACKS(name) \
    EXPORTED long name(void) \
    { \
        explain(EOPNOTSUPP, #name " is not supported"); \
        return -1; \
    }

LACKS(rdma_get_remote_ece)
LACKS(rdma_set_local_ece)
LACKS(rdma_query_addrinfo)
LACKS(rdma_resolve_addrinfo)
LACKS(rdma_write_cm_event)
LACKS(raccept)
LACKS(rbind)
LACKS(rclose)
LACKS(rconnect)
LACKS(rfcntl)
LACKS(rgetpeername)
LACKS(rgetsockname)
LACKS(rgetsockopt)
LACKS(riomap)
LACKS(riounmap)
LACKS(riowrite)
LACKS(rlisten)
LACKS(rread)
LACKS(rreadv)
LACKS(rrecv)
LACKS(rrecvfrom)
LACKS(rrecvmsg)
LACKS(rsend)
LACKS(rsendmsg)
LACKS(rsendto)
LACKS(rsetsockopt)
LACKS(rshutdown)
LACKS(rsocket)
LACKS(rwrite)
LACKS(rwritev)
