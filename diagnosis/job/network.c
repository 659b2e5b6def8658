/*
 * When both ends are alive and agree, only the path between them is left to blame. No trace can
 * prove that, so these causes are `likely` at most.
 */
#include "diagnosis/job/steps.h"

#define SMALL_PACKET 512    /* every link carries this much */
#define GROUPS_KEPT_APART 3 /* more separate faults than this are one fault of the fabric */

static const struct rt_outage *outage_of(const struct rt_engine *engine, const struct rt_qp *qp)
{
	const struct rt_outage *outage = rt_outage(RT_PORT_OF(&engine->process, qp));
	int64_t worked = qp->snapshot.completed_ms_ago
				 ? qp->snapshot_time - qp->snapshot.completed_ms_ago * RT_NS_PER_MS
				 : 0;

	/* An outage that the connection has come through is not why it failed later. */
	return outage && outage->time > qp->object.created.time &&
			       (!outage->over || outage->over > worked)
		       ? outage
		       : NULL;
}

static bool was_down(const struct rt_failure *failure, const struct rt_peer *end)
{
	const struct rt_outage *outage = outage_of(end->engine, end->qp);
	const struct rt_ev_port *now = rt_port(RT_PORT_OF(end->process, end->qp));

	if (!outage ||
	    !rt_peer_probably_before(end, outage->time - RT_NOTICED_WITHIN_NS, failure->event.time))
		return false;
	return (now && now->state != IBV_PORT_ACTIVE) ||
	       !rt_peer_probably_before(end, outage->time + RT_NOTICED_WITHIN_NS,
					rt_onset(failure));
}

bool rt_link_was_down(const struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_peer ours = rt_own_end(failure);

	return was_down(failure, &ours) || was_down(failure, peer);
}

static void state_side(struct rt_finding *finding, const struct rt_engine *engine,
		       const struct rt_qp *qp, bool is_peer)
{
	const struct rt_process *process = &engine->process;
	const struct rt_ev_port *port = rt_port_seen(RT_PORT_OF(process, qp));
	const struct rt_outage *outage = outage_of(engine, qp);
	struct rt_text line = rt_format("%s is at %s, on %s port %u", rt_qp_text(engine, qp).text,
					rt_source_text(process, qp).text,
					rt_device_name(process, qp), rt_port_number(process, qp));

	rt_text_value(finding, is_peer ? "peer_source" : "source",
		      rt_source_text(process, qp).text);
	if (port && port->netdev.text[0]) {
		rt_extend(&line, " (%s, MTU %u)", port->netdev.text, port->netdev_mtu);
		rt_values(finding, RT_TEXT(is_peer ? "peer_netdev" : "netdev", port->netdev.text),
			  RT_NUMBER(is_peer ? "peer_netdev_mtu" : "netdev_mtu", port->netdev_mtu));
	}
	if (outage)
		rt_extend(&line, ", which went to %s", RT_NAME_OF(port_state, outage->port.state));
	rt_evidence(finding, "%s.", line.text);
	rt_state_counters(finding, process, qp, "its");
}

static void state_path(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	rt_state_requests(failure);
	state_side(finding, failure->engine, qp, false);
	if (peer->qp != qp)
		state_side(finding, peer->engine, peer->qp, true);
	rt_values(finding, RT_NUMBER("timeout", qp->attr.timeout),
		  RT_NUMBER("retry_cnt", qp->attr.retry_cnt));
	rt_evidence(finding, "the peer was still running %s this side stopped hearing from it.",
		    rt_when_text(peer, peer->process->last_time, rt_onset(failure)).text);
	if (rt_onset(failure) < rt_latest_onset(failure))
		rt_evidence(finding,
			    "the adapter retried for about %s: it has its own least timeout.",
			    rt_seconds(failure->event.time - rt_onset(failure)).text);
	else if (rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR))
		rt_evidence(finding, "timeout %u and retry_cnt %u let it retry for about %s.",
			    qp->attr.timeout, qp->attr.retry_cnt,
			    rt_seconds(rt_retry_interval(qp) * (qp->attr.retry_cnt + 1)).text);
	if (rt_route_taken(&process->host, &qp->attr.dgid) &&
	    process->host.route_from_source.route_error)
		rt_evidence(finding, "this host has no route to %s.",
			    rt_destination_text(process, qp).text);
}

static bool is_too_narrow(const struct rt_engine *engine, const struct rt_qp *qp, uint64_t packet)
{
	const struct rt_ev_port *port = rt_port_seen(RT_PORT_OF(&engine->process, qp));

	return port && port->link_layer == IBV_LINK_LAYER_ETHERNET && port->netdev_mtu &&
	       port->netdev_mtu < packet + RT_ROCE_HEADERS;
}

/*
 * The size of the largest request that got through. If the tracer no longer had those requests when
 * it took the snapshot, their average size has to do.
 */
static uint64_t largest_success(const struct rt_qp *qp)
{
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;
	uint64_t mtu = rt_mtu_bytes(qp->attr.path_mtu);

	if (!counts->largest_acked && counts->send_completed)
		return counts->send_bytes / counts->send_posted ?: mtu;
	return counts->largest_acked;
}

static bool check_mtu(struct rt_failure *failure, const struct rt_peer *peer, bool worked)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint64_t packet = rt_largest_packet(failure), largest = largest_success(qp);
	bool narrow = is_too_narrow(failure->engine, qp, packet) ||
		      is_too_narrow(peer->engine, peer->qp, packet);
	struct rt_finding *finding = &failure->finding;

	if (!narrow && (!worked || qp->direct || packet <= SMALL_PACKET || packet <= largest))
		return false;
	rt_conclude(finding, RT_CAUSE_NETWORK_MTU, RT_LIKELY,
		    "only small messages get through: the path does not carry packets as large as "
		    "path_mtu allows.");
	rt_evidence(finding,
		    "the largest request that succeeded had %s. With path_mtu %u, this one needs "
		    "packets of %" PRIu64 " plus headers.",
		    rt_counted(largest, "byte").text, rt_mtu_bytes(qp->attr.path_mtu), packet);
	rt_values(finding, RT_NUMBER("largest_success", largest),
		  RT_NUMBER("path_mtu", rt_mtu_bytes(qp->attr.path_mtu)),
		  RT_NUMBER("packet_payload", packet));
	if (!narrow)
		rt_alternative(finding, RT_CAUSE_LINK_LOST);
	rt_fix(finding,
	       "give both hosts and every hop the same MTU, or lower path_mtu. On RoCE, test the "
	       "path with `ping -M do -s %" PRIu64 " %s`.",
	       packet + RT_ROCE_HEADERS - 28,
	       rt_destination_text(&failure->engine->process, qp).text);
	return true;
}

static void name_port(struct rt_finding *finding, const struct rt_peer *down)
{
	const char *host = down->process->start.host.text;
	const char *device = rt_device_name(down->process, down->qp);
	uint32_t port = rt_port_number(down->process, down->qp);

	rt_conclude(finding, RT_CAUSE_LINK_LOST, RT_LIKELY,
		    "the path stopped working: %s port %u went down on host %s.", device, port,
		    host);
	rt_values(finding, RT_TEXT("port_down_host", host), RT_TEXT("port_down_device", device),
		  RT_NUMBER("port_down_port", port));
}

static void conclude_lost(struct rt_failure *failure, const struct rt_peer *down, bool worked)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	if (down)
		name_port(finding, down);
	else
		rt_conclude(finding, RT_CAUSE_LINK_LOST, RT_LIKELY,
			    "the path worked and then stopped, with the peer alive.");
	rt_evidence(finding, "it stopped about %s after the QP was made, with %s and %s complete.",
		    rt_seconds(rt_onset(failure) - qp->object.created.time).text,
		    rt_counted(qp->snapshot.send_completed, "signaled request").text,
		    rt_counted(qp->snapshot.recv_completed, "receive").text);
	rt_values(finding, RT_NUMBER("send_completed", qp->snapshot.send_completed),
		  RT_NUMBER("recv_completed", qp->snapshot.recv_completed));
	if (!down && !worked && rt_largest_packet(failure) > SMALL_PACKET)
		rt_alternative(finding, RT_CAUSE_NETWORK_MTU);
	rt_fix(finding, "check the cable, the switch port's log and any firewall between the two. "
			"A larger timeout rides out short outages.");
}

static void conclude_unreachable(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);

	rt_conclude(
		&failure->finding, RT_CAUSE_NETWORK_UNREACHABLE, RT_LIKELY,
		"both ends are set up correctly, and nothing ever got through between %s and %s.",
		rt_source_text(process, qp).text, rt_destination_text(process, qp).text);
	rt_fix(&failure->finding,
	       "check routes and firewalls (RoCE v2 uses UDP port 4791). To test the path, run "
	       "`ib_write_bw -d %s -x %u` on %s, and `ib_write_bw -d %s -x %u %s` on %s.",
	       rt_device_name(peer->process, peer->qp), peer->qp->attr.sgid_index,
	       peer->process->start.host.text, rt_device_name(process, qp), qp->attr.sgid_index,
	       peer->process->start.host.text, process->start.host.text);
}

void rt_blame_network(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool worked = rt_carried_traffic(&failure->engine->process, qp, peer);
	struct rt_peer ours = rt_own_end(failure);
	const struct rt_peer *down = outage_of(failure->engine, qp)	 ? &ours
				     : outage_of(peer->engine, peer->qp) ? peer
									 : NULL;

	/* rdma_cm's handshake takes the same path, so with rdma_cm the path once worked. */
	if (down || (!rt_check_interface(failure, peer) && !check_mtu(failure, peer, worked))) {
		if (down || worked || qp->id)
			conclude_lost(failure, down, worked);
		else
			conclude_unreachable(failure, peer);
	}
	state_path(failure, peer);
	rt_settle(failure, peer);
}

/* A network failure, and the two ends of its path. */
struct fault {
	struct rt_failure *failure;
	struct rt_side ends[2];
	uint64_t hosts[2], group;
	int shared; /* the end that it has in common with the rest of its group, or -1 */
};

typedef RT_LIST(struct fault) faults;

enum {
	PATH_SEEN,
	PATHS_OF_HOST
};

static uint64_t path_key(const struct fault *fault)
{
	return fault->hosts[0] < fault->hosts[1] ? rt_mix(fault->hosts[0], fault->hosts[1])
						 : rt_mix(fault->hosts[1], fault->hosts[0]);
}

static uintptr_t paths_of(const struct rt_map *counts, uint64_t host)
{
	return (uintptr_t)rt_map_get(counts, PATHS_OF_HOST, host);
}

/*
 * Groups each fault with the host whose port went down, or else with whichever of its two hosts has
 * more failed paths.
 */
static void choose_groups(faults *all)
{
	struct rt_map counts = { 0 };

	RT_EACH_ITEM(fault, *all) {
		if (rt_map_get(&counts, PATH_SEEN, path_key(fault)))
			continue;
		rt_remember(&counts, PATH_SEEN, path_key(fault), fault);
		for (int i = 0; i < 2; i++)
			rt_remember(&counts, PATHS_OF_HOST, fault->hosts[i],
				    (void *)(paths_of(&counts, fault->hosts[i]) + 1));
	}
	RT_EACH_ITEM(fault, *all) {
		uintptr_t ours = paths_of(&counts, fault->hosts[0]);
		uintptr_t theirs = paths_of(&counts, fault->hosts[1]);

		fault->shared = ours == theirs ? -1 : theirs > ours;
		/* Its own end comes last, and so counts for a QP that is connected to itself. */
		for (int i = 2; i-- > 0;)
			if (outage_of(fault->ends[i].engine, fault->ends[i].qp))
				fault->shared = i;
		fault->group =
			rt_mix(fault->failure->finding.id,
			       fault->shared < 0 ? path_key(fault) : fault->hosts[fault->shared]);
	}
	rt_map_free(&counts);
}

static uint64_t port_key(const struct rt_side *end)
{
	return rt_mix(rt_device_key(&end->engine->process, &end->qp->object),
		      rt_port_number(&end->engine->process, end->qp));
}

static void name_what_is_shared(const struct fault *first, size_t count)
{
	const struct rt_side *end = &first->ends[first->shared > 0];
	const struct rt_process *process = &end->engine->process;
	struct rt_finding *finding = &first->failure->finding;
	const char *host = process->start.host.text, *device = rt_device_name(process, end->qp);
	struct rt_text shared = rt_format("share host %s", host);
	uint32_t port = rt_port_number(process, end->qp);
	bool one_port = first->shared >= 0;

	for (size_t i = 1; one_port && i < count; i++)
		one_port = port_key(&first[i].ends[first[i].shared]) == port_key(end);
	if (first->shared >= 0)
		rt_text_value(finding, "shared_host", host);
	if (one_port) {
		rt_values(finding, RT_TEXT("shared_device", device),
			  RT_NUMBER("shared_port", port));
		shared = rt_format("share %s port %u of host %s", device, port, host);
	} else if (first->shared < 0) {
		shared = rt_format("are between hosts %s and %s", host,
				   first->ends[1].engine->process.start.host.text);
	}
	rt_set_text(&finding->cause, "%s All %zu failures %s.", finding->cause, count, shared.text);
}

/* A group is led by a failure on the host that its faults share, if there is one. */
static int by_group(const void *first, const void *second)
{
	const struct fault *a = first, *b = second;

	return RT_COMPARE(a->failure->finding.id, b->failure->finding.id) ?:
	       RT_COMPARE(a->group, b->group) ?: RT_COMPARE(a->shared != 0, b->shared != 0) ?: rt_by_importance(&a->failure, &b->failure);
}

/* The port's own event, or the time-out of a QP that was first used after the port went down. */
static bool is_sign_of_outage(const struct rt_failure *failure, const struct rt_outage *outage)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	return rt_raised(failure, IBV_EVENT_PORT_ERR) ||
	       (failure->finding.id == RT_CAUSE_PORT_DOWN && qp &&
		outage_of(failure->engine, qp) == outage);
}

static void fold_signs_of_outage(const struct fault *fault, struct rt_failure *root)
{
	for (int i = 0; i < 2; i++) {
		const struct rt_outage *outage =
			outage_of(fault->ends[i].engine, fault->ends[i].qp);

		if (!outage)
			continue;
		RT_EACH_FAILURE(other, fault->ends[i].engine)
			if (rt_is_open(other) && is_sign_of_outage(other, outage))
				rt_fold_under(other, root);
	}
}

/* Merges faults with one cause, and returns how many there are. */
static size_t merge_groups(struct fault *first, struct fault *end)
{
	struct fault *last = first, *leader = first;
	size_t groups = 1;

	for (; last + 1 < end && last[1].failure->finding.id == first->failure->finding.id; last++)
		groups += last[1].group != last->group;
	for (struct fault *fault = first; fault <= last; fault++) {
		if (groups <= GROUPS_KEPT_APART && fault->group != leader->group)
			leader = fault;
		if (fault != leader)
			rt_merge_into(leader->failure, fault->failure);
		fold_signs_of_outage(fault, leader->failure);
		if (groups <= GROUPS_KEPT_APART && fault != leader &&
		    (fault == last || fault[1].group != leader->group))
			name_what_is_shared(leader, fault + 1 - leader);
	}
	if (groups > GROUPS_KEPT_APART) {
		rt_number_value(&first->failure->finding, "separate_faults", groups);
		rt_set_text(&first->failure->finding.cause,
			    "%s The %td failures share no one host, so look at the switches.",
			    first->failure->finding.cause, last + 1 - first);
	}
	return last + 1 - first;
}

void rt_group_network_faults(const struct rt_job *job)
{
	RT_SCOPED faults all = { 0 };

	RT_EACH_IN_JOB(engine, failure, job) {
		struct rt_peer peer = rt_peer_of(job, failure);
		struct fault fault = { failure, .ends = { { engine, rt_failed_qp(failure), NULL },
							  { peer.engine, peer.qp, NULL } } };

		if (!rt_is_open_error(failure) || !rt_is_network_fault(failure) || !peer.qp ||
		    !rt_failed_qp(failure))
			continue;
		fault.hosts[0] = rt_kernel_key(&engine->process);
		fault.hosts[1] = rt_kernel_key(peer.process);
		RT_KEEP(all, fault);
	}
	choose_groups(&all);
	RT_SORT(all, by_group);
	for (size_t i = 0; i < all.count;)
		i += merge_groups(&all.item[i], &all.item[all.count]);
}
