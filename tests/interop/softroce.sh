#!/usr/bin/env bash
# Against Linux's soft-RoCE in a QEMU guest, in both roles: every operation of a queue pair, ibv_rc_pingpong against
# examples/roce, and the connection manager through twill-verbs --udp. One boot serves all, since it is slow.
# SOFTROCE_KERNEL names another Debian kernel package.
# Tier: full
# Needs: qemu-system-x86 cpio xz-utils libibverbs-dev librdmacm-dev tshark
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
here=$root/tests/interop

[[ $(dpkg --print-architecture) == amd64 ]] || skip "the guest is built from amd64 packages"
gcc -std=c11 -O2 -D_GNU_SOURCE "${strict[@]}" -I"$root/include" "$here"/{softroce,linux_side,twill_side}.c -libverbs -o softroce
cp "$("$root/examples/run" --build roce)" roce
cp -rL "$(dirname "$("$root/examples/run" --build verbs)")" twill
gcc -std=c11 -D_GNU_SOURCE "$root/tests/verbs/rdmacm_calls.c" -lrdmacm -libverbs -pthread -o rdmacm_calls

expect 0 "$here/softroce-vm" -o guest -t 600 -k "${SOFTROCE_KERNEL:-linux-image-amd64}" "$here/softroce_job.sh" \
    softroce roce twill rdmacm_calls "$here/softroce_cm_job.sh"
grep '^ok: ' out
[[ $(grep -c '^ok: ' out) == 53 ]] || fail "some cases did not run"
lacks guest/console.log 'bad ICRC'

# On IPv6 a socket shows all that the ICRC covers, so our record of Linux's packets must check out too.
expect 0 "$root/examples/run" pcapcheck --summary guest/pingpong2.pcap
has out '^ICRC: [1-9][0-9]{2,} ok, 0 bad'
expect 0 "$root/examples/run" pcapcheck --summary guest/rping6.pcap
has out '^ICRC: [1-9][0-9]+ ok, 0 bad'

# Our MADs are numbered from 1, so a gap shows that the loss hit the connection manager.
for role in client server; do
    expect 0 tshark -r guest/lossy_$role.pcap -Y 'infiniband.mad && ip.src == 198.51.100.2' -T fields -e infiniband.bth.psn
    (($(sort -un out | wc -l) < $(sort -n out | tail -n 1))) || fail "no message was lost with twill as the $role"
done
