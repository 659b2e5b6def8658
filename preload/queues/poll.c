/* The hooks for polling. A successful completion is only counted. */
#include "preload/queues/queues.h"

static RT_COLD void trace_completion(const struct rt_tracked_cq *cq, const struct ibv_wc *wc)
{
	bool valid = wc->status == IBV_WC_SUCCESS;
	struct rt_event event;

	event.type = RT_EV_wc;
	event.wc = (struct rt_ev_wc){ wc->qp_num, cq->made.cq,
				      wc->status, valid ? (int)wc->opcode : -1,
				      wc->wr_id,  valid ? wc->byte_len : 0 };
	rt_trace_traffic(&event);
}

RT_INLINE void count_success(struct rt_tracked_qp *qp, unsigned int opcode, uint32_t byte_len)
{
	if (RT_UNLIKELY(!qp))
		return;
	if (opcode & IBV_WC_RECV) {
		RT_ADD(qp->recv_completed, 1);
		RT_ADD(qp->recv_bytes, byte_len);
	} else {
		RT_ADD(qp->send_completed, 1);
	}
}

RT_INLINE void count_empty(struct rt_tracked_cq *cq)
{
	RT_ADD(cq->empty_polls, 1);
	RT_WRITE(cq->completions_when_empty, RT_READ(cq->completions));
}

int rt_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	enum rt_hold hold;
	int result;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_cq(cq)))
		return rt_context_of(cq->context)->ops.poll_cq(cq, count, wc);
	hold = rt_guard_enter(&tracked->guard);
	result = tracked->poll_cq(cq, count, wc);
	if (!result) {
		if (count > 0)
			count_empty(tracked);
		rt_guard_leave(&tracked->guard, hold);
		return 0;
	}

	for (int i = 0; i < result; i++) {
		if (RT_UNLIKELY(rt_config.level == RT_LEVEL_FULL))
			trace_completion(tracked, &wc[i]);
		RT_ADD(tracked->completions, 1);
		if (RT_UNLIKELY(wc[i].status != IBV_WC_SUCCESS)) {
			tracked->polled_at = RT_ORIGIN();
			rt_count_bad_completion(tracked, &wc[i], true);
		} else {
			count_success(rt_table_find(&rt_qps, tracked->context, wc[i].qp_num),
				      wc[i].opcode, wc[i].byte_len);
		}
	}
	if (RT_UNLIKELY(result < 0)) {
		tracked->polled_at = RT_ORIGIN();
		rt_report_failed_poll(tracked, RT_EV_ibv_poll_cq, result);
	}
	if (RT_UNLIKELY(tracked->bad_count))
		rt_report_bad_completions(tracked);
	rt_guard_leave(&tracked->guard, hold);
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

static RT_COLD void examine_current(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq)
{
	struct rt_tracked_qp *only = RT_READ(tracked->only_qp);
	bool has_qp_num = tracked->wc_flags & IBV_WC_EX_WITH_QP_NUM;
	struct ibv_wc wc = { .wr_id = cq->wr_id, .status = cq->status };

	wc.qp_num = has_qp_num ? ibv_wc_read_qp_num(cq) : only ? only->made.qp_num : 0;
	if (wc.status == IBV_WC_SUCCESS) {
		wc.opcode = ibv_wc_read_opcode(cq);
		wc.byte_len =
			tracked->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? ibv_wc_read_byte_len(cq) : 0;
	}
	if (rt_config.level == RT_LEVEL_FULL)
		trace_completion(tracked, &wc);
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

	RT_ADD(tracked->completions, 1);
	if (RT_UNLIKELY(cq->status != IBV_WC_SUCCESS || rt_config.level == RT_LEVEL_FULL)) {
		examine_current(tracked, cq);
		if (cq->status != IBV_WC_SUCCESS)
			return;
	}
	if (tracked->wc_flags & IBV_WC_EX_WITH_QP_NUM)
		qp = rt_table_find(&rt_qps, tracked->context, ibv_wc_read_qp_num(cq));
	else if (!qp)
		RT_WRITE(tracked->anonymous, true);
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

	if (!result) {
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
	tracked->start_poll = cq->start_poll;
	tracked->next_poll = cq->next_poll;
	tracked->end_poll = cq->end_poll;
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
}
