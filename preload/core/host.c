/* Reads the host's RDMA ports, GIDs and IP addresses. It uses sysfs, so no device need be open. */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diagnosis/words.h"
#include "preload/core/tracer.h"
#include "tracepoints/launcher.h"

/* The kernel fills a GID table from the bottom, and reading 1024 empty slots is slow. */
#define EMPTY_GIDS_TO_STOP 16
#define SCANS_WITHOUT_PAUSE 4
#define PORT_FILE "%s/%s/ports/%u/"

typedef RT_LIST(struct rt_event) event_list;

static uint64_t last_digest;
static int64_t last_scan;
static unsigned int scans;

bool rt_read_file(char *text, size_t size, const char *format, ...)
{
	char path[512];
	ssize_t length;
	va_list args;
	int fd;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	text[0] = '\0';
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, text, size - 1);
	close(fd);
	if (length <= 0)
		return false;
	text[length - (text[length - 1] == '\n')] = '\0';
	return true;
}

#define READ_NAME(name, ...) rt_read_file((name).text, sizeof((name).text), __VA_ARGS__)

static void add(event_list *facts, const struct rt_event *fact)
{
	if (!RT_APPEND(*facts, *fact))
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
}

static bool read_gid(const char *root, const struct rt_ev_port *port, uint32_t index,
		     event_list *facts)
{
	struct rt_event fact = { .type = RT_EV_gid,
				 .gid = { port->device, port->port_num, index } };
	const char *device = port->device.text;
	struct rt_name text;
	struct in6_addr gid;

	/* An empty InfiniBand slot still shows the subnet prefix. */
	if (!READ_NAME(text, PORT_FILE "gids/%u", root, device, port->port_num, index) ||
	    inet_pton(AF_INET6, text.text, &gid) != 1 ||
	    (index && !gid.s6_addr32[2] && !gid.s6_addr32[3]) || IN6_IS_ADDR_UNSPECIFIED(&gid))
		return false;
	inet_ntop(AF_INET6, &gid, fact.gid.gid.text, sizeof(fact.gid.gid.text));
	READ_NAME(fact.gid.gid_type, PORT_FILE "gid_attrs/types/%u", root, device, port->port_num,
		  index);
	READ_NAME(fact.gid.netdev, PORT_FILE "gid_attrs/ndevs/%u", root, device, port->port_num,
		  index);
	add(facts, &fact);
	return true;
}

/* An InfiniBand port's IPoIB interface hangs off the same PCI device. */
static void find_sibling_netdev(const char *root, struct rt_ev_port *port)
{
	char folder[256];
	struct rt_name number;
	struct dirent *entry;
	DIR *list;

	if (snprintf(folder, sizeof(folder), "%s/%s/device/net", root, port->device.text) >=
	    (int)sizeof(folder))
		return;
	list = opendir(folder);
	while (list && (entry = readdir(list)))
		if (READ_NAME(number, "%s/%s/dev_port", folder, entry->d_name) &&
		    strtoul(number.text, NULL, 10) + 1 == port->port_num)
			port->netdev = rt_name_of(entry->d_name);
	if (list)
		closedir(list);
}

static bool read_port(const char *root, const char *device, uint32_t number, event_list *facts)
{
	struct rt_event fact = { .type = RT_EV_port, .port = { rt_name_of(device), number } };
	struct rt_ev_port *port = &fact.port;
	struct rt_name text;

	if (!READ_NAME(text, PORT_FILE "state", root, device, number))
		return false;
	port->state = (int)strtol(text.text, NULL, 10);
	READ_NAME(text, PORT_FILE "link_layer", root, device, number);
	port->link_layer = !strcmp(text.text, "Ethernet")     ? IBV_LINK_LAYER_ETHERNET
			   : !strcmp(text.text, "InfiniBand") ? IBV_LINK_LAYER_INFINIBAND
							      : IBV_LINK_LAYER_UNSPECIFIED;
	READ_NAME(text, PORT_FILE "lid", root, device, number);
	port->lid = strtoul(text.text, NULL, 0);
	if (!READ_NAME(port->netdev, PORT_FILE "gid_attrs/ndevs/0", root, device, number))
		find_sibling_netdev(root, port);
	add(facts, &fact);

	for (uint32_t index = 0, empty = 0; empty < EMPTY_GIDS_TO_STOP; index++)
		empty = read_gid(root, port, index, facts) ? 0 : empty + 1;
	return true;
}

static uint32_t read_devices(event_list *facts)
{
	char root[128];
	struct dirent *entry;
	uint32_t devices = 0;
	DIR *list;

	/* libibverbs honours SYSFS_PATH, so this does too. */
	snprintf(root, sizeof(root), "%s/class/infiniband", secure_getenv("SYSFS_PATH") ?: "/sys");
	list = opendir(root);
	while (list && (entry = readdir(list))) {
		if (entry->d_name[0] == '.')
			continue;
		devices++;
		for (uint32_t number = 1; read_port(root, entry->d_name, number, facts); number++)
			;
	}
	if (list)
		closedir(list);
	return devices;
}

static const unsigned char *ip_bytes(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return (const void *)&((const struct sockaddr_in *)address)->sin_addr;
	return (const void *)&((const struct sockaddr_in6 *)address)->sin6_addr;
}

static void read_addresses(event_list *facts)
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
		ip->netdev = rt_name_of(entry->ifa_name);
		ip->netdev.text[strcspn(ip->netdev.text, ":")] =
			'\0'; /* eth0:1 is a label on eth0 */
		inet_ntop(family, ip_bytes(entry->ifa_addr), ip->address.text,
			  sizeof(ip->address.text));
		for (int i = 0; entry->ifa_netmask && i < (family == AF_INET ? 4 : 16); i++)
			ip->prefix_length += __builtin_popcount(ip_bytes(entry->ifa_netmask)[i]);
		add(facts, &fact);
	}
	freeifaddrs(all);
}

static uint64_t digest_of(const event_list *facts)
{
	uint64_t digest = 1;

	for (size_t i = 0; i < facts->count; i++) {
		for (const struct rt_field *field = rt_payload_fields(facts->item[i].type);
		     field->name; field++) {
			struct rt_text value = rt_field_text(&facts->item[i], field);

			for (const char *c = value.text; *c; c++)
				digest = digest * 131 + (unsigned char)*c;
		}
	}
	return digest;
}

void rt_scan_host(void)
{
	event_list facts = { 0 };
	uint32_t devices;
	uint64_t digest;

	if (scans++ >= SCANS_WITHOUT_PAUSE && rt_now() - last_scan < RT_NS_PER_SECOND)
		return;
	devices = read_devices(&facts);
	read_addresses(&facts);
	digest = digest_of(&facts);
	if (digest != last_digest) {
		RT_RECORD(host_scan, .devices = devices);
		for (size_t i = 0; i < facts.count; i++)
			rt_record(&facts.item[i]);
	}
	free(facts.item);
	last_digest = digest;
	last_scan = rt_now();
}

void rt_forget_host(void)
{
	last_digest = 0;
	scans = 0;
}

void rt_record_failure_facts(const struct rt_event *failed)
{
	if (failed->error != EOPNOTSUPP)
		rt_scan_host();
}
