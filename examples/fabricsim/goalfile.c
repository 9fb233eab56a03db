#include "goalfile.h"

#include <stdlib.h>
#include <string.h>

#include "common/cli.h"
#include "memory.h"

/* A label may be used before it is defined, so these wait for the end of their rank. */
struct dependency {
    uint32_t later, earlier; /* in the workload's names */
    unsigned long line;
    bool on_start;
};

struct reader {
    struct workload *workload;
    struct words *words;
    uint32_t rank;
    uint32_t *labelled, labelled_count; /* tasks */
    struct dependency *dependencies;
    uint32_t dependency_count;
};

bool goalfile_begins(const char *word) { return !strcmp(word, "num_ranks"); }

static uint32_t take_or_any(struct reader *reader, const char *name, bool may_be_any, double highest)
{
    return may_be_any && words_skip(reader->words, "-1") ? ANY : (uint32_t)words_count(reader->words, name, 0, highest);
}

static uint64_t take_bytes(struct words *words)
{
    char *word = words_take(words, "a size"), *last = word + strlen(word) - 1;
    bool has_unit = last > word && *last == 'b';
    if (has_unit)
        *last = '\0';
    uint64_t bytes = value_count(words_where(words), "the size", word, 0, MAX_FLOW_BYTES);
    if (!has_unit)
        words_skip(words, "b");
    return bytes;
}

static uint32_t read_task(struct reader *reader, const char *operation)
{
    static const char *const operations[] = {"calc", "send", "recv", NULL};
    struct words *words = reader->words;
    const enum task_kind kind = (enum task_kind)value_choice(words_where(words), operation, operations);
    uint32_t peer = 0, tag = 0, processor = 0;
    uint64_t amount = kind == TASK_COMPUTE ? 1000 * words_count(words, "the time", 0, 1e13) : take_bytes(words);
    if (kind != TASK_COMPUTE) {
        words_expect(words, kind == TASK_SEND ? "to" : "from");
        peer = take_or_any(reader, "the rank", kind == TASK_RECEIVE, reader->workload->ranks - 1);
    }
    for (;;) {
        if (words_skip(words, "tag"))
            tag = take_or_any(reader, "the tag", kind == TASK_RECEIVE, ANY - 1);
        else if (words_skip(words, "cpu"))
            processor = (uint32_t)words_count(words, "the cpu", 0, UINT32_MAX);
        else if (words_skip(words, "nic"))
            words_count(words, "the nic", 0, UINT32_MAX);
        else
            break;
    }
    return kind == TASK_COMPUTE
               ? workload_add_compute(reader->workload, (struct group){reader->rank, 1, 1}, processor, amount)
               : workload_add_message(reader->workload, kind, reader->rank, peer, tag, amount);
}

static void read_statement(struct reader *reader)
{
    struct workload *workload = reader->workload;
    struct words *words = reader->words;
    const char *first = words_take(words, "a rank's closing }");
    const unsigned long line = words->lines->number;
    bool on_start = false;
    if (words_skip(words, ":")) {
        const uint32_t name = workload_add_name(workload, first);
        const uint32_t task = read_task(reader, words_take(words, "an operation"));
        workload->tasks[task].name = name;
        reader->labelled = memory_reserve(reader->labelled, reader->labelled_count + 1, sizeof task, "its labels");
        reader->labelled[reader->labelled_count++] = task;
    } else if (words_skip(words, "requires") || (on_start = words_skip(words, "irequires"))) {
        struct dependency dependency = {
            .later = workload_add_name(workload, first), .line = line, .on_start = on_start};
        dependency.earlier = workload_add_name(workload, words_take(words, "a label"));
        reader->dependencies =
            memory_reserve(reader->dependencies, reader->dependency_count + 1, sizeof dependency, "its labels");
        reader->dependencies[reader->dependency_count++] = dependency;
    } else {
        read_task(reader, first);
    }
}

static const char *label_of(const struct workload *workload, uint32_t task)
{
    return workload->names + workload->tasks[task].name;
}

static int compare_labels(const void *left, const void *right, void *workload)
{
    return strcmp(label_of(workload, *(const uint32_t *)left), label_of(workload, *(const uint32_t *)right));
}

static uint32_t find_label(const struct reader *reader, uint32_t name, unsigned long line)
{
    const char *label = reader->workload->names + name;
    for (uint32_t low = 0, high = reader->labelled_count; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        const int order = strcmp(label, label_of(reader->workload, reader->labelled[middle]));
        if (order == 0)
            return reader->labelled[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    cli_refuse("%s: line %lu: rank %u has no label '%s'", reader->workload->source, line, reader->rank, label);
}

static void read_rank(struct reader *reader)
{
    struct workload *workload = reader->workload;
    reader->labelled_count = reader->dependency_count = 0;
    words_expect(reader->words, "{");
    while (!words_skip(reader->words, "}"))
        read_statement(reader);
    if (reader->labelled_count)
        qsort_r(reader->labelled, reader->labelled_count, sizeof *reader->labelled, compare_labels, workload);
    for (uint32_t i = 1; i < reader->labelled_count; i++)
        if (!compare_labels(&reader->labelled[i - 1], &reader->labelled[i], workload))
            lines_refuse(reader->words->lines, "rank %u has the label '%s' twice", reader->rank,
                         label_of(workload, reader->labelled[i]));
    for (uint32_t i = 0; i < reader->dependency_count; i++) {
        const struct dependency *dependency = &reader->dependencies[i];
        workload_add_edge(workload,
                          (struct edge){find_label(reader, dependency->earlier, dependency->line),
                                        find_label(reader, dependency->later, dependency->line), dependency->on_start});
    }
}

void goalfile_read(struct workload *workload, struct words *words)
{
    struct reader reader = {.workload = workload, .words = words};
    words_expect(words, "num_ranks");
    const uint64_t ranks = words_count(words, "num_ranks", 1, 1e9);
    workload_set_ranks(workload, words_where(words), (double)ranks);
    snprintf(workload->title, sizeof workload->title, "GOAL");
    bool *seen = memory_alloc(ranks, sizeof *seen, "its labels");
    while (words_peek(words)) {
        words_expect(words, "rank");
        reader.rank = (uint32_t)words_count(words, "the rank", 0, workload->ranks - 1);
        if (seen[reader.rank])
            lines_refuse(words->lines, "rank %u comes twice", reader.rank);
        seen[reader.rank] = true;
        read_rank(&reader);
    }
    memory_free(seen);
    memory_free(reader.labelled);
    memory_free(reader.dependencies);
}
