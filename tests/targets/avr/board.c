/* The board that known_main.c expects, on emulator.c. */
#include "../../../examples/firmware/board.h"

char *ultoa(unsigned long value, char *text, int radix); /* avr-libc's */

#define GPIOR0 (*(volatile uint8_t *)0x3e)
#define GPIOR1 (*(volatile uint8_t *)0x4a)

void board_print(const char *text)
{
    while (*text)
        GPIOR0 = (uint8_t)*text++;
}

void board_print_number(uint32_t number)
{
    char digits[11];
    board_print(ultoa(number, digits, 10));
}

int main(void)
{
    GPIOR1 = (uint8_t)firmware_main();
    return 0;
}
