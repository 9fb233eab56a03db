#include <assert.h>
#include <twill/fabric/spray.h>

int main(void)
{
    uint8_t penalties[TWILL_SPRAY_BYTES(TWILL_SPRAY_BITMAP, 4)];
    struct twill_spray_config config = twill_spray_config_default(TWILL_SPRAY_BITMAP, 4);
    struct twill_spray spray;
    assert(twill_spray_size(config) == 2 && !twill_spray_init(&spray, penalties, sizeof penalties, config));
    twill_spray_on_feedback(&spray, 0, 2, TWILL_SPRAY_LOST);
    unsigned used = 0;
    for (uint32_t packet = 0; packet < 12; packet++)
        used |= 1u << twill_spray_next(&spray, packet * 0x9e3779b9u);
    assert(used == 0xb);

    assert(!twill_spray_init(&spray, NULL, 0, twill_spray_config_default(TWILL_SPRAY_REPS, 256)));
    twill_spray_on_feedback(&spray, 0, 77, TWILL_SPRAY_CLEAR);
    assert(twill_spray_next(&spray, 0) == 77 && *twill_spray_strerror(TWILL_SPRAY_ERR_VALUES));
}
