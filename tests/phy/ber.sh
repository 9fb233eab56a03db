#!/usr/bin/env bash
# The ber program: its measurements against the exact ratios, its intervals, its bursts, its files and its refusals.
# Tier: quick
# shellcheck disable=SC2016 # the dollars in conditions are awk's
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/common/build.sh
. "$root/examples/common/build.sh"

ber=$(build_program ber "$root"/examples/ber/*.c)

# Columns 7, 11 and 15 of the table each start a ratio: its value, low, high and closed form.
table() {
    expect 0 "$ber" --no-svg "$@"
    tail -n +2 out
}

# holds CONDITION: for every row of the last table, of which there is at least one. v("cer") is a column by name.
holds() {
    awk -F, '
        function v(name) { if (!(name in column)) exit 1; return $column[name] + 0 }
        function near(a, b, share) { return a > b * (1 - share) && a < b * (1 + share) }
        function fits(name, widths) { return v(name "_theory") >= v(name) - widths * (v(name) - v(name "_low")) &&
                                             v(name "_theory") <= v(name) + widths * (v(name "_high") - v(name)) }
        function bins_fit(  i, mean) {
            for (i = 0; i < 16; i++)
                if ((v("bin" i) - (mean = v("bin" i "_theory") * v("codewords"))) ^ 2 > 20 * mean + 2) return 0
            return 1
        }
        NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
        !('"$1"') { print; bad = 1 }
        END { exit bad || NR < 2 }' out >&2 || fail "not: $1"
}

# The closed form, against values worked out apart by summing over each level and each decision.
table --channel random --from 5 --to 20 --codewords 1 | cut -d, -f1,3,10,14,18 >theory
has theory '^rs544,16,1.7912e-03,3.6954e-02,1.1653e-04$'
has theory '^rs544,20,2.9041e-06,5.6759e-43,1.6695e-45$'
has theory '^rs528,17,5.7951e-04,1.2820e-02,2.0560e-05$'
has theory '^rs272,16.5,1.0499e-03,8.4896e-03,2.6338e-05$'
has theory '^rs271,5,1.6417e-01,1.0000e\+00,1.6417e-01$'

# Under bursts, against a model with all seven states.
for interleave in 1 2 4; do
    for tap in 0 0.5 1; do
        table --code rs544 --channel burst,precoded --from 16.5 --theory-only --interleave "$interleave" --dfe-tap "$tap" |
            awk -F, -v tap="$tap" -v ways="$interleave" '{ print $3, tap, $2 == "precoded", ways, $14 }'
        holds "v(\"flr_theory\") == 1 || near(v(\"flr_theory\"), v(\"cer_theory\") * ($interleave + 1 / 8), 2e-4)"
    done
done >exact
[[ $(grep -cFxf "$root/tests/data/phy/dfe_cer.txt" exact) == 50 ]] || fail "the exact ratios differ from the stored ones"

# The simulation agrees with them at each interleave, in every ratio and every bin.
for interleave in 1 2 4; do
    table --code rs544,rs271 --dfe-tap 0.9 --from 16.4 --to 16.4 --codewords 20000 --failures 1500 --interleave "$interleave" >rows
    holds 'fits("ber_before", 2) && fits("cer", 2) && fits("ber_after", 2) && fits("flr", 2) && bins_fit()'
done

# From a ratio before FEC, each channel gets the SNR that gives it. 2.4e-4 is the limit of RS(544,514) for random errors.
table --code rs544 --pre-fec-ber 2.4e-4 --codewords 2000 >rows
holds 'v("ber_before_theory") == 2.4e-4 && fits("ber_before", 2) && ($2 != "random" || near(v("cer_theory"), 8.2e-13, 0.1))'

# The inner code leaves the ratios of a separately written model, and RS(544,514) then meets few errors, and in no clumps.
table --code rs544+hamming,rs544+chase --channel random --pre-fec-ber 4.9e-3 --interleave 4 --codewords 3000 >rows
holds 'fits("ber_before", 2) && near(v("ber_between"), $1 ~ /chase/ ? 2.5e-4 : 2.3e-3, 0.1) && ($1 ~ /chase/) == !v("failed")'
for noise in --seed=1 --every-sample; do
    table --code rs544+chase --channel burst --from 17 --to 17 --codewords 1500 "$noise" >rows
    holds 'fits("ber_before", 2)'
done

# Every ratio is near its closed form, and about 95% of the intervals hold it: far more would mean that they are too wide.
{
    table --channel random --from 15 --to 16.2 --step 0.03
    table --channel random --from 0 --to 12 --step 3
    table --channel random --from 15.5 --to 15.5 --every-sample
} | awk -F, '
    {
        for (i = 7; i <= 15; i += 4) {
            value = $i; low = $(i + 1); high = $(i + 2); theory = $(i + 3)
            if (theory < value - 2 * (value - low) || theory > value + 2 * (high - value)) { print "far off:", $0; bad = 1 }
            held += low <= theory && theory <= high
            intervals++
        }
    }
    END { print held, "of", intervals; exit bad || intervals != 564 || held < 0.91 * intervals || held > 0.985 * intervals }
' >held || fail "measured and closed form disagree: $(cat held)"

# With a tap of 1 a burst is four errors long on average, and precoding leaves two of them. Without a tap there are no
# bursts, and precoding doubles the errors. Skipping quiet samples changes none of this.
check_multiples() {
    local burst=$1 precoded=$2
    shift 2
    table --code rs544 --from 16.5 --to 16.5 --codewords 2000 --failures 2000 "$@" | awk -F, -v burst="$burst" -v precoded="$precoded" '
        $2 == "random" { alone = $10 }
        $2 != "random" { off = $7 / alone / ($2 == "burst" ? burst : precoded); bad += off < 0.95 || off > 1.05 }
        END { exit bad || NR != 3 }' || fail "errors are not $burst and $precoded times the random ones with: $*"
}
check_multiples 4 2
check_multiples 4 2 --every-sample
check_multiples 1 2 --dfe-tap 0

# Precoding helps the FEC where bursts are long, and hurts it where there are none.
ratio_of() { table --code rs272 --channel "$1" --dfe-tap "$2" --from 17.5 --to 17.5 --failures 50 | cut -d, -f"$3"; }
below() { awk -v a="$1" -v b="$2" 'BEGIN { exit !(a + 0 < b + 0) }' || fail "$1 is not below $2"; }
below "$(ratio_of precoded 1 17)" "$(ratio_of burst 1 16)"
below "$(ratio_of burst 0 13)" "$(ratio_of precoded 0 12)"

# A point depends on the seed, and not on what else is in the sweep. With no failure, only an upper bound is claimed.
table --codewords 300 >sweep
table --codewords 300 --code RS528 --channel burst,precoded --from 17 --to 17 >part
[[ $(grep -cFxf part sweep) == 2 ]] || fail "a point differs between sweeps"
table --codewords 300 --code rs528 --channel burst --from 17 --to 17 --seed 2 >reseeded
! grep -qFxf reseeded sweep || fail "the seed changes nothing"
has sweep '^rs544,random,20,300,0,0,.*,0.0000e\+00,0.0000e\+00,1.2643e-02,[^,]+,0.0000e\+00,0.0000e\+00,,[^,]+,'
table --from 30 --to 30 --codewords 10 >quiet
lacks quiet 'nan|inf'
table --code rs544 --channel burst --from 14 --to 14 --failures 1 >single
has single '^rs544,burst,14,1,1,0,[1-9][^,]+,0.0000e\+00,,[^,]+,'

expect 0 "$root/examples/run" ber --codewords 20 -o table.csv
[[ ! -s out && $(wc -l <table.csv) == 157 ]] || fail "the table is not in its file"
has table.csv '^code,channel,snr_db,codewords,failed,miscorrected,ber_before,ber_before_low,'
[[ $(grep -c 'after FEC: random' ber.svg) == 4 && $(grep -c 'frame loss' ber.svg) == 4 ]] || fail "not two plots a code"
lacks ber.svg 'nan|inf'
expect 0 "$ber" --code rs271 --channel random --from 16 --to 16 --codewords 20 --svg - -o table.csv
has out 'RS\(271,257\)'
lacks out 'RS\(544|bursts|nan|inf'

refuses() {
    local cause=$1
    shift
    expect 2 "$ber" -o refused.csv "$@"
    has err "$cause"
    [[ ! -e refused.csv ]] || fail "a table from: $*"
}
refuses "'rs545'" --code rs544,rs545
refuses "--channel: ''" --channel random,
refuses 'below' --from 18 --to 17
refuses 'more than 200' --step 0.01
refuses '--step' --step 0
refuses '--dfe-tap' --dfe-tap nan
refuses '--codewords' --codewords 0
refuses '1, 2 or 4' --interleave 3
refuses "'0.5' is not a ratio" --pre-fec-ber 1e-4,0.5
refuses "'' is not a ratio" --pre-fec-ber 1e-4,
refuses 'takes the place' --pre-fec-ber 1e-4 --to 18
refuses 'only simulated' --code rs544+chase --theory-only
refuses 'without precoding' --code rs544+chase --channel precoded
refuses 'both' --svg refused.csv
refuses 'two outputs' --svg ./refused.csv
refuses 'missing/plot.svg' --svg missing/plot.svg
refuses 'surplus' surplus
expect 0 "$ber" --no-svg --theory-only --code rs544 --channel random --seed 2 --dfe-tap 1
has err 'no effect on the random channel'
has err 'no effect with --theory-only'

# Histograms of ports, in each form that people paste. SONiC's own answers are stored.
sonic=$root/tests/data/phy/histogram_sonic.txt mlxlink=$root/tests/data/phy/histogram_mlxlink.txt
predicts() {
    expect 0 "$ber" --histogram - --no-svg "${@:2}"
    [[ $(awk '/predicted frame loss/ { print $NF }' out | xargs) == "$1" ]] || fail "not $1: $(cat out)"
}
counts() { awk '/^B/ { print $NF }' "$1"; }
predicts 9.502e-15 <"$sonic"
has out '^Ethernet8: 9375000001 codewords of RS\(544,514\), interleave 1$'
has out 'r squared of the line +0.998601'
has out 'optimistic frame loss ratio +[1-9]...e?.*-2[0-9]$'
lacks out 'note:'
predicts 1.795e-14 --interleave 2 <"$sonic"
predicts '3.800e-09 9.502e-15' < <(cat "$mlxlink" "$sonic")
has out '^mlx5_0: '
predicts 9.502e-15 < <(sed -E ':a; s/([0-9])([0-9]{3})(,|$)/\1,\2\3/; ta; s/^(BIN[0-9]+)/\L\1:/; s/ 0$/ N\/A/; s/$/\r/' "$sonic")
predicts 3.800e-09 < <(sed -E 's/: (.*)/: \x1b[32m\1\x1b[0m/' "$mlxlink")
predicts '9.502e-15 3.800e-09' < <(echo IFACE BIN{0..15} && echo ----- && counts "$sonic" | xargs echo Ethernet0 &&
    counts "$mlxlink" | xargs echo '<Ethernet4>')
has out '^<Ethernet4>: '
json() { counts "$mlxlink" | awk '{ printf "\"Bin %d\": {|\"values\": [|\"[%d]\",|\"%s\"|]|},\n", NR - 1, NR - 1, $1 }' | sort; }
predicts 3.800e-09 < <(json | tr '|' '\n')
predicts 3.800e-09 < <(json | tr -d '|\n')
expect 0 "$ber" --histogram - --no-svg < <(json | tr '|' '\n' && echo '"FEC": "Standard RS-FEC - RS(528,514)"')
has out 'RS\(528,514\)'
predicts 1.390e-08 < <(printf 'FEC : LL RS-FEC - (271,257)\nBin 0 : [0] 888900009\nBin 1 : [1] 100000000\n' &&
    printf 'Bin 2 : [2:3] 10000000\nBin 3 : [4:7] 100000\nBin 4 : [8:15] 3\n') --code rs272
has out 'RS\(272,258\)'
has out 'note: a bin with a range'
has out 'note: 3 codewords lie beyond bin 7'
expect 0 "$ber" --histogram - --no-svg < <(sed 's/544,514/528,514/' "$mlxlink")
has out 'RS\(528,514\)'

printf 'BIN0 1000000\nBIN1 500\nBIN2 10\n' >few
expect 1 "$ber" --histogram few --svg few.svg
has out 'cannot tell: fewer than two bins'
has out 'stops at bin 2 of 15'
lacks out 'ratio|[0-9]e-'
has few.svg 'cannot tell'
expect 0 "$ber" --histogram "$sonic" --svg fit.svg
has fit.svg 'Ethernet8: frame loss ratio predicted 9.5e-15'
lacks fit.svg 'nan|inf'

refuses_histogram() { printf '%b' "$2" >bad && refuses "$1" --histogram bad; }
refuses_histogram 'has no FEC histogram' 'Ethernet0 is up\n'
refuses_histogram 'line 1: this histogram lacks bin 0' 'BIN1 500\nBIN2 40\n'
refuses_histogram 'lacks bin 2' 'BIN0 900\nBIN1 500\nBIN3 40\n'
refuses_histogram 'line 2: bin 1 has no count' 'BIN0 900\nBIN1\nBIN2 40\n'
refuses_histogram "bin 1 is '-5'" 'BIN0 900\nBIN1 -5\n'
refuses_histogram "bin 0 is '1.234'" 'BIN0 1.234\n'
refuses_histogram 'below 2\^64' 'BIN0 18446744073709551616\n'
refuses_histogram 'more than one count' 'BIN0 1 234 567\n'
refuses_histogram 'range of bin 0' 'Bin 0 : [3:1] 5\n'
refuses_histogram 'no bin 99' 'BIN99 5\n'
refuses_histogram '2 counts under 4 bins' 'IFACE BIN0 BIN1 BIN2 BIN3\nEthernet0 5 4\n'
refuses 'would replace an input' --histogram few --svg ./few
refuses 'a histogram is of one' --histogram few --code all

expect 0 "$ber" --help
has out '^usage'
