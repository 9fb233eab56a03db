#!/usr/bin/env bash
# linecode reads all that it writes for $readmemh, as simulators rewrite it too, and hex dumps with offsets.
# Tier: quick
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
linecode=$("$root/examples/run" --build linecode)

refused() { expect 2 "$linecode" "${@:2}" && has err "$1"; }
# As objcopy and $writememh do: addresses, several words a line, and comments.
dressed() { awk '!/^\/\// { printf "%s%s", n % 7 ? " " : sprintf("\n/* from http://x\n # */ @%04X ", n), $1; n++ }' "$1"; }

# both_ways INPUT CODE OPTION...: either output for $readmemh, read back, gives what its plain form does.
both_ways() {
    local input=$1 code=$2 verb
    for verb in encode decode encode; do
        "$linecode" "$code" $verb "$input" "${@:3}" >"$verb.txt"
        "$linecode" "$code" $verb "$input" "${@:3}" --readmemh >"$verb.mem"
        [[ ! -f before.mem ]] || for file in before.mem before.dressed; do
            "$linecode" "$code" $verb $file "${@:3}" --readmemh | cmp - "$verb.mem" || fail "$code $verb $file"
        done
        cp "$verb.txt" before.txt && cp "$verb.mem" before.mem && dressed before.mem >before.dressed
        input=before.txt
    done
    rm before.mem
}
grep -v '^#' "$root/tests/data/phy/64b66b_all_block_types.txt" | head -n 64 | cut -d ' ' -f 1,2 >words
"$linecode" 64b66b encode words --no-scramble >blocks
grep '^cw' "$root/tests/data/phy/rs_544_514.txt" | head -n 2 | cut -d ' ' -f 4-517 >symbols
grep -v '^#' "$root/tests/data/phy/inner_128_120.txt" | cut -d ' ' -f 1 >digits
echo 'K28.5 D21.5 00 ff' >characters
printf 'AB#/*@ woven from small parts\0\0\0%050d ab' 0 >frame.bin
{ od -An -v -tx1 frame.bin | xargs && echo '01 02 03'; } >frames
both_ways words 64b66b
both_ways blocks 256b257b-119
both_ways blocks firecode
both_ways symbols rs544
both_ways digits hamming128
both_ways characters 8b10b
both_ways frames pam4-precoded
both_ways frames pcs-10g --width 32
both_ways frames pcs-400g --lanes 4 --marker-period 4
for pattern in prbs31 ssprq; do
    "$linecode" $pattern encode --count 40 --readmemh >pattern.mem
    dressed pattern.mem | "$linecode" $pattern decode | tr -d '0 \n' | cmp - /dev/null
done
expect 0 "$linecode" 64b66b decode <<<$'1efffc20000000079\n188c05aaaaab455e1\n0e6f7ca30ec28b3be\n2b9478d5bb855b8a5'
has <(xargs <out) '^ff 0707070707070707 01 d5555555555555fb 00 0123456789abcdef ff 07070707070707fd$'
refused 'line 3: @5 leaves a gap or goes back: the next word is @4' 8b10b encode <<<$'@2\n1bc 00\n@5 00'
refused 'line 2: this /\* comment never ends' 8b10b encode <<<$'00\n/* 00\n00'
refused 'stands for one that is unknown' 8b10b encode <<<xxx
refused 'ends inside a frame' pcs-10g encode <<<$'001\n002'
refused 'a message has 514 symbols, not 2' rs544 encode <<<$'001\n002'

# The text beside the bytes has comment signs, an @ and what looks like hex.
"$linecode" pam4 encode frames >wanted
dumped() { "$linecode" pam4 encode <(cat && echo '01 02 03') | cmp - wanted || fail "the dump of $1"; }
text() { tail -c +$(($1 + 1)) frame.bin | head -c 16 | tr -c '[:print:]' .; }
bytes() { od -An -v -tx1 -j "$1" -N 16 frame.bin | xargs; }
lines() { for ((at = 0; at < $(wc -c <frame.bin); at += 16)); do "$1" $at; done; }
wireshark() { printf '%04x   %-47s   %s\n' "$1" "$(bytes "$1")" "$(text "$1")"; }
xxd() { printf '%08x: %-39s  %s\n' "$1" "$(bytes "$1" | sed -E 's/(..) (..)/\1\2/g')" "$(text "$1")"; }
tcpdump() { printf '\t0x%04x:  %-39s  %s\n' "$1" "$(bytes "$1" | sed -E 's/(..) (..)/\1\2/g')" "$(text "$1")"; }
hexdump() { printf '%08x  %-48s  |%s|\n' "$1" "$(bytes "$1" | sed -E 's/^(.{23}) /\1  /')" "$(text "$1")"; }
for tool in wireshark xxd tcpdump hexdump; do
    lines $tool | dumped $tool
done
od -Ax -tx1 frame.bin >od.txt && has od.txt '^\*$' && dumped od <od.txt
refused 'line 2: the offset is 0x20, but 0x10 bytes' pam4 encode < <(lines wireshark | sed 2d)
refused 'line 1: .* whose start is missing' pam4 encode < <(lines wireshark | sed 1d)
refused 'line 1: .* is not a byte of the dump' pam4 encode <<<'0000   02 0g 03 04 05 06'
refused 'say which with --offsets' pam4 encode <<<'0000 1b'
has <("$linecode" pam4 encode --offsets yes <<<'0000 1b') '^[0-3]( [0-3]){3}$'
has <("$linecode" pam4 encode --offsets no <<<'0000 1b') '^0( 0){7}( [0-3]){4}$'
