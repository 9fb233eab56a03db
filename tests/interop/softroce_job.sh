# shellcheck shell=sh
# What softroce.sh runs in the guest, whose only links are its own veth pairs.
set -e
./softroce

# await COMMAND...: until it succeeds, for a minute at most.
await() {
    tries=0
    until "$@"; do
        [ $((tries += 1)) -lt 600 ]
        sleep 0.1
    done
}
is_listening() { netstat -ltn | grep -q ":$1 "; }

# stock_client GID_INDEX ADDRESS: Linux's ibv_rc_pingpong connects to our endpoint.
stock_client() {
    : >listening
    ip netns exec peer ./roce pingpong --listen --local "$2" --count 50 --psn 0xffffc0 --ack-timeout 18 2>>listening &
    await grep -q listening listening
    ibv_rc_pingpong -d rxe2 -g "$1" -n 50 "$2"
    wait $! || { cat listening && false; }
    echo "ok: ibv_rc_pingpong as the client of $2"
}

# stock_server GID_INDEX ADDRESS: our endpoint connects to it.
stock_server() {
    ibv_rc_pingpong -d rxe2 -g "$1" -n 50 -m 4096 -s 10000 -p "1860$1" &
    await is_listening "1860$1"
    ip netns exec peer ./roce pingpong --connect 198.51.100.1 --tcp-port "1860$1" --local "$2" --count 50 --mtu 4096 \
        --size 10000 --ack-timeout 18 --pcap "/out/pingpong$1.pcap"
    wait $!
    echo "ok: ibv_rc_pingpong as the server of $2"
}

stock_client 1 198.51.100.2
stock_client 2 2001:db8:2::2
stock_server 1 198.51.100.2
stock_server 2 2001:db8:2::2

# shellcheck source=tests/interop/softroce_cm_job.sh
. ./softroce_cm_job.sh
