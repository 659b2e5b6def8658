/*
 * The queue source for verbs: a copy of the latest requests that were posted to one queue. One
 * thread writes, under the guard; any thread may read, under the tracer's lock. A ring starts small
 * and doubles rather than overwrite an outstanding request, so that a thousand deep and nearly
 * empty queues do not walk through more memory than the caches hold.
 */
#pragma once

#include "preload/queues/guard.h"
#include "preload/queues/source.h"
#include "preload/runtime/site.h"

/* One slot is being written, and one retired request shows where the outstanding ones begin. */
#define RT_RING_RESERVED 2
/* A chain is recorded this far past the queue's depth. One that loops has to end somewhere. */
#define RT_CHAIN_PAST_DEPTH 1024

struct rt_slot {
	uint64_t wr_id, addr, remote_addr, caller;
	int32_t parents[RT_SITE_PARENTS];
	uint32_t length, lkey,
		rkey;	  /* addr and lkey are the first SGE's; the length is the total */
	uint32_t ordinal; /* how many signaled requests came before this one */
	uint8_t opcode, flags;
	uint16_t num_sge;
};

_Static_assert(sizeof(struct rt_slot) == 64, "a slot is one cache line");

/* What a usual post needs comes first. The writer reads its own fields without atomics. */
struct rt_ring {
	struct rt_guard guard;
	struct rt_slot *slots;
	uint64_t posted, signaled, bytes;
	uint64_t completed; /* written by the poller, under the guard of its CQ */
	uint64_t timed;	  /* `completed` once the request that is being timed has completed, or 0 */
	uint64_t retired; /* as the writer last worked it out from `completed` */
	uint32_t mask;	  /* the number of slots, less one */
	uint32_t depth, deepest, largest_retired;
	uint32_t opcodes;	/* a bit for each that has been posted */
	uint32_t quiet_opcodes; /* a post with any other has more to do afterwards */
	uint8_t forced_flags;	/* IBV_SEND_SIGNALED for receives, and with sq_sig_all */
	bool prepares;		/* its posts have work to do before they take the guard */
	bool flushing;
	bool wants_snapshot; /* after the next post that works */
	bool wants_timing;   /* of the next signaled request; the heartbeat sets this */
	uint32_t smallest, largest;

	uint32_t max_sge;
	bool cannot_grow;
	bool addressed;	      /* then each slot has one more entry in `sges`, for its destination */
	struct ibv_sge *sges; /* max_sge for each slot, from the first request that has several */
	uint64_t floor;	      /* no earlier request is held */
	uint64_t refused;
	/* With RDMATRACE_CHECK. */
	struct rt_checked_queue *checked;
	uint32_t *stacks; /* of the latest rt_ring_reach() requests */
	struct rt_source source;
};

/* With `keep_all` it has its full size from the start, and so also holds completed requests. */
bool rt_ring_init(struct rt_ring *ring, uint32_t depth, uint32_t max_sge, bool keep_all);
void rt_ring_reset(struct rt_ring *ring);
void rt_ring_free(struct rt_ring *ring);

/* For readers. The oldest request that has not been overwritten. */
uint64_t rt_ring_oldest(const struct rt_ring *ring);
/* The first request that the ring holds after `completed` signaled ones. */
uint64_t rt_ring_first_unretired(const struct rt_ring *ring, uint64_t completed);

/* The rest is for the writer. In each, `first` is the first request of the current call. */
void rt_ring_make_room(struct rt_ring *ring, uint64_t first);
/* Takes back the requests from this one on. */
void rt_ring_take_back(struct rt_ring *ring, uint64_t index);
void rt_ring_set_several(struct rt_ring *ring, struct rt_slot *slot, const struct ibv_sge *sges,
			 int count);
void rt_ring_set_destination(struct rt_ring *ring, const struct rt_slot *slot,
			     const struct ibv_ah *ah, uint32_t remote_qpn);
struct rt_site rt_slot_site(const struct rt_slot *slot);

RT_INLINE struct rt_slot *rt_ring_slot(const struct rt_ring *ring, uint64_t index)
{
	return &ring->slots[index & ring->mask];
}

/* The slots never hold more requests than this. */
RT_INLINE uint64_t rt_ring_reach(const struct rt_ring *ring)
{
	return 4 * (2ULL * ring->depth + RT_CHAIN_PAST_DEPTH);
}

/* A completion also retires the unsignaled requests before it. */
RT_INLINE void rt_ring_retire(struct rt_ring *ring, uint64_t first)
{
	uint64_t completed = RT_READ(ring->completed), retired = ring->retired;

	/* With completions of requests that it never saw, the ring cannot tell what is retired. */
	if (RT_UNLIKELY(completed > ring->signaled))
		return;
	for (; retired < first; retired++) {
		const struct rt_slot *slot = rt_ring_slot(ring, retired);

		if ((int32_t)(slot->ordinal - (uint32_t)completed) >= 0)
			break;
		if (RT_UNLIKELY(slot->length > ring->largest_retired))
			RT_WRITE(ring->largest_retired, slot->length);
	}
	RT_WRITE(ring->retired, retired);
}

/* After a post that worked. `retired` is brought up to date only if this could be a new maximum. */
RT_INLINE void rt_ring_measure_depth(struct rt_ring *ring, uint64_t first)
{
	uint64_t outstanding;

	if (ring->posted - ring->retired <= ring->deepest)
		return;
	rt_ring_retire(ring, first);
	outstanding = ring->posted - ring->retired;
	if (RT_UNLIKELY(outstanding > ring->deepest) && !RT_READ(ring->flushing) &&
	    RT_READ(ring->completed) <= ring->signaled)
		RT_WRITE(ring->deepest, outstanding < ring->depth ? outstanding : ring->depth);
}

/* Begins a request. Readers do not see it until it is committed. */
RT_INLINE struct rt_slot *rt_ring_take(struct rt_ring *ring, uint64_t first, uint64_t wr_id,
				       unsigned int opcode, unsigned int flags,
				       const struct rt_origin *origin)
{
	struct rt_slot *slot;

	if (RT_UNLIKELY(ring->posted - ring->retired + RT_RING_RESERVED > ring->mask))
		rt_ring_make_room(ring, first);
	slot = rt_ring_slot(ring, ring->posted);
	RT_WRITE(slot->wr_id, wr_id);
	RT_WRITE(slot->opcode, (uint8_t)opcode);
	RT_WRITE(slot->flags, (uint8_t)(flags | ring->forced_flags));
	RT_WRITE(slot->ordinal, (uint32_t)ring->signaled);
	RT_WRITE(slot->caller, origin->caller);
	RT_WRITE(slot->parents[0], origin->parents[0]);
	for (int i = 1; RT_UNLIKELY(origin->parents[0]) && i < RT_SITE_PARENTS; i++)
		RT_WRITE(slot->parents[i], origin->parents[i]);
	return slot;
}

RT_INLINE void rt_slot_set_data(struct rt_slot *slot, uint16_t num_sge, struct ibv_sge first)
{
	RT_WRITE(slot->num_sge, num_sge);
	RT_WRITE(slot->addr, first.addr);
	RT_WRITE(slot->length, first.length);
	RT_WRITE(slot->lkey, first.lkey);
}

RT_INLINE void rt_ring_set_sges(struct rt_ring *ring, struct rt_slot *slot,
				const struct ibv_sge *sges, int count)
{
	if (RT_LIKELY(count == 1 && sges))
		rt_slot_set_data(slot, 1, *sges);
	else
		rt_ring_set_several(ring, slot, sges, count);
}

RT_INLINE void rt_slot_set_target(struct rt_slot *slot, uint64_t remote_addr, uint32_t rkey)
{
	RT_WRITE(slot->remote_addr, remote_addr);
	RT_WRITE(slot->rkey, rkey);
}

RT_INLINE void rt_ring_commit(struct rt_ring *ring, const struct rt_slot *slot)
{
	RT_WRITE(ring->bytes, ring->bytes + slot->length);
	RT_WRITE(ring->signaled, ring->signaled + !!(slot->flags & IBV_SEND_SIGNALED));
	RT_RELEASE(ring->posted, ring->posted + 1);
}
