/* Adds QPs ever closer together. While the buckets shrink, another thread looks up the first. */
#include <pthread.h>

#include "bench.h"
#include "preload/queues/queues.h"

#define SPAN (1 << 20)
#define CLOSEST 256

static _Alignas(1 << 14) char heap[SPAN];
static struct rt_tracked_qp records[SPAN / CLOSEST], newer;
static bool looking, done;

static const struct ibv_qp *qp_at(size_t offset)
{
	return (const struct ibv_qp *)(heap + offset);
}

static void add(struct rt_tracked_qp *record, size_t offset)
{
	record->qp = qp_at(offset);
	record->made.qp = RT_HANDLE(record->qp);
	rt_add_by_address(record);
}

/* What this proves is that it ends: a list that looped while it was moved would hold it. */
static void *look_up_the_first(void *unused)
{
	while (!RT_ACQUIRE(done)) {
		const struct rt_tracked_qp *found = rt_try_qp(qp_at(0));

		MUST(!found || found->qp == qp_at(0));
		RT_RELEASE(looking, true);
	}
	return unused;
}

static void add_every(size_t spacing)
{
	for (size_t offset = 0; offset < SPAN; offset += spacing)
		if (!records[offset / CLOSEST].qp)
			add(&records[offset / CLOSEST], offset);
	for (size_t offset = spacing; offset < SPAN; offset += spacing)
		MUST(rt_try_qp(qp_at(offset)) == &records[offset / CLOSEST]);
	MUST(rt_try_qp(qp_at(0)) == &newer);
}

int main(void)
{
	pthread_t other;

	add(&records[0], 0);
	add(&newer, 0);
	MUST(!pthread_create(&other, NULL, look_up_the_first, NULL));
	while (!RT_ACQUIRE(looking))
		;
	for (unsigned int bits = 13; bits >= 9; bits--) {
		add_every((size_t)1 << bits);
		MUST(rt_qp_spacing_bits == bits);
	}
	add_every(CLOSEST);
	MUST(rt_qp_spacing_bits == 9);
	RT_RELEASE(done, true);
	MUST(!pthread_join(other, NULL));

	rt_remove_by_address(&newer);
	for (size_t offset = 0; offset < SPAN; offset += CLOSEST) {
		MUST(rt_try_qp(qp_at(offset)) == &records[offset / CLOSEST]);
		rt_remove_by_address(&records[offset / CLOSEST]);
		MUST(!rt_try_qp(qp_at(offset)));
	}
	return 0;
}
