/* The calls of libibverbs that only translate: names, which programs print and people search for, and rates. */
#include "device.h"

#define NAME_IN(names, index) \
    ((size_t)(index) < sizeof(names) / sizeof *(names) && (names)[index] ? (names)[index] : "unknown")

const char *state_name(enum ibv_qp_state state)
{
    static const char *const names[] = {"Reset", "Init", "RTR", "RTS", "SQD", "SQE", "Error"};
    return NAME_IN(names, state);
}

EXPORTED const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    static const char *const names[] = {[IBV_WC_SUCCESS] = "success",
                                        [IBV_WC_LOC_LEN_ERR] = "local length error",
                                        [IBV_WC_LOC_QP_OP_ERR] = "local QP operation error",
                                        [IBV_WC_LOC_PROT_ERR] = "local protection error",
                                        [IBV_WC_WR_FLUSH_ERR] = "Work Request Flushed Error",
                                        [IBV_WC_MW_BIND_ERR] = "memory management operation error",
                                        [IBV_WC_BAD_RESP_ERR] = "bad response error",
                                        [IBV_WC_LOC_ACCESS_ERR] = "local access error",
                                        [IBV_WC_REM_INV_REQ_ERR] = "remote invalid request error",
                                        [IBV_WC_REM_ACCESS_ERR] = "remote access error",
                                        [IBV_WC_REM_OP_ERR] = "remote operation error",
                                        [IBV_WC_RETRY_EXC_ERR] = "transport retry counter exceeded",
                                        [IBV_WC_RNR_RETRY_EXC_ERR] = "RNR retry counter exceeded",
                                        [IBV_WC_REM_ABORT_ERR] = "aborted error",
                                        [IBV_WC_FATAL_ERR] = "fatal error",
                                        [IBV_WC_RESP_TIMEOUT_ERR] = "response timeout error",
                                        [IBV_WC_GENERAL_ERR] = "general error"};
    return NAME_IN(names, status);
}

EXPORTED const char *ibv_event_type_str(enum ibv_event_type event)
{
    static const char *const names[] = {[IBV_EVENT_CQ_ERR] = "CQ error",
                                        [IBV_EVENT_QP_FATAL] = "local work queue catastrophic error",
                                        [IBV_EVENT_QP_REQ_ERR] = "invalid request local work queue error",
                                        [IBV_EVENT_QP_ACCESS_ERR] = "local access violation work queue error",
                                        [IBV_EVENT_COMM_EST] = "communication established",
                                        [IBV_EVENT_SQ_DRAINED] = "send queue drained",
                                        [IBV_EVENT_PORT_ACTIVE] = "port active",
                                        [IBV_EVENT_PORT_ERR] = "port error",
                                        [IBV_EVENT_SRQ_LIMIT_REACHED] = "SRQ limit reached",
                                        [IBV_EVENT_QP_LAST_WQE_REACHED] = "last WQE reached"};
    return NAME_IN(names, event);
}

EXPORTED const char *ibv_port_state_str(enum ibv_port_state port_state)
{
    static const char *const names[] = {"no state change (NOP)", "down", "init", "armed", "active", "active defer"};
    return NAME_IN(names, port_state);
}

EXPORTED const char *ibv_node_type_str(enum ibv_node_type node_type)
{
    static const char *const names[] = {NULL, "InfiniBand channel adapter", "InfiniBand switch", "InfiniBand router",
                                        "iWARP NIC"};
    return NAME_IN(names, node_type);
}

/* By enum ibv_rate: the signalling rate, and the nominal one in units of 2.5 Gb/s where verbs gives it. */
static const struct {
    int mbps, multiple;
} rates[] = {{-1, -1},      {-1, -1},      {2500, 1},     {10000, 4},    {30000, 12},  {5000, 2},   {20000, 8},
             {40000, 16},   {60000, 24},   {80000, 32},   {120000, 48},  {14062, -1},  {56250, -1}, {112500, -1},
             {168750, -1},  {25781, -1},   {103125, -1},  {206250, -1},  {309375, -1}, {28125, 11}, {53125, 20},
             {425000, 160}, {637500, 240}, {850000, 320}, {1275000, 480}};
enum {
    RATES = sizeof rates / sizeof *rates
};

EXPORTED int ibv_rate_to_mbps(enum ibv_rate rate) { return (unsigned)rate < RATES ? rates[rate].mbps : -1; }

EXPORTED int ibv_rate_to_mult(enum ibv_rate rate) { return (unsigned)rate < RATES ? rates[rate].multiple : -1; }

EXPORTED enum ibv_rate mbps_to_ibv_rate(int mbps)
{
    for (unsigned rate = 0; rate < RATES; rate++)
        if (rates[rate].mbps == mbps)
            return (enum ibv_rate)rate;
    return IBV_RATE_MAX;
}

EXPORTED enum ibv_rate mult_to_ibv_rate(int mult)
{
    for (unsigned rate = 0; rate < RATES; rate++)
        if (rates[rate].multiple == mult)
            return (enum ibv_rate)rate;
    return IBV_RATE_MAX;
}
