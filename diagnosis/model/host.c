#include "diagnosis/model/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "diagnosis/address.h"

#define HISTORY_KEPT 1024 /* entries of each list that outlasts a scan */
#define KEEP(list, ...) ((list).count >= HISTORY_KEPT || RT_APPEND(list, __VA_ARGS__))

static bool fold_port(struct rt_host *host, const struct rt_event *event)
{
	const struct rt_ev_port *port = &event->port;
	struct rt_ev_port *was = RT_FIND(host->ports_seen, seen,
					 RT_ON_PORT(seen, port->device.text, port->port_num));

	if (!RT_APPEND(host->ports, *port))
		return false;
	if (port->state != IBV_PORT_ACTIVE)
		return !was || rt_outage(host, port->device.text, port->port_num) ||
		       KEEP(host->outages, (struct rt_outage){ *port, event->time });
	if (was)
		*was = *port;
	return was || KEEP(host->ports_seen, *port);
}

static bool fold_gid(struct rt_host *host, const struct rt_ev_gid *gid)
{
	return RT_APPEND(host->gids, *gid) &&
	       (RT_FIND(host->gids_seen, seen,
			seen->gid_index == gid->gid_index &&
				RT_ON_PORT(seen, gid->device.text, gid->port_num) &&
				!strcmp(seen->gid.text, gid->gid.text)) ||
		KEEP(host->gids_seen, *gid));
}

static bool fold_port_limits(struct rt_host *host, const struct rt_ev_port_limits *limits)
{
	struct rt_ev_port_limits *known = RT_FIND(
		host->port_limits, port, RT_ON_PORT(port, limits->device.text, limits->port_num));

	if (known)
		*known = *limits;
	return known || KEEP(host->port_limits, *limits);
}

static bool fold_variable(struct rt_host *host, const struct rt_ev_variable *variable)
{
	char *text;

	if (host->variables.count >= HISTORY_KEPT)
		return true;
	if (asprintf(&text, "%s=%s", variable->name.text, variable->value ?: "") < 0)
		return false;
	if (RT_APPEND(host->variables, text))
		return true;
	free(text);
	return false;
}

bool rt_fold_host(struct rt_host *host, const struct rt_event *event)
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
		return fold_port(host, event);
	case RT_EV_gid:
		return fold_gid(host, &event->gid);
	case RT_EV_pkey:
		return RT_APPEND(host->pkeys, event->pkey);
	case RT_EV_netdev_address:
		return RT_APPEND(host->addresses, event->netdev_address);
	case RT_EV_port_limits:
		return fold_port_limits(host, &event->port_limits);
	case RT_EV_software:
		return KEEP(host->software, event->software);
	case RT_EV_variable:
		return fold_variable(host, &event->variable);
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
		host->route = event->route;
		return true;
	case RT_EV_port_counters:
		free(host->counters);
		host->counters = strdup(event->port_counters.counters ?: "");
		return host->counters;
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
				host->port_limits.item, host->software.item,  host->variables.item,
				host->mappings.item,	host->counters };

	for (size_t i = 0; i < host->variables.count; i++)
		free(host->variables.item[i]);
	for (size_t i = 0; i < RT_COUNT(owned); i++)
		free(owned[i]);
	*host = (struct rt_host){ 0 };
}

const struct rt_ev_port *rt_port(const struct rt_host *host, const char *device, uint32_t number)
{
	return RT_FIND(host->ports, port, RT_ON_PORT(port, device, number));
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

uint32_t rt_mtu_bytes(int mtu)
{
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : 0;
}
