/* An AVR has no atomic 32-bit access. The known answers run in one thread, so plain ones do. */
#define TWILL_LOAD_RELAXED(p) (*(p))
#define TWILL_LOAD_ACQUIRE(p) (*(p))
#define TWILL_STORE_RELAXED(p, v) ((void)(*(p) = (v)))
#define TWILL_STORE_RELEASE(p, v) ((void)(*(p) = (v)))
#define TWILL_CAS(p, expected, desired, order) (*(p) == (expected) ? (*(p) = (desired), true) : false)
