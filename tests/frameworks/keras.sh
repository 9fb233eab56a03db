#!/usr/bin/env bash
# Keras through Horovod, MPICH and UCX, all unchanged, ends with the same weights over twill-verbs, with loss, as over
# shared memory.
# Tier: full
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/../verbs/support.bash"
# shellcheck source=examples/common/packages.sh
. "$root/examples/common/packages.sh"

status=0
prefix=$(need_conda horovod horovod=0.28.1 tensorflow-cpu=2.15 mpich=4.3.1 ucx=1.18.1) || status=$?
((status != 77)) || skip "TensorFlow and Horovod come from conda-forge, by micromamba"
((status == 0)) || fail "cannot install TensorFlow and Horovod"

launcher=("${launcher[@]:${#as_user[@]}}") # the packages are in this user's cache, which another may not read
limit_s=400
export TF_CPP_MIN_LOG_LEVEL=3 MPIR_CVAR_CH4_NETMOD=ucx
training=("$prefix/bin/mpiexec" -hosts 127.0.0.1 -localhost 127.0.0.1 -n 2 "$prefix/bin/python" "$root/tests/frameworks/keras_train.py")
weights() { sed -n 's/^rank [01] of 2: weights //p' out; }

UCX_TLS=posix,self expect 0 timeout "$limit_s" "${training[@]}"
wanted=$(weights)
[[ $(wc -l <<<"$wanted") == 2 && $(uniq <<<"$wanted" | wc -l) == 1 ]] || fail "the ranks disagree: $wanted"

# Without the first of these, ranks of one machine go through MPICH's own shared memory.
export MPIR_CVAR_NOLOCAL=1 UCX_TLS=rc_verbs,ud_verbs,self
expect 0 verbs --loss 0.005 -- "${training[@]}"
[[ $(weights) == "$wanted" ]] || fail "the weights are $(weights), and not $wanted"
at_least $((2 * 20 * 1290)) received # each rank takes 5.3 MB in each of 20 steps
at_least 100 lost
