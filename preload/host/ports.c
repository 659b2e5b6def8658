/* A device's ports, with their GIDs, P_Keys and counters, and the host's IP addresses. */
#include <arpa/inet.h>
#include <dirent.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "diagnosis/words.h"
#include "preload/host/host.h"

/* The kernel fills a GID table from the bottom, and reading 1024 empty slots is slow. */
#define EMPTY_GIDS_TO_STOP 16
#define PKEYS_READ 16

static struct rt_text folder_of(const char *device, uint32_t port_num)
{
	return rt_format("%s/class/infiniband/%s/ports/%u", rt_sysfs(), device, port_num);
}

static uint64_t number_in(const char *folder, const char *file)
{
	struct rt_name text;

	RT_READ_NAME(text, "%s/%s", folder, file);
	return strtoull(text.text, NULL, 0);
}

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

static bool read_port(struct rt_sink *sink, const char *device, uint32_t number)
{
	struct rt_event fact = { .type = RT_EV_port, .port = { rt_name_of(device), number } };
	struct rt_text folder = folder_of(device, number);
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
	port->netdev_mtu =
		number_in(rt_format("%s/class/net/%s", rt_sysfs(), port->netdev.text).text, "mtu");
	if (port->link_layer == IBV_LINK_LAYER_INFINIBAND) {
		port->lid = number_in(folder.text, "lid");
		port->lmc = number_in(folder.text, "lid_mask_count");
	}
	sink->take(sink, &fact);

	for (uint32_t index = 0, empty = 0; empty < EMPTY_GIDS_TO_STOP; index++)
		empty = read_gid(sink, folder.text, port, index) ? 0 : empty + 1;
	for (uint32_t index = 0; port->lid && index < PKEYS_READ; index++)
		if ((pkey = number_in(folder.text, rt_format("pkeys/%u", index).text)))
			RT_TELL(sink, pkey, port->device, number, index, pkey);
	return true;
}

void rt_read_ports(struct rt_sink *sink, const char *device)
{
	for (uint32_t number = 1; read_port(sink, device, number); number++)
		;
}

static const unsigned char *ip_bytes(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return (const void *)&((const struct sockaddr_in *)address)->sin_addr;
	return (const void *)&((const struct sockaddr_in6 *)address)->sin6_addr;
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
		inet_ntop(family, ip_bytes(entry->ifa_addr), ip->address.text,
			  sizeof(ip->address.text));
		for (int i = 0; entry->ifa_netmask && i < (family == AF_INET ? 4 : 16); i++)
			ip->prefix_length += __builtin_popcount(ip_bytes(entry->ifa_netmask)[i]);
		sink->take(sink, &fact);
	}
	freeifaddrs(all);
}

static bool counts_trouble(const char *name)
{
	static const char *const words[] = { "err",	"discard", "drop",	"retr", "out_of",
					     "timeout", "downed",  "duplicate", "rnr" };

	for (size_t i = 0; i < RT_COUNT(words); i++)
		if (strstr(name, words[i]))
			return true;
	return false;
}

void rt_read_counters(struct rt_sink *sink, const char *device, uint32_t port_num)
{
	static const char *const groups[] = { "counters", "hw_counters" };
	struct rt_text found = { "" };

	for (size_t i = 0; i < RT_COUNT(groups); i++) {
		struct rt_text folder =
			rt_format("%s/%s", folder_of(device, port_num).text, groups[i]);
		DIR *list = opendir(folder.text);
		struct dirent *entry;
		uint64_t value;

		while (list && (entry = readdir(list)))
			if (counts_trouble(entry->d_name) &&
			    (value = number_in(folder.text, entry->d_name)))
				rt_extend(&found, "%s%s=%" PRIu64, found.text[0] ? " " : "",
					  entry->d_name, value);
		if (list)
			closedir(list);
	}
	RT_TELL(sink, port_counters, rt_name_of(device), port_num, found.text);
}
