/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/route_base.h 0.2: the errors that the parts of route.h share, and how they divide the caller's memory.
 *
 * Every init of these parts checks before it writes: a failed one leaves the struct as it was, so a fresh one must not
 * be used.
 *
 *     assert(strstr(twill_route_strerror(TWILL_ROUTE_ERR_SIZE), "too small"));
 *
 * Needs: topo.h. Threads: any. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_FABRIC_ROUTE_BASE_H
#define TWILL_FABRIC_ROUTE_BASE_H 200

#include "topo.h"
#if TWILL_FABRIC_TOPO_H + 0 != 200 || (defined(TWILL_FABRIC_ROUTE_H) && TWILL_FABRIC_ROUTE_H + 0 != 200)
#error "twill: route_base.h 0.2 is mixed with a file of another release"
#endif

enum twill_route_error {
    TWILL_ROUTE_OK = 0,
    TWILL_ROUTE_ERR_CONFIG = 1,
    TWILL_ROUTE_ERR_SIZE = 2,
    TWILL_ROUTE_ERR_ALIGNMENT = 3,
    TWILL_ROUTE_ERR_MEMBER = 4,
    TWILL_ROUTE_ERR_UNREACHABLE = 5
};

TWILL_API const char *twill_route_strerror(enum twill_route_error error);

/* ---- Implementation ---- */

/* One function lays out each object: with no base it only measures, so size and init cannot disagree. */
struct twill_route_arena_ {
    unsigned char *base;
    uint64_t bytes;
};

TWILL_PRIVATE void *twill_route_take_(struct twill_route_arena_ *arena, uint64_t count, size_t element_bytes)
{
    void *taken = arena->base ? arena->base + (size_t)arena->bytes : NULL;
    arena->bytes += (count * element_bytes + 7) & ~(uint64_t)7;
    return taken;
}

TWILL_PRIVATE size_t twill_route_measured_(const struct twill_route_arena_ *arena)
{
    return (size_t)arena->bytes == arena->bytes ? (size_t)arena->bytes : 0;
}

TWILL_PRIVATE enum twill_route_error twill_route_fits_(const void *memory, size_t memory_bytes, size_t needed_bytes)
{
    if (needed_bytes == 0)
        return TWILL_ROUTE_ERR_CONFIG;
    if (!memory || memory_bytes < needed_bytes)
        return TWILL_ROUTE_ERR_SIZE;
    return (uintptr_t)memory % 8 == 0 ? TWILL_ROUTE_OK : TWILL_ROUTE_ERR_ALIGNMENT;
}

TWILL_PRIVATE bool twill_route_is_switch_(const struct twill_topo *topo, uint32_t node)
{
    return node - topo->hosts < topo->switches;
}

TWILL_API const char *twill_route_strerror(enum twill_route_error error)
{
    switch (error) {
    case TWILL_ROUTE_OK: return "no error";
    case TWILL_ROUTE_ERR_CONFIG:
        return "unknown engine, lanes not within 1 to 16, or a fabric too large for the address space";
    case TWILL_ROUTE_ERR_SIZE: return "the memory is too small";
    case TWILL_ROUTE_ERR_ALIGNMENT: return "the memory is not aligned to 8 bytes";
    case TWILL_ROUTE_ERR_MEMBER: return "a group has no members, or one that is not a host";
    case TWILL_ROUTE_ERR_UNREACHABLE: return "no switch reaches all members of the group";
    }
    return "unknown error";
}

#endif
