#!/usr/bin/env bash
# The real headers of 0.1 beside today's: in two files of one program, and in one file.
# Tier: full
# Needs: xz-utils
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

# The archive is `git archive bbff6f5 include`, so that a checkout needs no history.
archive=$root/tests/compat/headers-0.1.tar.xz
[[ $(sha256sum <"$archive") == 087322ea306c5b0e343c1f3d9c9ed9fd2436563bebfdaab1e95b78ec6e0ea947* ]] || fail "$archive has changed"
tar -xf "$archive"
mv include old
ln -s "$root/include" new
flags=(-std=c11 "${strict[@]}" -DTWILL_SIMD=0)

# includes SIDE 'GLOB...': an #include for each such header of that side.
includes() {
    local glob globs
    read -ra globs <<<"$2"
    for glob in "${globs[@]}"; do
        compgen -G "$1/twill/$glob" | sort | sed 's,.*,#include "&",'
    done
}

# Both files emit every function of every header, so any name that leaked would clash.
for side in old new; do
    includes $side '*/*.h' >$side.h
    gcc "${flags[@]}" -fkeep-inline-functions -include $side.h -DIS_${side^^} \
        -c "$root/tests/compat/two_releases.c" -I$side -o $side.o
done
gcc old.o new.o -o program
expect 0 ./program

# In one file, the shared blocks of the header that comes first must serve the others.
halves=('cc/*.h rdma/*.h queue/[cs]*.h' 'queue/[!cs]*.h phy/*.h link/*.h fabric/*.h')
for order in 'old 0 new 1' 'old 1 new 0' 'new 0 old 1' 'new 1 old 0'; do
    read -r first first_half second second_half <<<"$order"
    { includes "$first" "${halves[first_half]}" && includes "$second" "${halves[second_half]}"; } >mixed.c
    gcc "${flags[@]}" -fsyntax-only mixed.c || fail "$order"
done

# A switch that names every member of an enum of 0.1 is still complete.
awk '
    NR == FNR { if ($1 == "constant") value[$2] = $4; next }
    /^enum twill_[a-z0-9_]*[a-z0-9] \{/ { inside = $2; print "void over_" $2 "(enum " $2 " value) { switch (value) {" }
    inside && $1 in value && !named[inside, value[$1]]++ { print "case " $1 ":" }
    inside && /^\};/ { inside = 0; print "break; } }" }
' "$root/tests/compat/0.1/api.txt" old/twill/*/*.h >switches.c
has switches.c 'case TWILL_QP_EVENT_DRAINED:'
gcc "${flags[@]}" -fsyntax-only -include new.h switches.c || fail "an enum of 0.1 has a new member"
