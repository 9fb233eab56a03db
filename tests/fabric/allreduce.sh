#!/usr/bin/env bash
# The schedules on Open MPI, over shared memory, against MPI_Allreduce; and the lesson.
# Tier: full
# Needs: openmpi-bin libopenmpi-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
run=$root/examples/run
right_rows() { awk '!/^#/ && $(NF - 3) == 0' out | wc -l; }

expect 0 "$run" allreduce --rounds 1 --max-bytes 1M
has out '4 ranks, out-of-place'
has out '^ +1048576 +262144 +ring +\*? +1572864 '
(($(right_rows) == 25)) || fail "not 25 right rows"
expect 0 "$run" allreduce --ranks 7 --domain 3 --in-place --rounds 1 --min-bytes 20012 --max-bytes 700k --factor 33
(($(right_rows) == 10)) || fail "not 10 right rows"

# On rails: all ranks, two strided groups at once, and a list whose last domain is incomplete.
once=(--rails --rounds 1 --min-bytes 49152 --max-bytes 49152 --piece-bytes 12K)
expect 0 "$run" allreduce --ranks 6 --domain 3 "${once[@]}"
(($(right_rows) == 6)) || fail "not 6 right rows"
has out 'in-network +81920 ' # two thirds twice inside, and one third up the rail
expect 0 "$run" allreduce --ranks 8 --domain 4 --stride 2 --in-place "${once[@]}"
(($(right_rows) == 6)) || fail "not 6 right rows"
has out '4 ranks' && has out 'in-network +73728 '
expect 0 "$run" allreduce --ranks 6 --members 5,4,1,0,3 --channels 3 "${once[@]}"
(($(right_rows) == 6)) || fail "not 6 right rows"
has out '5 ranks'
for bad in '--stride 3:divide' '--members 1,4:only 4' '--members 1,1:twice' '--members 1,:such as'; do
    # shellcheck disable=SC2086 # two words
    expect 2 "$run" allreduce ${bad%:*} && has err "${bad#*:}"
done

# As on a cluster, under the user's own launcher.
launch=(mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl 'self,vader' --mca oob_tcp_if_include lo -np 3)
expect 0 "${launch[@]}" "$run" allreduce --algorithm auto --rounds 1 --min-bytes 64K --max-bytes 64K
has out '3 ranks'
(($(right_rows) == 1)) || fail "not 1 right row"

# A transport that takes the maximum must be caught.
sed 's/TWILL_REDUCE_F32, TWILL_REDUCE_SUM/TWILL_REDUCE_I32, TWILL_REDUCE_MAX/' "$root/examples/allreduce/transport.c" >faulty.c
mpicc -D_GNU_SOURCE -DTWILL_SIMD=0 -I"$root/include" -I"$root/examples" -I"$root/examples/allreduce" faulty.c \
    "$root"/examples/{allreduce/main.c,common/cli.c} -o faulty
expect 1 "${launch[@]}" ./faulty --algorithm ring --rounds 1 --min-bytes 64K --max-bytes 64K
has out 'FAILED$'

expect 0 "$run" allreduce --help && has out '^usage'
expect 2 "$run" allreduce --max-bytes 5G && has err "not '5G'"
expect 2 "$run" allreduce --algorithm spiral && has err spiral

expect 0 "$run" ring_all_reduce
has <(grep '^gather' out | tail -n 1) '^gather +( \|( ABCD){4}){4}$'
has out '^in-network +3 +24 '
