#include "sharing.h"

#include <math.h>

#include "memory.h"

#define NOWHERE UINT32_MAX
#define TIE (1 + 1e-9) /* links so nearly equal fill in one round */
#define LONGEST_PS 8e18

static const char what[] = "its streams";

struct use {
    uint32_t link, place; /* among the link's users */
    double part;
};

struct user {
    uint32_t stream, use;
};

struct stream {
    double bits, bps; /* those left at since_ps */
    uint64_t since_ps, owner;
    struct use *uses;
    uint32_t use_count;
    uint32_t heap_place; /* of a free one: the next such */
    bool is_rising;
};

struct link {
    double bps;
    double spare_bps, demand; /* while rates rise: what is left, and the parts of the streams that still rise */
    struct user *users;
    uint32_t user_count, rising_count;
    bool is_touched;
};

struct due {
    uint64_t time_ps;
    uint32_t stream;
};

struct sharing {
    struct link *links;
    struct stream *streams;
    struct due *heap;
    uint32_t *touched, *full; /* links */
    uint32_t link_count, stream_count, heap_count, touched_count, first_free;
};

struct sharing *sharing_make(uint32_t links)
{
    struct sharing *sharing = memory_alloc(1, sizeof *sharing, what);
    *sharing = (struct sharing){.links = memory_alloc(links, sizeof *sharing->links, what),
                                .touched = memory_alloc(links, sizeof *sharing->touched, what),
                                .full = memory_alloc(links, sizeof *sharing->full, what),
                                .link_count = links,
                                .first_free = NOWHERE};
    return sharing;
}

void sharing_free(struct sharing *sharing)
{
    for (uint32_t i = 0; i < sharing->link_count; i++)
        memory_free(sharing->links[i].users);
    for (uint32_t i = 0; i < sharing->stream_count; i++)
        memory_free(sharing->streams[i].uses);
    memory_free(sharing->links);
    memory_free(sharing->streams);
    memory_free(sharing->heap);
    memory_free(sharing->touched);
    memory_free(sharing->full);
    memory_free(sharing);
}

void sharing_set_rate(struct sharing *sharing, uint32_t link, double bps) { sharing->links[link].bps = bps; }

static void put(struct sharing *sharing, uint32_t place, struct due due)
{
    sharing->heap[place] = due;
    sharing->streams[due.stream].heap_place = place;
}

static void sift(struct sharing *sharing, uint32_t place, struct due due)
{
    const struct due *heap = sharing->heap;
    for (; place > 0 && heap[(place - 1) / 2].time_ps > due.time_ps; place = (place - 1) / 2)
        put(sharing, place, heap[(place - 1) / 2]);
    for (uint32_t child; (child = 2 * place + 1) < sharing->heap_count; place = child) {
        child += child + 1 < sharing->heap_count && heap[child + 1].time_ps < heap[child].time_ps;
        if (heap[child].time_ps >= due.time_ps)
            break;
        put(sharing, place, heap[child]);
    }
    put(sharing, place, due);
}

static void touch(struct sharing *sharing, uint32_t link)
{
    if (!sharing->links[link].is_touched)
        sharing->touched[sharing->touched_count++] = link;
    sharing->links[link].is_touched = true;
}

uint32_t sharing_open(struct sharing *sharing, double bits, uint64_t owner)
{
    if (sharing->first_free == NOWHERE) {
        sharing->first_free = sharing->stream_count++;
        sharing->streams = memory_reserve(sharing->streams, sharing->stream_count, sizeof *sharing->streams, what);
        sharing->heap = memory_reserve(sharing->heap, sharing->stream_count, sizeof *sharing->heap, what);
        sharing->streams[sharing->first_free] = (struct stream){.heap_place = NOWHERE};
    }
    const uint32_t index = sharing->first_free;
    struct stream *stream = &sharing->streams[index];
    sharing->first_free = stream->heap_place;
    *stream = (struct stream){.bits = bits, .owner = owner, .uses = stream->uses};
    put(sharing, sharing->heap_count++, (struct due){UINT64_MAX, index});
    return index;
}

void sharing_use(struct sharing *sharing, uint32_t index, uint32_t link_index, double part)
{
    struct stream *stream = &sharing->streams[index];
    struct link *link = &sharing->links[link_index];
    stream->uses = memory_reserve(stream->uses, stream->use_count + 1, sizeof *stream->uses, what);
    link->users = memory_reserve(link->users, link->user_count + 1, sizeof *link->users, what);
    stream->uses[stream->use_count] = (struct use){link_index, link->user_count, part};
    link->users[link->user_count++] = (struct user){index, stream->use_count++};
    touch(sharing, link_index);
}

bool sharing_take_drained(struct sharing *sharing, uint64_t now_ps, uint64_t *owner)
{
    if (!sharing->heap_count || sharing->heap->time_ps > now_ps)
        return false;
    const uint32_t index = sharing->heap->stream;
    if (--sharing->heap_count)
        sift(sharing, 0, sharing->heap[sharing->heap_count]);
    struct stream *stream = &sharing->streams[index];
    for (const struct use *use = stream->uses; use < stream->uses + stream->use_count; use++) {
        struct link *link = &sharing->links[use->link];
        const struct user moved = link->users[use->place] = link->users[--link->user_count];
        sharing->streams[moved.stream].uses[moved.use].place = use->place;
        if (link->user_count)
            touch(sharing, use->link);
    }
    *owner = stream->owner;
    stream->heap_place = sharing->first_free;
    sharing->first_free = index;
    return true;
}

/* The touched links grow to all that share a stream with one. */
static void gather(struct sharing *sharing)
{
    for (uint32_t i = 0; i < sharing->touched_count; i++) {
        struct link *link = &sharing->links[sharing->touched[i]];
        link->spare_bps = link->bps;
        link->demand = 0;
        link->rising_count = link->user_count;
        for (uint32_t j = 0; j < link->user_count; j++) {
            struct stream *stream = &sharing->streams[link->users[j].stream];
            link->demand += stream->uses[link->users[j].use].part;
            for (uint32_t k = 0; !stream->is_rising && k < stream->use_count; k++)
                touch(sharing, stream->uses[k].link);
            stream->is_rising = true;
        }
    }
}

static void fix_rate(struct sharing *sharing, uint32_t index, double bps, uint64_t now_ps)
{
    struct stream *stream = &sharing->streams[index];
    stream->is_rising = false;
    for (const struct use *use = stream->uses; use < stream->uses + stream->use_count; use++) {
        struct link *link = &sharing->links[use->link];
        link->spare_bps -= bps * use->part;
        link->demand -= use->part;
        link->rising_count--;
    }
    if (bps <= stream->bps * TIE && stream->bps <= bps * TIE)
        return;
    stream->bits = fmax(stream->bits - stream->bps * (double)(now_ps - stream->since_ps) / 1e12, 0);
    stream->since_ps = now_ps;
    stream->bps = bps;
    sift(sharing, stream->heap_place,
         (struct due){now_ps + (uint64_t)fmin(round(1e12 * stream->bits / bps), LONGEST_PS), index});
}

/* Drops the links on which nothing rises any more, and gives the rate at which the next of the others is full. */
static double next_level(struct sharing *sharing)
{
    double level_bps = INFINITY;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < sharing->touched_count; i++) {
        struct link *link = &sharing->links[sharing->touched[i]];
        link->is_touched = link->rising_count > 0;
        if (!link->is_touched)
            continue;
        sharing->touched[kept++] = sharing->touched[i];
        if (link->spare_bps < level_bps * link->demand)
            level_bps = link->spare_bps / link->demand;
    }
    sharing->touched_count = kept;
    return level_bps;
}

uint64_t sharing_settle(struct sharing *sharing, uint64_t now_ps)
{
    gather(sharing);
    for (double level_bps = next_level(sharing); sharing->touched_count; level_bps = next_level(sharing)) {
        uint32_t full_count = 0;
        for (uint32_t i = 0; i < sharing->touched_count; i++) {
            const struct link *link = &sharing->links[sharing->touched[i]];
            if (link->spare_bps <= level_bps * link->demand * TIE)
                sharing->full[full_count++] = sharing->touched[i];
        }
        for (uint32_t i = 0; i < full_count; i++) {
            const struct link *link = &sharing->links[sharing->full[i]];
            for (uint32_t j = 0; link->rising_count; j++)
                if (sharing->streams[link->users[j].stream].is_rising)
                    fix_rate(sharing, link->users[j].stream, level_bps, now_ps);
        }
    }
    return sharing->heap_count ? sharing->heap->time_ps : UINT64_MAX;
}
