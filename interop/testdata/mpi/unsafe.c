// Sends that come before their receives. The standard does not promise that these finish, but over TCP they do.
#include "suite.h"

#define SIZE 1000000
#define MESSAGES 3

void unsafe(void)
{
	uint8_t *out = pattern(SIZE, rank), *in = malloc(SIZE);
	for (int tag = 0; tag < MESSAGES; tag++)
		MPI_Send(out, SIZE, MPI_BYTE, next, tag, WORLD);
	MPI_Barrier(WORLD);
	for (int tag = MESSAGES - 1; tag >= 0; tag--) {
		memset(in, 0, SIZE);
		MPI_Recv(in, SIZE, MPI_BYTE, previous, tag, WORLD, MPI_STATUS_IGNORE);
		CHECK(is_pattern(in, SIZE, previous));
	}
	free(out), free(in);
}
