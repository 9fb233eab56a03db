#!/usr/bin/env bash
# pcapcheck on captures from a switch: inside tunnels, and cut short. Where tshark is installed, it confirms the tunnels.
# Tier: quick
# Needs: python3
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
check=$("$root/examples/run" --build pcapcheck)
wire=$root/tests/data/wire

for tunnel in erspan1 erspan2 vxlan; do
    expect 1 "$check" --tsv "$wire/mirrored/$tunnel.pcap"
    has <(cut -f 5 out | xargs) '^icrc ok ok bad ok ok ok ok ok$'
done
expect 0 "$check" --tsv "$wire/mirrored/truncated-by-switch.pcap"
has <(cut -f 2,5 out | xargs) '^opcode icrc( 10 cut 17 ok){4}$'

mirror() { python3 "$root/tests/rdma/mirror.py" "$@" <"$wire/rxe-responder.pcap" >mirrored.pcap; }
expect 1 "$check" --tsv "$wire/rxe-responder.pcap" && mv out plain
for forms in erspan1 erspan2 erspan3 erspan3-platform gre-ethernet gre-ip vxlan 'vlan vxlan erspan2 vlan'; do
    # shellcheck disable=SC2086 # several words
    mirror $forms
    expect 1 "$check" --tsv mirrored.pcap
    cmp plain out || fail "$forms"
    cat mirrored.pcap >"$forms.pcap"
done
if command -v tshark >/dev/null; then
    mergecap -a -w all.pcapng ./{erspan,gre,vx,vlan}*.pcap
    (($(tshark -r all.pcapng -Y infiniband.bth 2>/dev/null | wc -l) == 8 * 50)) || fail "tshark reads these tunnels otherwise"
fi
for forms in cut 'cut erspan2' 'vxlan cut'; do
    # shellcheck disable=SC2086
    mirror $forms
    "$check" --tsv mirrored.pcap >out 2>err || true
    cmp <(cut -f 1-4 plain) <(cut -f 1-4 out) || fail "$forms"
    has out 'cut$'
    paste plain out | awk '$10 != "cut" && $10 != $5 { exit 1 }' || fail "$forms changes a verdict"
done

# The last tunnel is one too many, so there is nothing to check.
mirror vxlan vxlan vxlan vxlan vxlan
expect 0 "$check" mirrored.pcap
has err 'no RDMA packet in its 50 frames, so nothing was checked'
