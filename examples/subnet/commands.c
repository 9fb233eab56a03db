#include "commands.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/cli.h"
#include "traffic.h"

enum {
    MAX_WORDS = 20
};

struct command {
    struct fabric *fabric;
    struct node *asker;
    const char **words; /* the arguments that are left, and then NULL */
    FILE *out;
    bool refused;
};

/* Only the first complaint is kept, so a command may read all its arguments before it looks. */
__attribute__((format(printf, 2, 3))) static int refuse(struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!command->refused)
        vfprintf(command->out, format, arguments);
    va_end(arguments);
    command->refused = true;
    return EXIT_BAD_INPUT;
}

/* -- Arguments -- */

static bool take_word(struct command *command, const char *word)
{
    bool found = *command->words && !strcasecmp(*command->words, word);
    command->words += found;
    return found;
}

static bool number_is_next(const struct command *command)
{
    return *command->words && isdigit((unsigned char)**command->words);
}

static struct node *take_node(struct command *command)
{
    const char *name = *command->words, *why = NULL;
    struct node *node = name ? fabric_find(command->fabric, *command->words++, &why) : NULL;
    if (!name)
        refuse(command, "a node is missing (--help shows the usage)");
    else if (!node)
        refuse(command, "%s: %s", name, why);
    return node;
}

/* With a suffix of k, M, G or T, in powers of 1000. */
static uint64_t take_number(struct command *command, const char *what, uint64_t lowest, uint64_t highest,
                            uint64_t otherwise)
{
    const char *word = *command->words;
    if (!word)
        return otherwise;
    command->words++;
    char *rest;
    uint64_t value = strtoull(word, &rest, 10);
    const char *const suffixes = "kmgt", *suffix = *rest ? strchr(suffixes, tolower((unsigned char)*rest)) : NULL;
    for (const char *step = suffixes; suffix && step <= suffix; step++)
        value = value > UINT64_MAX / 1000 ? UINT64_MAX : value * 1000;
    if (!isdigit((unsigned char)*word) || rest[suffix != NULL] || value < lowest || value > highest)
        refuse(command, "%s is a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", what, lowest, highest, word);
    return command->refused ? otherwise : value;
}

/* NODE PORT, or NODE and the node at the cable's other end, or a NODE with one cable. */
static struct hop take_port(struct command *command)
{
    struct hop end = {take_node(command), 0};
    if (!end.node)
        return end;
    const char *why;
    const struct node *peer = *command->words ? fabric_find(command->fabric, *command->words, &why) : NULL;
    if (number_is_next(command) && (!peer || !(*command->words)[strspn(*command->words, "0123456789")])) {
        end.port = (uint8_t)take_number(command, "the port", 1, node_ports(end.node), 1);
        return end;
    }
    command->words += peer != NULL;
    unsigned cables = 0;
    for (uint8_t port = 1; port <= node_ports(end.node); port++) {
        if (peer ? end.node->cables[port].peer == peer : end.node->cables[port].peer != NULL) {
            end.port = port;
            cables++;
        }
    }
    if (cables != 1)
        refuse(command, "%s has %u cables%s%s: give the number of a port", end.node->name, cables, peer ? " to " : "",
               peer ? peer->name : "");
    return end;
}

static bool all_taken(struct command *command)
{
    if (*command->words)
        refuse(command, "unexpected argument '%s' (--help shows the usage)", *command->words);
    return !command->refused;
}

/* -- Cables -- */

static void set_cut(struct command *command, struct hop end, bool cut)
{
    struct cable *cable = &end.node->cables[end.port];
    static const char *const outcomes[2][2] = {{"Not cut:", "Cut"}, {"Mended", "Already cut:"}};
    fprintf(command->out, "%s %s[%u] - %s[%u]\n", outcomes[cable->cut][cut], end.node->name, end.port,
            cable->peer->name, cable->peer_port);
    if (cable->cut == cut)
        return;
    cable->cut = cable->peer->cables[cable->peer_port].cut = cut;
    fabric_retrain(command->fabric, end.node, end.port);
}

static int change_cable(struct command *command, bool cut)
{
    struct hop end = take_port(command);
    if (!all_taken(command))
        return EXIT_BAD_INPUT;
    if (!end.node->cables[end.port].peer)
        return refuse(command, "%s[%u] has no cable", end.node->name, end.port);
    set_cut(command, end, cut);
    return EXIT_SUCCESS;
}

static int cut(struct command *command) { return change_cable(command, true); }

static int mend(struct command *command)
{
    if (*command->words)
        return change_cable(command, false);
    for (struct node *node = command->fabric->nodes; node < command->fabric->nodes + command->fabric->count; node++)
        for (uint8_t port = 1; port <= node_ports(node); port++)
            if (node->cables[port].cut)
                set_cut(command, (struct hop){node, port}, false);
    return EXIT_SUCCESS;
}

/* -- Faults -- */

static int errors(struct command *command)
{
    if (command->words[0] && command->words[1] && !strcasecmp(command->words[1], "flash")) {
        struct node *node = take_node(command);
        command->words++;
        if (!all_taken(command))
            return EXIT_BAD_INPUT;
        node->firmware.spoils_next_write = true;
        fprintf(command->out, "The next write to the flash of %s will go wrong\n", node->name);
        return EXIT_SUCCESS;
    }
    struct hop end = take_port(command);
    unsigned counter = TWILL_PORTSTATS_SYMBOL_ERRORS;
    if (*command->words && !number_is_next(command)) {
        while (twill_portstats_counter_name(counter) && !take_word(command, twill_portstats_counter_name(counter)))
            counter++;
        if (!twill_portstats_counter_name(counter))
            refuse(command, "'%s' is not a counter as perfquery names it, such as PortRcvErrors", *command->words);
    }
    uint64_t count = take_number(command, "the count", 1, INT64_MAX, 1000);
    if (!all_taken(command))
        return EXIT_BAD_INPUT;
    struct twill_portstats *counters = &end.node->counters[end.port];
    twill_portstats_add(counters, &command->fabric->counting, counter, count);
    fprintf(command->out, "%s[%u]: %s is now %" PRIu64 "\n", end.node->name, end.port,
            twill_portstats_counter_name(counter), counters->values[counter]);
    return EXIT_SUCCESS;
}

static int loss(struct command *command)
{
    double percent;
    if (!*command->words || !parse_real(*command->words++, &percent) || percent < 0 || percent > 100)
        return refuse(command, "loss takes a percentage from 0 to 100");
    if (all_taken(command))
        command->fabric->loss = percent / 100;
    return command->refused ? EXIT_BAD_INPUT : EXIT_SUCCESS;
}

/* -- Traffic -- */

static int traffic(struct command *command)
{
    struct node *from = !*command->words || take_word(command, "all") ? NULL : take_node(command);
    struct node *to = !*command->words || take_word(command, "all") ? NULL : take_node(command);
    uint64_t bytes = take_number(command, "the size in bytes", 1, 1000000000000000, 1000000);
    uint8_t sl = (uint8_t)take_number(command, "the service level", 0, 15, 0);
    if (!from && !to && command->fabric->adapters > TRAFFIC_MAX_ALL_TO_ALL)
        refuse(command, "from all to all is for %d adapters at most", TRAFFIC_MAX_ALL_TO_ALL);
    if (!all_taken(command))
        return EXIT_BAD_INPUT;
    return traffic_send(command->fabric, from, to, bytes, sl, command->out) ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}

static int shares(struct command *command)
{
    struct hop end = take_port(command);
    uint32_t levels = 0;
    while (*command->words)
        levels |= 1u << take_number(command, "a service level", 0, 15, 0);
    if (!all_taken(command))
        return EXIT_BAD_INPUT;
    traffic_print_shares(end.node, end.port, levels ? levels : 0xffff, command->out);
    return EXIT_SUCCESS;
}

/* -- Reports -- */

static int ports(struct command *command)
{
    static const char *const states[] = {"", "Down", "Init", "Armed", "Active"};
    uint32_t count = *command->words ? 1 : command->fabric->count;
    const struct node *first = *command->words ? take_node(command) : command->fabric->nodes;
    if (!all_taken(command))
        return EXIT_BAD_INPUT;
    fputs("node\tkind\tport\tLID\tstate\tGb/s\tlink\tpeer\tits port\n", command->out);
    for (const struct node *node = first; node < first + count; node++) {
        for (uint8_t port = 1; port <= node_ports(node); port++) {
            struct twill_sma_port_info info = twill_sma_query_port(&node->sma, port);
            const struct cable *cable = &node->cables[port];
            fprintf(command->out, "%s\t%s\t%u\t%u\t%s\t%g\t", node->name, node_is_switch(node) ? "switch" : "adapter",
                    port, info.lid, states[info.state], fabric_gbps(node, port));
            if (info.state != TWILL_SMA_DOWN)
                fprintf(command->out, "%ux%s", fabric_lanes(node, port), fabric_speed_name(node, port));
            else
                fputs(cable->cut ? "cut" : info.physical_state == TWILL_SMA_DISABLED ? "disabled" : "-", command->out);
            fprintf(command->out, "\t%s\t%u\n", cable->peer ? cable->peer->name : "-", cable->peer_port);
        }
    }
    return EXIT_SUCCESS;
}

static int status(struct command *command)
{
    if (!all_taken(command))
        return EXIT_BAD_INPUT;
    return traffic_print_status(command->fabric, command->asker, command->out) ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}

int commands_run(struct fabric *fabric, const char *words, size_t bytes, FILE *out)
{
    static const struct {
        const char *name;
        int (*run)(struct command *);
    } commands[] = {{"cut", cut},         {"mend", mend},     {"errors", errors}, {"loss", loss},
                    {"traffic", traffic}, {"shares", shares}, {"ports", ports},   {"status", status}};
    const char *list[MAX_WORDS + 1] = {NULL};
    struct command command = {.fabric = fabric, .words = list, .out = out};
    size_t count = 0;
    for (const char *word = words; word < words + bytes; word += strlen(word) + 1) {
        if (count == MAX_WORDS)
            return refuse(&command, "too many arguments");
        list[count++] = word;
    }
    command.asker = take_node(&command);
    for (size_t i = 0; command.asker && i < sizeof commands / sizeof commands[0]; i++)
        if (take_word(&command, commands[i].name))
            return commands[i].run(&command);
    return refuse(&command, "no such command");
}
