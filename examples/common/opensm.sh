# shellcheck shell=bash
# Needs packages.sh, and $build_dir.

# need_opensm: puts opensm and osmtest on the PATH. Installing their package would start a subnet manager on this
# machine's real fabric, so it is only unpacked.
need_opensm() {
    local folder=${build_dir:?}/opensm scratch status=0
    PATH=$PATH:/usr/sbin:$folder/usr/sbin
    [[ $(command -v opensm) == "$folder"/* ]] || ! command -v opensm >/dev/null || return 0
    need_packages libopensm9 libosmcomp5 libosmvendor5 libwrap0 || return
    [[ ! -x $folder/usr/sbin/opensm ]] || return 0
    if [[ -n ${TWILL_NO_INSTALL:-} ]] || ! command -v apt-get >/dev/null; then
        echo "twill: there is no opensm on the PATH, and it cannot be downloaded here" >&2
        return 1
    fi
    echo "twill: unpacking Debian's opensm into $folder" >&2
    mkdir -p "$build_dir" && scratch=$(mktemp -d "$folder.XXXXXX") || return
    if (cd "$scratch" && apt-get -qq download opensm 2>log && dpkg -x opensm_*.deb unpacked); then
        mv -T "$scratch/unpacked" "$folder" 2>/dev/null || [[ -d $folder ]] || status=1
    else
        cat "$scratch/log" >&2
        echo "twill: cannot download opensm; are the package lists current?" >&2
        status=1
    fi
    rm -rf "$scratch"
    return $status
}
