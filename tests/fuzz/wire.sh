#!/usr/bin/env bash
# libFuzzer on the packet parsers and on the capture reader. FUZZ_SECONDS lengthens each run, and FUZZ_SEED varies it.
# Tier: full
# Needs: clang libclang-rt-dev python3
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

flags=(-std=c11 -O1 -g -D_GNU_SOURCE -DTWILL_SIMD=0 -I"$root/include" -I"$root/examples")
own=$root/tests/data/wire
mkdir packet.seeds capture.seeds

# Each frame of a capture becomes a seed of its own.
split_frames() {
    local at=24 size low high
    size=$(wc -c <"$1")
    while ((at < size)); do
        read -r low high < <(od -An -tu1 -j $((at + 8)) -N 2 "$1")
        dd if="$1" of="packet.seeds/${1##*/}.$at" bs=1 skip=$((at + 16)) count=$((low + 256 * high)) status=none
        at=$((at + 16 + low + 256 * high))
    done
}
split_frames "$own/rxe-vlan.pcap"
split_frames "$own/rxe-uc-ud-v6.pcap"
{ printf '\x01\x04\x01\x81' && head -c 13 /dev/zero && printf '\x12' && head -c 238 /dev/zero; } >packet.seeds/mad

gcc "${flags[@]}" "$root/tests/rdma/recapture.c" -o recapture
for form in nano 'big cooked vlans=3' 'pcapng nano announce-fcs' 'pcapng big simple cooked2' 'pcapng old raw' erf native-erf; do
    # shellcheck disable=SC2086 # a form is several words
    ./recapture $form <"$own/rxe-vlan.pcap" >"capture.seeds/${form// /-}"
done
for tunnel in erspan2 erspan3-platform vxlan; do
    python3 "$root/tests/rdma/mirror.py" cut $tunnel <"$own/rxe-vlan.pcap" >capture.seeds/$tunnel
done

fuzz() {
    local sources=("$root/tests/fuzz/$1.c")
    [[ $1 != capture ]] ||
        sources+=("$root"/examples/common/{capture,capture_packet,capture_tunnel,cli,progress}.c "$root"/examples/pcapcheck/{decode,flows}.c)
    clang "${flags[@]}" -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all "${sources[@]}" -o "$1"
    "./$1" -max_total_time="${FUZZ_SECONDS:-8}" -seed="${FUZZ_SEED:-1}" -max_len=4400 -timeout=20 "$1.seeds" 2>"$1.log" ||
        { grep -vE "^#[0-9]" "$1.log" >&2; fail "fuzzing $1"; }
    echo "$1: $(grep DONE "$1.log")"
}
each fuzz packet capture
