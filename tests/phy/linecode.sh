#!/usr/bin/env bash
# The linecode program: every code against outside vectors, its failures, its spellings and its refusals.
# Tier: quick
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/common/build.sh
. "$root/examples/common/build.sh"

linecode=$(build_program linecode "$root"/examples/linecode/*.c)
data=$root/tests/data/phy

columns() { grep -v '^#' "$1" | cut -d' ' -f"$2"; }
same() { diff - "$1" >&2 || fail "$1 is not as it should be"; }

# both CODE PLAIN CODED [OPTION...]
both() {
    expect 0 "$linecode" "$1" encode "$2" "${@:4}"
    same out <"$3"
    expect 0 "$linecode" "$1" decode "$3" "${@:4}"
    same out <"$2"
}

# gives STATUS INPUT OUTPUT ARGUMENT...
gives() {
    expect "$1" "$linecode" "${@:4}" <<<"$2"
    same out <<<"$3"
}

# refuses INPUT MESSAGE ARGUMENT...
refuses() {
    expect 2 "$linecode" "${@:3}" <<<"$1"
    has err "$2"
    [[ ! -s out ]] || fail "output in spite of: $2"
}

# 8b/10b: every character by name, with the disparity followed through the outside table.
awk '!/^#/ { group[$1, $4] = $6; after[$1, $4] = $7; if ($4 == "-") { names[++n] = $1; bytes[n] = ($3 ? 1 : "") $2 } }
    END { d = "-"; for (i = 1; i <= n; i++) { print names[i] >"names"; print bytes[i] >"bytes"
                                              print group[names[i], d] >"groups"; d = after[names[i], d] } }' \
    "$data/8b10b_codes.txt"
both 8b10b bytes groups
expect 0 "$linecode" 8b10b encode names
same out <groups
gives 0 'k28.5 1BC' '283 17c' 8b10b encode --positive
gives 1 '17c 17c 3ff' '1bc fail fail' 8b10b decode
has err 'line 1: group 2: disparity error: 17c is K28.5'
has err 'line 1: group 3: code error'

# 64b/66b.
columns "$data/64b66b_all_block_types.txt" 1,2 >words
columns "$data/64b66b_all_block_types.txt" 3,4 >plain
columns "$data/64b66b_all_block_types.txt" 3,5 >scrambled
both 64b66b words scrambled
both 64b66b words plain --no-scramble
both 64b66b words scrambled --no-sequence
if have_outside_data phy/64b66b_sample_frame.txt; then
    columns "$TWILL_TEST_DATA/phy/64b66b_sample_frame.txt" 1,2 >sample_words
    columns "$TWILL_TEST_DATA/phy/64b66b_sample_frame.txt" 3,4 >sample_blocks
    both 64b66b sample_words sample_blocks
    both 64b66b-82 sample_words sample_blocks
fi
gives 0 '1f 555555fb07070707' '10 5555550000000033' 64b66b encode --no-scramble
gives 1 '1f 555555fb07070707' '10 3c78f1e3c78f1e1e' 64b66b-82 encode --no-scramble
has err 'line 1: no block type'
gives 1 '00 1' '10 3c78f1e3c78f1e1e' 64b66b encode --no-scramble
has err 'line 1: this word is out of sequence'
gives 0 '00 1' '01 0400008000000001' 64b66b encode --no-sequence --seed 0
gives 1 $'10 1e\n\n11 1e\n10 1e' $'ff 0707070707070707\nff fefefefefefefefe\nff 0707070707070707' 64b66b decode --no-scramble
has err 'line 3: .*sync header is invalid'
gives 0 'ff 0707070707070707' $'1efffc20000000079\n// 1 words of 66 bits' 64b66b encode --readmemh

# 256b/257b and the Fire code.
head -n 384 plain >plain_384
head -n 384 scrambled >scrambled_384
for case in '256b257b-119 plain_384' '256b257b-119 plain_384 --scramble' '256b257b-91 scrambled_384' 'firecode scrambled_384'; do
    read -r code file option <<<"$case"
    "$linecode" "$code" encode "$file" ${option:+"$option"} -o "$code$option"
    both "$code" "$file" "$code$option" ${option:+"$option"}
done
! cmp -s 256b257b-119 256b257b-119--scramble || fail "--scramble does nothing"
gives 0 $'01 1\n01 2\n01 3\n01 8000000000000000' 10000000000000000000000000000000600000000000000040000000000000003 256b257b-119 encode
expect 1 "$linecode" 256b257b-119 decode <<<1e
has out '^11 '
# Annex 74A's codeword: this payload and then scrambled idles. A separate model transcoded the same idles.
payload=3780cb77ee785702
printf 'ff 0707070707070707\n%.0s' {1..31} | "$linecode" 64b66b encode --seed $((0x$payload >> 6)) >idles
expect 0 "$linecode" firecode encode <<<"10 $payload"$'\n'"$(<idles)"
has out '^230f51fa .* 5c94de1b$'
expect 0 "$linecode" 256b257b-91 encode <<<"$(head -n 4 idles)"
has out 'c3fb8b4b4$'
sed -E '1s/^(..)../\1a5/' firecode >burst
! cmp -s burst firecode || fail "no burst"
expect 0 "$linecode" firecode decode burst
same out <scrambled_384
sed -E '2s/^[^ ]+ [^ ]+/01234567 89abcdef/' firecode >burst
expect 1 "$linecode" firecode decode burst
sed '33s/.*/fail/; 34,64d' scrambled_384 | same out

# Reed-Solomon: libfec's codewords, and its verdict on each damaged one.
for sizes in 544_514 528_514 272_258 271_257; do
    code=rs${sizes%_*}
    grep '^cw ' "$data/rs_$sizes.txt" | cut -d' ' -f4- >codewords
    cut -d' ' -f"1-${sizes#*_}" codewords >messages
    both "$code" messages codewords
    mapfile -t codewords <codewords
    mapfile -t messages <messages
    while read -r _ index result errors; do
        read -ra symbols <<<"${codewords[index]}"
        for error in $errors; do
            printf -v "symbols[${error%:*}]" %x $((0x${symbols[${error%:*}]} ^ 0x${error#*:}))
        done
        echo "${symbols[*]}"
        if [[ $result == fail ]]; then echo fail; else echo "${messages[index]}"; fi >&3
    done < <(grep -E '^(err|pad) ' "$data/rs_$sizes.txt") >damaged 3>verdicts
    expect 1 "$linecode" "$code" decode damaged
    same out <verdicts
    has err "damaged: line $(grep -n -m1 fail verdicts | cut -d: -f1): uncorrectable"
done
expect 1 "$linecode" rs271 decode damaged --readmemh
has out "^// $((257 * $(wc -l <damaged))) words of 10 bits"
has out '^xxx$'

# The inner code. From bits alone, it survives only an error in its parity.
columns "$data/inner_128_120.txt" 1 >messages
columns "$data/inner_128_120.txt" 1,2 | tr -d ' ' >codewords
both hamming128 messages codewords
zeros=$(printf '0%.0s' {1..118})
gives 0 "1_0 $zeros" "10${zeros}10010100" hamming128 encode
gives 0 "10$zeros" "29${zeros:0:29}1"$'\n// 1 words of 128 bits' hamming128 encode --readmemh
gives 0 "10$zeros 10010110" "10$zeros" hamming128 decode
gives 1 "${zeros}01 00000000" fail hamming128 decode
has err 'line 1: bit 118 or 119 is wrong'
gives 1 "${zeros}01 00000001" fail hamming128 decode
has err 'more than one'
refuses "$zeros" 'line 1: a message has 120 binary digits, not 118' hamming128 encode
refuses "$zeros$zeros" 'a codeword has 128 binary digits, not 236' hamming128 decode
refuses "${zeros}02" "'2' is not binary" hamming128 encode

# PAM4 and the patterns.
gives 0 '78 00ff' '0 1 2 3 0 0 0 0 2 2 2 2' pam4 encode
awk '$1 == "in" { print $2 }' "$data/pam4_precode.txt" | "$linecode" pam4 decode >bytes
awk '$1 == "out" { print $2 }' "$data/pam4_precode.txt" | sed 's/./& /g; s/ $//' >symbols
both pam4-precoded bytes symbols
while read -r name _ bits; do
    [[ $name != PRBS15 && $name != PRBS23 && $name != PRBS31 ]] || bits=$(tr 01 10 <<<"$bits")
    "$linecode" "$name" encode --width 1 --count 500 --skip 12 | tr -d '\n' >pattern
    printf %s "${bits:12}" | same pattern
done < <(grep ^PRBS "$data/prbs_binary.txt")
gives 1 '40 31' '00 01' prbs7 decode --width 8
has err 'line 1: wrong bits: 1'
"$linecode" prbs31 encode --width 10 --count 101 --skip 12345 >pattern
expect 0 "$linecode" prbs31 decode --lock --width 10 pattern
has out '^wrong_bits 0$'
expect 1 "$linecode" prbs23 decode --lock --width 10 pattern
has err 'no lock'
printf '%x\n' $((0x$(sed -n 50p pattern) ^ 0x21)) | sed -e '50r /dev/stdin' -e 50d pattern >spoilt
expect 1 "$linecode" prbs31 decode --lock --width 10 spoilt
has out '^wrong_bits 2$'
"$linecode" ssprq encode | tr -d ' \n' >pattern
grep -v '^#' "$data/ssprq.txt" | tr -d '\n' | same pattern
gives 0 '' '1 0 3 1 3 2 0 2' prbs13q encode --count 8
gives 0 '' '2 2 0 1 2' prbs31q encode --skip 12 --count 5
gives 0 '' '0 3 3 0' jp03b encode --skip 28 --count 4
gives 1 '0313' '0 0 1 0' jp03a decode

# The PCS: frames of many lengths at every rate, and the published markers at the head of each lane.
awk 'BEGIN { for (n = 1; n < 1600; n += n < 20 ? 1 : 157) for (i = 1; i <= n; i++)
    printf "%02x%s", (n * 31 + i * i) % 256, i < n ? " " : "\n" }' >frames
for rate in 10g 25g 40g 100g 100g-rs528 100g-rs544 200g 400g 800g 1600g; do
    for width in 64 33; do
        "$linecode" "pcs-$rate" encode frames --marker-period 8 --width "$width" >lanes
        expect 0 "$linecode" "pcs-$rate" decode lanes --marker-period 8 --width "$width"
        same out <frames
    done
done
for lanes in 1 2 4 8; do
    link=(--lanes "$lanes" --marker-period 8)
    "$linecode" "pcs-$((200 * lanes))g" encode frames "${link[@]}" --delay "$(seq -s, 77 331 $((77 + 331 * (lanes - 1))))" \
        --errors-ppb 100000 --burst-ppb 750000000 >lanes
    expect 0 "$linecode" "pcs-$((200 * lanes))g" decode lanes "${link[@]}"
    same out <frames
    has err 'corrected symbols: [1-9]'
done
first_codeword() { "$linecode" pcs-100g-rs544 encode frames --lead-in 0 --stage codewords "$@" | sed -n 1p; }
[[ $(first_codeword --lanes 2) == "$(first_codeword --last-markers own)" && $(first_codeword) != "$(first_codeword --lanes 1)" &&
    $(first_codeword --lanes 2 --last-markers copy) == "$(first_codeword)" ]] || fail "the last markers at 100G"
expect 0 "$linecode" pcs-400g encode /dev/null --lead-in 0 --width 8 -o lanes
has err 'no records'
awk 'NR <= 15 { for (i = 1; i <= NF; i++) lane[i] = lane[i] " " $i }
    END { for (i = 1; i <= NF; i++) print "400G " i - 1 toupper(lane[i]) }' lanes >markers
grep '^400G ' "$data/alignment_markers.txt" | tr a-f A-F | same markers

link=(--lanes 4 --marker-period 16)
"$linecode" pcs-200g encode frames "${link[@]}" --lane-order 7,2,1,0,3,6,5,4 --delay 9,0,3001,77 --errors-ppb 200000 >lanes
expect 0 "$linecode" pcs-200g decode lanes "${link[@]}"
same out <frames
has err 'corrected symbols: [1-9]'
expect 1 "$linecode" pcs-200g decode lanes --lanes 4
has err 'the link is not up'
"$linecode" pcs-200g encode frames "${link[@]}" | sed '1500,1506s/.*/0 0 0 0/' >lanes
expect 1 "$linecode" pcs-200g decode lanes "${link[@]}"
has out '^fail$'
has err 'uncorrectable codewords: [1-9]'
grep -vxFf frames out | uniq >strangers
same strangers <<<fail
"$linecode" pcs-400g encode frames --lead-in 0 --stage codewords -o codewords
expect 0 "$linecode" rs544 decode codewords
"$linecode" pcs-10g encode --lead-in 0 --stage blocks -o blocks <<<c0ffee
head -n 2 blocks >first
same first <<<$'10 d555555555555578\n10 00000000eeffc0b4'
"$linecode" pcs-10g encode <<<c0ffee >lanes
gives 0 "$(<lanes)" $'0c0\n0ff\n1ee\n// 3 words of 9 bits' pcs-10g decode --readmemh

# Text as people write it, and what is refused.
gives 0 $'\xef\xbb\xbf# idle\r\n\r\n0xFF,\t64\'h07070707_07070707 // one\r' '10 7bfff0800000001e' 64B66B encode -
refuses $'ff 0707070707070707\nff' 'line 2: the txd is missing' 64b66b encode
refuses 'ff 07 10' "line 1: '10' is too much" 64b66b encode
refuses '1ff 07' "txc '1ff' has more than 8 bits" 64b66b encode
refuses 'ff 10707070707070707' 'more than 64 bits' 64b66b encode
refuses '2 1e' "sync header '2'" 64b66b decode
refuses $'10 1e\n10 1e' 'line 2: .* 2 of the 4 blocks' 256b257b-91 encode
refuses "2$(printf '0%.0s' {1..64})" 'more than 257 bits' 256b257b-91 decode
refuses '1 2 3' 'line 1: a message has 514 symbols, not 3' rs544 encode
refuses "$(printf '0 %.0s' {1..600})" 'a codeword has 528 symbols, not 600' rs528 decode
refuses '400' 'more than 10 bits' rs544 decode
refuses '3fg' "symbol '3fg' is not hex" rs544 decode
refuses '0 0' '66 words of 32 bits, not 2' firecode decode
refuses 'K1.0' 'K1.0 .* not one of the twelve' 8b10b encode
refuses 'D32.0' 'not a name' 8b10b encode
refuses '012' 'not whole bytes' pam4 decode
refuses '0124' 'not PAM4 symbols' pam4 decode
refuses 'abc' 'odd number of digits' pcs-10g encode
refuses '0 0' '2 words for 16 lanes' pcs-400g decode
refuses '' 'lane' pcs-40g encode --lane-order 0,1,1,2
refuses '' '--delay takes 4 numbers' pcs-40g encode --delay 1,2
refuses '' 'applies only to' pcs-400g encode --last-markers own
refuses '' 'there are none' pcs-400g encode --burst-ppb 5
refuses '' '--lanes takes' pcs-1.6T encode --lanes 4
refuses '' '--seed takes' prbs7 encode --seed 128
refuses '' '--width does not apply to rs544' rs544 encode --width 8
refuses '' 'scrambler is off' 256b257b-119 encode --seed 1
refuses '' 'act on the lanes' pcs-10g encode --stage blocks --delay 1
refuses '' "no code 'rs999'" rs999 encode
refuses '' 'encode or decode' rs544
refuses '' 'missing.txt: No such file' rs544 encode missing.txt
echo kept >kept
refuses $'ff 0707070707070707\nzz' 'line 2' 64b66b encode -o kept
same kept <<<kept
