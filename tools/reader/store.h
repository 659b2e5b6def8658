/* Every process's control events, packed, so that Babeltrace reads them only once. */
#pragma once

#include "diagnosis/feed/feed.h"
#include "tools/common/workers.h"
#include "tools/reader/spool.h"

struct rt_store {
	GPtrArray *processes; /* in the order of the traces, and then of their first events */
	GHashTable *by_id;
	GArray *notes;		  /* the events of `record` and `attach` themselves */
	struct rt_map named_keys; /* the remote keys that any request names */
	uint64_t qp_count;
	uint32_t newest_format;
	struct rt_spool *spool;
	struct rt_results *results;
};

void rt_store_read(struct rt_store *store, const GPtrArray *traces, struct rt_progress *progress,
		   rt_lines *gaps);
/* Feeds a process to a fresh engine. */
void rt_store_replay(const struct rt_store *store, size_t process, struct rt_engine *engine);
void rt_store_release(struct rt_store *store);

/* One process's events in their own order. What its traces lack comes from a state dump. */
struct rt_history {
	const struct rt_store *store;
	const struct rt_stored_process *process;
	const struct rt_part *dump; /* while it is being read */
	guint next_part;
	uint64_t last_seq;
	struct rt_spool_reader reader;
};

/* True if its events reached LTTng late or twice, so that a trace has them out of order. */
bool rt_store_is_needed_for(const struct rt_store *store, uint64_t process);
struct rt_history rt_history_of(const struct rt_store *store, uint64_t process);
/* NULL at the end. The event lasts until the next call. */
const struct rt_event *rt_history_next(struct rt_history *history);
void rt_history_release(struct rt_history *history);
