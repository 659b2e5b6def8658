#include "preload/queues/traffic.h"

/* Events and columns are large and the probes read only these fields, so none is zeroed. */
static void describe_request(struct rt_event *event, const struct rt_slot *slot, uint64_t queue,
			     uint32_t qp_num)
{
	if (slot->opcode != RT_WR_RECV) {
		event->type = RT_EV_send_wr;
		event->send_wr = (struct rt_ev_send_wr){
			qp_num,	       queue,	    slot->opcode, slot->flags, slot->wr_id,
			slot->num_sge, slot->addr,  slot->length, slot->lkey,  slot->remote_addr,
			slot->rkey,    slot->caller
		};
	} else {
		event->type = RT_EV_recv_wr;
		event->recv_wr = (struct rt_ev_recv_wr){ qp_num,	queue,	     slot->wr_id,
							 slot->num_sge, slot->addr,  slot->length,
							 slot->lkey,	slot->caller };
	}
}

static void trace_request_batch(struct rt_event *event, const struct rt_ring *ring, uint64_t first)
{
	struct rt_columns batch;

	batch.count = ring->posted - first < RT_BATCH_LIMIT ? ring->posted - first : RT_BATCH_LIMIT;
	for (unsigned int i = 0; i < batch.count; i++) {
		const struct rt_slot *slot = rt_ring_slot(ring, first + i);

		batch.wr_id[i] = slot->wr_id;
		batch.num_sge[i] = slot->num_sge;
		batch.addr[i] = slot->addr;
		batch.length[i] = slot->length;
		batch.lkey[i] = slot->lkey;
		if (event->type != RT_EV_send_wr)
			continue;
		batch.opcode[i] = slot->opcode;
		batch.send_flags[i] = slot->flags;
		batch.remote_addr[i] = slot->remote_addr;
		batch.rkey[i] = slot->rkey;
		batch.posted_at[i] = slot->caller;
	}
	rt_emit_traffic_event(event, &batch);
}

void rt_trace_requests(const struct rt_ring *ring, uint64_t first, uint64_t queue, uint32_t qp_num)
{
	struct rt_event event;

	/* Only a ring that could not grow has lost requests of the current call. */
	if (ring->posted - first > ring->mask)
		first = ring->posted - ring->mask;
	for (; first < ring->posted; first += RT_BATCH_LIMIT) {
		describe_request(&event, rt_ring_slot(ring, first), queue, qp_num);
		if (ring->posted - first == 1)
			rt_emit_traffic_event(&event, NULL);
		else
			trace_request_batch(&event, ring, first);
	}
}

/* Returns how many it traced: those up to the next failure. */
static int trace_completion_batch(struct rt_event *event, const struct ibv_wc *wc, int count)
{
	struct rt_columns batch;
	int i;

	for (i = 0; i < count && i < RT_BATCH_LIMIT && wc[i].status == IBV_WC_SUCCESS; i++) {
		batch.qp_num[i] = wc[i].qp_num;
		batch.opcode[i] = wc[i].opcode;
		batch.wr_id[i] = wc[i].wr_id;
		batch.byte_len[i] = wc[i].byte_len;
	}
	batch.count = i;
	rt_emit_traffic_event(event, &batch);
	return i;
}

void rt_trace_completions(const struct rt_tracked_cq *cq, const struct ibv_wc *wc, int count)
{
	struct rt_event event;

	event.type = RT_EV_wc;
	for (int i = 0; i < count;) {
		bool valid = wc[i].status == IBV_WC_SUCCESS;

		event.wc = (struct rt_ev_wc){ wc[i].qp_num, cq->made.cq,
					      wc[i].status, valid ? (int)wc[i].opcode : -1,
					      wc[i].wr_id,  valid ? wc[i].byte_len : 0 };
		if (valid && i + 1 < count && wc[i + 1].status == IBV_WC_SUCCESS) {
			i += trace_completion_batch(&event, wc + i, count - i);
		} else {
			rt_emit_traffic_event(&event, NULL);
			i++;
		}
	}
}

void rt_trace_later(struct rt_tracked_cq *cq, const struct ibv_wc *wc)
{
	if (!cq->untraced) {
		rt_trace_completions(cq, wc, 1);
		return;
	}
	cq->untraced->wc[cq->untraced->count++] = *wc;
	/* A program may never reach end_poll after a failure. */
	if (cq->untraced->count == RT_BATCH_LIMIT || wc->status != IBV_WC_SUCCESS)
		rt_trace_untraced(cq);
}

void rt_trace_untraced(struct rt_tracked_cq *cq)
{
	if (!cq->untraced)
		return;
	rt_trace_completions(cq, cq->untraced->wc, cq->untraced->count);
	cq->untraced->count = 0;
}
