/* Datagrams are dropped in silence, so the first to each destination, and any longer, is an event.
 */
#include "preload/queues/queues.h"

#define DESTINATIONS_KEPT 4096

void rt_see_datagram(struct rt_tracked_qp *qp, const struct ibv_ah *ah, const struct rt_slot *slot,
		     uint64_t length)
{
	struct rt_origin origin = { slot->caller, { slot->parents[0] } };
	uint64_t key = RT_HANDLE(ah) ^ slot->remote_addr << 40;
	/* The map holds no zeros, so it has the length plus one. */
	uintptr_t known = (uintptr_t)rt_map_get(qp->destinations, slot->rkey, key);

	if (length < known || (!known && qp->destinations->used >= DESTINATIONS_KEPT) || !rt_lock())
		return;
	for (int i = 1; i < RT_SITE_PARENTS && origin.parents[i - 1]; i++)
		origin.parents[i] = slot->parents[i];
	if (rt_map_put(qp->destinations, slot->rkey, key, (void *)(uintptr_t)(length + 1)))
		rt_record(&(struct rt_event){ .type = RT_EV_datagram,
					      .site = rt_site_of(&origin),
					      .datagram = { qp->made.qp, RT_HANDLE(ah),
							    (uint32_t)slot->remote_addr, slot->rkey,
							    length } });
	rt_unlock();
}
