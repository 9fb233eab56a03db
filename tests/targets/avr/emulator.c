/* Runs an ATmega2560 that has all of its external RAM fitted. A byte stored in GPIOR0 is printed, and one stored in
 * GPIOR1 is the exit status. */
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <simavr/sim_io.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    GPIOR0 = 0x3e,
    GPIOR1 = 0x4a
};

static void on_store(avr_t *avr, avr_io_addr_t address, uint8_t value, void *unused)
{
    (void)avr, (void)unused;
    if (address == GPIOR1)
        exit(value);
    putchar(value);
}

int main(int argc, char **argv)
{
    static elf_firmware_t firmware;
    avr_t *avr = avr_make_mcu_by_name("atmega2560");
    if (argc != 2 || !avr || elf_read_firmware(argv[1], &firmware))
        return 2;
    avr->ramend = 0xfffe;
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr_register_io_write(avr, GPIOR0, on_store, NULL);
    avr_register_io_write(avr, GPIOR1, on_store, NULL);
    while (avr_run(avr) == cpu_Running)
        continue;
    return 2;
}
