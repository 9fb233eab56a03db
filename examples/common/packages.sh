# shellcheck shell=bash
# Installs what the run scripts need, unless TWILL_NO_INSTALL is set. All messages go to standard error.

# need_packages NAME...: installs the Debian packages that are missing. Elsewhere it names them and carries on.
need_packages() {
    (($#)) || return 0
    if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
        echo "twill: this needs your system's equivalents of these Debian packages: $*" >&2
        return 0
    fi
    local installed name missing=() as_root=()
    installed=$'\n'$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)$'\n'
    for name; do
        [[ $installed == *$'\n'"installed $name"$'\n'* ]] || [[ " ${missing[*]} " == *" $name "* ]] || missing+=("$name")
    done
    ((${#missing[@]})) || return 0

    if [[ -n ${TWILL_NO_INSTALL:-} ]]; then
        echo "twill: TWILL_NO_INSTALL is set, and these Debian packages are missing: ${missing[*]}" >&2
        return 1
    fi
    echo "twill: installing Debian packages: ${missing[*]}" >&2
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "twill: there is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    "${apt[@]}" update >&2 </dev/null || echo "twill: the package lists were not refreshed; trying the old ones" >&2
    if ! "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null </dev/null; then
        echo "twill: could not install: ${missing[*]}" >&2
        return 1
    fi
}

# need_conda NAME SPEC...: prints the prefix of a conda-forge environment of those packages, and makes it on first use.
# It is kept in the user's cache, since it is large. Status 77: it cannot be made, for want of micromamba or of leave.
need_conda() {
    local cache=${XDG_CACHE_HOME:-${HOME:?}/.cache}/twill prefix
    prefix=$cache/$1-$(echo "${*:2}" | cksum | cut -d ' ' -f 1)
    shift
    if [[ ! -f $prefix/.whole ]]; then
        if [[ -n ${TWILL_NO_INSTALL:-} ]]; then
            echo "twill: TWILL_NO_INSTALL is set, and these conda-forge packages are missing: $*" >&2
            return 77
        elif ! command -v micromamba >/dev/null; then
            echo "twill: micromamba is needed to install these conda-forge packages: $*" >&2
            return 77
        fi
        mkdir -p "$cache" || return
        (
            flock 9 || exit
            [[ ! -f $prefix/.whole ]] || exit 0
            echo "twill: installing conda-forge packages in $prefix: $*" >&2
            rm -rf "$prefix"
            micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 </dev/null &&
                touch "$prefix/.whole"
        ) 9>"$prefix.lock" || { echo "twill: could not install: $*" >&2 && return 1; }
    fi
    echo "$prefix"
}

# needs_of FILE...: the packages on the files' "# Needs:" or "// Needs:" lines, one a line.
needs_of() {
    (($#)) || return 0
    sed -nE 's,^(#|//) Needs: *,,p' "$@" | tr -s ' ' '\n' | sed '/^$/d' | sort -u
}
