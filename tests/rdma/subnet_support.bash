# shellcheck shell=bash
# For the suites that run tools on twill-subnet. Source it in place of suite.sh, define each scene as a function, and
# call `scene`, which runs the function inside a new fabric, as an ordinary user, in an empty folder.
# shellcheck source=tests/support/suite.sh
. "$(dirname "${BASH_SOURCE[0]}")/../support/suite.sh"
# shellcheck source=examples/common/packages.sh
. "$root/examples/common/packages.sh"
# shellcheck source=examples/common/opensm.sh
. "$root/examples/common/opensm.sh"

need_opensm || skip 'there is no opensm'
# Root's folders may be closed to the user, so the programs are copied.
mkdir bin
cp "$(dirname "$(CFLAGS=${SUBNET_CFLAGS:-} "$root/examples/run" --build subnet)")"/* bin
cp "$(command -v opensm)" "$(command -v osmtest)" bin
chmod 755 "$scratch"
subnet=(env "PATH=$scratch/bin:/usr/bin:/bin" TMPDIR=/tmp ASAN_OPTIONS=abort_on_error=1:detect_leaks=0)
((EUID != 0)) || subnet+=(setpriv --reuid 65534 --regid 65534 --clear-groups)
subnet+=(timeout -k 5 600 "$scratch/bin/subnet")

# scene FUNCTION [OPTION...]
scene() {
    mkdir -m 777 "$scratch/$1"
    { echo 'set -euo pipefail' && declare -f && echo "$1"; } >"$scratch/$1/scene"
    (cd "$scratch/$1" && "${subnet[@]}" "${@:2}" -- bash scene) || fail "scene $1"
}

# -- Inside a scene --

# OpenSM's options come from the file `conf`. Nothing is read from this machine's /etc.
manager() {
    touch conf
    printf '%s\n' qos-levels qos-level 'name: default' 'sl: 0' end-qos-level end-qos-levels >policy
    [[ -f partitions ]] || echo 'Default=0x7fff,ipoib: ALL=full;' >partitions
    exec opensm -F conf -P partitions -Y policy -d2 -f "$PWD/log" --dump_files_dir "$PWD" "$@" >>manager.out
}
sweep() { (manager --once "$@"); }

# eventually COMMAND...: repeats it until it succeeds.
eventually() {
    local end=$((SECONDS + 120))
    until "$@" >out 2>err; do
        ((SECONDS < end)) || { cat out err >&2 && fail "waited in vain for: $*"; }
        sleep 0.05
    done
}

lid() { twill-subnet ports "$1" | awk -F '\t' -v port="${2:-1}" '$3 == port { print $4 }'; }
count() { [[ $(grep -Ec -- "$2" "$1") == "$3" ]] || { grep -E -m 10 -- "$2" "$1" >&2 || head "$1" >&2; fail "not $3 of '$2' in $1"; }; }

# is_up PORTS FROM TO: "SUBNET UP" proves little. That many ports are Active by iblinkinfo, no others have a link, the
# log has no error, and ibtracert finds a route.
is_up() {
    expect 0 twill-subnet wait 120
    eventually grep -q 'SUBNET UP' log
    expect 0 iblinkinfo --line
    count out 'Active/' "$1"
    count out 'LinkUp' "$1"
    count log 'ERR ' 0
    expect 0 ibtracert "$(lid "$2")" "$(lid "$3")"
    [[ $(tail -n 1 out) == "To "*"\"$3\"" ]] || fail "no route to $3"
}
