#include "messages.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    PING_PERIOD_NS = 250000000,
    PIECE_BYTES = 1 << 26 /* of one WRITE */
};
#define NO_TRANSFER UINT64_MAX /* as a work_id */

_Static_assert(sizeof(struct note) <= TWILL_QP_INLINE_BYTES(PORT_MAX_SGES), "notes are sent inline");

/* -- Work for the queue pairs -- */

static bool await_note(struct messages *messages, uint32_t rank, uint64_t slot)
{
    struct port *port = messages->port;
    const struct twill_qp_sge to = {(uintptr_t)&messages->mailboxes[rank].notes[slot], sizeof(struct note), port->lkey};
    return twill_qp_post_receive(&port->peers[rank].qp, &(struct twill_qp_receive_request){slot, &to, 1}) ==
           TWILL_QP_OK;
}

/* False: the send queue is full. */
static bool post(struct messages *messages, uint32_t rank, const struct twill_qp_send_request *request)
{
    const bool posted = twill_qp_post_send(&messages->port->peers[rank].qp, request) == TWILL_QP_OK;
    messages->mailboxes[rank].open_sends += posted;
    return posted;
}

static bool post_note(struct messages *messages, uint32_t rank, struct note note)
{
    const struct twill_qp_sge from = {(uintptr_t)&note, sizeof note, 0};
    return post(
        messages, rank,
        &(struct twill_qp_send_request){
            .work_id = NO_TRANSFER, .opcode = TWILL_QP_SEND, .flags = TWILL_QP_INLINE, .sges = &from, .sge_count = 1});
}

static bool post_piece(struct messages *messages, struct transfer *send)
{
    const uint64_t left_bytes = send->bytes - send->written_bytes;
    const bool is_last = left_bytes <= PIECE_BYTES;
    const struct twill_qp_sge from = {(uintptr_t)send->data + send->written_bytes,
                                      is_last ? (uint32_t)left_bytes : PIECE_BYTES, messages->port->lkey};
    const struct twill_qp_send_request write = {.work_id = is_last ? send->id : NO_TRANSFER,
                                                .opcode = is_last ? TWILL_QP_WRITE_IMMEDIATE : TWILL_QP_WRITE,
                                                .sges = &from,
                                                .sge_count = 1,
                                                .rkey = send->rkey,
                                                .remote_address = send->remote_address + send->written_bytes,
                                                .immediate = send->peer_id};
    if (!post(messages, send->rank, &write))
        return false;
    send->written_bytes += from.bytes;
    send->state = is_last ? WRITTEN : WRITING;
    return true;
}

static void post_next_step(struct messages *messages, struct transfer *transfer)
{
    const struct note offer = {
        .kind = NOTE_OFFER, .sender_id = transfer->id, .tag = transfer->tag, .bytes = transfer->bytes};
    const struct note grant = {.kind = NOTE_GRANT,
                               .sender_id = transfer->peer_id,
                               .receiver_id = transfer->id,
                               .rkey = transfer->rkey,
                               .address = (uintptr_t)transfer->data};
    if (transfer->state == OFFER_DUE && post_note(messages, transfer->rank, offer))
        transfer->state = OFFERED;
    if (transfer->state == GRANT_DUE && post_note(messages, transfer->rank, grant))
        transfer->state = GRANTED;
    while (transfer->state == WRITING && post_piece(messages, transfer))
        continue;
}

/* -- The list of transfers -- */

static void append(struct messages *messages, struct transfer *transfer)
{
    transfer->next = NULL;
    *messages->last = transfer;
    messages->last = &transfer->next;
}

/* Takes a transfer out of the list. */
static void finish(struct messages *messages, struct transfer **link)
{
    struct transfer *transfer = *link;
    *link = transfer->next;
    messages->finished++;
    if (!*link)
        messages->last = link;
    if (transfer->state == HEARD)
        free(transfer);
    else
        transfer->state = DONE;
}

/* The link to the transfer that a peer has named. NULL, and the port fails, if there is none. */
static struct transfer **find(struct messages *messages, enum transfer_state state, uint32_t rank, uint32_t id)
{
    for (struct transfer **link = &messages->first; *link; link = &(*link)->next)
        if ((*link)->state == state && (*link)->rank == rank && (*link)->id == id)
            return link;
    port_fail(messages->port, "rank %u spoke of a message that does not exist", rank);
    return NULL;
}

static bool fits(const struct transfer *receive, const struct transfer *offer)
{
    return receive->state == UNMATCHED && offer->state == HEARD && receive->tag == offer->tag &&
           (receive->rank == offer->rank || receive->rank == ANY_RANK);
}

static void match(struct messages *messages, struct transfer *receive, const struct transfer *offer)
{
    struct port *port = messages->port;
    const uint32_t rights = TWILL_MR_LOCAL_WRITE | TWILL_MR_REMOTE_WRITE;
    struct twill_mr_keys keys = {0};
    if (offer->bytes != receive->bytes)
        port_fail(port, "rank %u sent %" PRIu64 " bytes where %" PRIu64 " were expected", offer->rank, offer->bytes,
                  receive->bytes);
    else if (twill_mr_register(&port->regions, &keys,
                               twill_mr_region_of(receive->data, (size_t)receive->bytes, 0, rights)))
        port_fail(port, "more than %d messages are arriving at once", PORT_MAX_REGIONS - 1);
    else
        receive->state = GRANT_DUE;
    receive->rank = offer->rank;
    receive->peer_id = offer->peer_id;
    receive->rkey = keys.rkey;
}

void messages_start(struct messages *messages, struct transfer *transfer)
{
    struct transfer **offer = &messages->first;
    while (*offer && !fits(transfer, *offer))
        offer = &(*offer)->next;
    if (*offer) {
        match(messages, transfer, *offer);
        finish(messages, offer);
    }
    transfer->id = messages->next_id++;
    append(messages, transfer);
}

/* -- Completions -- */

static void on_offer(struct messages *messages, uint32_t rank, const struct note *note)
{
    const struct transfer offer = {
        .state = HEARD, .rank = rank, .peer_id = note->sender_id, .tag = note->tag, .bytes = note->bytes};
    struct transfer *receive = messages->first, *kept = NULL;
    while (receive && !fits(receive, &offer))
        receive = receive->next;
    if (receive) {
        match(messages, receive, &offer);
    } else if ((kept = malloc(sizeof *kept)) != NULL) {
        *kept = offer;
        append(messages, kept);
    } else {
        port_fail(messages->port, "out of memory");
    }
}

static void on_grant(struct messages *messages, uint32_t rank, const struct note *note)
{
    struct transfer **link = find(messages, OFFERED, rank, note->sender_id);
    if (!link)
        return;
    (*link)->state = WRITING;
    (*link)->peer_id = note->receiver_id;
    (*link)->remote_address = note->address;
    (*link)->rkey = note->rkey;
}

/* From now on its queue pair touches no buffer, but still sends the ACKs that are due. */
static void see_off(struct messages *messages, uint32_t rank)
{
    messages->mailboxes[rank].has_left = true;
    twill_qp_modify(&messages->port->peers[rank].qp, TWILL_QP_STATE_ERROR, NULL);
}

/* A rank says goodbye only when all its receives are done. So what we have written has arrived, even if its ACK was
 * lost. */
static void on_goodbye(struct messages *messages, uint32_t rank)
{
    see_off(messages, rank);
    for (struct transfer **link = &messages->first; *link;) {
        if ((*link)->rank == rank && (*link)->state == WRITTEN)
            finish(messages, link);
        else
            link = &(*link)->next;
    }
}

static void on_completion(struct messages *messages, uint32_t rank, const struct twill_qp_completion *done)
{
    struct mailbox *mailbox = &messages->mailboxes[rank];
    struct transfer **link = NULL;
    if (done->status != TWILL_QP_SUCCESS) {
        const enum twill_qp_status cause = twill_qp_failure(&messages->port->peers[rank].qp);
        port_fail(messages->port, "the queue pair to rank %u failed: %s", rank, twill_qp_status_text(cause));
    } else if (done->opcode == TWILL_QP_DONE_RECEIVE) {
        const struct note note = mailbox->notes[done->work_id];
        await_note(messages, rank, done->work_id);
        if (note.kind == NOTE_OFFER)
            on_offer(messages, rank, &note);
        else if (note.kind == NOTE_GRANT)
            on_grant(messages, rank, &note);
        else if (note.kind == NOTE_GOODBYE)
            on_goodbye(messages, rank);
    } else if (done->opcode == TWILL_QP_DONE_RECEIVE_WRITE) {
        await_note(messages, rank, done->work_id);
        if ((link = find(messages, GRANTED, rank, done->immediate)) != NULL)
            twill_mr_deregister(&messages->port->regions, (*link)->rkey);
    } else {
        mailbox->open_sends--;
        link = done->work_id == NO_TRANSFER ? NULL : find(messages, WRITTEN, rank, (uint32_t)done->work_id);
    }
    if (link)
        finish(messages, link);
}

/* -- The whole -- */

bool messages_open(struct messages *messages, struct port *port)
{
    *messages = (struct messages){.port = port, .last = &messages->first};
    messages->mailboxes = calloc(port->ranks, sizeof *messages->mailboxes);
    if (!messages->mailboxes)
        return port_fail(port, "out of memory");
    messages->mailboxes[port->rank].has_left = true; /* so that every loop passes it by */
    for (uint32_t rank = 0; rank < port->ranks; rank++)
        for (uint64_t slot = 0; slot < PORT_DEPTH && rank != port->rank; slot++)
            if (!await_note(messages, rank, slot))
                return port_fail(port, "cannot post a receive");
    return true;
}

void messages_close(struct messages *messages)
{
    for (struct transfer *transfer = messages->first, *next; transfer; transfer = next) {
        next = transfer->next;
        if (transfer->state == HEARD)
            free(transfer);
    }
    free(messages->mailboxes);
    *messages = (struct messages){0};
}

/* A ping draws an error from the host of a process that has died, where waiting alone would never end. */
static void watch_peers(struct messages *messages, const struct transfer *transfer, bool pings)
{
    const bool is_any = transfer->rank == ANY_RANK;
    const uint32_t end = is_any ? messages->port->ranks : transfer->rank + 1;
    bool has_peer = false;
    for (uint32_t rank = is_any ? 0 : transfer->rank; rank < end; rank++) {
        const struct mailbox *mailbox = &messages->mailboxes[rank];
        has_peer |= !mailbox->has_left;
        if (pings && !mailbox->has_left && mailbox->open_sends == 0)
            post_note(messages, rank, (struct note){.kind = NOTE_PING});
    }
    if (!has_peer && is_any)
        port_fail(messages->port, "all other ranks have gone");
    else if (!has_peer)
        port_fail(messages->port, "rank %u has gone", transfer->rank);
}

uint64_t messages_advance(struct messages *messages, uint64_t now_ns)
{
    struct port *port = messages->port;
    for (uint32_t rank = 0; rank < port->ranks; rank++) {
        struct mailbox *mailbox = &messages->mailboxes[rank];
        for (struct twill_qp_completion done; !mailbox->has_left && twill_qp_cq_poll(&port->peers[rank].cq, &done, 1);)
            on_completion(messages, rank, &done);
        if (!mailbox->has_left && port->peers[rank].is_unreachable)
            see_off(messages, rank);
    }

    bool is_waiting = false;
    const bool pings = messages->ping_ns != 0 && now_ns >= messages->ping_ns;
    for (struct transfer *transfer = messages->first; transfer; transfer = transfer->next) {
        if (transfer->state == HEARD)
            continue;
        is_waiting = true;
        watch_peers(messages, transfer, pings);
        post_next_step(messages, transfer);
    }
    if (!is_waiting || pings || messages->ping_ns == 0)
        messages->ping_ns = is_waiting ? now_ns + PING_PERIOD_NS : 0;

    for (uint32_t rank = 0; rank < port->ranks && messages->is_leaving && !is_waiting; rank++) {
        struct mailbox *mailbox = &messages->mailboxes[rank];
        if (!mailbox->has_left && !mailbox->was_told_goodbye)
            mailbox->was_told_goodbye = post_note(messages, rank, (struct note){.kind = NOTE_GOODBYE});
    }
    return is_waiting ? messages->ping_ns : TWILL_NEVER_NS;
}

bool messages_may_leave(const struct messages *messages)
{
    for (uint32_t rank = 0; rank < messages->port->ranks; rank++) {
        const struct mailbox *mailbox = &messages->mailboxes[rank];
        if (!mailbox->has_left && (!mailbox->was_told_goodbye || mailbox->open_sends != 0))
            return false;
    }
    return messages->is_leaving;
}
