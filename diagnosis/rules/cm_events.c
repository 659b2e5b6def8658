/* The connection manager's rarer events and reject reasons. */
#include "diagnosis/rules/list.h"

static bool is_event(const struct rt_failure *failure, enum rdma_cm_event_type type)
{
	return failure->event.type == RT_EV_rdma_get_cm_event &&
	       failure->event.cm_event.event == (int)type;
}

bool rt_rule_neighbour_changed(struct rt_failure *failure)
{
	const struct rt_ev_route *route =
		rt_route_taken(&failure->engine->process.host, &failure->peer.addr);
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_finding *finding = &failure->finding;
	bool ended = id && (id->disconnected || rt_happened(&id->closed));

	if (!is_event(failure, RDMA_CM_EVENT_UNREACHABLE) || !id || !rt_happened(&id->established))
		return false;
	rt_conclude(finding, RT_CAUSE_CM_NEIGHBOUR_CHANGED, RT_LIKELY,
		    "the link address of %s changed, and the kernel reports that to every id that "
		    "was resolved to it.",
		    failure->peer.addr.text);
	rt_evidence(finding, "this id was established %s earlier%s, so no request went unanswered.",
		    rt_seconds(failure->event.time - id->established.time).text,
		    ended ? " and is already disconnected" : "");
	rt_text_value(finding, "id_state", ended ? "disconnected" : "established");
	if (route && route->neighbour.text[0]) {
		rt_evidence(finding, "the neighbour entry on %s is now %s.", route->netdev.text,
			    route->neighbour.text);
		rt_text_value(finding, "neighbour", route->neighbour.text);
	}
	rt_fix(finding, "accept RDMA_CM_EVENT_UNREACHABLE in every state: reconnect if the id is "
			"connected, and otherwise ignore it.");
	return rt_hold_for(failure, RT_EXCUSE_CARRIED_ON);
}

bool rt_rule_stale_connection(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	if (!is_event(failure, RDMA_CM_EVENT_REJECTED) ||
	    failure->event.cm_event.reject_reason != RT_REJECT_STALE)
		return false;
	rt_conclude(finding, RT_CAUSE_CM_STALE, RT_CONFIRMED,
		    "the peer at %s still holds an old connection with this side's QP number.",
		    rt_endpoint(&failure->peer).text);
	rt_evidence(
		finding,
		"10 is a reject reason, not an errno. The peer's kernel gives it when a host that "
		"rebooted, or lost its link, uses a number again%s.",
		qp ? rt_format(", here 0x%x", qp->made.qp_num).text : "");
	rt_fix(finding,
	       "try again with a new id. The rejection makes the peer drop the old connection.");
	return rt_hold_for(failure, RT_EXCUSE_CONNECTED);
}

/* The numbers are those of the InfiniBand specification, in ranges. */
static const struct reason {
	uint32_t first, last;
	const char *meaning, *fix;
} reasons[] = {
	{ 1, 3, "had no QP or no resources left for it", "look for a limit or a leak at the peer" },
	{ 4, 4, "gave up waiting for this side's answer",
	  "take and answer CM events sooner, and check the path for loss" },
	{ 5, 5, "does not support this kind of request", "check the port space and the QP type" },
	{ 6, 7, "did not know the connection that was meant",
	  "try again; the peer has probably restarted or given up" },
	{ 9, 9, "uses another transport on that port", "give both sides the same QP type" },
	{ 11, 11, "has no such reliable datagram channel", "give both sides the same QP type" },
	{ 12, 13, "does not have the GID or LID that the request named",
	  "check that both sides use the same RoCE version, and that the peer's address has not "
	  "moved" },
	{ 14, 17, "refused the path's service level, traffic class, hop limit or rate",
	  "check the type of service that is set here against the fabric's settings" },
	{ 18, 23, "refused the alternate path", "connect without an alternate path" },
	{ 24, 25, "redirected the request to another port", "connect to that port's own address" },
	{ 26, 26, "cannot use this path MTU", "give both hosts' interfaces the same MTU" },
	{ 27, 27, "cannot serve as many reads at once as were asked for", "lower initiator_depth" },
	{ 29, 29, "refused the RNR retry count", "pass an rnr_retry_count from 0 to 7" },
	{ 30, 30, "already has a connection with this id", "try again with a new id" },
	{ 31, 31, "speaks another version of the connection manager", "update the older side" },
	{ 32, 33, "refused the path's flow label", "connect without a flow label" },
	{ 35, 35, "does not support the vendor options (ECE) that were asked for",
	  "connect without ECE, or use the same firmware on both sides" },
};

bool rt_rule_reject_reason(struct rt_failure *failure)
{
	uint32_t number = failure->event.cm_event.reject_reason;

	for (size_t i = 0; is_event(failure, RDMA_CM_EVENT_REJECTED) && i < RT_COUNT(reasons);
	     i++) {
		if (number < reasons[i].first || number > reasons[i].last)
			continue;
		rt_conclude(&failure->finding, RT_CAUSE_CM_REJECTED, RT_CONFIRMED,
			    "the peer at %s %s.", rt_endpoint(&failure->peer).text,
			    reasons[i].meaning);
		rt_evidence(&failure->finding, "%u is a reject reason, not an errno: %s.", number,
			    RT_NAME_OF(reject_reason, number));
		rt_fix(&failure->finding, "%s.", reasons[i].fix);
		return rt_hold_for(failure, RT_EXCUSE_OTHER_CONNECTION);
	}
	return false;
}

/* These come last, so a more exact cause has already been looked for. */
bool rt_rule_cm_error_event(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;

	if (is_event(failure, RDMA_CM_EVENT_CONNECT_ERROR) ||
	    is_event(failure, RDMA_CM_EVENT_UNREACHABLE)) {
		rt_conclude(finding, RT_CAUSE_CM_HANDSHAKE_FAILED, RT_POSSIBLE,
			    "the handshake with %s had begun, and could not be finished.",
			    rt_endpoint(&failure->peer).text);
		rt_candidate(finding,
			     "this side's QP could not be moved to RTR or RTS, as when the "
			     "program has moved it itself.");
		rt_candidate(finding, "the peer went away, or its answer was malformed.");
		rt_fix(finding,
		       "look for a failed ibv_modify_qp just before, with `rdmatrace show`, "
		       "and at the peer's output.");
	} else if (is_event(failure, RDMA_CM_EVENT_MULTICAST_ERROR)) {
		rt_conclude(finding, RT_CAUSE_CM_MULTICAST_FAILED, RT_POSSIBLE,
			    "the multicast group could not be joined, or its membership was lost.");
		rt_candidate(finding, "the subnet manager restarted, or refused the group's MTU, "
				      "rate or partition.");
		rt_candidate(finding, "the QP could not be attached: it is not UD, or the adapter "
				      "has no more groups.");
		rt_fix(finding, "leave the group and join it again; if that fails, read the subnet "
				"manager's log.");
	} else if (is_event(failure, RDMA_CM_EVENT_ADDR_ERROR) ||
		   is_event(failure, RDMA_CM_EVENT_ROUTE_ERROR)) {
		rt_conclude(finding, RT_CAUSE_CM_PEER_UNRESOLVED, RT_POSSIBLE,
			    "no RDMA path to %s was found.", failure->peer.addr.text);
		rt_state_route(finding, &failure->engine->process.host, &failure->peer.addr);
		rt_candidate(finding,
			     "the source address has no GID of the type that rdma_cm uses.");
		rt_candidate(finding, "on InfiniBand, the subnet manager knows no such path.");
		rt_fix(finding, "run `rdmatrace doctor`, and `ping %s` from the RDMA interface.",
		       failure->peer.addr.text);
	} else {
		return false;
	}
	return rt_hold_for(failure, is_event(failure, RDMA_CM_EVENT_MULTICAST_ERROR)
					    ? RT_EXCUSE_RETRY
					    : RT_EXCUSE_CONNECTED);
}
