/* What is known about a process's host. */
#pragma once

#include "base/text.h"
#include "tracepoints/event.h"

struct rt_outage {
	struct rt_ev_port port;
	int64_t time; /* when a port that had been active was first seen not to be */
	int64_t over; /* when it was seen to be active again, or 0 */
};

/* A port's counters, as NAME=VALUE, when they were first read and when last. */
struct rt_counters {
	struct rt_name device;
	uint32_t port_num;
	char *first, *last; /* last is NULL until they have been read again */
	int64_t first_at;
};

struct rt_host {
	bool scanned;
	RT_LIST(struct rt_ev_host_device) devices;
	RT_LIST(struct rt_ev_device_node) nodes;
	RT_LIST(struct rt_ev_port) ports;
	RT_LIST(struct rt_ev_gid) gids;
	RT_LIST(struct rt_ev_pkey) pkeys;
	RT_LIST(struct rt_ev_netdev_address) addresses;

	/* A new scan replaces the lists above, but not these. */
	RT_LIST(struct rt_ev_port) ports_seen; /* each as it last was when active */
	RT_LIST(struct rt_ev_gid) gids_seen;   /* every entry that a slot has had */
	RT_LIST(struct rt_outage) outages;
	RT_LIST(struct rt_ev_port_limits) port_limits;
	RT_LIST(struct rt_ev_software) software;
	RT_LIST(struct rt_counters) counters;
	RT_LIST(struct rt_ev_link) links;
	rt_lines variables; /* NAME=VALUE */
	struct rt_ev_system system;
	struct rt_ev_limits limits; /* page_size is 0 if they are unknown */

	/* From the latest failure. */
	struct rt_ev_memory_range range;
	RT_LIST(struct rt_ev_mapping) mappings;
	struct rt_ev_route route, route_from_source;
	struct rt_ev_inherited inherited;
	struct rt_site inherited_site;
	uint64_t inherited_seq;
};

/* Returns false when out of memory. */
bool rt_apply_to_host(struct rt_host *host, const struct rt_event *event);
void rt_note_port_active(struct rt_host *host, const char *device, uint32_t number, int64_t time);
void rt_host_release(struct rt_host *host);

/* These return NULL for what the host does not have. */
const struct rt_ev_port *rt_port(const struct rt_host *host, const char *device, uint32_t number);
/* As it last was when active, or else as it is. */
const struct rt_ev_port *rt_port_seen(const struct rt_host *host, const char *device,
				      uint32_t number);
const struct rt_ev_port_limits *rt_port_limits(const struct rt_host *host, const char *device,
					       uint32_t number);
const struct rt_outage *rt_outage(const struct rt_host *host, const char *device, uint32_t number);
const struct rt_ev_gid *rt_gid(const struct rt_host *host, const char *device, uint32_t number,
			       uint32_t index);
const struct rt_counters *rt_counters(const struct rt_host *host, const char *device,
				      uint32_t number);
const struct rt_ev_link *rt_link(const struct rt_host *host, const char *device, uint32_t number);
/* What a PCIe link of this width and speed carries, in Mb/s. */
uint32_t rt_pcie_mbps(uint32_t width, uint32_t speed);
/* What the slot first held, even if that has gone since. */
const struct rt_ev_gid *rt_first_gid(const struct rt_host *host, const char *device,
				     uint32_t number, uint32_t index);
const struct rt_ev_device_node *rt_node(const struct rt_host *host, const char *device);
const struct rt_ev_software *rt_software(const struct rt_host *host, const char *name);
const char *rt_variable(const struct rt_host *host, const char *name);
const struct rt_ev_netdev_address *rt_own_address(const struct rt_host *host,
						  const struct rt_name *address);
/* The route, if the latest one recorded is to this address, when the kernel picks the source. */
const struct rt_ev_route *rt_route_to(const struct rt_host *host, const struct rt_name *address);
/* The same from the source that the program used, if that is known. */
const struct rt_ev_route *rt_route_taken(const struct rt_host *host, const struct rt_name *address);
/* True if it once had an active port, and the latest scan did not find it. */
bool rt_device_is_gone(const struct rt_host *host, const char *device);
bool rt_uses_gpu(const struct rt_host *host);
uint32_t rt_mtu_bytes(int mtu);

/* For any fact with a device and a port_num. */
#define RT_ON_PORT(fact, name, number) \
	((fact)->port_num == (number) && !strcmp((fact)->device.text, name))
