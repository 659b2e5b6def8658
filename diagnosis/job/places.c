/* Where a QP is and where it sends: addresses, ports and devices, across every host. */
#include <string.h>

#include "diagnosis/job/join.h"

#define LMC_MASK 7

uint64_t rt_kernel_key(const struct rt_process *process)
{
	const struct rt_ev_process_start *start = &process->start;

	/* Containers can share a host name, or differ in it. The boot id goes with the devices. */
	return start->boot_id.text[0] ? rt_mix_text(0, start->boot_id.text)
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
		RT_KEEP(job->joined->addresses, (struct rt_entry){ key, device_key, engine, NULL });
}

static void add_lids(struct rt_job *job, struct rt_engine *engine, const struct rt_ev_port *port)
{
	if (port->link_layer != IBV_LINK_LAYER_INFINIBAND || !port->lid)
		return;
	for (uint32_t i = 0; i < 1U << (port->lmc & LMC_MASK); i++)
		add_address(job, engine, lid_key(port->lid + i), port->device.text);
}

void rt_index_places(struct rt_job *job)
{
	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;

		RT_EACH_ITEM(gid, process->host.gids_seen)
			add_address(job, engine, rt_address_hash(&gid->gid), gid->device.text);
		RT_EACH_ITEM(port, process->host.ports_seen)
			add_lids(job, engine, port);
		RT_EACH_ITEM(own, process->host.addresses)
			add_address(job, engine, rt_address_hash(&own->address), NULL);
		RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
			RT_KEEP(job->joined->numbers,
				(struct rt_entry){ rt_mix(rt_device_key(process, &qp->object),
							  qp->made.qp_num),
						   qp->object.serial, engine, qp });
	}
	rt_sort_index(&job->joined->addresses);
	rt_sort_index(&job->joined->numbers);
}

bool rt_has_destination(const struct rt_qp *qp)
{
	return qp->attr.attr_mask & IBV_QP_DEST_QPN && qp->attr.attr_mask & IBV_QP_AV;
}

uint32_t rt_port_number(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	return rt_path_of(&qp->attr).port_num ?: id && id->port_num ? id->port_num : 1;
}

const struct rt_ev_port *rt_port_of(const struct rt_process *process, const struct rt_qp *qp)
{
	const char *device = rt_device_of(process, &qp->object)->name.text;
	uint32_t number = rt_port_number(process, qp);

	return RT_FIND(process->host.ports_seen, port, RT_ON_PORT(port, device, number))
		       ?: rt_port(&process->host, device, number);
}

const struct rt_ev_gid *rt_source_gid(const struct rt_process *process, const struct rt_qp *qp)
{
	if (!qp->attr.is_global)
		return NULL;
	return rt_first_gid(&process->host, rt_device_of(process, &qp->object)->name.text,
			    rt_port_number(process, qp), qp->attr.sgid_index);
}

static bool uses_lids(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_ev_port *port = rt_port_of(process, qp);

	return port && port->link_layer == IBV_LINK_LAYER_INFINIBAND;
}

uint64_t rt_source_key(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_ev_gid *gid = rt_source_gid(process, qp);

	if (uses_lids(process, qp))
		return lid_key(rt_port_of(process, qp)->lid);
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
		return rt_format("LID %u", rt_port_of(process, qp)->lid);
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

static void add_owners(const struct rt_job *job, uint64_t address, rt_keys *devices)
{
	uint64_t last = 0;

	RT_EACH_MATCH(entry, &job->joined->addresses, address) {
		if (entry->minor != last && !RT_FIND(*devices, known, *known == entry->minor))
			RT_KEEP(*devices, entry->minor);
		last = entry->minor;
	}
}

rt_keys rt_devices_at(const struct rt_job *job, const struct rt_path *path)
{
	rt_keys devices = { 0 };

	if (path->dlid)
		add_owners(job, lid_key(path->dlid), &devices);
	if (path->is_global)
		add_owners(job, rt_address_hash(&path->dgid), &devices);
	return devices;
}

rt_sides rt_qps_at(const struct rt_job *job, const struct rt_path *path, uint32_t qp_num)
{
	rt_keys devices = rt_devices_at(job, path);
	rt_sides found = { 0 };

	RT_EACH_ITEM(device, devices)
		RT_EACH_MATCH(entry, &job->joined->numbers, rt_mix(*device, qp_num))
			RT_KEEP(found, rt_side_at(entry->engine, entry->item));
	free(devices.item);
	return found;
}

bool rt_reaches(const struct rt_job *job, const struct rt_qp *from, const struct rt_side *to)
{
	struct rt_path path = rt_path_of(&from->attr);
	uint64_t wanted = rt_device_key(&to->engine->process, &to->qp->object);
	rt_keys devices = rt_devices_at(job, &path);
	bool found = RT_FIND(devices, device, *device == wanted);

	free(devices.item);
	return found;
}
