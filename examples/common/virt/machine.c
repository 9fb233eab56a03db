#include "machine.h"

#include <stdarg.h>
#include <stddef.h>

enum {
    SEMIHOSTING_WRITE_CHARACTER = 0x03,
    SEMIHOSTING_EXIT = 0x20,
    APPLICATION_EXIT = 0x20026
};

static void call_host(uint32_t operation, const void *argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("svc 0x123456" : "+r"(r0) : "r"(r1) : "memory");
}

__attribute__((noreturn)) static void leave(uint32_t status)
{
    for (;;)
        call_host(SEMIHOSTING_EXIT, (const uint32_t[]){APPLICATION_EXIT, status});
}

__attribute__((used)) static void run(void)
{
    machine_main();
    leave(0);
}

/* The stack ends 16 MiB into the RAM. QEMU's loader has already zeroed the static variables. */
__attribute__((naked)) void _start(void) { __asm__("mov sp, #0x41000000\n b run"); }

uint32_t *machine_map_pci(uint32_t id)
{
    enum {
        PCI_ID = 0,
        PCI_COMMAND = 1,
        PCI_BAR0 = 4,
        MEMORY_AND_BUS_MASTER = 6,
        WINDOW = 0x10000000
    };
    volatile uint32_t *slot = (volatile uint32_t *)0x3f008000;
    if (slot[PCI_ID] != id)
        machine_fail("PCI slot 1 holds another device: %u\n", (unsigned)slot[PCI_ID]);
    slot[PCI_BAR0] = WINDOW;
    slot[PCI_BAR0 + 1] = 0;
    slot[PCI_COMMAND] = MEMORY_AND_BUS_MASTER;
    return (uint32_t *)WINDOW;
}

uint32_t *machine_find_virtio(uint32_t type)
{
    enum {
        FIRST = 0x0a000000,
        STRIDE = 0x200,
        COUNT = 32,
        DEVICE_ID = 2
    };
    for (uintptr_t address = FIRST; address < FIRST + COUNT * STRIDE; address += STRIDE)
        if (((volatile uint32_t *)address)[DEVICE_ID] == type)
            return (uint32_t *)address;
    machine_fail("there is no virtio device of type %u\n", (unsigned)type);
}

void machine_fill_block(char *buffer, uint32_t block)
{
    char line[] = "block 000000000\n";
    for (size_t digit = sizeof line - 3; block != 0; digit--, block /= 10)
        line[digit] = (char)('0' + block % 10);
    for (size_t i = 0; i < MACHINE_BLOCK_BYTES; i++)
        buffer[i] = line[i % (sizeof line - 1)];
}

void machine_check_block(const char *buffer, uint32_t block)
{
    char wanted[MACHINE_BLOCK_BYTES];
    machine_fill_block(wanted, block);
    for (size_t i = 0; i < MACHINE_BLOCK_BYTES; i++)
        if (buffer[i] != wanted[i])
            machine_fail("block %u came back changed\n", (unsigned)block);
}

static void print_text(const char *text)
{
    for (; *text; text++)
        call_host(SEMIHOSTING_WRITE_CHARACTER, text);
}

static void print_number(unsigned number)
{
    char digits[11] = {0}, *first = digits + 10;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    print_text(first);
}

void machine_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%')
            call_host(SEMIHOSTING_WRITE_CHARACTER, format);
        else if (*++format == 's')
            print_text(va_arg(arguments, const char *));
        else
            print_number(va_arg(arguments, unsigned));
    }
    va_end(arguments);
}

void machine_fail(const char *format, unsigned value)
{
    print_text("failed: ");
    machine_print(format, value);
    leave(1);
}

/* All that the headers need of a C library. Volatile, or the compiler turns each loop back into a call to itself. */
void *memcpy(void *to, const void *from, size_t bytes)
{
    while (bytes--)
        ((volatile char *)to)[bytes] = ((const char *)from)[bytes];
    return to;
}

void *memset(void *to, int value, size_t bytes)
{
    while (bytes--)
        ((volatile char *)to)[bytes] = (char)value;
    return to;
}
