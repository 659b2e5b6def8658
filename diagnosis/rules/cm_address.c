/* Failures to bind or resolve an address. */
#include "diagnosis/rules/list.h"

static void offer_addresses(struct rt_failure *failure, const struct rt_name *like,
			    const char *before, const char *after)
{
	struct rt_usable usable =
		rt_usable_addresses(&failure->engine->process.host, NULL, rt_address_is_ipv4(like));
	struct rt_finding *finding = &failure->finding;

	for (size_t i = 1; i < usable.count; i++)
		rt_evidence(finding, "also on an RDMA device here: %s.", usable.item[i].text.text);
	if (usable.count) {
		rt_values(finding, RT_TEXT("usable_address", usable.item[0].address.text));
		rt_fix(finding, "%s %s%s.", before, usable.item[0].text.text, after);
	} else {
		rt_fix(finding, "no active RDMA port here has an IP address: give its interface "
				"one (`rdma link` names it), and use that.");
	}
}

static bool is_resolving(const struct rt_event *event)
{
	if (event->type == RT_EV_rdma_get_cm_event)
		return event->cm_event.event == RDMA_CM_EVENT_ADDR_ERROR ||
		       event->cm_event.event == RDMA_CM_EVENT_ROUTE_ERROR;
	return event->type == RT_EV_rdma_resolve_addr || event->type == RT_EV_rdma_resolve_route ||
	       event->type == RT_EV_rdma_create_ep;
}

/* The kernel turns a wildcard destination into 127.0.0.1, so the id may not say which was asked. */
bool rt_rule_loopback_address(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_id *id = rt_failed_id(failure);
	const struct rt_name *address =
		id && id->wanted.text[0] ? &id->wanted : &failure->peer.addr;
	struct rt_finding *finding = &failure->finding;
	int error = rt_failure_errno(failure);

	if (!is_resolving(&failure->event) ||
	    !RT_FIND(process->host.ports, port, port->link_layer == IBV_LINK_LAYER_ETHERNET) ||
	    !(rt_address_is_loopback(address) || rt_address_is_wildcard(address)))
		return false;
	if (error != ENODEV && (error != EINVAL || failure->event.type == RT_EV_rdma_resolve_route))
		return false;

	rt_conclude(finding, RT_CAUSE_CM_LOOPBACK, RT_CONFIRMED,
		    "%s is a %s address, and no RDMA device is behind it.", address->text,
		    rt_address_is_loopback(address) ? "loopback" : "wildcard");
	rt_values(finding, RT_TEXT("address", address->text));
	if (id && id->address_resolved)
		rt_evidence(finding,
			    "rdma_resolve_addr bound the id to %s but to no network interface.",
			    rt_device_of(process, &id->object)->name.text);
	rt_evidence(finding, "rdma_cm picks the device by IP address, and RoCE and iWARP devices "
			     "answer only on their own interface's addresses.");

	offer_addresses(failure, address, "connect to",
			", even for a server on this host; the server must listen on that address "
			"or on all");
	return rt_soften_by(failure, RT_EXCUSE_CONNECTED);
}

static bool is_specific(const struct rt_name *address)
{
	return address->text[0] && !rt_address_is_wildcard(address) &&
	       !rt_address_is_loopback(address) && strncmp(address->text, "ib:", 3) != 0;
}

static const struct rt_address *source_of(const struct rt_failure *failure)
{
	if (rt_event_layout(failure->event.type) == RT_LAYOUT_address)
		return &failure->event.address.src;
	return failure->event.type == RT_EV_rdma_listen ? &failure->event.listen.src : NULL;
}

bool rt_rule_address_not_rdma(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_address *source = source_of(failure);
	bool bound = source && is_specific(&source->addr);
	const struct rt_name *address = bound ? &source->addr : &failure->peer.addr;
	const struct rt_ev_netdev_address *own = rt_own_address(host, address);
	const struct rt_ev_route *route = rt_route_to(host, address);
	const char *netdev = own ? own->netdev.text : route && !bound ? route->netdev.text : "";
	struct rt_finding *finding = &failure->finding;
	int error = rt_failure_errno(failure);

	if ((!is_resolving(&failure->event) && failure->event.type != RT_EV_rdma_bind_addr) ||
	    !is_specific(address) || (error != ENODEV && error != ETIMEDOUT && error != EINVAL) ||
	    !*netdev || !host->ports.count || rt_port_of_netdev(host, netdev))
		return false;
	rt_conclude(finding, RT_CAUSE_CM_NOT_RDMA, error == ENODEV ? RT_CONFIRMED : RT_LIKELY,
		    own ? "%s is the address of %s, which has no RDMA device."
			: "the route to %s leaves by %s, which has no RDMA device.",
		    address->text, netdev);
	rt_values(finding, RT_TEXT("address", address->text), RT_TEXT("netdev", netdev));
	rt_evidence(finding,
		    "rdma_cm picks the device by the interface that the IP address or route uses.");
	offer_addresses(
		failure, address,
		own ? "use" : "use the peer's address on the RDMA network, where this host is", "");
	return rt_hold_for(failure, RT_EXCUSE_FALLBACK);
}

bool rt_rule_address_not_local(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_address *source = source_of(failure);

	if ((failure->event.error != EADDRNOTAVAIL && failure->event.error != ENODEV) || !source ||
	    !is_specific(&source->addr) || !host->addresses.count ||
	    rt_own_address(host, &source->addr))
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_CM_NOT_LOCAL, RT_CONFIRMED,
		    "%s is not an address of this host, so an id cannot be bound to it.",
		    source->addr.text);
	rt_values(&failure->finding, RT_TEXT("address", source->addr.text));
	offer_addresses(failure, &source->addr, "bind to", ", or to the wildcard address");
	return rt_hold_for(failure, RT_EXCUSE_FALLBACK);
}

bool rt_rule_port_in_use(struct rt_failure *failure)
{
	const struct rt_address *source = source_of(failure);
	struct rt_finding *finding = &failure->finding;
	int error = failure->event.error;

	/* The kernel says EADDRNOTAVAIL when one of the two is bound to the wildcard. */
	if (!source || !source->port ||
	    (error != EADDRINUSE &&
	     (error != EADDRNOTAVAIL || failure->event.type != RT_EV_rdma_bind_addr)))
		return false;
	rt_conclude(finding, RT_CAUSE_CM_PORT_IN_USE,
		    error == EADDRINUSE ? RT_CONFIRMED : RT_LIKELY, "%s is already bound.",
		    rt_endpoint(source).text);
	RT_EACH_OBJECT(const struct rt_id, id, &failure->engine->process, RT_KIND_ID)
		if (rt_alive(&id->object) && id->src.port == source->port &&
		    id->object.serial != failure->id && !finding->evidence.count)
			rt_evidence(finding, "this process holds it, with the id made at %s.",
				    rt_made_at(failure->engine, &id->object));
	rt_values(finding, RT_NUMBER("held_here", finding->evidence.count));
	if (!finding->evidence.count)
		rt_evidence(finding,
			    "no id of this process holds it. `rdma resource show cm_id` names the "
			    "holder; iWARP also shares its ports with TCP (`ss -tanp`).");
	rt_values(finding, RT_TEXT("address", source->addr.text),
		  RT_NUMBER("src_port", source->port));
	rt_fix(finding, "end or destroy the holder, or use another port.");
	return rt_hold_for(failure, RT_EXCUSE_RETRY);
}

/* rdma_cm keeps its own list of ports, so it can hand out one that a TCP socket has. */
bool rt_rule_source_port_in_use(struct rt_failure *failure)
{
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_finding *finding = &failure->finding;

	if (failure->event.type != RT_EV_rdma_connect || failure->event.error != EADDRINUSE ||
	    !id || !id->src.port || !rt_failed_adapter(failure)->runs_over_tcp)
		return false;
	rt_conclude(finding, RT_CAUSE_CM_PORT_IN_USE, RT_LIKELY,
		    "the connection's source, %s, is taken by a TCP socket.",
		    rt_endpoint(&id->src).text);
	rt_values(finding, RT_TEXT("address", id->src.addr.text),
		  RT_NUMBER("src_port", id->src.port));
	rt_evidence(finding, "iWARP shares its ports with TCP, but rdma_cm assigns them without "
			     "asking TCP, so this can strike at random.");
	rt_evidence(finding,
		    "`ss -tanp 'sport = :%u'` names the holder, which may be a closed connection "
		    "in TIME-WAIT.",
		    id->src.port);
	rt_fix(finding,
	       "connect again with a new id, and another source port if the program chose this "
	       "one. SO_REUSEADDR on the program's own TCP sockets keeps them out of the way.");
	return rt_hold_for(failure, RT_EXCUSE_CONNECTED);
}

bool rt_rule_cm_peer_unresolved(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_name *address = &failure->peer.addr;
	const struct rt_ev_route *route = rt_route_taken(host, address);
	struct rt_finding *finding = &failure->finding;
	struct rt_text next_hop = rt_format("%s", address->text);
	int error = rt_failure_errno(failure);

	if (!is_resolving(&failure->event) || !address->text[0] ||
	    (error != ETIMEDOUT && error != ENETUNREACH && error != EHOSTUNREACH))
		return false;
	if (route && route->gateway.text[0])
		next_hop = rt_format("%s, the gateway to %s", route->gateway.text, address->text);
	if (error != ETIMEDOUT)
		rt_conclude(finding, RT_CAUSE_CM_PEER_UNRESOLVED, RT_CONFIRMED,
			    "there is no route to %s.", address->text);
	else if (rt_failed_id(failure) && rt_failed_id(failure)->address_resolved)
		rt_conclude(finding, RT_CAUSE_CM_PEER_UNRESOLVED, RT_LIKELY,
			    "the subnet manager gave no path to %s in time.", address->text);
	else
		rt_conclude(finding, RT_CAUSE_CM_PEER_UNRESOLVED, RT_CONFIRMED,
			    "nothing answered in time for %s, so its link address is unknown.",
			    next_hop.text);
	rt_values(finding, RT_TEXT("address", address->text));
	rt_state_route(finding, host, address);
	if (error == ETIMEDOUT)
		rt_fix(finding,
		       "check the address, and that `ping %s` works; if it does, raise timeout_ms.",
		       address->text);
	else
		offer_addresses(failure, address,
				"add a route, or use the peer's address on the RDMA network, where "
				"this host is",
				"");
	return rt_hold_for(failure, RT_EXCUSE_CONNECTED);
}
