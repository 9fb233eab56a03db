/* The launcher: checks the options, leaves them in the environment with the libraries, and becomes the command. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/pcapwrite.h"
#include "controller.h"

#ifndef LIBRARY_FOLDER
#define LIBRARY_FOLDER "." /* from the launcher's own */
#endif
#define CONTROLLERS "dcqcn, dctcp, swift, timely, nscc or ibcca"
#define LIBRARY "libtwill-verbs.so"

static const char help[] =
    "usage: examples/run verbs [OPTION...] [-- COMMAND [ARG...]]\n"
    "\n"
    "Runs COMMAND and its children with an RDMA device, twill0, and exits with its status. It needs no root, module "
    "or\n"
    "daemon. Without a COMMAND it runs a short demonstration.\n"
    "\n"
    "The network. By default all programs of this user on this machine meet, through shared memory.\n"
    "  --net DIR      meet only those that name the same folder\n"
    "  --udp ADDRESS  speak RoCEv2 to other machines, from this address of ours, on UDP port 4791\n"
    "  --patience S   wait S seconds for a peer that is stopped (without end; 10 on another machine)\n"
    "\n"
    "What happens to each packet that is sent.\n"
    "  --loss P       it is lost, with a probability from 0 to 1\n"
    "  --reorder P    the next one overtakes it\n"
    "  --corrupt P    one of its bits is flipped\n"
    "  --delay-us N   it arrives N microseconds later\n"
    "  --gbps N       it passes a bottleneck of N Gb/s; each process has its own\n"
    "  --cc NAME      RC obeys a congestion controller: " CONTROLLERS "\n"
    "  --seed N       for the random choices (1)\n"
    "\n"
    "Seeing what goes on.\n"
    "  --explain      say on standard error why a call or a completion failed\n"
    "  --pcap FILE    capture the packets of all processes\n"
    "  --stats FILE   each process appends a line of packet counts\n"
    "\n"
    "  --only FORM    give the program only the `preloaded` library, or only the `replacement` ones\n"
    "\n"
    "  examples/run verbs -- ibv_rc_pingpong -g 0 &\n"
    "  examples/run verbs --loss 0.01 -- ibv_rc_pingpong -g 0 localhost\n";

static const char *given[32]; /* by place in setting_list */

static bool was_given(const char *option)
{
    size_t i = 0;
    while (strcmp(setting_list[i].option, option) != 0)
        i++;
    return given[i];
}

static void export(const char *variable, const char *first, const char *separator, const char *second)
{
    char *value;
    bool both = first && *first && second && *second;
    if (asprintf(&value, "%s%s%s", first ? first : "", both ? separator : "", second ? second : "") < 0 ||
        setenv(variable, value, true))
        cli_refuse("%s: %s", variable, strerror(errno));
    free(value);
}

/* Paths are made absolute, since a process may start elsewhere. */
static bool take_setting(void)
{
    for (size_t i = 0; setting_list[i].option; i++) {
        const struct setting *setting = &setting_list[i];
        char here[PATH_MAX];
        bool flag;
        if (setting->kind == SETTING_FLAG ? !cli_flag(setting->option, &flag) : !cli_text(setting->option, &given[i]))
            continue;
        const char *value = setting->kind == SETTING_FLAG ? "1" : given[i];
        bool is_relative = setting->kind == SETTING_PATH && *value && *value != '/';
        if (is_relative && strcmp(value, "-") == 0)
            cli_refuse("%s needs a path, since standard output is the command's", setting->option);
        if (is_relative && !getcwd(here, sizeof here))
            cli_refuse("%s: %s", value, strerror(errno));
        export(setting->variable, is_relative ? here : NULL, "/", value);
        return true;
    }
    return false;
}

static void check_address(const char *text)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM}, *address;
    if (getaddrinfo(text, NULL, &hints, &address))
        cli_refuse("--udp: '%s' is not a numeric address", text);
    bool needs_interface = strncasecmp(text, "fe80:", 5) == 0; /* which the library finds */
    int fd = socket(address->ai_family, SOCK_DGRAM, 0);
    if (fd < 0 || (!needs_interface && bind(fd, address->ai_addr, address->ai_addrlen)))
        cli_refuse("--udp: cannot use %s: %s", text, strerror(errno));
    close(fd);
    freeaddrinfo(address);
}

static void check_settings(const struct settings *settings)
{
    struct twill_cc_config controller;
    char path[PATH_MAX];
    int folder;
    const char *complaint = settings->cc ? controller_config(&controller, settings) : NULL;
    if (complaint)
        cli_refuse("--cc %s: %s. Try " CONTROLLERS, settings->cc, complaint);
    if (settings->udp)
        check_address(settings->udp);
    if ((complaint = settings_open_network(settings, &folder, path, sizeof path)))
        cli_refuse("%s", complaint);

    if (was_given("--seed") && settings->loss + settings->reorder + settings->corrupt == 0 && !settings->cc)
        cli_warn("--seed has no effect without --loss, --reorder, --corrupt or --cc");
}

static bool is_one_file(const char *a, const char *b)
{
    struct stat of_a, of_b;
    return a && b && stat(a, &of_a) == 0 && stat(b, &of_b) == 0 && S_ISREG(of_a.st_mode) &&
           of_a.st_dev == of_b.st_dev && of_a.st_ino == of_b.st_ino;
}

static int open_output(const char *path, char **command)
{
    for (; *command; command++)
        if (is_one_file(path, *command))
            cli_refuse("%s is also given to the command, and would be spoilt", *command);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0666);
    if (fd < 0)
        cli_refuse("%s: %s", path, strerror(errno));
    return fd;
}

/* Processes that are still writing to it hold a lock, and then we join them. */
static void start_capture(const char *path, char **command)
{
    struct stat status;
    int fd = open_output(path, command);
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        cli_refuse("--pcap: %s is no ordinary file", path);
    if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return;
    FILE *file = ftruncate(fd, 0) ? NULL : fdopen(fd, "a");
    if (file)
        pcap_write_header(file);
    if (!file || fclose(file))
        cli_refuse("%s: %s", path, strerror(errno));
}

static const char *find_libraries(void)
{
    static char folder[PATH_MAX];
    char path[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        cli_refuse("/proc/self/exe: %s", strerror(errno));
    *strrchr(folder, '/') = '\0';
    snprintf(path, sizeof path, "%s/" LIBRARY, folder);
    if (access(path, R_OK))
        snprintf(path, sizeof path, "%s/" LIBRARY_FOLDER "/" LIBRARY, folder);
    if (!realpath(path, folder))
        cli_refuse("%s: %s", path, strerror(errno));
    *strrchr(folder, '/') = '\0';
    if (strpbrk(folder, ":;"))
        cli_refuse("the loader cannot take a folder with a colon or a semicolon in its name: %s", folder);
    return folder;
}

/* The preloaded library comes before any libibverbs, wherever a program finds that. The replacements serve a program
 * that opens libibverbs by name, and a machine that has none. */
static void offer_libraries(const char *folder, const char *only)
{
    char library[PATH_MAX + sizeof LIBRARY];
    bool has_space = strchr(folder, ' '); /* which LD_PRELOAD cannot hold */
    if (only && strcmp(only, "preloaded") != 0 && strcmp(only, "replacement") != 0)
        cli_refuse("--only takes preloaded or replacement, not '%s'", only);
    if (!only || *only == 'r' || has_space)
        export("LD_LIBRARY_PATH", getenv("LD_LIBRARY_PATH"), ":", folder);
    if (!only || *only == 'p') {
        snprintf(library, sizeof library, "%s/" LIBRARY, folder);
        export("LD_PRELOAD", getenv("LD_PRELOAD"), ":", has_space ? LIBRARY : library);
        export("ASAN_OPTIONS", "verify_asan_link_order=0", ":", getenv("ASAN_OPTIONS"));
    }
}

int main(int argc, char **argv)
{
    int options_end = 1;
    while (options_end < argc && strcmp(argv[options_end], "--") != 0)
        options_end++;
    char **command = argv + options_end + (options_end < argc);

    const char *only = NULL, *stray = NULL;
    cli_start("verbs", help, options_end, argv);
    while (cli_more() && !stray)
        if (!take_setting() && !cli_text("--only", &only))
            cli_operand(&stray);
    if (stray)
        cli_refuse("put -- before the command '%s'", stray);

    struct settings settings;
    const char *complaint = settings_read(&settings), *folder = find_libraries();
    if (complaint)
        cli_refuse("%s", complaint);
    check_settings(&settings);
    offer_libraries(folder, only);
    if (was_given("--stats"))
        close(open_output(settings.stats, command));
    if (is_one_file(settings.stats, settings.pcap))
        cli_refuse("--stats and --pcap name one file");
    if (was_given("--pcap"))
        start_capture(settings.pcap, command);

    char demonstration[PATH_MAX + 16], *alone[] = {demonstration, NULL};
    if (!*command) {
        snprintf(demonstration, sizeof demonstration, "%s/demonstration", folder);
        export("TWILL_VERBS_EXPLAIN", "1", "", NULL);
        command = alone;
    }
    execvp(*command, command);
    int error = errno;
    cli_warn("%s: %s", *command, strerror(error));
    return error == ENOENT ? 127 : 126;
}
