// What the parts of the MPI suite share. Every rank runs each part, and checks what it gets.
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof(*(array))))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

// The ranks form a ring, in which each sends to next and receives from previous.
extern int rank, ranks, next, previous;

// Lengths in bytes: of none, of one packet, of an eager message and of a rendezvous.
#define LENGTHS 7
#define LONGEST 300001
extern const int lengths[LENGTHS];

#define EACH_LENGTH(n) for (int index_ = 0, n; index_ < LENGTHS && (n = lengths[index_], true); index_++)

void fail(const char *file, int line, const char *condition);

// pattern returns bytes, for the caller to free, that depend on their place and on the seed.
uint8_t *pattern(size_t length, int seed);
bool is_pattern(const void *bytes, size_t length, int seed);
// describes tells whether a status is that of such a message.
bool describes(const MPI_Status *status, int source, int tag, MPI_Count length);

void matching(void), modes(void), datatypes(void), flood(void), collectives(void);
void onesided(void), threads(void), dynamic(void), huge(void), killed(void), unsafe(void), observed(void);
