/*
 * An MPI job that passes a token round a ring of ranks.
 *
 *   mpi_ring ROUNDS [FOLDER]
 *
 * With 0 rounds it never ends. Once it is under way, each rank leaves its pid in FOLDER/rank-N.
 */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TOKEN_INTS 4096
#define WARM_UP_ROUNDS 5
#define WORK_MICROSECONDS 20000

static void announce(const char *folder, int rank)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/rank-%d", folder, rank);
	file = fopen(path, "w");
	if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file)) {
		perror(path);
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
}

int main(int argc, char **argv)
{
	static int token[TOKEN_INTS];
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : WARM_UP_ROUNDS;
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (long round = 1; !rounds || round <= rounds; round++) {
		token[0]++;
		MPI_Sendrecv_replace(token, TOKEN_INTS, MPI_INT, (rank + 1) % size, 0,
				     (rank + size - 1) % size, 0, MPI_COMM_WORLD,
				     MPI_STATUS_IGNORE);
		if (round == WARM_UP_ROUNDS && argc > 2)
			announce(argv[2], rank);
		usleep(WORK_MICROSECONDS);
	}
	if (!rank)
		printf("%d ranks passed the token %d times\n", size, token[0]);
	MPI_Finalize();
	return token[0] != rounds;
}
