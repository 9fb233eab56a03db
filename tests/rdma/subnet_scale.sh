#!/usr/bin/env bash
# OpenSM brings up 6,468 nodes of twill-subnet, and answers with tables far longer than a channel's ring.
# Tier: full
# Needs: libibumad-dev infiniband-diags libopensm9 libosmcomp5 libosmvendor5 libwrap0 util-linux
# shellcheck source=tests/rdma/subnet_support.bash
. "$(dirname "$0")/subnet_support.bash"

large() {
    echo 'transaction_timeout 10000' >conf # for a loaded machine: nothing is lost here
    manager -R ftree --sweep 0 &
    expect 0 twill-subnet wait 500
    has out '32928 of 32928 Active'
    eventually grep -q 'SUBNET UP' log
    lacks log 'ERR '
    expect 0 ibtracert "$(lid H017)" "$(lid H5487)"
    count out '^\[[0-9]+\] -> ' 6
    expect 0 saquery -t 60000
    count out NodeRecord 6468
}
scene large --topology fattree:28
