#!/usr/bin/env bash
# Wireshark as a second reader: of the hardware captures, and of packets that twill builds with every opcode and framing.
# With the argument `store`, it rewrites tests/data/wire/*.tsv instead, which the quick tests compare with.
# Tier: full
# Needs: tshark
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

gcc -std=c11 -O1 -D_GNU_SOURCE -DTWILL_SIMD=0 -I"$root/include" -I"$root/examples" "$root/tests/rdma/wireshark_peer.c" \
    "$root"/examples/common/{capture,capture_packet,capture_tunnel,cli,progress}.c -lm -o peer

# tshark_rows CAPTURE OURS: the fields that the first line of OURS names.
tshark_rows() {
    # These two claim short SENDs and then call them malformed.
    local names off=(--disable-protocol rpcordma)
    [[ $1 == eoib.pcap ]] || off+=(--disable-heuristic mellanox_eoib)
    read -ra names <"$2"
    tshark -n -r "$1" "${off[@]}" -o ip.check_checksum:true -Y infiniband.bth \
        -T fields -E header=y -E occurrence=f "${names[@]/#/-e}" 2>tshark.err || { cat tshark.err >&2 && false; }
}

# compare CAPTURE OURS ROWS
compare() {
    tshark_rows "$1" "$2" >theirs
    diff theirs "$2" >difference || { head -n 12 difference >&2; fail "tshark reads $1 differently"; }
    (($(wc -l <"$2") == $3 + 1)) || fail "$1 does not have $3 packets"
}

if [[ ${1:-} == store ]]; then
    for capture in "$root"/tests/data/wire/*.pcap; do
        ./peer rows "$capture" >ours
        tshark_rows "$capture" ours >"${capture%.pcap}.tsv"
    done
    exit
fi

for capture in ib-native:43 connectx-roce:3; do
    have_outside_data "wire/${capture%:*}.pcap" || continue
    ./peer rows "$TWILL_TEST_DATA/wire/${capture%:*}.pcap" >ours
    compare "$TWILL_TEST_DATA/wire/${capture%:*}.pcap" ours "${capture#*:}"
done

# There are 62 opcodes, and each is built with four pad counts.
for kind in roce:$((3 * 62 * 4)) infiniband:$((2 * 62 * 4)) counters:20 extended:20 eoib:64; do
    ./peer "${kind%:*}" "${kind%:*}.pcap" >ours
    compare "${kind%:*}.pcap" ours "${kind#*:}"
done
