// One-sided operations, under each kind of synchronization and on each kind of window.
#include "suite.h"

#define TURNS 50
#define CELLS 20000

static void fenced(int n)
{
	MPI_Win win;
	uint8_t *exposed = calloc(n + 1, 1), *back = calloc(n + 1, 1), *out = pattern(n, rank);
	MPI_Win_create(exposed, n, 1, MPI_INFO_NULL, WORLD, &win);
	MPI_Win_fence(0, win);
	MPI_Put(out, n, MPI_BYTE, next, 0, n, MPI_BYTE, win);
	MPI_Win_fence(0, win);
	CHECK(is_pattern(exposed, n, previous));
	MPI_Get(back, n, MPI_BYTE, next, 0, n, MPI_BYTE, win);
	MPI_Win_fence(0, win);
	CHECK(is_pattern(back, n, rank));
	MPI_Win_free(&win);
	free(exposed), free(back), free(out);
}

// Thousands of puts are under way at once. Then a strided get fetches every other one back.
static void piecemeal(void)
{
	static int exposed[CELLS], out[CELLS], back[CELLS / 2];
	MPI_Win win;
	MPI_Request request;
	MPI_Datatype alternate;
	MPI_Type_vector(CELLS / 2, 1, 2, MPI_INT, &alternate), MPI_Type_commit(&alternate);
	MPI_Win_create(exposed, sizeof(exposed), sizeof(int), MPI_INFO_NULL, WORLD, &win);
	MPI_Win_lock_all(0, win);
	for (int i = 0; i < CELLS; i++) {
		out[i] = i * ranks + rank;
		MPI_Put(&out[i], 1, MPI_INT, next, i, 1, MPI_INT, win);
	}
	MPI_Win_flush(next, win);
	MPI_Rget(back, CELLS / 2, MPI_INT, next, 0, 1, alternate, win, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Win_unlock_all(win);
	MPI_Win_free(&win), MPI_Type_free(&alternate);
	for (int i = 0; i < CELLS; i++)
		CHECK(exposed[i] == i * ranks + previous && back[i / 2] == out[i & ~1]);
}

// Increments that are a read and then a write get lost, unless the lock excludes.
static void locked(MPI_Win win)
{
	for (int i = 0; i < TURNS; i++) {
		int value;
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
		MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
		MPI_Win_flush(0, win);
		value++;
		MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
		MPI_Win_unlock(0, win);
	}
}

static void atomics(MPI_Win win)
{
	int one = 1, none = 0, mine = rank + 1, ticket, holder, sums[2] = { 0 }, all = ranks * TURNS;
	MPI_Win_lock_all(0, win);
	for (int i = 0; i < TURNS; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 1, MPI_SUM, win);
		MPI_Win_flush(0, win);
		sums[0] += ticket;
	}
	MPI_Compare_and_swap(&mine, &none, &holder, MPI_INT, 0, 2, win);
	MPI_Win_unlock_all(win);
	sums[1] = holder == 0;
	MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, WORLD);
	CHECK(sums[0] == all * (all - 1) / 2 && sums[1] == 1); // each ticket once, and one winner
}

// The short ones use up each of MPICH's receive buffers. The long ones follow each other,
// which MPICH gets wrong on a provider that has no remote reads.
static void accumulated(MPI_Win win)
{
	static int terms[CELLS], sums[CELLS];
	for (int i = 0; i < CELLS; i++)
		terms[i] = i;
	MPI_Win_lock_all(0, win);
	for (int i = 0; i < 1500; i++) {
		int n = i < 20 ? CELLS : 3000;
		MPI_Accumulate(terms, n, MPI_INT, next, 3, n, MPI_INT, MPI_SUM, win);
	}
#if OMPI_MAJOR_VERSION == 4 // which lets the fetch overtake the sums, over its own TCP too
	MPI_Win_flush(next, win);
#endif
	MPI_Request request;
	MPI_Rget_accumulate(NULL, 0, MPI_INT, sums, CELLS, MPI_INT, next, 3, CELLS, MPI_INT, MPI_NO_OP, win, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Win_unlock_all(win);
	for (int i = 0; i < CELLS; i++)
		CHECK(sums[i] == (i < 3000 ? 1500 : 20) * i);
}

// A strided put into attached memory, between post and wait.
static void attached(void)
{
	MPI_Win win;
	MPI_Group world, origin, target;
	MPI_Datatype alternate;
	int cells[4] = { -1, -1, -1, -1 }, out[2] = { rank, rank };
	MPI_Aint address;
	MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
	MPI_Win_attach(win, cells, sizeof(cells));
	MPI_Get_address(cells, &address);
	MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous, 0, next, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Comm_group(WORLD, &world);
	MPI_Group_incl(world, 1, &previous, &origin), MPI_Group_incl(world, 1, &next, &target);
	MPI_Type_vector(2, 1, 2, MPI_INT, &alternate), MPI_Type_commit(&alternate);
	MPI_Win_post(origin, 0, win), MPI_Win_start(target, 0, win);
	MPI_Put(out, 2, MPI_INT, next, address, 1, alternate, win);
	MPI_Win_complete(win), MPI_Win_wait(win);
	CHECK(cells[0] == previous && cells[1] == -1 && cells[2] == previous && cells[3] == -1);
	MPI_Win_detach(win, cells), MPI_Win_free(&win), MPI_Type_free(&alternate);
	MPI_Group_free(&world), MPI_Group_free(&origin), MPI_Group_free(&target);
}

void onesided(void)
{
	EACH_LENGTH(n)
		fenced(n);
	piecemeal();
	MPI_Win win;
	int *cells;
	MPI_Win_allocate((3 + CELLS) * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cells, &win);
	memset(cells, 0, (3 + CELLS) * sizeof(int));
	MPI_Barrier(WORLD);
	locked(win);
	MPI_Barrier(WORLD);
	atomics(win);
	accumulated(win);
	MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
	CHECK(cells[0] == (rank ? 0 : ranks * TURNS));
	MPI_Win_unlock(rank, win);
	MPI_Win_free(&win);
	attached();
}
