# shellcheck shell=bash

# configure DIR STATE OPTION...: sets up a Meson build of $root in DIR, and again whenever STATE or an option changes.
# The builds find their sources and peers by looking, so STATE lists what they would find.
configure() {
    local dir=$1 state="${*:2}" again=()
    shift 2
    [[ $(cat "$dir/state" 2>/dev/null) != "$state" ]] || return 0
    [[ ! -f $dir/build.ninja ]] || again=(--reconfigure)
    mkdir -p "$dir"
    meson setup "${again[@]}" "$@" "$dir" "${root:?}" >"$dir/setup.log" 2>&1 || { cat "$dir/setup.log" >&2; return 1; }
    echo "$state" >"$dir/state"
}

# criterion_suites PREFIX...: the Criterion suites, as "queue/spsc", whose names start with a prefix.
criterion_suites() {
    local source prefix
    for source in "$root"/tests/*/*_test.c; do
        source=${source#"$root"/tests/}
        for prefix; do
            [[ $source != "$prefix"* ]] || { echo "${source%_test.c}" && break; }
        done
    done
}

# run_criterion DIR "SUITE..." OPTION...: builds and runs the suites, and prints a line for each.
# Criterion exits with 0 when it finds no test, so a suite that reports none fails here.
run_criterion() {
    local dir=$1 suites status=0
    read -rd '' -a suites <<<"$2" || true
    shift 2
    configure "$dir" "$(criterion_suites '')" -Dtests=true -Dtools=false -Dbenchmarks=false "$@" || return
    rm -f "$dir/meson-logs/testlog.txt"
    meson test -C "$dir" --quiet --print-errorlogs "${suites[@]}" >"$dir/test.log" 2>&1 || status=1
    ((status == 0)) || cat "$dir/test.log"
    [[ -f $dir/meson-logs/testlog.txt ]] || return
    awk -v wanted=${#suites[@]} '
        /^test:/ { suite = $NF }
        /^SKIP: / { print }
        /Synthesis: Tested: [1-9]/ { ran++; printf "%-4s %-28s %d of %d tests pass\n", $4 == $7 ? "ok" : "FAIL", suite, $7, $4 }
        END { if (ran != wanted) { print "FAIL: only " ran + 0 " of " wanted " Criterion suites ran a test"; exit 1 } }
    ' "$dir/meson-logs/testlog.txt" && ((status == 0))
}
