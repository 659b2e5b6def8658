/* The hooks for polling. A successful completion is only counted. */
#include <stdlib.h>

#include "preload/queues/queues.h"

RT_INLINE void count_success(struct rt_tracked_qp *qp, unsigned int opcode, uint32_t byte_len)
{
	if (opcode & IBV_WC_RECV) {
		RT_BUMP(qp->recv_completed, 1);
		RT_BUMP(qp->recv_bytes, byte_len);
	} else {
		RT_BUMP(qp->send_completed, 1);
	}
}

RT_INLINE void count_empty(struct rt_tracked_cq *cq)
{
	RT_BUMP(cq->empty_polls, 1);
	RT_WRITE(cq->completions_when_empty, cq->completions);
}

/* Counts whatever a poll that was not empty returned, and leaves the guard. */
RT_LONG_PATH int count_polled(struct rt_tracked_cq *cq, const struct ibv_wc *wc, int result,
			      RT_CALLER_PARAMETERS)
{
	struct rt_tracked_qp *qp = NULL;

	if (RT_UNLIKELY(cq->traced))
		rt_trace_completions(cq, wc, result);
	for (int i = 0; i < result; i++) {
		RT_BUMP(cq->completions, 1);
		if (RT_UNLIKELY(wc[i].status != IBV_WC_SUCCESS)) {
			cq->polled_at = RT_PASSED_ORIGIN();
			rt_count_bad_completion(cq, &wc[i], true);
			continue;
		}
		if (!qp || RT_READ(qp->entry.number) != wc[i].qp_num)
			qp = rt_table_find(&rt_qps, cq->context, wc[i].qp_num);
		if (RT_LIKELY(qp))
			count_success(qp, wc[i].opcode, wc[i].byte_len);
	}
	if (RT_UNLIKELY(result < 0)) {
		cq->polled_at = RT_PASSED_ORIGIN();
		rt_report_failed_poll(cq, RT_EV_ibv_poll_cq, result);
	}
	if (RT_UNLIKELY(cq->bad_count))
		rt_report_bad_completions(cq);
	rt_guard_leave(&cq->guard, cq->hold);
	return result;
}

RT_LONG_PATH int poll_any(struct ibv_cq *cq, int count, struct ibv_wc *wc, RT_CALLER_PARAMETERS)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	enum rt_hold hold;
	int result;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_cq(cq)))
		return rt_context_of(cq->context)->ops.poll_cq(cq, count, wc);
	hold = rt_guard_enter(&tracked->guard);
	result = tracked->poll_cq(cq, count, wc);
	if (result) {
		tracked->hold = hold;
		return count_polled(tracked, wc, result, address, frame, stack);
	}
	if (count > 0)
		count_empty(tracked);
	rt_guard_leave(&tracked->guard, hold);
	return 0;
}

/* The short path: a CQ that only this thread uses, and that is empty or has one success. */
int rt_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	struct rt_tracked_cq *tracked = rt_table_try_key(&rt_cqs, cq);
	struct rt_tracked_qp *qp;
	int result;

	if (RT_UNLIKELY(!tracked) || RT_UNLIKELY(count <= 0) || !rt_guard_try(&tracked->guard))
		return poll_any(cq, count, wc, RT_PASS_CALLER());
	result = tracked->poll_cq(cq, count, wc);
	if (RT_LIKELY(!result)) {
		count_empty(tracked);
		rt_guard_leave(&tracked->guard, RT_HOLD_OWNED);
		return 0;
	}
	if (RT_UNLIKELY(result != 1) || RT_UNLIKELY(wc->status != IBV_WC_SUCCESS) ||
	    RT_UNLIKELY(tracked->traced) ||
	    RT_UNLIKELY(!(qp = rt_table_try(&rt_qps, tracked->context, wc->qp_num)))) {
		tracked->hold = RT_HOLD_OWNED;
		return count_polled(tracked, wc, result, RT_PASS_CALLER());
	}
	count_success(qp, wc->opcode, wc->byte_len);
	RT_BUMP(tracked->completions, 1);
	rt_guard_leave(&tracked->guard, RT_HOLD_OWNED);
	return result;
}

/* Armed first: the event can come, and be taken by another thread, before this returns. */
int rt_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	int result;

	if (tracked) {
		const struct rt_tracked_qp *qp = RT_READ(tracked->only_qp);

		RT_WRITE(tracked->due_at_arm,
			 qp && qp->made.send_cq == tracked->made.cq &&
				 RT_READ(qp->send.signaled) > RT_READ(qp->send_completed));
		RT_WRITE(tracked->empty_polls_at_arm, RT_READ(tracked->empty_polls));
		RT_WRITE(tracked->solicited_only, solicited_only);
		RT_WRITE(tracked->armed, true);
		__atomic_fetch_add(&tracked->arms, 1, __ATOMIC_RELAXED);
	}
	result = rt_context_of(cq->context)->ops.req_notify_cq(cq, solicited_only);
	if (RT_UNLIKELY(result) && tracked) {
		tracked->polled_at = RT_ORIGIN();
		rt_report_failed_poll(tracked, RT_EV_ibv_req_notify_cq, result);
	}
	return result;
}

RT_LONG_PATH void examine_current(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq)
{
	struct rt_tracked_qp *only = RT_READ(tracked->only_qp);
	bool has_qp_num = tracked->wc_flags & IBV_WC_EX_WITH_QP_NUM;
	struct ibv_wc wc = { .wr_id = cq->wr_id, .status = cq->status };

	wc.qp_num = has_qp_num ? ibv_wc_read_qp_num(cq) : only ? only->entry.number : 0;
	if (wc.status == IBV_WC_SUCCESS) {
		wc.opcode = ibv_wc_read_opcode(cq);
		wc.byte_len =
			tracked->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? ibv_wc_read_byte_len(cq) : 0;
	}
	if (tracked->traced)
		rt_trace_later(tracked, &wc);
	if (wc.status != IBV_WC_SUCCESS) {
		wc.vendor_err = cq->read_vendor_err ? ibv_wc_read_vendor_err(cq) : 0;
		rt_count_bad_completion(tracked, &wc, has_qp_num || only);
	}
}

/* An extended CQ offers only the fields that the program asked for. */
RT_INLINE void count_current(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq)
{
	struct rt_tracked_qp *qp = RT_READ(tracked->only_qp);
	unsigned int opcode;

	RT_BUMP(tracked->completions, 1);
	if (RT_UNLIKELY(cq->status != IBV_WC_SUCCESS || tracked->traced)) {
		examine_current(tracked, cq);
		if (cq->status != IBV_WC_SUCCESS)
			return;
	}
	if (tracked->wc_flags & IBV_WC_EX_WITH_QP_NUM)
		qp = rt_table_find(&rt_qps, tracked->context, ibv_wc_read_qp_num(cq));
	else if (RT_UNLIKELY(!qp))
		RT_WRITE(tracked->anonymous, true);
	if (RT_UNLIKELY(!qp))
		return;
	opcode = ibv_wc_read_opcode(cq);
	count_success(qp, opcode,
		      opcode & IBV_WC_RECV && tracked->wc_flags & IBV_WC_EX_WITH_BYTE_LEN
			      ? ibv_wc_read_byte_len(cq)
			      : 0);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	enum rt_hold hold = rt_guard_enter(&tracked->guard);
	int result = tracked->start_poll(cq, attr);

	if (RT_LIKELY(!result)) {
		tracked->hold = hold;
		count_current(tracked, cq);
		return 0;
	}
	if (result == ENOENT) {
		count_empty(tracked);
	} else {
		tracked->polled_at = RT_ORIGIN();
		rt_report_failed_poll(tracked, RT_EV_ibv_start_poll, result);
	}
	rt_guard_leave(&tracked->guard, hold);
	return result;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	int result = tracked->next_poll(cq);

	if (!result)
		count_current(tracked, cq);
	return result;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);

	tracked->end_poll(cq);
	if (RT_UNLIKELY(tracked->traced))
		rt_trace_untraced(tracked);
	if (RT_UNLIKELY(tracked->bad_count)) {
		tracked->polled_at = RT_ORIGIN();
		rt_report_bad_completions(tracked);
	}
	rt_guard_leave(&tracked->guard, tracked->hold);
}

void rt_hook_cq_ex(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq)
{
	if (!cq->start_poll || !cq->next_poll || !cq->end_poll || !cq->read_opcode)
		return;
	if (tracked->traced)
		tracked->untraced = calloc(1, sizeof(*tracked->untraced));
	tracked->start_poll = cq->start_poll;
	tracked->next_poll = cq->next_poll;
	tracked->end_poll = cq->end_poll;
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
}
