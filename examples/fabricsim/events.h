/* The event queue.
 *
 * Nearly all events lie one of a few fixed delays ahead: the time of a full packet or of an ACK, with or without that
 * of the cable. Events of one delay are made in the order in which they fall due, so each such delay has a plain FIFO,
 * a track. That takes constant time at any size of fabric, and shows what to prefetch. The rest go into a heap. */
#ifndef FABRICSIM_EVENTS_H
#define FABRICSIM_EVENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NEVER_PS UINT64_MAX

enum {
    EVENTS_MAX_TRACKS = 24,
    NO_TRACK = 0 /* the heap */
};

enum event_kind {
    EVENT_ARRIVAL,    /* packet, at port */
    EVENT_PORT_FREE,  /* port */
    EVENT_CREDIT,     /* port; number is the limit */
    EVENT_PFC_REPEAT, /* port */
    EVENT_FLOW_START, /* in these three, number is the flow */
    EVENT_FLOW_PACE,
    EVENT_FLOW_TIMER,
    EVENT_NEXT_START,
    EVENT_JOB_START, /* in these two, number is the job */
    EVENT_JOB_TIMER,
    EVENT_TASK_DONE,      /* number is the task of a workload */
    EVENT_STREAM_ARRIVAL, /* in flow mode: of the last byte of flow `number`, and then of its ACK */
    EVENT_LINK_FAILS,     /* number is the failure */
    EVENT_REROUTE,
    EVENT_DEADLOCK_CHECK
};

struct event {
    uint64_t time_ps;
    struct port *port;
    struct packet *packet;
    uint32_t number;
    uint8_t kind, lane;
};

struct track {
    struct event *ring;
    size_t first, end, mask;
    uint64_t delay_ps;
};

struct events {
    uint64_t now_ps;
    uint64_t due_ps[EVENTS_MAX_TRACKS]; /* of the first event of each track, and at NO_TRACK of the heap */
    struct track tracks[EVENTS_MAX_TRACKS];
    unsigned track_count, last_track;
    struct event *heap;
    size_t heap_count;
};

/* A delay, and its track if it has one. */
struct delay {
    uint64_t ps;
    unsigned track;
};

void events_init(struct events *events);
void events_free(struct events *events);
size_t events_count(const struct events *events);

/* Of the next event, or NEVER_PS. */
uint64_t events_soonest_ps(const struct events *events);

/* Gives the delay a track, while there are any left. */
struct delay events_delay(struct events *events, uint64_t delay_ps);

/* A time in the past counts as now. */
void events_at(struct events *events, uint64_t time_ps, struct event event);

void events_grow_track(struct track *track);
struct event events_pop_heap(struct events *events);

static inline void events_after(struct events *events, struct delay delay, struct event event)
{
    const uint64_t time_ps = events->now_ps + delay.ps;
    if (delay.track == NO_TRACK) {
        events_at(events, time_ps, event);
        return;
    }
    struct track *track = &events->tracks[delay.track];
    if (track->end - track->first > track->mask)
        events_grow_track(track);
    if (track->end == track->first)
        events->due_ps[delay.track] = time_ps;
    /* Field by field: a copy of the whole would wait for the stores that have just built it. */
    track->ring[track->end++ & track->mask] =
        (struct event){time_ps, event.port, event.packet, event.number, event.kind, event.lane};
    __builtin_prefetch(&track->ring[(track->end + 8) & track->mask], 1);
}

static inline size_t track_length(const struct track *track) { return track->end - track->first; }

static inline const struct event *track_peek(const struct track *track, size_t ahead)
{
    return &track->ring[(track->first + ahead) & track->mask];
}

/* Moves the clock to the next event. False: there is none up to until_ps. */
static inline bool events_next(struct events *events, uint64_t until_ps, struct event *event)
{
    unsigned soonest = NO_TRACK;
    uint64_t due_ps = events->due_ps[NO_TRACK];
    for (unsigned i = 1; i < events->track_count; i++) {
        soonest = events->due_ps[i] < due_ps ? i : soonest;
        due_ps = events->due_ps[i] < due_ps ? events->due_ps[i] : due_ps;
    }
    if (due_ps > until_ps)
        return false;
    events->now_ps = due_ps;
    events->last_track = soonest;
    if (soonest == NO_TRACK) {
        *event = events_pop_heap(events);
        return true;
    }
    struct track *track = &events->tracks[soonest];
    *event = track->ring[track->first++ & track->mask];
    events->due_ps[soonest] = track->first == track->end ? NEVER_PS : track->ring[track->first & track->mask].time_ps;
    return true;
}

#endif
