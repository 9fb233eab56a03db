# shellcheck shell=bash
# Builds modules against Debian's current kernel, whichever kernel this machine runs or has headers for. The packages
# are unpacked under the build folder and never installed. They come from one private copy of apt's lists, so the
# headers and the guest's image are always of one release. Messages go to standard error.
# shellcheck source=examples/common/build.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/build.sh"

kernel_cache=$build_dir/kernel

is_debian_amd64() { command -v apt-get >/dev/null && [[ $(dpkg --print-architecture) == amd64 ]]; }

# with_kernel_lists COMMAND...: runs a command whose apt sees the private lists.
with_kernel_lists() { APT_CONFIG=$kernel_cache/apt.conf "$@"; }

# A mirror drops an old kernel when a new one comes, so lists more than an hour old are refreshed.
refresh_kernel_lists() {
    [[ -z $(find "$kernel_cache/refreshed" -mmin -60 2>/dev/null) ]] || return 0
    mkdir -p "$kernel_cache/lists/partial" "$kernel_cache/apt"
    cat >"$kernel_cache/apt.conf" <<END
Dir::State::Lists "$kernel_cache/lists";
Dir::State::Status "/dev/null";
Dir::Cache "$kernel_cache/apt";
APT::Architectures { "amd64"; "i386"; };
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
END
    if with_kernel_lists apt-get -qq update >&2; then
        touch "$kernel_cache/refreshed"
    else
        echo "twill: the kernel's package lists were not refreshed; trying the old ones" >&2
    fi
}

# dependencies_of PACKAGE PATTERN
dependencies_of() {
    with_kernel_lists apt-cache depends "$1" | awk -v pattern="$2" '$1 == "Depends:" && $2 ~ pattern { print $2 }'
}

# unpack_kernel_headers PACKAGE FOLDER
unpack_kernel_headers() {
    local package=$1 folder=$2 parts deb
    echo "twill: unpacking $package into $folder" >&2
    # The shared headers and the build tools are this machine's, whatever the kernel's architecture.
    mapfile -t parts < <(dependencies_of "$package" '^<?linux-(headers|kbuild)-' | tr -d '<>' | cut -d : -f 1)
    rm -rf "$folder.part" && mkdir -p "$folder.part" || return
    (cd "$folder.part" && with_kernel_lists apt-get -qq download "$package" "${parts[@]}" >&2) || return
    for deb in "$folder.part"/*.deb; do
        dpkg -x "$deb" "$folder.part" && rm "$deb" || return
    done
    sed -i "s,/usr/src/,$folder/usr/src/," "$folder.part/usr/src/${package%:*}/Makefile" && mv "$folder.part" "$folder"
}

# kernel_headers amd64|686-pae:i386: prints the folder to build modules in, which is named linux-headers-RELEASE.
kernel_headers() {
    need_folder "$kernel_cache" || return
    {
        flock 9
        refresh_kernel_lists
        local package folder
        package=$(dependencies_of "linux-headers-$1" '^linux-headers-')
        [[ -n $package ]] || { echo "twill: apt knows no linux-headers-$1" >&2 && return 1; }
        folder=$kernel_cache/${package%:*}
        [[ -d $folder ]] || unpack_kernel_headers "$package" "$folder" || return
        echo "$folder/usr/src/${package%:*}"
    } 9>"$kernel_cache/lock"
}

# build_module HEADERS FOLDER: builds the folder's module, without debug data. A warning fails it.
build_module() {
    make -s -j"$(nproc)" -C "$1" M="$2" TWILL="$root" W=1 KCFLAGS='-Werror -g0' CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
}

# kernel_tool_flags: what a tool other than Kbuild needs in order to read a module's source.
kernel_tool_flags() {
    local own common
    own=$(kernel_headers amd64) || return
    common=$(echo "${own%/*}"/linux-headers-*-common)
    printf -- '-isystem %s\n' "$common"/{arch/x86/,}include{,/uapi} \
        "$own"/include "$own"/{arch/x86/,}include/generated{,/uapi}
    echo -std=gnu11 -nostdinc -D__KERNEL__ -DMODULE -DKBUILD_MODNAME='"twill"' -include linux/kconfig.h \
        -include linux/compiler_types.h
}
