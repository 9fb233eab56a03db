/* What libibverbs and librdmacm have and twill0 lacks, with the names of later releases too: a call that reached the
 * real library would take our objects for its own. None reads its arguments, so each is declared without them, under a
 * name of our own. */
#include <errno.h>

#include "port.h"

#define LACKS(name, type, result) \
    EXPORTED type lacks_##name(void) __asm__(#name); \
    type lacks_##name(void) \
    { \
        explain(EOPNOTSUPP, #name " is not supported"); \
        return result; \
    }
#define GIVES_NULL(name) LACKS(name, void *, NULL)
#define GIVES_ERROR(name) LACKS(name, int, EOPNOTSUPP)
#define GIVES_MINUS_ONE(name) LACKS(name, long, -1) /* which serves as an int too */

GIVES_NULL(ibv_import_device)
GIVES_NULL(ibv_import_pd)
GIVES_NULL(ibv_import_mr)
GIVES_NULL(ibv_import_dm)
GIVES_NULL(ibv_reg_dmabuf_mr)
GIVES_NULL(ibv_reg_mr_ex)
GIVES_NULL(ibv_alloc_dmah)
GIVES_ERROR(ibv_unimport_pd)
GIVES_ERROR(ibv_unimport_mr)
GIVES_ERROR(ibv_unimport_dm)
GIVES_ERROR(ibv_dealloc_dmah)
GIVES_ERROR(ibv_copy_ah_attr_from_kern)
GIVES_ERROR(ibv_copy_path_rec_from_kern)
GIVES_ERROR(ibv_copy_path_rec_to_kern)
GIVES_ERROR(ibv_copy_qp_attr_from_kern)
GIVES_ERROR(ibv_dofork_range)
GIVES_ERROR(ibv_dontfork_range)
GIVES_ERROR(ibv_query_ece)
GIVES_ERROR(ibv_set_ece)
GIVES_ERROR(ibv_resolve_eth_l2_from_gid)
GIVES_MINUS_ONE(ibv_dm_export_dmabuf_fd)
GIVES_MINUS_ONE(ibv_read_sysfs_file)

/* librdmacm, with rsockets. */
GIVES_MINUS_ONE(rdma_get_remote_ece)
GIVES_MINUS_ONE(rdma_set_local_ece)
GIVES_MINUS_ONE(rdma_query_addrinfo)
GIVES_MINUS_ONE(rdma_resolve_addrinfo)
GIVES_MINUS_ONE(rdma_write_cm_event)
GIVES_MINUS_ONE(raccept)
GIVES_MINUS_ONE(rbind)
GIVES_MINUS_ONE(rclose)
GIVES_MINUS_ONE(rconnect)
GIVES_MINUS_ONE(rfcntl)
GIVES_MINUS_ONE(rgetpeername)
GIVES_MINUS_ONE(rgetsockname)
GIVES_MINUS_ONE(rgetsockopt)
GIVES_MINUS_ONE(riomap)
GIVES_MINUS_ONE(riounmap)
GIVES_MINUS_ONE(riowrite)
GIVES_MINUS_ONE(rlisten)
GIVES_MINUS_ONE(rread)
GIVES_MINUS_ONE(rreadv)
GIVES_MINUS_ONE(rrecv)
GIVES_MINUS_ONE(rrecvfrom)
GIVES_MINUS_ONE(rrecvmsg)
GIVES_MINUS_ONE(rsend)
GIVES_MINUS_ONE(rsendmsg)
GIVES_MINUS_ONE(rsendto)
GIVES_MINUS_ONE(rsetsockopt)
GIVES_MINUS_ONE(rshutdown)
GIVES_MINUS_ONE(rsocket)
GIVES_MINUS_ONE(rwrite)
GIVES_MINUS_ONE(rwritev)
