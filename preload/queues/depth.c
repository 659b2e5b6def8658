/* The most requests that a queue has had outstanding. */
#include "preload/queues/queues.h"

void rt_measure_depth(struct rt_tracked_qp *qp, struct rt_ring *ring)
{
	uint64_t *allowance = ring->sends ? &qp->send_allowance : &qp->recv_allowance;
	uint64_t completed =
		ring->sends ? RT_READ(qp->send_completed) : RT_READ(qp->recv_completed);
	uint32_t limit = ring->sends ? qp->made.max_send_wr : qp->made.max_recv_wr;
	/* A send's completion also retires the unsignaled ones before it. */
	uint64_t retired = ring->sends && ring->signaled != ring->posted
				   ? rt_ring_first_unretired(ring, completed)
				   : completed;
	uint64_t outstanding;

	if (retired > ring->posted || retired < completed) {
		RT_WRITE(*allowance, UINT64_MAX); /* some requests were not seen */
		return;
	}
	/* Another thread may have polled it already, and Soft-RoCE frees slots unpolled. */
	outstanding = ring->posted - retired ?: 1;
	if (outstanding > ring->deepest)
		RT_WRITE(ring->deepest, outstanding < limit ? outstanding : limit);
	RT_WRITE(*allowance,
		 ring->deepest < limit ? ring->deepest + retired - completed : UINT64_MAX);
}
