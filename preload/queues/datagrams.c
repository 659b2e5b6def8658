/*
 * A datagram that cannot be delivered is dropped in silence. So the first one to each destination
 * is an event, and so is each later one that is longer.
 */
#include "preload/queues/post.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"

#define DESTINATIONS_KEPT 4096

void rt_see_datagram(struct rt_tracked_qp *qp, struct rt_slot *slot, struct rt_datagram_address to)
{
	uint64_t key = RT_HANDLE(to.ah) ^ (uint64_t)to.remote_qpn << 40;
	/* The map holds no zeros, so it has the length plus one. Only on UD does that matter. */
	uintptr_t known = (uintptr_t)rt_map_get(qp->destinations, to.remote_qkey, key);

	if (qp->send.addressed)
		rt_ring_set_destination(&qp->send, slot, to.ah, to.remote_qpn);
	else
		rt_slot_set_target(slot, to.remote_qpn, to.remote_qkey);
	if ((known ? slot->length < known || qp->send.addressed
		   : qp->destinations->used >= DESTINATIONS_KEPT) ||
	    !rt_is_running() || !rt_lock_in_guard())
		return;
	if (rt_map_put(qp->destinations, to.remote_qkey, key,
		       (void *)(slot->length + (uintptr_t)1)))
		rt_record(&(struct rt_event){ .type = RT_EV_datagram,
					      .site = rt_slot_site(slot),
					      .datagram = { qp->made.qp, RT_HANDLE(to.ah),
							    to.remote_qpn, to.remote_qkey,
							    slot->length } });
	rt_unlock_in_guard();
	/* Nothing may be printed under the guard, so the end of the post does that. */
	RT_WRITE(qp->send.quiet_opcodes, 0);
}
