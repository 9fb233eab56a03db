#!/usr/bin/env bash
# Every command of the course prints what its chapter shows, also after the changes that it suggests.
# Arguments name chapters.
# Tier: full
# Needs: python3 g++ relacy-dev libibverbs-dev librdmacm-dev libibumad-dev libopensm9 libosmcomp5 libosmvendor5 libwrap0
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

chapters=("$root"/docs/course/*.md)
(($# == 0)) || mapfile -t chapters < <(cd "$caller_dir" && realpath "$@")
python3 "$root/tests/course/chapters.py" run "${chapters[@]}" || fail "a chapter shows what its command does not print"

# A chapter's picture is what its command has just drawn.
for picture in *.svg; do
    [[ ! -f $root/docs/course/$picture ]] || cmp "$picture" "$root/docs/course/$picture" ||
        fail "docs/course/$picture is not what its lesson draws"
done
