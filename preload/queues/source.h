/*
 * A queue source says what is in one send or receive queue. Snapshots, stalls and the report of a
 * failed completion are written against this, and do not know where the source gets it from.
 * Requests are numbered from 0, in the order of their posts. All of it is read under the lock.
 */
#pragma once

#include "tracepoints/event.h"

#define RT_SGES_KEPT 32

/* `completed` counts successful completions. Every receive counts as signaled. */
struct rt_progress {
	uint64_t posted, signaled, completed;
};

struct rt_queue_counts {
	struct rt_progress progress;
	uint64_t oldest;     /* no earlier request can be read */
	uint64_t retired;    /* the completions show that every earlier request succeeded */
	uint64_t unsignaled; /* the requests since the last signaled one */
	uint64_t refused, bytes;
	uint32_t opcodes, deepest;
	uint32_t smallest, largest; /* of the receives' lengths */
	uint32_t largest_retired;
};

struct rt_posted {
	struct rt_ev_request request; /* without qp, queue and max_age */
	struct rt_site site;
	uint32_t sge_count; /* 0 unless there are several */
	struct ibv_sge sges[RT_SGES_KEPT];
	bool has_destination; /* its peer is named in the request, and not in the QP */
	struct rt_ev_destination destination;
};

/* What a source makes of a completion with an error, for rt_record_failed_completion(). */
struct rt_failed_completion {
	struct rt_ev_completion_error error; /* qp is 0 if it could not be tied to one */
	uint64_t first, end;		     /* the requests that it can belong to */
	uint64_t waited_ms;		     /* how long the program had waited for it */
	const struct rt_fault *fault;	     /* that made it, or NULL */
	uint64_t occurrence;
};

struct rt_source {
	const struct rt_source_ops *ops;
};

struct rt_source_ops {
	struct rt_progress (*progress)(const struct rt_source *source);
	struct rt_queue_counts (*count)(const struct rt_source *source);
	/* Returns false if that request is no longer known. */
	bool (*read)(const struct rt_source *source, uint64_t index, struct rt_posted *out);
};

static inline struct rt_progress rt_progress_of(const struct rt_source *source)
{
	return source->ops->progress(source);
}

static inline struct rt_queue_counts rt_counts_of(const struct rt_source *source)
{
	return source->ops->count(source);
}

static inline bool rt_read_request(const struct rt_source *source, uint64_t index,
				   struct rt_posted *out)
{
	return source->ops->read(source, index, out);
}
