#!/usr/bin/env bash
# An initializer that lists every field of a struct of 0.1 is still complete, so -Wextra -Werror accepts it.
# Tier: full
# Needs: xz-utils clang g++
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

tar -xf "$root/tests/compat/headers-0.1.tar.xz"
(cd include && printf '#include <%s>\n' twill/*/*.h) >all.h

# For each struct that has only public fields, a function that copies one field by field: by position, then by name.
clang -Iinclude -DTWILL_SIMD=0 -fno-color-diagnostics -fsyntax-only -Xclang -ast-dump all.h | awk -F"'" '
    function last_word(text, words) { return words[split(text, words, " ")] }
    function finish() {
        if (record ~ /^twill_.*[^_]$/) {
            printf "struct %s by_position_%s(struct %s old) { struct %s x = {%s}; return x; }\n", \
                record, record, record, record, by_position
            printf "struct %s by_name_%s(struct %s old) { struct %s x = {%s}; return x; }\n", \
                record, record, record, record, by_name
        }
        record = by_position = by_name = ""
    }
    /^[|`]-/ { finish() }
    /^[|`]-RecordDecl.* definition$/ { sub(/ definition$/, ""); record = last_word($0) }
    /^. [|`]-FieldDecl/ {
        name = last_word($1)
        if (name ~ /_$/) record = ""
        value = "old." name
        for (dimensions = gsub(/\[/, "[", $2); dimensions > 0; dimensions--) value = value "[0]"
        for (dimensions = gsub(/\[/, "[", $2); dimensions > 0; dimensions--) value = "{" value "}"
        by_position = by_position value ", "
        by_name = by_name "." name " = " value ", "
    }
    END { finish() }
' >initializers.c
has initializers.c 'by_position_twill_qp_attributes.*old\.ack_interval_packets, }'

# builds COMPILER HEADERS
builds() {
    local language=(-x c -std=c11)
    [[ $1 != *++ ]] || language=(-x c++ -std=c++20)
    "$1" "${language[@]}" -Wall -Wextra -Werror -DTWILL_SIMD=0 -I"$2" -include all.h -fsyntax-only initializers.c
}
for compiler in gcc clang g++ clang++; do
    builds $compiler include || fail "$compiler refuses the initializers with the headers of 0.1"
    builds $compiler "$root/include" || fail "$compiler: a struct of 0.1 has a new field"
done

# The check can fail.
sed -i '/^struct twill_pacer_config {/,/^};/s/^};/    int appended;\n};/' include/twill/cc/pacer.h
expect 1 builds gcc include
has err 'missing initializer for field .*appended'
