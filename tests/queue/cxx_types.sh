#!/usr/bin/env bash
# In C++ every _DEFINE macro takes a type with a trivial copy, as std::pair<int, int> is, and refuses any other by name.
# Tier: quick
# Needs: g++
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

checked=0
while IFS=: read -r header macro; do
    cat >user.cc <<END
#include "$header"
struct plain { int id = 1; };
struct like_pair { like_pair(const like_pair &) = default; like_pair &operator=(const like_pair &); int first; };
struct counted { counted(); counted(const counted &); int id; };
namespace app { $macro(queue, TYPE) $macro(pairs, like_pair) }
END
    expect 0 g++ -std=c++17 "${strict[@]}" -fsyntax-only -DTYPE=plain user.cc
    expect 1 g++ -std=c++17 -fsyntax-only -DTYPE=counted user.cc
    has err 'must be trivially copyable'
    checked=$((checked + 1))
done < <(grep -oP '^#define \KTWILL_\w+_DEFINE(?=\(name, type\))' "$root"/include/twill/*/*.h)
((checked >= 4)) || fail "only $checked _DEFINE macros were found"
