/* An ordinary MPI program that checks its results: short and long messages, collectives and one-sided access. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LONGEST = 1 << 18
};

static int rank, size, out[LONGEST], in[LONGEST];

static void check(int condition, const char *what, int count)
{
    if (!condition) {
        fprintf(stderr, "rank %d: wrong result of %s with %d elements\n", rank, what, count);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static int element(int of_rank, int index) { return of_rank * 1000003 + index; }

static void exchange(int count)
{
    int left = (rank + size - 1) % size, share = count / size;
    for (int i = 0; i < count; i++)
        out[i] = element(rank, i);
    MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 0, in, count, MPI_INT, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        check(in[i] == element(left, i), "MPI_Sendrecv", count);
    MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        check(in[i] == element(size * (size - 1) / 2, size * i), "MPI_Allreduce", count);
    MPI_Alltoall(out, share, MPI_INT, in, share, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < share * size; i++)
        check(in[i] == element(i / share, rank * share + i % share), "MPI_Alltoall", count);
}

static void access_windows(void)
{
    long *exposed, one = 1, before, own = rank;
    MPI_Win window;
    MPI_Win_allocate(2 * sizeof *exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    exposed[0] = exposed[1] = 0;
    MPI_Win_fence(0, window);
    MPI_Put(&own, 1, MPI_LONG, (rank + 1) % size, 1, 1, MPI_LONG, window);
    MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, 0, MPI_SUM, window);
    MPI_Win_fence(0, window);
    check(exposed[1] == (rank + size - 1) % size, "MPI_Put", 1);
    check(before < size && exposed[0] == (rank == 0 ? size : 0), "MPI_Fetch_and_op", 1);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int count = 4; count <= LONGEST; count *= 4)
        exchange(count);
    access_windows();
    printf("rank %d of %d is right\n", rank, size);
    return MPI_Finalize();
}
