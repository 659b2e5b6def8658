/*
 * The latest requests of one queue. One thread writes, under the guard; any thread may read, under
 * the tracer's lock. A ring starts small and doubles rather than overwrite an outstanding request,
 * so that a thousand deep and nearly empty queues do not walk through more memory than caches hold.
 */
#ifndef RT_RING_H
#define RT_RING_H

#include "preload/core/site.h"
#include "preload/queues/guard.h"
#include "preload/queues/table.h"

struct rt_slot {
	uint64_t wr_id, addr, remote_addr, caller;
	int32_t parents[RT_SITE_PARENTS];
	uint32_t length, lkey, rkey; /* the length is the first SGE's */
	uint32_t ordinal;	     /* how many signaled requests came before this one */
	uint8_t opcode, flags;
	uint16_t num_sge;
};

_Static_assert(sizeof(struct rt_slot) == 64, "a slot is one cache line");

/* Most posts touch only the first cache line. The writer reads its own fields plainly. */
struct rt_ring {
	_Alignas(RT_CACHE_LINE) struct rt_guard guard;
	struct rt_slot *slots;
	uint32_t head, capacity;
	uint64_t posted, signaled, bytes;
	uint32_t largest;
	uint16_t simple_opcodes; /* those quiet ones that need nothing but a slot */
	uint8_t forced_flags;	 /* IBV_SEND_SIGNALED with sq_sig_all */
	bool traced;		 /* at the `full` level */

	uint32_t smallest;	  /* of receives */
	uint32_t largest_retired; /* of the sends that were overwritten while it could grow */
	uint32_t quiet_opcodes;	  /* a request with any other opcode asks for a snapshot */
	uint32_t opcodes, full_capacity;
	uint32_t room;	  /* how many requests a call can record without a look; at least 1 */
	uint32_t deepest; /* the most requests that have been outstanding */
	uint8_t further_sges;
	bool sends, flushing;
	bool refusal_recorded; /* and no post has worked since */
	const uint64_t *completed;
	struct ibv_sge *further; /* further_sges for each slot */
	uint64_t floor;		 /* no earlier request is held */
	uint64_t refused;
};

/* A request as it is read back. */
struct rt_posted {
	struct rt_slot slot;
	uint64_t index, length;
	int64_t not_before; /* 0 but for the first use of an opcode */
	uint32_t sge_count; /* those below, which may be fewer than were posted */
	struct ibv_sge sges[32];
};

/* Without a count of the queue's completions, the ring has its full size from the start. */
bool rt_ring_init(struct rt_ring *ring, uint32_t depth, uint32_t max_sge,
		  const uint64_t *completed);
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

/* How many requests `completed` completions have retired, or RT_UNCOUNTED if some were not seen. */
#define RT_UNCOUNTED UINT64_MAX
uint64_t rt_ring_retired(const struct rt_ring *ring, uint64_t completed);
/*
 * Sets the room for calls that find at most `outstanding` requests. Returns false if that holds for
 * the next call only.
 */
bool rt_ring_prepare(struct rt_ring *ring, uint64_t outstanding);
void rt_ring_make_room(struct rt_ring *ring);

/* For the writer: the slot of a request that the ring holds, and the length of all its SGEs. */
const struct rt_slot *rt_ring_slot(const struct rt_ring *ring, uint64_t index);
uint64_t rt_ring_length(const struct rt_ring *ring, const struct rt_slot *slot);
struct rt_origin rt_slot_origin(const struct rt_slot *slot);

RT_INLINE struct rt_ring_mark rt_ring_mark(const struct rt_ring *ring)
{
	return (struct rt_ring_mark){ ring->posted, ring->signaled, ring->bytes };
}

RT_INLINE const struct rt_slot *rt_ring_after(const struct rt_ring *ring,
					      const struct rt_slot *slot)
{
	return RT_UNLIKELY(slot + 1 == ring->slots + ring->capacity) ? ring->slots : slot + 1;
}

RT_INLINE bool rt_ring_is_full_size(const struct rt_ring *ring)
{
	return ring->capacity == ring->full_capacity;
}

/* Without a branch: over many queues, none could be predicted. */
RT_INLINE void rt_ring_set_head(struct rt_ring *ring, uint32_t head)
{
	RT_WRITE(ring->head, head & -(uint32_t)(head < ring->capacity));
}

/* The slot for the next request, which counts once it is committed. `first` is the call's first. */
RT_INLINE struct rt_slot *rt_ring_take(struct rt_ring *ring, uint64_t first)
{
	uint32_t head;

	if (RT_UNLIKELY(ring->posted - first >= ring->room))
		rt_ring_make_room(ring);
	head = ring->head;
	rt_ring_set_head(ring, head + 1);
	return ring->slots + head;
}

/*
 * For the short paths: takes the guard as RT_HOLD_OWNED and the next slot, or neither. The slot is
 * found before the guard is written, as a CPU may hold a load back until it knows where every
 * earlier store goes.
 */
RT_INLINE struct rt_slot *rt_ring_try_take(struct rt_ring *ring)
{
	struct rt_slot *slot;
	uint32_t head;

	if (!rt_guard_is_mine(&ring->guard))
		return NULL;
	head = RT_READ(ring->head);
	slot = RT_READ(ring->slots) + head;
	if (!slot)
		__builtin_unreachable();
	if (!rt_guard_confirm(&ring->guard))
		return NULL;
	rt_ring_set_head(ring, head + 1);
	return slot;
}

RT_INLINE void rt_ring_commit(struct rt_ring *ring)
{
	RT_BUMP_LAST(ring->posted);
}

RT_INLINE void rt_slot_set_caller(struct rt_slot *slot, struct rt_caller caller)
{
	RT_WRITE(slot->caller, RT_HANDLE(caller.address));
	RT_WRITE(slot->parents[0], 0);
	if (rt_frame_is_near(caller.frame, caller.stack))
		rt_find_parents(caller, slot->parents);
}

RT_INLINE void rt_slot_set_origin(struct rt_slot *slot, const struct rt_origin *origin)
{
	RT_WRITE(slot->caller, origin->caller);
	RT_WRITE(slot->parents[0], origin->parents[0]);
	if (RT_UNLIKELY(origin->parents[0])) {
		RT_WRITE(slot->parents[1], origin->parents[1]);
		RT_WRITE(slot->parents[2], origin->parents[2]);
	}
}

/* Returns the length. */
RT_INLINE uint32_t rt_slot_set_sge(struct rt_slot *slot, const struct ibv_sge *sge)
{
	uint32_t length = sge->length;

	RT_WRITE(slot->num_sge, 1);
	RT_WRITE(slot->addr, sge->addr);
	RT_WRITE(slot->length, length);
	RT_WRITE(slot->lkey, sge->lkey);
	return length;
}

/* Returns the total length. */
RT_INLINE uint64_t rt_ring_set_sges(struct rt_ring *ring, struct rt_slot *slot,
				    const struct ibv_sge *sges, int count)
{
	if (RT_UNLIKELY(count != 1 || !sges))
		return rt_ring_set_further(ring, slot, sges, count < 0 ? 0 : count);
	return rt_slot_set_sge(slot, sges);
}

RT_INLINE void rt_slot_set_send(struct rt_slot *slot, unsigned int opcode, unsigned int flags,
				uint64_t ordinal)
{
	RT_WRITE(slot->opcode, (uint8_t)opcode);
	RT_WRITE(slot->flags, (uint8_t)flags);
	RT_WRITE(slot->ordinal, (uint32_t)ordinal);
}

RT_INLINE void rt_ring_set_send(struct rt_ring *ring, struct rt_slot *slot, unsigned int opcode,
				unsigned int flags)
{
	uint64_t signaled = ring->signaled;

	flags |= ring->forced_flags;
	rt_slot_set_send(slot, opcode, flags, signaled);
	if (RT_LIKELY(flags & IBV_SEND_SIGNALED))
		RT_WRITE(ring->signaled, signaled + 1);
}

RT_INLINE uint32_t rt_opcode_bit(unsigned int opcode)
{
	return 1U << (opcode & 31);
}

#endif
