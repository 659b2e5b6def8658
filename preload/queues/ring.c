#include "preload/queues/ring.h"

#include <stdlib.h>

/* Room for a few refused requests to be recorded without overwriting an outstanding one. */
#define SPARE_SLOTS 4
#define LARGEST_DEPTH (1U << 20)
#define LARGEST_SGE_COUNT (sizeof(((struct rt_posted *)0)->sges) / sizeof(struct ibv_sge))

bool rt_ring_init(struct rt_ring *ring, uint32_t depth, uint32_t max_sge)
{
	ring->capacity = (depth < LARGEST_DEPTH ? depth : LARGEST_DEPTH) + SPARE_SLOTS;
	ring->further_sges = max_sge > LARGEST_SGE_COUNT ? LARGEST_SGE_COUNT - 1
			     : max_sge			 ? max_sge - 1
							 : 0;
	/* malloc, not calloc: slots are read only once written, and untouched ones cost nothing. */
	ring->slots = reallocarray(NULL, ring->capacity, sizeof(*ring->slots));
	if (ring->further_sges)
		ring->further = reallocarray(NULL, (size_t)ring->capacity * ring->further_sges,
					     sizeof(*ring->further));
	if (!ring->slots || (ring->further_sges && !ring->further)) {
		rt_ring_free(ring);
		return false;
	}
	ring->end = ring->slots + ring->capacity;
	rt_ring_reset(ring);
	return true;
}

void rt_ring_reset(struct rt_ring *ring)
{
	rt_ring_roll_back(ring, (struct rt_ring_mark){ 0 });
	RT_WRITE(ring->high_water, 0);
	RT_WRITE(ring->refused, 0);
	RT_WRITE(ring->opcodes, 0);
	RT_WRITE(ring->quiet_opcodes, 0);
	RT_WRITE(ring->smallest, UINT32_MAX);
	RT_WRITE(ring->largest, 0);
}

void rt_ring_free(struct rt_ring *ring)
{
	free(ring->slots);
	free(ring->further);
	ring->slots = NULL;
	ring->further = NULL;
}

void rt_ring_roll_back(struct rt_ring *ring, struct rt_ring_mark mark)
{
	if (RT_READ(ring->posted) > RT_READ(ring->high_water))
		RT_WRITE(ring->high_water, RT_READ(ring->posted));
	RT_WRITE(ring->head, ring->slots + mark.posted % ring->capacity);
	RT_WRITE(ring->signaled, mark.signaled);
	RT_WRITE(ring->bytes, mark.bytes);
	RT_RELEASE(ring->posted, mark.posted);
}

uint64_t rt_ring_set_further(struct rt_ring *ring, struct rt_slot *slot, const struct ibv_sge *sges,
			     size_t count)
{
	static const struct ibv_sge none;
	const struct ibv_sge *first = count && sges ? sges : &none;
	size_t base = (size_t)(slot - ring->slots) * ring->further_sges;
	uint64_t length = first->length;

	RT_WRITE(slot->num_sge, count > UINT16_MAX ? UINT16_MAX : (uint16_t)count);
	RT_WRITE(slot->addr, first->addr);
	RT_WRITE(slot->length, first->length);
	RT_WRITE(slot->lkey, first->lkey);
	/* A count above the queue's limit is refused unread, so the list may not be that long. */
	if (count > ring->further_sges + 1 || !sges)
		return length;
	for (size_t i = 1; i < count; i++) {
		RT_WRITE(ring->further[base + i - 1].addr, sges[i].addr);
		RT_WRITE(ring->further[base + i - 1].length, sges[i].length);
		RT_WRITE(ring->further[base + i - 1].lkey, sges[i].lkey);
		length += sges[i].length;
	}
	return length;
}

uint64_t rt_ring_oldest(const struct rt_ring *ring)
{
	uint64_t posted = RT_ACQUIRE(ring->posted), high_water = RT_READ(ring->high_water);
	uint64_t reached =
		(posted > high_water ? posted : high_water) + 1; /* one is being written */
	uint64_t oldest = reached > ring->capacity ? reached - ring->capacity : 0;

	return oldest < posted ? oldest : posted;
}

static void copy_slot(struct rt_slot *to, const struct rt_slot *from)
{
	*to = (struct rt_slot){ .wr_id = RT_READ(from->wr_id),
				.addr = RT_READ(from->addr),
				.remote_addr = RT_READ(from->remote_addr),
				.caller = RT_READ(from->caller),
				.length = RT_READ(from->length),
				.lkey = RT_READ(from->lkey),
				.rkey = RT_READ(from->rkey),
				.ordinal = RT_READ(from->ordinal),
				.opcode = RT_READ(from->opcode),
				.flags = RT_READ(from->flags),
				.num_sge = RT_READ(from->num_sge) };
	for (int i = 0; i < RT_SITE_PARENTS && (!i || to->parents[i - 1]); i++)
		to->parents[i] = RT_READ(from->parents[i]);
}

bool rt_ring_read(const struct rt_ring *ring, uint64_t index, struct rt_posted *out)
{
	const struct rt_slot *slot = &out->slot;
	size_t at;

	if (!ring->slots || index >= RT_ACQUIRE(ring->posted) || index < rt_ring_oldest(ring))
		return false;
	at = index % ring->capacity;
	copy_slot(&out->slot, &ring->slots[at]);
	out->index = index;
	out->length = slot->length;
	out->sges[0] = (struct ibv_sge){ slot->addr, slot->length, slot->lkey };
	out->sge_count = slot->num_sge > ring->further_sges + 1 ? 1 : slot->num_sge;
	for (uint32_t i = 1; i < out->sge_count; i++) {
		const struct ibv_sge *sge = &ring->further[at * ring->further_sges + i - 1];

		out->sges[i] = (struct ibv_sge){ RT_READ(sge->addr), RT_READ(sge->length),
						 RT_READ(sge->lkey) };
		out->length += out->sges[i].length;
	}
	return index >= rt_ring_oldest(ring);
}

uint64_t rt_ring_first_unretired(const struct rt_ring *ring, uint64_t completed)
{
	uint64_t low = rt_ring_oldest(ring), high = RT_ACQUIRE(ring->posted);

	while (ring->slots && low < high) {
		uint64_t middle = low + (high - low) / 2;

		if ((int32_t)(RT_READ(ring->slots[middle % ring->capacity].ordinal) -
			      (uint32_t)completed) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
