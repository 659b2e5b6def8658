/* Every process's control events, read once by the workers and packed, so that they can be
 * replayed. */
#ifndef RT_STORE_H
#define RT_STORE_H

#include "diagnosis/engine.h"
#include "tools/trace/workers.h"

struct rt_stored_process {
	uint64_t id;
	int64_t wall_offset;
	struct rt_name host;
	bool still_recording;
	const char *trace; /* interned; NULL if more than one has the process */
	GPtrArray *parts;  /* of packed events; several if more than one trace has the process */
};

struct rt_store {
	GPtrArray *processes; /* in the order of the traces, and then of their first events */
	GArray *exits;	      /* the command_exit events, whose strings last as long as the store */
	GArray *survivors;    /* left_running events */
	uint64_t qp_count;
	uint32_t newest_format;
	struct rt_results *results;
};

void rt_store_read(struct rt_store *store, const GPtrArray *traces, struct rt_progress *progress,
		   rt_lines *gaps);
/* Feeds a process to a fresh engine. */
void rt_store_replay(const struct rt_store *store, size_t process, struct rt_engine *engine);
void rt_store_release(struct rt_store *store);

#endif
