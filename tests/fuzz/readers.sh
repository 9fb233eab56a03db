#!/usr/bin/env bash
# The readers of text files on seeded mutations, under the sanitizers. FUZZ_RUNS lengthens that, and FUZZ_SEED varies it.
# Tier: full
# Needs: clang libclang-rt-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/common/build.sh
. "$root/examples/common/build.sh"
export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0:allocator_may_return_null=1
data=$root/tests/data

# fuzzer NAME SOURCE...
fuzzer() {
    CC=clang CFLAGS='-O0 -gline-tables-only -DTWILL_SIMD=0 -Dmain=program_main -fsanitize=address,undefined -fno-sanitize-recover=all' \
        build_program "fuzz-$1" "${@:2}" "$root/tests/fuzz/mutate.c"
}
# fuzz FILE ARGUMENT...
fuzz() {
    "$program" "${FUZZ_SEED:-1}" "${FUZZ_RUNS:-150}" "$(realpath "$1")" "${@:2}" ||
        { head -c 3000 mutant && cat said && fail "$1 with: ${*:2}"; }
}

program=$(fuzzer topology "$root/tests/fuzz/topology.c")
printf 'Nodes 16\nTiers 3\nPodsize 4\nTier 0\nRadix_Down 2\nRadix_Up 4\nTier 1\nBundle 2\nRadix_Down 4\nRadix_Up 2\nTier 2\nRadix_Down 4\n' >bundles
for file in "$data"/formats/{plain.topo,port-list.txt,iblinkinfo.txt,subnet.lst,slurm*,tiers*,four*} bundles \
    "$data/fabricsim/simai_topology.txt"; do
    fuzz "$file" ./mutant
done

program=$(fuzzer fabriccheck "$root"/examples/fabriccheck/*.c)
fuzz "$data/formats/unicast.fdbs" --lft mutant "$data/formats/plain.topo"
fuzz "$data/formats/ibroute-with-errors.txt" --lft mutant "$data/formats/iblinkinfo.txt"
fuzz "$data/fabricsim/simai_topology.txt" --svg picture ./mutant

program=$(fuzzer fabricsim "$root"/examples/fabricsim/*.c)
printf '2\n0 2 3 5000 2.0 9.0\n1 2 3 100 2 9.5\n' >packets
printf 'Nodes 16\nConnections 2\n0->1 msg start 0 size 0\n2->1 id 1 msg 2 start 3 size 9000\n' >matrix
printf 'size;share\n0;0\n"1000";"0,5"\n10000;0,9999999\n' >sizes
printf 'num_ranks 2 rank 0 { a: calc 9 cpu 1\nb: send 90b to 1 tag 3 b irequires a }\nrank 1 { /* c */ recv 90b from -1 tag 3 }\n' >goal
printf 'HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 2 all_gpus: 8\n1\nl -1 9 ALLGATHER 64 9 ALLTOALL_EP 64 9 ALLREDUCE_DP_EP 64 9\n' >layers
fuzz goal --mode flow --topology star:3 --workload mutant
fuzz layers --mode flow --topology star:8 --workload mutant
fuzz packets --parameters --topology star:3 --matrix mutant
fuzz matrix --parameters --topology star:3 --matrix mutant
fuzz sizes --parameters --topology star:3 --traffic poisson:mutant,duration_us=1

program=$(fuzzer linecode "$root"/examples/linecode/*.c)
head -c 100 "$root/LICENSE" | cat - <(head -c 64 /dev/zero) | od -Ax -tx1z >dump
printf '/* a frame */ @0\n001\n002 103 // and one more\n@3 1ff\n' >frames
printf '@0 1efffc20000000079\n188c05aaaaab455e1 0e6f7ca30ec28b3be\n2b9478d5bb855b8a5\n' >blocks
{ echo @0 && seq 257 | xargs -n 16; } >symbols
fuzz dump pam4 encode mutant
fuzz frames pcs-10g encode --lead-in 0 mutant
fuzz blocks 256b257b-119 encode mutant
fuzz symbols rs271 encode mutant

program=$(fuzzer port_health "$root/examples/lessons/port_health.c")
{ cat "$data/link/perfquery_before.txt" && sed 's/port 1/port 2/' "$data/link/perfquery_before.txt"; } >ports
fuzz ports --seconds 1 ports mutant
