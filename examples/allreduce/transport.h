/* Runs a schedule of coll.h on MPI's point-to-point calls: the pattern for any other transport. */
#ifndef ALLREDUCE_TRANSPORT_H
#define ALLREDUCE_TRANSPORT_H

#include <mpi.h>
#include <twill/fabric/coll.h>

/* The members of the plan's group are ranks of MPI_COMM_WORLD. */
struct endpoint {
    uint32_t rank;  /* in the group */
    MPI_Comm tree;  /* the ranks whose sum TWILL_COLL_SWITCH returns. MPI adds, in the switches if it can. */
    float *staging; /* room for twice the count */
};

/* Sums floats. `buffers` is indexed by enum twill_coll_buffer. Returns the elements that this rank sent. */
uint64_t run_schedule(const struct twill_coll_plan *plan, const struct endpoint *self, float *const buffers[]);

/* The same, as one all-reduce after another over slices of the vector. What arrives is then still in the cache when it
 * is added, and again when it is sent on. */
uint64_t run_in_slices(struct twill_coll_plan plan, const struct endpoint *self, float *const buffers[],
                       uint64_t slice_count);

#endif
