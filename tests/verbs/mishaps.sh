#!/usr/bin/env bash
# twill-verbs when things go wrong: bad keys and calls, threads, fork, peers that die or stop, and other users.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/support.bash"
build_cases

# These mostly wait, so they run beside the rest.
verbs --explain -- ./cases killed 2>killed.err &
killed=$!
verbs -- ./cases stopped >stopped.out &
stopped=$!
verbs --patience 0.5 -- ./cases stopped >impatient.out &
impatient=$!

expect 0 verbs -- ./cases bad_keys
[[ ! -s err ]] || fail "it spoke without --explain: $(<err)"
expect 0 verbs --explain -- ./cases bad_keys
has err "refused the peer's WRITE of 5000 bytes at 0x[0-9a-f]+: key 0x[0-9a-f]+ covers 1048576 bytes at .* ends 1 beyond"
has err "refused the peer's READ of 8 bytes .* starts 8 before"
has err "refused the peer's atomic .*key 0xbad is not registered"
has err 'another protection domain'
has err 'grants remote read; this needs remote write'
has err 'no multiple of 8'
has err 'request 0x77, a WRITE of 8 bytes, with "remote access error": .* with key 0xbad'
has err 'request 0x77, a SEND of 8 bytes, with "local protection error": key 0xdead is not registered'
has err 'it has 11 bytes or more, and receive 0 holds 10'
has err 'had no receive posted, and rnr_retry is 1'
has err 'dropped a SEND .* it is in Reset'
has err 'did not answer PSN 16777200 in 8 tries of 1.05 ms'

expect 0 verbs --explain -- ./cases bad_calls
has err 'ibv_post_send: .* is in Init'
has err 'cannot go from Init to RTS'
has err 'from Init to RTR, .* needs IBV_QP_PATH_MTU'
has err 'completion queue cannot go while it has users'
has err '8 bytes at 0x1000 are not all mapped'
has err 'ibv_reg_dmabuf_mr is not supported'
has err 'the Q_Key is 0x1112, and its own 0x1111'

expect 11 verbs -- ./cases holes
(($(grep -c 'was unmapped while it was still registered' err) == 4)) || fail "$(<err)"

for name in threads forks posts_alone; do
    expect 0 verbs -- ./cases $name
done
recount
expect 0 verbs -- ./cases multicast
at_least 2 received

# Idle, it must come to rest. The whole process, with a megabyte of its own, stays below what the device may add.
expect 0 verbs -- ./cases thrift
(($(<out) < 16000)) || fail "$(<out) kB of memory"

wait $killed || fail "killed: $(<killed.err)"
has killed.err 'the process of its peer, .* has died'
wait $stopped || fail "a stopped peer"
wait $impatient || fail "a stopped peer, with --patience"
[[ $(<stopped.out) == $'success\nsuccess' ]] || fail "after a stop: $(<stopped.out)"
has impatient.out 'retry counter exceeded'

# A process that is killed gives up its slot, and its door is no obstacle when the turn comes round.
mkfifo input
folder=$scratch/own/twill-verbs-$("${as_user[@]}" id -u)
"${launcher[@]}" --net "$scratch/own" -- ./cases hold <input >held &
exec 9>input
eventually test -s held
[[ $(stat -c %a "$folder") == 700 && -S $folder/1 ]] || fail "$(ls -la "$folder")"
if ((EUID == 0)); then
    other=(setpriv --reuid 65533 --regid 65533 --clear-groups)
    chmod 1777 own
    expect 2 "${other[@]}" ls "$folder"
    expect 1 "${other[@]}" cat "$folder/locks"
    expect 0 "${other[@]}" twill/twill-verbs --net own -- ./cases hold </dev/null
    [[ $(<out) == "$(<held)" ]] || fail "another user's network is not apart"
    # Nor can one user prepare the folder of another.
    "${other[@]}" mkdir -m 777 home/twill-verbs-65534
    expect 2 verbs --net home -- true
    has err "must be this user's own"
    expect 1 verbs -- env "TWILL_VERBS_NET=$scratch/home" ./cases hold </dev/null
    has err "must be this user's own"
else
    echo "SKIP: other users (only root can become one)"
fi
{ kill -KILL $! && wait $!; } 2>/dev/null || true
"${as_user[@]}" truncate -s 0 "$folder/locks"
expect 0 verbs --net own -- ./cases exchanges
[[ $(ls "$folder") == locks ]] || fail "left behind: $(ls "$folder")"
chmod 755 "$folder"
expect 2 verbs --net own -- true
