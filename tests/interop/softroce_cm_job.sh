# shellcheck shell=sh
# The second half of the guest's job: Debian's programs on Linux, against the same programs on twill-verbs --udp.
# The namespace "peer" has no RDMA device but twill0.

# The checks that twill's librdmacm passes must be true of the real one.
./rdmacm_calls 192.0.2.1 192.0.2.2
echo "ok: rdmacm_calls on Linux"

# on linux|twill COMMAND...: at the address $prefix with 1 or with 2. twill-verbs gets the words of $options.
on() {
    side=$1
    shift
    # shellcheck disable=SC2086
    [ "$side" = linux ] || set -- /bin/ip netns exec peer twill/twill-verbs --udp "${prefix}2" $options -- "$@"
    timeout 120 "$@"
}
address_of() { if [ "$1" = linux ]; then echo "${prefix}1"; else echo "${prefix}2"; fi; }
other_than() { if [ "$1" = linux ]; then echo twill; else echo linux; fi; }

# twill-verbs holds a port as a lock on a file.
has_port() {
    if [ "$1" = linux ]; then
        rdma resource show cm_id | grep -q "LISTEN.*:$2 "
    else
        grep -qE " ($((((0x106 << 16 | $2) + 1) << 11))|$((((0x111 << 16 | $2) + 1) << 11))) " /proc/locks
    fi
}

# meet SERVER_SIDE PORT SERVER_FLAGS CLIENT_FLAGS PROGRAM [ARG...]: each end's flags are followed by the server's address.
# shellcheck disable=SC2086
meet() {
    server=$1 port=$2 server_flags=$3 client_flags=$4
    shift 4
    [ "$1" = udaddy ] || set -- "$@" -p "$port" # its port is fixed
    address=$(address_of "$server")
    on "$server" "$@" ${server_flags:+$server_flags $address} >"server$port" 2>&1 &
    server_pid=$!
    await has_port "$server" "$port"
    if [ "$port" = 7001 ]; then
        on "$(other_than "$server")" rping -c -a "$address" -p 9 2>&1 | grep -q 'REJECTED, error 8'
        echo "ok: $server refuses a port with no listener"
    fi
    { on "$(other_than "$server")" "$@" $client_flags "$address" >"client$port" 2>&1 && wait $server_pid; } ||
        { tail "server$port" "client$port" | cut -c -120 && false; }
    [ "$1" != rping ] || [ "$(grep -c 'ping data: rdma-ping' "client$port")" = 5 ]
    echo "ok: $1 with $server as the server at $address${options:+ ($options)}"
}
rping_with() { meet "$1" "$2" '-s -a' '-c -a' rping -C 5 -S 5000 -V -v; }

options=
for serving in linux twill; do
    prefix=198.51.100.
    rping_with $serving 7001
    meet $serving 7174 -b -s udaddy
    meet $serving 7003 '' '' ib_write_bw -R -F -n 20 -s 16384 -q 2
    prefix=2001:db8:2::
    meet $serving 7174 -b -s udaddy
done
rping_with linux 7005
options='--pcap /out/rping6.pcap'
rping_with twill 7005

# A tenth of each end's packets are lost. Linux as the client waits seconds for each, so all four run at once.
prefix=198.51.100.
tc qdisc add dev vc root netem loss 10%
runs=
for run in linux:client:7006 twill:server:7008; do
    serving=${run%%:*} role=${run#*:} first_port=${run##*:}
    options="--loss 0.1 --seed $first_port"
    rping_with "$serving" "$first_port" &
    runs="$runs $!"
    options="$options --pcap /out/lossy_${role%:*}.pcap"
    meet "$serving" $((first_port + 1)) -b -s ucmatose -c 30 -C 1 -a 17 &
    runs="$runs $!"
done
for run in $runs; do
    wait "$run"
done
tc -s qdisc show dev vc | grep -q 'dropped [1-9]'
