# shellcheck shell=bash
# For suites whose programs meet through the connection manager. Source it after support.bash.

# is_bound SPACE PORT: a process on a network of this suite holds that port, as a lock on the network's file.
is_bound() {
    local locks device inode
    for locks in "${scratch:?}"/twill-verbs-*/locks; do
        read -r device inode < <(stat -c '%Ld %i' "$locks" 2>/dev/null) || continue
        ! grep -q ":$(printf %02x "$device"):$inode $(((($1 << 16 | $2) + 1) << 11)) " /proc/locks || return 0
    done
    return 1
}
has_started() { is_bound 0x106 "$1" || is_bound 0x111 "$1" || is_listening "$1" || ! kill -0 "$server_pid" 2>/dev/null; }

# serve PORT COMMAND...: starts a server with fresh counts and its output in `server`, and waits until it has its port.
serve() {
    recount
    "${@:2}" >server 2>&1 &
    server_pid=$!
    eventually has_started "$1"
}

# visit COMMAND...: runs its client, with the output in `client`. Both must succeed.
visit() {
    "$@" >client 2>&1 || { tail -n 20 server client >&2; fail "the client: $*"; }
    wait "$server_pid" || { tail -n 20 server client >&2; fail "the server of: $*"; }
}

# lines COUNT FILE PATTERN
lines() { (($(grep -Ec -- "$3" "$2") == $1)) || { tail -n 20 "$2" >&2; fail "not $1 times '$3' in $2"; }; }
