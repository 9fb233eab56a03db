#!/usr/bin/env bash
# rdma-core's own test suite on twill-verbs. It skips what a device lacks, so the passes are counted.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev python3-pyverbs iproute2
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/support.bash"

# Debian ships it as documentation, partly compressed, and slim images leave that out of what they install.
suite=/usr/share/doc/rdma-core/tests
if [[ ! -d $suite ]]; then
    apt-get download -qq python3-pyverbs
    dpkg-deb -x python3-pyverbs_*.deb unpacked
    suite=unpacked$suite
fi
cp -r "$suite" tests
rm tests/test_{mlx5,efa,cuda}* # for one maker's hardware
gunzip tests/*.gz
chmod -R a+rX tests

expect 0 verbs -- /usr/bin/python3 -B tests/run_tests.py --dev twill0 --gid 1 -v
ran=$(sed -En 's/^Ran ([0-9]+) tests.*/\1/p' err)
skipped=$(sed -En 's/^OK \(skipped=([0-9]+)\)/\1/p' err)
echo "pyverbs: $((ran - skipped)) of $ran pass, and the others skip"
((ran - skipped >= 113)) || { grep skipped err >&2; fail "113 should pass"; }
lacks err 'test_rdmacm.*skipped'
at_least 5000 received
