/* Finding and reading recorded traces. */
#ifndef RT_TRACE_H
#define RT_TRACE_H

#include <babeltrace2/babeltrace.h>
#include <glib.h>

#include "diagnosis/job/job.h"

/* find.c. The CTF traces below these folders, each once; NULL after saying what is wrong. */
GPtrArray *rt_find_traces(char *const *folders, int count, rt_lines *gaps);

struct rt_reader {
	/* The event's strings last only for this call. host is where the trace was recorded. */
	void (*on_event)(void *data, const struct rt_event *event, int64_t wall_offset,
			 const char *host);
	void *data;
	bool with_traffic; /* the `full` level's requests and completions too */
	uint64_t discarded_events, discarded_packets;
};

/* read.c. On failure, events up to the damage have been delivered and *error says what it was. */
bool rt_read_trace(const char *path, struct rt_reader *reader, char **error);

#endif
