#include "preload/queues/ring.h"

#include <stdlib.h>
#include <string.h>

#include "preload/core/tracer.h"

/* Room for a few refused requests to be recorded without overwriting an outstanding one. */
#define SPARE_SLOTS 4
#define FIRST_CAPACITY 7
/* Readers skip the slot being written, and need one retired request to see where a run begins. */
#define RETIRED_KEPT 2
#define LARGEST_DEPTH (1U << 20)
#define LARGEST_SGE_COUNT (sizeof(((struct rt_posted *)0)->sges) / sizeof(struct ibv_sge))

struct spare {
	struct spare *next;
};

/* For rings that have not grown. Sends and receives are apart, as many QPs use only one. */
static struct first_slots {
	struct rt_pool pool;
	struct spare *spare;
} first_slots[2];

static void *allocate_slots(const struct rt_ring *ring)
{
	struct first_slots *first = &first_slots[ring->sends];
	struct spare *spare = first->spare;

	if (ring->capacity > FIRST_CAPACITY)
		return aligned_alloc(RT_CACHE_LINE, ring->capacity * sizeof(*ring->slots));
	if (!spare)
		return rt_pool_take(&first->pool, FIRST_CAPACITY * sizeof(*ring->slots));
	first->spare = spare->next;
	return spare;
}

static void free_slots(const struct rt_ring *ring)
{
	struct spare *spare = (struct spare *)ring->slots;

	if (ring->capacity > FIRST_CAPACITY) {
		free(ring->slots);
	} else if (spare) {
		spare->next = first_slots[ring->sends].spare;
		first_slots[ring->sends].spare = spare;
	}
}

/* Not zeroed: slots are read only once written, and untouched ones cost nothing. */
static bool allocate(struct rt_ring *ring)
{
	ring->slots = allocate_slots(ring);
	if (ring->further_sges)
		ring->further = reallocarray(NULL, (size_t)ring->capacity * ring->further_sges,
					     sizeof(*ring->further));
	if (ring->slots && (!ring->further_sges || ring->further))
		return true;
	rt_ring_free(ring);
	return false;
}

bool rt_ring_init(struct rt_ring *ring, uint32_t depth, uint32_t max_sge, const uint64_t *completed)
{
	ring->full_capacity = (depth < LARGEST_DEPTH ? depth : LARGEST_DEPTH) + SPARE_SLOTS;
	ring->capacity = completed && ring->full_capacity > FIRST_CAPACITY ? FIRST_CAPACITY
									   : ring->full_capacity;
	ring->completed = completed;
	ring->guard.unclaimable = !ring->sends;
	ring->further_sges = max_sge > LARGEST_SGE_COUNT ? LARGEST_SGE_COUNT - 1
			     : max_sge			 ? max_sge - 1
							 : 0;
	rt_ring_reset(ring);
	return allocate(ring);
}

void rt_ring_reset(struct rt_ring *ring)
{
	rt_ring_roll_back(ring, (struct rt_ring_mark){ 0 });
	RT_WRITE(ring->room, rt_ring_is_full_size(ring) ? UINT32_MAX : 1);
	RT_WRITE(ring->floor, 0);
	RT_WRITE(ring->largest_retired, 0);
	RT_WRITE(ring->refused, 0);
	RT_WRITE(ring->deepest, 0);
	RT_WRITE(ring->flushing, false);
	RT_WRITE(ring->opcodes, 0);
	RT_WRITE(ring->quiet_opcodes, 0);
	RT_WRITE(ring->simple_opcodes, 0);
	RT_WRITE(ring->smallest, UINT32_MAX);
	RT_WRITE(ring->largest, 0);
}

void rt_ring_free(struct rt_ring *ring)
{
	free_slots(ring);
	free(ring->further);
	ring->slots = NULL;
	ring->further = NULL;
}

void rt_ring_roll_back(struct rt_ring *ring, struct rt_ring_mark mark)
{
	uint64_t oldest = rt_ring_oldest(ring);

	RT_WRITE(ring->floor, oldest < mark.posted ? oldest : mark.posted);
	RT_WRITE(ring->head, mark.posted % ring->capacity);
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
	if (count > ring->further_sges + 1U || !sges)
		return length;
	for (size_t i = 1; i < count; i++) {
		RT_WRITE(ring->further[base + i - 1].addr, sges[i].addr);
		RT_WRITE(ring->further[base + i - 1].length, sges[i].length);
		RT_WRITE(ring->further[base + i - 1].lkey, sges[i].lkey);
		length += sges[i].length;
	}
	return length;
}

const struct rt_slot *rt_ring_slot(const struct rt_ring *ring, uint64_t index)
{
	uint64_t back = ring->posted - index;
	uint32_t head = ring->head;

	return &ring->slots[back <= head ? head - back : (index % ring->capacity)];
}

uint64_t rt_ring_length(const struct rt_ring *ring, const struct rt_slot *slot)
{
	size_t base = (size_t)(slot - ring->slots) * ring->further_sges;
	uint64_t length = slot->length;

	for (int i = 1; i < slot->num_sge && slot->num_sge <= ring->further_sges + 1; i++)
		length += ring->further[base + i - 1].length;
	return length;
}

struct rt_origin rt_slot_origin(const struct rt_slot *slot)
{
	struct rt_origin origin = { .caller = slot->caller };

	for (int i = 0; i < RT_SITE_PARENTS && slot->parents[i]; i++)
		origin.parents[i] = slot->parents[i];
	return origin;
}

uint64_t rt_ring_oldest(const struct rt_ring *ring)
{
	uint64_t reached = RT_ACQUIRE(ring->posted) + 1; /* one is being written */
	uint64_t floor = RT_READ(ring->floor);

	return reached > floor + ring->capacity ? reached - ring->capacity : floor;
}

static void move_requests(struct rt_ring *larger, const struct rt_ring *ring, uint64_t oldest)
{
	size_t sges = ring->further_sges;

	for (uint64_t index = oldest; index < ring->posted; index++) {
		size_t from = index % ring->capacity, to = index % larger->capacity;

		larger->slots[to] = ring->slots[from];
		if (larger->further)
			memcpy(larger->further + to * sges, ring->further + from * sges,
			       sges * sizeof(*ring->further));
	}
}

static RT_COLD bool grow(struct rt_ring *ring)
{
	struct rt_ring larger = { .further_sges = ring->further_sges }, old;

	larger.capacity = ring->capacity * 2 + SPARE_SLOTS < ring->full_capacity
				  ? ring->capacity * 2
				  : ring->full_capacity;
	if (!rt_lock())
		return false;
	/* Once the guard has been overtaken, another writer may be using the old slots. */
	if (RT_READ(ring->guard.overtaken)) {
		ring->full_capacity = ring->capacity;
	} else if (!allocate(&larger)) {
		ring->full_capacity = ring->capacity;
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
	} else {
		old = (struct rt_ring){ .slots = ring->slots,
					.further = ring->further,
					.capacity = ring->capacity,
					.sends = ring->sends };
		RT_WRITE(ring->floor, rt_ring_oldest(ring));
		move_requests(&larger, ring, ring->floor);
		RT_WRITE(ring->slots, larger.slots);
		ring->further = larger.further;
		RT_RELEASE(ring->capacity, larger.capacity);
		RT_WRITE(ring->head, ring->posted % larger.capacity);
		if (!RT_ACQUIRE(ring->guard.overtaken))
			rt_ring_free(&old);
	}
	rt_unlock();
	return true;
}

/* Of the request that is `back` before the one in slot `head`. */
RT_INLINE bool is_retired(const struct rt_ring *ring, uint32_t head, uint32_t back,
			  uint64_t completed)
{
	uint32_t at = head - back + (back > head ? ring->capacity : 0);

	return (int32_t)(RT_READ(ring->slots[at].ordinal) - (uint32_t)completed) < 0;
}

/* How many of the `held` requests before slot `head` are not retired. */
RT_INLINE uint32_t count_unretired(const struct rt_ring *ring, uint32_t head, uint64_t held,
				   uint64_t completed)
{
	uint32_t low = 0, high = held < ring->capacity ? held : ring->capacity;
	/* Posts ask this too, when a queue has just begun to refill or is as full as ever. */
	const uint32_t guesses[] = { 2, 1, RT_READ(ring->deepest), RT_READ(ring->deepest) - 1 };

#pragma GCC unroll 4
	for (size_t i = 0; i < RT_COUNT(guesses); i++) {
		if (guesses[i] < low || guesses[i] >= high)
			continue;
		if (is_retired(ring, head, guesses[i] + 1, completed))
			high = guesses[i];
		else
			low = guesses[i] + 1;
	}
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (is_retired(ring, head, middle + 1, completed))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

uint64_t rt_ring_first_unretired(const struct rt_ring *ring, uint64_t completed)
{
	uint64_t oldest = rt_ring_oldest(ring), posted = RT_ACQUIRE(ring->posted);

	if (!ring->slots || posted <= oldest)
		return oldest;
	return posted - count_unretired(ring, posted % ring->capacity, posted - oldest, completed);
}

uint64_t rt_ring_retired(const struct rt_ring *ring, uint64_t completed)
{
	uint64_t retired = completed;

	if (completed > (ring->sends ? ring->signaled : ring->posted))
		return RT_UNCOUNTED;
	/* A send's completion also retires the unsignaled ones before it. */
	if (ring->sends && ring->signaled != ring->posted)
		retired = ring->posted - count_unretired(ring, ring->head,
							 ring->posted - rt_ring_oldest(ring),
							 completed);
	return retired < completed ? RT_UNCOUNTED : retired;
}

/* Of those that the next request overwrites, or hides from readers. */
static void note_largest_retired(struct rt_ring *ring)
{
	for (uint64_t index = rt_ring_oldest(ring); index + ring->capacity < ring->posted + 2;
	     index++) {
		uint64_t length = rt_ring_length(ring, rt_ring_slot(ring, index));

		if (length > ring->largest_retired)
			RT_WRITE(ring->largest_retired, length > UINT32_MAX ? UINT32_MAX : length);
	}
}

/* Makes room for the next request. Returns how many can be written without a look, or 0. */
static uint32_t fit(struct rt_ring *ring, uint64_t outstanding)
{
	/* Half of it stays free, so that a chain seldom needs a look. */
	while (!rt_ring_is_full_size(ring) && outstanding > ring->capacity / 2 - RETIRED_KEPT)
		if (!grow(ring))
			return 0; /* if it cannot grow now, it overwrites */
	if (rt_ring_is_full_size(ring))
		return UINT32_MAX;
	if (!ring->sends || ring->largest_retired >= ring->largest)
		return ring->capacity - RETIRED_KEPT - outstanding;
	note_largest_retired(ring);
	return 0;
}

bool rt_ring_prepare(struct rt_ring *ring, uint64_t outstanding)
{
	uint32_t room = fit(ring, outstanding);

	RT_WRITE(ring->room, room ?: 1);
	return room;
}

void rt_ring_make_room(struct rt_ring *ring)
{
	uint64_t retired;

	if (rt_ring_is_full_size(ring))
		return;
	retired = rt_ring_retired(ring, RT_READ(*ring->completed));
	fit(ring, retired == RT_UNCOUNTED ? RT_UNCOUNTED : ring->posted - retired);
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
	out->not_before = 0;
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
