/* What is known about a process's host. */
#ifndef RT_MODEL_HOST_H
#define RT_MODEL_HOST_H

#include "diagnosis/list.h"
#include "tracepoints/event.h"

struct rt_outage {
	struct rt_ev_port port;
	int64_t time; /* when it was first seen not to be active, having been so */
};

struct rt_host {
	bool scanned;
	RT_LIST(struct rt_ev_host_device) devices;
	RT_LIST(struct rt_ev_device_node) nodes;
	RT_LIST(struct rt_ev_port) ports;
	RT_LIST(struct rt_ev_gid) gids;
	RT_LIST(struct rt_ev_pkey) pkeys;
	RT_LIST(struct rt_ev_netdev_address) addresses;

	/* These outlast a scan. */
	RT_LIST(struct rt_ev_port) ports_seen; /* each as it last was when active */
	RT_LIST(struct rt_ev_gid) gids_seen;   /* every entry that a slot has had */
	RT_LIST(struct rt_outage) outages;
	RT_LIST(struct rt_ev_port_limits) port_limits;
	RT_LIST(struct rt_ev_software) software;
	RT_LIST(char *) variables; /* NAME=VALUE */
	struct rt_ev_system system;
	struct rt_ev_limits limits; /* page_size is 0 if they are unknown */

	/* From the latest failure. */
	struct rt_ev_memory_range range;
	RT_LIST(struct rt_ev_mapping) mappings;
	struct rt_ev_route route;
	char *counters;
	struct rt_ev_inherited inherited;
	struct rt_site inherited_site;
	uint64_t inherited_seq;
};

/* Returns false when out of memory. */
bool rt_fold_host(struct rt_host *host, const struct rt_event *event);
void rt_host_release(struct rt_host *host);

/* These return NULL for what the host does not have. */
const struct rt_ev_port *rt_port(const struct rt_host *host, const char *device, uint32_t number);
const struct rt_ev_port_limits *rt_port_limits(const struct rt_host *host, const char *device,
					       uint32_t number);
const struct rt_outage *rt_outage(const struct rt_host *host, const char *device, uint32_t number);
const struct rt_ev_gid *rt_gid(const struct rt_host *host, const char *device, uint32_t number,
			       uint32_t index);
/* What the slot first held, even if that has gone since. */
const struct rt_ev_gid *rt_first_gid(const struct rt_host *host, const char *device,
				     uint32_t number, uint32_t index);
const struct rt_ev_device_node *rt_node(const struct rt_host *host, const char *device);
const struct rt_ev_software *rt_software(const struct rt_host *host, const char *name);
const char *rt_variable(const struct rt_host *host, const char *name);
const struct rt_ev_netdev_address *rt_own_address(const struct rt_host *host,
						  const struct rt_name *address);
/* The route, if the latest one recorded is to this address. */
const struct rt_ev_route *rt_route_to(const struct rt_host *host, const struct rt_name *address);
uint32_t rt_mtu_bytes(int mtu);

/* For any fact with a device and a port_num. */
#define RT_ON_PORT(fact, name, number) \
	((fact)->port_num == (number) && !strcmp((fact)->device.text, name))

#endif
