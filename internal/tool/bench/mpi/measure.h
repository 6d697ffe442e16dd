/* The timing loop of pairs.c and collectives.c. */
#ifndef MEASURE_H
#define MEASURE_H

#include <stdio.h>

#define BATCH_SECONDS 1e-3

/* measure lengthens a batch until it lasts long enough, and then repeats it for the given
 * seconds. Rank 0 prints a line of JSON. batch must return the same time on every rank. */
static void measure(int rank, double (*batch)(long count), double seconds)
{
	long count = 1;
	batch(count); /* makes the connections */
	while (batch(count) < BATCH_SECONDS || batch(count) < BATCH_SECONDS)
		count *= 2;
	if (!rank)
		printf("{\"count\": %ld, \"seconds\": [", count);
	for (double spent = 0, took; spent < seconds; spent += took)
		if (took = batch(count), !rank)
			printf("%s%.9f", spent ? ", " : "", took);
	if (!rank)
		puts("]}");
}

#endif
