/* Ports that are not active. */
#include "diagnosis/rules/list.h"

void rt_state_port_down(struct rt_finding *finding, const struct rt_host *host,
			const struct rt_ev_port *port)
{
	struct rt_text active = { "" };

	rt_conclude(finding, RT_CAUSE_PORT_DOWN, RT_CONFIRMED,
		    "%s port %u is not active: it is %s.", port->device.text, port->port_num,
		    RT_NAME_OF(port_state, port->state));
	finding->device = port->device;
	finding->port = port->port_num;
	if (port->phys_state.text[0])
		rt_evidence(finding, "its physical state is %s.", port->phys_state.text);
	RT_EACH_ITEM(other, host->ports)
		if (other->state == IBV_PORT_ACTIVE)
			rt_extend(&active, "%s%s port %u", active.text[0] ? ", " : "",
				  other->device.text, other->port_num);
	rt_evidence(finding, "active ports on this host: %s.",
		    active.text[0] ? active.text : "none");
	rt_values(finding, RT_CONSTANT("state", port_state, port->state),
		  RT_TEXT("active_ports", active.text));
	if (port->state == IBV_PORT_INIT || port->state == IBV_PORT_ARMED)
		rt_fix(finding, "the link is up, but no subnet manager has set it up: start opensm "
				"on one host of the fabric.");
	else if (port->link_layer == IBV_LINK_LAYER_ETHERNET)
		rt_fix(finding,
		       "run `ip link set %s up` and check the cable, or use an active port.",
		       port->netdev.text[0] ? port->netdev.text : "IFACE");
	else
		rt_fix(finding, "check the cable and the switch port, or use an active port.");
}

static bool is_down(const struct rt_ev_port *port)
{
	return port && port->state != IBV_PORT_ACTIVE;
}

static bool explain_lost_traffic(struct rt_failure *failure, const struct rt_qp *qp)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_port *port = rt_port(RT_PORT_OF(process, qp));
	const struct rt_outage *outage = rt_outage(RT_PORT_OF(process, qp));
	struct rt_finding *finding = &failure->finding;

	if (!is_down(port))
		return false;
	rt_state_port_down(finding, &process->host, port);
	if (outage && rt_has_heard(qp)) {
		finding->id = RT_CAUSE_LINK_LOST;
		rt_set_text(&finding->cause, "the connection worked until %s port %u went down.",
			    port->device.text, port->port_num);
		rt_evidence(finding, "that was seen %s after the process began.",
			    rt_seconds(outage->time - process->first_time).text);
		finding->confidence = RT_LIKELY;
	}
	rt_state_requests(failure);
	rt_state_counters(finding, process, qp, "the");
	return true;
}

/* An interface that is down has no routes, but keeps its IPv4 addresses. */
static const struct rt_ev_port *port_towards(const struct rt_host *host, const struct rt_name *peer)
{
	const struct rt_ev_netdev_address *near =
		RT_FIND(host->addresses, own,
			rt_address_in_subnet(peer, &own->address, own->prefix_length));

	if (near)
		return rt_port_of_netdev(host, near->netdev.text);
	return RT_FIND(host->ports, port, !is_down(port)) ? NULL : host->ports.item;
}

static bool is_unreachable(int error)
{
	return error == ENETUNREACH || error == EHOSTUNREACH || error == ENETDOWN ||
	       error == ETIMEDOUT || error == ENODEV || error == ENODATA || error == EADDRNOTAVAIL;
}

static const struct rt_ev_port *port_of_call(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_event *event = &failure->event;
	enum rt_layout layout = rt_event_layout(event->type);
	const struct rt_name *address = &failure->peer.addr;
	struct rt_path path;

	if (rt_path_in(&failure->event, &path))
		return rt_port_of_path(failure, &path);
	if (layout == RT_LAYOUT_address && !address->text[0])
		address = &event->address.src.addr;
	if ((layout != RT_LAYOUT_address && layout != RT_LAYOUT_cm_event &&
	     layout != RT_LAYOUT_connect) ||
	    !process->host.ports.count || !address->text[0] ||
	    !is_unreachable(rt_failure_errno(failure)))
		return NULL;
	return port_towards(&process->host, address);
}

bool rt_rule_port_down(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_ev_port *port;

	if (rt_got_no_answer(failure))
		return qp && explain_lost_traffic(failure, qp);
	port = port_of_call(failure);
	if (!is_down(port))
		return false;
	rt_state_port_down(&failure->finding, &failure->engine->process.host, port);
	if (failure->event.type == RT_EV_rdma_bind_addr)
		return rt_hold_for(failure, RT_EXCUSE_FALLBACK);
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

/* Programs that open every device get these for ports that they never use. */
bool rt_rule_port_event(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_async_event *event = &failure->event.async_event;
	const struct rt_ev_device *device =
		rt_device_of(process, rt_find(process, RT_KIND_DEVICE, event->context));
	struct rt_ev_port port = { .device = device->name, .port_num = event->element };
	const struct rt_ev_port *known = rt_port(&process->host, device->name.text, port.port_num);
	bool in_use;

	if (!rt_raised(failure, IBV_EVENT_PORT_ERR))
		return false;
	port = known ? *known : port;
	if (!known || !is_down(known))
		port.state = IBV_PORT_DOWN, port.phys_state = rt_name_of("");
	rt_state_port_down(&failure->finding, &process->host, &port);
	in_use = RT_COUNT_ALIVE(struct rt_qp, qp, process, RT_KIND_QP,
				(qp->attr.port_num || qp->id) &&
					rt_port(RT_PORT_OF(process, qp)) == known);
	failure->finding.severity = in_use ? RT_WARNING : RT_INFO;
	return true;
}

/* Most programs check the port themselves, and give up with no call having failed. */
bool rt_rule_gave_up_on_port(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_query_port *query = &process->last_port_query;
	const struct rt_ev_port *port;
	const struct rt_device *opened = NULL;

	RT_EACH_OBJECT(const struct rt_device, device, process, RT_KIND_DEVICE)
		if (device->facts.context == query->context)
			opened = device;
	port = opened ? rt_port(&process->host, opened->facts.name.text, query->port_num) : NULL;
	if (query->state == IBV_PORT_ACTIVE || !is_down(port))
		return false;
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		if (!is_down(rt_port(RT_PORT_OF(process, qp))) &&
		    rt_happened(&qp->ready_to_receive))
			return false;
	if (RT_FIND_FAILURE(other, failure->engine, other->finding.severity == RT_ERROR))
		return false;
	rt_state_port_down(&failure->finding, &process->host, port);
	failure->finding.confidence = RT_LIKELY;
	rt_evidence(&failure->finding, "that is what the program's last ibv_query_port returned.");
	rt_locate(failure, "last called", &process->last_call.site);
	return true;
}

static bool may_be_lost_packet(const struct rt_failure *failure)
{
	return rt_got_no_answer(failure) ||
	       (rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) && !rt_is_on_receive(failure) &&
		rt_failed_adapter(failure)->flushes_oversized_packets);
}

/* Some drivers accept a path_mtu that their own port cannot carry. */
bool rt_rule_path_mtu(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	const struct rt_ev_port_limits *limits;
	const struct rt_ev_port *port;
	uint64_t packet, room;

	if (!qp || !may_be_lost_packet(failure) || rt_happened(&qp->closed))
		return false;
	limits = rt_port_limits(RT_PORT_OF(process, qp));
	port = rt_port_seen(RT_PORT_OF(process, qp));
	if (!limits || !port || qp->attr.path_mtu <= limits->active_mtu)
		return false;
	packet = rt_largest_packet(failure);
	room = port->link_layer == IBV_LINK_LAYER_ETHERNET && port->netdev_mtu
		       ? port->netdev_mtu - RT_ROCE_HEADERS
		       : rt_mtu_bytes(limits->active_mtu);
	if (packet <= room || qp->snapshot.largest_acked > room)
		return false;
	rt_conclude(finding, RT_CAUSE_NETWORK_MTU, RT_LIKELY,
		    "path_mtu is %u, above the active_mtu of %s port %u, which is %u.",
		    rt_mtu_bytes(qp->attr.path_mtu), port->device.text, port->port_num,
		    rt_mtu_bytes(limits->active_mtu));
	rt_state_requests(failure);
	rt_evidence(finding,
		    "its packets of %" PRIu64
		    " bytes do not fit; smaller requests work. The QP was given it at %s.",
		    packet, rt_site_text(failure->engine, &qp->ready_to_receive.site).text);
	rt_values(finding, RT_NUMBER("path_mtu", rt_mtu_bytes(qp->attr.path_mtu)),
		  RT_NUMBER("active_mtu", rt_mtu_bytes(limits->active_mtu)),
		  RT_NUMBER("packet_payload", packet),
		  RT_NUMBER("largest_success", qp->snapshot.largest_acked));
	if (port->netdev_mtu)
		rt_values(finding, RT_TEXT("netdev", port->netdev.text),
			  RT_NUMBER("netdev_mtu", port->netdev_mtu));
	rt_fix(finding, "set path_mtu to the smaller of the two ports' active_mtu, or raise the "
			"interfaces' MTU.");
	return true;
}
