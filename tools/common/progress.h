/* A progress bar on stderr. It appears only on a terminal, and only after a second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rt_progress {
	int64_t next_drawing;
	bool drawn;
};

struct rt_progress rt_progress_begin(void);
/* `done` goes from 0 to 1. This reads the clock, and draws at most ten times a second. */
void rt_progress_show(struct rt_progress *progress, const char *activity, double done);
/* Erases the bar. */
void rt_progress_end(struct rt_progress *progress);
