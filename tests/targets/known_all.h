/* Every known-answer check. known.sh holds both lists equal to the files in known/. */
#ifndef TESTS_TARGETS_KNOWN_ALL_H
#define TESTS_TARGETS_KNOWN_ALL_H

#include "known/256b257b.h"
#include "known/64b66b.h"
#include "known/8b10b.h"
#include "known/cc.h"
#include "known/coll.h"
#include "known/cq.h"
#include "known/crc.h"
#include "known/credit.h"
#include "known/creditpool.h"
#include "known/dcqcn.h"
#include "known/dctcp.h"
#include "known/ecn.h"
#include "known/firecode.h"
#include "known/hpcc.h"
#include "known/ibcca.h"
#include "known/ipoib.h"
#include "known/mad.h"
#include "known/moderation.h"
#include "known/mpmc.h"
#include "known/mpmc_seq.h"
#include "known/mr.h"
#include "known/nic.h"
#include "known/nscc.h"
#include "known/pacer.h"
#include "known/packet.h"
#include "known/pam4.h"
#include "known/pcs.h"
#include "known/pfc.h"
#include "known/portstats.h"
#include "known/prbs.h"
#include "known/qp.h"
#include "known/rates.h"
#include "known/records.h"
#include "known/reduce.h"
#include "known/route.h"
#include "known/rsfec.h"
#include "known/sack.h"
#include "known/sender.h"
#include "known/spsc.h"
#include "known/swift.h"
#include "known/timely.h"
#include "known/topo.h"
#include "known/vlarb.h"
#include "known/wq.h"

/* clang-format off */
#define KNOWN_MODULES(X) \
    X(256b257b) \
    X(64b66b) \
    X(8b10b) \
    X(cc) \
    X(coll) \
    X(cq) \
    X(crc) \
    X(credit) \
    X(creditpool) \
    X(dcqcn) \
    X(dctcp) \
    X(ecn) \
    X(firecode) \
    X(hpcc) \
    X(ibcca) \
    X(ipoib) \
    X(mad) \
    X(moderation) \
    X(mpmc) \
    X(mpmc_seq) \
    X(mr) \
    X(nic) \
    X(nscc) \
    X(pacer) \
    X(packet) \
    X(pam4) \
    X(pcs) \
    X(pfc) \
    X(portstats) \
    X(prbs) \
    X(qp) \
    X(rates) \
    X(records) \
    X(reduce) \
    X(route) \
    X(rsfec) \
    X(sack) \
    X(sender) \
    X(spsc) \
    X(swift) \
    X(timely) \
    X(topo) \
    X(vlarb) \
    X(wq)
/* clang-format on */

#endif
