# shellcheck shell=bash
# Builds an example with nothing but a C compiler. Messages go to standard error.

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build_dir=${TWILL_BUILD_DIR:-$root/build}
# shellcheck source=examples/common/packages.sh
. "$root/examples/common/packages.sh"

# need_folder DIR: makes a folder of the build, or says how to build elsewhere.
need_folder() {
    mkdir -p "$1" 2>/dev/null && [[ -w $1 ]] && return
    echo "twill: cannot write in $1. Set TWILL_BUILD_DIR to a folder in which you can." >&2
    return 1
}

need_compiler() {
    # shellcheck disable=SC2086 # CC may hold arguments
    echo '#include <stdio.h>' | ${CC:-cc} -E - >/dev/null 2>&1 || need_packages gcc libc6-dev
}

# build_program NAME SOURCE...: compiles the sources, and each common/X.c whose X.h they include, with $CC and $CFLAGS.
# Prints the program's path. Objects and programs are named by a checksum of their inputs, so none can be stale.
build_program() (
    local name=$1 out=$build_dir/examples compile extra
    shift
    read -ra compile <<<"${CC:-cc}"
    read -ra extra <<<"${CFLAGS:-}"
    compile+=(-std=c11 -O2 -D_GNU_SOURCE -pthread -I"$root/include" -I"$root/examples" "${extra[@]}")

    # Two builds of one program are safe, but it is quicker for the second to wait for the first.
    local turn
    ! { exec {turn}<"$1"; } 2>/dev/null || flock "$turn" 2>/dev/null || true

    local sources=("$@") objects=() compiling=() failed=0 inputs input object i pid
    for ((i = 0; i < ${#sources[@]}; i++)); do
        # shellcheck disable=SC2162 # read undoes make's backslashes, and sed its doubled dollars
        read -a inputs <<<"$("${compile[@]}" -MM -MT x "${sources[i]}" | sed 's/\$\$/$/g')"
        ((${#inputs[@]} > 1)) || return
        for input in "${inputs[@]:2}"; do
            [[ $input == *common/*.h || ${sources[i]} == "$root"/examples/common/* ]] || continue
            input=$root/examples/common/${input##*/}
            [[ ! -f ${input%.h}.c || " ${sources[*]} " == *" ${input%.h}.c "* ]] || sources+=("${input%.h}.c")
        done
        object=$out/$(basename "${sources[i]}" .c)-$({ echo "${compile[*]}" && cat "${inputs[@]:1}"; } | checksum).o
        objects+=("$object")
        [[ ! -f $object ]] || continue
        ((${#compiling[@]})) || { need_folder "$out" && echo "twill: building $name" >&2; } || return
        { "${compile[@]}" -c "${sources[i]}" -o "$object.$$" && mv "$object.$$" "$object"; } >&2 &
        compiling+=($!)
    done
    for pid in "${compiling[@]}"; do
        wait "$pid" || failed=1
    done
    ((!failed)) || return

    local linked
    linked=$out/$name-$(echo "${objects[*]}" | checksum)
    if [[ ! -x $linked ]]; then
        need_folder "$out" || return
        "${compile[@]}" "${objects[@]}" -lm -o "$linked.$$" >&2 && mv "$linked.$$" "$linked" || return
    fi
    echo "$linked"
)

checksum() { cksum | tr ' ' -; }
