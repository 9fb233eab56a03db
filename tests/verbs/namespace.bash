# shellcheck shell=bash
# Source it in place of support.bash. The suite then runs in a network namespace of its own, with the interface
# v0 at 198.51.100.1 and 2001:db8::1. The other end of that link, 198.51.100.2 and 2001:db8::2, is in a further one.
if [[ -z ${TWILL_IN_NAMESPACE:-} ]]; then
    namespace=(unshare --net)
    ((EUID == 0)) || namespace+=(--map-current-user --keep-caps)
    if ! "${namespace[@]}" ip link add v0 type veth peer v1; then
        echo "SKIP: ${0##*/} (it needs a network namespace with a veth pair)"
        exit 77
    fi
    TWILL_IN_NAMESPACE=1 exec "${namespace[@]}" "$0" "$@"
fi
# shellcheck source=tests/verbs/support.bash
. "$(dirname "${BASH_SOURCE[0]}")/support.bash"

unshare --net sleep 900 &
far_pid=$!
is_apart() { [[ $(readlink "/proc/$far_pid/ns/net") != "$(readlink /proc/$$/ns/net)" ]]; }
eventually is_apart

# afar COMMAND...: runs a program in the other namespace.
afar() { nsenter --target "$far_pid" --net "$@"; }

interface_commands() {
    printf '%s\n' 'link set lo up' "link set $1 up" "addr add 198.51.100.$2/24 dev $1" "addr add 2001:db8::$2/64 dev $1 nodad"
}
ip link add v0 mtu 4200 type veth peer v1 mtu 4200 netns "$far_pid"
interface_commands v0 1 | ip -batch -
interface_commands v1 2 | afar ip -batch -
