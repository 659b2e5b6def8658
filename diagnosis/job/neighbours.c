/* Mistakes that one host makes and another suffers, before any connection exists between them. */
#include "diagnosis/job/steps.h"
#include "tracepoints/address.h"

/* With two adapters on one subnet, Linux by default answers ARP for either address from both. */
bool rt_check_interface(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_name *address = &rt_failed_qp(failure)->attr.dgid;
	const struct rt_ev_route *route = rt_route_taken(&failure->engine->process.host, address);
	const struct rt_ev_netdev_address *meant = rt_own_address(&peer->process->host, address),
					  *got;
	struct rt_finding *finding = &failure->finding;

	if (!route || !meant || !route->neighbour.text[0] || route->gateway.text[0] ||
	    !strcmp(meant->mac.text, route->neighbour.text))
		return false;
	got = RT_FIND(peer->process->host.addresses, each,
		      !strcmp(each->mac.text, route->neighbour.text));
	if (!got)
		return false;
	rt_conclude(finding, RT_CAUSE_WRONG_INTERFACE, RT_LIKELY,
		    "%s is on the peer's %s, but this host sends its packets to the peer's %s.",
		    meant->address.text, meant->netdev.text, got->netdev.text);
	rt_evidence(finding,
		    "the neighbour entry here has %s, which is the MAC of %s. That of %s is %s.",
		    got->mac.text, got->netdev.text, meant->netdev.text, meant->mac.text);
	rt_values(finding, RT_TEXT("neighbour", got->mac.text),
		  RT_TEXT("peer_mac", meant->mac.text),
		  RT_TEXT("peer_wrong_netdev", got->netdev.text));
	rt_fix(finding,
	       "on the peer's host, set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2, and "
	       "route each address by its own interface. Then flush the neighbour entry here.");
	return true;
}

/* Stock tools leave is_global at 0 also if the GID that they were sent is all zeros. */
void rt_explain_missing_gid(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_process *ours = &failure->engine->process;

	if (failure->finding.id != RT_CAUSE_GRH_REQUIRED || !ours->has_read_a_gid)
		return;
	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *theirs = &engine->process;

		if (!theirs->last_gid_query.context || theirs->has_read_a_gid ||
		    !theirs->newest[RT_KIND_QP] || rt_other_jobs(ours, theirs) ||
		    !RT_COUNT_ALIVE(struct rt_qp, qp, theirs, RT_KIND_QP,
				    qp->made.qp_num == failure->event.modify_qp.dest_qp_num))
			continue;
		rt_conclude(&failure->finding, RT_CAUSE_GID_INDEX, RT_LIKELY,
			    "GID index %d is empty at the peer, %s, so the GID that it sent is all "
			    "zeros.",
			    theirs->last_gid_query.index, rt_who(theirs).text);
		rt_evidence(&failure->finding,
			    "this side then left is_global at 0, which RoCE refuses.");
		rt_number_value(&failure->finding, "peer_sgid_index", theirs->last_gid_query.index);
		rt_fix(&failure->finding,
		       "give the peer a GID index that `rdmatrace doctor` lists on its host.");
		rt_name_peer(failure, &(struct rt_peer){ .engine = engine, .process = theirs });
		return;
	}
}
