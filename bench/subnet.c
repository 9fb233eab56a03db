// What the fabric's process spends on one sweep by OpenSM, beside ibsim. The script subnet_sweep does the work.
// Needs: libibumad-dev infiniband-diags ibsim-utils
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

#ifndef BENCH_DIR
#define BENCH_DIR "bench"
#endif

static cpu_set_t all_cpus;

/* Once, since even a build that has nothing to do takes a second. */
static void build_program(struct bench *b)
{
    char path[4096];
    if (getenv("SUBNET_PROGRAM"))
        return;
    FILE *script = popen("\"$BENCH_DIR/../examples/run\" --build subnet", "r");
    bool named = script && fgets(path, sizeof path, script);
    bench_check(b, script && !pclose(script) && named, "examples/subnet did not build");
    path[strcspn(path, "\n")] = '\0';
    setenv("SUBNET_PROGRAM", path, 1);
}

static void sweep(struct bench *b)
{
    double cpu_ns = 0, peak_kb = 0, wall_ns = 0;
    setenv("BENCH_DIR", BENCH_DIR, 1);
    setenv("SIMULATOR", bench_entry_of(b)->peer ? "ibsim" : "twill", 1);
    sched_setaffinity(0, sizeof all_cpus, &all_cpus); /* OpenSM has many threads, and its users do not pin it */
    build_program(b);
    BENCH_LOOP (b) {
        FILE *script = popen("\"$BENCH_DIR/subnet_sweep\" \"$SIMULATOR\" fattree:16", "r");
        bool measured = script && fscanf(script, "%lf %lf %lf", &cpu_ns, &peak_kb, &wall_ns) == 3;
        bench_check(b, script && !pclose(script) && measured, "the subnet did not come up");
    }
    bench_charge(b, cpu_ns / 1e9);
    bench_figure(b, "memory", peak_kb / 1e3, "MB");
    bench_figure(b, "wall", wall_ns / 1e9, "s");
}

BENCH_REGISTER
{
    sched_getaffinity(0, sizeof all_cpus, &all_cpus);
    struct bench_entry entry = {.name = "subnet/sweep/1344", .run = sweep, .rounds = 3};
    bench_add(entry);
    entry.peer = "ibsim";
    if (system("command -v ibsim ibsim-run >/dev/null") == 0)
        bench_add(entry);
}
