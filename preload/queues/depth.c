/* The most requests that a queue has had outstanding. */
#include "preload/queues/queues.h"

void rt_measure_depth(struct rt_tracked_qp *qp, const struct rt_ring *ring)
{
	struct rt_depth *depth = ring->sends ? &qp->send_depth : &qp->recv_depth;
	uint64_t completed =
		ring->sends ? RT_READ(qp->send_completed) : RT_READ(qp->recv_completed);
	uint32_t limit = ring->sends ? qp->made.max_send_wr : qp->made.max_recv_wr;
	/* A send's completion also retires the unsignaled ones before it. */
	uint64_t retired = ring->sends && ring->signaled != ring->posted
				   ? rt_ring_first_unretired(ring, completed)
				   : completed;
	uint64_t outstanding;

	if (retired > ring->posted || retired < completed) {
		RT_WRITE(depth->allowance, UINT64_MAX); /* some requests were not seen */
		return;
	}
	/* Another thread may have polled the new request already. Soft-RoCE frees slots unpolled.
	 */
	outstanding = ring->posted - retired ?: 1;
	if (outstanding > depth->deepest)
		RT_WRITE(depth->deepest, outstanding < limit ? outstanding : limit);
	RT_WRITE(depth->allowance,
		 depth->deepest < limit ? depth->deepest + retired - completed : UINT64_MAX);
}
