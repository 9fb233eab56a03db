/* subnet: runs unchanged management tools on a fabric made of sma.h, pma.h and fwupdate.h. */
#include <string.h>

#include "common/cli.h"
#include "common/topology.h"
#include "inside.h"
#include "launch.h"

static const char help[] =
    "usage: examples/run subnet [--topology TOPOLOGY] [--node NAME] [--loss PERCENT] [--seed N] [-- COMMAND [ARG...]]\n"
    "\n"
    "Builds an InfiniBand subnet of twill's agents, and runs COMMAND and its children on one of its nodes: opensm,\n"
    "ibnetdiscover, perfquery or any other user of libibumad. With no COMMAND, it shows a subnet coming up, a cable\n"
    "failing and the routes healing. It needs no root, and touches no real device.\n"
    "\n"
    "  --topology TOPOLOGY  the default is fattree:4; a subnet has at most 49,151 hosts and switches\n"
    "  --node NAME          where COMMAND runs; the default is the first host\n"
    "  --loss PERCENT       lose this share of the MADs, chosen by --seed\n"
    "\n"
    "Inside, twill-subnet is on the path. A PORT is a node and a number, or two nodes with one cable between\n"
    "them, or a node with one cable:\n"
    "  twill-subnet status                  is every port Active, with routes to it?\n"
    "  twill-subnet wait [SECONDS]          until that is so (60)\n"
    "  twill-subnet ports [NODE]            LIDs, states, rates and peers, with tabs between\n"
    "  twill-subnet cut PORT                pull a cable\n"
    "  twill-subnet mend [PORT]             put it back, or all of them\n"
    "  twill-subnet loss PERCENT            as --loss, from now on\n"
    "  twill-subnet errors PORT [COUNTER] [COUNT]    add to a counter (SymbolErrorCounter, 1000)\n"
    "  twill-subnet errors NODE flash       spoil the next firmware that it writes\n"
    "  twill-subnet traffic [FROM [TO [BYTES [SL]]]] send along the routes, and count it (all, all, 1M, 0)\n"
    "  twill-subnet shares PORT [SL...]     how the lanes share the port when these levels are busy (all)\n"
    "  twill-subnet health [NODE]           read the counters, and judge each port\n"
    "  twill-subnet update [FILE [NODE...]] send firmware to every node, or to these: any file of up to 16 MiB\n"
    "  twill-subnet --node NAME -- COMMAND  run a command on another node of the same fabric\n"
    "\n" TOPOLOGY_HELP "\n"
    "Exit status: that of COMMAND. Otherwise 0 good; 1 not up, lost, unhealthy or not updated; 2 bad usage or input.\n";

static bool is_command(const char *word)
{
    static const char *const names[] = {"status", "wait",    "ports",  "cut",    "mend",   "loss",
                                        "errors", "traffic", "shares", "health", "update", NULL};
    const char *const *name = names;
    while (*name && strcmp(*name, word) != 0)
        name++;
    return *name != NULL;
}

static int wait_command(const char *const *words)
{
    double seconds = 60;
    if (words[0] && (words[1] || !parse_real(words[0], &seconds) || seconds < 0))
        cli_refuse("wait takes a number of seconds");
    return inside_wait(seconds, true) ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}

static int run_inside(const char *const *words)
{
    if (!getenv(SUBNET_FOLDER_VARIABLE))
        cli_refuse("%s works inside a fabric: give a shell or a script as the COMMAND after --", words[0]);
    if (!strcmp(words[0], "wait"))
        return wait_command(words + 1);
    if (!strcmp(words[0], "health"))
        return inside_health(words + 1);
    return !strcmp(words[0], "update") ? inside_update(words + 1) : inside_print(words);
}

__attribute__((noreturn)) static void run_on_node(const char *name, char **command)
{
    struct inside_port *ports;
    if (name && inside_list_ports(name, &ports))
        setenv(SUBNET_NODE_VARIABLE, ports[0].node, 1);
    launch_command(command);
}

int main(int argc, char **argv)
{
    int own = 1; /* the arguments before "--" */
    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;
    char **command = argv + own + (own < argc);
    cli_start("twill-subnet", help, own, argv);
    if (argc > 1 && is_command(argv[1])) {
        for (const char *word; cli_more(); cli_operand(&word)) /* for --help, and to refuse other options */
            word = NULL;
        return cli_finish(run_inside((const char *const *)argv + 1));
    }

    const char *topology = NULL, *node = NULL, *stray = NULL;
    double loss = -1;
    uint64_t seed = UINT64_MAX;
    while (cli_more() && !stray)
        if (!cli_text("--topology", &topology) && !cli_text("--node", &node) && !cli_real("--loss", &loss, 0, 100) &&
            !cli_unsigned("--seed", &seed, 0, UINT64_MAX - 1))
            cli_operand(&stray);
    if (stray)
        cli_refuse("unexpected argument '%s': a COMMAND comes after --, and a topology after --topology", stray);
    if (getenv(SUBNET_FOLDER_VARIABLE) && !topology && *command) {
        if (loss >= 0 || seed != UINT64_MAX)
            cli_refuse("--loss and --seed are for a new fabric, which needs --topology here; or use twill-subnet loss");
        run_on_node(node, command);
    }

    static struct fabric fabric;
    const struct node *home = fabric_build(&fabric, topology ? topology : "fattree:4", node);
    fabric.loss = loss > 0 ? loss / 100 : 0;
    fabric.rng.state = seed;
    return launch_fabric(&fabric, home, command);
}
