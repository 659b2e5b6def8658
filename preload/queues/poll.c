/* The hooks for polling. A successful completion is only counted. */
#include <stdlib.h>

#include "preload/queues/failures.h"
#include "preload/queues/hooks.h"
#include "preload/queues/tracking.h"
#include "preload/queues/traffic.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/lttng.h"
#include "preload/queues/timing.h"
#include "preload/queues/watched_poll.h"
#include "preload/runtime/inject.h"
#include "preload/runtime/stacks.h"

RT_INLINE void count_success(struct rt_tracked_qp *qp, unsigned int opcode, uint32_t byte_len)
{
	if (rt_is_receive(opcode)) {
		RT_ADD(qp->recv.completed, 1);
		RT_ADD(qp->recv_bytes, byte_len);
	} else {
		RT_ADD(qp->send.completed, 1);
		if (RT_UNLIKELY(qp->send.completed == RT_ACQUIRE(qp->send.timed)))
			rt_end_timing(qp);
	}
}

RT_INLINE void count_empty(struct rt_tracked_cq *cq)
{
	RT_WRITE(cq->empty_polls, cq->empty_polls + 1);
	RT_WRITE(cq->completions_when_empty, cq->completions);
	rt_count_vain_poll();
}

static RT_COLD int prepare_poll(enum rt_event_type call)
{
	int injected = rt_config.faults.count ? rt_inject(call) : 0;

	rt_prepare_to_record_in_guard();
	return injected ? rt_fail_as(call, injected) : 0;
}

/* Returns the result of an injected fault, and then the provider is not called; or 0. */
RT_INLINE int begin_poll(struct rt_tracked_cq *cq, enum rt_event_type call)
{
	int injected = RT_UNLIKELY(cq->prepares) ? prepare_poll(call) : 0;

	rt_guard_enter(&cq->guard);
	return injected;
}

/* A report reads the host and prints, which must not keep other threads from the CQ. */
static RT_COLD void leave_and_report(struct rt_tracked_cq *cq, struct rt_caller caller)
{
	rt_failed_completions failed = cq->failed;

	cq->failed = (rt_failed_completions){ 0 };
	cq->has_report = false;
	rt_guard_leave(&cq->guard);
	RT_EACH_ITEM(each, failed) {
		struct rt_site site = rt_site_with_stack(caller);

		if (each->fault)
			rt_break_qp(each);
		if (!rt_lock_for_failed_completion(each))
			continue;
		rt_blame_fault(each->fault, each->occurrence);
		rt_record_failed_completion(each, site);
		rt_unlock();
	}
	if (!rt_lock())
		return;
	free(failed.item);
	rt_unlock();
}

RT_INLINE void count_completions(struct rt_tracked_cq *cq, struct ibv_wc *wc, int count)
{
	if (RT_UNLIKELY(cq->prepares)) {
		if (cq->watched)
			rt_watch_completions(cq, wc, count);
		if (cq->traced)
			rt_trace_completions(cq, wc, count);
	}
	for (const struct ibv_wc *end = wc + count; wc < end; wc++) {
		struct rt_tracked_qp *qp;

		RT_WRITE(cq->completions, cq->completions + 1);
		if (RT_UNLIKELY(wc->status != IBV_WC_SUCCESS))
			rt_count_failed_completion(cq, wc, true);
		else if (RT_LIKELY(qp = rt_table_find(&rt_qps, cq->context, wc->qp_num)))
			count_success(qp, wc->opcode, wc->byte_len);
	}
}

int rt_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	int result;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_cq(cq)))
		return rt_context_of(cq->context)->ops.poll_cq(cq, count, wc);
	result = begin_poll(tracked, RT_EV_ibv_poll_cq) ?: tracked->poll_cq(cq, count, wc);
	if (result > 0) {
		rt_polling.has_found = true;
		count_completions(tracked, wc, result);
		if (RT_UNLIKELY(tracked->has_report)) {
			leave_and_report(tracked, RT_CALLER());
			return result;
		}
	} else if (RT_LIKELY(!result && count > 0)) {
		count_empty(tracked);
	}
	rt_guard_leave(&tracked->guard);
	if (RT_UNLIKELY(result < 0))
		rt_report_failed_poll(tracked, RT_EV_ibv_poll_cq, result, RT_CALLER());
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
				 RT_READ(qp->send.signaled) > RT_READ(qp->send.completed));
		RT_WRITE(tracked->empty_polls_at_arm, RT_READ(tracked->empty_polls));
		RT_WRITE(tracked->solicited_only, solicited_only);
		RT_WRITE(tracked->armed, true);
		__atomic_fetch_add(&tracked->arms, 1, __ATOMIC_RELAXED);
	}
	result = RT_UNLESS_INJECTED(
		RT_EV_ibv_req_notify_cq,
		rt_context_of(cq->context)->ops.req_notify_cq(cq, solicited_only));
	if (RT_UNLIKELY(result) && tracked)
		rt_report_failed_poll(tracked, RT_EV_ibv_req_notify_cq, result, RT_CALLER());
	return result;
}

static __attribute__((noinline)) void examine_current(struct rt_tracked_cq *tracked,
						      struct ibv_cq_ex *cq)
{
	struct rt_tracked_qp *only = RT_READ(tracked->only_qp);
	bool has_qp_num = tracked->made.wc_flags & IBV_WC_EX_WITH_QP_NUM;
	struct ibv_wc wc = { .wr_id = cq->wr_id, .status = cq->status };

	wc.qp_num = has_qp_num ? ibv_wc_read_qp_num(cq) : only ? only->entry.number : 0;
	if (wc.status == IBV_WC_SUCCESS) {
		wc.opcode = ibv_wc_read_opcode(cq);
		wc.byte_len = tracked->made.wc_flags & IBV_WC_EX_WITH_BYTE_LEN
				      ? ibv_wc_read_byte_len(cq)
				      : 0;
	}
	if (tracked->traced)
		rt_trace_later(tracked, &wc);
	if (wc.status != IBV_WC_SUCCESS) {
		wc.vendor_err = cq->read_vendor_err ? ibv_wc_read_vendor_err(cq) : 0;
		rt_count_failed_completion(tracked, &wc, has_qp_num || only);
	}
}

/* An extended CQ offers only the fields that the program asked for. */
RT_INLINE void count_current(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq, bool first)
{
	struct rt_tracked_qp *qp = RT_READ(tracked->only_qp);
	unsigned int opcode;

	RT_WRITE(tracked->completions, tracked->completions + 1);
	if (RT_UNLIKELY(cq->status != IBV_WC_SUCCESS || tracked->prepares)) {
		if (tracked->watched)
			rt_watch_current(tracked, cq, first);
		examine_current(tracked, cq);
		if (cq->status != IBV_WC_SUCCESS)
			return;
	}
	if (tracked->made.wc_flags & IBV_WC_EX_WITH_QP_NUM)
		qp = rt_table_find(&rt_qps, tracked->context, ibv_wc_read_qp_num(cq));
	else if (RT_UNLIKELY(!qp))
		RT_WRITE(tracked->anonymous, true);
	if (RT_UNLIKELY(!qp))
		return;
	opcode = ibv_wc_read_opcode(cq);
	count_success(qp, opcode,
		      rt_is_receive(opcode) && tracked->made.wc_flags & IBV_WC_EX_WITH_BYTE_LEN
			      ? ibv_wc_read_byte_len(cq)
			      : 0);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	int result;

	result = begin_poll(tracked, RT_EV_ibv_start_poll) ?: tracked->start_poll(cq, attr);
	/* After a success the guard stays held until end_poll, as the provider's own lock does. */
	if (RT_LIKELY(!result)) {
		rt_polling.has_found = true;
		count_current(tracked, cq, true);
		return 0;
	}
	if (result == ENOENT)
		count_empty(tracked);
	rt_guard_leave(&tracked->guard);
	if (result != ENOENT)
		rt_report_failed_poll(tracked, RT_EV_ibv_start_poll, result, RT_CALLER());
	return result;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	int result = tracked->next_poll(cq);

	if (!result)
		count_current(tracked, cq, false);
	return result;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);

	tracked->end_poll(cq);
	if (RT_UNLIKELY(tracked->traced))
		rt_trace_untraced(tracked);
	if (RT_UNLIKELY(tracked->has_report))
		leave_and_report(tracked, RT_CALLER());
	else
		rt_guard_leave(&tracked->guard);
}

void rt_hook_cq_ex(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq)
{
	if (!tracked || !cq->start_poll || !cq->next_poll || !cq->end_poll || !cq->read_opcode ||
	    !rt_lock())
		return;
	if (tracked->traced)
		tracked->untraced = calloc(1, sizeof(*tracked->untraced));
	tracked->start_poll = cq->start_poll;
	tracked->next_poll = cq->next_poll;
	tracked->end_poll = cq->end_poll;
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	rt_unlock();
}
