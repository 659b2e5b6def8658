/* Adds up a process's connections by port, and runs the rules about slowness on them. */
#include <stdlib.h>

#include "diagnosis/feed/feed.h"
#include "diagnosis/rules/slow.h"

void rt_find_slowness(struct rt_engine *engine, const struct rt_peer_finder *peers)
{
	const struct rt_process *process = &engine->process;
	RT_LIST(struct rt_port_use) ports = { 0 };

	if (!process->pace.totals.span_ms)
		return;
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		struct rt_port_use fresh = { engine, peers, rt_device_name(process, qp),
					     .port_num = rt_port_number(process, qp) };
		struct rt_port_use *use = RT_FIND(ports, each,
						  each->port_num == fresh.port_num &&
							  !strcmp(each->device, fresh.device));

		if (!use && !RT_APPEND(ports, fresh))
			continue;
		use = use ?: &ports.item[ports.count - 1];
		use->requests += qp->snapshot.send_posted;
		use->bytes += qp->snapshot.send_bytes;
		if (rt_busy_ms(engine, qp) > use->busy_ms) {
			use->busiest = qp;
			use->busy_ms = rt_busy_ms(engine, qp);
		}
	}
	RT_EACH_ITEM(use, ports) {
		if (!use->busiest)
			continue;
		rt_find_slow_receiver(use);
		rt_find_packet_loss(use);
		rt_find_congestion(use);
		rt_find_slow_link(use);
		rt_find_shallow_reads(use, use->busiest);
		rt_find_small_mtu(use, use->busiest);
	}
	rt_find_slow_registration(engine);
	free(ports.item);
}
