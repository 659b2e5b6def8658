/* The path of a QP or an address handle: its global route, its source GID and its peer. */
#include "diagnosis/rules/list.h"

#define GIDS_SHOWN 8

const struct rt_gid_setting rt_gid_settings[] = {
	{ "NCCL_IB_GID_INDEX", { "libnccl", "librccl" } },
	{ "NVSHMEM_IB_GID_INDEX", { "libnvshmem_host" } },
	{ "UCX_IB_GID_INDEX", { "libuct" } },
	{ "FI_VERBS_GID_IDX", { "libfabric" } },
	{ 0 },
};

const struct rt_ev_port *rt_port_of_path(const struct rt_failure *failure,
					 const struct rt_path *path)
{
	return rt_port(&failure->engine->process.host, rt_failed_device(failure)->name.text,
		       path->port_num);
}

struct rt_text rt_gid_slot_text(const struct rt_ev_gid *gid)
{
	return rt_format("index %u (%s, %s%s%s)", gid->gid_index, rt_address_plain(&gid->gid).text,
			 gid->gid_type.text, gid->netdev.text[0] ? ", " : "", gid->netdev.text);
}

static bool same_kind(const struct rt_name *a, const struct rt_name *b)
{
	return rt_address_is_ipv4(a) == rt_address_is_ipv4(b) &&
	       rt_address_is_link_local(a) == rt_address_is_link_local(b);
}

/* True if the kernel would send from this GID, or the peer is on its subnet. */
static bool leads_to(const struct rt_host *host, const struct rt_ev_gid *gid,
		     const struct rt_name *peer)
{
	const struct rt_ev_netdev_address *own = rt_own_address(host, &gid->gid);
	const struct rt_ev_route *route = rt_route_to(host, peer);

	return (own && rt_address_in_subnet(peer, &own->address, own->prefix_length)) ||
	       (route && !route->route_error && rt_address_equal(&route->source, &gid->gid));
}

/* The better a GID suits, the higher. Each virtue outweighs all those listed after it. */
static int merit(const struct rt_host *host, const struct rt_ev_gid *gid,
		 const struct rt_name *peer)
{
	const bool virtues[] = { peer && same_kind(&gid->gid, peer),
				 peer && leads_to(host, gid, peer),
				 !rt_address_is_link_local(&gid->gid),
				 strstr(gid->gid_type.text, "v2"), rt_address_is_ipv4(&gid->gid) };
	int score = 0;

	for (size_t i = 0; i < RT_COUNT(virtues); i++)
		score = score * 2 + virtues[i];
	return score;
}

const struct rt_ev_gid *rt_best_gid(const struct rt_host *host, const struct rt_ev_port *port,
				    const struct rt_name *peer)
{
	const struct rt_ev_gid *best = NULL;

	RT_EACH_ITEM(gid, host->gids)
		if (RT_ON_PORT(gid, port->device.text, port->port_num) &&
		    (!best || merit(host, gid, peer) > merit(host, best, peer)))
			best = gid;
	return best;
}

/* The library that made the call, if it is a known one; otherwise each that is loaded or set up. */
static struct rt_text how_to_set(const struct rt_failure *failure, uint32_t index)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_binary *caller = rt_binary_at(process, failure->event.site.caller);
	struct rt_text text = { "" };

	for (const struct rt_gid_setting *each = rt_gid_settings; each->variable; each++) {
		bool in_use = rt_variable(&process->host, each->variable);

		for (const char *const *library = each->libraries; *library; library++) {
			if (caller && strstr(caller->path, *library))
				return rt_format("set %s=%u", each->variable, index);
			in_use = in_use || rt_software(&process->host, *library);
		}
		if (in_use)
			rt_extend(&text, "%s %s=%u", text.text[0] ? " or" : "set", each->variable,
				  index);
	}
	return text.text[0] ? text : rt_format("set grh.sgid_index to %u", index);
}

static void set_source_values(struct rt_finding *finding, const struct rt_ev_gid *gid)
{
	rt_values(finding, RT_NUMBER("sgid_index", gid->gid_index),
		  RT_TEXT("sgid", rt_address_plain(&gid->gid).text),
		  RT_TEXT("gid_type", gid->gid_type.text));
}

static void advise_gid(struct rt_failure *failure, const struct rt_ev_port *port,
		       const struct rt_name *peer)
{
	const struct rt_host *host = &failure->engine->process.host;
	struct rt_finding *finding = &failure->finding;
	/* A link-local or empty GID is the peer's mistake, and is not one to follow. */
	bool follow = !rt_address_is_link_local(peer) && !rt_address_is_wildcard(peer);
	const struct rt_ev_gid *best = rt_best_gid(host, port, follow ? peer : NULL);
	size_t shown = 0;

	RT_EACH_ITEM(gid, host->gids)
		if (RT_ON_PORT(gid, port->device.text, port->port_num) && shown++ < GIDS_SHOWN)
			rt_evidence(finding, "%s port %u has %s.", port->device.text,
				    port->port_num, rt_gid_slot_text(gid).text);
	for (const struct rt_gid_setting *each = rt_gid_settings; each->variable; each++)
		if (rt_variable(host, each->variable))
			rt_evidence(finding, "%s is %s.", each->variable,
				    rt_variable(host, each->variable));
	if (!best || (follow && !same_kind(&best->gid, peer))) {
		rt_fix(finding,
		       "no GID here fits: give %s an address on the peer's network, or have the "
		       "peer use a GID like one of these.",
		       port->netdev.text[0] ? port->netdev.text : "the port's interface");
		return;
	}
	rt_values(finding, RT_NUMBER("usable_gid_index", best->gid_index),
		  RT_TEXT("usable_gid", rt_address_plain(&best->gid).text));
	rt_fix(finding,
	       "use GID %s%s: %s, and send that GID to the peer. Indexes can differ between hosts.",
	       rt_gid_slot_text(best).text, follow ? "" : " here, and its counterpart at the peer",
	       how_to_set(failure, best->gid_index).text);
}

bool rt_rule_grh_required(struct rt_failure *failure)
{
	const struct rt_ev_port *port;
	struct rt_path path;

	if (failure->event.error != EINVAL || !rt_path_in(&failure->event, &path) ||
	    path.is_global || rt_failed_device(failure)->transport_type != IBV_TRANSPORT_IB)
		return false;
	port = rt_port_of_path(failure, &path);
	if (!port || port->link_layer != IBV_LINK_LAYER_ETHERNET)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_GRH_REQUIRED, RT_CONFIRMED,
		    "is_global is 0, but %s port %u is RoCE, which has no LIDs and addresses peers "
		    "by GID.",
		    port->device.text, port->port_num);
	rt_values(&failure->finding, RT_NUMBER("is_global", 0));
	advise_gid(failure, port, &(struct rt_name){ "::" });
	rt_fix(&failure->finding,
	       "set is_global to 1 and grh.dgid to the peer's GID (stock tools take -g or -x); %s",
	       failure->finding.fix ?: "");
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

/* Stock tools leave is_global at 0 if the GID that they have read is all zeros. */
bool rt_rule_gid_was_empty(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_query_gid *query = &process->last_gid_query;
	const struct rt_ev_port *port;
	struct rt_path path;

	if (!query->context || process->has_read_a_gid || !rt_rule_grh_required(failure))
		return false;
	rt_path_in(&failure->event, &path);
	port = rt_port_of_path(failure, &path);
	rt_conclude(&failure->finding, RT_CAUSE_GID_INDEX, RT_CONFIRMED,
		    "GID index %d of %s port %u is empty.", query->index, port->device.text,
		    port->port_num);
	rt_evidence(&failure->finding,
		    "the program read that slot, found no GID, and left is_global at 0.");
	rt_values(&failure->finding, RT_NUMBER("sgid_index", query->index),
		  RT_NUMBER("is_global", 0));
	advise_gid(failure, port, &(struct rt_name){ "::" });
	return true;
}

static const char *kind_of(const struct rt_name *address)
{
	return rt_address_is_ipv4(address)	   ? "IPv4"
	       : rt_address_is_link_local(address) ? "link-local"
						   : "global IPv6";
}

static bool slot_is_empty(struct rt_failure *failure, const struct rt_ev_port *port, uint32_t index)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_ev_gid *before =
		rt_first_gid(host, port->device.text, port->port_num, index);

	if (rt_gid(host, port->device.text, port->port_num, index))
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_GID_INDEX, RT_CONFIRMED,
		    "GID index %u of %s port %u is empty.", index, port->device.text,
		    port->port_num);
	rt_values(&failure->finding, RT_NUMBER("sgid_index", index));
	if (!before)
		return true;
	rt_values(&failure->finding, RT_TEXT("former_sgid", rt_address_plain(&before->gid).text));
	rt_evidence(&failure->finding,
		    "it held %s earlier; GIDs move when addresses or links come and go.",
		    rt_address_plain(&before->gid).text);
	return true;
}

static bool is_unresolved(int error)
{
	return error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH ||
	       error == ENODEV;
}

static bool cannot_reach(struct rt_failure *failure, const struct rt_ev_port *port,
			 const struct rt_path *path)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_ev_gid *gid =
		rt_gid(host, port->device.text, port->port_num, path->sgid_index);
	const struct rt_ev_gid *best = rt_best_gid(host, port, &path->dgid),
			       *usual = rt_best_gid(host, port, NULL);
	struct rt_finding *finding = &failure->finding;
	struct rt_name peer = rt_address_plain(&path->dgid);
	bool unresolved = is_unresolved(failure->event.error);

	if (!gid || !best || !usual || port->link_layer != IBV_LINK_LAYER_ETHERNET)
		return false;
	if (rt_address_is_wildcard(&peer))
		rt_conclude(finding, RT_CAUSE_GID_INDEX, RT_LIKELY,
			    "the peer's GID is all zeros: it read an empty slot, or never sent its "
			    "GID.");
	else if (!same_kind(&gid->gid, &peer))
		rt_conclude(
			finding, RT_CAUSE_GID_INDEX,
			rt_address_is_ipv4(&gid->gid) != rt_address_is_ipv4(&peer) ? RT_CONFIRMED
										   : RT_LIKELY,
			"GID %s is %s, and cannot reach the peer's GID %s, which is %s.",
			rt_gid_slot_text(gid).text, kind_of(&gid->gid), peer.text, kind_of(&peer));
	else if (unresolved && rt_address_is_link_local(&peer) &&
		 !rt_address_is_link_local(&usual->gid))
		rt_conclude(
			finding, RT_CAUSE_GID_INDEX, RT_LIKELY,
			"GID %s is link-local, and the peer's, %s, does not answer on that link.",
			rt_gid_slot_text(gid).text, peer.text);
	else if (unresolved && !leads_to(host, gid, &peer) && leads_to(host, best, &peer) &&
		 strcmp(gid->netdev.text, best->netdev.text) != 0)
		rt_conclude(finding, RT_CAUSE_GID_INDEX, RT_LIKELY,
			    "GID %s is not on the network that leads to the peer, %s.",
			    rt_gid_slot_text(gid).text, peer.text);
	else
		return false;
	set_source_values(finding, gid);
	return true;
}

bool rt_rule_gid_index(struct rt_failure *failure)
{
	const struct rt_ev_port *port;
	struct rt_path path;

	if (!rt_path_in(&failure->event, &path) || !path.is_global ||
	    failure->event.error == ENOMEM)
		return false;
	port = rt_port_of_path(failure, &path);
	if (!port ||
	    !(slot_is_empty(failure, port, path.sgid_index) || cannot_reach(failure, port, &path)))
		return false;
	advise_gid(failure, port, &path.dgid);
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

bool rt_rule_gid_moved(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_ev_port *port = qp ? rt_port(RT_PORT_OF(process, qp)) : NULL;
	const struct rt_ev_gid *before;

	if (!port || !rt_got_no_answer(failure) || !qp->attr.is_global)
		return false;
	before = rt_first_gid(RT_PORT_OF(process, qp), qp->attr.sgid_index);
	if (!before || rt_gid(RT_PORT_OF(process, qp), qp->attr.sgid_index))
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_GID_INDEX, RT_LIKELY,
		    "the QP sends from GID %s, and that slot has since been emptied.",
		    rt_gid_slot_text(before).text);
	rt_values(&failure->finding, RT_NUMBER("sgid_index", before->gid_index),
		  RT_TEXT("former_sgid", rt_address_plain(&before->gid).text));
	rt_state_requests(failure);
	advise_gid(failure, port, &qp->attr.dgid);
	return true;
}

bool rt_rule_qp_peer_unresolved(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	struct rt_finding *finding = &failure->finding;
	const struct rt_ev_gid *gid;
	const char *netdev;
	struct rt_path path;

	if (!rt_path_in(&failure->event, &path) || !path.is_global ||
	    !is_unresolved(failure->event.error))
		return false;
	gid = rt_gid(host, rt_failed_device(failure)->name.text, path.port_num, path.sgid_index);
	if (!gid || !gid->netdev.text[0])
		return false;
	netdev = gid->netdev.text;
	rt_conclude(finding, RT_CAUSE_QP_PEER_UNRESOLVED,
		    failure->event.error == ENODEV ? RT_LIKELY : RT_CONFIRMED,
		    "the peer's address, %s, could not be resolved on %s: there is no route, or no "
		    "neighbour answers.",
		    rt_address_plain(&path.dgid).text, netdev);
	rt_evidence(finding, "RoCE looks up the peer's MAC address in this call, from GID %s.",
		    rt_gid_slot_text(gid).text);
	rt_state_route(finding, host, &path.dgid);
	set_source_values(finding, gid);
	rt_values(finding, RT_TEXT("netdev", netdev));
	rt_fix(finding, "check the GID that the peer sent, and that `ping -I %s %s` works.", netdev,
	       rt_address_plain(&path.dgid).text);
	return rt_hold_for(failure, RT_EXCUSE_RETRY); /* NCCL tries again while ARP catches up */
}

void rt_state_source(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_ev_port *port =
		qp && qp->attr.is_global ? rt_port(RT_PORT_OF(process, qp)) : NULL;
	const struct rt_ev_gid *gid =
		port ? rt_gid(RT_PORT_OF(process, qp), qp->attr.sgid_index) : NULL;
	const struct rt_ev_gid *usual = gid ? rt_best_gid(&process->host, port, NULL) : NULL;

	if (gid) {
		rt_evidence(finding, "this QP sends from GID %s.", rt_gid_slot_text(gid).text);
		set_source_values(finding, gid);
	}
	if (usual && !qp->answered_by && port->link_layer == IBV_LINK_LAYER_ETHERNET &&
	    (rt_address_is_link_local(&gid->gid) > rt_address_is_link_local(&usual->gid) ||
	     strcmp(gid->gid_type.text, usual->gid_type.text) != 0)) {
		rt_values(finding, RT_NUMBER("usable_gid_index", usual->gid_index));
		rt_candidate(finding, "qp.gid-index: that GID does not cross routers; %s does.",
			     rt_gid_slot_text(usual).text);
	}
	rt_state_counters(finding, process, qp, "the");
}
