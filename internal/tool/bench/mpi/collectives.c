/* Times MPI's collectives as collective_job.go times xnic's.
 * Usage: collectives SECONDS OPERATION BYTES [OPERATION BYTES]...
 * Rank 0 prints a line of JSON for each pair. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measure.h"

#define WORD MPI_INT64_T
#define ALL MPI_COMM_WORLD

enum { BARRIER, BROADCAST, GATHER, SCATTER, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, REDUCE, ALLREDUCE, REDUCE_SCATTER, OPERATIONS };
static const char *names[OPERATIONS] = {
	"barrier", "broadcast", "gather", "scatter", "allgather", "allgatherv", "alltoall", "alltoallv", "reduce", "allreduce", "reduce-scatter",
};

static int me, ranks, operation, words, *counts, *starts;
static int64_t *in, *out;

static void fail(const char *what)
{
	fprintf(stderr, "rank %d: %s\n", me, what);
	MPI_Abort(ALL, 1);
}

static void *room(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);
	if (!memory)
		fail("out of memory");
	return memory;
}

static void call(void)
{
	switch (operation) {
	case BARRIER: MPI_Barrier(ALL); break;
	case BROADCAST: MPI_Bcast(me ? out : in, words, WORD, 0, ALL); break;
	case GATHER: MPI_Gather(in, words, WORD, out, words, WORD, 0, ALL); break;
	case SCATTER: MPI_Scatter(in, words, WORD, out, words, WORD, 0, ALL); break;
	case ALLGATHER: MPI_Allgather(in, words, WORD, out, words, WORD, ALL); break;
	case ALLGATHERV: MPI_Allgatherv(in, words, WORD, out, counts, starts, WORD, ALL); break;
	case ALLTOALL: MPI_Alltoall(in, words, WORD, out, words, WORD, ALL); break;
	case ALLTOALLV: MPI_Alltoallv(in, counts, starts, WORD, out, counts, starts, WORD, ALL); break;
	case REDUCE: MPI_Reduce(in, out, words, WORD, MPI_SUM, 0, ALL); break;
	case ALLREDUCE: MPI_Allreduce(in, out, words, WORD, MPI_SUM, ALL); break;
	case REDUCE_SCATTER: MPI_Reduce_scatter_block(in, out, words, WORD, MPI_SUM, ALL); break;
	}
}

static int64_t input(int rank, int64_t i) { return ((int64_t)(rank + 1) << 32) + i; }

static int64_t sum(int64_t i) { return ((int64_t)ranks * (ranks + 1) / 2 << 32) + ranks * i; }

/* expected returns word i of a block of out, or 0 where nothing is written. */
static int64_t expected(int block, int i)
{
	int64_t mine = (int64_t)me * words + i;
	switch (operation) {
	case BROADCAST: return block || !me ? 0 : input(0, i);
	case GATHER: return me ? 0 : input(block, i);
	case SCATTER: return block ? 0 : input(0, mine);
	case ALLGATHER: case ALLGATHERV: return input(block, i);
	case ALLTOALL: case ALLTOALLV: return input(block, mine);
	case REDUCE: return block || me ? 0 : sum(i);
	case ALLREDUCE: return block ? 0 : sum(i);
	default: return block ? 0 : sum(mine);
	}
}

/* batch returns the seconds that the slowest rank took for count calls. */
static double batch(long count)
{
	memset(out, 0, sizeof *out * words * ranks);
	MPI_Barrier(ALL);
	double took = -MPI_Wtime();
	for (long i = 0; i < count; i++)
		call();
	took += MPI_Wtime();
	MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, ALL);
	for (int block = 0; block < ranks; block++)
		for (int i = 0; i < words; i++)
			if (out[(size_t)block * words + i] != expected(block, i))
				fail("a result is wrong");
	return took;
}

int main(int argc, char **argv)
{
	static char lines[1 << 16];
	MPI_Init(&argc, &argv);
	setvbuf(stdout, lines, _IOLBF, sizeof lines); /* MPICH has turned buffering off */
	MPI_Comm_rank(ALL, &me);
	MPI_Comm_size(ALL, &ranks);
	counts = room(ranks, sizeof *counts), starts = room(ranks, sizeof *starts);
	for (int arg = 2; arg + 1 < argc; arg += 2) {
		for (operation = 0; strcmp(names[operation], argv[arg]);)
			if (++operation == OPERATIONS)
				fail("no such operation");
		words = atoi(argv[arg + 1]) / sizeof *in;
		size_t total = (size_t)words * ranks;
		in = room(total, sizeof *in), out = room(total, sizeof *out);
		for (size_t i = 0; i < total; i++)
			in[i] = input(me, i);
		for (int rank = 0; rank < ranks; rank++)
			counts[rank] = words, starts[rank] = rank * words;
		measure(me, batch, atof(argv[1]));
		free(in), free(out);
	}
	return MPI_Finalize();
}
