#include "preload/queues/watched_poll.h"

#include "preload/check/news.h"
#include "preload/loader/real.h"
#include "preload/queues/check.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/inject.h"
#include "preload/runtime/lock.h"

#define STRUCK_PER_POLL 16

/* The errors that this thread's poll has made, until they are counted. */
static RT_THREAD_LOCAL struct {
	const struct rt_tracked_qp *qp;
	const struct rt_fault *fault;
	uint64_t occurrence;
} struck[STRUCK_PER_POLL];

/* What had completed behind the error, or does so before the QP has been broken, is flushed. */
static void tamper(struct rt_tracked_qp *qp, struct ibv_wc *wc)
{
	size_t at = 0;

	if (RT_READ(qp->connection.struck)) {
		wc->status = IBV_WC_WR_FLUSH_ERR;
		return;
	}
	while (at < STRUCK_PER_POLL && struck[at].qp)
		at++;
	if (at == STRUCK_PER_POLL)
		return;
	struck[at].fault =
		rt_fault_for_completion(rt_is_receive(wc->opcode), &struck[at].occurrence);
	if (!struck[at].fault)
		return;
	struck[at].qp = qp;
	wc->status = struck[at].fault->error;
	wc->vendor_err = 0;
	RT_WRITE(qp->connection.struck, qp->transport != RT_TRANSPORT_SRD);
}

static void watch(struct rt_tracked_cq *cq, struct rt_tracked_qp *qp, struct ibv_wc *wc,
		  bool begins_poll)
{
	if (!qp || !qp->qp)
		return;
	if (rt_config.faults.count && wc->status == IBV_WC_SUCCESS)
		tamper(qp, wc);
	if (rt_config.check)
		rt_check_completion(cq, qp, wc, begins_poll);
	cq->has_report |= rt_has_news();
}

void rt_watch_completions(struct rt_tracked_cq *cq, struct ibv_wc *wc, int count)
{
	for (int i = 0; i < count; i++)
		watch(cq, rt_table_find(&rt_qps, cq->context, wc[i].qp_num), &wc[i], !i);
}

void rt_watch_current(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq, bool begins_poll)
{
	uint64_t fields = tracked->made.wc_flags;
	struct rt_tracked_qp *qp =
		fields & IBV_WC_EX_WITH_QP_NUM
			? rt_table_find(&rt_qps, tracked->context, ibv_wc_read_qp_num(cq))
			: RT_READ(tracked->only_qp);
	struct ibv_wc wc = { .wr_id = cq->wr_id, .status = cq->status };

	if (wc.status == IBV_WC_SUCCESS) {
		wc.opcode = ibv_wc_read_opcode(cq);
		wc.byte_len = fields & IBV_WC_EX_WITH_BYTE_LEN ? ibv_wc_read_byte_len(cq) : 0;
	}
	watch(tracked, qp, &wc, begins_poll);
	cq->status = wc.status;
}

bool rt_claim_injected(const struct rt_tracked_qp *qp, const struct ibv_wc *wc,
		       struct rt_failed_completion *failed)
{
	for (size_t i = 0; qp && i < STRUCK_PER_POLL; i++) {
		if (struck[i].qp != qp || struck[i].fault->error != (int)wc->status)
			continue;
		struck[i].qp = NULL;
		failed->fault = struck[i].fault;
		failed->occurrence = struck[i].occurrence;
		return true;
	}
	return false;
}

void rt_break_qp(const struct rt_failed_completion *failed)
{
	__typeof__(ibv_modify_qp) *modify = rt_real(RT_SYMBOL_ibv_modify_qp);
	const struct rt_tracked_qp *qp;
	bool breaks;

	if (!modify || !rt_lock())
		return;
	qp = rt_qp_with_handle(failed->error.qp);
	breaks = qp && RT_READ(qp->connection.struck) && !qp->connection.closing;
	rt_free_lock();
	if (breaks)
		modify((struct ibv_qp *)(uintptr_t)failed->error.qp,
		       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	rt_leave();
}
