/* What the checker's files share. All of it is under the checker's lock. */
#pragma once

#include "preload/check/digest.h"
#include "preload/check/regions.h"
#include "preload/queues/check.h"

#define RT_DIGESTS_KEPT 256
#define RT_FILLED_KEPT 16

/* A request that has not been retired. */
struct rt_checked {
	struct rt_ev_request request;
	struct rt_site site;
	struct iovec
		pieces[RT_DIGESTED_PIECES]; /* those of its buffers that are pinned host memory */
	uint32_t piece_count;
	uint64_t digest;	/* of a source, or 0 once it has been compared */
	uint64_t receives_then; /* the process's count at its post */
};

/* A receive or a read that has completed. */
struct rt_filled {
	struct rt_checked checked;
	struct rt_range bytes;
	uint64_t posted_then, poll, empty_polls_then, sends_then;
};

/* The digests of recent messages, to tell a program's data from a benchmark's. */
struct rt_variety {
	uint64_t seen[RT_DIGESTS_KEPT], last;
	uint32_t changes;
	bool repeats;
};

struct rt_checked_queue {
	struct rt_checked_queue *next, *previous;
	uint64_t handle, context, pd;
	enum rt_queue kind;
	uint32_t depth;
	bool is_datagram;
	bool is_lost;		  /* its completions cannot be tied to its requests */
	struct rt_tracked_cq *cq; /* NULL for an SRQ */

	struct rt_checked *requests; /* a circle */
	uint64_t capacity, head, tail;
	uint64_t accepted, compared; /* like head and tail */
	uint64_t posted, unsignaled;
	int64_t due;

	struct rt_filled *filled; /* a circle of RT_FILLED_KEPT, once one has had company */
	uint64_t filled_count;
	struct rt_variety *variety;
};

static inline struct rt_checked *rt_checked_at(const struct rt_checked_queue *queue, uint64_t place)
{
	return &queue->requests[place & (queue->capacity - 1)];
}

static inline bool rt_fills(const struct rt_ev_request *request)
{
	return request->opcode == RT_WR_RECV || request->opcode == IBV_WR_RDMA_READ ||
	       (request->opcode < 32 && RT_ATOMIC_OPCODES >> request->opcode & 1);
}

/* check.c */
extern struct rt_checked_queue *rt_checked_queues;
extern struct rt_checked_totals {
	uint64_t sends, receives;
} rt_checked_totals;

/* check_news.c. A mistake is told only once for each stack. `second` can be NULL. */
void rt_tell(const struct rt_checked_queue *queue, struct rt_ev_check check,
	     const struct rt_posted *first, const struct rt_posted *second);
void rt_tell_of(const struct rt_checked_queue *queue, struct rt_ev_check check,
		const struct rt_checked *first, const struct rt_checked *second);
void rt_note_access(const struct rt_checked_queue *queue, const struct rt_checked *checked);

/* check_contents.c */
void rt_digest_source(struct rt_checked_queue *queue, struct rt_checked *checked);
/* Compares the sources of the requests before this place with what they were at their posts. */
void rt_compare_sources(struct rt_checked_queue *queue, uint64_t end);
/* Before the request is retired. */
void rt_check_filled(struct rt_checked_queue *queue, const struct rt_checked *checked,
		     uint32_t length, const struct rt_tracked_cq *cq, uint64_t poll);
