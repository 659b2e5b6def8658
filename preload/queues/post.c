/* The hooks for the verbs that post a chain of work requests. */
#include "preload/queues/post.h"

#include "preload/queues/hooks.h"
#include "preload/queues/tracking.h"

/* These may leave sg_list unset. */
#define NO_DATA_OPCODES (1U << IBV_WR_LOCAL_INV | 1U << IBV_WR_BIND_MW)

RT_INLINE void begin(struct rt_post *post, enum rt_event_type call, struct rt_tracked_qp *qp,
		     struct rt_ring *ring, struct rt_caller caller)
{
	rt_begin_post(ring, call, caller);
	*post = (struct rt_post){ .ring = ring, .qp = qp, .first = ring->posted, .call = call };
	rt_find_origin(&post->origin, caller);
}

RT_INLINE void record_send(struct rt_post *post, const struct ibv_send_wr *wr)
{
	struct rt_slot *slot = rt_begin_request(post, wr->wr_id, wr->opcode, wr->send_flags);
	uint32_t opcode = rt_opcode_bit(wr->opcode);

	rt_ring_set_sges(post->ring, slot, wr->sg_list, opcode & NO_DATA_OPCODES ? 0 : wr->num_sge);
	rt_slot_set_target(slot, wr->wr.rdma.remote_addr,
			   opcode & RT_ATOMIC_OPCODES ? wr->wr.atomic.rkey : wr->wr.rdma.rkey);
	if (RT_UNLIKELY(post->qp->destinations) && post->qp->transport != RT_TRANSPORT_DCI)
		rt_see_datagram(post->qp, slot,
				(struct rt_datagram_address){ wr->wr.ud.ah, wr->wr.ud.remote_qpn,
							      wr->wr.ud.remote_qkey });
	rt_ring_commit(post->ring, slot);
}

RT_INLINE void record_receive(struct rt_post *post, const struct ibv_recv_wr *wr)
{
	struct rt_slot *slot = rt_begin_request(post, wr->wr_id, RT_WR_RECV, 0);
	struct rt_ring *ring = post->ring;

	rt_ring_set_sges(ring, slot, wr->sg_list, wr->num_sge);
	if (RT_UNLIKELY(slot->length < ring->smallest))
		RT_WRITE(ring->smallest, slot->length);
	if (RT_UNLIKELY(slot->length > ring->largest))
		RT_WRITE(ring->largest, slot->length);
	rt_ring_commit(ring, slot);
}

/*
 * How many requests come before bad_wr. A NULL there means that the whole chain was queued, and
 * then the doorbell failed. A provider can also leave it unset, so any other value counts only if
 * it is in the chain.
 */
#define ACCEPTED(post, wr, bad)                                              \
	({                                                                   \
		uint64_t at = 0, all = (post)->ring->posted - (post)->first; \
		__auto_type each = (wr);                                     \
		for (; (bad) && at < all && each != *(bad); at++)            \
			each = each->next;                                   \
		(bad) && each == *(bad) ? at : 0;                            \
	})

/* The whole of a post, for a chain of either type. `forward` is the provider's call. */
#define POST_CHAIN(post, record, wr, bad, forward)                                                 \
	({                                                                                         \
		uint32_t left = (post)->ring->depth + RT_CHAIN_PAST_DEPTH;                         \
		int result;                                                                        \
		for (__auto_type each = (wr); each && left; each = each->next, left--)             \
			record(post, each);                                                        \
		result = rt_before_provider(post);                                                 \
		if (RT_LIKELY(!result))                                                            \
			result = (forward);                                                        \
		else if (bad)                                                                      \
			*(bad) = (wr);                                                             \
		rt_after_provider(post, result, RT_UNLIKELY(result) ? ACCEPTED(post, wr, bad) : 0, \
				  RT_CALLER());                                                    \
	})

int rt_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_post post;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_qp(qp)))
		return rt_context_of(qp->context)->ops.post_send(qp, wr, bad);
	begin(&post, RT_EV_ibv_post_send, tracked, &tracked->send, RT_CALLER());
	return POST_CHAIN(&post, record_send, wr, bad, tracked->post_send(qp, wr, bad));
}

int rt_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_post post;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_qp(qp)))
		return rt_context_of(qp->context)->ops.post_recv(qp, wr, bad);
	begin(&post, RT_EV_ibv_post_recv, tracked, &tracked->recv, RT_CALLER());
	return POST_CHAIN(&post, record_receive, wr, bad, tracked->post_recv(qp, wr, bad));
}

int rt_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct rt_tracked_srq *tracked = rt_table_find(&rt_srqs, srq, 0);
	struct rt_post post;

	if (RT_UNLIKELY(!tracked))
		return rt_context_of(srq->context)->ops.post_srq_recv(srq, wr, bad);
	begin(&post, RT_EV_ibv_post_srq_recv, NULL, &tracked->recv, RT_CALLER());
	return POST_CHAIN(&post, record_receive, wr, bad, tracked->post_srq_recv(srq, wr, bad));
}

/* Providers post a type 1 window's bind themselves, past the post_send hook. */
int rt_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	__typeof__(rt_bind_mw) *real = rt_context_of(qp->context)->ops.bind_mw;
	struct rt_tracked_qp *tracked = rt_adopt_qp(qp);
	struct rt_post post;

	if (!tracked)
		return real(qp, mw, bind);
	begin(&post, RT_EV_ibv_bind_mw, tracked, &tracked->send, RT_CALLER());
	record_send(&post, &(struct ibv_send_wr){ .wr_id = bind->wr_id,
						  .opcode = IBV_WR_BIND_MW,
						  .send_flags = bind->send_flags });
	return rt_after_provider(&post, rt_before_provider(&post) ?: real(qp, mw, bind), 0,
				 RT_CALLER());
}
