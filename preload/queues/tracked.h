/* What the tracer keeps about each context and queue, beside the provider's own objects. */
#pragma once

#include "adapters/adapter.h"
#include "base/list.h"
#include "base/map.h"
#include "preload/queues/ring.h"
#include "preload/queues/table.h"

struct rt_tracked_context {
	struct rt_entry entry;
	struct ibv_context_ops ops;    /* the provider's, before they were hooked */
	struct verbs_context extended; /* likewise; only hooked slots are set */
	const struct ibv_device *device;
	const struct rt_adapter *adapter;
	int async_fd;
	bool roce;
};

/* The heartbeat's view of a queue, under the tracer's lock. */
struct rt_watch {
	uint32_t activity;	/* the sum of its counters at the last snapshot; it wraps */
	uint32_t activity_seen; /* and at the last look */
	int64_t snapshot_time, moved_at;
	int32_t interval_seconds;
};

typedef RT_LIST(struct rt_failed_completion) rt_failed_completions;

struct rt_tracked_cq {
	struct rt_entry entry;
	int (*poll_cq)(struct ibv_cq *cq, int count, struct ibv_wc *wc);
	const struct ibv_context *context;
	struct rt_guard guard;

	/* Written under the guard. */
	uint64_t completions, empty_polls, completions_when_empty;
	bool traced;		      /* at the `full` level */
	bool watched;		      /* its completions are checked, or can be tampered with */
	bool prepares;		      /* either of those */
	bool has_report;	      /* there is work to do once the guard has been left */
	rt_failed_completions failed; /* to be reported once the guard has been left */
	struct rt_untraced *untraced; /* what this start_poll has found, when traced */

	struct rt_tracked_qp *only_qp; /* while it serves exactly one */
	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
	void (*end_poll)(struct ibv_cq_ex *cq);
	struct rt_ev_create_cq made;

	uint64_t arms, events, events_acked, empty_polls_at_arm;
	bool armed, solicited_only, due_at_arm;
	bool anonymous; /* a completion could not be tied to its QP */

	/* The rest is under the tracer's lock. */
	struct rt_direct_cq *direct; /* if the program polls its memory */
	bool compressed;
	int channel_fd;
	unsigned int qp_count;
	uint64_t failed_polls, errors_without_qp;
	int64_t due; /* the checker's count of completions that can still come, under its lock */
	struct rt_watch watch;
	bool slept_on, in_event_loop, overran;
	bool serves_datagrams;
	uint64_t empty_polls_seen, polls_in_last_look;
	int64_t last_polled; /* in vain */
	int64_t last_waited; /* by polling, or by sleeping while it was armed */
};

/* Sums over samples of one connection. qp_snapshot says what they are. */
struct rt_samples {
	uint32_t busy_ms, stuck_ms, reads_queued_ms, most_reads, recv_dry_ms;
	uint64_t depth_ms;
	uint32_t sends_counted, receives_counted; /* in the process's totals; they wrap */
	uint64_t send_bytes_counted, recv_bytes_counted;
	/* The poster writes the first of these, and the poller the others. */
	int64_t posted_at;
	uint64_t latency_sum, latency_min, latency_max;
	uint32_t latency_count;
};

/* What is known of one connection of a QP, under the tracer's lock. A move to RESET clears it. */
struct rt_connection {
	uint64_t send_failed, recv_failed, flushed;
	uint64_t routine; /* of the failed sends */
	uint32_t largest_acked;
	bool struck;  /* by an injected error; its pollers write this */
	bool closing; /* the program has begun to close it, so flushes are no surprise */
	uint32_t posted, completed; /* at the last look; they wrap */
	int64_t posted_at, completed_at;
	struct rt_watch watch;
	uint64_t completed_seen, listed_up_to;
	int64_t stalled_since, reported_ms;
	struct rt_samples samples;
};

struct rt_tracked_qp {
	struct rt_entry entry;
	const struct ibv_qp *qp; /* NULL if it has no rings, as at the `control` level */
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	struct rt_batch *batch;	     /* once its ibv_wr_* functions are hooked */
	struct rt_map *destinations; /* only for UD, SRD and DC; under the send ring's guard */
	struct rt_ring send;
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	uint64_t recv_bytes;
	struct rt_ring recv;

	/* The rest is under the tracer's lock. */
	const struct rt_source *sends, *receives; /* both NULL if nothing is known of its queues */
	struct rt_direct_qp *direct;		  /* if the program writes its queues itself */
	const struct rt_adapter *adapter;
	struct rt_ev_create_qp made;
	enum rt_transport transport;
	bool inexact;	/* some of its requests or completions are not seen */
	bool was_reset; /* so its CQ may hold completions from before */
	struct rt_connection connection;
};

struct rt_tracked_srq {
	struct rt_entry entry;
	int (*post_srq_recv)(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	struct rt_ring recv;
	struct rt_watch watch;
};

/* QPs are found by context and number, since that is all that a completion has. */
extern RT_HIDDEN struct rt_table rt_contexts, rt_cqs, rt_qps, rt_srqs;

/* A provider's own opcodes, from IBV_WC_DRIVER1 on, have the IBV_WC_RECV bit but are sends. */
RT_INLINE bool rt_is_receive(unsigned int wc_opcode)
{
	return wc_opcode >= IBV_WC_RECV && wc_opcode < IBV_WC_DRIVER1;
}

RT_INLINE struct rt_tracked_context *rt_context_of(const struct ibv_context *context)
{
	return rt_table_find(&rt_contexts, context, 0);
}

/* Returns NULL unless its requests are recorded. */
RT_INLINE struct rt_tracked_qp *rt_tracked_qp(const struct ibv_qp *qp)
{
	struct rt_tracked_qp *tracked = rt_table_find(&rt_qps, qp->context, qp->qp_num);

	return RT_LIKELY(tracked && tracked->qp == qp) ? tracked : NULL;
}

static inline struct rt_tracked_cq *rt_tracked_cq(uint64_t handle)
{
	return rt_table_find(&rt_cqs, (const void *)(uintptr_t)handle, 0);
}
