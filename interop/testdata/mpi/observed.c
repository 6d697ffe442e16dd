// Rank 0 runs the command in OBSERVER, while the other ranks wait for it.
#include "suite.h"

void observed(void)
{
	MPI_Barrier(WORLD);
	if (rank == 0)
		CHECK(getenv("OBSERVER") && system(getenv("OBSERVER")) == 0);
}
