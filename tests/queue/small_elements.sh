#!/usr/bin/env bash
# The untyped calls draw no false warning from gcc's optimizer when it can see that the element is a small variable.
# Tier: full
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

(cd "$root/include" && printf '#include <%s>\n' twill/queue/*.h) >user.c
cat >>user.c <<'END'
#define CALL(name, handle, ...) \
    bool use_##name(struct twill_##handle *h, ELEMENT *kept) \
    { \
        ELEMENT x = *kept; \
        bool moved = twill_##name(h, __VA_ARGS__); \
        *kept = x; \
        return moved; \
    }
#define RING(name) CALL(name##_push, name##_producer, &x) CALL(name##_pop, name##_consumer, &x)
RING(spsc) RING(stamped) RING(mpmc) RING(mpmc_seq) RING(cq)
CALL(broadcast_push, broadcast_writer, &x)
CALL(broadcast_pop, broadcast_reader, &x, NULL)
CALL(broadcast_latest, broadcast_reader, &x)
CALL(records_push, records_producer, &x, sizeof x)
CALL(wq_push, wq_producer, &x, sizeof x, 0, TWILL_WQ_SIGNALLED)
END
for element in uint8_t uint32_t uint64_t; do
    for level in -O2 -O3; do
        gcc -std=c11 $level "${strict[@]}" -DELEMENT=$element -I"$root/include" -c user.c || fail "$element at $level"
    done
done
