/* What the tracer keeps about each context and queue, beside the provider's own objects. */
#ifndef RT_QUEUES_H
#define RT_QUEUES_H

#include "preload/core/call.h"
#include "preload/queues/ring.h"
#include "preload/queues/table.h"

struct rt_tracked_context {
	struct rt_entry entry;
	struct ibv_context_ops ops;    /* the provider's, before they were hooked */
	struct verbs_context extended; /* likewise; only hooked slots are set */
	int async_fd;
};

/* The heartbeat's view of a queue, under the tracer's lock. */
struct rt_watch {
	uint32_t activity;	/* the sum of its counters at the last snapshot; it wraps */
	uint32_t activity_seen; /* and at the last look */
	int64_t snapshot_time, moved_at;
	int32_t interval_seconds;
	bool has_completed, overran;
};

/* A failed completion, kept until the rest of its batch has been counted. */
struct rt_bad_completion {
	uint64_t wr_id;
	uint64_t index, end; /* the requests that it can belong to */
	uint32_t qp_num, vendor_err;
	enum ibv_wc_status status;
	enum rt_queue queue;
	bool has_qp;
};

#define RT_BAD_COMPLETIONS_KEPT 8

struct rt_untraced {
	int count;
	struct ibv_wc wc[RT_BATCH_LIMIT];
};

struct rt_tracked_cq {
	struct rt_entry entry;
	int (*poll_cq)(struct ibv_cq *cq, int count, struct ibv_wc *wc);
	const struct ibv_context *context;
	struct rt_tracked_qp *only_qp; /* while it serves exactly one */

	struct rt_guard guard;
	uint64_t completions, empty_polls;
	uint64_t completions_when_empty;
	uint32_t bad_count;
	enum rt_hold hold; /* from start_poll to end_poll */
	bool traced;	   /* at the `full` level */

	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
	void (*end_poll)(struct ibv_cq_ex *cq);
	uint64_t wc_flags;
	struct rt_origin polled_at;
	struct rt_bad_completion *bad; /* RT_BAD_COMPLETIONS_KEPT, from the first failure */
	struct rt_untraced *untraced;  /* what this start_poll has found, when traced */

	uint64_t arms, events, events_acked, failed_polls, stray_errors;
	uint64_t empty_polls_at_arm;
	bool armed, solicited_only, due_at_arm;
	bool slept_on;
	bool anonymous; /* a completion could not be tied to its QP */
	const struct ibv_comp_channel *channel;
	struct rt_ev_create_cq made;
	unsigned int qp_count;
	struct rt_watch watch;
	uint64_t empty_polls_seen;
	int64_t last_polled; /* in vain */
	int64_t last_waited; /* by polling, or by sleeping while it was armed */
};

/* An extended QP's functions. wr_flush follows wr_atomic_write, but rdma-core 44 lacks it. */
struct rt_qp_ex {
	struct ibv_qp_ex qp;
	void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, size_t length,
			 uint8_t type, uint8_t level);
};

struct rt_batch {
	const struct rt_qp_ex *real;		  /* shared by all QPs with the same functions */
	int (*wr_complete)(struct ibv_qp_ex *qp); /* which a provider can change later */
	struct rt_ring_mark mark;
	struct rt_slot *slot;	 /* the request being built */
	const struct ibv_ah *ah; /* its destination, on a datagram QP */
	enum rt_hold hold;
	uint32_t opcodes;
};

/* What of a QP's creation is still needed, or cannot be read from it again after a fork. */
struct rt_qp_made {
	uint64_t qp, send_cq, recv_cq, srq;
	uint32_t max_send_wr, max_recv_wr;
	uint16_t max_send_sge, max_recv_sge, max_inline_data, send_ops_flags;
};

/*
 * A send and its completion touch only the first line and the ring. The counts of completions are
 * written under the guard of the CQ that they arrive on. Until a queue's posts lead them by its
 * allowance, it is no deeper than before, and its ring has room for the next call.
 */
struct rt_tracked_qp {
	struct rt_entry entry;
	const struct ibv_qp *qp;
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	uint64_t send_completed, send_allowance;
	struct rt_ring send, recv;
	struct rt_batch batch; /* in use once it has `real` */
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	uint64_t recv_completed, recv_allowance, recv_bytes;

	struct rt_tracked_qp *next_at_address;
	struct rt_map *destinations; /* of datagrams; under the send ring's guard */
	bool datagram, iwarp;
	bool inexact;	/* some of its requests or completions are not seen */
	bool was_reset; /* so its CQ may hold completions from before */

	/* The rest is under the tracer's lock. */
	uint32_t largest_acked;
	uint64_t send_failed, recv_failed, flushed;
	struct rt_qp_made made;
	struct rt_watch watch;
	uint64_t completed_seen, listed_up_to;
	int64_t stalled_since, reported_ms;
};

_Static_assert(sizeof(struct rt_tracked_qp) <= 9 * RT_CACHE_LINE, "a QP may take 1 KiB in all");

struct rt_tracked_srq {
	struct rt_entry entry;
	int (*post_srq_recv)(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	struct rt_ring recv;
	struct rt_watch watch;
};

/* QPs are found by context and number, since that is all that a completion has. */
extern RT_HIDDEN struct rt_table rt_contexts, rt_cqs, rt_qps, rt_srqs;

RT_INLINE struct rt_tracked_qp *rt_tracked_qp(const struct ibv_qp *qp)
{
	struct rt_tracked_qp *tracked = rt_table_find(&rt_qps, qp->context, qp->qp_num);

	return tracked && tracked->qp == qp ? tracked : NULL;
}

/* by_address.c. With this a post need not wait for the provider's QP to reach the cache. */
extern RT_HIDDEN struct rt_tracked_qp *rt_qps_by_address[1 << RT_BUCKET_BITS];
extern RT_HIDDEN unsigned int rt_qp_spacing_bits;

/* With the lock held. The newest QP hides any older one at its address. */
void rt_add_by_address(struct rt_tracked_qp *qp);
void rt_remove_by_address(struct rt_tracked_qp *qp);

RT_INLINE struct rt_tracked_qp **rt_qps_at(uint64_t address)
{
	/* The second term keeps apart the heaps of threads, which are aligned alike. */
	uint64_t spread = (address >> RT_READ(rt_qp_spacing_bits)) + (address >> 22);

	return &rt_qps_by_address[spread % (1 << RT_BUCKET_BITS)];
}

/* For the hooks' short paths, where a miss only means taking the long one. */
RT_INLINE struct rt_tracked_qp *rt_try_qp(const struct ibv_qp *qp)
{
	struct rt_tracked_qp *tracked = RT_ACQUIRE(*rt_qps_at(RT_HANDLE(qp)));

	while (tracked && (RT_UNLIKELY(!RT_HOLDS(tracked->qp, qp)) ||
			   RT_UNLIKELY(!RT_HOLDS(tracked->entry.number, qp->qp_num))))
		tracked = RT_ACQUIRE(tracked->next_at_address);
	return tracked;
}

/* A wait is reported at intervals that double from 1 s to 60 s, and when a warning is due. */
static inline bool rt_stall_is_due(int64_t waited_ms, int64_t reported_ms)
{
	int64_t seconds = reported_ms / 1000;

	return waited_ms / 1000 >= seconds + (seconds < 1    ? 1
					      : seconds < 60 ? seconds
							     : 60) ||
	       (waited_ms >= rt_config.stall_ms && reported_ms < rt_config.stall_ms);
}

/* verbs/contexts.c. Hooks and announces a context the first time that it is seen. */
void rt_see_context(struct ibv_context *context);
struct rt_tracked_context *rt_context_of(const struct ibv_context *context);
void rt_untrack_context(struct rt_tracked_context *context);

/* tracking.c. These take the lock themselves, and do nothing below the `errors` level. */
void rt_track_cq(struct ibv_cq *cq, const struct rt_ev_create_cq *made, bool extended);
void rt_track_qp(struct ibv_qp *qp, const struct rt_ev_create_qp *made);
void rt_track_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr);
/* For objects made where we could not see, as by mlx5dv_create_qp or before a fork. */
struct rt_tracked_cq *rt_adopt_cq(struct ibv_cq *cq);
struct rt_tracked_qp *rt_adopt_qp(struct ibv_qp *qp);
void rt_untrack_cq(struct rt_tracked_cq *cq);
void rt_untrack_qp(struct rt_tracked_qp *qp);
void rt_untrack_srq(struct rt_tracked_srq *srq);
void rt_reset_qp(struct rt_tracked_qp *qp);
/* Takes a QP that may have been destroyed, and returns its record if it has one. */
struct rt_tracked_qp *rt_snapshot_pointer(const struct ibv_qp *qp, enum rt_snapshot_reason reason);
void rt_queues_after_fork(void);

/* snapshots.c. With the lock held. */
void rt_list_request(const void *queue, enum rt_queue kind, const struct rt_posted *request);
void rt_snapshot_qp(struct rt_tracked_qp *qp, enum rt_snapshot_reason reason);
void rt_snapshot_cq(struct rt_tracked_cq *cq, enum rt_snapshot_reason reason);
void rt_snapshot_srq(struct rt_tracked_srq *srq, enum rt_snapshot_reason reason);
void rt_snapshot_all(enum rt_snapshot_reason reason);
/* The last request of each QP that ends in an unsignaled one. */
void rt_list_unsignaled_tails(void);
/* On Soft-RoCE any outstanding request can be behind a flush: lists them and returns true. */
bool rt_list_flushed(struct rt_tracked_qp *qp, uint64_t first);
/* Takes the lock. */
void rt_snapshot_overrun(const struct ibv_cq *pointer);
struct rt_tracked_cq *rt_send_cq_of(const struct rt_tracked_qp *qp);
bool rt_counts_are_exact(const struct rt_tracked_qp *qp);

/* watch.c. With the lock held. Returns how many queues have moved since their last snapshot. */
uint32_t rt_watch_queues(int64_t now, struct rt_text *stalled);
void rt_forget_watch(void);
bool rt_is_readable(int fd);

/* post.c, poll.c and wr.c: the hooks. */
int rt_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int rt_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int rt_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int rt_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int rt_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int rt_req_notify_cq(struct ibv_cq *cq, int solicited_only);
void rt_hook_cq_ex(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq);
void rt_hook_qp_ex(struct ibv_qp_ex *qp);

/* after_post.c: the rare work after a post. Called with the ring's guard held. */
struct rt_post {
	enum rt_event_type call;
	struct rt_tracked_qp *qp; /* or */
	struct rt_tracked_srq *srq;
	struct rt_ring *ring;
	struct rt_ring_mark mark; /* before the post */
	struct rt_origin origin;
	int64_t began; /* known only if it is the first use of an opcode */
};

/* These may leave sg_list unset, and these have their rkey in another place. */
#define RT_NO_DATA_OPCODES (1U << IBV_WR_LOCAL_INV | 1U << IBV_WR_BIND_MW)
#define RT_ATOMIC_OPCODES (1U << IBV_WR_ATOMIC_CMP_AND_SWP | 1U << IBV_WR_ATOMIC_FETCH_AND_ADD)

static inline enum rt_queue rt_queue_kind(const struct rt_post *post)
{
	return !post->qp		       ? RT_QUEUE_SRQ
	       : post->ring == &post->qp->send ? RT_QUEUE_SEND
					       : RT_QUEUE_RECV;
}

static inline const void *rt_queue_of(const struct rt_post *post)
{
	return post->qp ? post->qp->qp : post->srq->entry.key;
}

void rt_after_post(const struct rt_post *post);
/* Whatever the ring holds beyond `accepted` was refused, and is taken back. */
void rt_after_refusal(const struct rt_post *post, int result, struct rt_ring_mark accepted);

/* depth.c. Called with the ring's guard held. Every call that queues a request must watch. */
void rt_measure_depth(struct rt_tracked_qp *qp, struct rt_ring *ring);

RT_INLINE void rt_count_sent_bytes(struct rt_tracked_qp *qp, uint64_t length)
{
	uint32_t clamped = length > UINT32_MAX ? UINT32_MAX : length;

	RT_BUMP(qp->send.bytes, length);
	if (RT_UNLIKELY(clamped > qp->send.largest)) {
		RT_WRITE(qp->send.largest, clamped);
		/* The ring must look before it overwrites this one. */
		RT_WRITE(qp->send_allowance, 0);
	}
}

RT_INLINE void rt_watch_send_depth(struct rt_tracked_qp *qp)
{
	if (RT_UNLIKELY(qp->send.posted - RT_FRESH(qp->send_completed) >= qp->send_allowance))
		rt_measure_depth(qp, &qp->send);
}

RT_INLINE void rt_watch_recv_depth(struct rt_tracked_qp *qp)
{
	if (RT_UNLIKELY(qp->recv.posted - RT_FRESH(qp->recv_completed) >= qp->recv_allowance))
		rt_measure_depth(qp, &qp->recv);
}

/* traffic.c: the `full` level. Called with the queue's guard held. */
void rt_trace_requests(const struct rt_post *post, uint64_t first, uint64_t end);
void rt_trace_last_request(struct rt_tracked_qp *qp, struct rt_tracked_srq *srq,
			   struct rt_ring *ring);
void rt_trace_completions(const struct rt_tracked_cq *cq, const struct ibv_wc *wc, int count);
/* An extended CQ gives one completion at a time. They are kept until end_poll flushes them. */
void rt_trace_later(struct rt_tracked_cq *cq, const struct ibv_wc *wc);
void rt_trace_untraced(struct rt_tracked_cq *cq);

/* datagrams.c. Called with the send ring's guard held, once the slot has its destination. */
void rt_see_datagram(struct rt_tracked_qp *qp, const struct ibv_ah *ah, const struct rt_slot *slot,
		     uint64_t length);

/* errors.c. Called with the CQ's guard held. */
void rt_count_bad_completion(struct rt_tracked_cq *cq, const struct ibv_wc *wc, bool has_qp_num);
void rt_report_bad_completions(struct rt_tracked_cq *cq);
void rt_report_failed_poll(struct rt_tracked_cq *cq, enum rt_event_type call, int result);

#endif
