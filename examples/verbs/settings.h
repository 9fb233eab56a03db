/* The options. The launcher checks them and leaves each in the environment, as TWILL_VERBS_LOSS for --loss, where the
 * library of every process reads them again. */
#ifndef EXAMPLES_VERBS_SETTINGS_H
#define EXAMPLES_VERBS_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct settings {
    const char *net, *udp, *cc, *pcap, *stats; /* null if not given */
    double loss, reorder, corrupt, delay_us, gbps;
    double patience_s; /* negative if not given */
    uint64_t seed;
    bool explain;
    uint8_t udp_gid[16];
};

enum setting_kind {
    SETTING_FLAG,
    SETTING_TEXT,
    SETTING_PATH,
    SETTING_REAL,
    SETTING_WHOLE
};

struct setting {
    const char *option, *variable;
    enum setting_kind kind;
    size_t offset;
    double lowest, highest;
};

/* Ends with a null option. */
extern const struct setting setting_list[];

/* Each returns null, or a complaint that lasts until the next call. */
const char *settings_read(struct settings *settings);

/* Makes the network's folder if need be, checks that it is this user's alone, and opens it. */
const char *settings_open_network(const struct settings *settings, int *folder, char *path, size_t path_bytes);

#endif
