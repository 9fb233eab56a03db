/* stamped.h under the C11 memory model: elements of three words, some by the escape word, through a ring of two. */
#include "model.h"

#include <twill/queue/stamped.h>

struct element {
    uint32_t number, inverse, last;
};
TWILL_STAMPED_DEFINE(elements, struct element)

static const struct twill_stamped_config config = {2, sizeof(struct element)};
static uint64_t memory[TWILL_STAMPED_BYTES(2, sizeof(struct element)) / 8];
static struct twill_stamped_producer producer;
static struct twill_stamped_consumer consumer;

static void setup(void)
{
    MODEL_ASSERT(!twill_stamped_init(memory, sizeof memory, config));
    MODEL_ASSERT(!elements_producer_attach(&producer, memory, sizeof memory));
    MODEL_ASSERT(!elements_consumer_attach(&consumer, memory, sizeof memory));
    model_share(memory, sizeof memory);
}

static void stream(unsigned index)
{
    static const uint32_t steps[] = {1, 7, 0, 7, 1};
    for (uint32_t number = 0; number < 5; number++) {
        struct element sent = {number, ~number, steps[number] - TWILL_STAMPED_BIAS_}, got = sent;
        while (index == 0 ? !elements_push(&producer, &sent) : !elements_pop(&consumer, &got))
            model_yield();
        MODEL_ASSERT(got.number == sent.number && got.inverse == sent.inverse && got.last == sent.last);
    }
}

static void setup_blank(void)
{
    __builtin_memset(memory, 0, sizeof memory);
    model_share(memory, sizeof memory);
}

static void attach_during_init(unsigned index)
{
    if (index == 0) {
        twill_stamped_init(memory, sizeof memory, config);
        return;
    }
    enum twill_stamped_error error = elements_consumer_attach(&consumer, memory, sizeof memory);
    MODEL_ASSERT(error == TWILL_STAMPED_OK || error == TWILL_STAMPED_ERR_MAGIC);
}

int main(void)
{
    static const struct model_scenario scenarios[] = {
        {"a stream", 2, setup, stream, NULL, 10000, 2},
        {"attach during init", 2, setup_blank, attach_during_init, NULL, 1000, 2},
    };
    return model_check("include/twill/queue/stamped.h", NULL, scenarios, sizeof scenarios / sizeof *scenarios);
}
