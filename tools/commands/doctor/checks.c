/* Reads this host as the preload would, and applies the host rules with no failure to explain. */
#include <dlfcn.h>

#include "host/host.h"
#include "tools/commands/doctor/doctor.h"

/* Below the first, a job cannot even make its queues. Below the second, few real ones fit. */
#define MEMLOCK_UNUSABLE (1ULL << 20)
#define MEMLOCK_SMALL (1ULL << 30)
#define USUAL_DESCRIPTORS 1024

struct reader {
	struct rt_sink sink;
	struct rt_host *host;
};

static void take(struct rt_sink *sink, struct rt_event *fact)
{
	struct rt_host *host = ((struct reader *)sink)->host;

	if (fact->type != RT_EV_software || !rt_software(host, fact->software.name.text))
		rt_apply_to_host(host, fact);
}

void rt_add_finding(struct rt_checkup *checkup, struct rt_finding *finding,
		    enum rt_severity severity, const char *summary)
{
	finding->severity = severity;
	rt_set_text(&finding->summary, "%s", summary);
	if (!RT_APPEND(checkup->findings, *finding))
		g_error("out of memory");
	*finding = (struct rt_finding){ 0 };
}

/* The devices that libibverbs offers, or NULL if it is missing. This loads their providers. */
static GHashTable *offered_devices(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);
	struct ibv_device **(*get_list)(int *) =
		library ? dlsym(library, "ibv_get_device_list") : NULL;
	struct ibv_device **list = get_list ? get_list(NULL) : NULL;
	GHashTable *names = get_list ? g_hash_table_new(g_str_hash, g_str_equal) : NULL;

	for (size_t i = 0; list && list[i]; i++)
		g_hash_table_add(names, list[i]->name);
	return names;
}

bool rt_is_withheld(const struct rt_host *host, const char *device)
{
	return rt_node(host, device) && rt_node(host, device)->access_error == ENOENT &&
	       RT_FIND(host->nodes, node,
		       !node->access_error && strcmp(node->device.text, "rdma_cm") != 0);
}

static void check_devices(struct rt_checkup *checkup, GHashTable *offered)
{
	const struct rt_host *host = &checkup->host;
	struct rt_finding finding = { 0 };

	RT_EACH_ITEM(device, host->devices) {
		const char *name = device->device.text;

		if (rt_is_withheld(host, name))
			continue;
		if (!rt_check_node(&finding, host, name)) {
			if (offered && g_hash_table_contains(offered, name))
				continue;
			rt_state_no_provider(&finding, host, device);
			if (!offered)
				rt_evidence(&finding, "libibverbs.so.1 itself is not installed.");
		}
		finding.device = device->device;
		rt_add_finding(checkup, &finding, RT_ERROR,
			       rt_format("%s cannot be used", name).text);
	}
	/* NCCL, UCX and many others do without it, and pods are often not given it. */
	if (rt_check_node(&finding, host, "rdma_cm"))
		rt_add_finding(checkup, &finding,
			       host->system.container.text[0] ||
					       RT_FIND(host->devices, each,
						       rt_is_withheld(host, each->device.text))
				       ? RT_INFO
				       : RT_WARNING,
			       "programs that use librdmacm cannot start; others can");
}

static void check_address(struct rt_checkup *checkup, const struct rt_ev_port *port)
{
	struct rt_finding finding = { 0 };

	if (rt_check_namespace(&finding, &checkup->host, port)) {
		rt_add_finding(checkup, &finding, RT_WARNING, "RoCE connections will fail");
		return;
	}
	rt_conclude(&finding, RT_CAUSE_CM_NOT_RDMA, RT_CONFIRMED,
		    "no interface of an active RDMA port has an IP address that rdma_cm can use.");
	finding.device = port->device;
	finding.port = port->port_num;
	rt_evidence(&finding, "%s port %u is on %s.", port->device.text, port->port_num,
		    port->netdev.text);
	rt_fix(&finding, "give %s an address; RoCE v2 takes its GIDs from it too.",
	       port->netdev.text);
	rt_add_finding(checkup, &finding, RT_WARNING, "peers have no address to connect to");
}

/* An adapter's second port is often left without a cable, so one active port is enough. */
static void check_ports(struct rt_checkup *checkup)
{
	const struct rt_host *host = &checkup->host;
	const struct rt_ev_port *active =
		RT_FIND(host->ports, port,
			port->state == IBV_PORT_ACTIVE && !rt_is_withheld(host, port->device.text));
	struct rt_finding finding = { 0 };

	RT_EACH_ITEM(port, host->ports) {
		if (port->state == IBV_PORT_ACTIVE || (active && port->state != IBV_PORT_INIT) ||
		    rt_is_withheld(host, port->device.text))
			continue;
		rt_state_port_down(&finding, host, port);
		rt_add_finding(checkup, &finding, active ? RT_WARNING : RT_ERROR,
			       active ? "a port with a link cannot be used" : "no port is active");
	}
	if (active && active->link_layer == IBV_LINK_LAYER_ETHERNET &&
	    !rt_usable_addresses(host, NULL, true).count)
		check_address(checkup, active);
}

static void check_gid_setting(struct rt_checkup *checkup, const char *variable)
{
	const struct rt_host *host = &checkup->host;
	const struct rt_ev_port *port = RT_FIND(host->ports, each, each->state == IBV_PORT_ACTIVE);
	const struct rt_ev_gid *best = port ? rt_best_gid(host, port, NULL) : NULL;
	const char *value = rt_variable(host, variable);
	struct rt_finding finding = { 0 };
	guint64 index;

	if (!best || !value ||
	    !g_ascii_string_to_unsigned(value, 10, 0, G_MAXUINT32, &index, NULL) ||
	    RT_FIND(host->gids, gid, gid->gid_index == index))
		return;
	rt_conclude(&finding, RT_CAUSE_GID_INDEX, RT_CONFIRMED,
		    "GID index %s is empty on every port.", value);
	rt_evidence(&finding, "%s port %u has %s.", port->device.text, port->port_num,
		    rt_gid_slot_text(best).text);
	finding.device = port->device;
	finding.port = port->port_num;
	rt_values(&finding, RT_TEXT("variable", variable), RT_NUMBER("gid_index", index),
		  RT_NUMBER("suggested_gid_index", best->gid_index));
	rt_fix(&finding, "set %s=%u.", variable, best->gid_index);
	rt_add_finding(checkup, &finding, RT_ERROR, rt_format("%s names no GID", variable).text);
}

static void check_limits(struct rt_checkup *checkup)
{
	const struct rt_ev_limits *limits = &checkup->host.limits;
	struct rt_finding finding = { 0 };

	if (!limits->lock_exempt && limits->memlock < MEMLOCK_SMALL) {
		rt_conclude(&finding, RT_CAUSE_MEMLOCK, RT_CONFIRMED,
			    "the memlock limit is %" PRIu64 " bytes (`ulimit -l` %" PRIu64
			    "), and every registered byte counts against it.",
			    limits->memlock, limits->memlock / 1024);
		rt_fix(&finding, "%s", rt_memlock_advice(&checkup->host).text);
		rt_add_finding(checkup, &finding,
			       limits->memlock < MEMLOCK_UNUSABLE ? RT_ERROR : RT_WARNING,
			       "little memory can be registered");
	}
	if (limits->nofile < USUAL_DESCRIPTORS) {
		rt_conclude(&finding, RT_CAUSE_FD_LIMIT, RT_CONFIRMED,
			    "the limit is %" PRIu64
			    " file descriptors, and each channel takes one.",
			    limits->nofile);
		rt_fix(&finding, "raise `ulimit -n`.");
		rt_add_finding(checkup, &finding, RT_WARNING, "few channels can be opened");
	}
}

static void check_links(struct rt_checkup *checkup, struct rt_sink *sink)
{
	struct rt_finding finding = { 0 };

	RT_EACH_ITEM(port, checkup->host.ports)
		if (port->state == IBV_PORT_ACTIVE &&
		    !rt_is_withheld(&checkup->host, port->device.text))
			rt_read_link(sink, port->device.text, port->port_num);
	RT_EACH_ITEM(link, checkup->host.links) {
		if (!rt_check_pcie(&finding, link))
			continue;
		finding.device = link->device;
		finding.port = link->port_num;
		rt_add_finding(checkup, &finding, RT_WARNING, "an adapter's PCIe link is degraded");
	}
}

void rt_examine_host(struct rt_checkup *checkup)
{
	struct reader reader = { { take }, &checkup->host };
	g_autoptr(GHashTable) offered = offered_devices();
	struct rt_finding finding = { 0 };

	rt_read_system(&reader.sink);
	rt_read_variables(&reader.sink);
	rt_read_limits(&reader.sink);
	rt_read_devices(&reader.sink, RT_ALL_GID_SLOTS);
	rt_read_modules(&reader.sink);
	rt_read_libraries(&reader.sink, NULL);
	RT_EACH_ITEM(device, checkup->host.devices)
		if (device->provider.text[0])
			rt_read_libraries(&reader.sink, device->provider.text);

	if (rt_check_devices(&finding, &checkup->host))
		rt_add_finding(checkup, &finding, RT_ERROR, "RDMA programs cannot run here");
	else
		check_devices(checkup, offered);
	check_ports(checkup);
	check_links(checkup, &reader.sink);
	for (const struct rt_gid_setting *each = rt_gid_settings; each->variable; each++)
		check_gid_setting(checkup, each->variable);
	check_limits(checkup);
}
