/*
 * Plays random posts, completions, refusals and resets against a ring and against a plain array.
 * However the ring grows, it must hold every outstanding request, and the one before them.
 */
#include "bench.h"
#include "preload/queues/ring.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"

#define TRIALS 200
#define STEPS 300
#define SGES 3
#define LONGEST_CHAIN 40

struct request {
	uint64_t wr_id, length;
	bool signaled;
};

struct trial {
	struct rt_ring ring;
	struct request posted[STEPS * LONGEST_CHAIN];
	uint64_t count, retired, largest_retired, deepest, last_id;
	uint32_t depth;
	bool steady; /* all is signaled and accepted */
};

/* The ring needs these of the tracer. */
bool rt_lock_in_guard(void)
{
	return true;
}

void rt_unlock_in_guard(void)
{
}

void rt_note_out_of_memory(void)
{
	MUST(!"there is enough memory");
}

static uint32_t below(uint32_t limit)
{
	static unsigned int seed = 1;

	return (uint32_t)rand_r(&seed) % limit;
}

static struct request record(struct trial *trial, uint64_t first, bool signaled)
{
	struct ibv_sge sges[SGES] = { { .length = below(9999) }, { .length = 2 }, { .length = 3 } };
	struct request request = { .wr_id = ++trial->last_id, .signaled = signaled };
	struct rt_slot *slot =
		rt_ring_take(&trial->ring, first, request.wr_id, IBV_WR_SEND,
			     signaled ? IBV_SEND_SIGNALED : 0, &(struct rt_origin){ 0 });
	int count = 1 + (int)below(SGES);

	for (int i = 0; i < count && i < SGES; i++)
		request.length += sges[i].length;
	rt_ring_set_sges(&trial->ring, slot, sges, count);
	rt_slot_set_target(slot, 0, 0);
	rt_ring_commit(&trial->ring, slot);
	return request;
}

/* The provider takes what fits in the queue, and refuses the rest of the chain. */
static void post(struct trial *trial, uint32_t count)
{
	uint64_t first = trial->count;

	for (; count && trial->count - trial->retired < trial->depth; count--) {
		bool last = trial->count - trial->retired == trial->depth - 1;

		trial->posted[trial->count++] =
			record(trial, first, trial->steady || last || below(2));
	}
	for (count += trial->steady || below(10) ? 0 : below(LONGEST_CHAIN); count; count--)
		record(trial, first, below(2));
	rt_ring_take_back(&trial->ring, trial->count);
	if (trial->count - trial->retired > trial->deepest)
		trial->deepest = trial->count - trial->retired;
	rt_ring_measure_depth(&trial->ring, first);
}

static void complete(struct trial *trial, uint32_t count)
{
	for (uint64_t i = trial->retired; count && i < trial->count; i++) {
		if (!trial->posted[i].signaled)
			continue;
		for (; trial->retired <= i; trial->retired++)
			if (trial->posted[trial->retired].length > trial->largest_retired)
				trial->largest_retired = trial->posted[trial->retired].length;
		trial->ring.completed++;
		count--;
	}
}

static void compare(const struct trial *trial)
{
	struct rt_queue_counts counts = rt_counts_of(&trial->ring.source);
	uint64_t bytes = 0, signaled = 0;
	struct rt_posted read;

	for (uint64_t i = 0; i < trial->count; i++) {
		bytes += trial->posted[i].length;
		signaled += trial->posted[i].signaled;
	}
	MUST(counts.progress.posted == trial->count && counts.progress.signaled == signaled);
	MUST(counts.bytes == bytes && counts.deepest == trial->deepest);
	MUST(counts.retired == trial->retired &&
	     (!counts.oldest || counts.oldest < trial->retired));
	MUST(counts.largest_retired <= trial->largest_retired &&
	     (counts.largest_retired == trial->largest_retired ||
	      trial->retired - trial->ring.retired > 128));
	for (uint64_t i = counts.oldest; i < trial->count; i++) {
		MUST(rt_read_request(&trial->ring.source, i, &read));
		MUST(read.request.wr_id == trial->posted[i].wr_id &&
		     read.request.length == trial->posted[i].length);
	}
}

static void play(struct trial *trial, uint32_t chain)
{
	for (int step = 0; step < STEPS; step++) {
		post(trial, 1 + below(chain));
		compare(trial);
		complete(trial, below(4) ? UINT32_MAX : below(chain));
		if (!below(200)) {
			rt_ring_reset(&trial->ring);
			trial->count = trial->retired = trial->largest_retired = trial->deepest = 0;
		}
	}
}

/* With completions of requests that it never saw, a ring must keep as many as the queue holds. */
static void miscount(struct trial *trial)
{
	uint64_t first = trial->ring.posted;

	trial->ring.completed += 1000000;
	for (uint32_t i = 0; i < 3 * trial->depth; i++)
		record(trial, first + i, true);
	MUST(trial->ring.posted - rt_ring_oldest(&trial->ring) >= trial->depth);
	MUST(trial->ring.mask < 4 * (trial->depth + 2 * LONGEST_CHAIN));
}

int main(void)
{
	static struct trial trial;
	int stayed_small = 0, filled = 0;

	for (int i = 0; i < TRIALS; i++) {
		trial = (struct trial){ .depth = 1 + below(i % 3 ? 1000 : 30),
					.steady = !below(3) };
		MUST(rt_ring_init(&trial.ring, trial.depth, SGES, false));
		play(&trial, 1 + below(i % 5 ? LONGEST_CHAIN : 2));
		stayed_small += trial.ring.mask < trial.depth / 2;
		filled += trial.deepest == trial.depth;
		miscount(&trial);
		rt_ring_free(&trial.ring);
	}
	MUST(stayed_small && filled);
	return 0;
}
