#include "preload/queues/snapshots.h"

#include <poll.h>

#include "base/syscall.h"
#include "preload/queues/direct.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"
#include "preload/queues/timing.h"
#include "preload/queues/first_posts.h"

#define OUTSTANDING_LISTED 16
#define RECENT_LISTED 128

bool rt_is_readable(int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	return RT_SYSCALL(ppoll, (long)&wanted, 1, (long)&(struct timespec){ 0 }) == 1 &&
	       wanted.revents & POLLIN;
}

void rt_list_request(uint64_t queue, enum rt_queue kind, const struct rt_posted *posted,
		     int64_t not_before)
{
	struct rt_event event = { .type = RT_EV_request,
				  .site = posted->site,
				  .request = posted->request };

	event.request.qp = queue;
	event.request.queue = kind;
	rt_add_first_stack(&event.site, event.request.opcode);
	event.request.stack_is_first = event.site.stack_is_first;
	/* The age is taken last, as the analyzer subtracts it from the event's time. */
	rt_record_site(&event.site);
	if (not_before)
		event.request.max_age = rt_now() - not_before;
	rt_record(&event);
	if (posted->has_destination) {
		event = (struct rt_event){ .type = RT_EV_destination,
					   .destination = posted->destination };
		event.destination.qp = queue;
		rt_record(&event);
	}
	for (uint32_t i = 0; i < posted->sge_count; i++)
		RT_RECORD(sge, queue, posted->sges[i].addr, posted->sges[i].length,
			  posted->sges[i].lkey);
}

bool rt_counts_are_exact(const struct rt_tracked_qp *qp)
{
	const struct rt_tracked_cq *cq = rt_tracked_cq(qp->made.send_cq);
	struct rt_progress sends = rt_progress_of(qp->sends);

	return cq && !qp->inexact && !RT_READ(qp->send.guard.overtaken) &&
	       !RT_READ(cq->guard.overtaken) && !RT_READ(cq->anonymous) &&
	       sends.completed <= sends.signaled;
}

/* The oldest outstanding request may be unsignaled, so go on to the one whose completion is due. */
static void list_outstanding(const struct rt_tracked_qp *qp, uint64_t first)
{
	struct rt_posted posted;

	for (uint64_t i = first;
	     i < first + OUTSTANDING_LISTED && rt_read_request(qp->sends, i, &posted); i++) {
		rt_list_request(qp->made.qp, RT_QUEUE_SEND, &posted, 0);
		if (posted.request.send_flags & IBV_SEND_SIGNALED)
			break;
	}
}

static bool same_access(const struct rt_ev_request *a, const struct rt_ev_request *b)
{
	return a->opcode == b->opcode && a->rkey == b->rkey && a->remote_addr == b->remote_addr &&
	       a->length == b->length;
}

/* Where a request completes before the peer has checked it, completed ones are suspects too. */
static void list_recent(struct rt_tracked_qp *qp, const struct rt_queue_counts *sends)
{
	uint64_t end = sends->progress.posted, index = qp->connection.listed_up_to;
	struct rt_ev_request previous = { 0 };
	struct rt_posted posted;
	unsigned int listed = 0;

	for (index = index > sends->oldest ? index : sends->oldest; index < end; index++) {
		if (!rt_read_request(qp->sends, index, &posted) ||
		    same_access(&posted.request, &previous))
			continue;
		if (listed++ >= RECENT_LISTED / 2 && end - index > RECENT_LISTED / 2)
			continue;
		rt_list_request(qp->made.qp, RT_QUEUE_SEND, &posted, 0);
		previous = posted.request;
	}
	qp->connection.listed_up_to = end;
}

static bool is_drained(const struct rt_tracked_cq *cq)
{
	return cq && RT_READ(cq->empty_polls) &&
	       RT_READ(cq->completions_when_empty) == RT_READ(cq->completions);
}

static uint32_t ms_since(int64_t time)
{
	int64_t ms = time ? (rt_now() - time) / RT_NS_PER_MS : 0;

	return ms < UINT32_MAX ? ms : UINT32_MAX;
}

uint64_t rt_waited_ms(const struct rt_tracked_qp *qp)
{
	int64_t since = qp->connection.stalled_since;
	const struct rt_tracked_cq *cq = since ? rt_tracked_cq(qp->made.send_cq) : NULL;

	if (!cq || cq->last_waited <= since ||
	    qp->connection.completed_seen != rt_progress_of(qp->sends).completed)
		return 0;
	return (cq->last_waited - since) / RT_NS_PER_MS;
}

static void record_counts(const struct rt_tracked_qp *qp, const struct rt_queue_counts *sends,
			  enum rt_snapshot_reason reason, uint64_t waited_ms)
{
	const struct rt_tracked_cq *cq = rt_tracked_cq(qp->made.send_cq);
	const struct rt_connection *connection = &qp->connection;
	const struct rt_samples *samples = &connection->samples;
	struct rt_queue_counts receives = rt_counts_of(qp->receives);
	uint32_t completed = sends->progress.completed + receives.progress.completed;

	RT_RECORD(qp_snapshot, .qp = qp->made.qp, .qp_num = qp->entry.number, .reason = reason,
		  .send_posted = sends->progress.posted, .send_signaled = sends->progress.signaled,
		  .send_completed = sends->progress.completed,
		  .send_failed = connection->send_failed, .send_refused = sends->refused,
		  .send_bytes = sends->bytes, .largest_acked = connection->largest_acked,
		  .opcodes = sends->opcodes, .recv_posted = receives.progress.posted,
		  .recv_completed = receives.progress.completed,
		  .recv_failed = connection->recv_failed, .recv_refused = receives.refused,
		  .recv_bytes = RT_READ(qp->recv_bytes), .smallest_recv = receives.smallest,
		  .largest_recv = receives.largest, .flushed = connection->flushed,
		  .waited_ms = waited_ms, .last_unsignaled = sends->unsignaled,
		  .cq_armed = cq && RT_READ(cq->armed), .cq_drained = is_drained(cq),
		  .exact = rt_counts_are_exact(qp), .deepest_send = sends->deepest,
		  .deepest_recv = receives.deepest,
		  .posted_ms_ago = (uint32_t)sends->progress.posted == connection->posted
					   ? ms_since(connection->posted_at)
					   : 0,
		  .completed_ms_ago = completed == connection->completed
					      ? ms_since(connection->completed_at)
					      : 0,
		  .busy_ms = samples->busy_ms, .stuck_ms = samples->stuck_ms,
		  .depth_ms = samples->depth_ms, .reads_queued_ms = samples->reads_queued_ms,
		  .most_reads = samples->most_reads, .recv_dry_ms = samples->recv_dry_ms,
		  .latency_count = RT_READ(samples->latency_count),
		  .latency_sum = RT_READ(samples->latency_sum),
		  .latency_min = RT_READ(samples->latency_min),
		  .latency_max = RT_READ(samples->latency_max));
}

void rt_snapshot_after_wait(struct rt_tracked_qp *qp, enum rt_snapshot_reason reason,
			    uint64_t waited_ms)
{
	bool routine = reason == RT_SNAPSHOT_FIRST_POST || reason == RT_SNAPSHOT_BUSY ||
		       reason == RT_SNAPSHOT_RESUMED || reason == RT_SNAPSHOT_STALLED;
	struct rt_connection *connection = &qp->connection;
	struct rt_queue_counts sends;

	if (qp->entry.epoch != rt_epoch || !qp->sends)
		return;
	rt_add_to_totals(qp);
	sends = rt_counts_of(qp->sends);
	/* More completions than requests: some were built by calls like mlx5dv_wr_*. */
	if (sends.progress.completed > sends.progress.signaled && !qp->was_reset) {
		qp->inexact = true;
		rt_note_blind_spot(RT_BLIND_DRIVER_REQUESTS, "");
	}
	if (rt_counts_are_exact(qp)) {
		if (sends.largest_retired > connection->largest_acked)
			connection->largest_acked = sends.largest_retired;
		if (reason != RT_SNAPSHOT_FIRST_POST && !connection->send_failed)
			list_outstanding(qp, sends.retired);
	}
	if (qp->adapter->completes_before_ack && !routine)
		list_recent(qp, &sends);
	record_counts(qp, &sends, reason, waited_ms);
	connection->watch.snapshot_time = rt_now();
}

void rt_snapshot_qp(struct rt_tracked_qp *qp, enum rt_snapshot_reason reason)
{
	rt_snapshot_after_wait(qp, reason, rt_waited_ms(qp));
}

void rt_snapshot_cq(struct rt_tracked_cq *cq, enum rt_snapshot_reason reason)
{
	const struct rt_tracked_context *context = rt_context_of(cq->context);

	if (cq->entry.epoch != rt_epoch || rt_config.level < RT_LEVEL_ERRORS)
		return;
	RT_RECORD(cq_snapshot, .cq = cq->made.cq, .reason = reason,
		  .completions =
			  RT_READ(cq->completions) + (cq->direct ? cq->direct->completions : 0),
		  .empty_polls = RT_READ(cq->empty_polls), .arms = RT_READ(cq->arms),
		  .events = RT_READ(cq->events), .events_acked = RT_READ(cq->events_acked),
		  .armed = RT_READ(cq->armed), .drained = is_drained(cq),
		  .solicited_only = RT_READ(cq->solicited_only),
		  .drained_since_arm = RT_READ(cq->empty_polls) != RT_READ(cq->empty_polls_at_arm),
		  .due_at_arm = RT_READ(cq->due_at_arm), .slept_on = cq->slept_on,
		  .polled = cq->last_polled && rt_now() - cq->last_polled < RT_NS_PER_SECOND,
		  .async_pending =
			  context && context->async_fd > 0 && rt_is_readable(context->async_fd),
		  .in_event_loop = cq->in_event_loop, .polled_ms_ago = ms_since(cq->last_polled));
	cq->watch.snapshot_time = rt_now();
}

void rt_snapshot_srq(struct rt_tracked_srq *srq, enum rt_snapshot_reason reason)
{
	struct rt_queue_counts receives = rt_counts_of(&srq->recv.source);

	if (srq->entry.epoch != rt_epoch)
		return;
	RT_RECORD(srq_snapshot, .srq = RT_HANDLE(srq->entry.key), .reason = reason,
		  .recv_posted = receives.progress.posted, .recv_refused = receives.refused,
		  .smallest_recv = receives.smallest, .largest_recv = receives.largest);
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
	if (!cq->overran) {
		RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps)
			if (qp->made.send_cq == cq->made.cq || qp->made.recv_cq == cq->made.cq)
				rt_snapshot_qp(qp, RT_SNAPSHOT_ASYNC_EVENT);
		rt_snapshot_cq(cq, RT_SNAPSHOT_ASYNC_EVENT);
	}
	cq->overran = true;
	rt_unlock();
}

void rt_list_unsignaled_tails(void)
{
	unsigned int listed = 0;
	struct rt_posted last;

	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps) {
		uint64_t posted = qp->sends ? rt_progress_of(qp->sends).posted : 0;

		if (posted && rt_read_request(qp->sends, posted - 1, &last) &&
		    !(last.request.send_flags & IBV_SEND_SIGNALED) && listed++ < OUTSTANDING_LISTED)
			rt_list_request(qp->made.qp, RT_QUEUE_SEND, &last, 0);
	}
}

struct rt_tracked_qp *rt_snapshot_pointer(const void *qp, enum rt_snapshot_reason reason)
{
	struct rt_tracked_qp *tracked;

	rt_look_before_call(RT_HANDLE(qp), reason == RT_SNAPSHOT_DESTROY);
	if (!qp || !rt_lock())
		return NULL;
	tracked = rt_qp_with_handle(RT_HANDLE(qp));
	if (tracked)
		rt_snapshot_qp(tracked, reason);
	rt_unlock();
	return tracked;
}
