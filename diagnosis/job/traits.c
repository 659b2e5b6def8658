#include "diagnosis/job/traits.h"

#include "diagnosis/job/join.h"

struct lister {
	const struct rt_process *process;
	rt_trait_taker *take;
	void *data;
};

static void give(const struct lister *lister, enum rt_trait_kind kind, const char *name,
		 const char *value)
{
	if (*value)
		lister->take(lister->data, kind, name, value);
}

static void give_number(const struct lister *lister, enum rt_trait_kind kind, const char *name,
			uint64_t value)
{
	give(lister, kind, name, rt_format("%" PRIu64, value).text);
}

static void list_port(const struct lister *lister, const struct rt_ev_link *link)
{
	const struct rt_host *host = &lister->process->host;
	const char *device = link->device.text;
	const struct rt_ev_host_device *adapter =
		RT_FIND(host->devices, each, !strcmp(each->device.text, device));
	const struct rt_ev_port_limits *limits = rt_port_limits(host, device, link->port_num);
	const struct rt_ev_port *port = rt_port_seen(host, device, link->port_num);

	give(lister, RT_TRAIT_HOST, "driver", adapter ? adapter->driver.text : "");
	give(lister, RT_TRAIT_HOST, "firmware", adapter ? adapter->fw_ver.text : "");
	if (port && port->netdev_mtu)
		give_number(lister, RT_TRAIT_HOST, "interface MTU", port->netdev_mtu);
	if (limits)
		give_number(lister, RT_TRAIT_HOST, "active_mtu", rt_mtu_bytes(limits->active_mtu));
	if (link->rate_mbps)
		give(lister, RT_TRAIT_HOST, "link rate",
		     rt_format("%g Gb/s", link->rate_mbps / 1e3).text);
	if (link->pcie_width)
		give(lister, RT_TRAIT_HOST, "PCIe link",
		     rt_format("x%u at %g GT/s", link->pcie_width, link->pcie_speed / 1e3).text);
	give(lister, RT_TRAIT_HOST, "IOMMU", link->iommu.text[0] ? link->iommu.text : "none");
	for (int kind = RT_COUNTER_LOSS; kind < RT_COUNTER_TRAFFIC; kind++)
		give(lister, RT_TRAIT_COUNTER,
		     rt_format("%s counters", RT_NAME_OF(counter_kind, kind)).text,
		     rt_counted_on(&lister->process->pace, device, link->port_num, kind,
				   RT_USE_NONE)
			     ? "rising"
			     : "still");
}

static void list_qp(const struct lister *lister, const struct rt_qp *qp)
{
	const struct rt_ev_gid *gid = rt_source_gid(lister->process, qp);
	const struct rt_ev_modify_qp *attr = &qp->attr;

	if (attr->attr_mask & IBV_QP_PATH_MTU)
		give_number(lister, RT_TRAIT_QP, "path_mtu", rt_mtu_bytes(attr->path_mtu));
	if (attr->is_global) {
		give_number(lister, RT_TRAIT_QP, "sgid_index", attr->sgid_index);
		give(lister, RT_TRAIT_QP, "GID type", gid ? gid->gid_type.text : "");
	}
#define GIVE(bit, field)             \
	if (attr->attr_mask & (bit)) \
	give_number(lister, RT_TRAIT_QP, #field, attr->field)
	GIVE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	GIVE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	GIVE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	GIVE(IBV_QP_TIMEOUT, timeout);
	GIVE(IBV_QP_RETRY_CNT, retry_cnt);
	GIVE(IBV_QP_RNR_RETRY, rnr_retry);
	GIVE(IBV_QP_PKEY_INDEX, pkey_index);
	GIVE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
#undef GIVE
	give(lister, RT_TRAIT_QP, "device", rt_device_name(lister->process, qp));
	give(lister, RT_TRAIT_QP, "qp_type", RT_NAME_OF(qp_type, qp->made.qp_type));
	give_number(lister, RT_TRAIT_QP, "max_send_wr", qp->made.max_send_wr);
	give_number(lister, RT_TRAIT_QP, "max_recv_wr", qp->made.max_recv_wr);
	give_number(lister, RT_TRAIT_QP, "max_inline_data", qp->made.max_inline_data);
}

void rt_list_traits(const struct rt_process *process, rt_trait_taker *take, void *data)
{
	const struct lister lister = { process, take, data };
	const struct rt_host *host = &process->host;

	RT_EACH_ITEM(link, host->links)
		list_port(&lister, link);
	give(&lister, RT_TRAIT_HOST, "kernel", host->system.kernel.text);
	if (host->limits.page_size)
		give(&lister, RT_TRAIT_HOST, "memlock limit",
		     host->limits.memlock == UINT64_MAX
			     ? "unlimited"
			     : rt_format("%" PRIu64, host->limits.memlock).text);
	RT_EACH_ITEM(software, host->software)
		give(&lister, RT_TRAIT_HOST, software->name.text,
		     software->version.text[0] ? software->version.text : "loaded");
	RT_EACH_ITEM(variable, host->variables) {
		int length = (int)strcspn(*variable, "=");

		take(data, RT_TRAIT_VARIABLE, rt_format("%.*s", length, *variable).text,
		     *variable + length + 1);
	}
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_happened(&qp->ready_to_receive) || qp->id)
			list_qp(&lister, qp);
}
