#!/usr/bin/env bash
# Each name in a release's api.txt is there unchanged, and its structs have no new field for an initializer to miss. Once
# this version has a folder of its own, no public name is outside the lists, and no public function outside the
# programs.
# Tier: quick
# Needs: clang
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
compat=$root/tests/compat
export LC_ALL=C

for release in "$compat"/*/; do
    (cd "$release" && find . -type f ! -name SHA256SUMS | sort | xargs sha256sum | diff SHA256SUMS -) ||
        fail "$release is never edited: a new release gets a new folder"
done

"$compat/list_api" >now
sort -u "$compat"/*/api.txt >promised
# A macro that was promised by name alone may since have become a plain number.
sed -E 's/^(macro \w+) = .*/&\n\1/' now | sort >kept
comm -13 kept promised | sed 's/^/gone or changed: /' >broken
lacks broken .
for list in "$compat"/*/api.txt; do
    comm -13 "$list" now | sed -nE 's/^field (\w+)\..* #[0-9]+$/struct \1/p' | sort -u | comm -12 - "$list"
done | sed 's/$/ has a new field: add a function or another struct instead/' >grown
lacks grown .

[[ -d $compat/$(twill_release) ]] || exit 0
comm -23 now promised | sed 's/^/in no api.txt: /' >unlisted
lacks unlisted .
cat "$compat"/*/*.c | gcc -fpreprocessed -dD -E -P -w -x c - | grep -owE 'twill_\w+' | sort -u >used
sed -nE 's/^function (\w+):.*/\1/p' now | sort | comm -23 - used | sed 's/^/called by no program: /' >uncalled
lacks uncalled .
