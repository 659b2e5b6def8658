/* Where a QP is and where it sends: addresses, ports and devices, across every host. */
#include <arpa/inet.h>

#include "diagnosis/job/join.h"
#include "tracepoints/address.h"

#define LMC_MASK 7

uint64_t rt_endpoint_key(const struct rt_address *address)
{
	return rt_mix(rt_address_hash(&address->addr), address->port);
}

uint64_t rt_kernel_key(const struct rt_process *process)
{
	/*
	 * A host name does not identify a host, since containers have their own. A boot id does:
	 * all processes with the same one see the same devices.
	 */
	return process->start.boot_id.text[0] ? rt_mix_text(0, process->start.boot_id.text)
					      : rt_mix(0, process->id);
}

uint64_t rt_device_key(const struct rt_process *process, const struct rt_object *object)
{
	return rt_mix_text(rt_kernel_key(process), rt_device_of(process, object)->name.text);
}

static uint64_t lid_key(uint32_t lid)
{
	return rt_mix(0, lid);
}

static void add_address(struct rt_job *job, struct rt_engine *engine, uint64_t key,
			const char *device)
{
	uint64_t device_key = device ? rt_mix_text(rt_kernel_key(&engine->process), device) : 0;

	if (key)
		rt_enter(&job->joined->addresses, key, device_key, engine, NULL);
}

static uint32_t lid_count(const struct rt_ev_port *port)
{
	return port->link_layer == IBV_LINK_LAYER_INFINIBAND && port->lid
		       ? 1U << (port->lmc & LMC_MASK)
		       : 0;
}

void rt_index_places(struct rt_job *job)
{
	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;

		RT_EACH_ITEM(gid, process->host.gids_seen)
			add_address(job, engine, rt_address_hash(&gid->gid), gid->device.text);
		RT_EACH_ITEM(port, process->host.ports_seen)
			for (uint32_t i = 0; i < lid_count(port); i++)
				add_address(job, engine, lid_key(port->lid + i), port->device.text);
		RT_EACH_ITEM(own, process->host.addresses)
			add_address(job, engine, rt_address_hash(&own->address), NULL);
	}
	RT_EACH_QP(engine, qp, job)
		rt_enter(&job->joined->numbers,
			 rt_mix(rt_device_key(&engine->process, &qp->object), qp->made.qp_num),
			 qp->object.serial, engine, qp);
	rt_sort_index(&job->joined->addresses);
	rt_sort_index(&job->joined->numbers);
}

bool rt_has_destination(const struct rt_qp *qp)
{
	return qp->attr.attr_mask & IBV_QP_DEST_QPN && qp->attr.attr_mask & IBV_QP_AV;
}

const struct rt_ev_gid *rt_source_gid(const struct rt_process *process, const struct rt_qp *qp)
{
	if (!qp->attr.is_global)
		return NULL;
	return rt_first_gid(RT_PORT_OF(process, qp), qp->attr.sgid_index);
}

static bool uses_lids(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_ev_port *port = rt_port_seen(RT_PORT_OF(process, qp));

	return port && port->link_layer == IBV_LINK_LAYER_INFINIBAND;
}

uint64_t rt_source_key(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_ev_gid *gid = rt_source_gid(process, qp);

	if (uses_lids(process, qp))
		return lid_key(rt_port_seen(RT_PORT_OF(process, qp))->lid);
	return gid ? rt_address_hash(&gid->gid) : 0;
}

uint64_t rt_destination_key(const struct rt_process *process, const struct rt_qp *qp,
			    const struct rt_path *path)
{
	return uses_lids(process, qp) ? lid_key(path->dlid) : rt_address_hash(&path->dgid);
}

struct rt_text rt_source_text(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_ev_gid *gid = rt_source_gid(process, qp);
	const struct rt_id *id = rt_by_serial(process, qp->id);

	if (uses_lids(process, qp))
		return rt_format("LID %u", rt_port_seen(RT_PORT_OF(process, qp))->lid);
	if (id && id->src.addr.text[0])
		return rt_format("%s", id->src.addr.text);
	return rt_format("%s", gid ? rt_address_plain(&gid->gid).text : "an unknown address");
}

struct rt_text rt_destination_text(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	if (uses_lids(process, qp))
		return rt_format("LID %u", qp->attr.dlid);
	if (id && id->dst.addr.text[0])
		return rt_format("%s", id->dst.addr.text);
	return qp->attr.is_global ? rt_format("%s", rt_address_plain(&qp->attr.dgid).text)
				  : rt_format("LID %u", qp->attr.dlid);
}

uint32_t rt_subnet_manager(const struct rt_process *process, const struct rt_qp *qp)
{
	return uses_lids(process, qp) ? rt_port_seen(RT_PORT_OF(process, qp))->sm_lid : 0;
}

/* It is the first half of the port's first GID. */
static bool subnet_prefix(const struct rt_side *end, uint64_t *prefix)
{
	const struct rt_process *process = &end->engine->process;
	const struct rt_ev_gid *gid = rt_first_gid(RT_PORT_OF(process, end->qp), 0);
	union ibv_gid bytes;

	if (!gid || !uses_lids(process, end->qp) || inet_pton(AF_INET6, gid->gid.text, &bytes) != 1)
		return false;
	*prefix = bytes.global.subnet_prefix;
	return true;
}

bool rt_other_subnets(const struct rt_side *from, const struct rt_path *path,
		      const struct rt_side *to)
{
	uint64_t ours, theirs;

	return !path->is_global && subnet_prefix(from, &ours) && subnet_prefix(to, &theirs) &&
	       ours != theirs;
}

rt_keys rt_devices_at(const struct rt_job *job, const struct rt_path *path)
{
	uint64_t addresses[] = { path->dlid ? lid_key(path->dlid) : 0,
				 path->is_global ? rt_address_hash(&path->dgid) : 0 };
	rt_keys devices = { 0 };

	for (size_t i = 0; i < RT_COUNT(addresses); i++)
		RT_EACH_MATCH(entry, &job->joined->addresses, addresses[i])
			if (entry->minor && !RT_FIND(devices, known, *known == entry->minor))
				RT_KEEP(devices, entry->minor);
	return devices;
}

rt_sides rt_qps_at(const struct rt_job *job, const struct rt_path *path, uint32_t qp_num)
{
	RT_SCOPED rt_keys devices = rt_devices_at(job, path);
	rt_sides found = { 0 };

	RT_EACH_ITEM(device, devices)
		RT_EACH_MATCH(entry, &job->joined->numbers, rt_mix(*device, qp_num))
			RT_KEEP(found, (struct rt_side){ entry->engine, entry->item, NULL });
	return found;
}

bool rt_reaches(const struct rt_job *job, const struct rt_qp *from, const struct rt_side *to)
{
	struct rt_path path = rt_path_of(&from->attr);
	uint64_t wanted = rt_device_key(&to->engine->process, &to->qp->object);
	RT_SCOPED rt_keys devices = rt_devices_at(job, &path);

	return RT_FIND(devices, device, *device == wanted);
}
