#include "settings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define AT(field) offsetof(struct settings, field)

const struct setting setting_list[] = {
    {"--net", "TWILL_VERBS_NET", SETTING_PATH, AT(net), 0, 0},
    {"--udp", "TWILL_VERBS_UDP", SETTING_TEXT, AT(udp), 0, 0},
    {"--loss", "TWILL_VERBS_LOSS", SETTING_REAL, AT(loss), 0, 1},
    {"--reorder", "TWILL_VERBS_REORDER", SETTING_REAL, AT(reorder), 0, 1},
    {"--corrupt", "TWILL_VERBS_CORRUPT", SETTING_REAL, AT(corrupt), 0, 1},
    {"--delay-us", "TWILL_VERBS_DELAY_US", SETTING_REAL, AT(delay_us), 0, 1e7},
    {"--gbps", "TWILL_VERBS_GBPS", SETTING_REAL, AT(gbps), 0.001, 800},
    {"--cc", "TWILL_VERBS_CC", SETTING_TEXT, AT(cc), 0, 0},
    {"--seed", "TWILL_VERBS_SEED", SETTING_WHOLE, AT(seed), 0, 0},
    {"--patience", "TWILL_VERBS_PATIENCE", SETTING_REAL, AT(patience_s), 0, 1e9},
    {"--pcap", "TWILL_VERBS_PCAP", SETTING_PATH, AT(pcap), 0, 0},
    {"--stats", "TWILL_VERBS_STATS", SETTING_PATH, AT(stats), 0, 0},
    {"--explain", "TWILL_VERBS_EXPLAIN", SETTING_FLAG, AT(explain), 0, 0},
    {NULL, NULL, SETTING_FLAG, 0, 0, 0},
};

__attribute__((format(printf, 1, 2))) static const char *complain(const char *format, ...)
{
    static char complaint[PATH_MAX + 200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    return complaint;
}

/* The program may have chosen a locale with a decimal comma. */
static double read_real(const char *text, char **rest)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double value = strtod_l(text, rest, plain);
    freelocale(plain);
    return value;
}

static const char *read_one(const struct setting *setting, void *field, const char *text)
{
    char *rest;
    if (setting->kind == SETTING_FLAG) {
        *(bool *)field = true;
    } else if (setting->kind == SETTING_REAL) {
        double value = *(double *)field = read_real(text, &rest);
        if (rest == text || *rest || !(value >= setting->lowest && value <= setting->highest))
            return complain("%s takes a number from %.10g to %.10g, not '%s'", setting->option, setting->lowest,
                            setting->highest, text);
    } else if (setting->kind == SETTING_WHOLE) {
        errno = 0;
        *(uint64_t *)field = strtoull(text, &rest, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
        if (*text < '0' || *text > '9' || *rest || errno)
            return complain("%s takes a whole number below 2^64, not '%s'", setting->option, text);
    } else if (!*text || !(*(char **)field = strdup(text))) {
        return complain("%s needs a value", setting->option);
    }
    return NULL;
}

static const char *read_udp_address(struct settings *settings)
{
    uint8_t *gid = settings->udp_gid;
    gid[10] = gid[11] = 0xff;
    bool ipv4 = inet_pton(AF_INET, settings->udp, gid + 12) == 1;
    if (!ipv4 && inet_pton(AF_INET6, settings->udp, gid) != 1)
        return complain("--udp: '%s' is not a numeric IPv4 or IPv6 address", settings->udp);
    if (ipv4 ? gid[12] == 0 || gid[12] >= 224 : gid[0] == 0xff || memcmp(gid, &in6addr_any, 16) == 0)
        return complain("--udp: name one address of this host, since the ICRC covers it");
    return NULL;
}

const char *settings_read(struct settings *settings)
{
    *settings = (struct settings){.seed = 1, .patience_s = -1};
    for (const struct setting *setting = setting_list; setting->option; setting++) {
        const char *text = secure_getenv(setting->variable);
        const char *complaint = text ? read_one(setting, (char *)settings + setting->offset, text) : NULL;
        if (complaint)
            return complaint;
    }
    return settings->udp ? read_udp_address(settings) : NULL;
}

/* All who bind one UDP address must meet, and an address means one thing only within a network namespace. */
static void name_udp_network(char *name, size_t bytes, const uint8_t gid[16])
{
    struct stat space = {0};
    char address[INET6_ADDRSTRLEN];
    stat("/proc/self/ns/net", &space);
    snprintf(name, bytes, "-%s-%lu", inet_ntop(AF_INET6, gid, address, sizeof address), (unsigned long)space.st_ino);
}

const char *settings_open_network(const struct settings *settings, int *folder, char *path, size_t path_bytes)
{
    const char *base = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
    char suffix[80] = "";
    if (settings->udp)
        name_udp_network(suffix, sizeof suffix, settings->udp_gid);
    if (settings->net && mkdir(base = settings->net, 0700) && errno != EEXIST)
        return complain("%s: %s", base, strerror(errno));
    if ((size_t)snprintf(path, path_bytes, "%s/twill-verbs-%u%s", base, geteuid(), suffix) >= path_bytes)
        return complain("%s: %s", base, strerror(ENAMETOOLONG));

    struct stat status;
    if ((mkdir(path, 0700) && errno != EEXIST) ||
        (*folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return complain("%s: %s", path, strerror(errno));
    if (fstat(*folder, &status) || status.st_uid != geteuid() || status.st_mode & 077) {
        close(*folder);
        return complain("%s must be this user's own and closed to all others; remove it, or give --net", path);
    }
    return NULL;
}
