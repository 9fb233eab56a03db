# shellcheck shell=bash
# For suites that run programs on twill-verbs: as an ordinary user, on a network of their own, with packets counted.
# Source it in place of suite.sh.
# shellcheck source=tests/support/suite.sh
. "$(dirname "${BASH_SOURCE[0]}")/../support/suite.sh"

# Root's folders may be closed to the user, so the program is copied.
built=$("$root/examples/run" --build verbs)
cp -rL "${built%/*}" "$scratch/twill"
mkdir -m 1777 "$scratch/home"
chmod 1777 "$scratch"
as_user=(env "HOME=$scratch/home" "TMPDIR=$scratch/home")
((EUID != 0)) || as_user+=(setpriv --reuid 65534 --regid 65534 --clear-groups)
launcher=("${as_user[@]}" "$scratch/twill/twill-verbs" --stats "$scratch/stats")
limit_s=120
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT

# verbs [OPTION...] -- COMMAND...
verbs() { timeout -k 5 "$limit_s" "${launcher[@]}" --net "$scratch" "$@"; }

# counted NAME: the sum of a counter (sent, received, resent, lost...) over the processes that ended since `recount`.
counted() { tr ' ' '\n' <"$scratch/stats" | awk -F= -v name="$1" '$1 == name { sum += $2 } END { print sum + 0 }'; }
recount() { rm -f "$scratch/stats"; }

# at_least COUNT NAME
at_least() { (($(counted "$2") >= $1)) || fail "$2: $(counted "$2") packets, and not $1 or more"; }

# eventually COMMAND...: repeats it until it succeeds.
eventually() {
    local end=$((SECONDS + limit_s))
    until "$@"; do
        ((SECONDS < end)) || fail "waited in vain for: $*"
        sleep 0.02
    done
}

is_listening() { grep -Eq "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6; }

# free_port: a TCP port below those that the kernel hands out.
free_port() {
    local port
    while port=$((20000 + SRANDOM % 12000)) && is_listening $port; do :; done
    echo $port
}

# both_ends [OPTION...] -- PROGRAM [ARG...]: runs a server and then its client, for programs that meet on the TCP port
# of -p and take the host last. Both must succeed. Their output is in `server` and `client`, and their counts are fresh.
both_ends() {
    local port server
    port=$(free_port)
    recount
    verbs "$@" -p "$port" >server 2>&1 &
    server=$!
    # shellcheck disable=SC2317 # eventually calls it
    ready() { is_listening "$port" || ! kill -0 "$server" 2>/dev/null; }
    eventually ready
    verbs "$@" -p "$port" 127.0.0.1 >client 2>&1 || { tail -n 20 server client >&2; fail "the client of: $*"; }
    wait $server || { tail -n 20 server client >&2; fail "the server of: $*"; }
}

# build_cases: makes ./cases, a plain verbs program.
build_cases() { cc -O1 -D_GNU_SOURCE -Wall -Werror -pthread "$root/tests/verbs/cases.c" -libverbs -o cases; }
