/* Finding and reading recorded traces. Damage costs only the damaged part, and is listed. */
#pragma once

#include <glib.h>

#include "base/text.h"
#include "tracepoints/event_table.h"
#include "tracepoints/mailbox.h"

/* find.c. The CTF traces below these folders, each once; NULL after saying what is wrong. */
GPtrArray *rt_find_traces(char *const *folders, int count, rt_lines *gaps);
/* Likewise the folders, one per host and run, that `record` made. */
GPtrArray *rt_find_recordings(char *const *folders, int count);

/* Moves gaps to the end of a list, without those that it already has. */
void rt_take_gaps(rt_lines *all, rt_lines *more);

/* trace.c. One CTF trace, read an event at a time in order of time. Many can be open at once. */
struct rt_trace;

struct rt_trace_info {
	int64_t wall_offset; /* add this to an event's time to get the host's wall clock */
	struct rt_name host;
	bool still_recording;
};

/*
 * `with_traffic` adds the `full` level's requests and completions. If the whole trace is
 * unreadable, this adds the reason to the gaps and returns NULL.
 */
struct rt_trace *rt_trace_open(const char *folder, bool with_traffic, rt_lines *gaps);
/*
 * Returns NULL at the end. The event lasts until the next call. A process_start with a format
 * above RT_TRACE_FORMAT is the last event given, and the gaps then say why.
 */
const struct rt_event *rt_trace_next(struct rt_trace *trace);
struct rt_trace_info rt_trace_info(const struct rt_trace *trace);
/* The share of the packets that has been read, from 0 to 1. */
double rt_trace_progress(const struct rt_trace *trace);
/* Adds a sentence to the gaps for each part that was skipped, lost or recovered. */
void rt_trace_close(struct rt_trace *trace, rt_lines *gaps);
/* Of struct rt_last_seen. It can be NULL. */
const GArray *rt_trace_signs_of_life(const struct rt_trace *trace);
