/* With no COMMAND: OpenSM brings the subnet up, a cable fails, and OpenSM routes round it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "inside.h"
#include "umad/connection.h"

enum {
    PATIENCE_SECONDS = 600
};

static pid_t start_opensm(void)
{
    char log[256];
    snprintf(log, sizeof log, "%s/opensm.log", getenv(SUBNET_FOLDER_VARIABLE));
    char *arguments[] = {"opensm", "-F", "/dev/null", "-f", log, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t manager;
    int error = posix_spawnp(&manager, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        cli_refuse("opensm: %s. Do not install it, which starts it on any real fabric. On Debian:\n"
                   "  apt-get install --no-install-recommends libopensm9 libosmvendor5 libwrap0\n"
                   "  apt-get download opensm && dpkg -x opensm_*.deb opensm && PATH=$PATH:$PWD/opensm/usr/sbin",
                   strerror(error));
    return manager;
}

static void wait_for_subnet(pid_t manager)
{
    fflush(stdout);
    for (int second = 0; !inside_wait(1, false); second++)
        if (second == PATIENCE_SECONDS || waitpid(manager, NULL, WNOHANG))
            cli_fail("OpenSM did not bring the subnet up");
    inside_print((const char *[]){"status", NULL});
}

/* The last adapter that the manager has reached, or the last switch if there is none: the list has adapters first. */
static char *far_node(void)
{
    struct inside_port *ports;
    size_t count = inside_list_ports(NULL, &ports);
    const char *far = NULL;
    for (size_t i = 0; i < count && (!far || !ports[i].of_switch); i++)
        if (ports[i].active && strcmp(ports[i].node, connection_node()) != 0)
            far = ports[i].node;
    char *name = far ? strdup(far) : NULL;
    inside_free_ports(ports, count);
    return name;
}

/* A route reads "H000[1] > E00[3] > H001". */
static void cut_middle_of(char *route)
{
    static const char arrow[] = "] > ";
    unsigned cables = 0;
    for (const char *at = route; (at = strstr(at, arrow)); at++)
        cables++;
    for (unsigned i = 0; i < cables / 2; i++)
        route = strstr(route, arrow) + strlen(arrow);
    *strstr(route, arrow) = '\0';
    char *port = strrchr(route, '[');
    *port++ = '\0';
    inside_print((const char *[]){"cut", route, port, NULL});
}

int inside_demo(void)
{
    pid_t manager = start_opensm();
    puts("1. OpenSM finds the nodes, gives them addresses and fills their tables.\n");
    wait_for_subnet(manager);
    char *far = far_node();
    if (!far)
        cli_fail("%s is linked to nothing, so there is no cable to cut", connection_node());
    const char *const flow[] = {"traffic", connection_node(), far, NULL};
    char *route;
    if (inside_ask(flow, &route))
        cli_fail("%s", route);
    fputs(route, stdout);

    puts("\n2. A cable on that route fails.\n");
    int status;
    kill(manager, SIGSTOP); /* or it would have healed the route before the next line */
    waitpid(manager, &status, WUNTRACED);
    cut_middle_of(route + strlen("To : ") + strlen(far));
    inside_print(flow);

    puts("\n3. A switch sends a trap, and OpenSM sweeps again.\n");
    kill(manager, SIGCONT);
    wait_for_subnet(manager);
    if (inside_print(flow))
        puts("This fabric has no other way there.");

    puts("\n4. The cable is mended.\n");
    inside_print((const char *[]){"mend", NULL});
    wait_for_subnet(manager);
    status = inside_print((const char *[]){"traffic", connection_node(), "all", NULL});
    puts("\nTo do this by hand, give a shell as the COMMAND; --help lists what works inside.");
    kill(manager, SIGKILL);
    waitpid(manager, NULL, 0);
    free(route);
    free(far);
    return status;
}
