#!/usr/bin/env bash
# What every program that reads files has in common: none writes over an input, and each names a compression.
# Tier: quick
# Needs: xz-utils
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
for name in linecode loopback roce fabriccheck fabricsim ber pcapcheck port_health; do
    ln -s "$("$root/examples/run" --build $name)" $name
done
data=$root/tests/data
./roce frames write --size 64 --pcap capture
echo 'ff 0707070707070707' >words
printf 'BIN%d %d\n' 0 1000000000 1 100000 2 1000 3 20 >histogram

# spares ORIGINAL COMMAND...: with IN for the input, and OUT for each other name of it in turn.
spares() {
    local name command
    for name in in ./in hard soft; do
        rm -f in hard soft && cp "$1" in && ln in hard && ln -s in soft
        command=("${@:2}") && command=("${command[@]/IN/in}")
        expect 2 "${command[@]/OUT/$name}" <in
        has err 'would replace an input'
        cmp "$1" in && cmp "$1" hard
    done
}
spares words ./linecode 64b66b encode IN -o OUT
spares words ./linecode 64b66b encode -o OUT
spares words ./loopback IN -o OUT
spares capture ./roce answer IN --pcap OUT
spares capture ./roce answer IN --dump OUT
spares words ./roce frames send --data IN --pcap OUT
spares words ./roce copy IN OUT
spares words ./roce copy IN other --pcap OUT
spares histogram ./ber --histogram IN --svg OUT
spares "$data/formats/plain.topo" ./fabriccheck IN --svg OUT
spares "$data/formats/unicast.fdbs" ./fabriccheck "$data/formats/plain.topo" --lft IN --svg OUT
spares "$data/formats/tiers.topo" ./fabricsim --topology IN --flows OUT
spares "$data/fabricsim/one_16.cm" ./fabricsim --matrix IN --report OUT
spares "$data/fabricsim/sizes.txt" ./fabricsim --topology star:2 --traffic poisson:IN --ports OUT
cp words in
# shellcheck disable=SC2094 # that is the mistake
! ./linecode 64b66b encode in 2>err >>in || fail "linecode appended to its input"
cmp words in

gzip <words >gzip.z && xz <words >xz.z && printf 'BZh51AY&SY' >bzip2.z && printf '\x28\xb5\x2f\xfd' >zstd.z
for command in 'linecode 8b10b encode' pcapcheck 'roce answer' 'ber --histogram' fabriccheck 'fabriccheck star:2 --lft' \
    'fabricsim --topology' 'fabricsim --matrix' 'fabricsim --qos' 'port_health --seconds 1 gzip.z'; do
    for format in gzip xz bzip2 zstd; do
        # shellcheck disable=SC2086 # several words
        expect 2 ./$command - <$format.z
        [[ $command == port_health* ]] || has err "standard input: compressed with $format; .*$format -dc"
    done
done
has err 'gzip.z: compressed with gzip'
expect 0 ./loopback gzip.z -o copy && cmp gzip.z copy # bytes are carried as they are
