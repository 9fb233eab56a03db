#!/usr/bin/env bash
# The course quotes its sources truly, and no lesson or program is missing from a list.
# Tier: quick
# Needs: python3
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
course=$root/docs/course
check=(python3 "$root/tests/course/chapters.py")

"${check[@]}" text "$course"/*.md || fail "a chapter misquotes"

expect 0 "$root/examples/run" --help
cat "$course"/*.md >chapters
for path in "$root"/examples/*/ "$root"/examples/lessons/*.c; do
    name=$(basename "$path" .c)
    [[ $name == common || $name == lessons ]] || has out "^  $name +[a-zA-Z]"
    [[ $path != *.c ]] || has chapters "^\\\$ examples/run $name( |$)"
done
while read -r name; do
    [[ -d $root/examples/$name || -f $root/examples/lessons/$name.c ]] || fail "--help lists $name, which is not there"
done < <(awk '/^  [a-z]/ { print $1 }' out)

# The check itself: verdict STATUS FENCE LINE...
verdict() {
    printf '%s\n' "\`\`\`$2" "${@:3}" '```' >page.md
    expect "$1" "${check[@]}" run page.md
}
ring=examples/lessons/tiny_ring.h
verdict 0 "c $ring" 'struct ring {' ... '};'
verdict 1 "c $ring" 'struct ring {' '};'
verdict 1 c 'struct ring {'
verdict 1 "diff $ring" '-return false;' '+return true;'
verdict 0 console '$ examples/run --help' 'usage: ~1 [--build] [NAME [ARG...]]' ...
verdict 1 console '$ examples/run --help' 'usage: examples/run' ...
verdict 1 console '$ examples/run absent' ...
