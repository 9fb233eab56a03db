/* The ring that the course builds, under the model checker. Its second chapter runs this. */
#include "model.h"

#include "../../examples/lessons/tiny_ring.h"

enum {
    MESSAGES = SLOTS + 1 /* so that a slot is used twice */
};

static struct ring ring;

static void setup(void)
{
    ring = (struct ring){0};
    model_share(&ring, sizeof ring);
}

static void produce_or_consume(unsigned thread)
{
    for (uint32_t number = 1; number <= MESSAGES; number++) {
        uint32_t value = number;
        while (!(thread == 0 ? ring_push(&ring, value) : ring_pop(&ring, &value)))
            model_yield();
        MODEL_ASSERT(value == number);
    }
}

int main(void)
{
    static const struct model_scenario scenario = {
        "messages arrive in order", 2, setup, produce_or_consume, NULL, 2000, 2};
    return model_check("examples/lessons/tiny_ring.h", NULL, &scenario, 1);
}
