// Synchronous, buffered, persistent and partitioned sends.
#include "suite.h"

static uint8_t in[LONGEST];

static void receive(int n, int tag, int seed)
{
	MPI_Status status;
	MPI_Recv(in, LONGEST, MPI_BYTE, previous, tag, WORLD, &status);
	CHECK(describes(&status, previous, tag, n) && is_pattern(in, n, seed));
}

// It is not done when the message has arrived, but only when it has been matched.
static void synchronous(int n)
{
	MPI_Request send;
	int done;
	uint8_t *out = pattern(n, rank);
	MPI_Issend(out, n, MPI_BYTE, next, 1, WORLD, &send);
	MPI_Probe(previous, 1, WORLD, MPI_STATUS_IGNORE);
	MPI_Barrier(WORLD);
	MPI_Test(&send, &done, MPI_STATUS_IGNORE);
	CHECK(!done);
	MPI_Barrier(WORLD);
	receive(n, 1, previous);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
	free(out);
}

static void buffered(int n)
{
	int size = n + MPI_BSEND_OVERHEAD;
	void *buffer = malloc(size);
	uint8_t *out = pattern(n, rank + 10);
	MPI_Buffer_attach(buffer, size);
	MPI_Bsend(out, n, MPI_BYTE, next, 2, WORLD);
	memset(out, 0, n);
	MPI_Barrier(WORLD);
	receive(n, 2, previous + 10);
	MPI_Buffer_detach(&buffer, &size);
	free(buffer), free(out);
}

static void persistent(int n, typeof(MPI_Send_init) *prepare)
{
	static uint8_t out[LONGEST];
	MPI_Request pair[2];
	MPI_Recv_init(in, n, MPI_BYTE, previous, 3, WORLD, &pair[0]);
	prepare(out, n, MPI_BYTE, next, 3, WORLD, &pair[1]);
	for (int round = 0; round < 4; round++) {
		uint8_t *fresh = pattern(n, round);
		memcpy(out, fresh, n);
		free(fresh);
		MPI_Startall(2, pair);
		MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
		CHECK(is_pattern(in, n, round));
	}
	MPI_Request_free(&pair[0]), MPI_Request_free(&pair[1]);
}

// Partitions came with MPI 4. Open MPI 5 has them, though it gives the version as 3.
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void partitioned(int n)
{
	MPI_Request pair[2];
	uint8_t *out = pattern(n, 20);
	MPI_Precv_init(in, 4, n / 4, MPI_BYTE, previous, 4, WORLD, MPI_INFO_NULL, &pair[0]);
	MPI_Psend_init(out, 4, n / 4, MPI_BYTE, next, 4, WORLD, MPI_INFO_NULL, &pair[1]);
	MPI_Startall(2, pair);
	for (int part = 3; part >= 0; part--)
		MPI_Pready(part, pair[1]);
	MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
	CHECK(is_pattern(in, n / 4 * 4, 20));
	MPI_Request_free(&pair[0]), MPI_Request_free(&pair[1]);
	free(out);
}
#else
static void partitioned(int n)
{
}
#endif

void modes(void)
{
	EACH_LENGTH(n) {
		synchronous(n);
		buffered(n);
		persistent(n, MPI_Send_init);
		persistent(n, MPI_Ssend_init);
		partitioned(n);
	}
}
