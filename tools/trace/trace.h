/* Finding and reading recorded traces. Damage costs only the damaged part, and is listed. */
#ifndef RT_TRACE_H
#define RT_TRACE_H

#include <babeltrace2/babeltrace.h>
#include <glib.h>

#include "diagnosis/job/job.h"

/* find.c. The CTF traces below these folders, each once; NULL after saying what is wrong. */
GPtrArray *rt_find_traces(char *const *folders, int count, rt_lines *gaps);
/* Likewise the folders, one per host and run, that `record` made. */
GPtrArray *rt_find_recordings(char *const *folders, int count);

struct rt_reader {
	/* The event's strings last only for this call. host is where the trace was recorded. */
	void (*on_event)(void *data, const struct rt_event *event, int64_t wall_offset,
			 const char *host);
	void *data;
	bool with_traffic; /* the `full` level's requests and completions too */

	/* Results. The caller frees the gaps: sentences on what was skipped, lost or recovered. */
	rt_lines gaps;
	bool still_recording; /* its recorder is alive; set before the first event */
};

/* find.c. Moves a reader's gaps to the end of a list, without those that it already has. */
void rt_take_gaps(rt_lines *all, rt_lines *more);

/* read.c. Fails only if the whole trace is unreadable. The caller frees the reason. */
bool rt_read_trace(const char *path, struct rt_reader *reader, char **error);

/* The same, one event at a time, in the order of time. Any number of cursors can be open. */
struct rt_cursor;

/* The reader must outlive the cursor, and needs no on_event. Returns NULL with *error. */
struct rt_cursor *rt_cursor_open(const char *path, struct rt_reader *reader, char **error);
/*
 * Returns NULL at the end. The event lasts until the next call. A process_start with a format
 * above RT_TRACE_FORMAT is the last event given, and the gaps then say why.
 */
const struct rt_event *rt_cursor_next(struct rt_cursor *cursor);
/* Add this to an event's time to get the host's wall clock. */
int64_t rt_cursor_wall_offset(const struct rt_cursor *cursor);
const char *rt_cursor_host(const struct rt_cursor *cursor);
/* The share of the packets that has been read, from 0 to 1. */
double rt_cursor_progress(const struct rt_cursor *cursor);
/* The reader's gaps are complete only after this. */
void rt_cursor_close(struct rt_cursor *cursor);

#endif
