// Which receive gets which message: wildcards, order, probes, cancellation and truncation.
#include "suite.h"

static uint8_t in[LONGEST + 1];

// A short message must not overtake a long one, whichever wildcards ask for them.
static void wildcards(void)
{
	MPI_Request sends[LENGTHS * ranks];
	uint8_t *out = pattern(LONGEST, rank);
	for (int i = 0; i < COUNT(sends); i++) // to this rank too
		MPI_Isend(out, lengths[LENGTHS - 1 - i / ranks], MPI_BYTE, i % ranks, i / ranks, WORLD, &sends[i]);
	int *seen = calloc(ranks, sizeof(int));
	for (int i = 0; i < COUNT(sends); i++) {
		MPI_Status status;
		MPI_Recv(in, LONGEST, MPI_BYTE, i < 3 ? previous : MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		int source = i < 3 ? previous : status.MPI_SOURCE, tag = seen[source]++, n = lengths[LENGTHS - 1 - tag];
		CHECK(describes(&status, source, tag, n) && is_pattern(in, n, source));
	}
	MPI_Waitall(COUNT(sends), sends, MPI_STATUSES_IGNORE);
	free(seen), free(out);
}

// Of the receives that fit, the one posted first wins.
static void posted_order(void)
{
	int *largest, found, got[4];
	MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &found);
	MPI_Request receives[4];
	for (int i = 0; i < 4; i++)
		MPI_Irecv(&got[i], 1, MPI_INT, i & 1 ? previous : MPI_ANY_SOURCE, i & 2 ? MPI_ANY_TAG : *largest, WORLD, &receives[i]);
	MPI_Barrier(WORLD);
	for (int i = 0; i < 4; i++)
		MPI_Rsend(&i, 1, MPI_INT, next, *largest, WORLD);
	MPI_Waitall(4, receives, MPI_STATUSES_IGNORE);
	for (int i = 0; i < 4; i++)
		CHECK(got[i] == i);
}

static void probes(int n)
{
	MPI_Request sends[2];
	MPI_Status status;
	MPI_Message message;
	int found;
	uint8_t *first = pattern(n, 1), *second = pattern(n, 2);
	MPI_Isend(first, n, MPI_BYTE, next, 5, WORLD, &sends[0]);
	MPI_Issend(second, n, MPI_BYTE, next, 5, WORLD, &sends[1]);
	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
	CHECK(describes(&status, previous, 5, n));
	MPI_Iprobe(previous, 6, WORLD, &found, &status);
	CHECK(!found);
	MPI_Mprobe(MPI_ANY_SOURCE, 5, WORLD, &message, &status);
	CHECK(describes(&status, previous, 5, n));
	MPI_Message later;
	for (found = 0; !found;) // the first is taken, although it has not been received
		MPI_Improbe(previous, MPI_ANY_TAG, WORLD, &found, &later, &status);
	MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
	CHECK(!found);
	MPI_Mrecv(in, n, MPI_BYTE, &later, &status);
	CHECK(describes(&status, previous, 5, n) && is_pattern(in, n, 2));
	MPI_Mrecv(in, n, MPI_BYTE, &message, &status);
	CHECK(describes(&status, previous, 5, n) && is_pattern(in, n, 1));
	MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
	free(first), free(second);
}

static bool cancel(MPI_Request *request)
{
	MPI_Status status;
	int canceled;
	MPI_Cancel(request);
	MPI_Wait(request, &status);
	MPI_Test_cancelled(&status, &canceled);
	return canceled;
}

// A receive is either canceled and leaves its message for the next, or gets all of it.
static void cancellation(int n)
{
	MPI_Request receive, send;
	MPI_Irecv(in, n, MPI_BYTE, MPI_ANY_SOURCE, 7, WORLD, &receive);
	CHECK(cancel(&receive));
	uint8_t *out = pattern(n, 3);
	MPI_Irecv(in, n, MPI_BYTE, previous, 7, WORLD, &receive);
	MPI_Barrier(WORLD);
	MPI_Isend(out, n, MPI_BYTE, next, 7, WORLD, &send);
	if (rank % 2) // these are too late, and the others race
		MPI_Barrier(WORLD);
	bool canceled = cancel(&receive);
	if (rank % 2 == 0)
		MPI_Barrier(WORLD);
	if (canceled)
		MPI_Recv(in, n, MPI_BYTE, previous, 7, WORLD, MPI_STATUS_IGNORE);
	CHECK(is_pattern(in, n, 3));
	MPI_Wait(&send, MPI_STATUS_IGNORE);
	free(out);
}

// A receive from any source that has matched cannot be canceled, however many others finish before it.
static void late_cancellation(int n)
{
	enum { OTHERS = 40 };
	MPI_Request receive, others[OTHERS], sends[OTHERS + 1];
	uint8_t *out = pattern(n, 4);
	for (int i = 0; i < OTHERS; i++)
		MPI_Isend(NULL, 0, MPI_BYTE, next, 17, WORLD, &sends[i]);
	MPI_Isend(out, n, MPI_BYTE, next, 18, WORLD, &sends[OTHERS]);
	MPI_Probe(previous, 18, WORLD, MPI_STATUS_IGNORE);
	for (int i = 0; i < OTHERS; i++)
		MPI_Irecv(NULL, 0, MPI_BYTE, previous, 17, WORLD, &others[i]);
	MPI_Irecv(in, n, MPI_BYTE, MPI_ANY_SOURCE, 18, WORLD, &receive);
	CHECK(!cancel(&receive) && is_pattern(in, n, 4));
	MPI_Waitall(OTHERS, others, MPI_STATUSES_IGNORE);
	MPI_Waitall(OTHERS + 1, sends, MPI_STATUSES_IGNORE);
	free(out);
}

static void truncation(int n, bool unexpected)
{
	MPI_Request receive, send;
	int class, room = n / 2;
	uint8_t *out = pattern(n, 4);
	memset(in, 0xee, n);
	if (!unexpected)
		MPI_Irecv(in, room, MPI_BYTE, previous, 8, WORLD, &receive);
	MPI_Barrier(WORLD);
	MPI_Isend(out, n, MPI_BYTE, next, 8, WORLD, &send);
	if (unexpected) {
		MPI_Probe(previous, 8, WORLD, MPI_STATUS_IGNORE);
		MPI_Irecv(in, room, MPI_BYTE, previous, 8, WORLD, &receive);
	}
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	MPI_Error_class(MPI_Wait(&receive, MPI_STATUS_IGNORE), &class);
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
	CHECK(class == (n ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
	for (int i = room; i < n; i++)
		CHECK(in[i] == 0xee);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
	free(out);
}

void matching(void)
{
	wildcards();
	MPI_Barrier(WORLD);
	posted_order();
	EACH_LENGTH(n) {
		MPI_Barrier(WORLD);
		probes(n);
		MPI_Barrier(WORLD);
		cancellation(n);
		late_cancellation(n);
		truncation(n, false);
		truncation(n, true);
	}
}
