/* Times messages between two ranks, by the method of the OSU benchmarks.
 * Usage: pairs SECONDS BYTES WINDOW [BYTES WINDOW]...
 * For each size, rank 0 prints a line of JSON for round trips, one for windows and one for allreduces.
 * It then prints one for each length of a burst. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "measure.h"

#define ALL MPI_COMM_WORLD
#define BURSTS 15 /* of each length */
#define COMPUTE_SECONDS 5e-3

static const int burst_lengths[] = {1, 4, 26, 200};

static int me, size, window;
static char *in, *out; /* a window of messages each */
static MPI_Request *requests;

static void fail(const char *what)
{
	fprintf(stderr, "rank %d: %s\n", me, what);
	MPI_Abort(ALL, 1);
}

/* These three return how many bytes of in they have filled. */

static size_t round_trip(void)
{
	if (!me)
		MPI_Send(out, size, MPI_BYTE, 1, 0, ALL);
	MPI_Recv(in, size, MPI_BYTE, !me, 0, ALL, MPI_STATUS_IGNORE);
	if (me)
		MPI_Send(out, size, MPI_BYTE, 0, 0, ALL);
	return size;
}

static size_t one_window(void)
{
	for (size_t i = 0; i < (size_t)window; i++)
		if (me)
			MPI_Irecv(in + i * size, size, MPI_BYTE, 0, 1, ALL, &requests[i]);
		else
			MPI_Isend(out + i * size, size, MPI_BYTE, 1, 1, ALL, &requests[i]);
	MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
	if (me)
		MPI_Send(NULL, 0, MPI_BYTE, 0, 2, ALL);
	else
		MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, ALL, MPI_STATUS_IGNORE);
	return me ? (size_t)window * size : 0;
}

/* Both ranks give the same bytes, so the result is those bytes. Words combine faster than bytes do. */
static size_t allreduce(void)
{
	if (size % 8)
		MPI_Allreduce(out, in, size, MPI_BYTE, MPI_BOR, ALL);
	else
		MPI_Allreduce(out, in, size / 8, MPI_UINT64_T, MPI_BOR, ALL);
	return size;
}

/* batch returns the seconds that rank 0 took for count steps. */
static double batch(size_t (*step)(void), long count)
{
	size_t filled = 0;
	memset(in, 0, (size_t)(step == one_window ? window : 1) * size);
	MPI_Barrier(ALL);
	double took = -MPI_Wtime();
	for (long i = 0; i < count; i++)
		filled = step();
	took += MPI_Wtime();
	MPI_Bcast(&took, 1, MPI_DOUBLE, 0, ALL);
	if (memcmp(in, out, filled))
		fail("a message is wrong");
	return took;
}

static double round_trips(long count) { return batch(round_trip, count); }

static double windows(long count) { return batch(one_window, count); }

static double allreduces(long count) { return batch(allreduce, count); }

/* Both ranks read the same clock, which MPI_Wtime does not promise. */
static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

/* burst returns the seconds from the last of rank 0's sends until rank 1 has that message.
 * Meanwhile rank 0 computes, and makes no call that could flush it. */
static double burst(int length)
{
	double sent = 0;
	MPI_Barrier(ALL);
	for (int i = 0; i < length; i++) {
		if (me) {
			MPI_Recv(&sent, 1, MPI_DOUBLE, 0, 3, ALL, MPI_STATUS_IGNORE);
		} else {
			sent = now();
			MPI_Send(&sent, 1, MPI_DOUBLE, 1, 3, ALL);
		}
	}
	double delay = now() - sent;
	while (!me && now() < sent + COMPUTE_SECONDS)
		continue;
	MPI_Bcast(&delay, 1, MPI_DOUBLE, 1, ALL);
	return delay;
}

static void measure_bursts(int length)
{
	for (int i = 0; i < BURSTS; i++) {
		double delay = burst(length);
		if (!me)
			printf("%s%.9f", i ? ", " : "{\"count\": 1, \"seconds\": [", delay);
	}
	if (!me)
		puts("]}");
}

int main(int argc, char **argv)
{
	static char lines[1 << 16];
	MPI_Init(&argc, &argv);
	setvbuf(stdout, lines, _IOLBF, sizeof lines); /* MPICH has turned buffering off */
	MPI_Comm_rank(ALL, &me);
	for (int arg = 2; arg + 1 < argc; arg += 2) {
		size = atoi(argv[arg]), window = atoi(argv[arg + 1]);
		size_t total = (size_t)window * size;
		in = malloc(total + 1), out = malloc(total + 1), requests = calloc(window, sizeof *requests);
		if (!in || !out || !requests)
			fail("out of memory");
		for (size_t i = 0; i < total; i++)
			out[i] = 1 + i % 251;
		measure(me, round_trips, atof(argv[1]));
		measure(me, windows, atof(argv[1]));
		measure(me, allreduces, atof(argv[1]));
		free(in), free(out), free(requests);
	}
	for (size_t i = 0; i < sizeof burst_lengths / sizeof *burst_lengths; i++)
		measure_bursts(burst_lengths[i]);
	return MPI_Finalize();
}
