/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/mr.h 0.2: memory regions (MR) and windows (MW), their keys and their rights.
 *
 * A region is a range of addresses that work requests may name. Local requests name it by its L_Key, a peer by its
 * R_Key. The table turns a key, an address and a length into a checked place. It never touches that place, which may
 * therefore be device or GPU memory.
 *
 *     static uint64_t memory[TWILL_MR_BYTES(4) / 8];
 *     static char buffer[100];
 *     struct twill_mr_table table;
 *     struct twill_mr_keys keys;
 *     uint32_t pd = 7, rights = TWILL_MR_REMOTE_READ;
 *     struct twill_mr_region region = twill_mr_region_of(buffer, sizeof buffer, pd, rights);
 *     if (twill_mr_init(&table, memory, sizeof memory, (struct twill_mr_config){.capacity = 4}) ||
 *         twill_mr_register(&table, &keys, region))
 *         return 1;
 *
 *     uint64_t place;
 *     enum twill_mr_error inside = twill_mr_check(&table, &place, keys.rkey, pd, rights, region.address + 90, 10);
 *     enum twill_mr_error beyond = twill_mr_check(&table, &place, keys.rkey, pd, rights, region.address + 91, 10);
 *     assert(inside == TWILL_MR_OK && beyond == TWILL_MR_ERR_BOUNDS);
 *
 * Some bits of a key pick a slot, and the rest count that slot's uses:
 *
 *   twill_mr_init          | uses               | slot |
 *   twill_mr_init_tagged   | uses | slot | tag, 8 bits |   as in verbs, where ibv_inc_rkey() steps the tag
 *
 * Slots are reused in turn, so a stale key fails until its slot has been registered 2^32 / capacity - 1 more times
 * (2^24 / capacity - 1, and 255 at least, with tags). Such keys can be guessed: against a hostile peer, give each
 * region a random `key`.
 *
 * Needs: nothing. Threads: calls that take a const table may run together; the others need it alone.
 * Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_MR_H
#define TWILL_RDMA_MR_H 200
#define TWILL_MR_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

#define TWILL_MR_MAX_CAPACITY 0x1000000u

/* twill_mr_size() as a constant expression, for static memory. It checks nothing. A multiple of 8. */
#define TWILL_MR_BYTES(capacity) ((size_t)(capacity) * sizeof(struct twill_mr_slot_))

/* Rights, to be ORed. The first four and TWILL_MR_ZERO_BASED have the values of verbs. Every region may be read
 * locally. */
enum twill_mr_access {
    TWILL_MR_LOCAL_WRITE = 1,
    TWILL_MR_REMOTE_WRITE = 2, /* needs TWILL_MR_LOCAL_WRITE too */
    TWILL_MR_REMOTE_READ = 4,
    TWILL_MR_REMOTE_ATOMIC = 8,       /* needs TWILL_MR_LOCAL_WRITE too */
    TWILL_MR_REMOTE_INVALIDATE = 0x10 /* a peer's SEND with invalidate may end the key */
};

/* Two more. They stand outside the enum so that a `switch` which names every member stays complete. */
#define TWILL_MR_ZERO_BASED 0x20 /* of a type 2 window: requests give offsets into it */
#define TWILL_MR_BIND 0x40       /* of a region: windows may be bound to it; IBV_ACCESS_MW_BIND */

enum twill_mr_error {
    TWILL_MR_OK = 0,
    TWILL_MR_ERR_CONFIG = 1,
    TWILL_MR_ERR_SIZE = 2,
    TWILL_MR_ERR_ALIGNMENT = 3,
    TWILL_MR_ERR_FULL = 4,
    TWILL_MR_ERR_KEY_TAKEN = 5,
    TWILL_MR_ERR_KEY = 6,
    TWILL_MR_ERR_INVALIDATED = 7,
    TWILL_MR_ERR_DOMAIN = 8,
    TWILL_MR_ERR_ACCESS = 9,
    TWILL_MR_ERR_BOUNDS = 10
};

struct twill_mr_config {
    uint32_t capacity; /* regions and windows: a power of two up to TWILL_MR_MAX_CAPACITY */
};

struct twill_mr_region {
    uint64_t address; /* the first byte as requests name it (the IOVA); 0 makes addresses plain offsets */
    uint64_t place;   /* where that byte really is: a pointer, a bus address or a device's address */
    uint64_t bytes;
    uint32_t pd;     /* protection domain: any number; only users of the same domain get in */
    uint32_t access; /* enum twill_mr_access */
    uint32_t key;    /* 0 lets the table choose */
};

/* As on most adapters the two have one value, but `rkey` is 0, which is never valid, if there is no remote right. */
struct twill_mr_keys {
    uint32_t lkey, rkey;
};

/* A window is a second R_Key to a part of a region, with rights of its own, that is cheap to give and to take back. It
 * stays bound when a queue pair goes, and serves the next one of that number and domain: take it back first. */
enum twill_mr_window_type {
    TWILL_MR_WINDOW_1 = 1, /* serves its whole domain; may be bound again at any time, and to 0 bytes to unbind it */
    TWILL_MR_WINDOW_2 = 2  /* serves the queue pair that bound it (type 2B); is invalidated before it is bound again */
};

struct twill_mr_binding {
    uint64_t address, bytes; /* within the region, as its requests name them */
    uint32_t key;            /* the window's, with any new tag */
    uint32_t lkey;           /* of the region */
    uint32_t access;         /* TWILL_MR_REMOTE_WRITE, _READ and _ATOMIC, and TWILL_MR_ZERO_BASED */
};

struct twill_mr_slot_ {
    struct twill_mr_region region; /* a free slot keeps its last key */
    uint32_t state, window_type;
    __extension__ union {
        uint32_t older;      /* in the ring of free slots */
        uint32_t windows;    /* that are bound to a region */
        uint32_t region_key; /* of a bound window */
    };
    __extension__ union {
        uint32_t newer;
        uint32_t qp_number; /* that bound a window */
    };
};

/* All fields are private. */
struct twill_mr_table {
    struct twill_mr_slot_ *slots_;
    uint32_t mask_, tag_bits_, free_count_, oldest_free_;
};

/* Bytes of memory for a table, or 0 if the config is bad. */
TWILL_API size_t twill_mr_size(struct twill_mr_config config);

/* Makes an empty table in `memory`, which is aligned as a uint64_t and outlives it. After a failure the table
 * is full and knows no key. O(capacity). */
TWILL_API enum twill_mr_error twill_mr_init(struct twill_mr_table *table, void *memory, size_t memory_bytes,
                                            struct twill_mr_config config);

/* The same, for keys whose low byte is a tag. Only such a table has windows. */
TWILL_API enum twill_mr_error twill_mr_init_tagged(struct twill_mr_table *table, void *memory, size_t memory_bytes,
                                                   struct twill_mr_config config);

/* A region of ordinary memory that requests name by its pointers, as with ibv_reg_mr. */
TWILL_API struct twill_mr_region twill_mr_region_of(const void *buffer, size_t bytes, uint32_t pd, uint32_t access);

/* Adds a region; regions may overlap. Fails with ERR_BOUNDS if it runs past 2^64, ERR_ACCESS if the rights are unknown
 * or lack a local write that they need, ERR_FULL, or ERR_KEY_TAKEN if the slot of a chosen key is in use. O(1). */
TWILL_API enum twill_mr_error twill_mr_register(struct twill_mr_table *table, struct twill_mr_keys *keys,
                                                struct twill_mr_region region);

/* Removes a region, invalidated or not, or a window, whatever its tag, and frees the slot. ERR_KEY_TAKEN: a window is
 * still bound to the region. O(1). */
TWILL_API enum twill_mr_error twill_mr_deregister(struct twill_mr_table *table, uint32_t key);

/* Makes every later check of `key` fail. The slot stays taken until its owner deregisters it. `access` is
 * TWILL_MR_REMOTE_INVALIDATE on behalf of a peer and 0 for the owner. ERR_KEY_TAKEN as above. O(1). */
TWILL_API enum twill_mr_error twill_mr_invalidate(struct twill_mr_table *table, uint32_t key, uint32_t pd,
                                                  uint32_t access);

/* Copies out the region, or the bound window, of a valid key. O(1). */
TWILL_API enum twill_mr_error twill_mr_query(const struct twill_mr_table *table, struct twill_mr_region *region,
                                             uint32_t key);

/* Checks that `key` is valid in domain `pd`, grants all of `access` (0 for a local read) and covers `bytes` bytes from
 * `address`. Only then it sets `*place` to where they start. Any argument may come from the wire. A window's key
 * gets ERR_ACCESS, since it is no L_Key. O(1). */
TWILL_API enum twill_mr_error twill_mr_check(const struct twill_mr_table *table, uint64_t *place, uint32_t key,
                                             uint32_t pd, uint32_t access, uint64_t address, uint64_t bytes);

/* -- Windows. qp.h binds and checks them for you. All O(1). -- */

/* Adds a window that is not bound, as ibv_alloc_mw does. ERR_CONFIG: no such type, or a table without tags. */
TWILL_API enum twill_mr_error twill_mr_add_window(struct twill_mr_table *table, uint32_t *key, uint32_t pd,
                                                  enum twill_mr_window_type type);

/* Binds a window on behalf of a queue pair of domain `pd`. Besides the errors of checking the region: ERR_KEY for no
 * such window, ERR_KEY_TAKEN for type 2 if it is bound, ERR_BOUNDS for type 2 with 0 bytes, and ERR_ACCESS if the
 * region lacks TWILL_MR_BIND, or the local write that the window's rights need. */
TWILL_API enum twill_mr_error twill_mr_bind(struct twill_mr_table *table, const struct twill_mr_binding *binding,
                                            uint32_t pd, uint32_t qp_number);

/* twill_mr_check() of an R_Key, and twill_mr_invalidate(), for a request that came by way of a queue pair. These know
 * windows too. One of type 2 answers another queue pair with ERR_DOMAIN; one of type 1 cannot be invalidated. */
TWILL_API enum twill_mr_error twill_mr_check_via(const struct twill_mr_table *table, uint64_t *place, uint32_t key,
                                                 uint32_t pd, uint32_t qp_number, uint32_t access, uint64_t address,
                                                 uint64_t bytes);
TWILL_API enum twill_mr_error twill_mr_invalidate_via(struct twill_mr_table *table, uint32_t key, uint32_t pd,
                                                      uint32_t qp_number, uint32_t access);

TWILL_API const char *twill_mr_strerror(enum twill_mr_error error);

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

enum {
    TWILL_MR_FREE_ = 0,
    TWILL_MR_VALID_ = 1,
    TWILL_MR_INVALID_ = 2 /* or a window that is not bound */
};
enum {
    TWILL_MR_PEER_WRITES_ = TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_ATOMIC,
    TWILL_MR_PEER_ACCESSES_ = TWILL_MR_PEER_WRITES_ | TWILL_MR_REMOTE_READ,
    TWILL_MR_REMOTE_RIGHTS_ = TWILL_MR_PEER_ACCESSES_ | TWILL_MR_REMOTE_INVALIDATE,
    TWILL_MR_REGION_RIGHTS_ = TWILL_MR_REMOTE_RIGHTS_ | TWILL_MR_LOCAL_WRITE | TWILL_MR_BIND
};

/* -- Slots -- */

TWILL_API size_t twill_mr_size(struct twill_mr_config config)
{
    if (config.capacity > TWILL_MR_MAX_CAPACITY || (config.capacity & (config.capacity - 1)) != 0)
        return 0;
    size_t bytes = TWILL_MR_BYTES(config.capacity);
    return bytes / sizeof(struct twill_mr_slot_) == config.capacity ? bytes : 0; /* a size_t may have 16 bits */
}

TWILL_PRIVATE uint32_t twill_mr_index_(const struct twill_mr_table *table, uint32_t key)
{
    return key >> table->tag_bits_ & table->mask_;
}

TWILL_PRIVATE struct twill_mr_slot_ *twill_mr_slot_of_(const struct twill_mr_table *table, uint32_t key)
{
    return &table->slots_[twill_mr_index_(table, key)];
}

TWILL_PRIVATE void twill_mr_free_slot_(struct twill_mr_table *table, uint32_t index)
{
    struct twill_mr_slot_ *slot = &table->slots_[index];
    slot->state = TWILL_MR_FREE_;
    slot->window_type = 0;
    if (table->free_count_++ == 0) {
        table->oldest_free_ = slot->older = slot->newer = index;
        return;
    }
    slot->newer = table->oldest_free_;
    slot->older = table->slots_[slot->newer].older;
    table->slots_[slot->newer].older = table->slots_[slot->older].newer = index;
}

TWILL_PRIVATE void twill_mr_take_slot_(struct twill_mr_table *table, uint32_t index)
{
    struct twill_mr_slot_ *slot = &table->slots_[index];
    slot->state = TWILL_MR_VALID_;
    table->slots_[slot->older].newer = slot->newer;
    table->slots_[slot->newer].older = slot->older;
    if (table->oldest_free_ == index)
        table->oldest_free_ = slot->newer;
    table->free_count_--;
    slot->windows = 0;
}

/* Steps the count of uses and, since a full-sized table leaves that no bits, the tag too. No key is 0. */
TWILL_PRIVATE uint32_t twill_mr_next_key_(const struct twill_mr_table *table, uint32_t key)
{
    uint32_t tag_mask = ((uint32_t)1 << table->tag_bits_) - 1;
    do
        key = ((key & ~tag_mask) + ((table->mask_ + 1) << table->tag_bits_)) | ((key + 1) & tag_mask);
    while (key == 0);
    return key;
}

TWILL_PRIVATE enum twill_mr_error twill_mr_lay_out_(struct twill_mr_table *table, void *memory, size_t memory_bytes,
                                                    struct twill_mr_config config, uint32_t tag_bits)
{
    static const struct twill_mr_slot_ never_used = {{0, 0, 0, 0, 0, 0}, TWILL_MR_FREE_, 0, {0}, {0}};
    table->slots_ = (struct twill_mr_slot_ *)(uintptr_t)&never_used;
    table->mask_ = table->free_count_ = table->oldest_free_ = 0;
    table->tag_bits_ = tag_bits;

    size_t bytes = twill_mr_size(config);
    if (bytes == 0)
        return TWILL_MR_ERR_CONFIG;
    if (!memory || memory_bytes < bytes)
        return TWILL_MR_ERR_SIZE;
    if ((uintptr_t)memory % __alignof__(struct twill_mr_slot_) != 0)
        return TWILL_MR_ERR_ALIGNMENT;

    __builtin_memset(memory, 0, bytes);
    table->slots_ = (struct twill_mr_slot_ *)memory;
    table->mask_ = config.capacity - 1;
    for (uint32_t index = 0; index < config.capacity; index++) {
        table->slots_[index].region.key = index << tag_bits;
        twill_mr_free_slot_(table, index);
    }
    return TWILL_MR_OK;
}

TWILL_API enum twill_mr_error twill_mr_init(struct twill_mr_table *table, void *memory, size_t memory_bytes,
                                            struct twill_mr_config config)
{
    return twill_mr_lay_out_(table, memory, memory_bytes, config, 0);
}

TWILL_API enum twill_mr_error twill_mr_init_tagged(struct twill_mr_table *table, void *memory, size_t memory_bytes,
                                                   struct twill_mr_config config)
{
    return twill_mr_lay_out_(table, memory, memory_bytes, config, 8);
}

/* -- Regions -- */

TWILL_API struct twill_mr_region twill_mr_region_of(const void *buffer, size_t bytes, uint32_t pd, uint32_t access)
{
    struct twill_mr_region region = {(uintptr_t)buffer, (uintptr_t)buffer, bytes, pd, access, 0};
    return region;
}

TWILL_API enum twill_mr_error twill_mr_register(struct twill_mr_table *table, struct twill_mr_keys *keys,
                                                struct twill_mr_region region)
{
    if (region.access & ~(uint32_t)TWILL_MR_REGION_RIGHTS_ ||
        (region.access & TWILL_MR_PEER_WRITES_ && !(region.access & TWILL_MR_LOCAL_WRITE)))
        return TWILL_MR_ERR_ACCESS;
    if (region.bytes != 0 && (region.bytes - 1 > ~region.address || region.bytes - 1 > ~region.place))
        return TWILL_MR_ERR_BOUNDS;
    if (table->free_count_ == 0)
        return TWILL_MR_ERR_FULL;

    uint32_t index = region.key ? twill_mr_index_(table, region.key) : table->oldest_free_;
    struct twill_mr_slot_ *slot = &table->slots_[index];
    if (slot->state != TWILL_MR_FREE_)
        return TWILL_MR_ERR_KEY_TAKEN;
    if (region.key == 0)
        region.key = twill_mr_next_key_(table, slot->region.key);

    twill_mr_take_slot_(table, index);
    slot->region = region;
    keys->lkey = region.key;
    keys->rkey = region.access & TWILL_MR_REMOTE_RIGHTS_ ? region.key : 0;
    return TWILL_MR_OK;
}

TWILL_PRIVATE enum twill_mr_error twill_mr_check_key_(const struct twill_mr_slot_ *slot, uint32_t key)
{
    if (slot->region.key == key && slot->state == TWILL_MR_VALID_)
        return TWILL_MR_OK;
    return slot->region.key == key && slot->state == TWILL_MR_INVALID_ ? TWILL_MR_ERR_INVALIDATED : TWILL_MR_ERR_KEY;
}

TWILL_PRIVATE enum twill_mr_error twill_mr_check_rights_(const struct twill_mr_slot_ *slot, uint32_t key, uint32_t pd,
                                                         uint32_t access)
{
    enum twill_mr_error error = twill_mr_check_key_(slot, key);
    if (error)
        return error;
    if (slot->region.pd != pd)
        return TWILL_MR_ERR_DOMAIN;
    return access & ~slot->region.access ? TWILL_MR_ERR_ACCESS : TWILL_MR_OK;
}

/* Differences only: a sum of the caller's address and length could wrap. */
TWILL_PRIVATE enum twill_mr_error twill_mr_check_range_(const struct twill_mr_region *region, uint64_t *place,
                                                        uint64_t address, uint64_t bytes)
{
    uint64_t offset = address - region->address;
    if (address < region->address || offset > region->bytes || bytes > region->bytes - offset)
        return TWILL_MR_ERR_BOUNDS;
    *place = region->place + offset;
    return TWILL_MR_OK;
}

TWILL_PRIVATE bool twill_mr_is_window_(const struct twill_mr_slot_ *slot, uint32_t key_with_any_tag)
{
    return slot->window_type && (slot->region.key ^ key_with_any_tag) >> 8 == 0;
}

TWILL_PRIVATE void twill_mr_unbind_(struct twill_mr_table *table, struct twill_mr_slot_ *window)
{
    if (window->state == TWILL_MR_VALID_)
        twill_mr_slot_of_(table, window->region_key)->windows--;
    window->state = TWILL_MR_INVALID_;
}

TWILL_API enum twill_mr_error twill_mr_deregister(struct twill_mr_table *table, uint32_t key)
{
    struct twill_mr_slot_ *slot = twill_mr_slot_of_(table, key);
    if (twill_mr_is_window_(slot, key))
        twill_mr_unbind_(table, slot);
    else if (twill_mr_check_key_(slot, key) == TWILL_MR_ERR_KEY)
        return TWILL_MR_ERR_KEY;
    else if (slot->windows > 0)
        return TWILL_MR_ERR_KEY_TAKEN;
    twill_mr_free_slot_(table, twill_mr_index_(table, key));
    return TWILL_MR_OK;
}

TWILL_API enum twill_mr_error twill_mr_invalidate(struct twill_mr_table *table, uint32_t key, uint32_t pd,
                                                  uint32_t access)
{
    struct twill_mr_slot_ *slot = twill_mr_slot_of_(table, key);
    enum twill_mr_error error = twill_mr_check_rights_(slot, key, pd, access);
    if (error)
        return error;
    if (slot->window_type)
        return TWILL_MR_ERR_ACCESS;
    if (slot->windows > 0)
        return TWILL_MR_ERR_KEY_TAKEN;
    slot->state = TWILL_MR_INVALID_;
    return TWILL_MR_OK;
}

TWILL_API enum twill_mr_error twill_mr_query(const struct twill_mr_table *table, struct twill_mr_region *region,
                                             uint32_t key)
{
    const struct twill_mr_slot_ *slot = twill_mr_slot_of_(table, key);
    enum twill_mr_error error = twill_mr_check_key_(slot, key);
    if (!error)
        *region = slot->region;
    return error;
}

TWILL_API enum twill_mr_error twill_mr_check(const struct twill_mr_table *table, uint64_t *place, uint32_t key,
                                             uint32_t pd, uint32_t access, uint64_t address, uint64_t bytes)
{
    const struct twill_mr_slot_ *slot = twill_mr_slot_of_(table, key);
    enum twill_mr_error error = twill_mr_check_rights_(slot, key, pd, access);
    if (error)
        return error;
    return slot->window_type ? TWILL_MR_ERR_ACCESS : twill_mr_check_range_(&slot->region, place, address, bytes);
}

/* -- Windows -- */

TWILL_API enum twill_mr_error twill_mr_add_window(struct twill_mr_table *table, uint32_t *key, uint32_t pd,
                                                  enum twill_mr_window_type type)
{
    if (table->tag_bits_ == 0 || (type != TWILL_MR_WINDOW_1 && type != TWILL_MR_WINDOW_2))
        return TWILL_MR_ERR_CONFIG;
    struct twill_mr_keys keys;
    enum twill_mr_error error = twill_mr_register(table, &keys, twill_mr_region_of(NULL, 0, pd, 0));
    if (error)
        return error;
    struct twill_mr_slot_ *window = twill_mr_slot_of_(table, keys.lkey);
    window->state = TWILL_MR_INVALID_;
    window->window_type = (uint32_t)type;
    *key = keys.lkey;
    return TWILL_MR_OK;
}

TWILL_PRIVATE enum twill_mr_error twill_mr_check_window_(const struct twill_mr_slot_ *window,
                                                         const struct twill_mr_binding *binding, uint32_t pd)
{
    if (!twill_mr_is_window_(window, binding->key) || binding->key == 0)
        return TWILL_MR_ERR_KEY;
    if (window->region.pd != pd)
        return TWILL_MR_ERR_DOMAIN;
    if (binding->access & ~(uint32_t)(TWILL_MR_PEER_ACCESSES_ | TWILL_MR_ZERO_BASED))
        return TWILL_MR_ERR_ACCESS;
    if (window->window_type == TWILL_MR_WINDOW_1)
        return binding->access & TWILL_MR_ZERO_BASED ? TWILL_MR_ERR_ACCESS : TWILL_MR_OK;
    if (window->state == TWILL_MR_VALID_)
        return TWILL_MR_ERR_KEY_TAKEN;
    return binding->bytes > 0 ? TWILL_MR_OK : TWILL_MR_ERR_BOUNDS;
}

TWILL_API enum twill_mr_error twill_mr_bind(struct twill_mr_table *table, const struct twill_mr_binding *binding,
                                            uint32_t pd, uint32_t qp_number)
{
    struct twill_mr_slot_ *window = twill_mr_slot_of_(table, binding->key);
    uint32_t needs = binding->access & TWILL_MR_PEER_WRITES_ ? TWILL_MR_BIND | TWILL_MR_LOCAL_WRITE : TWILL_MR_BIND;
    uint64_t place = 0;
    enum twill_mr_error error = twill_mr_check_window_(window, binding, pd);
    if (!error && binding->bytes > 0)
        error = twill_mr_check(table, &place, binding->lkey, pd, needs, binding->address, binding->bytes);
    if (error)
        return error;

    twill_mr_unbind_(table, window);
    window->region.key = binding->key;
    if (binding->bytes == 0)
        return TWILL_MR_OK;
    window->region.address = binding->access & TWILL_MR_ZERO_BASED ? 0 : binding->address;
    window->region.place = place;
    window->region.bytes = binding->bytes;
    window->region.access = binding->access;
    if (window->window_type == TWILL_MR_WINDOW_2)
        window->region.access |= TWILL_MR_REMOTE_INVALIDATE;
    window->state = TWILL_MR_VALID_;
    window->region_key = binding->lkey;
    window->qp_number = qp_number;
    twill_mr_slot_of_(table, binding->lkey)->windows++;
    return TWILL_MR_OK;
}

TWILL_PRIVATE enum twill_mr_error twill_mr_check_user_(const struct twill_mr_slot_ *slot, uint32_t key, uint32_t pd,
                                                       uint32_t qp_number, uint32_t access)
{
    enum twill_mr_error error = twill_mr_check_rights_(slot, key, pd, access);
    return !error && slot->window_type == TWILL_MR_WINDOW_2 && slot->qp_number != qp_number ? TWILL_MR_ERR_DOMAIN
                                                                                            : error;
}

TWILL_API enum twill_mr_error twill_mr_check_via(const struct twill_mr_table *table, uint64_t *place, uint32_t key,
                                                 uint32_t pd, uint32_t qp_number, uint32_t access, uint64_t address,
                                                 uint64_t bytes)
{
    const struct twill_mr_slot_ *slot = twill_mr_slot_of_(table, key);
    enum twill_mr_error error = twill_mr_check_user_(slot, key, pd, qp_number, access);
    return error ? error : twill_mr_check_range_(&slot->region, place, address, bytes);
}

TWILL_API enum twill_mr_error twill_mr_invalidate_via(struct twill_mr_table *table, uint32_t key, uint32_t pd,
                                                      uint32_t qp_number, uint32_t access)
{
    struct twill_mr_slot_ *slot = twill_mr_slot_of_(table, key);
    if (!slot->window_type)
        return twill_mr_invalidate(table, key, pd, access);
    enum twill_mr_error error = twill_mr_check_user_(slot, key, pd, qp_number, TWILL_MR_REMOTE_INVALIDATE);
    if (!error)
        twill_mr_unbind_(table, slot);
    return error;
}

TWILL_API const char *twill_mr_strerror(enum twill_mr_error error)
{
    switch (error) {
    case TWILL_MR_OK: return "success";
    case TWILL_MR_ERR_CONFIG: return "the capacity is not a power of two up to 2^24, or there can be no such window";
    case TWILL_MR_ERR_SIZE: return "the memory is too small for the table";
    case TWILL_MR_ERR_ALIGNMENT: return "the memory is not aligned as a uint64_t";
    case TWILL_MR_ERR_FULL: return "the region table is full";
    case TWILL_MR_ERR_KEY_TAKEN: return "the key or its slot is in use";
    case TWILL_MR_ERR_KEY: return "the key is unknown or stale";
    case TWILL_MR_ERR_INVALIDATED: return "the key has been invalidated";
    case TWILL_MR_ERR_DOMAIN: return "the key belongs to another protection domain or queue pair";
    case TWILL_MR_ERR_ACCESS: return "the access rights do not allow it";
    case TWILL_MR_ERR_BOUNDS: return "the range is out of bounds";
    }
    return "unknown error";
}

#endif
