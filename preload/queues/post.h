/*
 * The one path of every post, whichever verb made it:
 *
 *   rt_begin_post, a slot for each request, rt_before_provider, the provider, rt_after_provider
 *
 * Requests are recorded first, so that a completion never beats its record.
 */
#pragma once

#include "preload/queues/tracked.h"
#include "preload/runtime/lttng.h"
#include "preload/queues/first_posts.h"

struct rt_post {
	struct rt_ring *ring;
	struct rt_tracked_qp *qp; /* NULL for an SRQ */
	uint64_t first;		  /* the index of its first request */
	enum rt_event_type call;
	uint32_t opcodes;
	int64_t began; /* known only if it is the first use of an opcode, or is timed */
	struct rt_origin origin;
};

/* notable_post.c */
void rt_prepare_outside_guard(enum rt_event_type call, struct rt_caller caller);
/* Returns the errno of an injected fault, and then the provider is not called; or 0. */
int rt_prepare_notable_post(struct rt_post *post);
/* These leave the guard, and return the provider's result. */
int rt_finish_notable_post(const struct rt_post *post, struct rt_caller caller);
/* The provider queued only the first `accepted` requests. The others are taken back. */
int rt_finish_refused_post(const struct rt_post *post, int result, uint64_t accepted,
			   struct rt_caller caller);

/* Where a request goes, on a UD, SRD or DC QP. */
struct rt_datagram_address {
	const struct ibv_ah *ah;
	uint32_t remote_qpn, remote_qkey;
};

/* datagrams.c. With the guard held, once the slot has its length. */
void rt_see_datagram(struct rt_tracked_qp *qp, struct rt_slot *slot, struct rt_datagram_address to);

RT_INLINE uint32_t rt_opcode_bit(unsigned int opcode)
{
	return 1U << (opcode & 31);
}

RT_INLINE void rt_begin_post(struct rt_ring *ring, enum rt_event_type call, struct rt_caller caller)
{
	if (RT_UNLIKELY(ring->prepares))
		rt_prepare_outside_guard(call, caller);
	rt_guard_enter(&ring->guard);
}

RT_INLINE struct rt_slot *rt_begin_request(struct rt_post *post, uint64_t wr_id,
					   unsigned int opcode, unsigned int flags)
{
	post->opcodes |= rt_opcode_bit(opcode);
	return rt_ring_take(post->ring, post->first, wr_id, opcode, flags, &post->origin);
}

RT_INLINE int rt_before_provider(struct rt_post *post)
{
	return RT_UNLIKELY(post->opcodes & ~RT_READ(post->ring->quiet_opcodes))
		       ? rt_prepare_notable_post(post)
		       : 0;
}

/* `accepted` is used only if the provider failed. */
RT_INLINE int rt_after_provider(const struct rt_post *post, int result, uint64_t accepted,
				struct rt_caller caller)
{
	struct rt_ring *ring = post->ring;

	if (RT_UNLIKELY(result))
		return rt_finish_refused_post(post, result, accepted, caller);
	rt_ring_measure_depth(ring, post->first);
	if (RT_UNLIKELY(post->opcodes & ~RT_READ(ring->quiet_opcodes) ||
			!rt_is_usual_site(rt_signature(&post->origin, post->opcodes))))
		return rt_finish_notable_post(post, caller);
	rt_guard_leave(&ring->guard);
	return 0;
}
