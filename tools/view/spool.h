/* Events parked in one temporary file, for jobs with more traces than can be open at once. */
#ifndef RT_SPOOL_H
#define RT_SPOOL_H

#include <glib.h>
#include <stdio.h>

#include "tracepoints/event.h"

struct rt_spool {
	FILE *file;
	GByteArray *record;
	off_t size;
};

/* The events that were added between two sizes of the spool. */
struct rt_spool_run {
	off_t next, end;
	GByteArray *buffer;
	guint used;
};

/* These return false with errno set. */
bool rt_spool_open(struct rt_spool *spool);
bool rt_spool_add(struct rt_spool *spool, const struct rt_event *event);
/* Returns 1 with an event, whose strings last until the run's next, 0 at the end, or -1. */
int rt_spool_read(struct rt_spool *spool, struct rt_spool_run *run, struct rt_event *event);
void rt_spool_close(struct rt_spool *spool);

#endif
