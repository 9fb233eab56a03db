/* --explain: says in words what an adapter says with one number. Both ends of a connection know a part. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "address.h"
#include "port.h"

enum {
    LINE_BYTES = 1024,
    MAX_DROPS_TOLD = 20
};

struct line {
    char text[LINE_BYTES];
    size_t length;
};

__attribute__((format(printf, 2, 0))) static void append_list(struct line *line, const char *format, va_list arguments)
{
    int added = vsnprintf(line->text + line->length, sizeof line->text - line->length, format, arguments);
    line->length = earlier(line->length + (size_t)(added > 0 ? added : 0), sizeof line->text - 1);
}

__attribute__((format(printf, 2, 3))) static void append(struct line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_list(line, format, arguments);
    va_end(arguments);
}

/* In one write, and past the program's own buffers and locks. */
__attribute__((format(printf, 3, 0))) static int say(bool wanted, int error, const char *format, va_list arguments)
{
    int errno_before = errno;
    if (wanted) {
        struct line line = {.length = 0};
        append(&line, "twill0[%d]: ", getpid());
        append_list(&line, format, arguments);
        line.text[line.length++] = '\n';
        while (write(STDERR_FILENO, line.text, line.length) < 0 && errno == EINTR)
            continue;
    }
    errno = error ? error : errno_before;
    return error;
}

int complain(int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(true, error, format, arguments);
    va_end(arguments);
    return error;
}

int explain(int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(port.settings.explain, error, format, arguments);
    va_end(arguments);
    return error;
}

static void append_rights(struct line *line, uint32_t rights)
{
    static const char *const names[] = {"local write",  "remote write", "remote read",   "remote atomic",
                                        "invalidation", NULL,           "window binding"};
    const char *separator = "";
    for (unsigned bit = 0; bit < sizeof names / sizeof *names; bit++) {
        if (rights >> bit & 1 && names[bit]) {
            append(line, "%s%s", separator, names[bit]);
            separator = ", ";
        }
    }
    if (!*separator)
        append(line, "local read");
}

static void append_key_fault(struct line *line, const struct twill_qp_fault *fault)
{
    struct twill_mr_region region;
    bool known = twill_mr_query(&port.regions, &region, fault->key) == TWILL_MR_OK;
    if (known && fault->key_error == TWILL_MR_ERR_BOUNDS) {
        append(line, "key %#x covers %" PRIu64 " bytes at %#" PRIx64 ", and ", fault->key, region.bytes,
               region.address);
        if (fault->address < region.address)
            append(line, "the access starts %" PRIu64 " before them", region.address - fault->address);
        else
            append(line, "the access ends %" PRIu64 " beyond them",
                   fault->address - region.address + fault->bytes - region.bytes);
    } else if (known && fault->key_error == TWILL_MR_ERR_ACCESS) {
        append(line, "key %#x grants ", fault->key);
        append_rights(line, region.access);
        append(line, "; this needs ");
        append_rights(line, fault->access);
    } else if (fault->key_error == TWILL_MR_ERR_KEY) {
        append(line, "key %#x is not registered, or not any more", fault->key);
    } else {
        append(line, "key %#x: %s", fault->key, twill_mr_strerror(fault->key_error));
    }
}

static const char *packet_name(uint8_t opcode)
{
    uint32_t traits = twill_packet_opcode_traits(opcode);
    return traits & TWILL_PACKET_IS_SEND     ? "SEND"
           : traits & TWILL_PACKET_IS_WRITE  ? "WRITE"
           : traits & TWILL_PACKET_IS_READ   ? "READ"
           : traits & TWILL_PACKET_IS_ATOMIC ? "atomic"
                                             : "packet";
}

static void append_refusal(struct line *line, const struct twill_qp *qp, const struct twill_qp_fault *fault)
{
    append(line, "refused the peer's %s", packet_name(fault->opcode));
    if (fault->address)
        append(line, " of %" PRIu64 " bytes at %#" PRIx64, fault->bytes, fault->address);
    append(line, ": ");
    if (fault->key_error) {
        append_key_fault(line, fault);
    } else if (fault->verdict == TWILL_QP_PACKET_TOO_LONG) {
        append(line, "it has %" PRIu64 " bytes or more, and receive %#" PRIx64 " holds %u", fault->bytes,
               fault->work_id, fault->limit_bytes);
    } else if (fault->access & ~twill_qp_current_attributes(qp).access) {
        append(line, "the queue pair's qp_access_flags lack ");
        append_rights(line, fault->access);
    } else if (twill_packet_opcode_traits(fault->opcode) & TWILL_PACKET_IS_ATOMIC && fault->address % 8) {
        append(line, "the address is no multiple of 8");
    } else {
        append(line, "%s", twill_qp_verdict_text(fault->verdict));
    }
}

static void append_own_fault(struct line *line, const struct pair *pair, const struct twill_qp_fault *fault)
{
    static const char *const names[] = {
        "WRITE", "WRITE", "SEND", "SEND", "READ", "compare-and-swap", "fetch-and-add", "local invalidation",
        "bind",  "SEND"};
    struct twill_qp_attributes set = twill_qp_current_attributes(&pair->nic.qp);
    if (pair->peer_died) {
        append(line, "failed: the process of its peer, queue pair %#x, has died", set.dest_qp);
        return;
    }
    append(line, "failed at request %#" PRIx64 ", a %s of %" PRIu64 " bytes, with \"%s\": ", fault->work_id,
           fault->opcode < sizeof names / sizeof *names ? names[fault->opcode] : "request", fault->bytes,
           ibv_wc_status_str((enum ibv_wc_status)fault->status));
    if (fault->key_error)
        append_key_fault(line, fault);
    else if (fault->status == TWILL_QP_RETRIES_EXCEEDED)
        append(line,
               "queue pair %#x at %s did not answer PSN %u in %d tries of %.2f ms; it may be gone, not yet in RTR, or "
               "set to another PSN or address",
               set.dest_qp, gid_show(set.route.destination_gid).text, fault->psn, set.retry_count + 1,
               4.096e-3 * (double)(UINT64_C(1) << set.timeout));
    else if (fault->status == TWILL_QP_RNR_RETRIES_EXCEEDED)
        append(line, "queue pair %#x had no receive posted, and rnr_retry is %d", set.dest_qp, set.rnr_retry_count);
    else if (fault->status == TWILL_QP_REMOTE_ACCESS_ERROR)
        append(line, "queue pair %#x does not allow that at %#" PRIx64 " with key %#x; its process can say why",
               set.dest_qp, fault->address, fault->key);
    else if (fault->status == TWILL_QP_REMOTE_INVALID_REQUEST || fault->status == TWILL_QP_REMOTE_OPERATION_ERROR)
        append(line, "queue pair %#x refused it; its process can say why", set.dest_qp);
    else if (fault->status == TWILL_QP_LOCAL_LENGTH_ERROR && fault->limit_bytes)
        append(line, "the limit is %u bytes", fault->limit_bytes);
    else
        append(line, "%s", twill_qp_status_text(fault->status));
}

void explain_failure(const struct pair *pair)
{
    if (!port.settings.explain || pair->touched_hole)
        return;
    struct twill_qp_fault fault = twill_qp_last_fault(&pair->nic.qp);
    struct line line = {.length = 0};
    if (fault.verdict)
        append_refusal(&line, &pair->nic.qp, &fault);
    else
        append_own_fault(&line, pair, &fault);
    explain(0, "queue pair %#x %s. What else is posted is flushed.", pair->number, line.text);
}

/* Packets that are dropped in silence, where that is likely to be the program's mistake and not the network's. */
static bool describe_drop(struct line *line, const struct twill_nic_arrival *arrival, const struct twill_packet *packet)
{
    const struct twill_packet_transport *transport = &packet->transport;
    if (arrival->verdict == TWILL_NIC_PACKET_UNKNOWN_QP && packet->traits & TWILL_PACKET_IS_REQUEST)
        append(line, "there is no such queue pair");
    if (arrival->verdict != TWILL_NIC_PACKET_REFUSED || !arrival->pair || !(packet->traits & TWILL_PACKET_IS_REQUEST))
        return line->length > 0;

    const struct twill_qp *qp = &arrival->pair->qp;
    struct twill_qp_attributes set = twill_qp_current_attributes(qp);
    struct twill_qp_fault fault = twill_qp_last_fault(qp);
    bool reliable = (transport->opcode & TWILL_PACKET_SERVICE_MASK) == TWILL_PACKET_RC;
    bool first = qp->counters.received[arrival->reason] == 1;
    switch (arrival->reason) {
    case TWILL_QP_PACKET_WRONG_STATE:
        if (first && !twill_qp_failure(qp))
            append(line, "it is in %s", state_name((enum ibv_qp_state)twill_qp_current_state(qp)));
        break;
    case TWILL_QP_PACKET_WRONG_QP: append(line, "it is of another type"); break;
    case TWILL_QP_PACKET_WRONG_QKEY:
        append(line, "the Q_Key is %#x, and its own %#x", transport->qkey, set.qkey);
        break;
    case TWILL_QP_PACKET_WRONG_ADDRESS:
        append(line, "it went from %s to %s, and the connection from %s to %s", gid_show(packet->route.source_gid).text,
               gid_show(packet->route.destination_gid).text, gid_show(set.route.destination_gid).text,
               gid_show(set.route.source_gid).text);
        break;
    case TWILL_QP_PACKET_NO_RECEIVE:
        if (!reliable)
            append(line, "no receive is posted");
        break;
    case TWILL_QP_PACKET_DUPLICATE:
    case TWILL_QP_PACKET_OUT_OF_SEQUENCE:
        if (first && qp->counters.received[TWILL_QP_PACKET_ACCEPTED] == 0)
            append(line, "its PSN is %u, and rq_psn %u", transport->psn, set.receive_psn);
        break;
    default:
        if (!twill_qp_failure(qp) && fault.verdict == arrival->reason)
            append_refusal(line, qp, &fault);
    }
    return line->length > 0;
}

void explain_arrival(const struct twill_nic_arrival *arrival, const struct twill_packet *packet)
{
    static unsigned told;
    struct line line = {.length = 0};
    if (told < MAX_DROPS_TOLD && describe_drop(&line, arrival, packet))
        explain(0, "dropped a %s for queue pair %#x: %s%s", packet_name(packet->transport.opcode),
                packet->transport.dest_qp, line.text, ++told == MAX_DROPS_TOLD ? ". Further drops go untold." : "");
}
