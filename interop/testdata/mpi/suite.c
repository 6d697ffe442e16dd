// Runs the parts that its arguments name. Rank 0 prints the name of each that all ranks have passed.
#include "suite.h"

#include <stdio.h>

int rank, ranks, next, previous;
const int lengths[LENGTHS] = { 0, 1, 8, 1200, 9000, 70000, LONGEST };

#define PART(name) { #name, name }
static const struct {
	const char *name;
	void (*run)(void);
} parts[] = {
	PART(matching), PART(modes),   PART(datatypes), PART(flood), PART(collectives),
	PART(onesided), PART(threads), PART(dynamic),   PART(huge),  PART(killed),
	PART(unsafe),   PART(observed),
};

void fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: on rank %d it is not so that %s\n", file, line, rank, condition);
	MPI_Abort(WORLD, 1);
}

static uint8_t byte_at(size_t place, int seed)
{
	return (place + ((uint64_t)seed << 33) + 1) * 0x9e3779b97f4a7c15 >> 56;
}

uint8_t *pattern(size_t length, int seed)
{
	uint8_t *bytes = malloc(length + 1);
	CHECK(bytes);
	for (size_t i = 0; i < length; i++)
		bytes[i] = byte_at(i, seed);
	return bytes;
}

bool is_pattern(const void *bytes, size_t length, int seed)
{
	for (size_t i = 0; i < length; i++)
		if (((const uint8_t *)bytes)[i] != byte_at(i, seed))
			return false;
	return true;
}

bool describes(const MPI_Status *status, int source, int tag, MPI_Count length)
{
	MPI_Count count;
	MPI_Get_elements_x(status, MPI_BYTE, &count);
	return status->MPI_SOURCE == source && status->MPI_TAG == tag && count == length;
}

static void run(const char *name)
{
	int i = 0;
	while (strcmp(parts[i].name, name))
		CHECK(++i < COUNT(parts));
	parts[i].run();
	MPI_Barrier(WORLD);
	if (rank == 0)
		printf("%s\n", name);
}

int main(int argc, char **argv)
{
	int level, wanted = MPI_THREAD_SINGLE; // Open MPI 4 has no one-sided operations for threads
	for (int i = 1; i < argc; i++)
		if (!strcmp(argv[i], "threads"))
			wanted = MPI_THREAD_MULTIPLE;
	MPI_Init_thread(&argc, &argv, wanted, &level);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	CHECK(level >= wanted && ranks > 1);
	next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
	for (int i = 1; i < argc; i++)
		run(argv[i]);
	return MPI_Finalize();
}
