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
	uint64_t discarded_events, discarded_packets;
};

/* read.c. On failure, events up to the damage have been delivered and *error says what it was. */
bool rt_read_trace(const char *path, struct rt_reader *reader, char **error);

/* decode.c. The cache belongs to one trace. Returns false for an event that is not ours. */
GHashTable *rt_decoder_cache_new(void);
bool rt_decode(GHashTable *cache, const bt_event *recorded, struct rt_event *event);

/* load.c. Feeds every process to an engine of its own. Returns false after saying why it cannot. */
bool rt_load_job(char *const *folders, int count, struct rt_job *job);

/* source_lines.c */
void rt_look_for_binaries_in(const char *folder);
bool rt_source_line(const struct rt_process *process, const struct rt_site *site,
		    struct rt_text *line);

#endif
