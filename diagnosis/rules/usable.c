/* Which IP addresses have an RDMA device behind them. */
#include <string.h>

#include "diagnosis/rules/host.h"
#include "tracepoints/address.h"

static bool serves(const struct rt_host *host, const struct rt_ev_port *port, const char *netdev)
{
	/* A VLAN or bond above the port's interface shows in the GID table. */
	return *netdev && (!strcmp(port->netdev.text, netdev) ||
			   RT_FIND(host->gids, gid,
				   RT_ON_PORT(gid, port->device.text, port->port_num) &&
					   !strcmp(gid->netdev.text, netdev)));
}

const struct rt_ev_port *rt_port_of_netdev(const struct rt_host *host, const char *netdev)
{
	return RT_FIND(host->ports, port, serves(host, port, netdev));
}

static void add(struct rt_usable *usable, const struct rt_ev_port *port,
		const struct rt_ev_netdev_address *ip)
{
	if (usable->count == RT_USABLE_KEPT || rt_address_is_link_local(&ip->address) ||
	    rt_address_is_loopback(&ip->address))
		return;
	usable->item[usable->count].address = ip->address;
	usable->item[usable->count++].text =
		rt_format("%s (%s port %u, %s)", ip->address.text, port->device.text,
			  port->port_num, ip->netdev.text);
}

struct rt_usable rt_usable_addresses(const struct rt_host *host, const struct rt_ev_port *only,
				     bool ipv4)
{
	struct rt_usable usable = { 0 };

	for (int pass = 0; pass < 2; pass++) {
		RT_EACH_ITEM(ip, host->addresses) {
			const struct rt_ev_port *port =
				RT_FIND(host->ports, each,
					(!only || each == only) && each->state == IBV_PORT_ACTIVE &&
						serves(host, each, ip->netdev.text));

			if (port && rt_address_is_ipv4(&ip->address) == (pass ? !ipv4 : ipv4))
				add(&usable, port, ip);
		}
	}
	return usable;
}
