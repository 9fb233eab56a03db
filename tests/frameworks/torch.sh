#!/usr/bin/env bash
# The torch.distributed backend gives Gloo's results, also under loss. Arguments go to unittest.
# Tier: full
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
run=$root/examples/run

expect 0 "$run" torch --help
has out '^usage: '
for arguments in '--loss 1' '--loss' '--address here' '--gbps 1'; do
    # shellcheck disable=SC2086 # several words
    expect 2 "$run" torch $arguments
    has err '^torch: '
done
expect 7 "$run" torch -- sh -c 'exit 7'

status=0
"$run" torch --conda -- true || status=$?
((status != 77)) || skip "PyTorch comes from conda-forge, by micromamba"
export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo
"$run" torch --conda -- python "$root/tests/frameworks/torch_backend.py" -v "$@"
(($# == 0)) || exit 0

# As a user would: under torchrun, and with a script that asks for Gloo.
expect 0 "$run" torch --conda --replace-gloo --loss 0.01 --stats -- torchrun --standalone --local-addr 127.0.0.1 \
    --nproc-per-node 2 "$root/examples/torch/train.py" --steps 4
has err '^twill: group 0, rank 1 of 2: packets [0-9]{4,} sent, [1-9][0-9]* resent'
[[ $(grep -c '^ddp, rank' out) == 2 && $(sed -n 's/.*weights //p' out | sort -u | wc -l) == 1 ]] || fail "$(cat out)"
