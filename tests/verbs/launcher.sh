#!/usr/bin/env bash
# The command line of twill-verbs, its demonstration, and the names in its libraries.
# Tier: quick
# Needs: libibverbs-dev librdmacm-dev
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/support.bash"
build_cases
cc -O1 -D_GNU_SOURCE -Wall -Werror "$root/tests/verbs/by_name.c" -o by_name

expect 0 verbs
has out '^READ +"woven from headers"'
has out 'now holds "woven from headers" and 42'
has err 'the access ends 4 beyond'
at_least 8 received
expect 0 "$root/examples/run" verbs --help
has out '^usage: examples/run verbs'
expect 0 verbs --help
has out '^usage: twill-verbs'
grep -oE -- '--[a-z-]+' out | sort -u | while read -r option; do
    has "$root/docs/verbs.md" "\`${option}[ \`]"
done

# The command has its own arguments, streams and status.
# shellcheck disable=SC2016
expect 7 verbs -- sh -c 'cat; echo "$1"; exit 7' - --help <<<input
[[ $(<out) == $'input\n--help' && ! -s err ]] || fail "$(cat out err)"
expect 127 verbs -- ./no-such-program
has err 'no-such-program: No such file'
expect 126 verbs -- /etc/passwd

refused() {
    expect 2 verbs "${@:2}" -- touch ran
    has err "$1"
    [[ ! -e ran ]] || fail "the command ran with: ${*:2}"
}
for value in 1.5 -0.1 nan 1% 0,1 ''; do
    refused "--loss takes a number from 0 to 1, not '$value'" --loss "$value"
done
refused '--gbps takes a number from 0.001 to 800' --gbps 0
refused '--delay-us takes' --delay-us=-1
refused '--seed takes a whole number' --seed -1
refused '--seed takes a whole number' --seed 18446744073709551616
refused '--cc bbr: .*dcqcn' --cc bbr
refused 'telemetry' --cc hpcc
refused 'not a numeric' --udp localhost
refused 'name one address' --udp 0.0.0.0
refused 'name one address' --udp ::
refused 'preloaded or replacement' --only both
refused 'unknown option --los' --los 0.1
refused 'needs a value' --pcap
refused "put -- before the command 'ibv_devinfo'" ibv_devinfo
refused 'standard output' --pcap -
refused 'No such file' --pcap missing/file
refused 'No such file' --net missing/folder
refused 'Not a directory' --net cases
refused 'one file' --pcap stats
echo precious >input && chmod 666 input
expect 2 verbs --pcap input -- cat ./input
[[ $(<input) == precious ]] || fail "an input was overwritten"
expect 0 verbs --seed 3 -- true
has err 'seed has no effect'
expect 1 verbs -- env TWILL_VERBS_LOSS=much ./cases hold
has err 'takes a number'

# Paths may be relative, long and odd, and the command may move elsewhere.
long=home/$(printf 'a long name %.0s' {1..12})
expect 0 verbs --net "$long" --pcap 'a capture' -- sh -c "cd / && '$scratch/cases' exchanges"
[[ -d $long && $(stat -c %s 'a capture') -gt 1000000 ]] || fail "$(ls -l . home)"
cp -r twill 'moved here'
expect 0 "${as_user[@]}" 'moved here/twill-verbs' --net . -- ./by_name

# Every way to the library leads to one copy, and no public name is left to the real one.
expect 0 verbs -- ./by_name
expect 0 verbs --only replacement -- ./by_name
names() { "$root/examples/verbs/exports.sh" versions ibverbs,rdmacm cc | tr -d ' ' | sed -n 's/^\([a-z_].*\);/\1/p'; }
names | sort >theirs
has theirs '^ibv_create_qp$'
nm -D --defined-only --without-symbol-versions twill/libtwill-verbs.so | awk '$2 == "T" { print $3 }' | sort >ours
comm -23 theirs ours >missing
lacks missing .
comm -13 theirs ours | grep -vE '^(ibv_|rdma_|(__x)?stat(64|x)?$|access$|opendir$)' >surplus || true
lacks surplus .
