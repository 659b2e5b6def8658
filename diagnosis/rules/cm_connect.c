/* Connection requests that were refused, or not answered. */
#include "diagnosis/rules/list.h"

#define SIDR_UNSUPPORTED 1 /* what a datagram id gets where nobody listens */
#define SIDR_REJECTED 2

static bool got_event(const struct rt_failure *failure, enum rdma_cm_event_type type, int status)
{
	const struct rt_event *event = &failure->event;

	return event->type == RT_EV_rdma_get_cm_event && event->cm_event.event == (int)type &&
	       event->cm_event.status == status;
}

bool rt_rule_no_listener(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	bool reason_8 = got_event(failure, RDMA_CM_EVENT_REJECTED, RT_REJECT_NO_LISTENER);
	bool datagram = got_event(failure, RDMA_CM_EVENT_UNREACHABLE, SIDR_UNSUPPORTED);
	bool refused =
		got_event(failure, RDMA_CM_EVENT_REJECTED, -ECONNREFUSED) ||
		(failure->event.type == RT_EV_rdma_connect && failure->event.error == ECONNREFUSED);
	bool may_be_reject = refused && !rt_failed_adapter(failure)->reject_resets_connection;

	if (!reason_8 && !datagram && !refused)
		return false;
	rt_conclude(finding, RT_CAUSE_CM_NO_LISTENER, may_be_reject ? RT_POSSIBLE : RT_CONFIRMED,
		    "nobody was listening for RDMA connections on %s.",
		    rt_endpoint(&failure->peer).text);
	if (may_be_reject)
		rt_alternative(finding, RT_CAUSE_CM_REJECTED);
	if (reason_8)
		rt_evidence(finding,
			    "8 is a reject reason (invalid service ID), not an errno: read as "
			    "errno 8 it prints as ENOEXEC, \"Exec format error\".");
	else if (datagram)
		rt_evidence(finding,
			    "1 is a service lookup status (unsupported service), not an errno.");
	else
		rt_evidence(
			finding,
			"the peer's host refused the TCP connection that iWARP runs on. InfiniBand "
			"and RoCE report this as 8, a reject reason and not an errno.");
	rt_evidence(finding, "RDMA does not wait for a listener: a request that arrives before "
			     "rdma_listen is rejected at once.");
	rt_fix(finding, "start the server first, or retry the connection, and check its address "
			"and port. RDMA listeners show in `rdma resource show cm_id` on the "
			"server's host, not in netstat.");
	return rt_hold_for(failure, RT_EXCUSE_CONNECTED);
}

bool rt_rule_rejected_by_peer(struct rt_failure *failure)
{
	const struct rt_ev_cm_event *event = &failure->event.cm_event;
	struct rt_finding *finding = &failure->finding;

	if (failure->event.type != RT_EV_rdma_get_cm_event ||
	    (event->event != RDMA_CM_EVENT_REJECTED &&
	     !got_event(failure, RDMA_CM_EVENT_UNREACHABLE, SIDR_REJECTED)))
		return false;
	rt_conclude(finding, RT_CAUSE_CM_REJECTED, RT_CONFIRMED,
		    "the peer at %s refused the connection, or dropped it half-way.",
		    rt_endpoint(&failure->peer).text);
	if (event->reject_reason == RT_REJECT_CONSUMER)
		rt_evidence(finding,
			    "28 is a reject reason, not an errno: the peer called rdma_reject, or "
			    "destroyed its id or exited during the handshake.");
	else if (event->reject_reason)
		rt_evidence(finding, "%d is a reject reason, not an errno: %s.",
			    event->reject_reason, RT_NAME_OF(reject_reason, event->reject_reason));
	else
		rt_evidence(finding,
			    "status %d: the peer called rdma_reject, or closed the connection "
			    "during the handshake.",
			    event->status);
	rt_fix(finding, "look at what failed in the peer just before; with both sides recorded, "
			"`rdmatrace report` shows it.");
	return rt_hold_for(failure, RT_EXCUSE_OTHER_CONNECTION);
}

static void state_unanswered(struct rt_failure *failure, const struct rt_id *id)
{
	struct rt_finding *finding = &failure->finding;

	rt_conclude(finding, RT_CAUSE_CM_UNREACHABLE, RT_CONFIRMED,
		    "%s did not answer the %s, in %s.", rt_endpoint(&failure->peer).text,
		    id->passive ? "acceptance" : "connection request",
		    rt_seconds(failure->event.time - id->asked.time).text);
	rt_values(finding,
		  RT_NUMBER("waited_ms", (failure->event.time - id->asked.time) / RT_NS_PER_MS));
	rt_state_route(finding, &failure->engine->process.host, &failure->peer.addr);
	if (!id->passive)
		rt_candidate(finding, "the listener's backlog was full, or it never took or "
				      "answered the request.");
	rt_candidate(finding, "the network drops the packets, as a firewall "
			      "does that blocks UDP port 4791.");
	rt_fix(finding, "check that the peer takes its events and that the path is open; with both "
			"sides recorded, `rdmatrace report` shows whether the request arrived.");
}

bool rt_rule_unreachable(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_id *id = rt_failed_id(failure);
	int error = rt_failure_errno(failure);

	if (!id || !rt_happened(&id->asked) || (error != ETIMEDOUT && error != EHOSTUNREACH) ||
	    (event->type != RT_EV_rdma_connect && event->type != RT_EV_rdma_get_cm_event))
		return false;
	state_unanswered(failure, id);
	return rt_hold_for(failure, RT_EXCUSE_CONNECTED);
}

/* The connection manager gives up only after a minute or more, and a job is often killed first. */
bool rt_rule_unanswered(struct rt_failure *failure)
{
	const struct rt_id *id = rt_awaited_id(&failure->engine->process, &failure->event.blocked);

	failure->id = id->object.serial;
	failure->peer = id->dst;
	rt_locate(failure, "connected", &id->asked.site);
	state_unanswered(failure, id);
	return true;
}
