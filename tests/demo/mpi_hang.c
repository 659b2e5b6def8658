/*
 * An MPI job in which one rank never comes to an all-reduce.
 *
 *   mpi_hang RANK SECONDS
 *
 * The others abort after waiting for that long. If RANK is "cycle", every rank waits for the next.
 * If SECONDS is "late", the rank does come, but late to each of many all-reduces.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VALUES 1024
#define GOOD_ROUNDS 10
#define LATE_ROUNDS 16
#define LATE_MICROSECONDS 500000

static void *watchdog(void *seconds)
{
	sleep((unsigned int)strtol(seconds, NULL, 10));
	fputs("watchdog: a collective timed out\n", stderr);
	abort();
}

static void all_reduce(void)
{
	static int values[VALUES];

	MPI_Allreduce(MPI_IN_PLACE, values, VALUES, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	int rank, size, token;
	pthread_t thread;

	if (argc != 3) {
		fputs("usage: mpi_hang RANK|cycle SECONDS|late\n", stderr);
		return 2;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int round = 0; round < GOOD_ROUNDS; round++)
		all_reduce();
	if (!strcmp(argv[2], "late")) {
		for (int round = 0; round < LATE_ROUNDS; round++) {
			usleep(rank == strtol(argv[1], NULL, 10) ? LATE_MICROSECONDS : 0);
			all_reduce();
		}
		return MPI_Finalize();
	}
	if (strcmp(argv[1], "cycle") != 0 && rank == strtol(argv[1], NULL, 10))
		pause();
	pthread_create(&thread, NULL, watchdog, argv[2]);
	if (!strcmp(argv[1], "cycle"))
		MPI_Recv(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	all_reduce();
	return MPI_Finalize();
}
