#include "diagnosis/model/host.h"

#include <stdlib.h>
#include <string.h>

#include "tracepoints/address.h"

#define HISTORY_KEPT 1024 /* entries of each list that outlasts a scan */
#define KEEP(list, ...) ((list).count >= HISTORY_KEPT || RT_APPEND(list, __VA_ARGS__))

void rt_note_port_active(struct rt_host *host, const char *device, uint32_t number, int64_t time)
{
	RT_EACH_ITEM(port, host->ports)
		if (RT_ON_PORT(port, device, number))
			port->state = IBV_PORT_ACTIVE;
	RT_EACH_ITEM(outage, host->outages)
		if (RT_ON_PORT(&outage->port, device, number) && !outage->over)
			outage->over = time;
}

static bool apply_port(struct rt_host *host, const struct rt_event *event)
{
	const struct rt_ev_port *port = &event->port;
	struct rt_ev_port *was = RT_FIND(host->ports_seen, seen,
					 RT_ON_PORT(seen, port->device.text, port->port_num));
	struct rt_outage *known = RT_FIND(
		host->outages, each, RT_ON_PORT(&each->port, port->device.text, port->port_num));

	if (!RT_APPEND(host->ports, *port))
		return false;
	if (port->state != IBV_PORT_ACTIVE) {
		struct rt_outage outage = { *port, .time = event->time };

		if (known && known->over)
			*known = outage;
		return !was || known || KEEP(host->outages, outage);
	}
	rt_note_port_active(host, port->device.text, port->port_num, event->time);
	if (was)
		*was = *port;
	return was || KEEP(host->ports_seen, *port);
}

static bool apply_gid(struct rt_host *host, const struct rt_ev_gid *gid)
{
	return RT_APPEND(host->gids, *gid) &&
	       (RT_FIND(host->gids_seen, seen,
			seen->gid_index == gid->gid_index &&
				RT_ON_PORT(seen, gid->device.text, gid->port_num) &&
				!strcmp(seen->gid.text, gid->gid.text)) ||
		KEEP(host->gids_seen, *gid));
}

static bool apply_port_limits(struct rt_host *host, const struct rt_ev_port_limits *limits)
{
	struct rt_ev_port_limits *known = RT_FIND(
		host->port_limits, port, RT_ON_PORT(port, limits->device.text, limits->port_num));

	if (known)
		*known = *limits;
	return known || KEEP(host->port_limits, *limits);
}

static bool apply_variable(struct rt_host *host, const struct rt_ev_variable *variable)
{
	size_t before = host->variables.count;

	if (before >= HISTORY_KEPT)
		return true;
	rt_add_line(&host->variables, "%s=%s", variable->name.text, variable->value ?: "");
	return host->variables.count > before;
}

static bool apply_counters(struct rt_host *host, const struct rt_ev_port_counters *read,
			   int64_t time)
{
	struct rt_counters *known =
		RT_FIND(host->counters, port, RT_ON_PORT(port, read->device.text, read->port_num));
	char *text = strdup(read->counters ?: "");

	if (known) {
		free(known->last);
		known->last = text;
	} else if (text && !RT_APPEND(host->counters,
				      (struct rt_counters){ read->device, read->port_num,
							    .first = text, .first_at = time })) {
		free(text);
		return false;
	}
	return text;
}

/* The kernel's own choice is recorded first, and the program's after it. */
static void apply_route(struct rt_host *host, const struct rt_ev_route *route)
{
	if (!route->from.text[0])
		host->route = *route;
	host->route_from_source = *route;
}

bool rt_apply_to_host(struct rt_host *host, const struct rt_event *event)
{
	switch (event->type) {
	case RT_EV_host_scan:
		host->scanned = true;
		host->devices.count = host->nodes.count = host->ports.count = 0;
		host->gids.count = host->pkeys.count = host->addresses.count = 0;
		return true;
	case RT_EV_host_device:
		return RT_APPEND(host->devices, event->host_device);
	case RT_EV_device_node:
		return RT_APPEND(host->nodes, event->device_node);
	case RT_EV_port:
		return apply_port(host, event);
	case RT_EV_gid:
		return apply_gid(host, &event->gid);
	case RT_EV_pkey:
		return RT_APPEND(host->pkeys, event->pkey);
	case RT_EV_netdev_address:
		return RT_APPEND(host->addresses, event->netdev_address);
	case RT_EV_port_limits:
		return apply_port_limits(host, &event->port_limits);
	case RT_EV_software:
		return KEEP(host->software, event->software);
	case RT_EV_variable:
		return apply_variable(host, &event->variable);
	case RT_EV_system:
		host->system = event->system;
		return true;
	case RT_EV_limits:
		host->limits = event->limits;
		return true;
	case RT_EV_memory_range:
		host->range = event->memory_range;
		host->mappings.count = 0;
		return true;
	case RT_EV_mapping:
		return KEEP(host->mappings, event->mapping);
	case RT_EV_route:
		apply_route(host, &event->route);
		return true;
	case RT_EV_port_counters:
		return apply_counters(host, &event->port_counters, event->time);
	case RT_EV_link:
		return KEEP(host->links, event->link);
	case RT_EV_inherited:
		host->inherited = event->inherited;
		host->inherited_site = event->site;
		host->inherited_seq = event->seq;
		return true;
	default:
		return true;
	}
}

void rt_host_release(struct rt_host *host)
{
	void *const owned[] = { host->devices.item,	host->nodes.item,     host->ports.item,
				host->gids.item,	host->pkeys.item,     host->addresses.item,
				host->ports_seen.item,	host->gids_seen.item, host->outages.item,
				host->port_limits.item, host->software.item,  host->mappings.item,
				host->counters.item,	host->links.item };

	RT_EACH_ITEM(port, host->counters) {
		free(port->first);
		free(port->last);
	}
	rt_free_lines(&host->variables);
	for (size_t i = 0; i < RT_COUNT(owned); i++)
		free(owned[i]);
	*host = (struct rt_host){ 0 };
}

const struct rt_ev_port *rt_port(const struct rt_host *host, const char *device, uint32_t number)
{
	return RT_FIND(host->ports, port, RT_ON_PORT(port, device, number));
}

const struct rt_ev_port *rt_port_seen(const struct rt_host *host, const char *device,
				      uint32_t number)
{
	return RT_FIND(host->ports_seen, port, RT_ON_PORT(port, device, number))
		       ?: rt_port(host, device, number);
}

const struct rt_ev_port_limits *rt_port_limits(const struct rt_host *host, const char *device,
					       uint32_t number)
{
	return RT_FIND(host->port_limits, port, RT_ON_PORT(port, device, number));
}

const struct rt_outage *rt_outage(const struct rt_host *host, const char *device, uint32_t number)
{
	return RT_FIND(host->outages, outage, RT_ON_PORT(&outage->port, device, number));
}

const struct rt_counters *rt_counters(const struct rt_host *host, const char *device,
				      uint32_t number)
{
	return RT_FIND(host->counters, port, RT_ON_PORT(port, device, number));
}

const struct rt_ev_gid *rt_gid(const struct rt_host *host, const char *device, uint32_t number,
			       uint32_t index)
{
	return RT_FIND(host->gids, gid, gid->gid_index == index && RT_ON_PORT(gid, device, number));
}

const struct rt_ev_gid *rt_first_gid(const struct rt_host *host, const char *device,
				     uint32_t number, uint32_t index)
{
	return RT_FIND(host->gids_seen, gid,
		       gid->gid_index == index && RT_ON_PORT(gid, device, number));
}

const struct rt_ev_device_node *rt_node(const struct rt_host *host, const char *device)
{
	return RT_FIND(host->nodes, node, !strcmp(node->device.text, device));
}

const struct rt_ev_software *rt_software(const struct rt_host *host, const char *name)
{
	return RT_FIND(host->software, software, !strcmp(software->name.text, name));
}

const char *rt_variable(const struct rt_host *host, const char *name)
{
	size_t length = strlen(name);
	char **found = RT_FIND(host->variables, text,
			       !strncmp(*text, name, length) && (*text)[length] == '=');

	return found ? *found + length + 1 : NULL;
}

const struct rt_ev_netdev_address *rt_own_address(const struct rt_host *host,
						  const struct rt_name *address)
{
	return RT_FIND(host->addresses, own, rt_address_equal(&own->address, address));
}

const struct rt_ev_route *rt_route_to(const struct rt_host *host, const struct rt_name *address)
{
	return rt_address_equal(&host->route.destination, address) ? &host->route : NULL;
}

const struct rt_ev_route *rt_route_taken(const struct rt_host *host, const struct rt_name *address)
{
	return rt_address_equal(&host->route_from_source.destination, address)
		       ? &host->route_from_source
		       : NULL;
}

bool rt_device_is_gone(const struct rt_host *host, const char *device)
{
	return RT_FIND(host->ports_seen, port, !strcmp(port->device.text, device)) &&
	       !RT_FIND(host->devices, each, !strcmp(each->device.text, device)) &&
	       !RT_FIND(host->ports, port, !strcmp(port->device.text, device));
}

bool rt_uses_gpu(const struct rt_host *host)
{
	return rt_software(host, "libcuda") || rt_software(host, "libamdhip64") ||
	       rt_software(host, "libze_loader");
}

uint32_t rt_mtu_bytes(int mtu)
{
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : 0;
}

const struct rt_ev_link *rt_link(const struct rt_host *host, const char *device, uint32_t number)
{
	return RT_FIND(host->links, link, RT_ON_PORT(link, device, number));
}

/* Up to 5 GT/s, a byte takes ten bits. */
uint32_t rt_pcie_mbps(uint32_t width, uint32_t speed)
{
	return (uint32_t)((uint64_t)width * speed * (speed <= 5000 ? 80 : 98) / 100);
}
