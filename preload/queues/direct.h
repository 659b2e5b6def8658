/*
 * The second queue source: mlx5 queues that the program drives itself, as UCX does. Nothing is
 * added to its posts and polls. The rings are only read, now and then, and never written.
 * All of this is under the tracer's lock, unless it says otherwise.
 */
#pragma once

#include "adapters/mlx5_queues.h"
#include "preload/queues/tracked.h"

/* A ring in the program's memory. */
struct rt_memory_ring {
	uint64_t address; /* 0 if it cannot be read, or no longer may be */
	uint32_t entries, entry_size;
	const uint64_t *registered; /* for DEVX, what stays above 0 while its umem is registered */
};

struct rt_direct_qp {
	struct rt_source sends, receives;
	const struct rt_tracked_qp *qp;
	struct rt_memory_ring ring; /* the send queue */
	struct rt_memory_ring doorbell;
	enum rt_mlx5_addressing addressing;

	uint64_t stale[2]; /* the doorbell record at a reset, plus one, until it changes */

	/* Since the last move to RESET. */
	struct rt_direct_counts {
		uint16_t send_doorbell, recv_doorbell;
		struct rt_queue_counts sends, receives;
		bool has_guilty;
		struct rt_posted guilty; /* copied when its error was found */
	} seen;
};

struct rt_direct_cq {
	struct rt_memory_ring ring;
	uint64_t cursor; /* counts entries, and so laps too */
	uint64_t completions;
	/* Two entries as they last were, to show whether the adapter has lapped the cursor since.
	 */
	_Alignas(8) char previous[RT_MLX5_CQE_SIZE], opposite[RT_MLX5_CQE_SIZE];
};

/* direct_qp.c. Copies entries, going round the ring's end. After a failure it is not read again. */
bool rt_read_ring(struct rt_memory_ring *ring, uint64_t first, uint32_t count, void *out);
/* ring is the send queue, and has no entries if there is none. */
void rt_read_qp_directly(struct rt_tracked_qp *qp, struct rt_memory_ring ring,
			 struct rt_memory_ring doorbell);
/* Brings its counts of posts up to date. */
void rt_look_at_doorbells(struct rt_direct_qp *direct);
void rt_reset_direct_qp(struct rt_direct_qp *direct);
/* Copies the WQE that begins at this block, and returns its index as a request. */
bool rt_keep_guilty_request(struct rt_direct_qp *direct, uint16_t block, uint64_t *index);

/* direct_cq.c */
void rt_read_cq_directly(struct rt_tracked_cq *cq, struct rt_memory_ring ring);
/* Reads some of the CQEs that are new, and returns true if there may be more. */
bool rt_look_at_some_cqes(struct rt_tracked_cq *cq);
bool rt_has_direct_failures(void);
/* Every direct queue of a context, or with NULL of all. With `forget`, none is read again. */
void rt_look_at_direct_queues(const struct ibv_context *context, bool forget);

/* These take the lock themselves, if they need it. */
bool rt_has_direct_queues(void);
void rt_report_direct_failures(void);
/* For a call that is about to erase what is in the queues of this QP, or in this CQ. */
void rt_look_before_call(uint64_t handle, bool forget);
/* For the queues of a context, which are not read again, or with NULL for all, at the exit. */
void rt_look_before_closing(const struct ibv_context *context);
