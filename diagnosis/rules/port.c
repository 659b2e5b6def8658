/* Ports that are not active. */
#include <string.h>

#include "diagnosis/rules/rules.h"

void rt_state_port_down(struct rt_finding *finding, const struct rt_host *host,
			const struct rt_ev_port *port)
{
	struct rt_text active = { "" };

	rt_conclude(finding, RT_CAUSE_PORT_DOWN, RT_CONFIRMED,
		    "%s port %u is not active: it is %s.", port->device.text, port->port_num,
		    rt_named(rt_port_state_names, port->state).text);
	if (port->phys_state.text[0])
		rt_evidence(finding, "its physical state is %s.", port->phys_state.text);
	RT_EACH_ITEM(other, host->ports)
		if (other->state == IBV_PORT_ACTIVE)
			rt_extend(&active, "%s%s port %u", active.text[0] ? ", " : "",
				  other->device.text, other->port_num);
	rt_evidence(finding, "active ports on this host: %s.",
		    active.text[0] ? active.text : "none");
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

const struct rt_ev_port *rt_port_of_qp(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	return rt_port(&process->host, rt_device_of(process, &qp->object)->name.text,
		       qp->attr.port_num
			       ?: id ? id->port_num
				     : 0);
}

static bool explain_lost_traffic(struct rt_failure *failure, const struct rt_qp *qp)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_port *port = rt_port_of_qp(process, qp);
	const struct rt_outage *outage =
		port ? rt_outage(&process->host, port->device.text, port->port_num) : NULL;
	struct rt_finding *finding = &failure->finding;

	if (!is_down(port))
		return false;
	rt_state_port_down(finding, &process->host, port);
	if (outage && (qp->answered_by || qp->received_by)) {
		finding->id = RT_CAUSE_LINK_LOST;
		rt_set_text(&finding->cause, "the connection worked until %s port %u went down.",
			    port->device.text, port->port_num);
		rt_evidence(finding, "that was seen %s after the process began.",
			    rt_seconds(outage->time - process->first_time).text);
		finding->confidence = RT_LIKELY;
	}
	rt_state_requests(failure);
	rt_state_counters(failure);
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

	if (rt_attempted_path(failure, &path))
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
		rt_hold_for(failure, RT_EXCUSE_FALLBACK);
	else
		failure->excuse = RT_EXCUSE_RETRY;
	return true;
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

	if (failure->event.type != RT_EV_ibv_get_async_event ||
	    event->event_type != IBV_EVENT_PORT_ERR)
		return false;
	port = known ? *known : port;
	if (!known || !is_down(known))
		port.state = IBV_PORT_DOWN, port.phys_state = rt_name_of("");
	rt_state_port_down(&failure->finding, &process->host, &port);
	failure->finding.severity = RT_INFO;
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_alive(&qp->object) && rt_port_of_qp(process, qp) == known)
			failure->finding.severity = RT_WARNING;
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
		if (!is_down(rt_port_of_qp(process, qp)) && rt_happened(&qp->ready_to_receive))
			return false;
	RT_EACH_FAILURE(other, failure->engine)
		if (other->finding.severity == RT_ERROR)
			return false;
	rt_state_port_down(&failure->finding, &process->host, port);
	failure->finding.confidence = RT_LIKELY;
	rt_evidence(&failure->finding, "that is what the program's last ibv_query_port returned.");
	rt_locate(failure, "last called", &process->last_call.site);
	return true;
}
