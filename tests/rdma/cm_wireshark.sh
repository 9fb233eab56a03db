#!/usr/bin/env bash
# Wireshark reads the fields of a REQ, a REP and a REJ as cm.h builds and parses them. Captures leave many of them 0.
# Tier: full
# Needs: tshark
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

gcc -std=c11 -D_GNU_SOURCE -DTWILL_SIMD=0 -I"$root/include" -I"$root/examples" "$root/tests/rdma/cm_wireshark.c" \
    "$root/examples/common/pcapwrite.c" -o build
./build messages.pcap | sort >ours
mapfile -t names < <(cut -d ' ' -f 2 ours | sort -u)
expect 0 tshark -n -r messages.pcap -T fields -E separator=, -e frame.number "${names[@]/#/-e}"
while IFS=, read -ra values; do
    for i in "${!names[@]}"; do
        [[ -z ${values[i + 1]:-} ]] || printf '%d %s %u\n' "${values[0]}" "${names[i]}" "${values[i + 1]}"
    done
done <out | sort >theirs
diff ours theirs >difference || { head -n 12 difference >&2; fail "tshark reads other values"; }
(($(wc -l <ours) == 20 * (32 + 11 + 3))) || fail "fields are missing"
