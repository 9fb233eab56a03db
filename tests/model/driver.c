/* Finds the ordering sites in a header's text, runs the scenarios, then weakens each site in turn. */
#include "engine.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_LINES = 2000
};

struct line {
    bool has_ordering;
    bool has_run;
    bool excused;
    unsigned orders_seen; /* union of the enum model_order values that ran here */
};

static struct line lines[MAX_LINES];
static const char *header_name;
static struct {
    int line;
    unsigned bit;
} weakened;

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

enum model_order driver_order_at(struct model_site site, enum model_order order)
{
    static const char *last_file;
    static bool in_header;
    if (site.file != last_file) {
        last_file = site.file;
        in_header = strcmp(base_name(site.file), header_name) == 0;
    }
    if (!in_header)
        return order;
    lines[site.line].has_run = true;
    lines[site.line].orders_seen |= order;
    return site.line == weakened.line ? (enum model_order)(order & ~weakened.bit) : order;
}

static bool calls_any(const char *text, const char *const *macros)
{
    for (; macros && *macros; macros++) {
        const char *found = strstr(text, *macros);
        if (found && found[strlen(*macros)] == '(')
            return true;
    }
    return false;
}

static bool find_sites(const char *header, const char *const *more_macros)
{
    static const char *const macros[] = {"TWILL_LOAD_ACQUIRE", "TWILL_STORE_RELEASE", "TWILL_CAS", "TWILL_FENCE", NULL};
    FILE *file = fopen(header, "r");
    if (!file) {
        perror(header);
        return false;
    }
    char text[512];
    bool in_implementation = false, excused = false;
    int number = 1, sites = 0;
    for (; number < MAX_LINES && fgets(text, sizeof text, file); number++) {
        const char *start = text + strspn(text, " ");
        in_implementation |= strstr(text, "---- Implementation ----") != NULL;
        excused |= strstr(text, "checker cannot see") != NULL;
        if (strncmp(start, "/*", 2) == 0 || strncmp(start, "* ", 2) == 0)
            continue;
        bool in_macro = *start == '#' || strstr(text, "\\\n");
        if (in_implementation && !in_macro && (calls_any(text, macros) || calls_any(text, more_macros))) {
            lines[number] = (struct line){.has_ordering = true, .excused = excused};
            sites++;
        }
        excused = false;
    }
    fclose(file);
    if (number == MAX_LINES || sites == 0)
        fprintf(stderr, "%s: too long, or no ordering below its Implementation line\n", header);
    return number < MAX_LINES && sites > 0;
}

static bool wants(const struct model_scenario *scenario, enum engine_search search)
{
    return (search == ENGINE_RANDOM ? scenario->random_runs : scenario->preemptions) > 0;
}

static bool passes(const struct model_scenario *scenario, enum engine_search search)
{
    if (!wants(scenario, search))
        return true;
    struct engine_result result = engine_run(scenario, search, false);
    if (result.failure)
        engine_run(scenario, search, true);
    printf("%s: %s: %llu %s runs: %s\n", header_name, scenario->name, result.runs,
           search == ENGINE_RANDOM ? "random" : "bounded", result.failure ? result.failure : "ok");
    return !result.failure;
}

/* Most weakenings fail within a few runs of the right scenario, so all get a short try before any gets a long one. */
static const char *first_failure(const struct model_scenario *scenarios, size_t count)
{
    enum {
        SHORT_RANDOM,
        RANDOM,
        BOUNDED,
        SHORT_RUNS = 500
    };
    for (int round = SHORT_RANDOM; round <= BOUNDED; round++) {
        enum engine_search search = round == BOUNDED ? ENGINE_BOUNDED : ENGINE_RANDOM;
        for (size_t i = 0; i < count; i++) {
            struct model_scenario scenario = scenarios[i];
            if (round == SHORT_RANDOM)
                scenario.random_runs = SHORT_RUNS;
            const char *failure = wants(&scenario, search) ? engine_run(&scenario, search, false).failure : NULL;
            if (failure)
                return failure;
        }
    }
    return NULL;
}

static bool site_is_needed(int number, const struct model_scenario *scenarios, size_t count)
{
    enum {
        SEQ_CST_BIT = MODEL_SEQ_CST & ~MODEL_ACQ_REL
    };
    const struct line *line = &lines[number];
    unsigned bits = line->orders_seen & SEQ_CST_BIT ? SEQ_CST_BIT : line->orders_seen & MODEL_ACQ_REL;
    bool all_seen = true;
    for (unsigned bit = 1; bit <= bits; bit <<= 1) {
        if (!(bits & bit))
            continue;
        weakened.line = number;
        weakened.bit = bit;
        const char *failure = first_failure(scenarios, count);
        const char *lost = bit == MODEL_ACQUIRE ? "acquire" : bit == MODEL_RELEASE ? "release" : "store-load order";
        const char *unseen = line->excused ? "unseen, as its comment says" : "FAILED: no scenario notices";
        printf("%s:%d: without its %s: %s\n", header_name, number, lost, failure ? failure : unseen);
        all_seen &= failure != NULL;
    }
    weakened.line = 0;
    if (all_seen && line->excused)
        printf("%s:%d: FAILED: the comment says that the checker cannot see this, but it can\n", header_name, number);
    return all_seen != line->excused;
}

int model_check(const char *header, const char *const *more_macros, const struct model_scenario *scenarios,
                size_t count)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    header_name = base_name(header);
    if (!find_sites(header, more_macros))
        return 2;
    for (size_t i = 0; i < count; i++)
        if (!passes(&scenarios[i], ENGINE_RANDOM) || !passes(&scenarios[i], ENGINE_BOUNDED))
            return 1;
    bool good = true;
    for (int number = 1; number < MAX_LINES; number++) {
        if (lines[number].has_run) {
            good &= site_is_needed(number, scenarios, count);
        } else if (lines[number].has_ordering) {
            printf("%s:%d: FAILED: no scenario runs this line\n", header_name, number);
            good = false;
        }
    }
    return good ? 0 : 1;
}
