/* With both ends alive and in agreement, the path between them is left. No trace can prove it. */
#include "diagnosis/job/rules.h"

#define ROCE_HEADERS 60	    /* IPv4, UDP, BTH, RETH and ICRC */
#define SMALL_PACKET 512    /* every link carries this much */
#define GROUPS_KEPT_APART 3 /* more separate faults than this are one fault of the fabric */

static const struct rt_outage *outage_of(const struct rt_engine *engine, const struct rt_qp *qp)
{
	const struct rt_process *process = &engine->process;
	const struct rt_outage *outage =
		rt_outage(&process->host, rt_device_of(process, &qp->object)->name.text,
			  rt_port_number(process, qp));

	return outage && outage->time > qp->object.created.time ? outage : NULL;
}

static void state_side(struct rt_finding *finding, const struct rt_engine *engine,
		       const struct rt_qp *qp)
{
	const struct rt_process *process = &engine->process;
	const struct rt_ev_port *port = rt_port_of(process, qp);
	const struct rt_outage *outage = outage_of(engine, qp);
	struct rt_text line = rt_format("%s is at %s, on %s port %u", rt_qp_text(engine, qp).text,
					rt_source_text(process, qp).text,
					rt_device_of(process, &qp->object)->name.text,
					rt_port_number(process, qp));

	if (port && port->netdev.text[0])
		rt_extend(&line, " (%s, MTU %u)", port->netdev.text, port->netdev_mtu);
	if (outage)
		rt_extend(&line, ", which went to %s",
			  rt_named(rt_port_state_names, outage->port.state).text);
	rt_evidence(finding, "%s.", line.text);
	if (process->host.counters && *process->host.counters)
		rt_evidence(finding, "its port's counters: %s.", process->host.counters);
}

static void state_path(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	rt_state_requests(failure);
	state_side(finding, failure->engine, qp);
	state_side(finding, peer->engine, peer->qp);
	rt_evidence(finding, "the peer was still running %s this side stopped hearing from it.",
		    rt_when_text(peer, peer->engine->process.last_time, rt_onset(failure)).text);
	if (rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR))
		rt_evidence(finding, "timeout %u and retry_cnt %u let it retry for about %s.",
			    qp->attr.timeout, qp->attr.retry_cnt,
			    rt_seconds((INT64_C(4096) << (qp->attr.timeout & 31)) *
				       (qp->attr.retry_cnt + 1))
				    .text);
	if (rt_route_to(&process->host, &qp->attr.dgid) && process->host.route.route_error)
		rt_evidence(finding, "this host has no route to %s.",
			    rt_destination_text(process, qp).text);
}

/* The payload of the largest packet that the failed request needs. */
static uint64_t packet_size(const struct rt_failure *failure, uint64_t *length)
{
	uint64_t mtu = rt_mtu_bytes(rt_failed_qp(failure)->attr.path_mtu);

	*length = 0;
	RT_EACH_ITEM(request, failure->requests)
		*length = request->wr.length > *length ? request->wr.length : *length;
	return mtu < *length ? mtu : *length;
}

static bool is_too_narrow(const struct rt_engine *engine, const struct rt_qp *qp, uint64_t packet)
{
	const struct rt_process *process = &engine->process;
	const struct rt_ev_port *port = rt_port_of(process, qp);

	return port && port->link_layer == IBV_LINK_LAYER_ETHERNET && port->netdev_mtu &&
	       port->netdev_mtu < packet + ROCE_HEADERS;
}

/* Requests that the ring no longer holds show only in the average. */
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
	uint64_t length, packet = packet_size(failure, &length), largest = largest_success(qp);
	bool narrow = is_too_narrow(failure->engine, qp, packet) ||
		      is_too_narrow(peer->engine, peer->qp, packet);
	struct rt_finding *finding = &failure->finding;

	if (!narrow && (!worked || packet <= SMALL_PACKET || packet <= largest))
		return false;
	rt_conclude(finding, RT_CAUSE_NETWORK_MTU, RT_LIKELY,
		    "only small messages get through: the path does not carry packets as large as "
		    "path_mtu allows.");
	rt_evidence(finding,
		    "the largest request that succeeded had %s. This one has %" PRIu64
		    ", which path_mtu %u cuts into packets of %" PRIu64 " plus headers.",
		    rt_counted(largest, "byte").text, length, rt_mtu_bytes(qp->attr.path_mtu),
		    packet);
	if (!narrow)
		rt_alternative(finding, RT_CAUSE_LINK_LOST);
	rt_fix(finding,
	       "give both hosts and every hop the same MTU, or lower path_mtu. On RoCE, test the "
	       "path with `ping -M do -s %" PRIu64 " %s`.",
	       packet + ROCE_HEADERS - 28, rt_destination_text(&failure->engine->process, qp).text);
	return true;
}

/* Soft-RoCE fails the QP, with nothing but a flush, when its own host will not send a packet. */
bool rt_check_own_link(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint64_t length, packet = packet_size(failure, &length);
	struct rt_peer itself = { .engine = failure->engine, .qp = qp };

	if (!rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) || rt_is_on_receive(failure) ||
	    rt_is_network_fault(failure) || !rt_is_soft_roce(rt_device_of(process, &qp->object)) ||
	    RT_FIND(failure->requests, request, rt_is_read(&request->wr)) ||
	    !is_too_narrow(failure->engine, qp, packet) || !check_mtu(failure, &itself, false))
		return false;
	rt_state_requests(failure);
	state_side(&failure->finding, failure->engine, qp);
	failure->secondary = false;
	return true;
}

static void conclude_lost(struct rt_failure *failure, const struct rt_peer *peer, bool worked)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_engine *down = outage_of(failure->engine, qp)	   ? failure->engine
				       : outage_of(peer->engine, peer->qp) ? peer->engine
									   : NULL;
	struct rt_finding *finding = &failure->finding;
	uint64_t length;

	rt_conclude(finding, RT_CAUSE_LINK_LOST, RT_LIKELY,
		    "the path worked and then stopped, with the peer alive%s%s.",
		    down ? ": the port went down on host " : "",
		    down ? down->process.start.host.text : "");
	rt_evidence(finding, "it stopped about %s after the QP was made, with %s and %s complete.",
		    rt_seconds(rt_onset(failure) - qp->object.created.time).text,
		    rt_counted(qp->snapshot.send_completed, "signaled request").text,
		    rt_counted(qp->snapshot.recv_completed, "receive").text);
	if (!down && !worked && packet_size(failure, &length) > SMALL_PACKET)
		rt_alternative(finding, RT_CAUSE_NETWORK_MTU);
	rt_fix(finding,
	       "check the cable, the switch port's log and any firewall between the two. A "
	       "larger timeout rides out short outages.");
}

static void conclude_unreachable(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_process *theirs = &peer->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	rt_conclude(finding, RT_CAUSE_NETWORK_UNREACHABLE, RT_LIKELY,
		    "both ends are set up correctly, and nothing ever got through between %s and "
		    "%s.",
		    rt_source_text(process, qp).text, rt_destination_text(process, qp).text);
	rt_fix(finding,
	       "check routes and firewalls (RoCE v2 uses UDP port 4791). To test the path, run "
	       "`ib_write_bw -d %s -x %u` on %s, and `ib_write_bw -d %s -x %u %s` on %s.",
	       rt_device_of(theirs, &peer->qp->object)->name.text, peer->qp->attr.sgid_index,
	       theirs->start.host.text, rt_device_of(process, &qp->object)->name.text,
	       qp->attr.sgid_index, theirs->start.host.text, process->start.host.text);
}

void rt_blame_network(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool worked = rt_carried_traffic(&failure->engine->process, qp, peer);
	bool down = outage_of(failure->engine, qp) || outage_of(peer->engine, peer->qp);

	/* rdma_cm's handshake takes the same path. */
	if (down || !check_mtu(failure, peer, worked)) {
		if (worked || qp->id)
			conclude_lost(failure, peer, worked);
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

/* Each goes with the host whose port went down, or else with the one that more failures share. */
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
		for (int i = 0; i < 2; i++)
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
	const struct rt_process *process = &end->engine->process;

	return rt_mix(rt_device_key(process, &end->qp->object), rt_port_number(process, end->qp));
}

static void name_what_is_shared(const struct fault *first, size_t count)
{
	const struct rt_side *end = &first->ends[first->shared > 0];
	const struct rt_process *process = &end->engine->process;
	struct rt_finding *finding = &first->failure->finding;
	bool one_port = first->shared >= 0;

	for (size_t i = 1; one_port && i < count; i++)
		one_port = port_key(&first[i].ends[first[i].shared]) == port_key(end);
	if (one_port)
		rt_set_text(&finding->cause, "%s All %zu failures share %s port %u of host %s.",
			    finding->cause, count,
			    rt_device_of(process, &end->qp->object)->name.text,
			    rt_port_number(process, end->qp), process->start.host.text);
	else if (first->shared >= 0)
		rt_set_text(&finding->cause, "%s All %zu failures share host %s.", finding->cause,
			    count, process->start.host.text);
	else
		rt_set_text(&finding->cause, "%s All %zu failures are between hosts %s and %s.",
			    finding->cause, count, process->start.host.text,
			    first->ends[1].engine->process.start.host.text);
}

static int by_group(const void *first, const void *second)
{
	const struct fault *a = first, *b = second;

	return RT_COMPARE(a->failure->finding.id, b->failure->finding.id) ?:
	       RT_COMPARE(a->group, b->group) ?: rt_by_importance(&a->failure, &b->failure);
}

/* What a process makes of its own port's going down is the same fault. */
static void fold_port_events(const struct fault *fault, struct rt_failure *root)
{
	for (int i = 0; i < 2; i++)
		RT_EACH_FAILURE(event, fault->ends[i].engine)
			if (rt_is_open(event) && event->event.type == RT_EV_ibv_get_async_event &&
			    event->event.async_event.event_type == IBV_EVENT_PORT_ERR &&
			    outage_of(fault->ends[i].engine, fault->ends[i].qp))
				rt_fold_under(event, root);
}

/* Merges faults with one cause, and returns how many there are. */
static size_t merge_groups(const struct rt_job *job, struct fault *first, struct fault *end)
{
	struct fault *last = first, *leader = first;
	size_t groups = 1;

	for (; last + 1 < end && last[1].failure->finding.id == first->failure->finding.id; last++)
		groups += last[1].group != last->group;
	for (struct fault *fault = first; fault <= last; fault++) {
		if (groups <= GROUPS_KEPT_APART && fault->group != leader->group)
			leader = fault;
		if (fault != leader)
			rt_merge_into(job, leader->failure, fault->failure);
		fold_port_events(fault, leader->failure);
		if (groups <= GROUPS_KEPT_APART && fault != leader &&
		    (fault == last || fault[1].group != leader->group))
			name_what_is_shared(leader, fault + 1 - leader);
	}
	if (groups > GROUPS_KEPT_APART)
		rt_set_text(&first->failure->finding.cause,
			    "%s The %td failures share no one host, so look at the switches.",
			    first->failure->finding.cause, last + 1 - first);
	return last + 1 - first;
}

bool rt_is_network_fault(const struct rt_failure *failure)
{
	return failure->finding.id == RT_CAUSE_NETWORK_UNREACHABLE ||
	       failure->finding.id == RT_CAUSE_NETWORK_MTU ||
	       failure->finding.id == RT_CAUSE_LINK_LOST;
}

void rt_group_network_faults(const struct rt_job *job)
{
	faults all = { 0 };

	RT_EACH_PROCESS(engine, job) {
		RT_EACH_FAILURE(failure, engine) {
			struct rt_peer peer;

			if (!rt_is_open_error(failure) || !rt_is_network_fault(failure))
				continue;
			peer = rt_peer_of(job, failure);
			if (peer.qp && rt_failed_qp(failure))
				RT_KEEP(all, (struct fault){
						     failure,
						     { { engine, rt_failed_qp(failure), NULL },
						       { peer.engine, peer.qp, NULL } },
						     .hosts = { rt_kernel_key(&engine->process),
								rt_kernel_key(
									&peer.engine->process) } });
		}
	}
	choose_groups(&all);
	RT_SORT(all, by_group);
	for (size_t i = 0; i < all.count;)
		i += merge_groups(job, &all.item[i], &all.item[all.count]);
	free(all.item);
}
