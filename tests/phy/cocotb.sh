#!/usr/bin/env bash
# The cocotb bench passes the example RTL with any seed, and catches a fault in either module.
# Tier: full
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
command -v micromamba >/dev/null || skip "cocotb (it comes from conda-forge, and there is no micromamba)"
rtl=$root/examples/verilator

# variant FILE EDIT STATUS
variant() {
    sed "$2" "$rtl/$1" >"$1"
    ! cmp -s "$1" "$rtl/$1" || fail "'$2' changes nothing"
    expect "$3" "$root/examples/run" cocotb --rtl "$1"
}

expect 0 "$root/examples/run" cocotb
has out '2000 blocks match, with 15 of the 15 block types'
has out 'PASS=2 FAIL=0'
variant scrambler.sv "s/reset ? '1/reset ? 58'h123456789abcdef/" 0
variant scrambler.sv 's/i-39/i-38/' 1
has out 'word 0 differs'
variant encoder.sv "s/8'h66}/8'h67}/" 1
has out 'word [1-9][0-9]* differs: txc 11 '
variant encoder.sv 's/endmodule//' 2
expect 2 "$root/examples/run" cocotb --rtl missing.sv
