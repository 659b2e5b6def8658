/* What follows a post only now and then: a first use, a refusal, or the `full` level. */
#include "preload/queues/queues.h"

#define REFUSALS_RECORDED 4 /* after these, only each power of two */
#define CHAIN_LISTED 16

static void snapshot(const struct rt_post *post, enum rt_snapshot_reason reason)
{
	if (!post->qp)
		rt_snapshot_srq(post->srq, reason);
	else
		rt_snapshot_qp(post->qp, reason);
}

/* Returns the opcodes of the requests that the post queued. Receives count as opcode 0. */
static uint32_t visit_accepted(const struct rt_post *post, uint64_t end)
{
	const struct rt_ring *ring = post->ring;
	uint64_t first = rt_ring_oldest(ring);
	const struct rt_slot *slot;
	uint32_t opcodes = 0;

	if (first < post->mark.posted)
		first = post->mark.posted;
	if (first >= end)
		return 0;
	if (rt_config.level == RT_LEVEL_FULL)
		rt_trace_requests(post, first, end);
	if (rt_queue_kind(post) != RT_QUEUE_SEND)
		return 1;
	for (slot = rt_ring_slot(ring, first); first < end;
	     first++, slot = rt_ring_after(ring, slot))
		opcodes |= rt_opcode_bit(slot->opcode);
	return opcodes;
}

static void set_quiet(const struct rt_post *post, uint32_t opcodes)
{
	bool datagrams = rt_queue_kind(post) == RT_QUEUE_SEND && post->qp->datagram;

	post->ring->traced = rt_config.level == RT_LEVEL_FULL;
	RT_WRITE(post->ring->quiet_opcodes, post->ring->traced ? 0 : opcodes);
	RT_WRITE(post->ring->simple_opcodes,
		 datagrams ? 0 : opcodes & ~(RT_NO_DATA_OPCODES | RT_ATOMIC_OPCODES));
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
		request.not_before = post->began;
		rt_list_request(rt_queue_of(post), RT_QUEUE_SEND, &request);
	}
}

void rt_after_post(const struct rt_post *post)
{
	struct rt_ring *ring = post->ring;
	uint32_t opcodes = visit_accepted(post, RT_READ(ring->posted));
	uint32_t first_uses = opcodes & ~RT_READ(ring->opcodes);
	bool resumed = ring->refusal_recorded;

	RT_WRITE(ring->opcodes, RT_READ(ring->opcodes) | opcodes);
	set_quiet(post, RT_READ(ring->opcodes));
	ring->refusal_recorded = false;
	if ((!first_uses && !resumed) || !rt_lock())
		return;
	if (rt_queue_kind(post) == RT_QUEUE_SEND)
		list_first_uses(post, first_uses);
	snapshot(post, first_uses ? RT_SNAPSHOT_FIRST_POST : RT_SNAPSHOT_RESUMED);
	rt_unlock();
}

/* The send counts go as far back as the ring reaches. */
static struct rt_ev_post describe(const struct rt_post *post, struct rt_ring_mark accepted)
{
	struct rt_ev_post facts = { .qp = RT_HANDLE(rt_queue_of(post)),
				    .accepted = accepted.posted };
	const struct rt_tracked_qp *qp = post->qp;

	if (rt_queue_kind(post) == RT_QUEUE_SEND) {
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
	if (post->qp && accepted.posted > post->mark.posted)
		rt_measure_depth(post->qp, ring);

	/* Spinning on a full queue is normal flow control. */
	if ((refusals > REFUSALS_RECORDED && refusals & (refusals - 1) && event.error == ENOMEM) ||
	    !rt_lock())
		return;
	snapshot(post, RT_SNAPSHOT_ERROR);
	if (has_refused)
		rt_list_request(rt_queue_of(post), rt_queue_kind(post), &refused);
	for (uint64_t i = first; i < first + CHAIN_LISTED && rt_ring_read(ring, i, &request); i++)
		rt_list_request(rt_queue_of(post), rt_queue_kind(post), &request);
	event.begin_seq = rt_last_seq;
	event.post = describe(post, accepted);
	rt_record(&event);
	rt_unlock();

	/* The next success is worth a snapshot: it shows that this did no harm. */
	ring->refusal_recorded = true;
	set_quiet(post, 0);
}
