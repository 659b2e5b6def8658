/* Folds what the data path leaves behind: listed requests, snapshots and errors. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/model/model.h"

#define REMOTE_REQUESTS_KEPT 256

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

bool rt_is_read(const struct rt_ev_request *wr)
{
	return rt_opcode_in(wr, RT_READ_OPCODES);
}

void rt_mark_broken(struct rt_qp *qp, const struct rt_event *event)
{
	if (qp && !rt_happened(&qp->closed))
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
	if (qp->longest_send.count && qp->longest_send.item->wr.length >= request->wr.length)
		return;
	qp->longest_send.count = 0;
	(void)RT_APPEND(qp->longest_send, *request);
}

static void fold_datagram(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_other *ah = rt_find(process, RT_KIND_OTHER, event->datagram.ah);
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->datagram.qp);

	if (qp && ah && !process->history_limit &&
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
	struct rt_request *request;

	if (!process->listed.count)
		return;
	request = &process->listed.item[process->listed.count - 1];
	if (request->sge_count < RT_REQUEST_SGES &&
	    rt_list_reserve(&request->sges, request->sge_count, sizeof(*request->sges)))
		request->sges[request->sge_count++] = event->sge;
}

static void fold_qp_snapshot(struct rt_process *process, const struct rt_event *event)
{
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->qp_snapshot.qp);

	if (!qp)
		return;
	qp->snapshot = event->qp_snapshot;
	qp->snapshot_time = event->time;
	if (!qp->answered_by && qp->snapshot.send_completed && qp->made.qp_type == IBV_QPT_RC &&
	    qp->snapshot.opcodes & ~(1U << IBV_WR_BIND_MW | 1U << IBV_WR_LOCAL_INV))
		qp->answered_by = event->time;
	if (!qp->received_by && qp->snapshot.recv_completed)
		qp->received_by = event->time;
	memmove(&qp->marks[1], &qp->marks[0], sizeof(qp->marks) - sizeof(qp->marks[0]));
	qp->marks[0].posted = qp->snapshot.send_posted;
	qp->marks[0].time = event->time;

	/* Only the analyzer, which keeps everything, has a peer to check these against. */
	for (size_t i = 0; !process->history_limit && i < process->listed.count; i++) {
		struct rt_request request = process->listed.item[i];

		request.sges = NULL;
		request.sge_count = 0;
		if (rt_remote_access_needed(&request.wr))
			keep_remote_request(qp, &request);
		else if (rt_opcode_in(&request.wr, RT_SEND_OPCODES))
			keep_longest_send(qp, &request);
	}
}

void rt_fold_queues(struct rt_process *process, const struct rt_event *event)
{
	struct rt_srq *srq;
	struct rt_cq *cq;

	switch (event->type) {
	case RT_EV_datagram:
		fold_datagram(process, event);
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
	case RT_EV_qp_snapshot:
		fold_qp_snapshot(process, event);
		break;
	case RT_EV_cq_snapshot:
		cq = rt_find(process, RT_KIND_CQ, event->cq_snapshot.cq);
		if (cq) {
			cq->snapshot = event->cq_snapshot;
			cq->snapshot_time = event->time;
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
