/* The latest requests of one queue. One thread writes, under the guard; any thread may read. */
#ifndef RT_RING_H
#define RT_RING_H

#include "preload/core/site.h"
#include "preload/queues/guard.h"

struct rt_slot {
	uint64_t wr_id, addr, remote_addr, caller;
	int32_t parents[RT_SITE_PARENTS];
	uint32_t length, lkey, rkey; /* the length is the first SGE's */
	uint32_t ordinal;	     /* how many signaled requests came before this one */
	uint8_t opcode, flags;
	uint16_t num_sge;
};

_Static_assert(sizeof(struct rt_slot) == 64, "a slot is one cache line");

struct rt_ring {
	struct rt_guard guard;
	struct rt_slot *head, *end, *slots;
	uint64_t posted, signaled, bytes;
	uint32_t quiet_opcodes;	    /* a request with any other opcode asks for a snapshot */
	uint32_t smallest, largest; /* of receives */

	uint32_t opcodes, capacity, further_sges;
	struct ibv_sge *further; /* further_sges for each slot */
	uint64_t high_water;	 /* posted, before the furthest rollback */
	uint64_t refused;
	bool refusal_recorded; /* and no post has worked since */
};

/* A request as it is read back. */
struct rt_posted {
	struct rt_slot slot;
	uint64_t index, length;
	uint32_t sge_count; /* those below, which may be fewer than were posted */
	struct ibv_sge sges[32];
};

bool rt_ring_init(struct rt_ring *ring, uint32_t depth, uint32_t max_sge);
void rt_ring_reset(struct rt_ring *ring);
void rt_ring_free(struct rt_ring *ring);

/* The oldest request that has not been overwritten. */
uint64_t rt_ring_oldest(const struct rt_ring *ring);
/* Returns false if the ring does not hold that request. */
bool rt_ring_read(const struct rt_ring *ring, uint64_t index, struct rt_posted *out);
/* The first request that the ring holds after `completed` signaled ones. */
uint64_t rt_ring_first_unretired(const struct rt_ring *ring, uint64_t completed);

struct rt_ring_mark {
	uint64_t posted, signaled, bytes;
};

/* Takes back everything since the mark. */
void rt_ring_roll_back(struct rt_ring *ring, struct rt_ring_mark mark);
uint64_t rt_ring_set_further(struct rt_ring *ring, struct rt_slot *slot, const struct ibv_sge *sges,
			     size_t count);

RT_INLINE struct rt_ring_mark rt_ring_mark(const struct rt_ring *ring)
{
	return (struct rt_ring_mark){ RT_READ(ring->posted), RT_READ(ring->signaled),
				      RT_READ(ring->bytes) };
}

RT_INLINE struct rt_slot *rt_ring_begin(struct rt_ring *ring, uint64_t wr_id,
					const struct rt_origin *origin)
{
	struct rt_slot *slot = RT_READ(ring->head);

	RT_WRITE(slot->wr_id, wr_id);
	RT_WRITE(slot->caller, origin->caller);
	RT_WRITE(slot->parents[0], origin->parents[0]);
	if (RT_UNLIKELY(origin->parents[0])) {
		RT_WRITE(slot->parents[1], origin->parents[1]);
		RT_WRITE(slot->parents[2], origin->parents[2]);
	}
	return slot;
}

/* Returns the total length. */
RT_INLINE uint64_t rt_ring_set_sges(struct rt_ring *ring, struct rt_slot *slot,
				    const struct ibv_sge *sges, int count)
{
	if (RT_UNLIKELY(count != 1 || !sges))
		return rt_ring_set_further(ring, slot, sges, count < 0 ? 0 : count);
	RT_WRITE(slot->num_sge, 1);
	RT_WRITE(slot->addr, sges->addr);
	RT_WRITE(slot->length, sges->length);
	RT_WRITE(slot->lkey, sges->lkey);
	return sges->length;
}

RT_INLINE void rt_ring_commit(struct rt_ring *ring, struct rt_slot *slot)
{
	RT_WRITE(ring->head, slot + 1 == ring->end ? ring->slots : slot + 1);
	RT_RELEASE(ring->posted, RT_READ(ring->posted) + 1);
}

/* Returns the opcode's bit. */
RT_INLINE uint32_t rt_ring_set_send(struct rt_ring *ring, struct rt_slot *slot, unsigned int opcode,
				    unsigned int flags)
{
	uint64_t signaled = RT_READ(ring->signaled);

	RT_WRITE(slot->opcode, (uint8_t)opcode);
	RT_WRITE(slot->flags, (uint8_t)flags);
	RT_WRITE(slot->ordinal, (uint32_t)signaled);
	RT_WRITE(ring->signaled, signaled + !!(flags & IBV_SEND_SIGNALED));
	return 1U << (opcode & 31);
}

#endif
