/* The hooks for posting. Requests are recorded first, so that a completion never beats its record.
 */
#include "preload/queues/queues.h"

/* A provider stops at a full queue, so it survives a chain that loops. This must too. */
#define LONGEST_CHAIN (1U << 21)

RT_INLINE uint32_t record_send(struct rt_tracked_qp *qp, const struct ibv_send_wr *wr,
			       const struct rt_origin *origin)
{
	const uint32_t no_data = 1U << IBV_WR_LOCAL_INV | 1U << IBV_WR_BIND_MW;
	const uint32_t atomics =
		1U << IBV_WR_ATOMIC_CMP_AND_SWP | 1U << IBV_WR_ATOMIC_FETCH_AND_ADD;
	struct rt_ring *ring = &qp->send;
	struct rt_slot *slot = rt_ring_begin(ring, wr->wr_id, origin);
	uint32_t opcode =
		rt_ring_set_send(ring, slot, wr->opcode, wr->send_flags | qp->forced_flags);

	/* Requests that carry no data may leave sg_list unset. */
	uint64_t length =
		rt_ring_set_sges(ring, slot, wr->sg_list, opcode & no_data ? 0 : wr->num_sge);

	RT_ADD(ring->bytes, length);
	if (RT_UNLIKELY(qp->datagram)) {
		RT_WRITE(slot->remote_addr, wr->wr.ud.remote_qpn);
		RT_WRITE(slot->rkey, wr->wr.ud.remote_qkey);
		rt_see_datagram(qp, wr->wr.ud.ah, slot, length);
	} else {
		RT_WRITE(slot->remote_addr, wr->wr.rdma.remote_addr);
		RT_WRITE(slot->rkey, opcode & atomics ? wr->wr.atomic.rkey : wr->wr.rdma.rkey);
	}
	rt_ring_commit(ring, slot);
	return opcode;
}

/* These record a chain up to `stop`. */
RT_INLINE uint32_t record_sends(struct rt_tracked_qp *qp, const struct ibv_send_wr *wr,
				const struct ibv_send_wr *stop, const struct rt_origin *origin)
{
	uint32_t opcodes = 0;

	for (uint32_t left = LONGEST_CHAIN; wr && wr != stop && left; wr = wr->next, left--)
		opcodes |= record_send(qp, wr, origin);
	return opcodes;
}

RT_INLINE void record_receives(struct rt_ring *ring, const struct ibv_recv_wr *wr,
			       const struct ibv_recv_wr *stop, const struct rt_origin *origin)
{
	for (uint32_t left = LONGEST_CHAIN; wr && wr != stop && left; wr = wr->next, left--) {
		struct rt_slot *slot = rt_ring_begin(ring, wr->wr_id, origin);
		uint32_t length = (uint32_t)rt_ring_set_sges(ring, slot, wr->sg_list, wr->num_sge);

		if (RT_UNLIKELY(length < RT_READ(ring->smallest)))
			RT_WRITE(ring->smallest, length);
		if (RT_UNLIKELY(length > RT_READ(ring->largest)))
			RT_WRITE(ring->largest, length);
		rt_ring_commit(ring, slot);
	}
}

/*
 * A NULL in bad_wr means that the chain was all queued, and then the doorbell failed. A provider
 * can also leave it unset, so any other value counts only if it is in the chain.
 */
#define REFUSED_IN(first, bad)                                      \
	({                                                          \
		__typeof__(first) found = (first);                  \
		uint32_t left = LONGEST_CHAIN;                      \
		while ((bad) && found && found != *(bad) && left--) \
			found = found->next;                        \
		(bad) && found == *(bad) ? found : (first);         \
	})

/* After a failure the chain is recorded again, as far as bad_wr. */
static RT_COLD void sends_refused(struct rt_post post, const struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad, int result)
{
	const struct ibv_send_wr *refused = REFUSED_IN(wr, bad);
	struct rt_ring_mark accepted;

	rt_ring_roll_back(post.ring, post.mark);
	record_sends(post.qp, wr, refused, &post.origin);
	accepted = rt_ring_mark(post.ring);
	if (refused)
		record_send(post.qp, refused, &post.origin);
	rt_after_refusal(&post, result, accepted);
}

static RT_COLD void receives_refused(struct rt_post post, const struct ibv_recv_wr *wr,
				     struct ibv_recv_wr **bad, int result)
{
	const struct ibv_recv_wr *refused = REFUSED_IN(wr, bad);
	struct rt_ring_mark accepted;

	rt_ring_roll_back(post.ring, post.mark);
	record_receives(post.ring, wr, refused, &post.origin);
	accepted = rt_ring_mark(post.ring);
	if (refused)
		record_receives(post.ring, refused, refused->next, &post.origin);
	rt_after_refusal(&post, result, accepted);
}

int rt_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_origin origin = RT_ORIGIN();
	struct rt_ring_mark mark;
	enum rt_hold hold;
	uint32_t opcodes;
	int result;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_qp(qp)))
		return rt_context_of(qp->context)->ops.post_send(qp, wr, bad);
	hold = rt_guard_enter(&tracked->send.guard);
	mark = rt_ring_mark(&tracked->send);
	opcodes = record_sends(tracked, wr, NULL, &origin);
	result = tracked->post_send(qp, wr, bad);
	if (RT_UNLIKELY(result || opcodes & ~RT_READ(tracked->send.quiet_opcodes))) {
		struct rt_post post = { RT_EV_ibv_post_send, tracked, NULL,
					&tracked->send,	     mark,    origin };

		if (result)
			sends_refused(post, wr, bad, result);
		else
			rt_after_post(&post);
	}
	rt_guard_leave(&tracked->send.guard, hold);
	return result;
}

RT_INLINE void after_receives(struct rt_post post, const struct ibv_recv_wr *wr,
			      struct ibv_recv_wr **bad, int result)
{
	if (RT_UNLIKELY(result))
		receives_refused(post, wr, bad, result);
	else if (RT_UNLIKELY(!RT_READ(post.ring->quiet_opcodes)))
		rt_after_post(&(struct rt_post){ post.call, post.qp, post.srq, post.ring, post.mark,
						 post.origin });
}

int rt_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_origin origin = RT_ORIGIN();
	struct rt_ring_mark mark = { 0 };
	enum rt_hold hold;
	int result;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_qp(qp)))
		return rt_context_of(qp->context)->ops.post_recv(qp, wr, bad);
	hold = rt_guard_enter(&tracked->recv.guard);
	mark.posted = RT_READ(tracked->recv.posted);
	record_receives(&tracked->recv, wr, NULL, &origin);
	result = tracked->post_recv(qp, wr, bad);
	after_receives((struct rt_post){ RT_EV_ibv_post_recv, tracked, NULL, &tracked->recv, mark,
					 origin },
		       wr, bad, result);
	rt_guard_leave(&tracked->recv.guard, hold);
	return result;
}

int rt_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct rt_tracked_srq *tracked = rt_table_find(&rt_srqs, srq, 0);
	struct rt_origin origin = RT_ORIGIN();
	struct rt_ring_mark mark = { 0 };
	enum rt_hold hold;
	int result;

	if (RT_UNLIKELY(!tracked))
		return rt_context_of(srq->context)->ops.post_srq_recv(srq, wr, bad);
	hold = rt_guard_enter(&tracked->recv.guard);
	mark.posted = RT_READ(tracked->recv.posted);
	record_receives(&tracked->recv, wr, NULL, &origin);
	result = tracked->post_srq_recv(srq, wr, bad);
	after_receives((struct rt_post){ RT_EV_ibv_post_srq_recv, NULL, tracked, &tracked->recv,
					 mark, origin },
		       wr, bad, result);
	rt_guard_leave(&tracked->recv.guard, hold);
	return result;
}

/* Providers post a type 1 window's bind themselves, past the post_send hook. */
int rt_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	__typeof__(rt_bind_mw) *real = rt_context_of(qp->context)->ops.bind_mw;
	struct rt_post post = { .call = RT_EV_ibv_bind_mw,
				.qp = rt_adopt_qp(qp),
				.origin = RT_ORIGIN() };
	struct ibv_send_wr wr = { .wr_id = bind->wr_id,
				  .opcode = IBV_WR_BIND_MW,
				  .send_flags = bind->send_flags };
	enum rt_hold hold;
	int result;

	if (!post.qp)
		return real(qp, mw, bind);
	post.ring = &post.qp->send;
	hold = rt_guard_enter(&post.ring->guard);
	post.mark = rt_ring_mark(post.ring);
	record_send(post.qp, &wr, &post.origin);
	result = real(qp, mw, bind);
	if (result)
		rt_after_refusal(&post, result, post.mark);
	else
		rt_after_post(&post);
	rt_guard_leave(&post.ring->guard, hold);
	return result;
}
