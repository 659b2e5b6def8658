/* The most requests that a queue has had outstanding, which is also what its ring must hold. */
#include "preload/queues/queues.h"

void rt_measure_depth(struct rt_tracked_qp *qp, struct rt_ring *ring)
{
	uint64_t *allowance = ring->sends ? &qp->send_allowance : &qp->recv_allowance;
	uint64_t completed =
		ring->sends ? RT_READ(qp->send_completed) : RT_READ(qp->recv_completed);
	uint32_t limit = ring->sends ? qp->made.max_send_wr : qp->made.max_recv_wr;
	uint64_t retired = rt_ring_retired(ring, completed), depth = RT_UNCOUNTED;
	bool measuring = retired != RT_UNCOUNTED && !RT_READ(ring->flushing);

	if (retired != RT_UNCOUNTED) {
		/* Another thread may have polled it already, and Soft-RoCE frees slots unpolled. */
		depth = ring->posted - retired ?: 1;
		if (depth < ring->deepest)
			depth = ring->deepest;
		else if (measuring)
			RT_WRITE(ring->deepest, depth < limit ? depth : limit);
	}
	if (!rt_ring_prepare(ring, depth))
		RT_WRITE(*allowance, 0);
	else if (rt_ring_is_full_size(ring) && (!measuring || depth >= limit))
		RT_WRITE(*allowance, UINT64_MAX);
	else
		RT_WRITE(*allowance, depth + 1 + retired - completed);
}
