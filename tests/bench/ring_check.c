/*
 * Plays random posts, completions, refusals and resets against a ring and against a plain array.
 * However the ring grows, it must hold every outstanding request, and the one before them.
 */
#include "bench.h"
#include "preload/core/tracer.h"
#include "preload/queues/queues.h"

#define TRIALS 600
#define STEPS 300
#define SGES 3
#define LONGEST_CHAIN 40

struct request {
	uint64_t wr_id, length;
	bool signaled;
};

struct trial {
	struct rt_tracked_qp qp;
	struct rt_ring *ring;
	uint64_t *completed;
	struct request posted[STEPS * LONGEST_CHAIN];
	uint64_t count, retired, largest_retired, deepest, last_id;
	uint32_t depth;
	bool steady; /* all is signaled and accepted, so the ring seldom takes a look */
};

/* The ring needs these of the tracer. */
bool rt_lock(void)
{
	return true;
}

void rt_unlock(void)
{
}

void rt_note_blind_spot(enum rt_blind_spot spot, const char *call)
{
	MUST(!spot && !call);
}

static uint32_t below(uint32_t limit)
{
	static unsigned int seed = 1;

	return (uint32_t)rand_r(&seed) % limit;
}

static struct request record(struct trial *trial, uint64_t first, bool signaled)
{
	struct ibv_sge sges[SGES] = { { .length = below(9999) }, { .length = 2 }, { .length = 3 } };
	struct rt_slot *slot = rt_ring_take(trial->ring, first);
	struct request request = { ++trial->last_id,
				   rt_ring_set_sges(trial->ring, slot, sges, 1 + (int)below(SGES)),
				   signaled };

	slot->wr_id = request.wr_id;
	slot->parents[0] = 0;
	if (trial->ring->sends) {
		rt_ring_set_send(trial->ring, slot, IBV_WR_SEND, signaled ? IBV_SEND_SIGNALED : 0);
		rt_count_sent_bytes(&trial->qp, request.length);
	}
	rt_ring_commit(trial->ring);
	return request;
}

static void post(struct trial *trial, uint32_t count)
{
	uint64_t first = trial->count;

	for (; count && trial->count - trial->retired < trial->depth; count--) {
		bool last = trial->count - trial->retired == trial->depth - 1;

		trial->posted[trial->count++] = record(
			trial, first, !trial->ring->sends || trial->steady || last || below(2));
	}
	if (trial->count - trial->retired > trial->deepest)
		trial->deepest = trial->count - trial->retired;
	if (trial->ring->sends)
		rt_watch_send_depth(&trial->qp);
	else
		rt_watch_recv_depth(&trial->qp);
}

static void refuse(struct trial *trial, uint32_t count)
{
	struct rt_ring_mark mark = rt_ring_mark(trial->ring);

	while (count--)
		record(trial, mark.posted, below(2));
	rt_ring_roll_back(trial->ring, mark);
}

static void complete(struct trial *trial, uint32_t count)
{
	for (uint64_t i = trial->retired; count && i < trial->count; i++) {
		if (!trial->posted[i].signaled)
			continue;
		for (; trial->retired <= i; trial->retired++)
			if (trial->posted[trial->retired].length > trial->largest_retired)
				trial->largest_retired = trial->posted[trial->retired].length;
		++*trial->completed;
		count--;
	}
}

static void compare(const struct trial *trial)
{
	const struct rt_ring *ring = trial->ring;
	uint64_t oldest = rt_ring_oldest(ring), largest = ring->largest_retired;
	struct rt_posted read;

	MUST(ring->posted == trial->count && (!oldest || oldest < trial->retired));
	MUST(ring->deepest == trial->deepest);
	for (uint64_t i = oldest; i < trial->count; i++) {
		MUST(rt_ring_read(ring, i, &read) && read.slot.wr_id == trial->posted[i].wr_id);
		MUST(read.length == trial->posted[i].length);
		MUST(rt_ring_slot(ring, i)->wr_id == read.slot.wr_id);
		if (i < trial->retired && read.length > largest)
			largest = read.length;
	}
	if (!ring->sends)
		return;
	MUST(rt_ring_first_unretired(ring, *trial->completed) == trial->retired);
	MUST(rt_ring_is_full_size(ring) ? largest <= trial->largest_retired
					: largest == trial->largest_retired);
}

static void play(struct trial *trial, uint32_t chain)
{
	for (int step = 0; step < STEPS; step++) {
		post(trial, 1 + below(chain));
		if (!trial->steady && !below(10))
			refuse(trial, 1 + below(2));
		compare(trial);
		complete(trial, below(4) ? UINT32_MAX : below(chain));
		if (!below(200)) {
			rt_ring_reset(trial->ring);
			trial->count = trial->retired = trial->largest_retired = trial->deepest = 0;
			*trial->completed = trial->qp.send_allowance = trial->qp.recv_allowance = 0;
		}
	}
}

/* With completions of requests that it never saw, a ring cannot tell what is retired. */
static void miscount(struct trial *trial)
{
	complete(trial, UINT32_MAX);
	*trial->completed = trial->count + 2;
	post(trial, 1);
	MUST(rt_ring_is_full_size(trial->ring));
}

static void begin(struct trial *trial, bool sends, uint32_t depth)
{
	struct rt_tracked_qp *qp = &trial->qp;

	*trial = (struct trial){ .qp.made = { .max_send_wr = depth, .max_recv_wr = depth },
				 .ring = sends ? &qp->send : &qp->recv,
				 .completed = sends ? &qp->send_completed : &qp->recv_completed,
				 .depth = depth,
				 .steady = !below(3) };
	qp->send.sends = true;
	MUST(rt_ring_init(trial->ring, depth, SGES, trial->completed));
}

int main(void)
{
	static struct trial trial;
	int stayed_small = 0, filled = 0;

	for (int i = 0; i < TRIALS; i++) {
		begin(&trial, i % 2, 1 + below(i % 3 ? 1000 : 30));
		play(&trial, 1 + below(i % 5 ? LONGEST_CHAIN : 2));
		stayed_small += trial.ring->capacity < trial.depth / 2;
		filled += rt_ring_is_full_size(trial.ring);
		miscount(&trial);
		rt_ring_free(trial.ring);
	}
	MUST(stayed_small && filled);
	return 0;
}
