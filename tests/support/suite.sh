# shellcheck shell=bash
# What every script suite starts with: it runs in an empty scratch folder and ends at its first failure.
set -euo pipefail
unset CDPATH

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034 # for the suites
build_dir=${TWILL_BUILD_DIR:-$root/build}
# shellcheck disable=SC2034
caller_dir=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# shellcheck disable=SC2034
strict=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wcast-align -Wundef -Werror)
# Without these, a sanitizer reports a finding and exits with 0.
export ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=halt_on_error=1:abort_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1

fail() {
    echo "FAIL: $*" >&2
    exit 1
}

# skip REASON: ends the suite as skipped.
skip() {
    echo "SKIP: $*"
    exit 77
}

# have_outside_data PATH: is this file of TWILL_TEST_DATA there? Says so when it is skipped; fails when it is missing.
have_outside_data() {
    if [[ -z ${TWILL_TEST_DATA:-} ]]; then
        echo "SKIP: $1 (TWILL_TEST_DATA is not set)"
        return 1
    fi
    [[ -e $TWILL_TEST_DATA/$1 ]] || fail "$TWILL_TEST_DATA/$1 is missing"
}

# expect STATUS COMMAND...: runs the command with its output in the files `out` and `err`, and checks its exit status.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    ((status == wanted)) || { tail -n 30 out err >&2; fail "status $status, not $wanted, from: $*"; }
}

# has FILE PATTERN, lacks FILE PATTERN: extended regular expressions.
has() { grep -Eq -- "$2" "$1" || { tail -n 40 "$1" >&2; fail "no '$2' in $1"; }; }
lacks() {
    local status=0
    # A pipe would be empty, and so pass, when its command has failed.
    [[ -f $1 ]] || fail "$1 is no file"
    grep -E -- "$2" "$1" >&2 || status=$?
    ((status != 0)) || fail "'$2' in $1"
    ((status == 1)) || fail "cannot search $1 for '$2'"
}

# each FUNCTION ITEM...: calls the function on every item, one a core, and fails if any call did.
each() {
    local function=$1 item running=0 failed=0
    shift
    for item; do
        if ((running >= $(nproc))); then
            wait -n || failed=1
            running=$((running - 1))
        fi
        "$function" "$item" &
        running=$((running + 1))
    done
    for (( ; running > 0; running--)); do
        wait -n || failed=1
    done
    ((!failed)) || fail "$function"
}

# manual_snippet PAGE LANGUAGE: the page's code blocks in that language.
manual_snippet() { awk -v fence="\`\`\`$2" '/^```/ { inside = $0 == fence; next } inside' "$root/docs/$1"; }

# all_headers: every header, as "queue/spsc.h".
all_headers() { (cd "$root/include/twill" && printf '%s\n' */*.h); }

# twill_release: this version's first two numbers, as "0.2".
twill_release() { sed -nE "s/^  version: '([0-9]+\.[0-9]+).*/\1/p" "$root/meson.build"; }
