/* librdmacm calls that are out of turn, or that carry too much. */
#include <string.h>

#include "diagnosis/rules/rules.h"

/* The room in the CM's messages. With IP addresses, a request begins with a header of its own. */
#define CONNECT_BYTES 92
#define ACCEPT_BYTES 196
#define REJECT_BYTES 148
#define DATAGRAM_CONNECT_BYTES 216
#define DATAGRAM_ANSWER_BYTES 136
#define IP_HEADER_BYTES 36

bool rt_rule_private_data(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_id *id = rt_failed_id(failure);
	bool rejects = rt_event_layout(event->type) == RT_LAYOUT_reject, datagram;
	uint32_t length =
			 rejects ? event->reject.private_data_len : event->connect.private_data_len,
		 limit;

	if (event->error != EINVAL || !id ||
	    (!rejects && rt_event_layout(event->type) != RT_LAYOUT_connect) ||
	    rt_is_iwarp(&failure->engine->process, &id->object))
		return false;
	datagram = id->ps == RDMA_PS_UDP || id->ps == RDMA_PS_IPOIB;
	if (event->type == RT_EV_rdma_connect)
		limit = (datagram ? DATAGRAM_CONNECT_BYTES : CONNECT_BYTES) -
			(strncmp(id->dst.addr.text, "ib:", 3) ? IP_HEADER_BYTES : 0);
	else
		limit = datagram ? DATAGRAM_ANSWER_BYTES : rejects ? REJECT_BYTES : ACCEPT_BYTES;
	if (length <= limit)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_CM_PRIVATE_DATA, RT_CONFIRMED,
		    "private_data_len is %u, above the limit of %u bytes.", length, limit);
	rt_evidence(&failure->finding, "that is all that %s can carry on InfiniBand and RoCE.",
		    rt_event_name(event->type));
	rt_fix(&failure->finding, "pass at most %u bytes, and send the rest as a first message.",
	       limit);
	failure->excuse = RT_EXCUSE_RETRY;
	return true;
}

struct step {
	const char *wrong, *fix;
};

static struct step before_route(const struct rt_id *id)
{
	if (id->route_resolved)
		return (struct step){ "its route is resolved already",
				      "call rdma_resolve_route once per id" };
	if (id->address_resolved)
		return (struct step){ 0 };
	if (id->wanted.text[0])
		return (struct step){
			"RDMA_CM_EVENT_ADDR_RESOLVED has not been taken for it",
			"after rdma_resolve_addr, wait for that event with rdma_get_cm_event"
		};
	return (struct step){
		"rdma_resolve_addr has not been called on it",
		"call rdma_resolve_addr first, and wait for RDMA_CM_EVENT_ADDR_RESOLVED"
	};
}

static struct step before_handshake(const struct rt_id *id, const struct rt_event *event)
{
	bool connects = event->type == RT_EV_rdma_connect;

	if (connects && id->passive)
		return (struct step){ "it came from a connection request",
				      "answer it with rdma_accept" };
	if (!connects && !id->passive)
		return (struct step){
			"it did not come from RDMA_CM_EVENT_CONNECT_REQUEST",
			"call rdma_accept on the new id in that event, not on the listener"
		};
	if (connects && !id->route_resolved)
		return id->address_resolved
			       ? (struct step){ "its route is not resolved",
						"call rdma_resolve_route first, and wait for "
						"RDMA_CM_EVENT_ROUTE_RESOLVED" }
			       : before_route(id);
	if (rt_happened(&id->established) || (connects && id->disconnected))
		return (struct step){ "it has been through a handshake already",
				      "destroy it, and start again with rdma_create_id" };
	if (!id->qp && !event->connect.has_param)
		return (struct step){ "it has no QP, and there is no rdma_conn_param to name one",
				      "call rdma_create_qp first" };
	return (struct step){ 0 };
}

static struct step missed_step(const struct rt_id *id, const struct rt_event *event)
{
	switch (event->type) {
	case RT_EV_rdma_resolve_route_entry:
	case RT_EV_rdma_resolve_route:
		return before_route(id);
	case RT_EV_rdma_connect:
	case RT_EV_rdma_accept_entry:
	case RT_EV_rdma_accept:
		return before_handshake(id, event);
	case RT_EV_rdma_resolve_addr:
	case RT_EV_rdma_bind_addr:
	case RT_EV_rdma_listen:
		if (id->address_resolved || id->passive || rt_happened(&id->listening))
			return (struct step){ "it already listens, or has a peer",
					      "use a new id from rdma_create_id" };
		break;
	case RT_EV_rdma_create_qp:
	case RT_EV_rdma_create_qp_ex:
		if (!id->object.device)
			return (struct step){ "it is not bound to a device yet (id->verbs is NULL)",
					      "create the QP after rdma_resolve_addr's "
					      "RDMA_CM_EVENT_ADDR_RESOLVED, or on the id of a "
					      "RDMA_CM_EVENT_CONNECT_REQUEST" };
		break;
	default:
		break;
	}
	return (struct step){ 0 };
}

bool rt_will_crash(const struct rt_event *event)
{
	return event->type == RT_EV_ibv_create_qp_entry ||
	       (event->type == RT_EV_rdma_resolve_route_entry && event->address.id &&
		!event->address.verbs) ||
	       (event->type == RT_EV_rdma_accept_entry && !event->connect.has_param &&
		!event->connect.qp_num);
}

bool rt_rule_cm_wrong_state(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_id *id = rt_failed_id(failure);
	struct step step;

	if (!id || (event->error != EINVAL && !rt_will_crash(event)) ||
	    !rt_sequence_unbroken(&failure->engine->process))
		return false;
	step = missed_step(id, event);
	if (!step.wrong)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_CM_WRONG_STATE, RT_CONFIRMED,
		    "the id is not ready for %s: %s.", rt_call_name(event->type).text, step.wrong);
	rt_evidence(&failure->finding, "a client calls rdma_resolve_addr, rdma_resolve_route and "
				       "rdma_connect, and waits for the event of each.");
	rt_fix(&failure->finding, "%s.", step.fix);
	failure->excuse = RT_EXCUSE_RETRY;
	failure->secondary = true;
	return true;
}
