#!/usr/bin/env bash
# The main job: a file comes back whole or not at all, and the channel is as noisy as it claims.
# Tier: quick
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
loopback=$("$root/examples/run" --build loopback)

expect 0 "$root/examples/run"
has out '^RS\(544,514\) .* [1-9][0-9]* corrected, 0 uncorrectable'
has out '^DCQCN +[1-9][0-9]* CNPs'
has out '^credits +held it back in [1-9]'
sed -n '/^\$ examples\/run /,/^\.\.\./p' "$root/README.md" | sed '1d; $d' >quoted
grep -Fxf quoted out | diff quoted - || fail "the README quotes other output"
has quoted '^ring'
grep -v '^speed' out >first
expect 0 "$loopback" --seed 1
grep -v '^speed' out | cmp - first
expect 0 "$loopback" --seed 2
grep '^PAM4' first >first_symbols
! grep -Fxf first_symbols out || fail "another seed gave the same noise"

# Sizes around a packet, a block and the queues' depth, through a file and through pipes.
seq 400000 >numbers
for bytes in 0 1 7 4095 4096 4097 $((256 * 4096)) $((257 * 4096 + 3)); do
    head -c $bytes numbers >in
    expect 0 "$loopback" --seed $bytes -o copy in
    cmp in copy
    has out "^completions +$(((bytes + 4095) / 4096)) good, 0 with"
done
for standard_output in - /dev/stdout /dev/fd/1; do
    seq 400000 | "$loopback" -o $standard_output - 2>/dev/null | cmp - numbers
done
(ulimit -v 100000 && head -c 110000000 /dev/zero | expect 0 "$loopback" --snr-db 30 -)

# Gray-coded PAM4 has a bit error ratio of 0.75 Q(sqrt(SNR / 5)): 1.79e-3 at 16 dB, and 9.38e-3 at 14 dB.
for case in '16 1.79e-3' '14 9.38e-3'; do
    expect 1 "$loopback" --snr-db "${case% *}" numbers
    awk -v wanted="${case#* }" '/^PAM4/ { near = ($9 / wanted - 1) ^ 2 < 0.03 ^ 2 } END { exit !near }' out ||
        fail "the bit error ratio at ${case% *} dB: $(grep PAM4 out)"
done

# When FEC loses, the link goes on, every packet completes one way or the other, and OUT stays as it was.
echo old >copy
for snr in 16.1 15.3 -20; do
    expect 1 "$loopback" --snr-db $snr -o copy numbers
    has err 'copy was not written'
    [[ $(cat copy) == old ]] || fail "OUT was changed"
    awk '/^completions/ { all = $2 + $4 == 657 && $4 > 0 } END { exit !all }' out || fail "$(grep completions out)"
done
has out '^completions +0 good'

# With link retry the same noise costs time, and no packet. A hopeless link goes down, and every packet still completes.
expect 0 "$loopback" --retry --snr-db 16.1 -o whole numbers
cmp whole numbers
has out '^retry +[1-9][0-9]* replays after a NAK, [1-9][0-9]* after a timeout; [1-9][0-9]* of [0-9]+ answers lost$'
has out '^ +[1-9][0-9]* frames sent again, which took [1-3]?[0-9]% '
expect 0 "$loopback" --retry numbers
has out '^ +0 frames sent again'
expect 1 "$loopback" --retry --snr-db 15.2 -o copy numbers
has out 'THE LINK WENT DOWN'
awk '/^completions/ { all = $2 + $4 == 657 && $4 > 0 } END { exit !all }' out || fail "$(grep completions out)"

expect 1 "$loopback" --snr-db 16.1 -o - numbers
has err '^completions +[1-9][0-9]* good'
lacks out .
find . -name 'twill-*' >left_over
lacks left_over .

(cd "$root" && CDPATH=. examples/run loopback --help) >out
has out '^usage: examples/run loopback'

# Through a link, in a tree whose name make would escape.
tree="a \$b#c"
mkdir "$tree" && cp -r "$root"/{examples,include} "$tree" && ln -s "$tree/examples/run" linked
mkdir "$tree/examples/tiny"
for status in 3 4; do
    echo "int main(void) { return $status; }" >"$tree/examples/tiny/main.c"
    TWILL_BUILD_DIR=$PWD/build expect $status ./linked tiny
done
expect 2 "$loopback" missing && has err 'missing: No such file'
expect 2 "$loopback" . && has err 'directory'
expect 2 "$loopback" --snr-db 1,5 && has err "not '1,5'"
expect 2 "$loopback" --seed -1
ln -s nowhere dangling
expect 2 "$loopback" -o dangling in && has err 'leads nowhere'
expect 2 "$loopback" -o no/such/folder in
expect 2 "$loopback" -o /dev/full in && has err 'No space'
