#!/usr/bin/env bash
# perftest on twill-verbs, beside ucx_perftest on UCX's shared memory and on loopback TCP. The programs time themselves.
# Each has its server on one CPU and its client on another, and they take turns. bench/run passes the filter.
# Needs: libibverbs-dev librdmacm-dev perftest ucx-utils
set -euo pipefail
export LC_ALL=C
filter=$1 rounds=5
launcher=$("$(dirname "$0")/../examples/run" --build verbs)
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
mapfile -t cpus < <(for range in $(taskset -cp $$ | sed 's/.*: //; s/,/ /g'); do seq "${range%-*}" "${range#*-}"; done)

is_listening() { grep -Eq "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp{,6}; }

# both_ends COMMAND...: prints what the client says.
both_ends() {
    local port server
    while port=$((20000 + SRANDOM % 12000)) && is_listening $port; do :; done
    timeout 60 taskset -c "${cpus[0]}" "$@" -p $port >"$scratch/server" 2>&1 &
    server=$!
    until is_listening $port || ! kill -0 $server 2>/dev/null; do sleep 0.01; done
    if ! timeout 60 taskset -c "${cpus[1]:-${cpus[0]}}" "$@" -p $port 127.0.0.1 || ! wait $server; then
        kill $server 2>/dev/null || true
        cat "$scratch/server" >&2
        echo "bench/verbs.sh: this failed: $*" >&2
        exit 1
    fi
}

# twill FIGURE PROGRAM ARG..., ucx FIGURE TRANSPORT ARG...: FIGURE is an awk expression on the row of results.
twill() { both_ends "$launcher" --net "$scratch" -- "${@:2}" -F | awk "\$1 ~ /^[0-9]+\$/ { print $1 }"; }
ucx() {
    both_ends env "UCX_TLS=$2" UCX_NET_DEVICES=lo UCX_LOG_LEVEL=error ucx_perftest "${@:3}" -w 1000 -f -v |
        awk -F , "\$1 + 0 > 0 { figure = $1 } END { print figure }"
}

median() { sort -g "$scratch/$1" | sed -n "$((rounds / 2 + 1))p"; }

row() {
    awk -v name="$1" -v unit="$2" -v peer="$3" -v ours="$(median twill)" -v theirs="$(median "$4")" '
        function show(x) { return sprintf(x >= 100 ? "%.0f" : x >= 10 ? "%.1f" : x >= 1 ? "%.2f" : "%.3f", x) }
        BEGIN { OFS = "\t"; print name, show(ours), peer, show(theirs), unit, show(unit == "ns" ? theirs / ours : ours / theirs) }'
}

# compare CASE UNIT 'PERFTEST...' FIGURE 'UCX_PERFTEST...' FIGURE COUNT TCP_COUNT
# shellcheck disable=SC2086 # the commands are lists of words
compare() {
    [[ $1 == "$filter"* ]] || return 0
    rm -f "$scratch"/{twill,posix,tcp}
    for ((round = 0; round < rounds; round++)); do
        twill "$4" $3 >>"$scratch/twill"
        ucx "$6" posix $5 -n "$7" >>"$scratch/posix"
        ucx "$6" tcp $5 -n "$8" >>"$scratch/tcp"
    done
    row "$1" "$2" 'UCX, shared memory' posix
    row "$1/aside" "$2" 'UCX, loopback TCP' tcp
}

# Rates come from the columns of messages a second, and latencies are medians of half a round trip.
# shellcheck disable=SC2016
{
    compare verbs/write_bw/65536 Gb/s 'ib_write_bw -s 65536 -n 20000 -N' '$5 * 65536 * 8 / 1e3' \
        '-t tag_bw -s 65536' '$8 * 65536 * 8 / 1e9' 20000 3000
    compare verbs/send_lat/8 ns 'ib_send_lat -s 8 -n 100000' '$5 * 1e3' '-t tag_lat -s 8' '$2 * 1e3' 200000 10000
    compare verbs/write_rate/8 M/s 'ib_write_bw -s 8 -n 1000000 -N' '$5' '-t tag_bw -s 8' '$8 / 1e6' 2000000 30000
}
