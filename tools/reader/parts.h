/* Splits a trace's control events into parts, which are what a worker returns of it. */
#pragma once

#include "tools/common/workers.h"
#include "tools/lttng/trace.h"
#include "tools/reader/spool.h"

/* The trace's facts, its gaps, the keys that requests name, and each part's facts and events. */
#define RT_PARTS_TYPE "(ayaayaua(ay" RT_RUN_TYPE "))"
/* The events of `record` and `attach` themselves go under this id, which no process has. */
#define RT_NOTES_ID 0

struct rt_trace_facts {
	struct rt_trace_info info;
	uint64_t qp_count;
	uint32_t newest_format;
};

/* A part is the events of one process as they happened, or one whole state dump of it. */
struct rt_part_facts {
	uint64_t process;
	uint64_t first_seq, last_seq;
	uint64_t unbroken_from; /* no event is missing from this one to the last */
	int64_t seen_at;	/* a sign of life after the last event, or 0 */
	bool is_dump, is_relayed, forgot_objects;
};

GBytes *rt_read_parts(const char *folder, struct rt_spool *spool, float *done);
