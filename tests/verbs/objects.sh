#!/usr/bin/env bash
# Contexts, limits, windows, full completion queues and device memory on twill-verbs.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/support.bash"

cc -O1 -D_GNU_SOURCE -Wall -Werror "$root/tests/verbs/objects.c" -libverbs -o objects
expect 0 verbs --explain -- ./objects
has err '9 completions wait in a queue of 4 entries'
at_least 6 received
