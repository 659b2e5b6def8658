/* Ties a failed completion to the requests that it can belong to. Its opcode is not valid. */
#include "preload/queues/failures.h"
#include "preload/queues/snapshots.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "preload/queues/watched_poll.h"

struct window {
	uint64_t first, end;
};

/*
 * Sends complete in order. So the first to fail comes after the last success, and is no later than
 * the next signaled request. Only on SRD can it be any.
 */
static struct window send_window(const struct rt_tracked_qp *qp, bool first_failure)
{
	uint64_t completed = RT_READ(qp->send.completed);

	if (!rt_counts_are_exact(qp) || qp->transport == RT_TRANSPORT_SRD)
		return (struct window){ rt_ring_oldest(&qp->send), RT_ACQUIRE(qp->send.posted) };
	return (struct window){ rt_ring_first_unretired(&qp->send, completed),
				first_failure ? rt_ring_first_unretired(&qp->send, completed + 1)
					      : RT_ACQUIRE(qp->send.posted) };
}

static bool holds(const struct rt_ring *ring, struct window window, uint64_t wr_id)
{
	for (uint64_t i = window.first; ring->slots && i < window.end; i++)
		if (RT_READ(rt_ring_slot(ring, i)->wr_id) == wr_id)
			return true;
	return false;
}

static struct window whole(const struct rt_ring *ring)
{
	return (struct window){ rt_ring_oldest(ring), RT_ACQUIRE(ring->posted) };
}

static struct window next_receive(const struct rt_tracked_qp *qp)
{
	uint64_t index = RT_READ(qp->recv.completed) + qp->connection.recv_failed;
	uint64_t posted = RT_ACQUIRE(qp->recv.posted);

	return (struct window){ index, index < posted ? index + 1 : index };
}

static enum rt_queue which_queue(struct rt_tracked_qp *qp, const struct rt_tracked_cq *cq,
				 const struct ibv_wc *wc)
{
	enum rt_queue receives = qp->made.srq ? RT_QUEUE_SRQ : RT_QUEUE_RECV;
	struct window sends = send_window(qp, !qp->connection.send_failed);
	bool may_send, may_receive;

	if (qp->made.send_cq != qp->made.recv_cq)
		return cq->made.cq == qp->made.send_cq ? RT_QUEUE_SEND : receives;
	if (rt_only_senders_get(wc->status) ||
	    rt_vendor_code(qp->adapter, wc->vendor_err)->of_sends)
		return RT_QUEUE_SEND;
	may_send = qp->connection.send_failed < sends.end - sends.first &&
		   holds(&qp->send, sends, wc->wr_id);
	may_receive = holds(&qp->recv, next_receive(qp), wc->wr_id);
	if (may_send != may_receive)
		return may_send ? RT_QUEUE_SEND : receives;
	if (!may_send)
		return qp->made.srq ? RT_QUEUE_SRQ : RT_QUEUE_UNKNOWN;

	/* The same wr_id is outstanding on both. The unsignaled sends may be long done. */
	qp->inexact |= qp->connection.send_failed || wc->status == IBV_WC_WR_FLUSH_ERR;
	if (RT_READ(qp->send.completed) + qp->connection.send_failed >= RT_READ(qp->send.signaled))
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

static void attribute(struct rt_tracked_qp *qp, const struct rt_tracked_cq *cq,
		      const struct ibv_wc *wc, struct rt_failed_completion *failed)
{
	enum rt_queue queue = which_queue(qp, cq, wc);
	struct window window = queue == RT_QUEUE_SEND ? send_window(qp, !qp->connection.send_failed)
						      : next_receive(qp);

	failed->error.qp = qp->made.qp;
	failed->error.qp_num = qp->entry.number;
	failed->error.queue = queue;
	failed->first = window.first;
	failed->end = window.end;
	/* What is posted from here on is flushed, and would seem to pile up. */
	RT_WRITE(qp->send.flushing, true);
	RT_WRITE(qp->recv.flushing, qp->transport != RT_TRANSPORT_SRD);
}

void rt_count_failed_completion(struct rt_tracked_cq *cq, const struct ibv_wc *wc, bool has_qp_num)
{
	struct rt_failed_completion failed = { .error = { .cq = cq->made.cq,
							  .qp_num = wc->qp_num,
							  .queue = RT_QUEUE_UNKNOWN,
							  .status = wc->status,
							  .vendor_err = wc->vendor_err,
							  .wr_id = wc->wr_id } };
	struct rt_tracked_qp *qp;
	bool worth_an_event;

	if (!rt_lock_in_guard())
		return;
	qp = has_qp_num ? rt_table_find(&rt_qps, cq->context, wc->qp_num) : owner_of(cq, wc->wr_id);
	if (!qp && !has_qp_num)
		RT_WRITE(cq->anonymous, true);
	if (qp && qp->qp) {
		attribute(qp, cq, wc, &failed);
		worth_an_event = rt_count_failure(qp, &failed);
	} else {
		worth_an_event = rt_is_worth_an_event(++cq->errors_without_qp, wc->status);
	}
	if (rt_claim_injected(qp, wc, &failed))
		worth_an_event = true;
	if (worth_an_event && !RT_APPEND(cq->failed, failed))
		rt_note_out_of_memory();
	cq->has_report |= worth_an_event;
	rt_unlock_in_guard();
}
