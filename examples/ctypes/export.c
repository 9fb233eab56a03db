/* Exports twill headers from a shared object, for Python's ctypes and any other foreign-function interface:
 *
 *     cc -O2 -shared -fPIC -Iinclude examples/ctypes/export.c -o libtwill.so
 *
 * An empty TWILL_API gives every public function external linkage. */
#define TWILL_API
#include <twill/phy/64b66b.h>
#include <twill/phy/rsfec.h>

/* The sizes of structs with private fields may change, so callers ask for them. */
const size_t sizeof_twill_64b66b_encoder = sizeof(struct twill_64b66b_encoder);
const size_t sizeof_twill_rsfec = sizeof(struct twill_rsfec);
