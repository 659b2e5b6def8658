#include "preload/queues/ring.h"

#include <stdlib.h>
#include <string.h>

#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"

#define FIRST_CAPACITY 4
#define LARGEST_DEPTH (1U << 20)
#define RETIRED_SEARCHED 128

uint64_t rt_ring_oldest(const struct rt_ring *ring)
{
	uint64_t posted = RT_ACQUIRE(ring->posted), floor = RT_READ(ring->floor);

	/* The slot after the newest request may be half written, which leaves `mask` of them. */
	return posted > floor + ring->mask ? posted - ring->mask : floor;
}

uint64_t rt_ring_first_unretired(const struct rt_ring *ring, uint64_t completed)
{
	uint64_t low = rt_ring_oldest(ring), high = RT_ACQUIRE(ring->posted);

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if ((int32_t)(RT_READ(rt_ring_slot(ring, middle)->ordinal) - (uint32_t)completed) <
		    0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct rt_site rt_slot_site(const struct rt_slot *slot)
{
	struct rt_origin origin = { .caller = RT_READ(slot->caller) };

	for (int i = 0; i < RT_SITE_PARENTS && (!i || origin.parents[i - 1]); i++)
		origin.parents[i] = RT_READ(slot->parents[i]);
	return rt_site_of(&origin);
}

static struct ibv_sge *sges_of(const struct rt_ring *ring, const struct rt_slot *slot)
{
	return ring->sges + (size_t)(slot - ring->slots) * (ring->max_sge + ring->addressed);
}

static const struct rt_ring *ring_of(const struct rt_source *source)
{
	return (const void *)((const char *)source - offsetof(struct rt_ring, source));
}

/* Completions are read first, so that they never seem to be ahead of the posts. */
static struct rt_progress progress(const struct rt_source *source)
{
	const struct rt_ring *ring = ring_of(source);
	uint64_t completed = RT_ACQUIRE(ring->completed), posted = RT_ACQUIRE(ring->posted);

	return (struct rt_progress){ posted, RT_READ(ring->signaled), completed };
}

static struct rt_queue_counts count(const struct rt_source *source)
{
	const struct rt_ring *ring = ring_of(source);
	struct rt_queue_counts counts = { .progress = progress(source),
					  .oldest = rt_ring_oldest(ring),
					  .refused = RT_READ(ring->refused),
					  .bytes = RT_READ(ring->bytes),
					  .opcodes = RT_READ(ring->opcodes),
					  .deepest = RT_READ(ring->deepest),
					  .smallest = RT_READ(ring->posted)
							      ? RT_READ(ring->smallest)
							      : 0,
					  .largest = RT_READ(ring->largest) };
	uint64_t after_signaled = rt_ring_first_unretired(ring, counts.progress.signaled);
	uint32_t largest = 0;

	counts.retired = rt_ring_first_unretired(ring, counts.progress.completed);
	if (counts.progress.posted > after_signaled)
		counts.unsignaled = counts.progress.posted - after_signaled;
	/* The writer knows only of what had been retired by its last post. */
	for (uint64_t i = counts.retired;
	     i > counts.oldest && counts.retired - i < RETIRED_SEARCHED; i--)
		if (RT_READ(rt_ring_slot(ring, i - 1)->length) > largest)
			largest = RT_READ(rt_ring_slot(ring, i - 1)->length);
	counts.largest_retired = RT_READ(ring->largest_retired);
	if (largest > counts.largest_retired && rt_ring_oldest(ring) == counts.oldest)
		counts.largest_retired = largest;
	return counts;
}

static bool read_request(const struct rt_source *source, uint64_t index, struct rt_posted *out)
{
	const struct rt_ring *ring = ring_of(source);
	const struct rt_slot *slot = rt_ring_slot(ring, index);
	struct rt_ev_request *request = &out->request;

	if (index >= RT_ACQUIRE(ring->posted) || index < rt_ring_oldest(ring))
		return false;
	*request = (struct rt_ev_request){ .index = index,
					   .opcode = RT_READ(slot->opcode),
					   .wr_id = RT_READ(slot->wr_id),
					   .num_sge = RT_READ(slot->num_sge),
					   .addr = RT_READ(slot->addr),
					   .length = RT_READ(slot->length),
					   .lkey = RT_READ(slot->lkey) };
	if (request->opcode != RT_WR_RECV) {
		request->send_flags = RT_READ(slot->flags);
		request->remote_addr = RT_READ(slot->remote_addr);
		request->rkey = RT_READ(slot->rkey);
	}
	out->site = rt_slot_site(slot);
	if (ring->stacks)
		out->site.stack = RT_READ(ring->stacks[index % rt_ring_reach(ring)]);
	out->sge_count = request->num_sge > 1 && request->num_sge <= ring->max_sge && ring->sges
				 ? request->num_sge
				 : 0;
	if (out->sge_count)
		request->length = 0;
	for (uint32_t i = 0; i < out->sge_count; i++) {
		const struct ibv_sge *sge = &sges_of(ring, slot)[i];

		out->sges[i] = (struct ibv_sge){ RT_READ(sge->addr), RT_READ(sge->length),
						 RT_READ(sge->lkey) };
		request->length += out->sges[i].length;
	}
	out->has_destination = ring->addressed && ring->sges;
	if (out->has_destination)
		out->destination = (struct rt_ev_destination){
			.ah = RT_READ(sges_of(ring, slot)[ring->max_sge].addr),
			.remote_qpn = RT_READ(sges_of(ring, slot)[ring->max_sge].lkey)
		};
	/* The writer may have reached the slot meanwhile. */
	return index >= rt_ring_oldest(ring);
}

/* It leaves a quarter free, so that a queue that stays this full seldom has to make room. */
static uint32_t capacity_for(uint64_t requests)
{
	uint32_t capacity = FIRST_CAPACITY;

	while (capacity - capacity / 4 < requests + RT_RING_RESERVED)
		capacity *= 2;
	return capacity;
}

bool rt_ring_init(struct rt_ring *ring, uint32_t depth, uint32_t max_sge, bool keep_all)
{
	static const struct rt_source_ops ops = { progress, count, read_request };

	ring->source.ops = &ops;
	ring->depth = depth < LARGEST_DEPTH ? depth : LARGEST_DEPTH;
	ring->max_sge = max_sge < RT_SGES_KEPT ? max_sge : RT_SGES_KEPT;
	ring->mask = capacity_for(keep_all ? ring->depth : 0) - 1;
	rt_ring_reset(ring);
	/* Not zeroed: slots are read only once written, and untouched pages cost nothing. */
	ring->slots = reallocarray(NULL, ring->mask + 1, sizeof(*ring->slots));
	return ring->slots;
}

void rt_ring_reset(struct rt_ring *ring)
{
	RT_RELEASE(ring->posted, 0);
	RT_WRITE(ring->signaled, 0);
	RT_WRITE(ring->bytes, 0);
	RT_WRITE(ring->completed, 0);
	RT_WRITE(ring->timed, 0);
	RT_WRITE(ring->retired, 0);
	RT_WRITE(ring->floor, 0);
	RT_WRITE(ring->refused, 0);
	RT_WRITE(ring->deepest, 0);
	RT_WRITE(ring->largest_retired, 0);
	RT_WRITE(ring->opcodes, 0);
	RT_WRITE(ring->quiet_opcodes, 0);
	RT_WRITE(ring->flushing, false);
	RT_WRITE(ring->smallest, UINT32_MAX);
	RT_WRITE(ring->largest, 0);
}

void rt_ring_free(struct rt_ring *ring)
{
	free(ring->slots);
	free(ring->sges);
	free(ring->stacks);
}

/* With the lock held, so that no reader is at the old slots. */
static bool move_requests(struct rt_ring *ring, uint32_t capacity)
{
	struct rt_slot *slots = reallocarray(NULL, capacity, sizeof(*slots)),
		       *old_slots = ring->slots;
	size_t sges_size = ring->sges ? (ring->max_sge + ring->addressed) * sizeof(*ring->sges) : 0;
	char *sges = sges_size ? reallocarray(NULL, capacity, sges_size) : NULL;
	struct ibv_sge *old_sges = ring->sges;

	if (!slots || (sges_size && !sges)) {
		free(slots);
		free(sges);
		return false;
	}
	RT_WRITE(ring->floor, rt_ring_oldest(ring));
	for (uint64_t index = ring->floor; index < ring->posted; index++) {
		slots[index % capacity] = *rt_ring_slot(ring, index);
		if (sges)
			memcpy(sges + index % capacity * sges_size,
			       sges_of(ring, rt_ring_slot(ring, index)), sges_size);
	}
	ring->sges = (struct ibv_sge *)sges;
	ring->slots = slots;
	RT_RELEASE(ring->mask, capacity - 1);
	/* Once the guard has been overtaken, another writer may be using the old slots. */
	if (!RT_ACQUIRE(ring->guard.overtaken)) {
		free(old_slots);
		free(old_sges);
	}
	return true;
}

static RT_COLD void grow(struct rt_ring *ring, uint32_t capacity)
{
	if (ring->cannot_grow || RT_READ(ring->guard.overtaken) || !rt_lock_in_guard())
		return;
	ring->cannot_grow = !move_requests(ring, capacity);
	if (ring->cannot_grow)
		rt_note_out_of_memory();
	rt_unlock_in_guard();
}

void rt_ring_make_room(struct rt_ring *ring, uint64_t first)
{
	uint64_t outstanding;

	rt_ring_retire(ring, first);
	/* Some completions are not counted, as an SRQ's. No queue holds more than its depth. */
	if (first > ring->retired + ring->depth)
		RT_WRITE(ring->retired, first - ring->depth);
	outstanding = ring->posted - ring->retired;
	if (capacity_for(outstanding) > ring->mask + 1 &&
	    ring->posted - first < ring->depth + RT_CHAIN_PAST_DEPTH)
		grow(ring, capacity_for(outstanding));
	/* A ring that could not grow overwrites its oldest request. */
	if (outstanding + RT_RING_RESERVED > ring->mask + 1)
		RT_WRITE(ring->retired, ring->posted + RT_RING_RESERVED - ring->mask - 1);
}

void rt_ring_take_back(struct rt_ring *ring, uint64_t index)
{
	uint64_t oldest = rt_ring_oldest(ring), signaled = ring->signaled, bytes = ring->bytes;

	/* What was overwritten cannot be taken out of the counts, which become inexact. */
	if (index < oldest)
		RT_WRITE(ring->guard.overtaken, true);
	for (uint64_t i = index < oldest ? oldest : index; i < ring->posted; i++) {
		signaled -= !!(rt_ring_slot(ring, i)->flags & IBV_SEND_SIGNALED);
		bytes -= rt_ring_slot(ring, i)->length;
	}
	RT_WRITE(ring->floor, oldest < index ? oldest : index);
	RT_WRITE(ring->retired, ring->retired < index ? ring->retired : index);
	RT_WRITE(ring->signaled, signaled);
	RT_WRITE(ring->bytes, bytes);
	RT_RELEASE(ring->posted, index);
}

static RT_COLD void allocate_sges(struct rt_ring *ring)
{
	if (ring->cannot_grow || !rt_lock_in_guard())
		return;
	ring->sges =
		calloc((ring->mask + 1UL) * (ring->max_sge + ring->addressed), sizeof(*ring->sges));
	ring->cannot_grow = !ring->sges;
	if (ring->cannot_grow)
		rt_note_out_of_memory();
	rt_unlock_in_guard();
}

void rt_ring_set_destination(struct rt_ring *ring, const struct rt_slot *slot,
			     const struct ibv_ah *ah, uint32_t remote_qpn)
{
	if (!ring->sges)
		allocate_sges(ring);
	if (!ring->sges)
		return;
	RT_WRITE(sges_of(ring, slot)[ring->max_sge].addr, RT_HANDLE(ah));
	RT_WRITE(sges_of(ring, slot)[ring->max_sge].lkey, remote_qpn);
}

void rt_ring_set_several(struct rt_ring *ring, struct rt_slot *slot, const struct ibv_sge *sges,
			 int count)
{
	uint64_t length = 0;

	count = count < 0 ? 0 : count > UINT16_MAX ? UINT16_MAX : count;
	rt_slot_set_data(slot, count, count && sges ? *sges : (struct ibv_sge){ 0 });
	/* A count above the queue's limit is refused unread, so the list may not be that long. */
	if (count < 2 || (uint32_t)count > ring->max_sge)
		return;
	if (!ring->sges)
		allocate_sges(ring);
	for (int i = 0; i < count; i++) {
		struct ibv_sge sge = sges ? sges[i] : (struct ibv_sge){ 0 };

		length += sge.length;
		if (!ring->sges)
			continue;
		RT_WRITE(sges_of(ring, slot)[i].addr, sge.addr);
		RT_WRITE(sges_of(ring, slot)[i].length, sge.length);
		RT_WRITE(sges_of(ring, slot)[i].lkey, sge.lkey);
	}
	RT_WRITE(slot->length, length < UINT32_MAX ? length : UINT32_MAX);
}
