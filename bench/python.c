/* Reed-Solomon decoding of a numpy array from Python, beside the same call from C. Both copy the received codewords,
 * decode the copy and keep a result for each. python.py runs on the same CPU, and is told how often to do so. */
// Needs: python3-numpy
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <twill/phy/rsfec.h>
#include <unistd.h>

#include "../examples/common/rng.h"
#include "bench.h"

#ifndef BENCH_DIR
#define BENCH_DIR "bench"
#endif

enum {
    CODEWORDS = 1000,
    BYTES = CODEWORDS * TWILL_RSFEC_MAX_BYTES
};

static struct twill_rsfec rs;
static uint8_t received[BYTES];

static void make_received(size_t errors)
{
    struct rng rng = {1};
    twill_rsfec_init(&rs, TWILL_RSFEC_544_514);
    rng_fill(&rng, received, sizeof received);
    twill_rsfec_encode(&rs, received, CODEWORDS);
    for (size_t i = 0; i < CODEWORDS * errors; i++) /* each in its own stretch of 17 runs of four symbols */
        received[i / errors * TWILL_RSFEC_MAX_BYTES + i % errors * 85 + 5 * rng_below(&rng, 17)] ^=
            (uint8_t)(1 + rng_below(&rng, 255));
}

static void from_c(struct bench *b)
{
    static uint8_t copy[BYTES];
    static struct twill_rsfec_result results[CODEWORDS];
    size_t errors = bench_entry_of(b)->argument, corrected = 0;
    make_received(errors);
    BENCH_LOOP (b) {
        memcpy(copy, received, sizeof copy);
        twill_rsfec_decode(&rs, results, copy, CODEWORDS);
        BENCH_CLOBBER(results);
    }
    for (size_t i = 0; i < CODEWORDS; i++)
        corrected += results[i].corrected_symbols;
    bench_check(b, corrected == CODEWORDS * errors, "wrong count of corrected symbols");
}

static FILE *to_python, *from_python;

static void start_python(const struct bench *b)
{
    int down[2], up[2];
    bench_check(b, !pipe(down) && !pipe(up), "no pipe");
    if (fork() == 0) {
        dup2(down[0], STDIN_FILENO);
        dup2(up[1], STDOUT_FILENO);
        close(down[1]);
        execl(BENCH_DIR "/../examples/run", "run", "python", BENCH_DIR "/python.py", (char *)NULL);
        _exit(127);
    }
    close(down[0]);
    close(up[1]);
    to_python = fdopen(down[1], "w");
    from_python = fdopen(up[0], "r");
}

/* The symbols that the last of so many calls corrected. */
static unsigned long ask_python(const struct bench *b, uint64_t calls, size_t new_bytes)
{
    char reply[32];
    fprintf(to_python, "%llu %zu\n", (unsigned long long)calls, new_bytes);
    fwrite(received, 1, new_bytes, to_python);
    bench_check(b, !fflush(to_python) && fgets(reply, sizeof reply, from_python), "Python has ended");
    return strtoul(reply, NULL, 10);
}

static void from_numpy(struct bench *b)
{
    size_t errors = bench_entry_of(b)->argument;
    if (!to_python)
        start_python(b);
    make_received(errors);
    ask_python(b, 1, sizeof received);
    unsigned long corrected = ask_python(b, bench_start(b), 0);
    bench_stop(b);
    bench_check(b, corrected == CODEWORDS * errors, "wrong count of corrected symbols");
}

BENCH_REGISTER
{
    for (size_t errors = 0; errors <= 8; errors += 8) {
        struct bench_entry entry = {.name = errors ? "python/rsfec/decode8" : "python/rsfec/decode0",
                                    .run = from_numpy,
                                    .unit = BENCH_GBPS,
                                    .work = 8.0 * BYTES,
                                    .argument = errors};
        bench_add(entry);
        entry.peer = "the same call from C";
        entry.run = from_c;
        bench_add(entry);
    }
}
