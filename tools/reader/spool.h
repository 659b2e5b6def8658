/*
 * Runs of packed events that wait in a temporary file, so that they need not fit in memory. Each is
 * stored as its difference from the last of its type, and takes about 25 bytes.
 */
#pragma once

#include <glib.h>

#include "tracepoints/event_table.h"

/* Worker processes that are forked after it is made can all add to it. */
struct rt_spool;

/* What is needed to read a run. The blocks are in the file, and the tail follows them. */
#define RT_RUN_TYPE "(a(tt)ay)"

/* These two are zeroed at first. */
struct rt_spool_writer {
	struct rt_event *last[RT_EV_COUNT];
	GArray *blocks;
	GString *tail;
};

struct rt_spool_reader {
	struct rt_event *last[RT_EV_COUNT];
	size_t next_block;
	char *block;
	const char *at, *end;
};

struct rt_spool *rt_spool_new(void);
void rt_spool_free(struct rt_spool *spool);
/* What the file has no room for stays in memory, and then this returns false with errno. */
bool rt_spool_add(struct rt_spool *spool, struct rt_spool_writer *writer,
		  const struct rt_event *event);
/* Returns the run, as a floating reference, and releases the writer. */
GVariant *rt_spool_finish(struct rt_spool_writer *writer);

/* NULL at the end. The event lasts until the next call. */
const struct rt_event *rt_spool_next(const struct rt_spool *spool, GVariant *run,
				     struct rt_spool_reader *reader);
void rt_spool_reader_release(struct rt_spool_reader *reader);
