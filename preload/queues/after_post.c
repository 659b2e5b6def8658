/* What follows a post only now and then: a first use, a refusal, or the `full` level. */
#include "preload/queues/queues.h"

#define REFUSALS_RECORDED 4 /* after these, only each power of two */
#define CHAIN_LISTED 16

static enum rt_queue kind_of(const struct rt_post *post)
{
	return post->srq		       ? RT_QUEUE_SRQ
	       : post->ring == &post->qp->send ? RT_QUEUE_SEND
					       : RT_QUEUE_RECV;
}

static const void *queue_of(const struct rt_post *post)
{
	return post->srq ? post->srq->entry.key : post->qp->qp;
}

static void snapshot(const struct rt_post *post, enum rt_snapshot_reason reason)
{
	if (post->srq)
		rt_snapshot_srq(post->srq, reason);
	else
		rt_snapshot_qp(post->qp, reason);
}

static void trace_request(const struct rt_post *post, const struct rt_posted *request)
{
	const struct rt_slot *slot = &request->slot;
	uint32_t qp_num = post->qp ? post->qp->made.qp_num : 0;
	struct rt_event event;

	/* Not zeroed: the event is large, and the probe reads only these fields. */
	if (kind_of(post) == RT_QUEUE_SEND) {
		event.type = RT_EV_send_wr;
		event.send_wr = (struct rt_ev_send_wr){ qp_num,	      RT_HANDLE(queue_of(post)),
							slot->opcode, slot->flags,
							slot->wr_id,  slot->num_sge,
							slot->addr,   request->length,
							slot->lkey,   slot->remote_addr,
							slot->rkey,   slot->caller };
	} else {
		event.type = RT_EV_recv_wr;
		event.recv_wr = (struct rt_ev_recv_wr){ qp_num,	     RT_HANDLE(queue_of(post)),
							slot->wr_id, slot->num_sge,
							slot->addr,  request->length,
							slot->lkey,  slot->caller };
	}
	rt_trace_traffic(&event);
}

/* Returns the opcodes of the requests that the post queued. Receives count as opcode 0. */
static uint32_t visit_accepted(const struct rt_post *post, uint64_t end)
{
	struct rt_posted request;
	uint32_t opcodes = 0;

	for (uint64_t index = post->mark.posted; index < end; index++) {
		if (!rt_ring_read(post->ring, index, &request))
			continue;
		opcodes |= kind_of(post) == RT_QUEUE_SEND ? 1U << (request.slot.opcode & 31) : 1;
		if (rt_config.level == RT_LEVEL_FULL)
			trace_request(post, &request);
	}
	return opcodes;
}

static void list_first_uses(const struct rt_post *post, uint32_t opcodes)
{
	struct rt_posted request;

	for (uint64_t index = post->mark.posted; opcodes && index < RT_READ(post->ring->posted);
	     index++) {
		if (!rt_ring_read(post->ring, index, &request) ||
		    !(opcodes >> (request.slot.opcode & 31) & 1))
			continue;
		opcodes &= ~(1U << (request.slot.opcode & 31));
		rt_list_request(queue_of(post), RT_QUEUE_SEND, &request);
	}
}

void rt_after_post(const struct rt_post *post)
{
	struct rt_ring *ring = post->ring;
	uint32_t opcodes = visit_accepted(post, RT_READ(ring->posted));
	uint32_t first_uses = opcodes & ~RT_READ(ring->opcodes);
	bool resumed = ring->refusal_recorded;

	RT_WRITE(ring->opcodes, RT_READ(ring->opcodes) | opcodes);
	if (rt_config.level != RT_LEVEL_FULL)
		RT_WRITE(ring->quiet_opcodes, RT_READ(ring->opcodes));
	ring->refusal_recorded = false;
	if ((!first_uses && !resumed) || !rt_lock())
		return;
	if (kind_of(post) == RT_QUEUE_SEND)
		list_first_uses(post, first_uses);
	snapshot(post, first_uses ? RT_SNAPSHOT_FIRST_POST : RT_SNAPSHOT_RESUMED);
	rt_unlock();
}

/* The send counts go as far back as the ring reaches. */
static struct rt_ev_post describe(const struct rt_post *post, struct rt_ring_mark accepted)
{
	struct rt_ev_post facts = { .qp = RT_HANDLE(queue_of(post)), .accepted = accepted.posted };
	const struct rt_tracked_qp *qp = post->qp;

	if (kind_of(post) == RT_QUEUE_SEND) {
		facts.outstanding =
			accepted.posted -
			rt_ring_first_unretired(post->ring, RT_READ(qp->send_completed));
		facts.unsignaled =
			accepted.posted - rt_ring_first_unretired(post->ring, accepted.signaled);
	} else if (qp) {
		facts.outstanding = accepted.posted - RT_READ(qp->recv_completed) - qp->recv_failed;
	}
	return facts;
}

void rt_after_refusal(const struct rt_post *post, int result, struct rt_ring_mark accepted)
{
	struct rt_event event = { .type = post->call,
				  .ret = result,
				  .error = rt_status(result).error,
				  .site = rt_site_of(&post->origin) };
	struct rt_ring *ring = post->ring;
	uint64_t refusals = RT_READ(ring->refused) + 1;
	/* When only the doorbell failed, any request of the chain can be the reason. */
	uint64_t first =
		RT_READ(ring->posted) > accepted.posted ? accepted.posted : post->mark.posted;
	bool has_refused = first == accepted.posted;
	struct rt_posted refused, request;

	RT_WRITE(ring->refused, refusals);
	visit_accepted(post, accepted.posted);
	has_refused &= rt_ring_read(ring, first, &refused);
	rt_ring_roll_back(ring, accepted);

	/* Spinning on a full queue is normal flow control. */
	if ((refusals > REFUSALS_RECORDED && refusals & (refusals - 1) && event.error == ENOMEM) ||
	    !rt_lock())
		return;
	snapshot(post, RT_SNAPSHOT_ERROR);
	if (has_refused)
		rt_list_request(queue_of(post), kind_of(post), &refused);
	for (uint64_t i = first; i < first + CHAIN_LISTED && rt_ring_read(ring, i, &request); i++)
		rt_list_request(queue_of(post), kind_of(post), &request);
	event.begin_seq = rt_last_seq;
	event.post = describe(post, accepted);
	rt_record(&event);
	rt_unlock();

	/* The next success is worth a snapshot: it shows that this did no harm. */
	ring->refusal_recorded = true;
	RT_WRITE(ring->quiet_opcodes, 0);
}
