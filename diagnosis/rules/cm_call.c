/* librdmacm calls that are out of turn, or that carry too much. */
#include "diagnosis/rules/list.h"

/* The room for private data in each CM message. An IP request's header takes some of it. */
#define CONNECT_BYTES 92
#define ACCEPT_BYTES 196
#define REJECT_BYTES 148
#define DATAGRAM_CONNECT_BYTES 216
#define DATAGRAM_ANSWER_BYTES 136
#define IP_HEADER_BYTES 36

bool rt_rule_private_data(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	const struct rt_event *event = &failure->event;
	const struct rt_id *id = rt_failed_id(failure);
	bool rejects = rt_event_layout(event->type) == RT_LAYOUT_reject, datagram;
	uint32_t length =
		rejects ? event->reject.private_data_len : event->connect.private_data_len;
	uint32_t limit;

	if (event->error != EINVAL || !id ||
	    (!rejects && rt_event_layout(event->type) != RT_LAYOUT_connect) ||
	    rt_failed_adapter(failure)->runs_over_tcp)
		return false;
	datagram = id->ps == RDMA_PS_UDP || id->ps == RDMA_PS_IPOIB;
	if (event->type == RT_EV_rdma_connect)
		limit = (datagram ? DATAGRAM_CONNECT_BYTES : CONNECT_BYTES) -
			(strncmp(id->dst.addr.text, "ib:", 3) ? IP_HEADER_BYTES : 0);
	else
		limit = datagram ? DATAGRAM_ANSWER_BYTES : rejects ? REJECT_BYTES : ACCEPT_BYTES;
	if (length <= limit)
		return false;
	rt_conclude(finding, RT_CAUSE_CM_PRIVATE_DATA, RT_CONFIRMED,
		    "private_data_len is %u, above the limit of %u bytes.", length, limit);
	rt_values(finding, RT_NUMBER("private_data_len", length), RT_NUMBER("limit", limit));
	rt_evidence(finding, "that is all that %s can carry on InfiniBand and RoCE.",
		    rt_event_name(event->type));
	rt_fix(finding, "pass at most %u bytes, and send the rest as a first message.", limit);
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

static bool not_ready(struct rt_failure *failure, const char *why, const char *fix)
{
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_finding *finding = &failure->finding;

	rt_conclude(finding, RT_CAUSE_CM_WRONG_STATE, RT_CONFIRMED,
		    "the id is not ready for %s: %s.", rt_call_name(failure->event.type).text, why);
	rt_values(finding, RT_NUMBER("address_resolved", id->address_resolved),
		  RT_NUMBER("route_resolved", id->route_resolved),
		  RT_NUMBER("passive", id->passive));
	rt_evidence(finding, "a client calls rdma_resolve_addr, rdma_resolve_route and "
			     "rdma_connect, and waits for the event of each.");
	rt_fix(finding, "%s.", fix);
	failure->secondary = true;
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

static bool before_route(struct rt_failure *failure, const struct rt_id *id)
{
	if (id->route_resolved)
		return not_ready(failure, "its route is resolved already",
				 "call rdma_resolve_route once per id");
	if (id->address_resolved)
		return false;
	if (id->wanted.text[0])
		return not_ready(
			failure, "RDMA_CM_EVENT_ADDR_RESOLVED has not been taken for it",
			"after rdma_resolve_addr, wait for that event with rdma_get_cm_event");
	return not_ready(failure, "rdma_resolve_addr has not been called on it",
			 "call rdma_resolve_addr first, and wait for RDMA_CM_EVENT_ADDR_RESOLVED");
}

static bool before_handshake(struct rt_failure *failure, const struct rt_id *id)
{
	bool connects = failure->event.type == RT_EV_rdma_connect;

	if (connects && id->passive)
		return not_ready(failure, "it came from a connection request",
				 "answer it with rdma_accept");
	if (!connects && !id->passive)
		return not_ready(
			failure, "it did not come from RDMA_CM_EVENT_CONNECT_REQUEST",
			"call rdma_accept on the new id in that event, not on the listener");
	if (connects && !id->route_resolved)
		return before_route(failure, id) ||
		       not_ready(failure, "its route is not resolved",
				 "call rdma_resolve_route first, and wait for "
				 "RDMA_CM_EVENT_ROUTE_RESOLVED");
	if (rt_happened(&id->established) || (connects && id->disconnected))
		return not_ready(failure, "it has been through a handshake already",
				 "destroy it, and start again with rdma_create_id");
	return !id->qp && !failure->event.connect.has_param &&
	       not_ready(failure, "it has no QP, and there is no rdma_conn_param to name one",
			 "call rdma_create_qp first");
}

bool rt_rule_cm_wrong_state(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_id *id = rt_failed_id(failure);

	if (!id || (event->error != EINVAL && !rt_will_crash(event)) ||
	    !rt_sequence_unbroken(&failure->engine->process))
		return false;
	switch (event->type) {
	case RT_EV_rdma_resolve_route_entry:
	case RT_EV_rdma_resolve_route:
		return before_route(failure, id);
	case RT_EV_rdma_connect:
	case RT_EV_rdma_accept_entry:
	case RT_EV_rdma_accept:
		return before_handshake(failure, id);
	case RT_EV_rdma_resolve_addr:
	case RT_EV_rdma_bind_addr:
	case RT_EV_rdma_listen:
		return (id->address_resolved || id->passive || rt_happened(&id->listening)) &&
		       not_ready(failure, "it already listens, or has a peer",
				 "use a new id from rdma_create_id");
	case RT_EV_rdma_create_qp:
	case RT_EV_rdma_create_qp_ex:
		return !id->object.device &&
		       not_ready(failure, "it is not bound to a device yet (id->verbs is NULL)",
				 "create the QP after rdma_resolve_addr's "
				 "RDMA_CM_EVENT_ADDR_RESOLVED, or on the id of a "
				 "RDMA_CM_EVENT_CONNECT_REQUEST");
	default:
		return false;
	}
}
