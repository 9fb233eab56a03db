/* Preloaded, it keeps from a program the news that its peer has disconnected. libfabric.sh says why. */
#include <dlfcn.h>
#include <errno.h>
#include <rdma/rdma_cma.h>

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    __typeof__(rdma_get_cm_event) *next = dlsym(RTLD_NEXT, "rdma_get_cm_event");
    int result = next(channel, event);
    if (result || (*event)->event != RDMA_CM_EVENT_DISCONNECTED)
        return result;
    rdma_ack_cm_event(*event);
    errno = EAGAIN;
    return -1;
}
