// The C wrapper over Google Benchmark, and the main() of every benchmark. Prints tab-separated rows.
#include "bench.h"

#include <benchmark/benchmark.h>
#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace
{
constexpr int rounds = 11;

struct Samples {
    std::string unit;
    std::vector<double> values;

    double median() const
    {
        std::vector<double> sorted = values;
        std::sort(sorted.begin(), sorted.end());
        return sorted[sorted.size() / 2];
    }
};

struct Contender {
    std::string name;
    std::string peer; // empty for twill
    bench_entry entry;
    benchmark::IterationCount iterations;
    Samples seconds; // for one iteration
    Samples results; // given by bench_result, in place of those
    std::map<std::string, Samples> figures;
    double charged_seconds = 0;
};

std::deque<Contender> &contenders()
{
    static std::deque<Contender> all;
    return all;
}

std::vector<int> allowed_cpus;
} // namespace

struct bench {
    benchmark::State &state;
    Contender &contender;
};

void bench_add(bench_entry entry)
{
    Contender &added =
        contenders().emplace_back(Contender{entry.name, entry.peer ? entry.peer : "", entry, 0, {}, {}, {}});
    added.entry.name = added.name.c_str();
}

const bench_entry *bench_entry_of(const bench *b) { return &b->contender.entry; }
uint64_t bench_iterations(const bench *b) { return static_cast<uint64_t>(b->state.max_iterations); }

uint64_t bench_start(bench *b)
{
    b->state.KeepRunningBatch(b->state.max_iterations);
    return bench_iterations(b);
}

void bench_stop(bench *b) { b->state.KeepRunningBatch(b->state.max_iterations); }

void bench_charge(bench *b, double seconds) { b->contender.charged_seconds = seconds; }

void bench_check(const bench *b, bool right, const char *complaint)
{
    if (right)
        return;
    const Contender &c = b->contender;
    std::fprintf(stderr, "%s, %s: %s\n", c.name.c_str(), c.peer.empty() ? "twill" : c.peer.c_str(), complaint);
    std::_Exit(1);
}

void bench_result(bench *b, double ns) { b->contender.results.values.push_back(ns); }

void bench_figure(bench *b, const char *figure, double value, const char *unit)
{
    Samples &samples = b->contender.figures[figure];
    samples.unit = unit;
    samples.values.push_back(value);
}

void bench_pin(unsigned cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(allowed_cpus[cpu % allowed_cpus.size()], &set);
    sched_setaffinity(0, sizeof set, &set);
}

namespace
{
struct Recorder : benchmark::BenchmarkReporter {
    std::vector<Contender *> turns;
    size_t next = 0;

    bool ReportContext(const Context &) override { return true; }
    void ReportRuns(const std::vector<Run> &runs) override
    {
        Contender &contender = *turns[next++];
        contender.iterations = runs[0].iterations;
        double seconds = runs[0].real_accumulated_time / static_cast<double>(runs[0].iterations);
        contender.seconds.values.push_back(contender.charged_seconds > 0 ? contender.charged_seconds : seconds);
    }
};

// The first turn of a contender finds the number of iterations that its later turns use.
void take_turns(const std::vector<Contender *> &field, int count)
{
    Recorder recorder;
    for (int round = 0; round < count; round++) {
        for (Contender *c : field) {
            auto *turn = benchmark::RegisterBenchmark(c->name.c_str(), [c](benchmark::State &state) {
                bench b{state, *c};
                bench_pin(0);
                c->entry.run(&b);
            });
            turn->UseRealTime();
            if (c->iterations)
                turn->Iterations(c->iterations);
            else
                turn->MinTime(c->entry.seconds > 0 ? c->entry.seconds : 0.02);
            recorder.turns.push_back(c);
        }
    }
    benchmark::RunSpecifiedBenchmarks(&recorder);
    benchmark::ClearRegisteredBenchmarks();
}

double score(const Contender &c)
{
    if (!c.results.values.empty())
        return c.results.median();
    double seconds = c.seconds.median() / (c.entry.work > 0 ? c.entry.work : 1);
    return c.entry.unit == BENCH_NS ? seconds * 1e9 : (c.entry.unit == BENCH_GBPS ? 1e-9 : 1e-6) / seconds;
}

std::string number(double value)
{
    char text[32];
    std::snprintf(text, sizeof text, "%.*f", value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3, value);
    return text;
}

void print_row(const std::string &name, double ours, const std::string &peer, double theirs, const std::string &unit,
               bool more_is_better)
{
    std::string ratio = ours > 0 && theirs > 0 ? number(more_is_better ? ours / theirs : theirs / ours) : "-";
    std::printf("%s\t%s\t%s\t%s\t%s\t%s\n", name.c_str(), number(ours).c_str(), peer.empty() ? "-" : peer.c_str(),
                peer.empty() ? "-" : number(theirs).c_str(), unit.c_str(), ratio.c_str());
    std::fflush(stdout);
}

void print_pair(const std::string &name, const Contender &twill, const Contender *peer)
{
    static const char *const units[] = {"ns", "Gb/s", "M/s"};
    print_row(name, score(twill), peer ? peer->peer : "", peer ? score(*peer) : 0, units[twill.entry.unit],
              twill.entry.unit != BENCH_NS);
    for (const auto &[figure, samples] : twill.figures) {
        bool both = peer && peer->figures.count(figure);
        print_row(std::string(name).append("/").append(figure), samples.median(), both ? peer->peer : "",
                  both ? peer->figures.at(figure).median() : 0, samples.unit, false);
    }
}

void run_case(const Contender &twill, bool every_peer)
{
    std::vector<Contender *> field;
    for (Contender &c : contenders())
        if (c.name == twill.name)
            field.push_back(&c);
    take_turns(field, 1);
    for (Contender *c : field) {
        c->seconds.values.clear();
        c->results.values.clear();
        c->figures.clear();
    }
    take_turns(field, twill.entry.rounds > 0 ? twill.entry.rounds : rounds);

    const Contender *fastest = nullptr;
    for (const Contender *c : field) {
        bool ahead =
            !fastest || (c->entry.unit == BENCH_NS ? score(*c) < score(*fastest) : score(*c) > score(*fastest));
        if (!c->peer.empty() && !c->entry.aside && ahead)
            fastest = c;
    }
    print_pair(twill.name, twill, fastest);
    for (const Contender *c : field)
        if (!c->peer.empty() && c != fastest && (c->entry.aside || every_peer))
            print_pair(twill.name + "/aside", twill, c);
}
} // namespace

// Arguments: a prefix of case names, and "all" to show the slower peers too.
int main(int argc, char **argv)
{
    std::string prefix = argc > 1 ? argv[1] : "";
    bool every_peer = argc > 2 && std::string(argv[2]) == "all";

    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &set))
            allowed_cpus.push_back(cpu);

    int no_arguments = 1;
    benchmark::Initialize(&no_arguments, argv);
    for (const Contender &c : contenders())
        if (c.peer.empty() && c.name.compare(0, prefix.size(), prefix) == 0)
            run_case(c, every_peer);
}
