#!/usr/bin/env bash
# The many-thread headers between processes, at -O3 with LTO; producers killed by signal; the frozen-thread lesson.
# Tier: quick
# Needs: gcc
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

per_side=$(($(nproc) < 16 ? 3 : 8))
gcc -std=c11 -O3 -flto -D_GNU_SOURCE -DPER_SIDE=$per_side -pthread -I"$root/include" "$root/tests/queue/many_stress.c" -o stress
expect 0 timeout 100 ./stress processes
has out '^creditpool: no credit'
expect 0 timeout 100 ./stress kills
has out "whole after $((60 * (per_side - 1))) kills"

expect 0 "$root/examples/run" frozen_thread
has out '^mpmc\.h +producer +\.+ +0 of'
has out '^mpmc\.h +consumer +\.+ +0 of'
has out '^mpmc_seq\.h +producer +\.+X+\. '
has out '^mpmc_seq\.h +consumer +\.+X+\. '
has out '^records\.h +producer +\.+X+\. '
expect 0 "$root/examples/run" frozen_thread --help
expect 2 "$root/examples/run" frozen_thread surplus
