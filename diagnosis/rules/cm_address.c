/* Failures to bind or resolve an address. */
#include <string.h>

#include "diagnosis/rules/rules.h"

struct usable {
	const struct rt_ev_port *port;
	struct rt_name address, netdev;
};

#define USABLE_SHOWN 4

static size_t add_usable(struct usable *found, size_t count, struct usable next)
{
	for (size_t i = 0; i < count; i++)
		if (rt_address_equal(&found[i].address, &next.address))
			return count;
	if (count == USABLE_SHOWN || rt_address_is_link_local(&next.address) ||
	    rt_address_is_loopback(&next.address))
		return count;
	found[count] = next;
	return count + 1;
}

/* A RoCE GID is an IP address. iWARP and InfiniBand use those of the port's interface. */
static size_t usable_on_port(const struct rt_host *host, const struct rt_ev_port *port, bool ipv4,
			     struct usable *found, size_t count)
{
	for (size_t i = 0; i < host->gids.count; i++) {
		const struct rt_ev_gid *gid = &host->gids.item[i];

		if (strcmp(gid->device.text, port->device.text) != 0 ||
		    gid->port_num != port->port_num)
			continue;
		for (size_t j = 0; j < host->addresses.count; j++) {
			const struct rt_ev_netdev_address *ip = &host->addresses.item[j];

			if (rt_address_is_ipv4(&ip->address) == ipv4 &&
			    (rt_address_equal(&ip->address, &gid->gid) ||
			     !strcmp(ip->netdev.text, port->netdev.text)))
				count = add_usable(
					found, count,
					(struct usable){ port, ip->address, ip->netdev });
		}
	}
	return count;
}

/* Addresses of the family that the program used come first, since it may know no other. */
static size_t usable_addresses(const struct rt_host *host, bool ipv4, struct usable *found)
{
	size_t count = 0;

	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < host->ports.count; i++)
			if (host->ports.item[i].state == IBV_PORT_ACTIVE)
				count = usable_on_port(host, &host->ports.item[i],
						       pass ? !ipv4 : ipv4, found, count);
	return count;
}

static struct rt_text usable_text(const struct usable *usable)
{
	return rt_format("%s (%s port %u, %s)", usable->address.text, usable->port->device.text,
			 usable->port->port_num, usable->netdev.text);
}

static bool is_resolving(const struct rt_event *event)
{
	if (event->type == RT_EV_rdma_get_cm_event)
		return event->cm_event.event == RDMA_CM_EVENT_ADDR_ERROR ||
		       event->cm_event.event == RDMA_CM_EVENT_ROUTE_ERROR;
	return event->type == RT_EV_rdma_resolve_addr || event->type == RT_EV_rdma_resolve_route ||
	       event->type == RT_EV_rdma_create_ep;
}

static bool has_ethernet_port(const struct rt_host *host)
{
	for (size_t i = 0; i < host->ports.count; i++)
		if (host->ports.item[i].link_layer == IBV_LINK_LAYER_ETHERNET)
			return true;
	return false;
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
	bool bound = id && id->address_resolved;
	struct usable usable[USABLE_SHOWN];
	size_t count;

	if (!is_resolving(&failure->event) || !has_ethernet_port(&process->host) ||
	    !(rt_address_is_loopback(address) || rt_address_is_wildcard(address)))
		return false;
	if (error != ENODEV && (error != EINVAL || failure->event.type == RT_EV_rdma_resolve_route))
		return false;

	rt_conclude(finding, RT_CAUSE_CM_LOOPBACK, RT_CONFIRMED,
		    "%s is a %s address, and no RDMA device is behind it.", address->text,
		    rt_address_is_loopback(address) ? "loopback" : "wildcard");
	if (bound)
		rt_evidence(finding,
			    "rdma_resolve_addr bound the id to %s but to no network interface.",
			    rt_device_of(process, &id->object)->name.text);
	rt_evidence(finding, "rdma_cm picks the device by IP address, and RoCE and iWARP devices "
			     "answer only on their own interface's addresses.");

	count = usable_addresses(&process->host, rt_address_is_ipv4(address), usable);
	for (size_t i = 1; i < count; i++)
		rt_evidence(finding, "also on an RDMA device here: %s.",
			    usable_text(&usable[i]).text);
	if (count)
		rt_fix(finding,
		       "connect to %s, even for a server on this host; the server must listen on "
		       "that address or on all.",
		       usable_text(&usable[0]).text);
	else
		rt_fix(finding, "no active RDMA port here has an IP address: give its interface "
				"one (`rdma link` names it), and connect to that.");
	failure->excuse = RT_EXCUSE_CONNECTED;
	return true;
}
