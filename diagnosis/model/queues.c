/* Applies the data path's events: listed requests, snapshots and errors. */
#include <string.h>

#include "diagnosis/model/apply.h"

#define REMOTE_REQUESTS_KEPT 256
#define SGES_KEPT 32
#define LATEST_TIME (1ULL << 62) /* so that a damaged one cannot overflow a sum */

uint32_t rt_remote_access_needed(const struct rt_ev_request *wr)
{
	/* The key and address of an empty read or write are not checked. */
	switch (wr->opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case RT_WR_ATOMIC_WRITE:
		return wr->length ? IBV_ACCESS_REMOTE_WRITE : 0;
	case IBV_WR_RDMA_READ:
		return wr->length ? IBV_ACCESS_REMOTE_READ : 0;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_ACCESS_REMOTE_ATOMIC;
	default:
		return 0;
	}
}

bool rt_opcode_in(const struct rt_ev_request *wr, uint32_t opcodes)
{
	return (uint32_t)wr->opcode < 32 && opcodes >> wr->opcode & 1;
}

/* An SRD QP and a DC target have many peers, and go on working after a request has failed. */
void rt_mark_broken(struct rt_qp *qp, const struct rt_event *event)
{
	if (qp && !rt_happened(&qp->closed) && qp->transport != RT_TRANSPORT_SRD &&
	    qp->transport != RT_TRANSPORT_DCT)
		rt_stamp_once(&qp->broken, event);
}

static void keep_remote_request(struct rt_qp *qp, const struct rt_request *request)
{
	rt_requests *kept = &qp->remote_requests;
	size_t at = kept->count;

	while (at && kept->item[at - 1].wr.index > request->wr.index)
		at--;
	if ((at && kept->item[at - 1].wr.index == request->wr.index) || !RT_APPEND(*kept, *request))
		return;
	memmove(&kept->item[at + 1], &kept->item[at], (kept->count - 1 - at) * sizeof(*request));
	kept->item[at] = *request;

	/* The first is kept too: a wrong key or size is usually wrong from the start. */
	if (kept->count > REMOTE_REQUESTS_KEPT)
		memmove(&kept->item[1], &kept->item[2], (--kept->count - 1) * sizeof(*request));
}

static void keep_longest_send(struct rt_qp *qp, const struct rt_request *request)
{
	if (!qp->longest_send.count)
		(void)RT_APPEND(qp->longest_send, *request);
	else if (qp->longest_send.item->wr.length < request->wr.length)
		*qp->longest_send.item = *request;
}

static void apply_datagram(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_other *ah = rt_find(process, RT_KIND_OTHER, event->datagram.ah);
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->datagram.qp);

	if (qp && ah && qp->made.qp_type == IBV_QPT_UD && !process->history_limit &&
	    !RT_APPEND(qp->datagrams,
		       (struct rt_datagram){ event->datagram, ah->path, event->site, event->time }))
		process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
}

static void list_request(struct rt_process *process, const struct rt_event *event)
{
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->request.qp);
	struct rt_request request = { .wr = event->request,
				      .site = event->site,
				      .not_before =
					      qp ? qp->object.created.time : process->first_time,
				      .not_after = event->time };

	request.site.stack_is_first = request.wr.stack_is_first;
	/* Each earlier snapshot shows whether the request had been posted by its time. */
	for (int i = RT_POST_MARKS - 1; qp && i >= 0; i--) {
		if (!qp->marks[i].time)
			continue;
		if (qp->marks[i].posted <= request.wr.index)
			request.not_before = qp->marks[i].time;
		else if (qp->marks[i].time < request.not_after)
			request.not_after = qp->marks[i].time;
	}
	if (request.wr.max_age && request.wr.max_age < (uint64_t)(event->time - request.not_before))
		request.not_before = event->time - (int64_t)request.wr.max_age;
	if (!RT_APPEND(process->listed, request))
		process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
}

static void list_sge(struct rt_process *process, const struct rt_event *event)
{
	rt_requests *listed = &process->listed;
	struct rt_request *last = listed->count ? &listed->item[listed->count - 1] : NULL;

	if (last && last->sge_count < SGES_KEPT &&
	    rt_list_reserve(&last->sges, last->sge_count, sizeof(*last->sges)))
		last->sges[last->sge_count++] = event->sge;
}

static void list_destination(struct rt_process *process, const struct rt_ev_destination *to)
{
	const struct rt_other *ah = rt_find(process, RT_KIND_OTHER, to->ah);
	struct rt_path path = { 0, to->is_global, to->sgid_index, to->dlid, to->dgid };

	if (process->listed.count && (ah || !to->ah))
		process->listed.item[process->listed.count - 1].to =
			(struct rt_destination){ true, to->remote_qpn, ah ? ah->path : path };
}

/* A count of 0 may only mean that it is not known. Unsignaled requests add no completion. */
static uint64_t most_due(const struct rt_qp *qp)
{
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;
	uint64_t deepest = counts->deepest_send ?: qp->made.max_send_wr;

	return counts->send_posted ? (deepest * counts->send_signaled + counts->send_posted - 1) /
					     counts->send_posted
				   : 0;
}

static void add_queue(struct rt_cq_load *load, const struct rt_qp *qp, bool sends, uint64_t sign)
{
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;

	load->queues += sign;
	if ((qp->snapshot_time && !counts->exact) || counts->send_failed ||
	    (!sends && qp->made.srq))
		load->uncertain += sign;
	if (sends) {
		load->capacity += sign * qp->made.max_send_wr;
		load->most_due += sign * most_due(qp);
		load->due += sign * (counts->send_signaled - counts->send_completed);
		load->unsignaled += counts->last_unsignaled ? sign : 0;
	} else {
		load->capacity += sign * qp->made.max_recv_wr;
		load->most_receives += sign * (counts->deepest_recv
						       ?: counts->recv_posted ? qp->made.max_recv_wr
									      : 0);
		load->receives +=
			sign * (counts->recv_posted - counts->recv_completed - counts->recv_failed);
	}
}

void rt_add_load(struct rt_process *process, const struct rt_qp *qp, int sign)
{
	for (int sends = 0; sends < 2; sends++) {
		struct rt_cq *cq = rt_by_serial(process, sends ? qp->send_cq : qp->recv_cq);

		if (cq)
			add_queue(&cq->of_all_qps, qp, sends, sign);
		if (cq && rt_alive(&qp->object))
			add_queue(&cq->of_live_qps, qp, sends, sign);
	}
}

/* A request that was posted after the QP was taken for closed or broken, and succeeded, undoes
 * that. */
static void undo_if_working(struct rt_qp *qp, const struct rt_ev_qp_snapshot *now)
{
	if (!now->exact || now->send_completed <= qp->snapshot.send_signaled)
		return;
	if (qp->closed.time < qp->snapshot_time)
		qp->closed = (struct rt_stamp){ 0 };
	if (qp->broken.time < qp->snapshot_time)
		qp->broken = (struct rt_stamp){ 0 };
}

static void apply_qp_snapshot(struct rt_process *process, const struct rt_event *event)
{
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->qp_snapshot.qp);

	if (!qp)
		return;
	undo_if_working(qp, &event->qp_snapshot);
	rt_add_load(process, qp, -1);
	qp->snapshot = event->qp_snapshot;
	qp->snapshot_time = event->time;
	rt_add_load(process, qp, 1);
	if (!qp->answered_by && qp->snapshot.send_completed && qp->made.qp_type == IBV_QPT_RC &&
	    qp->snapshot.opcodes & ~(1U << IBV_WR_BIND_MW | 1U << IBV_WR_LOCAL_INV))
		qp->answered_by = event->time;
	if (!qp->received_by && qp->snapshot.recv_completed)
		qp->received_by = event->time;
	memmove(&qp->marks[1], &qp->marks[0], sizeof(qp->marks) - sizeof(qp->marks[0]));
	qp->marks[0].posted = qp->snapshot.send_posted;
	qp->marks[0].time = event->time;

	/* These are checked against the peer's trace, so the live model has no use for them. */
	for (size_t i = 0; !process->history_limit && i < process->listed.count; i++) {
		struct rt_request request = process->listed.item[i];

		request.sges = NULL;
		request.sge_count = 0;
		if (rt_remote_access_needed(&request.wr))
			keep_remote_request(qp, &request);
		else if (rt_opcode_in(&request.wr, RT_SEND_OPCODES))
			keep_longest_send(qp, &request);
		if (rt_opcode_in(&request.wr, RT_MESSAGE_OPCODES)) {
			qp->last_send.count = 0;
			(void)RT_APPEND(qp->last_send, request);
		}
	}
}

static void apply_check(struct rt_process *process, const struct rt_ev_check *check)
{
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, check->qp);
	rt_requests *kept = qp ? &qp->last_accesses : NULL;

	if (!qp)
		return;
	qp->sends_vary |= check->kind == RT_CHECK_SENDS_VARY;
	qp->sends_repeat |= check->kind == RT_CHECK_SENDS_REPEAT;
	if (check->kind != RT_CHECK_ACCESS || !process->listed.count || process->history_limit)
		return;
	if (kept->count == REMOTE_REQUESTS_KEPT)
		memmove(kept->item, kept->item + 1, --kept->count * sizeof(*kept->item));
	if (RT_APPEND(*kept, *process->listed.item)) {
		kept->item[kept->count - 1].not_before = (int64_t)(check->noticed_at % LATEST_TIME);
		kept->item[kept->count - 1].sges = NULL;
		kept->item[kept->count - 1].sge_count = 0;
	}
}

static void apply_gone_pages(struct rt_process *process, const struct rt_event *event)
{
	struct rt_mr *mr = rt_find(process, RT_KIND_MR, event->pages_gone.mr);

	if (mr)
		(void)RT_APPEND(mr->gone,
				(struct rt_gone_pages){
					event->pages_gone, event->site,
					(int64_t)(event->pages_gone.noticed_at % LATEST_TIME) });
}

void rt_apply_to_queues(struct rt_process *process, const struct rt_event *event)
{
	struct rt_srq *srq;
	struct rt_cq *cq;

	switch (event->type) {
	case RT_EV_datagram:
		apply_datagram(process, event);
		break;
	case RT_EV_check:
		apply_check(process, &event->check);
		break;
	case RT_EV_pages_gone:
		apply_gone_pages(process, event);
		break;
	case RT_EV_srq_snapshot:
		srq = rt_find(process, RT_KIND_SRQ, event->srq_snapshot.srq);
		if (srq) {
			srq->snapshot = event->srq_snapshot;
			srq->snapshot_time = event->time;
		}
		break;
	case RT_EV_request:
		list_request(process, event);
		break;
	case RT_EV_sge:
		list_sge(process, event);
		break;
	case RT_EV_destination:
		list_destination(process, &event->destination);
		break;
	case RT_EV_qp_snapshot:
		apply_qp_snapshot(process, event);
		break;
	case RT_EV_cq_snapshot:
		cq = rt_find(process, RT_KIND_CQ, event->cq_snapshot.cq);
		if (cq) {
			cq->snapshot = event->cq_snapshot;
			cq->snapshot_time = event->time;
		}
		if (cq && cq->snapshot.reason == RT_SNAPSHOT_AWAITED) {
			cq->awaited_at = event->time;
			cq->awaited_asleep = !cq->snapshot.polled;
		}
		break;
	case RT_EV_completion_error:
		rt_mark_broken(rt_find(process, RT_KIND_QP, event->completion_error.qp), event);
		break;
	case RT_EV_ibv_get_async_event:
		if (event->async_event.event_type == IBV_EVENT_QP_FATAL ||
		    event->async_event.event_type == IBV_EVENT_QP_REQ_ERR ||
		    event->async_event.event_type == IBV_EVENT_QP_ACCESS_ERR)
			rt_mark_broken(rt_find(process, RT_KIND_QP, event->async_event.element),
				       event);
		break;
	default:
		break;
	}
}
