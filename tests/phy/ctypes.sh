#!/usr/bin/env bash
# One C file exports the headers, and Python gets the outside answers from them.
# Tier: full
# Needs: python3
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
data=$root/tests/data/phy

expect 0 "$root/examples/run" ctypes -o libtwill.so
has out '^first idle block: 10 7bfff0800000001e$'
has out ": $(grep '^cw 0 ramp' "$data/rs_544_514.txt" | cut -d' ' -f518-)\$"
has out '^15 errors: mended'
has out '^16 errors: refused'

grep -v '^#' "$data/64b66b_all_block_types.txt" >vectors
PYTHONPATH=$root/examples/ctypes python3 -B - >blocks <<'END'
import ctypes
from golden import Transmitter

transmitter = Transmitter(ctypes.CDLL("./libtwill.so"))
for line in open("vectors"):
    header, payload = transmitter.send(*(int(field, 16) for field in line.split()[:2]))
    print(f"{header & 1}{header >> 1} {payload:016x}")
END
cut -d' ' -f3,5 vectors | diff - blocks || fail "the blocks differ"

# The manual's own two snippets.
manual_snippet python.md c | sed -n '/^#define TWILL_API/,$p' | cc -O2 -shared -fPIC -I"$root/include" -x c - -o libtwill.so
manual_snippet python.md python | sed -n '/^import ctypes/,$p' >snippet.py
has snippet.py '^assert '
python3 snippet.py
