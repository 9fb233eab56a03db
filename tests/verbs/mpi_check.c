/* Messages and collectives from 4 bytes to 1 MiB, with every word checked. With an argument, one-sided calls too. */
#include <mpi.h>
#include <stdio.h>

enum {
    MOST = 1 << 18,
    MAX_RANKS = 8
};

static int rank, ranks, count;
static unsigned out[MOST * MAX_RANKS], in[MOST * MAX_RANKS];

static unsigned word(int from, int at)
{
    return (unsigned)(from + 1) * 2654435761u + (unsigned)at * 40503u + (unsigned)count;
}

static void check(const char *what, const unsigned *got, int first_rank, int last_rank, int first_word)
{
    for (int i = 0; i < count; i++) {
        unsigned sum = 0;
        for (int from = first_rank; from <= last_rank; from++)
            sum += word(from, first_word + i);
        if (got[i] != sum) {
            fprintf(stderr, "rank %d: word %d of %d is wrong after %s\n", rank, i, count, what);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
}

static void exchange(int left, int right)
{
    MPI_Sendrecv(out, count, MPI_UNSIGNED, right, 0, in, count, MPI_UNSIGNED, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    check("a ring", in, left, left, 0);
    MPI_Allreduce(out, in, count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    check("an all-reduce", in, 0, ranks - 1, 0);
    MPI_Bcast(rank == 0 ? out : in, count, MPI_UNSIGNED, 0, MPI_COMM_WORLD);
    check("a broadcast", rank == 0 ? out : in, 0, 0, 0);
    MPI_Alltoall(out, count, MPI_UNSIGNED, in, count, MPI_UNSIGNED, MPI_COMM_WORLD);
    for (int from = 0; from < ranks; from++)
        check("an all-to-all", in + from * count, from, from, rank * count);
}

static void use_windows(int left, int right)
{
    MPI_Win window;
    MPI_Win_create(in, sizeof *in * MOST, sizeof *in, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, count, MPI_UNSIGNED, right, 0, count, MPI_UNSIGNED, window);
    MPI_Win_fence(0, window);
    check("a put", in, left, left, 0);
    MPI_Get(in + MOST, count, MPI_UNSIGNED, right, 0, count, MPI_UNSIGNED, window);
    MPI_Win_fence(0, window);
    check("a get", in + MOST, rank, rank, 0);
    if (rank != ranks - 1) /* whose words are there already */
        MPI_Accumulate(out, count, MPI_UNSIGNED, 0, 0, count, MPI_UNSIGNED, MPI_SUM, window);
    MPI_Win_fence(0, window);
    if (rank == 0)
        check("accumulating", in, 0, ranks - 1, 0);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks > MAX_RANKS)
        MPI_Abort(MPI_COMM_WORLD, 2);
    for (count = 1; count <= MOST; count *= 64) {
        int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
        for (int i = 0; i < count * ranks; i++)
            out[i] = word(rank, i);
        exchange(left, right);
        if (argc > 1)
            use_windows(left, right);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("mpi: ok on %d ranks\n", ranks);
    return MPI_Finalize();
}
