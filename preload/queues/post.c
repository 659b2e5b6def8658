/*
 * The hooks for posting. Requests are recorded first, so that a completion never beats its record.
 * Each hook has a short path for the usual post: one request with one SGE, like earlier ones, on a
 * queue that only this thread uses. Anything else takes the long path, which can do it all.
 */
#include "preload/queues/queues.h"
#include "tracepoints/launcher.h"

/* A provider stops at a full queue, so it survives a chain that loops. This must too. */
#define LONGEST_CHAIN (1U << 21)

RT_INLINE bool is_simple_send(const struct rt_ring *ring, const struct ibv_send_wr *wr)
{
	return RT_LIKELY(wr->num_sge == 1) &&
	       RT_LIKELY(RT_READ(ring->simple_opcodes) >> (wr->opcode & 31) & 1) &&
	       RT_LIKELY(wr->sg_list);
}

RT_INLINE void set_target(struct rt_slot *slot, const struct ibv_send_wr *wr)
{
	RT_WRITE(slot->wr_id, wr->wr_id);
	RT_WRITE(slot->remote_addr, wr->wr.rdma.remote_addr);
	RT_WRITE(slot->rkey, wr->wr.rdma.rkey);
}

RT_INLINE void record_simple_send(struct rt_tracked_qp *qp, struct rt_slot *slot,
				  const struct ibv_send_wr *wr)
{
	rt_ring_set_send(&qp->send, slot, wr->opcode, wr->send_flags);
	rt_count_sent_bytes(qp, rt_slot_set_sge(slot, wr->sg_list));
	set_target(slot, wr);
	rt_ring_commit(&qp->send);
}

/* Returns the opcode's bit. */
static uint32_t record_send(struct rt_tracked_qp *qp, const struct ibv_send_wr *wr,
			    const struct rt_origin *origin, uint64_t first)
{
	struct rt_ring *ring = &qp->send;
	struct rt_slot *slot = rt_ring_take(ring, first);
	uint32_t opcode = rt_opcode_bit(wr->opcode);
	uint64_t length = rt_ring_set_sges(ring, slot, wr->sg_list,
					   opcode & RT_NO_DATA_OPCODES ? 0 : wr->num_sge);

	RT_WRITE(slot->wr_id, wr->wr_id);
	rt_slot_set_origin(slot, origin);
	rt_ring_set_send(ring, slot, wr->opcode, wr->send_flags);
	rt_count_sent_bytes(qp, length);
	if (RT_UNLIKELY(qp->datagram)) {
		RT_WRITE(slot->remote_addr, wr->wr.ud.remote_qpn);
		RT_WRITE(slot->rkey, wr->wr.ud.remote_qkey);
		rt_see_datagram(qp, wr->wr.ud.ah, slot, length);
	} else {
		RT_WRITE(slot->remote_addr, wr->wr.rdma.remote_addr);
		RT_WRITE(slot->rkey,
			 opcode & RT_ATOMIC_OPCODES ? wr->wr.atomic.rkey : wr->wr.rdma.rkey);
	}
	rt_ring_commit(ring);
	return opcode;
}

/*
 * Records up to `room` simple requests, as far as the ring's end, and returns the first that is
 * left. It works on a copy of the ring's counters, which can stay in registers.
 */
RT_LONG_PATH const struct ibv_send_wr *record_simple_sends(struct rt_ring *ring,
							   const struct ibv_send_wr *wr,
							   const struct rt_origin *origin,
							   uint32_t room)
{
	uint32_t head = ring->head, to_end = ring->capacity - head;
	struct rt_slot *slot = ring->slots + head, *end = slot + (room < to_end ? room : to_end);
	uint32_t simple = ring->simple_opcodes, forced = ring->forced_flags,
		 largest = ring->largest;
	struct rt_ring_mark now = rt_ring_mark(ring);

	for (; wr && slot < end; wr = wr->next, slot++) {
		const struct ibv_sge *sge = wr->sg_list;
		uint32_t opcode = wr->opcode, flags = wr->send_flags | forced;

		if (RT_UNLIKELY(wr->num_sge != 1 || !(simple >> (opcode & 31) & 1) || !sge ||
				sge->length > largest))
			break;
		now.bytes += rt_slot_set_sge(slot, sge);
		rt_slot_set_send(slot, opcode, flags, now.signaled);
		set_target(slot, wr);
		rt_slot_set_origin(slot, origin);
		if (flags & IBV_SEND_SIGNALED)
			RT_WRITE(ring->signaled, ++now.signaled);
		RT_RELEASE(ring->posted, ++now.posted);
	}
	rt_ring_set_head(ring, slot - ring->slots);
	RT_WRITE(ring->bytes, now.bytes);
	return wr;
}

/* Returns the opcodes that may not be quiet. */
RT_INLINE uint32_t record_sends(struct rt_tracked_qp *qp, const struct ibv_send_wr *wr,
				const struct rt_origin *origin)
{
	struct rt_ring *ring = &qp->send;
	uint64_t first = ring->posted, taken;
	uint32_t opcodes = 0;

	while (wr && (taken = ring->posted - first) < LONGEST_CHAIN) {
		if (taken < ring->room)
			wr = record_simple_sends(ring, wr, origin, ring->room - taken);
		if (wr) {
			opcodes |= record_send(qp, wr, origin, first);
			wr = wr->next;
		}
	}
	return opcodes;
}

/* Records a chain up to `stop`. */
RT_INLINE void record_receives(struct rt_ring *ring, const struct ibv_recv_wr *wr,
			       const struct ibv_recv_wr *stop, const struct rt_origin *origin,
			       uint64_t first)
{
	for (uint32_t left = LONGEST_CHAIN; wr && wr != stop && left; wr = wr->next, left--) {
		struct rt_slot *slot = rt_ring_take(ring, first);
		uint32_t length = (uint32_t)rt_ring_set_sges(ring, slot, wr->sg_list, wr->num_sge);

		RT_WRITE(slot->wr_id, wr->wr_id);
		rt_slot_set_origin(slot, origin);
		if (RT_UNLIKELY(length < RT_READ(ring->smallest)))
			RT_WRITE(ring->smallest, length);
		if (RT_UNLIKELY(length > RT_READ(ring->largest)))
			RT_WRITE(ring->largest, length);
		rt_ring_commit(ring);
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
	for (uint32_t left = LONGEST_CHAIN; wr && wr != refused && left; wr = wr->next, left--)
		record_send(post.qp, wr, &post.origin, post.mark.posted);
	accepted = rt_ring_mark(post.ring);
	if (refused)
		record_send(post.qp, refused, &post.origin, post.mark.posted);
	rt_after_refusal(&post, result, accepted);
}

static RT_COLD void receives_refused(struct rt_post post, const struct ibv_recv_wr *wr,
				     struct ibv_recv_wr **bad, int result)
{
	const struct ibv_recv_wr *refused = REFUSED_IN(wr, bad);
	struct rt_ring_mark accepted;

	rt_ring_roll_back(post.ring, post.mark);
	record_receives(post.ring, wr, refused, &post.origin, post.mark.posted);
	accepted = rt_ring_mark(post.ring);
	if (refused)
		record_receives(post.ring, refused, refused->next, &post.origin, post.mark.posted);
	rt_after_refusal(&post, result, accepted);
}

/* A short path keeps no mark: the one slot that it wrote says how things were before. */
static RT_COLD int last_refused(struct rt_post post, bool queued, int result)
{
	const struct rt_slot *slot = rt_ring_slot(post.ring, post.ring->posted - 1);
	struct rt_ring_mark now = rt_ring_mark(post.ring);

	post.origin = rt_slot_origin(slot);
	post.mark.posted = now.posted - 1;
	if (post.call == RT_EV_ibv_post_send) {
		post.mark.signaled = now.signaled - !!(slot->flags & IBV_SEND_SIGNALED);
		post.mark.bytes = now.bytes - slot->length;
	}
	rt_after_refusal(&post, result, queued ? now : post.mark);
	rt_guard_leave(&post.ring->guard, RT_HOLD_OWNED);
	return result;
}

static RT_COLD int send_refused(struct rt_tracked_qp *qp, struct ibv_send_wr **bad, int result)
{
	return last_refused(
		(struct rt_post){ .call = RT_EV_ibv_post_send, .qp = qp, .ring = &qp->send },
		bad && !*bad, result);
}

static RT_COLD int receive_refused(struct rt_tracked_qp *qp, struct ibv_recv_wr **bad, int result)
{
	return last_refused(
		(struct rt_post){ .call = RT_EV_ibv_post_recv, .qp = qp, .ring = &qp->recv },
		bad && !*bad, result);
}

static RT_COLD int srq_refused(struct rt_tracked_srq *srq, struct ibv_recv_wr **bad, int result)
{
	return last_refused(
		(struct rt_post){ .call = RT_EV_ibv_post_srq_recv, .srq = srq, .ring = &srq->recv },
		bad && !*bad, result);
}

RT_INLINE int finish_simple_post(struct rt_tracked_qp *qp, struct rt_tracked_srq *srq,
				 struct rt_ring *ring)
{
	if (RT_UNLIKELY(ring->traced))
		rt_trace_last_request(qp, srq, ring);
	rt_guard_leave(&ring->guard, RT_HOLD_OWNED);
	return 0;
}

RT_LONG_PATH int post_sends(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
			    RT_CALLER_PARAMETERS)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_origin origin;
	struct rt_ring_mark mark;
	enum rt_hold hold;
	uint32_t opcodes;
	int64_t began = 0;
	int result;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_qp(qp)))
		return rt_context_of(qp->context)->ops.post_send(qp, wr, bad);
	rt_find_origin(&origin, RT_PASSED_CALLER());
	hold = rt_guard_enter(&tracked->send.guard);
	mark = rt_ring_mark(&tracked->send);
	opcodes = record_sends(tracked, wr, &origin);
	if (RT_UNLIKELY(opcodes & ~tracked->send.opcodes))
		began = rt_now();
	result = tracked->post_send(qp, wr, bad);
	if (RT_LIKELY(!result))
		rt_watch_send_depth(tracked);
	if (RT_UNLIKELY(result || tracked->send.traced ||
			opcodes & ~RT_READ(tracked->send.quiet_opcodes))) {
		struct rt_post post = {
			RT_EV_ibv_post_send, tracked, NULL, &tracked->send, mark, origin, began
		};

		if (result)
			sends_refused(post, wr, bad, result);
		else
			rt_after_post(&post);
	}
	rt_guard_leave(&tracked->send.guard, hold);
	return result;
}

int rt_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct rt_tracked_qp *tracked = rt_try_qp(qp);
	struct rt_slot *slot;
	int result;

	if (RT_UNLIKELY(!tracked) || RT_UNLIKELY(!wr) || RT_UNLIKELY(wr->next) ||
	    !is_simple_send(&tracked->send, wr) || !(slot = rt_ring_try_take(&tracked->send)))
		return post_sends(qp, wr, bad, RT_PASS_CALLER());
	rt_slot_set_caller(slot, RT_CALLER());
	record_simple_send(tracked, slot, wr);
	result = tracked->post_send(qp, wr, bad);
	if (RT_UNLIKELY(result))
		return send_refused(tracked, bad, result);
	rt_watch_send_depth(tracked);
	return finish_simple_post(tracked, NULL, &tracked->send);
}

RT_INLINE void after_receives(struct rt_post post, const struct ibv_recv_wr *wr,
			      struct ibv_recv_wr **bad, int result)
{
	struct rt_ring *ring = post.ring;

	/* One thread often fills a receive queue and another refills it. That one should own it. */
	if (RT_UNLIKELY(ring->guard.unclaimable) &&
	    (ring->posted > ring->full_capacity || (ring->completed && RT_READ(*ring->completed))))
		ring->guard.unclaimable = false;
	if (RT_UNLIKELY(result))
		receives_refused(post, wr, bad, result);
	else if (RT_UNLIKELY(!RT_READ(ring->quiet_opcodes)))
		rt_after_post(&(struct rt_post){ post.call, post.qp, post.srq, post.ring, post.mark,
						 post.origin, 0 });
}

/* Returns true, with the guard held, if the short path could record it. */
RT_INLINE bool record_simple_receive(struct rt_ring *ring, const struct ibv_recv_wr *wr,
				     struct rt_caller caller)
{
	const struct ibv_sge *sge;
	struct rt_slot *slot;

	if (RT_UNLIKELY(!wr) || RT_UNLIKELY(wr->next) || RT_UNLIKELY(wr->num_sge != 1))
		return false;
	sge = wr->sg_list;
	if (RT_UNLIKELY(!sge) || RT_UNLIKELY(!RT_READ(ring->simple_opcodes)) ||
	    RT_UNLIKELY(sge->length < RT_READ(ring->smallest)) ||
	    RT_UNLIKELY(sge->length > RT_READ(ring->largest)) || !(slot = rt_ring_try_take(ring)))
		return false;
	rt_slot_set_sge(slot, sge);
	RT_WRITE(slot->wr_id, wr->wr_id);
	rt_slot_set_caller(slot, caller);
	rt_ring_commit(ring);
	return true;
}

RT_LONG_PATH int post_receives(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			       RT_CALLER_PARAMETERS)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_origin origin;
	struct rt_ring_mark mark = { 0 };
	enum rt_hold hold;
	int result;

	if (RT_UNLIKELY(!tracked) && !(tracked = rt_adopt_qp(qp)))
		return rt_context_of(qp->context)->ops.post_recv(qp, wr, bad);
	rt_find_origin(&origin, RT_PASSED_CALLER());
	hold = rt_guard_enter(&tracked->recv.guard);
	mark.posted = RT_READ(tracked->recv.posted);
	record_receives(&tracked->recv, wr, NULL, &origin, mark.posted);
	result = tracked->post_recv(qp, wr, bad);
	if (RT_LIKELY(!result))
		rt_watch_recv_depth(tracked);
	after_receives((struct rt_post){ RT_EV_ibv_post_recv, tracked, NULL, &tracked->recv, mark,
					 origin, 0 },
		       wr, bad, result);
	rt_guard_leave(&tracked->recv.guard, hold);
	return result;
}

int rt_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct rt_tracked_qp *tracked = rt_try_qp(qp);
	int result;

	if (RT_UNLIKELY(!tracked) || !record_simple_receive(&tracked->recv, wr, RT_CALLER()))
		return post_receives(qp, wr, bad, RT_PASS_CALLER());
	result = tracked->post_recv(qp, wr, bad);
	if (RT_UNLIKELY(result))
		return receive_refused(tracked, bad, result);
	rt_watch_recv_depth(tracked);
	return finish_simple_post(tracked, NULL, &tracked->recv);
}

RT_LONG_PATH int post_to_srq(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			     RT_CALLER_PARAMETERS)
{
	struct rt_tracked_srq *tracked = rt_table_find(&rt_srqs, srq, 0);
	struct rt_origin origin;
	struct rt_ring_mark mark = { 0 };
	enum rt_hold hold;
	int result;

	if (RT_UNLIKELY(!tracked))
		return rt_context_of(srq->context)->ops.post_srq_recv(srq, wr, bad);
	rt_find_origin(&origin, RT_PASSED_CALLER());
	hold = rt_guard_enter(&tracked->recv.guard);
	mark.posted = RT_READ(tracked->recv.posted);
	record_receives(&tracked->recv, wr, NULL, &origin, mark.posted);
	result = tracked->post_srq_recv(srq, wr, bad);
	after_receives((struct rt_post){ RT_EV_ibv_post_srq_recv, NULL, tracked, &tracked->recv,
					 mark, origin, 0 },
		       wr, bad, result);
	rt_guard_leave(&tracked->recv.guard, hold);
	return result;
}

int rt_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct rt_tracked_srq *tracked = rt_table_try_key(&rt_srqs, srq);
	int result;

	if (RT_UNLIKELY(!tracked) || !record_simple_receive(&tracked->recv, wr, RT_CALLER()))
		return post_to_srq(srq, wr, bad, RT_PASS_CALLER());
	result = tracked->post_srq_recv(srq, wr, bad);
	if (RT_UNLIKELY(result))
		return srq_refused(tracked, bad, result);
	return finish_simple_post(NULL, tracked, &tracked->recv);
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
	record_send(post.qp, &wr, &post.origin, post.mark.posted);
	result = real(qp, mw, bind);
	if (result) {
		rt_after_refusal(&post, result, post.mark);
	} else {
		rt_watch_send_depth(post.qp);
		rt_after_post(&post);
	}
	rt_guard_leave(&post.ring->guard, hold);
	return result;
}
