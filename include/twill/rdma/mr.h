/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/mr.h 0.2: memory regions, their keys and their rights.
 *
 * A region is a range of addresses that work requests may name. Local requests name it by its L_Key, a peer by its
 * R_Key. The table turns a key, an address and a length into a checked place. It never touches that place, which may
 * therefore be device or GPU memory.
 *
 *     uint64_t memory[64], place;
 *     char buffer[100];
 *     struct twill_mr_table table;
 *     struct twill_mr_keys keys;
 *     struct twill_mr_config config = {.capacity = 4};
 *     twill_mr_init(&table, memory, sizeof memory, config);
 *
 *     uint32_t pd = 7, rights = TWILL_MR_REMOTE_READ;
 *     struct twill_mr_region region = twill_mr_region_of(buffer, sizeof buffer, pd, rights);
 *     twill_mr_register(&table, &keys, region);
 *     assert(twill_mr_check(&table, &place, keys.rkey, pd, rights, region.address + 90, 10) == TWILL_MR_OK);
 *     assert(twill_mr_check(&table, &place, keys.rkey, pd, rights, region.address + 91, 10) == TWILL_MR_ERR_BOUNDS);
 *
 * A key's low bits pick a slot and the rest count that slot's uses. Slots are reused in turn, so a stale key fails
 * until its slot has been registered 2^32 / capacity - 1 more times. Such keys can be guessed: against a hostile peer,
 * give each region a random `key`.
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

/* Rights, to be ORed. The first four have the values of verbs. Every region may be read locally. */
enum twill_mr_access {
    TWILL_MR_LOCAL_WRITE = 1,
    TWILL_MR_REMOTE_WRITE = 2, /* needs TWILL_MR_LOCAL_WRITE too */
    TWILL_MR_REMOTE_READ = 4,
    TWILL_MR_REMOTE_ATOMIC = 8,       /* needs TWILL_MR_LOCAL_WRITE too */
    TWILL_MR_REMOTE_INVALIDATE = 0x10 /* a peer's SEND with invalidate may end the key */
};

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
    uint32_t capacity; /* regions: a power of two up to TWILL_MR_MAX_CAPACITY */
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

struct twill_mr_slot_ {
    struct twill_mr_region region; /* a free slot keeps its last key */
    uint32_t state;
    uint32_t older, newer; /* the ring of free slots */
};

/* All fields are private. */
struct twill_mr_table {
    struct twill_mr_slot_ *slots_;
    uint32_t mask_, free_count_, oldest_free_;
};

/* Bytes of memory for a table, or 0 if the config is bad. */
TWILL_API size_t twill_mr_size(struct twill_mr_config config);

/* Makes an empty table in `memory`, which is aligned as a uint64_t and outlives it. O(capacity). */
TWILL_API enum twill_mr_error twill_mr_init(struct twill_mr_table *table, void *memory, size_t memory_bytes,
                                            struct twill_mr_config config);

/* A region of ordinary memory that requests name by its pointers, as with ibv_reg_mr. */
TWILL_API struct twill_mr_region twill_mr_region_of(const void *buffer, size_t bytes, uint32_t pd, uint32_t access);

/* Adds a region; regions may overlap. Fails with ERR_BOUNDS if it runs past 2^64, ERR_ACCESS if the rights are unknown
 * or lack a local write that they need, ERR_FULL, or ERR_KEY_TAKEN if the slot of a chosen key is in use. O(1). */
TWILL_API enum twill_mr_error twill_mr_register(struct twill_mr_table *table, struct twill_mr_keys *keys,
                                                struct twill_mr_region region);

/* Removes a region, invalidated or not, and frees its slot. O(1). */
TWILL_API enum twill_mr_error twill_mr_deregister(struct twill_mr_table *table, uint32_t key);

/* Makes every later check of `key` fail. The slot stays taken until its owner deregisters it. `access` is
 * TWILL_MR_REMOTE_INVALIDATE on behalf of a peer and 0 for the owner. O(1). */
TWILL_API enum twill_mr_error twill_mr_invalidate(struct twill_mr_table *table, uint32_t key, uint32_t pd,
                                                  uint32_t access);

/* Copies out the region of a valid key. O(1). */
TWILL_API enum twill_mr_error twill_mr_query(const struct twill_mr_table *table, struct twill_mr_region *region,
                                             uint32_t key);

/* Checks that `key` is valid in domain `pd`, grants all of `access` (0 for a local read) and covers `bytes` bytes from
 * `address`. Only then it sets `*place` to where they start. Any argument may come from the wire. O(1). */
TWILL_API enum twill_mr_error twill_mr_check(const struct twill_mr_table *table, uint64_t *place, uint32_t key,
                                             uint32_t pd, uint32_t access, uint64_t address, uint64_t bytes);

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
    TWILL_MR_INVALID_ = 2
};
#define TWILL_MR_REMOTE_RIGHTS_ \
    ((uint32_t)(TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_READ | TWILL_MR_REMOTE_ATOMIC | TWILL_MR_REMOTE_INVALIDATE))

TWILL_API size_t twill_mr_size(struct twill_mr_config config)
{
    if (config.capacity > TWILL_MR_MAX_CAPACITY || (config.capacity & (config.capacity - 1)) != 0)
        return 0;
    return config.capacity * sizeof(struct twill_mr_slot_);
}

TWILL_PRIVATE void twill_mr_free_slot_(struct twill_mr_table *table, uint32_t index)
{
    struct twill_mr_slot_ *slot = &table->slots_[index];
    slot->state = TWILL_MR_FREE_;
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
}

TWILL_API enum twill_mr_error twill_mr_init(struct twill_mr_table *table, void *memory, size_t memory_bytes,
                                            struct twill_mr_config config)
{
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
    table->free_count_ = 0;
    for (uint32_t index = 0; index < config.capacity; index++) {
        table->slots_[index].region.key = index;
        twill_mr_free_slot_(table, index);
    }
    return TWILL_MR_OK;
}

TWILL_API struct twill_mr_region twill_mr_region_of(const void *buffer, size_t bytes, uint32_t pd, uint32_t access)
{
    struct twill_mr_region region = {(uintptr_t)buffer, (uintptr_t)buffer, bytes, pd, access, 0};
    return region;
}

TWILL_API enum twill_mr_error twill_mr_register(struct twill_mr_table *table, struct twill_mr_keys *keys,
                                                struct twill_mr_region region)
{
    bool peer_writes = (region.access & (TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_ATOMIC)) != 0;
    if ((region.access & ~(TWILL_MR_REMOTE_RIGHTS_ | TWILL_MR_LOCAL_WRITE)) != 0 ||
        (peer_writes && !(region.access & TWILL_MR_LOCAL_WRITE)))
        return TWILL_MR_ERR_ACCESS;
    if (region.bytes != 0 && (region.bytes - 1 > ~region.address || region.bytes - 1 > ~region.place))
        return TWILL_MR_ERR_BOUNDS;
    if (table->free_count_ == 0)
        return TWILL_MR_ERR_FULL;

    uint32_t index = region.key ? region.key & table->mask_ : table->oldest_free_;
    struct twill_mr_slot_ *slot = &table->slots_[index];
    if (slot->state != TWILL_MR_FREE_)
        return TWILL_MR_ERR_KEY_TAKEN;
    if (region.key == 0)
        region.key = slot->region.key + table->mask_ + 1;
    if (region.key == 0) /* slot 0's count has wrapped */
        region.key = table->mask_ + 1;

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

TWILL_API enum twill_mr_error twill_mr_deregister(struct twill_mr_table *table, uint32_t key)
{
    if (twill_mr_check_key_(&table->slots_[key & table->mask_], key) == TWILL_MR_ERR_KEY)
        return TWILL_MR_ERR_KEY;
    twill_mr_free_slot_(table, key & table->mask_);
    return TWILL_MR_OK;
}

TWILL_API enum twill_mr_error twill_mr_invalidate(struct twill_mr_table *table, uint32_t key, uint32_t pd,
                                                  uint32_t access)
{
    struct twill_mr_slot_ *slot = &table->slots_[key & table->mask_];
    enum twill_mr_error error = twill_mr_check_rights_(slot, key, pd, access);
    if (!error)
        slot->state = TWILL_MR_INVALID_;
    return error;
}

TWILL_API enum twill_mr_error twill_mr_query(const struct twill_mr_table *table, struct twill_mr_region *region,
                                             uint32_t key)
{
    const struct twill_mr_slot_ *slot = &table->slots_[key & table->mask_];
    enum twill_mr_error error = twill_mr_check_key_(slot, key);
    if (!error)
        *region = slot->region;
    return error;
}

TWILL_API enum twill_mr_error twill_mr_check(const struct twill_mr_table *table, uint64_t *place, uint32_t key,
                                             uint32_t pd, uint32_t access, uint64_t address, uint64_t bytes)
{
    const struct twill_mr_slot_ *slot = &table->slots_[key & table->mask_];
    enum twill_mr_error error = twill_mr_check_rights_(slot, key, pd, access);
    if (error)
        return error;

    /* Differences only: a sum of the caller's address and length could wrap. */
    uint64_t offset = address - slot->region.address;
    if (address < slot->region.address || offset > slot->region.bytes || bytes > slot->region.bytes - offset)
        return TWILL_MR_ERR_BOUNDS;
    *place = slot->region.place + offset;
    return TWILL_MR_OK;
}

TWILL_API const char *twill_mr_strerror(enum twill_mr_error error)
{
    switch (error) {
    case TWILL_MR_OK: return "success";
    case TWILL_MR_ERR_CONFIG: return "the capacity is not a power of two up to 2^24";
    case TWILL_MR_ERR_SIZE: return "the memory is too small for the table";
    case TWILL_MR_ERR_ALIGNMENT: return "the memory is not aligned as a uint64_t";
    case TWILL_MR_ERR_FULL: return "the region table is full";
    case TWILL_MR_ERR_KEY_TAKEN: return "the slot of the chosen key is in use";
    case TWILL_MR_ERR_KEY: return "the key is unknown or stale";
    case TWILL_MR_ERR_INVALIDATED: return "the key has been invalidated";
    case TWILL_MR_ERR_DOMAIN: return "the region belongs to another protection domain";
    case TWILL_MR_ERR_ACCESS: return "the access rights do not allow it";
    case TWILL_MR_ERR_BOUNDS: return "the range is out of bounds";
    }
    return "unknown error";
}

#endif
