/* A device's ports, with their GIDs and P_Keys, and the host's IP addresses. */
#include <arpa/inet.h>
#include <dirent.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>
#include <net/ethernet.h>
#include <netpacket/packet.h>

#include "base/text.h"
#include "host/host.h"

#define MOST_GID_SLOTS 1024
#define PKEYS_READ 16

static bool read_gid(struct rt_sink *sink, const char *folder, const struct rt_ev_port *port,
		     uint32_t index)
{
	struct rt_event fact = { .type = RT_EV_gid,
				 .gid = { port->device, port->port_num, index } };
	struct rt_name text;
	struct in6_addr gid;

	/* An empty InfiniBand slot still shows the subnet prefix. */
	if (!RT_READ_NAME(text, "%s/gids/%u", folder, index) ||
	    inet_pton(AF_INET6, text.text, &gid) != 1 ||
	    (index && !gid.s6_addr32[2] && !gid.s6_addr32[3]) || IN6_IS_ADDR_UNSPECIFIED(&gid))
		return false;
	inet_ntop(AF_INET6, &gid, fact.gid.gid.text, sizeof(fact.gid.gid.text));
	RT_READ_NAME(fact.gid.gid_type, "%s/gid_attrs/types/%u", folder, index);
	RT_READ_NAME(fact.gid.netdev, "%s/gid_attrs/ndevs/%u", folder, index);
	sink->take(sink, &fact);
	return true;
}

/*
 * The kernel fills a GID table from the bottom, and reading up to 1,024 empty slots is slow. But a
 * container can see the slots of other network namespaces as empty, and its own further up.
 */
static void read_gids(struct rt_sink *sink, const char *folder, const struct rt_ev_port *port,
		      uint32_t least)
{
	bool found = false;

	for (uint32_t index = 0, empty = 0; !found || index < least || empty < RT_USUAL_GID_SLOTS;
	     index++) {
		errno = 0;
		empty = read_gid(sink, folder, port, index) ? 0 : empty + 1;
		found |= !empty || port->state != IBV_PORT_ACTIVE;
		if (empty &&
		    ((errno == ENOENT && empty >= RT_USUAL_GID_SLOTS) || index >= MOST_GID_SLOTS))
			return;
	}
}

/* An InfiniBand port's IPoIB interface hangs off the same PCI device. */
static void find_sibling_netdev(const char *port_folder, struct rt_ev_port *port)
{
	struct rt_text folder = rt_format("%s/../../device/net", port_folder);
	DIR *list = opendir(folder.text);
	struct rt_name number;
	struct dirent *entry;

	while (list && (entry = readdir(list)))
		if (RT_READ_NAME(number, "%s/%s/dev_port", folder.text, entry->d_name) &&
		    strtoul(number.text, NULL, 10) + 1 == port->port_num)
			port->netdev = rt_name_of(entry->d_name);
	if (list)
		closedir(list);
}

static bool read_port(struct rt_sink *sink, const char *device, uint32_t number, uint32_t gid_slots)
{
	struct rt_event fact = { .type = RT_EV_port, .port = { rt_name_of(device), number } };
	struct rt_text folder = rt_port_folder(device, number);
	struct rt_ev_port *port = &fact.port;
	struct rt_name text;
	uint32_t pkey;

	if (!RT_READ_NAME(text, "%s/state", folder.text))
		return false;
	port->state = (int)strtol(text.text, NULL, 10);
	RT_READ_NAME(text, "%s/link_layer", folder.text);
	port->link_layer = !strcmp(text.text, "Ethernet")     ? IBV_LINK_LAYER_ETHERNET
			   : !strcmp(text.text, "InfiniBand") ? IBV_LINK_LAYER_INFINIBAND
							      : IBV_LINK_LAYER_UNSPECIFIED;
	RT_READ_NAME(text, "%s/phys_state", folder.text);
	port->phys_state = rt_name_of(text.text + strspn(text.text, "0123456789: "));
	if (!RT_READ_NAME(port->netdev, "%s/gid_attrs/ndevs/0", folder.text) &&
	    !RT_READ_NAME(port->netdev, "%s/../../parent", folder.text))
		find_sibling_netdev(folder.text, port);
	port->netdev_mtu = rt_read_number(
		rt_format("%s/class/net/%s", rt_sysfs(), port->netdev.text).text, "mtu");
	if (port->link_layer == IBV_LINK_LAYER_INFINIBAND) {
		port->lid = rt_read_number(folder.text, "lid");
		port->lmc = rt_read_number(folder.text, "lid_mask_count");
		port->sm_lid = rt_read_number(folder.text, "sm_lid");
	}
	sink->take(sink, &fact);

	read_gids(sink, folder.text, port, gid_slots);
	for (uint32_t index = 0; port->lid && index < PKEYS_READ; index++)
		if ((pkey = rt_read_number(folder.text, rt_format("pkeys/%u", index).text)))
			RT_TELL(sink, pkey, port->device, number, index, pkey);
	return true;
}

void rt_read_ports(struct rt_sink *sink, const char *device, uint32_t gid_slots)
{
	for (uint32_t number = 1; read_port(sink, device, number, gid_slots); number++)
		;
}

static const unsigned char *ip_bytes(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return (const void *)&((const struct sockaddr_in *)address)->sin_addr;
	return (const void *)&((const struct sockaddr_in6 *)address)->sin6_addr;
}

struct rt_name rt_mac_text(const unsigned char *bytes, size_t length)
{
	struct rt_text text = { "" };

	for (size_t i = 0; length == ETH_ALEN && i < length; i++)
		rt_extend(&text, "%s%02x", i ? ":" : "", bytes[i]);
	return rt_name_of(text.text);
}

static struct rt_name mac_of(const struct ifaddrs *all, const char *netdev)
{
	for (; all; all = all->ifa_next) {
		const struct sockaddr_ll *link = (const void *)all->ifa_addr;

		if (link && link->sll_family == AF_PACKET && !strcmp(all->ifa_name, netdev))
			return rt_mac_text(link->sll_addr, link->sll_halen);
	}
	return rt_name_of("");
}

void rt_read_addresses(struct rt_sink *sink)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return;
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		struct rt_event fact = { .type = RT_EV_netdev_address };
		struct rt_ev_netdev_address *ip = &fact.netdev_address;
		int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;

		if (family != AF_INET && family != AF_INET6)
			continue;
		/* eth0:1 is a label on eth0. */
		ip->netdev = rt_name_of(entry->ifa_name);
		ip->netdev.text[strcspn(ip->netdev.text, ":")] = '\0';
		ip->mac = mac_of(all, ip->netdev.text);
		inet_ntop(family, ip_bytes(entry->ifa_addr), ip->address.text,
			  sizeof(ip->address.text));
		for (int i = 0; entry->ifa_netmask && i < (family == AF_INET ? 4 : 16); i++)
			ip->prefix_length += __builtin_popcount(ip_bytes(entry->ifa_netmask)[i]);
		sink->take(sink, &fact);
	}
	freeifaddrs(all);
}
