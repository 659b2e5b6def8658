/* A host that lacks a device, a node, a provider or descriptors. */
#include "diagnosis/rules/list.h"

#define PASS_DEVICES "--device /dev/infiniband, or an RDMA device plug-in on Kubernetes"

bool rt_check_devices(struct rt_finding *finding, const struct rt_host *host)
{
	const char *container = host->system.container.text;

	if (!host->scanned || host->devices.count)
		return false;
	rt_conclude(finding, RT_CAUSE_NO_DEVICE, RT_CONFIRMED, "the kernel shows no RDMA device.");
	rt_evidence(finding,
		    "/sys/class/infiniband holds no device, and the ib_uverbs module is %s.",
		    rt_software(host, "ib_uverbs") ? "loaded" : "not loaded");
	rt_values(finding, RT_NUMBER("ib_uverbs_loaded", rt_software(host, "ib_uverbs") != NULL));
	if (*container)
		rt_evidence(finding,
			    "this is a container (%s), which sees no device that is assigned to "
			    "another network namespace.",
			    container);
	rt_fix(finding,
	       "load the adapter's driver (such as mlx5_ib). With no adapter, add Soft-RoCE: "
	       "`modprobe rdma_rxe; rdma link add rxe0 type rxe netdev IFACE`.");
	return true;
}

static void state_no_cm_node(struct rt_finding *finding, const struct rt_ev_device_node *node)
{
	rt_conclude(finding, RT_CAUSE_CM_MODULE_MISSING, RT_CONFIRMED,
		    "/dev/infiniband/rdma_cm, which librdmacm needs, does not exist.");
	rt_values(finding, RT_NUMBER("rdma_ucm_loaded", node->path.text[0] != '\0'));
	if (node->path.text[0]) {
		rt_evidence(finding, "the rdma_ucm module is loaded, but its node is not here.");
		rt_fix(finding, "pass all of /dev/infiniband into a container (" PASS_DEVICES
				"); on a host, reload rdma_ucm.");
	} else {
		rt_evidence(finding, "the rdma_ucm module, which provides it, is not loaded.");
		rt_fix(finding, "run `modprobe rdma_ucm` on the host.");
	}
}

static void state_no_verbs_node(struct rt_finding *finding, const struct rt_host *host,
				const struct rt_ev_device_node *node)
{
	bool offered = node->path.text[0];

	rt_conclude(finding, RT_CAUSE_NODE_MISSING, RT_CONFIRMED,
		    "the kernel has %s, but %s does not exist.", node->device.text,
		    offered ? node->path.text : "a /dev/infiniband/uverbs node for it");
	if (host->system.container.text[0])
		rt_evidence(finding, "this is a container (%s).", host->system.container.text);
	rt_evidence(finding, "libibverbs leaves such a device out of its list.");
	if (offered)
		rt_fix(finding, "pass the nodes into a container (" PASS_DEVICES
				"); on a host, run `udevadm trigger`.");
	else
		rt_fix(finding, "run `modprobe ib_uverbs` on the host.");
}

bool rt_check_node(struct rt_finding *finding, const struct rt_host *host, const char *device)
{
	const struct rt_ev_device_node *node = rt_node(host, device);

	if (!node || !node->access_error)
		return false;
	if (node->access_error == ENOENT && !strcmp(node->device.text, "rdma_cm")) {
		state_no_cm_node(finding, node);
	} else if (node->access_error == ENOENT) {
		state_no_verbs_node(finding, host, node);
	} else {
		rt_conclude(finding, RT_CAUSE_NODE_DENIED, RT_CONFIRMED,
			    "this process, with uid %u, may not open %s.", host->system.uid,
			    node->path.text);
		rt_evidence(finding, "it has mode %04o, owner %u and group %u; the check gives %s.",
			    node->mode, node->uid, node->gid,
			    RT_NAME_OF(error, node->access_error));
		rt_values(finding, RT_NUMBER("uid", host->system.uid),
			  RT_NUMBER("node_mode", node->mode), RT_NUMBER("node_uid", node->uid),
			  RT_NUMBER("node_gid", node->gid));
		rt_fix(finding,
		       "run `chmod 666 %s`, as rdma-core's udev rules do. A container needs it as "
		       "a device (" PASS_DEVICES "), not as a mount.",
		       node->path.text);
	}
	if (node->path.text[0])
		rt_values(finding, RT_TEXT("node", node->path.text));
	if (strcmp(node->device.text, "rdma_cm") != 0)
		finding->device = node->device;
	return true;
}

void rt_state_no_provider(struct rt_finding *finding, const struct rt_host *host,
			  const struct rt_ev_host_device *device)
{
	const char *provider = device->provider.text;
	bool loaded = *provider && rt_software(host, rt_format("lib%s", provider).text);

	rt_conclude(finding, RT_CAUSE_NO_PROVIDER, *provider && !loaded ? RT_CONFIRMED : RT_LIKELY,
		    "the kernel has %s, but libibverbs has no provider library for it.",
		    device->device.text);
	finding->device = device->device;
	rt_values(finding, RT_TEXT("driver", device->driver.text), RT_TEXT("provider", provider),
		  RT_NUMBER("provider_loaded", loaded));
	if (*provider)
		rt_evidence(finding, "its driver, %s, needs lib%s-rdmav*.so, which %s.",
			    device->driver.text, provider,
			    loaded ? "is loaded but did not accept the device" : "is not loaded");
	else
		rt_evidence(finding, "its driver is %s, and its node can be opened.",
			    device->driver.text[0] ? device->driver.text : "unknown");
	rt_fix(finding, "install the providers that match this libibverbs (ibverbs-providers on "
			"Debian and Ubuntu), inside the container if there is one. Each needs its "
			"file in /etc/libibverbs.d.");
}

static bool has_node(const struct rt_host *host, const char *device)
{
	return rt_node(host, device) && rt_node(host, device)->access_error != ENOENT;
}

static bool explain_empty_list(struct rt_finding *finding, const struct rt_host *host)
{
	const struct rt_ev_host_device *with_node;

	if (rt_check_devices(finding, host))
		return true;
	if (!host->devices.count)
		return false;
	with_node = RT_FIND(host->devices, device, has_node(host, device->device.text));
	if (!with_node)
		return rt_check_node(finding, host, host->devices.item->device.text);
	rt_state_no_provider(finding, host, with_node);
	return true;
}

static bool opens_cm_node(enum rt_event_type type)
{
	return type == RT_EV_rdma_create_event_channel || type == RT_EV_rdma_create_id ||
	       type == RT_EV_rdma_create_ep;
}

bool rt_rule_host(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_event *event = &failure->event;
	struct rt_finding *finding = &failure->finding;
	bool found = false;

	if (event->type == RT_EV_ibv_get_device_list)
		found = explain_empty_list(finding, host);
	else if (rt_event_layout(event->type) == RT_LAYOUT_open_device)
		found = rt_check_node(finding, host, event->open_device.device.text);
	else if (opens_cm_node(event->type))
		found = rt_check_devices(finding, host) || rt_check_node(finding, host, "rdma_cm");
	/* Middleware looks for RDMA everywhere, and uses TCP where there is none. */
	return found && rt_hold_for(failure, RT_EXCUSE_FALLBACK);
}

static size_t count_made(const struct rt_process *process, enum rt_kind kind, enum rt_event_type by)
{
	return RT_COUNT_ALIVE(struct rt_object, each, process, kind, each->created.call == by);
}

bool rt_rule_fd_limit(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_limits *limits = &process->host.limits;
	const struct rt_event *event = &failure->event;
	struct rt_finding *finding = &failure->finding;
	size_t comp_channels, event_channels, devices;
	/* These calls hide the errno of their open(). */
	bool hidden = limits->out_of_descriptors &&
		      (opens_cm_node(event->type) || event->type == RT_EV_ibv_get_device_list ||
		       event->type == RT_EV_rdma_get_request ||
		       rt_event_layout(event->type) == RT_LAYOUT_open_device);

	if (event->error != EMFILE && !hidden)
		return false;
	comp_channels = count_made(process, RT_KIND_OTHER, RT_EV_ibv_create_comp_channel);
	event_channels = count_made(process, RT_KIND_OTHER, RT_EV_rdma_create_event_channel);
	devices = count_made(process, RT_KIND_DEVICE, RT_EV_device);
	rt_conclude(finding, RT_CAUSE_FD_LIMIT, RT_CONFIRMED,
		    "the process has used up its limit of %s.",
		    rt_counted(limits->nofile, "file descriptor").text);
	rt_evidence(finding,
		    "it holds %s, %s and %s (two each). A synchronous id has a channel of its own.",
		    rt_counted(comp_channels, "completion channel").text,
		    rt_counted(event_channels, "event channel").text,
		    rt_counted(devices, "open device").text);
	rt_values(finding, RT_NUMBER("limit", limits->nofile),
		  RT_NUMBER("comp_channels", comp_channels),
		  RT_NUMBER("event_channels", event_channels), RT_NUMBER("open_devices", devices));
	rt_fix(finding,
	       "share channels and destroy those that are done with, or raise `ulimit -n` (the "
	       "hard limit is %" PRIu64 ").",
	       limits->nofile_hard);
	return rt_hold_for(failure, RT_EXCUSE_RETRY);
}
