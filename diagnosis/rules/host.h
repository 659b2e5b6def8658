/* What the host's facts show. Several rules use these, and so does `rdmatrace doctor`. */
#pragma once

#include "diagnosis/engine/engine.h"

/* host.c. A check returns true, with the finding concluded, if the fault is there. */
bool rt_check_devices(struct rt_finding *finding, const struct rt_host *host);
bool rt_check_node(struct rt_finding *finding, const struct rt_host *host, const char *device);
void rt_state_no_provider(struct rt_finding *finding, const struct rt_host *host,
			  const struct rt_ev_host_device *device);

/* namespace.c */
bool rt_check_namespace(struct rt_finding *finding, const struct rt_host *host,
			const struct rt_ev_port *port);

/* port.c */
void rt_state_port_down(struct rt_finding *finding, const struct rt_host *host,
			const struct rt_ev_port *port);

/* slow_setup.c */
bool rt_check_pcie(struct rt_finding *finding, const struct rt_ev_link *link);

/* memory.c */
struct rt_text rt_memlock_advice(const struct rt_host *host);
const struct rt_ev_mapping *rt_gpu_mapping(const struct rt_host *host, uint64_t address);
struct rt_text rt_mapping_text(const struct rt_ev_mapping *mapping);

/* gid.c. The slot to use for this peer, or for most peers if that is NULL. */
const struct rt_ev_gid *rt_best_gid(const struct rt_host *host, const struct rt_ev_port *port,
				    const struct rt_name *peer);
/* The variables that choose one, and the libraries that read them. The last is empty. */
extern const struct rt_gid_setting {
	const char *variable, *libraries[3];
} rt_gid_settings[];
/* "index 3 (192.0.2.1, RoCE v2, eth0)" */
struct rt_text rt_gid_slot_text(const struct rt_ev_gid *gid);
const struct rt_ev_port *rt_port_of_path(const struct rt_failure *failure,
					 const struct rt_path *path);
/* The GID that the QP sends from, and the port's counters, as evidence. */
void rt_state_source(struct rt_failure *failure);

/* usable.c: the IP addresses that rdma_cm can use. */
#define RT_USABLE_KEPT 4

struct rt_usable {
	size_t count;
	struct {
		struct rt_name address;
		struct rt_text text; /* with its port and interface */
	} item[RT_USABLE_KEPT];
};

/* With a port, only that one's. The family asked for comes first. */
struct rt_usable rt_usable_addresses(const struct rt_host *host, const struct rt_ev_port *only,
				     bool ipv4);
const struct rt_ev_port *rt_port_of_netdev(const struct rt_host *host, const char *netdev);
