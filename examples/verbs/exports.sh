#!/usr/bin/env bash
# Reads the names and versions that the installed libibverbs or librdmacm exports, since the private ones change with
# every few releases of rdma-core. The compiler that finds them is the rest of the command line.
#
#   exports.sh versions ibverbs,rdmacm CC   a version script for libtwill-verbs.so: the public names
#   exports.sh all-versions ibverbs CC      one for a replacement library
#   exports.sh stubs ibverbs CC             its source: each name, failing with EOPNOTSUPP
#
# A replacement is an ELF filter on libtwill-verbs.so, so the loader takes from it only the names which that lacks.
set -euo pipefail
export LC_ALL=C
wanted=$1 libraries=$2
shift 2

# "KIND NAME VERSION" for each name in its default version, which objdump shows without brackets.
for library in ${libraries//,/ }; do
    objdump -T "$("$@" "-print-file-name=lib$library.so")"
done | awk '!/\*UND\*/ && $(NF ? NF - 1 : 0) ~ /^(IBVERBS|RDMACM)_/ && NF > 5 { print $3, $NF, $(NF - 1) }' | sort -k 3,3V -k 2 |
    awk -v wanted="$wanted" '
        wanted == "stubs" && NR == 1 { print "#include <errno.h>" }
        wanted == "stubs" && $2 != $3 {
            result = $2 ~ /^(ibv|_?verbs)_(alloc|create|import|init_and|open|reg_)|^rdma_(create_event|get_dev)/ ? 0 : $3 ~ /^RDMACM/ ? -1 : "EOPNOTSUPP"
            if ($1 == "DO")
                printf "long %s;\n", $2
            else
                printf "long %s(void)\n{\n    errno = EOPNOTSUPP;\n    return %s;\n}\n", $2, result
        }
        wanted == "all-versions" || wanted == "versions" && $3 !~ /PRIVATE/ {
            if ($3 != version)
                printf "%s%s {\n", version ? "};\n" : "", $3
            version = $3
            if ($2 != $3)
                printf "    %s;\n", $2
        }
        END { if (version) print "};"; exit !NR }'
