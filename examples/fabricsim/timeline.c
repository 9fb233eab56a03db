#include "timeline.h"

#include <string.h>

#include "memory.h"

struct rank_time {
    uint64_t since_ps;
    int computing, communicating;
    uint32_t row; /* from 1; 0 for none */
};

void timeline_init(struct timeline *timeline, uint32_t ranks)
{
    timeline->ranks = memory_alloc(ranks, sizeof *timeline->ranks, "its timeline");
    timeline->rank_count = ranks;
    timeline->row_count = ranks < TIMELINE_RANKS ? ranks : TIMELINE_RANKS;
    timeline->span_ps = 1;
    for (uint32_t row = 0; row < timeline->row_count; row++) {
        timeline->row_ranks[row] = (uint32_t)((uint64_t)row * ranks / timeline->row_count);
        timeline->ranks[timeline->row_ranks[row]].row = row + 1;
    }
}

static void double_spans(struct timeline *timeline)
{
    timeline->span_ps *= 2;
    for (uint32_t row = 0; row < timeline->row_count; row++) {
        uint64_t(*spans)[ACTIVITIES] = timeline->rows[row];
        for (size_t i = 0; i < TIMELINE_SPANS / 2; i++)
            for (int activity = 0; activity < ACTIVITIES; activity++)
                spans[i][activity] = spans[2 * i][activity] + spans[2 * i + 1][activity];
        memset(spans + TIMELINE_SPANS / 2, 0, sizeof timeline->rows[row] / 2);
    }
}

static void account(struct timeline *timeline, struct rank_time *rank, uint64_t now_ps)
{
    const enum activity activity =
        rank->computing ? (rank->communicating ? OVERLAPPED : COMPUTING) : (rank->communicating ? EXPOSED : WAITING);
    timeline->total_ps[activity] += (double)(now_ps - rank->since_ps);
    while (rank->row && now_ps > timeline->span_ps * TIMELINE_SPANS)
        double_spans(timeline);
    for (uint64_t from_ps = rank->since_ps, to_ps; rank->row && from_ps < now_ps; from_ps = to_ps) {
        const uint64_t span = from_ps / timeline->span_ps, end_ps = (span + 1) * timeline->span_ps;
        to_ps = end_ps < now_ps ? end_ps : now_ps;
        timeline->rows[rank->row - 1][span][activity] += to_ps - from_ps;
    }
    rank->since_ps = now_ps;
}

void timeline_change(struct timeline *timeline, uint64_t now_ps, struct group group, int computing, int communicating)
{
    for (uint32_t i = 0; i < group.ranks; i++) {
        struct rank_time *rank = &timeline->ranks[group.first + i * group.stride];
        account(timeline, rank, now_ps);
        rank->computing += computing;
        rank->communicating += communicating;
    }
}

void timeline_finish(struct timeline *timeline, uint64_t end_ps)
{
    timeline_change(timeline, end_ps, (struct group){0, 1, timeline->rank_count}, 0, 0);
    memory_free(timeline->ranks);
    timeline->ranks = NULL;
}
