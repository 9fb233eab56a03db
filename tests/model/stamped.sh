#!/usr/bin/env bash
# queue/stamped.h under Relacy, and again with each of its orderings weakened.
# Tier: full
# Needs: g++ relacy-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

"$root/tests/model/check" "$root/tests/model/stamped.c"
