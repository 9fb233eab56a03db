#!/usr/bin/env bash
# clang-format, clang-tidy, shellcheck and flake8 on all code; gcc, clang and mypy, strictly, on all but the tests.
# Arguments name files. A folder's `lint-flags` file adds compiler flags for its sources, and may use $(...).
# A folder whose `lint-flags` starts with "# cross" holds code for another target, which its own suite compiles strictly.
# Tier: full
# Needs: clang clang-format clang-tidy shellcheck flake8 mypy python3-numpy
# Needs: libsimavr-dev libelf-dev librdmacm-dev libibumad-dev libcriterion-dev libfec-dev libibverbs-dev relacy-dev
# Needs: libbenchmark-dev libisal-dev libdeflate-dev libck-dev libboost-dev libdpdk-dev libreaderwriterqueue-dev
# Needs: libatomic-queue-dev libconcurrentqueue-dev libopenmpi-dev libns3-dev verilator
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/support/suite.sh"

if (($#)); then
    mapfile -t files < <(cd "$caller_dir" && realpath --relative-to="$root" "$@")
else
    mapfile -t files < <(cd "$root" && find .ci include tests bench examples -type f | sort)
fi
cd "$root"

code=() units=() scripts=() python=() typed=()
for file in "${files[@]}"; do
    case $file in
    *.c | *.cc | *.cpp | include/*.h) code+=("$file") units+=("$file") ;;
    *.h | *.hh | *.hpp | *.cu) code+=("$file") ;; # clang-tidy sees these through their includers
    tests/*.py) python+=("$file") ;;
    *.py | *.pyi) python+=("$file") typed+=("$file") ;;
    *.sh | *.bash) scripts+=("$file") ;;
    *) [[ ! -x $file ]] || scripts+=("$file") ;;
    esac
done

peers=(LIBFEC ISAL LIBDEFLATE MPI DPDK CK BOOST READERWRITERQUEUE ATOMIC_QUEUE MOODYCAMEL)

lint_unit() {
    local file=$1 own=${1%/*}/lint-flags flags=(-x c -std=c11) compiler
    [[ $file != *.cc && $file != *.cpp ]] || flags=(-x c++ -std=c++17)
    flags+=(-Iinclude -Iexamples -D_GNU_SOURCE "-DTESTS_DIR=\"tests\"" "${peers[@]/#/-DHAVE_}")
    [[ ! -f $own ]] || eval "flags+=($(grep -v '^#' "$own"))"
    # Each header has a turn of its own with its vector kernels; leaving them out elsewhere halves the time.
    [[ $file == include/* ]] || flags+=(-DTWILL_SIMD=0)
    local report
    report=$(clang-tidy --quiet "$file" -- "${flags[@]}" 2>&1) || { echo "$report" >&2; fail "clang-tidy: $file"; }

    [[ $file == examples/*.c ]] && ! grep -qs '^# cross' "$own" || return 0
    for compiler in gcc clang; do
        $compiler "${flags[@]}" "${strict[@]}" -fsyntax-only "$file" || fail "$compiler: $file"
    done
}

((${#code[@]} == 0)) || clang-format --dry-run --Werror "${code[@]}" || fail clang-format
((${#scripts[@]} == 0)) || shellcheck -x "${scripts[@]}" || fail shellcheck
((${#python[@]} == 0)) || flake8 --max-line-length 120 "${python[@]}" || fail flake8

# Each program is checked apart, since two may have a module of one name. A mypy.ini in its folder says what is not typed.
check_types() {
    local file own=()
    for file in "${typed[@]}"; do
        [[ $file != "$1"/* && $file != "$1" ]] || own+=("$file")
    done
    [[ ! -f $1/mypy.ini ]] || own+=(--config-file "$1/mypy.ini")
    MYPYPATH=examples/python /usr/bin/mypy --strict --no-error-summary --cache-dir "$scratch/mypy/$1" "${own[@]}" || fail "mypy: $1"
}
mapfile -t programs < <(printf '%s\n' "${typed[@]}" | cut -d / -f 1,2 | sort -u | grep .)
each check_types "${programs[@]}"
each lint_unit "${units[@]}"
