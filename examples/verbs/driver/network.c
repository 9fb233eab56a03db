#include "network.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "port.h"

/* The file "locks" holds a byte for each slot, set if it wants multicast, and then the slot that was taken last. Byte N
 * is locked by the process of slot N. A claim is a lock far beyond the end, whose length is its owner's slot. */
enum {
    LAST_SLOT_AT = 1024,
    CLAIM_SHIFT = 11
};

static char folder_path[PATH_MAX];
static int folder = -1, holder = -1;
static int observer = -1; /* holds nothing, and so sees our own locks too */

static int set_lock(short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_start = start, .l_len = length};
    return fcntl(holder, F_OFD_SETLK, &lock) ? errno : 0;
}

/* Slots come in turn, so that what is still sent to a dead process does not reach a new one. */
static int take_slot(uint32_t *slot)
{
    uint32_t next = 0;
    if (pread(holder, &next, sizeof next, LAST_SLOT_AT) < 0)
        return errno;
    for (int tries = 1; tries < SLOTS; tries++) {
        next = next % (SLOTS - 1) + 1;
        int error = set_lock(F_WRLCK, next, 1);
        if (error == EAGAIN || error == EACCES)
            continue;
        if (error || pwrite(holder, &next, sizeof next, LAST_SLOT_AT) < 0)
            return errno;
        network_want_multicast(*slot = next, false);
        return 0;
    }
    return EUSERS;
}

int network_join(uint32_t *slot)
{
    const char *complaint = settings_open_network(&port.settings, &folder, folder_path, sizeof folder_path);
    if (complaint) {
        folder = -1;
        return complain(EACCES, "%s", complaint);
    }
    holder = openat(folder, "locks", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    observer = holder < 0 ? -1 : openat(folder, "locks", O_RDWR | O_CLOEXEC);
    int error = observer < 0 ? errno : take_slot(slot);
    return error ? complain(error, "cannot join the network in %s: %s", folder_path, strerror(error)) : 0;
}

void network_leave(void)
{
    close_once(&folder);
    close_once(&holder);
    close_once(&observer);
}

struct sockaddr_un network_door(uint32_t slot)
{
    struct sockaddr_un door = {.sun_family = AF_UNIX};
    if ((size_t)snprintf(door.sun_path, sizeof door.sun_path, "%s/%u", folder_path, slot) >= sizeof door.sun_path)
        snprintf(door.sun_path, sizeof door.sun_path, "/proc/self/fd/%d/%u", folder, slot);
    return door;
}

static off_t claim_at(uint32_t name) { return ((off_t)name + 1) << CLAIM_SHIFT; }

int network_claim(uint32_t name)
{
    int error = set_lock(F_WRLCK, claim_at(name), port.slot);
    return error == EAGAIN || error == EACCES ? EADDRINUSE : error;
}

void network_release(uint32_t name) { set_lock(F_UNLCK, claim_at(name), SLOTS); }

uint32_t network_owner(uint32_t name)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = claim_at(name), .l_len = 1};
    bool held = fcntl(observer, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    return held && lock.l_len < SLOTS ? (uint32_t)lock.l_len : 0;
}

void network_want_multicast(uint32_t slot, bool wanted)
{
    if (pwrite(holder, &wanted, 1, slot) != 1)
        complain(errno, "%s/locks: %s", folder_path, strerror(errno));
}

void network_multicast_slots(uint8_t wanted[SLOTS])
{
    if (pread(holder, wanted, SLOTS, 0) != SLOTS)
        memset(wanted, 0, SLOTS);
}
