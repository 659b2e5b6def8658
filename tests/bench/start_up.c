/*
 * bench_start_up RUNS PROGRAM LIBRARY... runs the program with each library preloaded, in turn.
 * For each it prints the microseconds from spawn to exit that a tenth of the runs beat.
 */
#include <spawn.h>
#include <sys/wait.h>

#include "bench.h"

static int64_t run_once(char *program, const char *library)
{
	char *preload;
	int64_t began, took;
	int status;
	pid_t child;

	MUST(asprintf(&preload, "LD_PRELOAD=%s", library) > 0);
	began = now_ns();
	MUST(!posix_spawn(&child, program, NULL, NULL, (char *[]){ program, NULL },
			  (char *[]){ preload, NULL }));
	MUST(waitpid(child, &status, 0) == child && !status);
	took = now_ns() - began;
	free(preload);
	return took;
}

static int by_value(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

int main(int argc, char **argv)
{
	size_t runs = argc > 3 ? strtoul(argv[1], NULL, 10) : 0, libraries = argc - 3;
	int64_t *times;

	MUST(runs && (times = calloc(runs * libraries, sizeof(*times))));
	for (size_t run = 0; run < runs; run++)
		for (size_t i = 0; i < libraries; i++)
			times[i * runs + run] = run_once(argv[2], argv[3 + i]);
	for (size_t i = 0; i < libraries; i++) {
		size_t tenth = i * runs + runs / 10;

		qsort(times + i * runs, runs, sizeof(*times), by_value);
		printf("%.1f%c", (double)times[tenth] / 1000, i + 1 < libraries ? ' ' : '\n');
	}
	free(times);
	return 0;
}
