#include <stdlib.h>

#include "preload/queues/failures.h"

#include "preload/queues/snapshots.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "preload/runtime/stacks.h"
#include "preload/runtime/inject.h"

#define CANDIDATES_LISTED 1024
#define ERRORS_RECORDED 16 /* per queue; after these, only each power of two */

/* The requests that a failed completion can belong to. */
struct candidates {
	const struct rt_source *source; /* NULL if its queue is not known */
	uint64_t queue, first, end;
	bool any_wr_id;
};

bool rt_is_worth_an_event(uint64_t count, enum ibv_wc_status status)
{
	return count == 1 || (status != IBV_WC_WR_FLUSH_ERR &&
			      (count <= ERRORS_RECORDED || !(count & (count - 1))));
}

bool rt_count_failure(struct rt_tracked_qp *qp, struct rt_failed_completion *failed)
{
	const struct rt_ev_completion_error *error = &failed->error;
	struct rt_connection *connection = &qp->connection;
	uint64_t *count =
		error->queue == RT_QUEUE_SEND ? &connection->send_failed : &connection->recv_failed;

	/* The heartbeat forgets a failed QP's wait, and can look before this is recorded. */
	failed->waited_ms = rt_waited_ms(qp);
	connection->flushed += error->status == IBV_WC_WR_FLUSH_ERR;
	RT_ADD(*count, 1);
	/* Routine failures must not use up the events that a real one needs. */
	if (rt_vendor_code(qp->adapter, error->vendor_err)->is_routine)
		return ++connection->routine == 1;
	return rt_is_worth_an_event(
		*count - (error->queue == RT_QUEUE_SEND ? connection->routine : 0), error->status);
}

/* Reads the next candidate, and moves past it. */
static bool next(struct candidates *candidates, uint64_t wr_id, struct rt_posted *posted)
{
	while (candidates->source && candidates->first < candidates->end)
		if (rt_read_request(candidates->source, candidates->first++, posted) &&
		    (candidates->any_wr_id || posted->request.wr_id == wr_id))
			return true;
	return false;
}

static struct candidates candidates_for(const struct rt_failed_completion *failed,
					const struct rt_tracked_qp *qp)
{
	const struct rt_tracked_srq *srq =
		rt_table_find(&rt_srqs, (const void *)(uintptr_t)qp->made.srq, 0);
	const struct rt_ev_completion_error *error = &failed->error;
	struct candidates found = { NULL, qp->made.qp, failed->first, failed->end, false }, probe;
	struct rt_queue_counts counts;
	struct rt_posted posted;

	if (error->queue == RT_QUEUE_SRQ && srq)
		found = (struct candidates){ .source = &srq->recv.source, .queue = qp->made.srq };
	else if (error->queue == RT_QUEUE_SEND || error->queue == RT_QUEUE_RECV)
		found.source = error->queue == RT_QUEUE_SEND ? qp->sends : qp->receives;
	if (!found.source)
		return found;
	counts = rt_counts_of(found.source);
	/* On such a device, any outstanding request can be the reason for a flush. */
	if (error->queue == RT_QUEUE_SEND && error->status == IBV_WC_WR_FLUSH_ERR &&
	    qp->adapter->flushes_refused_requests && !qp->connection.closing) {
		found.end = counts.progress.posted;
		found.any_wr_id = true;
		return found;
	}
	probe = found;
	if (!next(&probe, error->wr_id, &posted)) {
		found.first = counts.oldest;
		found.end = counts.progress.posted;
	}
	return found;
}

static void list_candidates(const struct rt_failed_completion *failed,
			    const struct rt_tracked_qp *qp, struct rt_ev_completion_error *error)
{
	struct candidates candidates = candidates_for(failed, qp);
	struct rt_posted posted;
	unsigned int listed = 0;

	/* A run of unsignaled sends may begin before the oldest that is still known. */
	if (error->queue == RT_QUEUE_SEND && !candidates.any_wr_id && candidates.source &&
	    !qp->direct && candidates.first == failed->first &&
	    failed->first <= rt_counts_of(qp->sends).oldest)
		error->unlisted = failed->first;
	while (next(&candidates, error->wr_id, &posted))
		if (listed++ < CANDIDATES_LISTED)
			rt_list_request(candidates.queue, error->queue, &posted, 0);
		else if (!candidates.any_wr_id)
			error->unlisted++;
}

/* A local protection error is explained by what is mapped behind the request's buffer. */
static uint64_t buffer_of(const struct rt_failed_completion *failed)
{
	struct rt_posted posted = { 0 };
	const struct rt_tracked_qp *qp;
	struct candidates candidates;
	bool found = false;

	if (failed->error.status != IBV_WC_LOC_PROT_ERR || !rt_lock())
		return 0;
	qp = rt_qp_with_handle(failed->error.qp);
	if (qp) {
		candidates = candidates_for(failed, qp);
		found = next(&candidates, failed->error.wr_id, &posted);
	}
	rt_unlock();
	return found ? posted.request.addr : 0;
}

bool rt_lock_for_failed_completion(const struct rt_failed_completion *failed)
{
	return rt_lock_for(&(struct rt_event){ .type = RT_EV_completion_error,
					       .completion_error = failed->error },
			   buffer_of(failed));
}

void rt_record_failed_completion(const struct rt_failed_completion *failed, struct rt_site site)
{
	struct rt_event event = { .type = RT_EV_completion_error,
				  .site = site,
				  .completion_error = failed->error };
	struct rt_tracked_qp *qp;

	qp = rt_qp_with_handle(failed->error.qp);
	if (qp) {
		rt_snapshot_after_wait(qp, RT_SNAPSHOT_ERROR, failed->waited_ms);
		/* The flushes that follow should be counted soon. */
		qp->connection.watch.interval_seconds = 0;
		list_candidates(failed, qp, &event.completion_error);
	}
	rt_record(&event);
}

void rt_report_failed_poll(struct rt_tracked_cq *cq, enum rt_event_type call, int result,
			   struct rt_caller caller)
{
	struct rt_event event = { .type = call,
				  .ret = result,
				  .site = rt_site_with_stack(caller),
				  .error = result > 0 || rt_was_injected() ? abs(result)
									   : RT_ERROR_UNKNOWN,
				  .subject = cq->made.cq };

	if (!rt_lock())
		return;
	event.begin_seq = rt_last_seq();
	if (rt_is_worth_an_event(++cq->failed_polls, IBV_WC_GENERAL_ERR))
		rt_record(&event);
	rt_unlock();
}
