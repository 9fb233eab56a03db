/* What subnet.sh's tools leave out of twill-subnet's libibumad: the descriptor, timeouts, rivals and long messages. */
#include <assert.h>
#include <errno.h>
#include <infiniband/umad.h>
#include <poll.h>
#include <string.h>
#include <twill/rdma/mad.h>

enum {
    CLASS = 0x33,
    LONG_BYTES = 1000003
};

static bool is_readable(int port, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = umad_get_fd(port), .events = POLLIN}, 1, timeout_ms) == 1;
}

int main(void)
{
    umad_port_t own;
    int client = umad_open_port(NULL, 0), server = umad_open_port("twill0", 1);
    assert(client >= 0 && server >= 0 && !umad_get_port(NULL, 0, &own));
    assert(umad_open_port("mlx5_0", 1) == -ENODEV && umad_open_port(NULL, 2) == -EINVAL);
    struct umad_reg_attr service = {CLASS, 1, 0, {1 << TWILL_MAD_GET, 0}, 0x123456, 1};
    uint32_t serving, rival;
    assert(!umad_register2(server, &service, &serving) && umad_register2(client, &service, &rival) == EPERM);
    int asking = umad_register_oui(client, CLASS, 1, (uint8_t[]){0x12, 0x34, 0x56}, NULL);

    void *sent = umad_alloc(1, umad_size() + LONG_BYTES), *received = umad_alloc(1, umad_size() + LONG_BYTES);
    uint8_t *mad = umad_get_mad(sent), *got = umad_get_mad(received);
    for (int i = 0; i < LONG_BYTES; i++)
        mad[i] = (uint8_t)(i % 251);
    twill_mad_build(mad, &(struct twill_mad_header){CLASS, 1, TWILL_MAD_GET, 0, 0, 7, 0x10, 0});
    memcpy(mad + 37, (uint8_t[]){0x12, 0x34, 0x56}, 3);
    umad_set_addr(sent, (int)own.base_lid, 1, 0, (int)TWILL_MAD_GENERAL_QKEY);

    /* A request that the server leaves unanswered comes to it three times, and then back to its sender. */
    int bytes = TWILL_MAD_BYTES;
    assert(!is_readable(server, 0) && umad_recv(server, received, &bytes, 0) == -EWOULDBLOCK);
    assert(!umad_send(client, asking, sent, bytes, 5, 2) && is_readable(client, -1));
    assert(umad_recv(client, received, &bytes, -1) == asking && umad_status(received) == ETIMEDOUT && got[15] == 7);
    for (int copy = 0; copy < 3; copy++)
        assert(is_readable(server, -1) && umad_recv(server, received, &bytes, -1) == (int)serving);
    assert(umad_poll(server, 1) == -ETIMEDOUT && !is_readable(server, 0));

    mad[26] = 1; /* RMPP is active */
    assert(!umad_send(client, asking, sent, LONG_BYTES, -1, 0));
    assert(umad_recv(server, received, &bytes, -1) == -ENOSPC && bytes == LONG_BYTES);
    assert(umad_recv(server, received, &bytes, -1) == (int)serving && !memcmp(got + 27, mad + 27, LONG_BYTES - 27));
    twill_mad_answer(got, TWILL_MAD_STATUS_BUSY);
    umad_set_addr(received, (int)own.base_lid, 1, 0, (int)TWILL_MAD_GENERAL_QKEY);
    assert(!umad_send(server, (int)serving, received, 100, 0, 0));
    assert(umad_recv(client, received, &bytes, -1) == asking && bytes == 100 && got[5] == TWILL_MAD_STATUS_BUSY);

    /* Once the server has gone, a Get is refused, and another may serve. */
    assert(!umad_close_port(server) && !umad_register2(client, &service, &rival) &&
           !umad_unregister(client, (int)rival));
    mad[26] = 0;
    bytes = TWILL_MAD_BYTES;
    assert(!umad_send(client, asking, sent, bytes, -1, 0) && umad_recv(client, received, &bytes, -1) == asking);
    assert(got[5] == TWILL_MAD_STATUS_BAD_ATTRIBUTE);
    return 0;
}
