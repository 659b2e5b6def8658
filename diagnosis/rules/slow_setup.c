/* Time that is lost to how the hardware, the QPs or the memory were set up. */
#include <sys/param.h>

#include "diagnosis/rules/slow.h"
#include "diagnosis/rules/host.h"

#define FEWEST_REGISTRATIONS 32
#define REQUESTS_PER_REGISTRATION 4
/* On the wire, with the gap between two frames. */
#define ROCE_HEADERS 82
#define INFINIBAND_HEADERS 30

bool rt_check_pcie(struct rt_finding *finding, const struct rt_ev_link *link)
{
	uint32_t now = rt_pcie_mbps(link->pcie_width, link->pcie_speed);

	if (!now || now >= rt_pcie_mbps(link->pcie_max_width, link->pcie_max_speed))
		return false;
	rt_conclude(finding, RT_CAUSE_SLOW_LINK, RT_CONFIRMED,
		    "the PCIe link of %s runs at x%u and %u.%u GT/s, and is able to do x%u and "
		    "%u.%u GT/s.",
		    link->device.text, link->pcie_width, link->pcie_speed / 1000,
		    link->pcie_speed % 1000 / 100, link->pcie_max_width,
		    link->pcie_max_speed / 1000, link->pcie_max_speed % 1000 / 100);
	rt_evidence(finding, "that carries %u Gb/s, and the port's rate is %u Gb/s.", now / 1000,
		    link->rate_mbps / 1000);
	rt_values(finding, RT_NUMBER("pcie_width", link->pcie_width),
		  RT_NUMBER("pcie_max_width", link->pcie_max_width),
		  RT_NUMBER("pcie_speed", link->pcie_speed),
		  RT_NUMBER("pcie_max_speed", link->pcie_max_speed),
		  RT_NUMBER("rate_mbps", link->rate_mbps));
	rt_fix(finding, "reseat the adapter, or move it to a slot with all its lanes. `lspci -vv` "
			"shows LnkSta.");
	return true;
}

/* A link costs time only if it was full: at half its capacity or more while it was waited for. */
void rt_find_slow_link(const struct rt_port_use *use)
{
	const struct rt_ev_link *link =
		rt_link(&use->engine->process.host, use->device, use->port_num);
	uint32_t pcie, pcie_best, best, mbps;
	struct rt_failure *failure;
	uint64_t needed_ms;

	if (!link || !link->rate_mbps)
		return;
	pcie = rt_pcie_mbps(link->pcie_width, link->pcie_speed) ?: UINT32_MAX;
	pcie_best = rt_pcie_mbps(link->pcie_max_width, link->pcie_max_speed) ?: UINT32_MAX;
	best = MIN(pcie_best, MAX(link->rate_mbps, use->peers ? use->peers->usual_mbps : 0));
	mbps = MIN(pcie, link->rate_mbps);
	needed_ms = MIN(use->bytes / 125 / mbps, use->busy_ms);
	if (mbps >= best || needed_ms < use->busy_ms / 2)
		return;
	failure = rt_begin_slowness(use->engine, RT_CAUSE_SLOW_LINK, use->busiest,
				    needed_ms - needed_ms * mbps / best);
	if (!failure)
		return;
	if (pcie > link->rate_mbps || !rt_check_pcie(&failure->finding, link)) {
		rt_conclude(&failure->finding, RT_CAUSE_SLOW_LINK, RT_LIKELY,
			    "%s port %u runs at %u Mb/s, and most ports of the job at %u Mb/s.",
			    use->device, use->port_num, link->rate_mbps, best);
		rt_values(&failure->finding, RT_NUMBER("rate_mbps", link->rate_mbps),
			  RT_NUMBER("usual_rate_mbps", best));
		rt_fix(&failure->finding,
		       "reseat or replace the cable, and check the switch's port.");
	}
	failure->finding.confidence = RT_LIKELY; /* the cost is an estimate */
	rt_state_pace(failure, use, use->busiest, RT_COUNTER_LINK);
	rt_end_slowness(failure);
}

void rt_find_shallow_reads(const struct rt_port_use *use, const struct rt_qp *qp)
{
	const struct rt_process *process = &use->engine->process;
	const struct rt_other_end peer = rt_other_end_of(use, qp);
	uint32_t limit = MAX(rt_device_of(process, &qp->object)->max_qp_init_rd_atom, 0);
	uint32_t depth = rt_read_depth(process, qp), possible;
	uint64_t queued_ms = MIN(qp->snapshot.reads_queued_ms, use->busy_ms);
	struct rt_failure *failure;

	if (peer.qp)
		limit = MIN(limit,
			    (uint32_t)rt_device_of(peer.process, &peer.qp->object)->max_qp_rd_atom);
	possible = MIN(limit, qp->snapshot.most_reads);
	if (!possible || possible < 2 * depth || !rt_is_far_below_line_rate(use))
		return;
	failure = rt_begin_slowness(use->engine, RT_CAUSE_SLOW_READ_DEPTH, qp,
				    queued_ms - queued_ms * depth / possible);
	if (!failure)
		return;
	rt_conclude(
		&failure->finding, RT_CAUSE_SLOW_READ_DEPTH, RT_LIKELY,
		"the program keeps up to %u reads outstanding, and the QP sends only %u at a time.",
		qp->snapshot.most_reads, depth);
	rt_evidence(&failure->finding, "the device allows %u.", limit);
	rt_values(&failure->finding, RT_NUMBER("max_rd_atomic", depth),
		  RT_NUMBER("reads_outstanding", qp->snapshot.most_reads),
		  RT_NUMBER("limit", limit));
	rt_state_pace(failure, use, qp, RT_COUNTER_OTHER);
	rt_fix(&failure->finding, "set %s to %u.",
	       rt_advice_for(process,
			     (struct rt_advice){ .verbs = qp->id ? "initiator_depth here, and the "
								   "peer's responder_resources,"
								 : "max_rd_atomic here, and the "
								   "peer's max_dest_rd_atomic,",
						 .ucx = "UCX_RC_MAX_RD_ATOMIC" }),
	       possible);
	rt_end_slowness(failure);
}

static uint32_t active_mtu(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_ev_port_limits *limits = rt_port_limits(RT_PORT_OF(process, qp));

	return limits ? rt_mtu_bytes(limits->active_mtu) : 0;
}

void rt_find_small_mtu(const struct rt_port_use *use, const struct rt_qp *qp)
{
	const struct rt_process *process = &use->engine->process;
	const struct rt_other_end peer = rt_other_end_of(use, qp);
	uint32_t mtu = rt_mtu_bytes(qp->attr.path_mtu), own = active_mtu(process, qp);
	uint32_t theirs = peer.qp ? active_mtu(peer.process, peer.qp) : 0, best = MIN(own, theirs);
	const struct rt_ev_port *port = rt_port_seen(RT_PORT_OF(process, qp));
	double headers = port && port->link_layer == IBV_LINK_LAYER_INFINIBAND ? INFINIBAND_HEADERS
									       : ROCE_HEADERS;
	struct rt_failure *failure;
	double still_needed;

	if (!mtu || 4 * mtu > best || qp->snapshot.send_bytes < qp->snapshot.send_posted * best * 4)
		return;
	still_needed = rt_adapter_for(process, &qp->object)->costs_by_the_packet
			       ? (double)mtu / best
			       : (1 + headers / best) / (1 + headers / mtu);
	failure = rt_begin_slowness(use->engine, RT_CAUSE_SLOW_MTU, qp,
				    (uint64_t)((double)use->busy_ms * (1 - still_needed)));
	if (!failure)
		return;
	rt_conclude(&failure->finding, RT_CAUSE_SLOW_MTU, RT_LIKELY,
		    "requests of about %" PRIu64
		    " bytes are cut into packets of %u, though this port "
		    "takes %u and the peer's %u.",
		    qp->snapshot.send_bytes / qp->snapshot.send_posted, mtu, own, theirs);
	rt_values(&failure->finding, RT_NUMBER("path_mtu", mtu), RT_NUMBER("active_mtu", own),
		  RT_NUMBER("peer_active_mtu", theirs));
	rt_state_pace(failure, use, qp, RT_COUNTER_OTHER);
	rt_fix(&failure->finding, "set %s to %u on both sides.",
	       rt_advice_for(process,
			     (struct rt_advice){ .verbs = "path_mtu", .ucx = "UCX_IB_PATH_MTU" }),
	       best);
	rt_end_slowness(failure);
}

/* Boyer and Moore's vote, among the regions that the model still has. */
static const struct rt_mr *commonest_destroyed_region(const struct rt_process *process)
{
	const struct rt_mr *leader = NULL;
	size_t lead = 0;

	RT_EACH_OBJECT(const struct rt_mr, mr, process, RT_KIND_MR) {
		if (rt_alive(&mr->object))
			continue;
		leader = lead ? leader : mr;
		lead += mr->object.created.site.caller == leader->object.created.site.caller ? 1
											     : -1;
	}
	return leader;
}

void rt_find_slow_registration(struct rt_engine *engine)
{
	const struct rt_ev_throughput *totals = &engine->process.pace.totals;
	uint64_t requests = MAX(totals->send_requests, totals->recv_requests);
	const struct rt_mr *mr = commonest_destroyed_region(&engine->process);
	struct rt_failure *failure;

	if (!mr || totals->deregistered < FEWEST_REGISTRATIONS || requests < FEWEST_REGISTRATIONS ||
	    totals->deregistered * REQUESTS_PER_REGISTRATION < requests)
		return;
	failure = rt_begin_slowness(engine, RT_CAUSE_SLOW_REGISTRATION, NULL,
				    totals->registration_ms);
	if (!failure)
		return;
	rt_locate(failure, "registered", &mr->object.created.site);
	rt_conclude(&failure->finding, RT_CAUSE_SLOW_REGISTRATION, RT_CONFIRMED,
		    "the program registered and deregistered at least %s for %s.",
		    rt_counted(totals->deregistered, "region").text,
		    rt_counted(requests, "request").text);
	rt_evidence(&failure->finding, "each took %" PRIu64 " us on average. One was %s.",
		    totals->registration_ms * 1000 / totals->deregistered,
		    rt_region_text(engine, mr).text);
	rt_values(&failure->finding, RT_NUMBER("registrations", totals->deregistered),
		  RT_NUMBER("requests", requests), RT_NUMBER("length", mr->region.length));
	rt_fix(&failure->finding, "%s",
	       rt_advice_for(
		       &engine->process,
		       (struct rt_advice){ "register the buffers once and use them again, or copy "
					   "small messages into a registered one.",
					   "use the same buffers again, and register them with "
					   "ncclCommRegister.",
					   "use the same buffers again, and check that "
					   "UCX_RCACHE_ENABLE and UCX_MEM_EVENTS are not off.",
					   "use the same buffers again, and check that "
					   "FI_MR_CACHE_MAX_COUNT is not 0." }));
	rt_end_slowness(failure);
}
