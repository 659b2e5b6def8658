/*
 * Runs numbered tasks in worker processes, one per CPU. Babeltrace is not safe with threads, and
 * a trace that crashes it should cost only that trace. Results wait in an unlinked temporary file.
 */
#pragma once

#include <glib.h>

#include "tools/common/progress.h"

struct rt_tasks {
	size_t count;
	/* It may set *done from 0 to 1 as it goes. Only the result that it returns gets back. */
	GBytes *(*run)(const void *data, size_t task, float *done);
	const void *data;
	const char *activity;
	struct rt_progress *progress;
};

struct rt_results;

/* Without workers or room for the file, it runs the tasks itself and keeps results in memory. */
struct rt_results *rt_run_tasks(const struct rt_tasks *tasks);
/* Aligned to 8 bytes. NULL if the task killed its worker. The results keep the reference. */
GBytes *rt_result(const struct rt_results *results, size_t task);
/* Gives back the memory of results that have been read. They can still be read again. */
void rt_results_trim(const struct rt_results *results);
void rt_results_free(struct rt_results *results);
