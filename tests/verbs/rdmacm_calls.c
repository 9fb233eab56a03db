/* rdmacm_calls CLIENT SERVER: the rules of librdmacm that its example programs leave out, between two local addresses.
 * tests/interop runs it on Linux's own too, so each check is a fact about the real library. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : failed(__LINE__, #condition))
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

static const char *client_host, *server_host;
static struct rdma_event_channel *clients, *servers;
static char data[256];

static _Noreturn void failed(int line, const char *text)
{
    fprintf(stderr, "rdmacm_calls.c:%d: %s (errno: %s)\n", line, text, strerror(errno));
    exit(1);
}

static struct sockaddr *address_of(const char *host, __be16 port)
{
    static struct sockaddr_storage addresses[4];
    static unsigned turn;
    struct addrinfo *found;
    struct sockaddr_storage *address = &addresses[turn++ % 4];
    CHECK(!getaddrinfo(host, "0", &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found));
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    ((struct sockaddr_in *)address)->sin_port = port;
    return (struct sockaddr *)address;
}

static bool is_at(const struct sockaddr *address, const char *host, __be16 port)
{
    char text[NI_MAXHOST], service[NI_MAXSERV];
    CHECK(!getnameinfo(address, sizeof(struct sockaddr_in6), text, sizeof text, service, sizeof service,
                       NI_NUMERICHOST | NI_NUMERICSERV));
    return strcmp(text, host) == 0 && strtol(service, NULL, 10) == ntohs(port);
}

static void await(struct rdma_event_channel *channel)
{
    CHECK(poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, 60000) == 1);
}

/* Returns a copy of the next event, whose private data lasts until the next call. The end of time-wait comes when it
 * likes, and is passed over unless it is what is wanted. */
static struct rdma_cm_event next(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
    static char private_data[256];
    struct rdma_cm_event *event, copy;
    do {
        await(channel);
        CHECK(!rdma_get_cm_event(channel, &event));
        copy = *event;
        if (copy.param.conn.private_data_len)
            copy.param.conn.private_data =
                memcpy(private_data, copy.param.conn.private_data, copy.param.conn.private_data_len);
        CHECK(!rdma_ack_cm_event(event));
    } while (copy.event == RDMA_CM_EVENT_TIMEWAIT_EXIT && type != copy.event);
    if (copy.event != type)
        fprintf(stderr, "%s, status %d, and not %s\n", rdma_event_str(copy.event), copy.status, rdma_event_str(type));
    CHECK(copy.event == type);
    return copy;
}

static struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
    struct rdma_cm_id *id;
    CHECK(!rdma_create_id(channel, &id, data, space));
    return id;
}

static struct rdma_cm_id *new_listener(enum rdma_port_space space)
{
    struct rdma_cm_id *id = new_id(servers, space);
    CHECK(!rdma_bind_addr(id, address_of(server_host, 0)) && !rdma_listen(id, 8) && rdma_get_src_port(id));
    return id;
}

static struct rdma_cm_id *new_client(struct rdma_cm_id *listener)
{
    struct rdma_cm_id *id = new_id(clients, listener->ps);
    CHECK(
        !rdma_resolve_addr(id, address_of(client_host, 0), address_of(server_host, rdma_get_src_port(listener)), 5000));
    CHECK(next(clients, RDMA_CM_EVENT_ADDR_RESOLVED).id == id && id->verbs && id->pd && id->port_num == 1);
    CHECK(!rdma_resolve_route(id, 5000));
    CHECK(next(clients, RDMA_CM_EVENT_ROUTE_RESOLVED).id == id && id->route.num_paths == 1);
    return id;
}

static struct ibv_qp_init_attr qp_wish(enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){.cap = {4, 4, 1, 1, 16}, .qp_type = type, .sq_sig_all = 1};
}

static void give_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr wish = qp_wish(id->qp_type);
    CHECK(!rdma_create_qp(id, NULL, &wish) && id->send_cq && id->recv_cq_channel && wish.recv_cq == id->recv_cq);
}

static struct ibv_qp_attr attributes_of(struct rdma_cm_id *id)
{
    struct ibv_qp_attr attributes;
    struct ibv_qp_init_attr wish;
    CHECK(!ibv_query_qp(id->qp, &attributes, IBV_QP_STATE, &wish));
    return attributes;
}

static bool carries(struct rdma_cm_event event, size_t given, size_t whole)
{
    const char *got = event.param.conn.private_data;
    return event.param.conn.private_data_len == whole && !memcmp(got, data, given) && (given == whole || !got[given]);
}

static void check_binding(void)
{
    struct rdma_cm_id *first = new_id(servers, RDMA_PS_TCP), *second = new_id(servers, RDMA_PS_TCP);
    struct rdma_cm_id *datagram = new_id(servers, RDMA_PS_UDP);
    struct ibv_qp_init_attr wish = qp_wish(IBV_QPT_RC);
    bool is_ipv6 = strchr(server_host, ':');
    CHECK(rdma_bind_addr(first, address_of(is_ipv6 ? "2001:db8:ffff::9" : "203.0.113.9", 0)) == -1);
    CHECK(!rdma_bind_addr(first, address_of(is_ipv6 ? "::" : "0.0.0.0", 0)) && !first->verbs);
    __be16 port = rdma_get_src_port(first);
    FAILS(rdma_bind_addr(first, address_of(server_host, 0)), EINVAL);
    CHECK(rdma_bind_addr(second, address_of(server_host, port)) == -1 &&
          (errno == EADDRINUSE || errno == EADDRNOTAVAIL));
    CHECK(!rdma_bind_addr(datagram, address_of(server_host, port)) && !rdma_destroy_id(datagram));
    CHECK(!rdma_destroy_id(first) && !rdma_destroy_id(second));

    first = new_id(servers, RDMA_PS_TCP), second = new_id(servers, RDMA_PS_TCP);
    CHECK(!rdma_set_option(first, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){1}, sizeof(int)));
    CHECK(!rdma_set_option(second, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){1}, sizeof(int)));
    FAILS(rdma_set_option(second, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){1}, sizeof(int)), EINVAL);
    CHECK(!rdma_bind_addr(first, address_of(server_host, port)) &&
          !rdma_bind_addr(second, address_of(server_host, port)));

    struct ibv_context *own = ibv_open_device(first->verbs->device);
    struct ibv_pd *foreign = ibv_alloc_pd(own);
    FAILS(rdma_create_qp(first, foreign, &wish), EINVAL);
    CHECK(!ibv_dealloc_pd(foreign) && !ibv_close_device(own) && !rdma_destroy_id(first) && !rdma_destroy_id(second));

    struct rdma_cm_event *event;
    CHECK(!fcntl(servers->fd, F_SETFL, O_NONBLOCK));
    FAILS(rdma_get_cm_event(servers, &event), EAGAIN);
}

static void check_connection(void)
{
    struct rdma_cm_id *listener = new_listener(RDMA_PS_TCP), *client = new_client(listener);
    struct rdma_conn_param wish = {
        data, 56, .responder_resources = 3, .initiator_depth = 2, .retry_count = 6, .rnr_retry_count = 5};
    CHECK(!rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){16}, 1));
    give_qp(client);
    CHECK(attributes_of(client).qp_state == IBV_QPS_INIT);
    CHECK(!rdma_connect(client, &wish));

    struct rdma_cm_event event = next(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
    struct rdma_cm_id *server = event.id;
    CHECK(event.listen_id == listener && server->context == data && server->channel == servers && server->pd);
    CHECK(carries(event, 56, 56) && event.param.conn.qp_num == client->qp->qp_num);
    CHECK(event.param.conn.responder_resources == 2 && event.param.conn.initiator_depth == 3);
    CHECK(event.param.conn.retry_count == 6 && event.param.conn.rnr_retry_count == 5);
    CHECK(is_at(rdma_get_peer_addr(server), client_host, rdma_get_src_port(client)));
    CHECK(is_at(rdma_get_local_addr(server), server_host, rdma_get_dst_port(client)));
    CHECK(!rdma_destroy_id(listener));
    give_qp(server);
    wish = (struct rdma_conn_param){data, 100, .responder_resources = 2, .initiator_depth = 1, .rnr_retry_count = 4};
    CHECK(!rdma_accept(server, &wish));

    event = next(clients, RDMA_CM_EVENT_ESTABLISHED);
    CHECK(carries(event, 100, 196) && event.param.conn.responder_resources == 1 &&
          event.param.conn.initiator_depth == 2);
    next(servers, RDMA_CM_EVENT_ESTABLISHED);
    FAILS(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
    struct ibv_qp_attr active = attributes_of(client), passive = attributes_of(server);
    CHECK(active.qp_state == IBV_QPS_RTS && passive.qp_state == IBV_QPS_RTS && active.timeout == 16);
    CHECK(active.sq_psn == passive.rq_psn && active.rq_psn == passive.sq_psn && active.path_mtu == passive.path_mtu);
    CHECK(active.max_rd_atomic == 2 && passive.max_rd_atomic == 1 && passive.max_dest_rd_atomic == 2);
    CHECK(active.rnr_retry == 4 && passive.rnr_retry == 5 && passive.retry_cnt == 6 && passive.min_rnr_timer == 0);

    /* The peer's queue pair goes on until its own program disconnects. */
    CHECK(!rdma_disconnect(server) && attributes_of(server).qp_state == IBV_QPS_ERR);
    next(clients, RDMA_CM_EVENT_DISCONNECTED);
    CHECK(attributes_of(client).qp_state == IBV_QPS_RTS && !rdma_disconnect(client) && !rdma_disconnect(client));
    next(servers, RDMA_CM_EVENT_DISCONNECTED);
    CHECK(next(servers, RDMA_CM_EVENT_TIMEWAIT_EXIT).id == server);
    rdma_destroy_ep(client);
    rdma_destroy_ep(server);
}

static void check_refusals(void)
{
    struct rdma_cm_id *listener = new_listener(RDMA_PS_TCP), *client = new_client(listener);
    give_qp(client);
    FAILS(rdma_connect(client, &(struct rdma_conn_param){.responder_resources = 254}), EINVAL);
    FAILS(rdma_connect(client, &(struct rdma_conn_param){.private_data = data, .private_data_len = 57}), EINVAL);
    rdma_destroy_ep(client);

    give_qp(client = new_client(listener));
    CHECK(!rdma_connect(client, NULL));
    struct rdma_cm_id *server = next(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    CHECK(!rdma_reject(server, data, 9) && !rdma_destroy_id(server));
    struct rdma_cm_event event = next(clients, RDMA_CM_EVENT_REJECTED);
    CHECK(event.status == 28 && carries(event, 9, 148) && attributes_of(client).qp_state == IBV_QPS_ERR);
    rdma_destroy_ep(client);

    /* A request that nobody took goes with its listener, and moves with it before that. */
    struct rdma_event_channel *other = rdma_create_event_channel();
    give_qp(client = new_client(listener));
    CHECK(!rdma_connect(client, NULL));
    await(servers);
    CHECK(!rdma_migrate_id(listener, other) && poll(&(struct pollfd){servers->fd, POLLIN, 0}, 1, 0) == 0);
    await(other);
    struct rdma_cm_id *late = new_client(listener);
    CHECK(!rdma_destroy_id(listener) && next(clients, RDMA_CM_EVENT_REJECTED).status == 28);
    rdma_destroy_event_channel(other);
    give_qp(late);
    CHECK(!rdma_connect(late, NULL) && next(clients, RDMA_CM_EVENT_REJECTED).status == 8);
    rdma_destroy_ep(client);
    rdma_destroy_ep(late);
}

/* As UCX does: the queue pairs are the program's own, and here there are none. */
static void check_bare_ids(void)
{
    struct rdma_cm_id *listener = new_listener(RDMA_PS_TCP), *client = new_client(listener);
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR};
    int mask;
    CHECK(!rdma_connect(client, &(struct rdma_conn_param){.qp_num = 0x7001}));
    struct rdma_cm_id *server = next(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    CHECK(!rdma_init_qp_attr(server, &attributes, &mask) && attributes.dest_qp_num == 0x7001 &&
          attributes.ah_attr.is_global);
    CHECK(mask == (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    uint32_t expected_psn = attributes.rq_psn;
    CHECK(!rdma_accept(server, &(struct rdma_conn_param){.qp_num = 0x7002}));
    CHECK(next(clients, RDMA_CM_EVENT_CONNECT_RESPONSE).param.conn.qp_num == 0x7002);
    attributes.qp_state = IBV_QPS_RTS;
    CHECK(!rdma_init_qp_attr(client, &attributes, &mask) && attributes.sq_psn == expected_psn);
    CHECK(!rdma_notify(server, IBV_EVENT_COMM_EST) && next(servers, RDMA_CM_EVENT_ESTABLISHED).id == server);
    CHECK(!rdma_establish(client) && !rdma_destroy_id(client));
    CHECK(next(servers, RDMA_CM_EVENT_DISCONNECTED).id == server && !rdma_destroy_id(server) &&
          !rdma_destroy_id(listener));
}

static void check_datagrams(void)
{
    struct rdma_cm_id *listener = new_listener(RDMA_PS_UDP);
    for (int accepts = 0; accepts < 2; accepts++) {
        struct rdma_cm_id *client = new_client(listener);
        give_qp(client);
        CHECK(attributes_of(client).qp_state == IBV_QPS_RTS && attributes_of(client).qkey == RDMA_UDP_QKEY);
        CHECK(!rdma_connect(client, &(struct rdma_conn_param){.private_data = data, .private_data_len = 180}));
        struct rdma_cm_event event = next(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
        struct rdma_cm_id *server = event.id;
        CHECK(carries(event, 180, 180) && server->qp_type == IBV_QPT_UD);
        give_qp(server);
        CHECK(accepts ? !rdma_accept(server, &(struct rdma_conn_param){.private_data = data, .private_data_len = 7})
                      : !rdma_reject(server, data, 7));
        event = next(clients, accepts ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_UNREACHABLE);
        CHECK(carries(event, 7, 136) && event.status == (accepts ? 0 : 2));
        CHECK(!accepts || (event.param.ud.qp_num == server->qp->qp_num && event.param.ud.qkey == RDMA_UDP_QKEY));
        rdma_destroy_ep(client);
        rdma_destroy_ep(server);
    }
    FAILS(rdma_leave_multicast(listener, address_of("239.1.2.3", 0)), EADDRNOTAVAIL);
    CHECK(!rdma_destroy_id(listener));
}

static void *echo(void *listener)
{
    struct rdma_cm_id *id;
    struct ibv_wc done;
    static char word[8];
    CHECK(!rdma_get_request(listener, &id) && id->qp && id->event->param.conn.private_data_len == 56);
    struct ibv_mr *region = rdma_reg_msgs(id, word, sizeof word);
    CHECK(region && !rdma_post_recv(id, NULL, word, sizeof word, region) && !rdma_accept(id, NULL));
    CHECK(rdma_get_recv_comp(id, &done) == 1 && !done.status && !rdma_disconnect(id) && !rdma_dereg_mr(region));
    rdma_destroy_ep(id);
    return word;
}

/* IDs without a channel, whose calls wait. */
static void check_endpoints(void)
{
    struct rdma_addrinfo hints = {.ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP}, *names;
    struct ibv_qp_init_attr wish = qp_wish(IBV_QPT_RC);
    struct rdma_cm_id *listener, *id;
    struct rdma_cm_event *event;
    pthread_t server;
    void *word;
    CHECK(rdma_getaddrinfo("no such name", "1", &(struct rdma_addrinfo){.ai_flags = RAI_NUMERICHOST}, &names) ==
          EAI_NONAME);
    CHECK(!rdma_getaddrinfo(server_host, "7999", &hints, &names) && !names->ai_dst_addr &&
          names->ai_qp_type == IBV_QPT_RC);
    CHECK(!rdma_create_ep(&listener, names, NULL, &wish) && !rdma_listen(listener, 0));
    CHECK(!pthread_create(&server, NULL, echo, listener));
    rdma_freeaddrinfo(names);

    hints = (struct rdma_addrinfo){.ai_port_space = RDMA_PS_TCP,
                                   .ai_src_addr = address_of(client_host, 0),
                                   .ai_src_len = strchr(client_host, ':') ? sizeof(struct sockaddr_in6)
                                                                          : sizeof(struct sockaddr_in)};
    CHECK(!rdma_getaddrinfo(server_host, "7999", &hints, &names) && is_at(names->ai_src_addr, client_host, 0));
    CHECK(!rdma_create_ep(&id, names, NULL, &wish) && !rdma_connect(id, NULL) &&
          id->event->event == RDMA_CM_EVENT_ESTABLISHED);
    CHECK(!rdma_post_send(id, NULL, "hello", 6, NULL, IBV_SEND_INLINE));
    CHECK(!rdma_get_cm_event(id->channel, &event) && event->event == RDMA_CM_EVENT_DISCONNECTED &&
          !rdma_ack_cm_event(event));
    rdma_destroy_ep(id);
    CHECK(!pthread_join(server, &word) && strcmp(word, "hello") == 0);
    rdma_destroy_ep(listener);

    wish = qp_wish(IBV_QPT_RC);
    CHECK(!rdma_create_ep(&id, names, NULL, &wish));
    FAILS(rdma_connect(id, NULL), ECONNREFUSED);
    rdma_destroy_ep(id);
    rdma_freeaddrinfo(names);
}

/* A child makes IDs of its own. One that is killed leaves its peer refused, or disconnected. */
static void check_children(void)
{
    struct rdma_cm_id *listener = new_listener(RDMA_PS_TCP);
    for (uint32_t connects = 0; connects < 2; connects++) {
        pid_t child = fork();
        if (child == 0) {
            clients = rdma_create_event_channel();
            struct rdma_cm_id *client = new_id(clients, RDMA_PS_TCP);
            CHECK(!rdma_resolve_addr(client, address_of(client_host, 0), rdma_get_local_addr(listener), 5000));
            next(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
            CHECK(!rdma_resolve_route(client, 5000));
            next(clients, RDMA_CM_EVENT_ROUTE_RESOLVED);
            CHECK(!rdma_connect(client, &(struct rdma_conn_param){.qp_num = 0x7003 + connects}));
            next(clients, RDMA_CM_EVENT_CONNECT_RESPONSE);
            CHECK(!connects || !rdma_establish(client));
            pause();
        }
        struct rdma_cm_id *server = next(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
        CHECK(!rdma_accept(server, &(struct rdma_conn_param){.qp_num = 0x7005 + connects}));
        CHECK(!connects || next(servers, RDMA_CM_EVENT_ESTABLISHED).id == server);
        CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
        CHECK(next(servers, connects ? RDMA_CM_EVENT_DISCONNECTED : RDMA_CM_EVENT_REJECTED).id == server &&
              !rdma_destroy_id(server));
    }
    CHECK(!rdma_destroy_id(listener));
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    client_host = argv[1], server_host = argv[2];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(1 + i % 100);
    CHECK((clients = rdma_create_event_channel()) && (servers = rdma_create_event_channel()));
    check_binding();
    check_connection();
    check_refusals();
    check_bare_ids();
    check_datagrams();
    check_endpoints();
    check_children();
    rdma_destroy_event_channel(clients);
    rdma_destroy_event_channel(servers);
    return 0;
}
