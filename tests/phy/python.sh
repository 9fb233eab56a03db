#!/usr/bin/env bash
# The Python module: its tests, its tour and the manual's snippets.
# Tier: full
# Needs: python3-numpy
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
python=("$root/examples/run" python)

expect 0 "${python[@]}" -B -W error "$root/tests/phy/python_module.py"
has err '^Ran [1-9][0-9] tests'

expect 0 "${python[@]}"
has out "a good frame, b'woven from small parts'"
has out 'mends: 16 of 18$'
manual_snippet python.md python | sed '/^import ctypes/,$d' >snippet.py
has snippet.py '^assert '
expect 0 "${python[@]}" snippet.py
echo 'import sys, twill; sys.exit(int(sys.argv[1]))' >status.py
expect 7 "${python[@]}" status.py 7
