/* Turns a queue's counters and ring into events. */
#include "preload/queues/queues.h"
#include "tracepoints/launcher.h"

#define OUTSTANDING_LISTED 16
#define RECENT_LISTED 128
#define FLUSHED_LISTED 1024

void rt_list_request(const void *queue, enum rt_queue kind, const struct rt_posted *request)
{
	const struct rt_slot *slot = &request->slot;
	struct rt_origin origin = { slot->caller,
				    { slot->parents[0], slot->parents[1], slot->parents[2] } };
	bool send = kind == RT_QUEUE_SEND;
	struct rt_event event = { .type = RT_EV_request,
				  .site = rt_site_of(&origin),
				  .request = { .qp = RT_HANDLE(queue),
					       .queue = kind,
					       .index = request->index,
					       .opcode = send ? slot->opcode : RT_WR_RECV,
					       .send_flags = send ? slot->flags : 0,
					       .wr_id = slot->wr_id,
					       .num_sge = slot->num_sge,
					       .addr = slot->addr,
					       .length = request->length,
					       .lkey = slot->lkey,
					       .remote_addr = send ? slot->remote_addr : 0,
					       .rkey = send ? slot->rkey : 0 } };

	/* Taken last, as the analyzer subtracts it from the event's time. */
	rt_announce_binary(event.site.caller);
	if (request->not_before)
		event.request.max_age = rt_now() - request->not_before;
	rt_record(&event);
	for (uint32_t i = 0; request->sge_count > 1 && i < request->sge_count; i++)
		RT_RECORD(sge, RT_HANDLE(queue), request->sges[i].addr, request->sges[i].length,
			  request->sges[i].lkey);
}

struct rt_tracked_cq *rt_send_cq_of(const struct rt_tracked_qp *qp)
{
	return rt_table_find(&rt_cqs, (const void *)(uintptr_t)qp->made.send_cq, 0);
}

bool rt_counts_are_exact(const struct rt_tracked_qp *qp)
{
	const struct rt_tracked_cq *cq = rt_send_cq_of(qp);

	return cq && !qp->inexact && !RT_READ(qp->send.guard.overtaken) &&
	       !RT_READ(cq->guard.overtaken) && !RT_READ(cq->anonymous) &&
	       RT_READ(qp->send_completed) <= RT_READ(qp->send.signaled);
}

/* The oldest outstanding request may be unsignaled, so go on to the one whose completion is due. */
static void list_outstanding(struct rt_tracked_qp *qp)
{
	uint64_t completed = RT_READ(qp->send_completed);
	uint64_t first = rt_ring_first_unretired(&qp->send, completed);
	struct rt_posted request;

	for (uint64_t i = first;
	     i < first + OUTSTANDING_LISTED && rt_ring_read(&qp->send, i, &request); i++) {
		rt_list_request(qp->qp, RT_QUEUE_SEND, &request);
		if (request.slot.flags & IBV_SEND_SIGNALED)
			break;
	}
}

static bool same_access(const struct rt_posted *a, const struct rt_posted *b)
{
	return a->slot.opcode == b->slot.opcode && a->slot.rkey == b->slot.rkey &&
	       a->slot.remote_addr == b->slot.remote_addr && a->length == b->length;
}

/* An iWARP write or send completes before the peer has checked it, so completed ones are suspects
 * too. */
static void list_recent(struct rt_tracked_qp *qp)
{
	uint64_t posted = RT_ACQUIRE(qp->send.posted), index = rt_ring_oldest(&qp->send);
	struct rt_posted request, previous = { 0 };
	unsigned int listed = 0;

	for (index = index > qp->listed_up_to ? index : qp->listed_up_to; index < posted; index++) {
		if (!rt_ring_read(&qp->send, index, &request) || same_access(&request, &previous))
			continue;
		if (listed++ >= RECENT_LISTED / 2 && posted - index > RECENT_LISTED / 2)
			continue;
		rt_list_request(qp->qp, RT_QUEUE_SEND, &request);
		previous = request;
	}
	qp->listed_up_to = posted;
}

/* A lower bound: it sees only the acknowledged requests that the ring holds at each snapshot. */
static void update_largest_acked(struct rt_tracked_qp *qp)
{
	uint64_t retired = rt_ring_first_unretired(&qp->send, RT_READ(qp->send_completed));
	uint64_t oldest = rt_ring_oldest(&qp->send);
	struct rt_posted request;

	if (RT_READ(qp->send.largest_retired) > qp->largest_acked)
		qp->largest_acked = RT_READ(qp->send.largest_retired);
	for (uint64_t i = retired; i > oldest && retired - i < RECENT_LISTED; i--)
		if (rt_ring_read(&qp->send, i - 1, &request) && request.length > qp->largest_acked)
			qp->largest_acked =
				request.length > UINT32_MAX ? UINT32_MAX : request.length;
}

static bool is_drained(const struct rt_tracked_cq *cq)
{
	return cq && RT_READ(cq->empty_polls) &&
	       RT_READ(cq->completions_when_empty) == RT_READ(cq->completions);
}

static uint64_t smallest_of(const struct rt_ring *ring)
{
	return RT_READ(ring->posted) ? RT_READ(ring->smallest) : 0;
}

static void record_counts(struct rt_tracked_qp *qp, enum rt_snapshot_reason reason)
{
	const struct rt_tracked_cq *cq = rt_send_cq_of(qp);
	bool waiting = cq && qp->stalled_since &&
		       qp->completed_seen == RT_READ(qp->send_completed) &&
		       cq->last_waited > qp->stalled_since;

	RT_RECORD(qp_snapshot, .qp = qp->made.qp, .qp_num = qp->entry.number, .reason = reason,
		  .send_completed = RT_READ(qp->send_completed),
		  .send_posted = RT_ACQUIRE(qp->send.posted),
		  .send_signaled = RT_READ(qp->send.signaled), .send_failed = qp->send_failed,
		  .send_refused = RT_READ(qp->send.refused), .send_bytes = RT_READ(qp->send.bytes),
		  .largest_acked = qp->largest_acked, .opcodes = RT_READ(qp->send.opcodes),
		  .recv_posted = RT_READ(qp->recv.posted),
		  .recv_completed = RT_READ(qp->recv_completed), .recv_failed = qp->recv_failed,
		  .recv_refused = RT_READ(qp->recv.refused), .recv_bytes = RT_READ(qp->recv_bytes),
		  .smallest_recv = smallest_of(&qp->recv),
		  .largest_recv = RT_READ(qp->recv.largest), .flushed = qp->flushed,
		  .waited_ms = waiting ? (cq->last_waited - qp->stalled_since) / RT_NS_PER_MS : 0,
		  .last_unsignaled = RT_ACQUIRE(qp->send.posted) -
				     rt_ring_first_unretired(&qp->send, RT_READ(qp->send.signaled)),
		  .cq_armed = cq && RT_READ(cq->armed), .cq_drained = is_drained(cq),
		  .exact = rt_counts_are_exact(qp), .deepest_send = RT_READ(qp->send.deepest),
		  .deepest_recv = RT_READ(qp->recv.deepest));
}

void rt_snapshot_qp(struct rt_tracked_qp *qp, enum rt_snapshot_reason reason)
{
	bool routine = reason == RT_SNAPSHOT_FIRST_POST || reason == RT_SNAPSHOT_BUSY ||
		       reason == RT_SNAPSHOT_RESUMED;

	if (qp->entry.epoch != rt_epoch || !qp->qp)
		return;
	/* More completions than requests: some were built by calls like mlx5dv_wr_*. */
	if (RT_ACQUIRE(qp->send_completed) > RT_READ(qp->send.signaled) && !qp->was_reset) {
		qp->inexact = true;
		rt_note_blind_spot(RT_BLIND_DRIVER_REQUESTS, "");
	}
	if (rt_counts_are_exact(qp)) {
		update_largest_acked(qp);
		if (reason != RT_SNAPSHOT_FIRST_POST && !qp->send_failed)
			list_outstanding(qp);
	}
	if (qp->iwarp && !routine && reason != RT_SNAPSHOT_STALLED)
		list_recent(qp);
	record_counts(qp, reason);
	qp->watch.snapshot_time = rt_now();
}

void rt_snapshot_cq(struct rt_tracked_cq *cq, enum rt_snapshot_reason reason)
{
	const struct rt_tracked_context *context = rt_context_of(cq->context);

	if (cq->entry.epoch != rt_epoch)
		return;
	RT_RECORD(cq_snapshot, .cq = cq->made.cq, .reason = reason,
		  .completions = RT_READ(cq->completions), .empty_polls = RT_READ(cq->empty_polls),
		  .arms = RT_READ(cq->arms), .events = RT_READ(cq->events),
		  .events_acked = RT_READ(cq->events_acked), .armed = RT_READ(cq->armed),
		  .drained = is_drained(cq), .solicited_only = RT_READ(cq->solicited_only),
		  .drained_since_arm = RT_READ(cq->empty_polls) != RT_READ(cq->empty_polls_at_arm),
		  .due_at_arm = RT_READ(cq->due_at_arm), .slept_on = cq->slept_on,
		  .polled = cq->last_polled && rt_now() - cq->last_polled < RT_NS_PER_SECOND,
		  .async_pending =
			  context && context->async_fd > 0 && rt_is_readable(context->async_fd));
	cq->watch.snapshot_time = rt_now();
}

void rt_snapshot_srq(struct rt_tracked_srq *srq, enum rt_snapshot_reason reason)
{
	if (srq->entry.epoch != rt_epoch)
		return;
	RT_RECORD(srq_snapshot, .srq = RT_HANDLE(srq->entry.key), .reason = reason,
		  .recv_posted = RT_READ(srq->recv.posted),
		  .recv_refused = RT_READ(srq->recv.refused),
		  .smallest_recv = smallest_of(&srq->recv),
		  .largest_recv = RT_READ(srq->recv.largest));
	srq->watch.snapshot_time = rt_now();
}

void rt_snapshot_all(enum rt_snapshot_reason reason)
{
	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps)
		rt_snapshot_qp(qp, reason);
	RT_EACH_TRACKED(struct rt_tracked_srq, srq, &rt_srqs)
		rt_snapshot_srq(srq, reason);
	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs)
		rt_snapshot_cq(cq, reason);
}

void rt_snapshot_overrun(const struct ibv_cq *pointer)
{
	struct rt_tracked_cq *cq = rt_table_find(&rt_cqs, pointer, 0);

	if (!cq || !rt_lock())
		return;
	/* Soft-RoCE raises an event for each completion that it drops. */
	if (!cq->watch.overran) {
		RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps)
			if (qp->made.send_cq == cq->made.cq || qp->made.recv_cq == cq->made.cq)
				rt_snapshot_qp(qp, RT_SNAPSHOT_ASYNC_EVENT);
		rt_snapshot_cq(cq, RT_SNAPSHOT_ASYNC_EVENT);
	}
	cq->watch.overran = true;
	rt_unlock();
}

void rt_list_unsignaled_tails(void)
{
	unsigned int listed = 0;
	struct rt_posted last;

	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps) {
		uint64_t posted = RT_ACQUIRE(qp->send.posted);

		if (qp->qp &&
		    posted > rt_ring_first_unretired(&qp->send, RT_READ(qp->send.signaled)) &&
		    listed++ < OUTSTANDING_LISTED && rt_ring_read(&qp->send, posted - 1, &last))
			rt_list_request(qp->qp, RT_QUEUE_SEND, &last);
	}
}

bool rt_list_flushed(struct rt_tracked_qp *qp, uint64_t first)
{
	const struct rt_qp *model = rt_find(&rt_live.process, RT_KIND_QP, qp->made.qp);
	uint64_t posted = RT_ACQUIRE(qp->send.posted);
	struct rt_posted request;

	if (!model || rt_happened(&model->closed) ||
	    !rt_is_soft_roce(rt_device_of(&rt_live.process, &model->object)))
		return false;
	for (uint64_t i = first; i < posted && i < first + FLUSHED_LISTED; i++)
		if (rt_ring_read(&qp->send, i, &request))
			rt_list_request(qp->qp, RT_QUEUE_SEND, &request);
	return true;
}
