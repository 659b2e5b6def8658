/* Ties a failed completion to the requests that it can belong to. Its opcode is not valid. */
#include <stdlib.h>

#include "preload/queues/queues.h"

#define CANDIDATES_LISTED 1024
#define ERRORS_RECORDED 16 /* per queue; after these, only each power of two */

struct window {
	uint64_t first, end;
};

/* Sends complete in order, so the first to fail is after the last success, and no later than the
 * next signaled. */
static struct window send_window(const struct rt_tracked_qp *qp, bool first_failure)
{
	uint64_t completed = RT_READ(qp->send_completed);

	if (!rt_counts_are_exact(qp))
		return (struct window){ rt_ring_oldest(&qp->send), RT_ACQUIRE(qp->send.posted) };
	return (struct window){ rt_ring_first_unretired(&qp->send, completed),
				first_failure ? rt_ring_first_unretired(&qp->send, completed + 1)
					      : RT_ACQUIRE(qp->send.posted) };
}

static bool holds(const struct rt_ring *ring, struct window window, uint64_t wr_id)
{
	for (uint64_t i = window.first; ring->slots && i < window.end; i++)
		if (RT_READ(ring->slots[i % ring->capacity].wr_id) == wr_id)
			return true;
	return false;
}

static struct window whole(const struct rt_ring *ring)
{
	return (struct window){ rt_ring_oldest(ring), RT_ACQUIRE(ring->posted) };
}

static struct window next_receive(const struct rt_tracked_qp *qp)
{
	uint64_t index = RT_READ(qp->recv_completed) + qp->recv_failed;
	uint64_t posted = RT_ACQUIRE(qp->recv.posted);

	return (struct window){ index, index < posted ? index + 1 : index };
}

static bool only_senders_get(enum ibv_wc_status status)
{
	return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_OP_ERR ||
	       status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR ||
	       status == IBV_WC_BAD_RESP_ERR || status == IBV_WC_MW_BIND_ERR;
}

static enum rt_queue which_queue(struct rt_tracked_qp *qp, const struct rt_tracked_cq *cq,
				 const struct ibv_wc *wc)
{
	enum rt_queue receives = qp->made.srq ? RT_QUEUE_SRQ : RT_QUEUE_RECV;
	struct window sends = send_window(qp, !qp->send_failed);
	bool may_send, may_receive;

	if (qp->made.send_cq != qp->made.recv_cq)
		return cq->made.cq == qp->made.send_cq ? RT_QUEUE_SEND : receives;
	if (only_senders_get(wc->status))
		return RT_QUEUE_SEND;
	may_send = qp->send_failed < sends.end - sends.first && holds(&qp->send, sends, wc->wr_id);
	may_receive = holds(&qp->recv, next_receive(qp), wc->wr_id);
	if (may_send != may_receive)
		return may_send ? RT_QUEUE_SEND : receives;
	if (!may_send)
		return qp->made.srq ? RT_QUEUE_SRQ : RT_QUEUE_UNKNOWN;

	/* The same wr_id is outstanding on both. The unsignaled sends may be long done. */
	qp->inexact |= qp->send_failed || wc->status == IBV_WC_WR_FLUSH_ERR;
	if (RT_READ(qp->send_completed) + qp->send_failed >= RT_READ(qp->send.signaled))
		return wc->status == IBV_WC_REM_INV_REQ_ERR ? RT_QUEUE_SEND : receives;
	return wc->status == IBV_WC_LOC_LEN_ERR || wc->status == IBV_WC_LOC_QP_OP_ERR
		       ? receives
		       : RT_QUEUE_SEND;
}

/* Without a QP number, the wr_id must be in the ring of exactly one of the CQ's QPs. */
static struct rt_tracked_qp *owner_of(const struct rt_tracked_cq *cq, uint64_t wr_id)
{
	struct rt_tracked_qp *found = NULL;

	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps) {
		if ((qp->made.send_cq == cq->made.cq &&
		     holds(&qp->send, whole(&qp->send), wr_id)) ||
		    (qp->made.recv_cq == cq->made.cq &&
		     holds(&qp->recv, whole(&qp->recv), wr_id))) {
			if (found)
				return NULL;
			found = qp;
		}
	}
	return found;
}

static void list_matches(const void *queue, enum rt_queue kind, const struct rt_ring *ring,
			 struct window window, struct rt_ev_completion_error *error)
{
	struct rt_posted request;
	unsigned int listed = 0;

	for (uint64_t index = window.first; index < window.end; index++) {
		if (!rt_ring_read(ring, index, &request) || request.slot.wr_id != error->wr_id)
			continue;
		if (listed++ < CANDIDATES_LISTED)
			rt_list_request(queue, kind, &request);
		else
			error->unlisted++;
	}
}

static void list_candidates(struct rt_tracked_qp *qp, const struct rt_bad_completion *bad,
			    struct rt_ev_completion_error *error)
{
	struct rt_tracked_srq *srq =
		rt_table_find(&rt_srqs, (const void *)(uintptr_t)qp->made.srq, 0);
	struct window window = bad->queue == RT_QUEUE_SEND
				       ? (struct window){ bad->index, bad->end }
				       : (struct window){ bad->index, bad->index + 1 };

	if (bad->queue == RT_QUEUE_SEND) {
		if (bad->status == IBV_WC_WR_FLUSH_ERR && rt_list_flushed(qp, window.first))
			return;
		if (!holds(&qp->send, window, bad->wr_id))
			window = whole(&qp->send);
		else if (window.first && window.first == rt_ring_oldest(&qp->send))
			error->unlisted =
				window.first; /* at most: the run may begin before the ring does */
		list_matches(qp->qp, RT_QUEUE_SEND, &qp->send, window, error);
	} else if (bad->queue == RT_QUEUE_RECV) {
		list_matches(qp->qp, RT_QUEUE_RECV, &qp->recv,
			     holds(&qp->recv, window, bad->wr_id) ? window : whole(&qp->recv),
			     error);
	} else if (bad->queue == RT_QUEUE_SRQ && srq) {
		list_matches(srq->entry.key, RT_QUEUE_SRQ, &srq->recv, whole(&srq->recv), error);
	}
}

static void report(struct rt_tracked_cq *cq, const struct rt_bad_completion *bad)
{
	struct rt_tracked_qp *qp =
		bad->has_qp ? rt_table_find(&rt_qps, cq->context, bad->qp_num) : NULL;
	struct rt_event event = { .type = RT_EV_completion_error,
				  .site = rt_site_of(&cq->polled_at),
				  .completion_error = { .qp = qp ? qp->made.qp : 0,
							.cq = cq->made.cq,
							.qp_num = bad->qp_num,
							.queue = bad->queue,
							.status = bad->status,
							.vendor_err = bad->vendor_err,
							.wr_id = bad->wr_id } };

	if (bad->status != IBV_WC_WR_FLUSH_ERR)
		rt_record_failure_facts(&event);
	if (qp) {
		rt_snapshot_qp(qp, RT_SNAPSHOT_ERROR);
		qp->watch.interval_seconds = 0; /* the flushes that follow should be counted soon */
		list_candidates(qp, bad, &event.completion_error);
	}
	if (bad->status == IBV_WC_LOC_PROT_ERR && rt_live.process.listed.count)
		rt_record_mappings(rt_live.process.listed.item->wr.addr, 1);
	rt_record(&event);
}

static void report_all(struct rt_tracked_cq *cq)
{
	for (uint32_t i = 0; i < cq->bad_count; i++)
		report(cq, &cq->bad[i]);
	cq->bad_count = 0;
}

static bool is_worth_an_event(uint64_t count, enum ibv_wc_status status)
{
	return count == 1 || (status != IBV_WC_WR_FLUSH_ERR &&
			      (count <= ERRORS_RECORDED || !(count & (count - 1))));
}

/* Returns how many have failed on its queue, with this one. */
static uint64_t count_on_qp(struct rt_tracked_qp *qp, const struct rt_tracked_cq *cq,
			    const struct ibv_wc *wc, struct rt_bad_completion *bad)
{
	struct window window;

	bad->has_qp = true;
	bad->qp_num = qp->entry.number;
	bad->queue = which_queue(qp, cq, wc);
	window = bad->queue == RT_QUEUE_SEND ? send_window(qp, !qp->send_failed) : next_receive(qp);
	bad->index = window.first;
	bad->end = window.end;
	/* What is posted from here on is flushed, and would seem to pile up. */
	RT_WRITE(qp->send.flushing, true);
	RT_WRITE(qp->recv.flushing, true);
	qp->flushed += wc->status == IBV_WC_WR_FLUSH_ERR;
	return bad->queue == RT_QUEUE_SEND ? ++qp->send_failed : ++qp->recv_failed;
}

void rt_count_bad_completion(struct rt_tracked_cq *cq, const struct ibv_wc *wc, bool has_qp_num)
{
	struct rt_bad_completion bad = { .wr_id = wc->wr_id,
					 .qp_num = wc->qp_num,
					 .vendor_err = wc->vendor_err,
					 .status = wc->status,
					 .queue = RT_QUEUE_UNKNOWN };
	struct rt_tracked_qp *qp;

	if (!rt_lock())
		return;
	qp = has_qp_num ? rt_table_find(&rt_qps, cq->context, wc->qp_num) : owner_of(cq, wc->wr_id);
	if (!qp && !has_qp_num)
		RT_WRITE(cq->anonymous, true);
	if (is_worth_an_event(qp && qp->qp ? count_on_qp(qp, cq, wc, &bad) : ++cq->stray_errors,
			      wc->status)) {
		if (cq->bad_count == RT_BAD_COMPLETIONS_KEPT)
			report_all(cq);
		cq->bad = cq->bad ?: calloc(RT_BAD_COMPLETIONS_KEPT, sizeof(*cq->bad));
		if (cq->bad)
			cq->bad[cq->bad_count++] = bad;
		else
			report(cq, &bad);
	}
	rt_unlock();
}

void rt_report_bad_completions(struct rt_tracked_cq *cq)
{
	if (!rt_lock())
		return;
	report_all(cq);
	rt_unlock();
}

void rt_report_failed_poll(struct rt_tracked_cq *cq, enum rt_event_type call, int result)
{
	struct rt_event event = { .type = call,
				  .ret = result,
				  .site = rt_site_of(&cq->polled_at),
				  .error = result > 0 ? result : RT_ERROR_UNKNOWN,
				  .subject = cq->made.cq };

	if (!rt_lock())
		return;
	event.begin_seq = rt_last_seq;
	if (is_worth_an_event(++cq->failed_polls, IBV_WC_GENERAL_ERR))
		rt_record(&event);
	rt_unlock();
}
