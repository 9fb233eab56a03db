/* Tagged messages of any size over the queue pairs, by rendezvous, as in MPI:
 *
 *     sender                                   receiver
 *       | -- SEND: offer (tag, bytes) ----------> |  waits for a matching receive, and registers its buffer
 *       | <- SEND: grant (address, R_Key) ------- |
 *       | -- RDMA WRITE, the last with immediate -> |  deregisters it
 *
 * So nothing is copied on the way, and a peer can write only to a buffer that is waiting for it. Messages of one tag
 * between two ranks match in order. The ranks must have the same byte order. */
#ifndef EXAMPLES_TORCH_MESSAGES_H
#define EXAMPLES_TORCH_MESSAGES_H

#include "port.h"

#define ANY_RANK UINT32_MAX

enum transfer_state {
    OFFER_DUE, /* a send goes through these four */
    OFFERED,
    WRITING,
    WRITTEN,
    UNMATCHED, /* a receive through these three */
    GRANT_DUE,
    GRANTED,
    HEARD, /* an offer for which there is no receive yet */
    DONE
};

struct transfer {
    struct transfer *next;
    enum transfer_state state;
    uint32_t rank, id, peer_id;
    int64_t tag;
    uint8_t *data;
    uint64_t bytes, written_bytes;
    uint64_t remote_address;
    uint32_t rkey;
};

struct note {
    enum {
        NOTE_OFFER,
        NOTE_GRANT,
        NOTE_PING,
        NOTE_GOODBYE
    } kind;
    uint32_t sender_id, receiver_id, rkey;
    int64_t tag;
    uint64_t bytes, address;
};

struct mailbox {
    struct note notes[PORT_DEPTH]; /* one for each receive that is posted */
    unsigned open_sends;
    bool has_left, was_told_goodbye;
};

struct messages {
    struct port *port;
    struct mailbox *mailboxes;      /* by rank */
    struct transfer *first, **last; /* all that are not done, the oldest first */
    uint32_t next_id;
    uint64_t finished; /* transfers so far */
    uint64_t ping_ns;  /* 0 while nothing waits */
    bool is_leaving;
};

/* A failure of any transfer is that of the whole port, whose `error` says why. */
bool messages_open(struct messages *messages, struct port *port);
void messages_close(struct messages *messages);

/* The caller sets `state` to OFFER_DUE or UNMATCHED, and `rank`, `tag`, `data` and `bytes`. The transfer stays in place
 * until it is DONE or the messages are closed. */
void messages_start(struct messages *messages, struct transfer *transfer);

/* Takes completions and posts work. Returns when to call again, if no packet comes first. */
uint64_t messages_advance(struct messages *messages, uint64_t now_ns);

/* Once `is_leaving` is set: whether every peer has acknowledged our goodbye, or has left. */
bool messages_may_leave(const struct messages *messages);

#endif
