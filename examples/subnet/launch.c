#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/cli.h"
#include "inside.h"
#include "server.h"

#define LIBRARY "libibumad.so.3"
#ifndef SUBNET_LIBRARY_FOLDER /* from an installed program's folder to its library's */
#define SUBNET_LIBRARY_FOLDER "."
#endif

static char folder[80];
static pid_t folder_owner;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_folder(void)
{
    if (getpid() == folder_owner)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static const char *in_folder(const char *name)
{
    static char path[sizeof((struct sockaddr_un *)NULL)->sun_path];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* A socket's path is short, and that of a folder in a search path has no colon. */
static void make_folder(void)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || *parent != '/' || strlen(parent) > 50 || strpbrk(parent, ":;"))
        parent = "/tmp";
    snprintf(folder, sizeof folder, "%s/twill-subnet-XXXXXX", parent);
    if (!mkdtemp(folder))
        cli_refuse("cannot make a folder in %s: %s", parent, strerror(errno));
    folder_owner = getpid();
    atexit(remove_folder);
}

/* Without its own library a tool would reach the machine's real fabric, so that must be there. */
static void link_program_and_library(void)
{
    char program[PATH_MAX], library[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        cli_refuse("/proc/self/exe: %s", strerror(errno));
    int length = (int)(strrchr(program, '/') - program);
    snprintf(library, sizeof library, "%.*s/" SUBNET_LIBRARY_FOLDER "/" LIBRARY, length, program);
    if (access(library, R_OK))
        snprintf(library, sizeof library, "%.*s/" LIBRARY, length, program);
    if (access(library, R_OK))
        cli_refuse("its own " LIBRARY " is missing from %.*s/" SUBNET_LIBRARY_FOLDER, length, program);
    if (mkdir(in_folder("path"), 0700) || symlink(program, in_folder("path/twill-subnet")) ||
        symlink(library, in_folder("path/" LIBRARY)) || close(creat(in_folder(SUBNET_ISSM), 0600)))
        cli_refuse("%s: %s", folder, strerror(errno));
}

static int listen_in_folder(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, in_folder(SUBNET_SOCKET), sizeof address.sun_path);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SOMAXCONN))
        cli_refuse("%s: %s", address.sun_path, strerror(errno));
    return listener;
}

static void extend_search_path(const char *variable, const char *if_empty, const char *after)
{
    const char *old = getenv(variable);
    char *value;
    old = old && *old ? old : if_empty;
    if (asprintf(&value, "%s%s%s%s", in_folder("path"), *old ? ":" : "", old, after) < 0 || setenv(variable, value, 1))
        cli_refuse("%s: %s", variable, strerror(errno));
    free(value);
}

static void attach(const struct node *node)
{
    extend_search_path("PATH", "/usr/bin:/bin", ":/usr/sbin"); /* where Debian keeps the tools */
    extend_search_path("LD_LIBRARY_PATH", "", "");
    setenv(SUBNET_FOLDER_VARIABLE, folder, 1);
    setenv(SUBNET_NODE_VARIABLE, node->name, 1);
    /* OpenSM must not mix this fabric's LIDs and keys into what it keeps of a real one. */
    setenv("OSM_CACHE_DIR", folder, 0);
    setenv("OSM_TMP_DIR", folder, 0);
}

void launch_command(char **command)
{
    execvp(command[0], command);
    int error = errno;
    cli_warn("%s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

int launch_fabric(struct fabric *fabric, const struct node *node, char **command)
{
    static const int watched[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t set, before;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof watched / sizeof watched[0]; i++)
        sigaddset(&set, watched[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, &before);

    make_folder();
    link_program_and_library();
    int listener = listen_in_folder(), signals = signalfd(-1, &set, SFD_CLOEXEC);
    pid_t child = signals < 0 ? -1 : fork();
    if (child < 0)
        cli_refuse("cannot start the command: %s", strerror(errno));
    if (child == 0) {
        close(listener);
        sigprocmask(SIG_SETMASK, &before, NULL);
        attach(node);
        if (*command)
            launch_command(command);
        exit(cli_finish(inside_demo()));
    }
    return server_run(fabric, listener, signals, child);
}
