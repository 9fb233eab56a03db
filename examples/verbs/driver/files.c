/* Two things that programs look for in the file system before they trust a device. UCX wants a character device in
 * /dev/infiniband, and gets /dev/null. Scripts list /sys/class/infiniband/twill0/device/net to learn the interface, and
 * get a folder of the network's. Every other path passes as it is. */
#undef _FILE_OFFSET_BITS /* which would make stat another name of stat64 */
#undef _TIME_BITS

#include <alloca.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "address.h"
#include "device.h"

#define SYSFS "/sys/class/infiniband"

static char stand_in[PATH_MAX];

static bool make_stand_in(void)
{
    LOCKED;
    char path[PATH_MAX], interface[IF_NAMESIZE];
    int folder;
    if (stand_in[0])
        return true;
    if (port_open() || !if_indextoname(address_at(0)->ndev_ifindex, interface) ||
        settings_open_network(&port.settings, &folder, path, sizeof path - 16))
        return false;
    strcat(path, "/sysfs");
    const char *const levels[] = {"sysfs", DEVICE_NAME, "device", "net", interface};
    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
        mkdirat(folder, levels[i], 0700);
        int inner = openat(folder, levels[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        close_once(&folder);
        folder = inner;
    }
    close_once(&folder);
    strcpy(stand_in, path);
    return true;
}

/* The C library declares the paths non-null, yet programs probe with null; hence the volatile. */
static const char *redirect(const char *volatile path, char redirected[PATH_MAX])
{
    const size_t prefix = strlen(SYSFS);
    if (!path)
        return path;
    if (strcmp(path, "/dev/infiniband/" DEVICE_FILE) == 0)
        return "/dev/null";
    if (strncmp(path, SYSFS, prefix) != 0 || (path[prefix] != '/' && path[prefix] != '\0') || !make_stand_in())
        return path;
    return snprintf(redirected, PATH_MAX, "%s%s", stand_in, path + prefix) < PATH_MAX ? redirected : path;
}

#define REDIRECTED(path) redirect(path, alloca(PATH_MAX))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
EXPORTED int stat(const char *path, struct stat *status) { return fstatat(AT_FDCWD, REDIRECTED(path), status, 0); }

EXPORTED int stat64(const char *path, struct stat64 *status)
{
    return fstatat64(AT_FDCWD, REDIRECTED(path), status, 0);
}

/* Programs built for glibc before 2.33 call these. */
EXPORTED int __xstat(int version, const char *path, struct stat *status) { return (void)version, stat(path, status); }

EXPORTED int __xstat64(int version, const char *path, struct stat64 *status)
{
    return (void)version, stat64(path, status);
}

EXPORTED int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status)
{
    return (int)syscall(SYS_statx, folder, REDIRECTED(path), flags, mask, status);
}

EXPORTED int access(const char *path, int mode) { return faccessat(AT_FDCWD, REDIRECTED(path), mode, 0); }

EXPORTED DIR *opendir(const char *path)
{
    int fd = open(REDIRECTED(path), O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        close_once(&fd);
    return folder;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

EXPORTED const char *ibv_get_sysfs_path(void) { return "/sys"; }
