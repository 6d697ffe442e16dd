/* Times messages between two ranks in the way that xnic's own are timed.
 * Usage: sweep SECONDS BYTES WINDOW [BYTES WINDOW]...
 * For each size, rank 0 prints a line of JSON. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALL MPI_COMM_WORLD
#define MOST_TRIPS (1 << 20)

static int me, size, window;
static char *in, *out; /* two windows, and one */
static MPI_Request *requests;
static double trips[MOST_TRIPS];

static void fail(const char *what)
{
	fprintf(stderr, "rank %d: %s\n", me, what);
	MPI_Abort(ALL, 1);
}

/* These two return how many bytes of in they have filled. */

static size_t ping_pong(long count)
{
	double last = MPI_Wtime();
	for (long i = 0; i < count; i++) {
		if (!me) {
			MPI_Send(out, size, MPI_BYTE, 1, 0, ALL);
			double now = MPI_Wtime(); /* while the message travels */
			trips[i] = now - last, last = now;
		}
		MPI_Recv(in, size, MPI_BYTE, !me, 0, ALL, MPI_STATUS_IGNORE);
		if (me)
			MPI_Send(in, size, MPI_BYTE, 0, 0, ALL);
	}
	trips[0] += MPI_Wtime() - last;
	return size;
}

/* stream keeps two windows under way, and has one reply at its end. */
static size_t stream(long count)
{
	for (long turn = 0; turn <= count; turn++) {
		size_t first = turn % 2 * window;
		for (size_t i = 0; turn < count && i < (size_t)window; i++)
			if (me)
				MPI_Irecv(in + (first + i) * size, size, MPI_BYTE, 0, 1, ALL, &requests[first + i]);
			else
				MPI_Isend(out + i * size, size, MPI_BYTE, 1, 1, ALL, &requests[first + i]);
		if (turn)
			MPI_Waitall(window, requests + window - first, MPI_STATUSES_IGNORE);
	}
	if (me)
		MPI_Send(NULL, 0, MPI_BYTE, 0, 2, ALL);
	else
		MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, ALL, MPI_STATUS_IGNORE);
	return me ? (size_t)window * size : 0;
}

/* measure lengthens a run until it lasts long enough, and returns its seconds. Those before it are the warm-up. */
static double measure(size_t (*run)(long), double seconds, long *count)
{
	*count = 1;
	for (int cold = 1;; cold = 0) {
		memset(in, 0, (size_t)2 * window * size);
		MPI_Barrier(ALL);
		double took = -MPI_Wtime();
		size_t filled = run(*count);
		took += MPI_Wtime();
		MPI_Bcast(&took, 1, MPI_DOUBLE, 0, ALL);
		if (memcmp(in, out, filled))
			fail("a message is wrong");
		if (!cold && (took > seconds * 3 / 4 || *count == MOST_TRIPS))
			return took;
		*count = 1 + *count * (seconds < 16 * took ? seconds / took : 8);
		if (*count > MOST_TRIPS)
			*count = MOST_TRIPS;
	}
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(ALL, &me);
	for (int arg = 2; arg + 1 < argc; arg += 2) {
		size = atoi(argv[arg]), window = atoi(argv[arg + 1]);
		size_t span = (size_t)window * size;
		in = malloc(2 * span), out = malloc(span), requests = calloc(2 * window, sizeof *requests);
		if (!in || !out || !requests)
			fail("out of memory");
		for (size_t i = 0; i < span; i++)
			out[i] = 1 + i % 251;
		long pings, windows;
		measure(ping_pong, atof(argv[1]), &pings);
		qsort(trips, pings, sizeof *trips, ascending);
		double rate = window / measure(stream, atof(argv[1]), &windows) * windows;
		if (!me)
			printf("{\"p50_us\": %f, \"messages_per_second\": %f, \"bytes_per_second\": %f, \"bytes\": %ld}\n",
			       trips[pings / 2] * 1e6 / 2, rate, rate * size, (2 * pings + windows * window) * size);
		free(in), free(out), free(requests);
	}
	return MPI_Finalize();
}
