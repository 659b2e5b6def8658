#include "preload/queues/timing.h"

#include <sys/param.h>

/* Polls that are further apart than this are made between other work. */
#define LONGEST_READING_NS (RT_POLLS_PER_READING * 8 * RT_NS_PER_MS)

RT_THREAD_LOCAL struct rt_polling rt_polling;

static RT_THREAD_LOCAL struct {
	int64_t read_at, wait, unshared;
} self;

static int64_t waited_ns, longest_wait_ns;
static struct rt_ev_throughput totals;
static int64_t first_traffic;

static void share(int64_t ns, int64_t whole_wait)
{
	__atomic_fetch_add(&waited_ns, ns, __ATOMIC_RELAXED);
	if (whole_wait > RT_READ(longest_wait_ns))
		RT_WRITE(longest_wait_ns, whole_wait);
}

void rt_add_wait(int64_t ns)
{
	share(ns, ns);
}

/* The time since the last reading was a wait if the thread has found nothing meanwhile. */
RT_COLD void rt_time_vain_polls(void)
{
	int64_t now = rt_now(), passed = now - self.read_at;

	self.read_at = now;
	if (rt_polling.has_found || passed > LONGEST_READING_NS) {
		rt_polling.has_found = false;
		self.wait = 0;
		return;
	}
	self.wait += passed;
	self.unshared += passed;
	if (self.unshared >= RT_NS_PER_MS) {
		share(self.unshared, self.wait);
		self.unshared = 0;
	}
}

RT_COLD void rt_begin_timing(const struct rt_post *post)
{
	struct rt_ring *ring = post->ring;

	if (ring->posted == post->first ||
	    rt_ring_slot(ring, post->first)->ordinal == (uint32_t)ring->signaled)
		return; /* none of its requests is signaled */
	RT_WRITE(ring->wants_timing, false);
	RT_WRITE(post->qp->connection.samples.posted_at, post->began);
	RT_RELEASE(ring->timed, ring->signaled);
}

RT_COLD void rt_end_timing(struct rt_tracked_qp *qp)
{
	struct rt_samples *samples = &qp->connection.samples;
	int64_t posted_at = RT_READ(samples->posted_at);
	uint64_t latency = rt_now() - posted_at;

	if (posted_at) {
		RT_ADD(samples->latency_sum, latency);
		RT_WRITE(samples->latency_min,
			 MIN(latency, RT_READ(samples->latency_min) ?: latency));
		RT_WRITE(samples->latency_max, MAX(latency, RT_READ(samples->latency_max)));
		RT_ADD(samples->latency_count, 1);
	}
	RT_RELEASE(qp->send.timed, 0);
}

void rt_add_to_totals(struct rt_tracked_qp *qp)
{
	struct rt_samples *samples = &qp->connection.samples;
	uint32_t sends = rt_progress_of(qp->sends).posted;
	uint32_t receives = rt_progress_of(qp->receives).completed;
	uint64_t send_bytes, recv_bytes = RT_READ(qp->recv_bytes);

	/* A refused post is taken back, so a count can fall. */
	if ((int32_t)(sends - samples->sends_counted) <= 0 && receives == samples->receives_counted)
		return;
	send_bytes = MAX(rt_counts_of(qp->sends).bytes, samples->send_bytes_counted);
	if (!first_traffic) {
		first_traffic = rt_now();
		RT_WRITE(waited_ns, 0);
		RT_WRITE(longest_wait_ns, 0);
	}
	totals.send_requests += (int32_t)(sends - samples->sends_counted);
	totals.recv_requests += receives - samples->receives_counted;
	totals.send_bytes += send_bytes - samples->send_bytes_counted;
	totals.recv_bytes += recv_bytes - MIN(recv_bytes, samples->recv_bytes_counted);
	samples->sends_counted = sends;
	samples->receives_counted = receives;
	samples->send_bytes_counted = send_bytes;
	samples->recv_bytes_counted = recv_bytes;
	/* What follows the last traffic is no part of the run. */
	totals.span_ms = (rt_now() - first_traffic) / RT_NS_PER_MS;
	totals.waited_ms = RT_READ(waited_ns) / RT_NS_PER_MS;
	totals.longest_wait_ms = RT_READ(longest_wait_ns) / RT_NS_PER_MS;
}

struct rt_ev_throughput rt_totals(void)
{
	return totals;
}

void rt_forget_totals(void)
{
	totals = (struct rt_ev_throughput){ 0 };
	first_traffic = 0;
}
