#!/usr/bin/env bash
# A switch's three management agents fit a Cortex-M: prints their code and RAM, and holds them to what the manual says.
# Tier: full
# Needs: gcc-arm-none-eabi
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

cat >switch.c <<'END'
#include <twill/rdma/fwupdate_device.h>
#include <twill/rdma/pma.h>
#include <twill/rdma/sma.h>

struct twill_sma sma;
struct twill_pma pma;
struct twill_fwupdate_device device;
uint64_t memory[TWILL_SMA_SWITCH_BYTES(40, 32, 8, LIDS, GROUPS) / 8], counters[41][TWILL_PMA_COUNTERS];
END
for tables in '4096 256' '49152 1024'; do
    arm-none-eabi-gcc -std=c11 -mcpu=cortex-m3 -mthumb -Os -ffreestanding "${strict[@]}" -I"$root/include" -DTWILL_API= \
        -DLIDS="${tables% *}" -DGROUPS="${tables#* }" -c switch.c
    read -r code _ ram _ < <(arm-none-eabi-size switch.o | tail -n 1)
    echo "$tables: $code bytes of code, $ram of RAM"
    ((code < 16384)) || fail 'the code has outgrown 16 KiB'
    has "$root/docs/management.md" " $(((ram + 500) / 1000)) KB (of RAM )?for"
done
