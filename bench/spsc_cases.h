/* Enters one-to-one queues for the cases MODULE/BYTES/KIND. */
#ifndef BENCH_SPSC_CASES_H
#define BENCH_SPSC_CASES_H

#include <stdio.h>

#include "peers/spsc.h"

/* A virtual machine's cores move, and each run has other addresses, so cases on two cores take many short rounds. */
static inline void spsc_add_entry(struct bench_entry entry)
{
    entry.seconds = 0.002;
    entry.rounds = 41;
    bench_add(entry);
}

static inline void spsc_add(const char *module, size_t element_bytes, const char *kind, struct bench_entry entry)
{
    char name[64];
    snprintf(name, sizeof name, "%s/%zu/%s", module, element_bytes, kind);
    entry.name = name;
    spsc_add_entry(entry);
}

static inline void spsc_add_gap(const char *module, size_t element_bytes, const struct spsc_contender *queue,
                                size_t gap_ns, bool aside)
{
    char kind[32];
    snprintf(kind, sizeof kind, "every%zuns", gap_ns);
    spsc_add(module, element_bytes, kind,
             (struct bench_entry){.peer = queue->name, .run = queue->paced, .argument = gap_ns, .aside = aside});
}

static inline void spsc_add_paced(const char *module, size_t element_bytes, const struct spsc_contender *queue,
                                  bool aside)
{
    spsc_add_gap(module, element_bytes, queue, 40, aside);
    spsc_add_gap(module, element_bytes, queue, 1000, aside);
}

#endif
