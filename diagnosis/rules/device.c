/* An adapter that has failed, has gone, has no room left, or refuses a command. */
#include "diagnosis/rules/list.h"

static bool shows_dead_device(const struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;

	return rt_raised(failure, IBV_EVENT_DEVICE_FATAL) || event->error == EIO ||
	       (event->type == RT_EV_rdma_get_cm_event &&
		event->cm_event.event == RDMA_CM_EVENT_DEVICE_REMOVAL);
}

static struct rt_failure *earlier_on_device(const struct rt_failure *failure, const char *name)
{
	return RT_FIND_FAILURE(each, failure->engine,
			       each != failure && !each->root && rt_is_device_fault(each) &&
				       !strcmp(each->finding.device.text, name));
}

static void state_device_fault(struct rt_failure *failure, const struct rt_ev_device *device,
			       bool removed)
{
	const struct rt_process *process = &failure->engine->process;
	const char *name = device->name.text, *host = process->start.host.text;
	struct rt_finding *finding = &failure->finding;
	size_t qps = RT_COUNT_ALIVE(struct rt_qp, qp, process, RT_KIND_QP,
				    !strcmp(rt_device_name(process, qp), name));

	if (removed) {
		rt_conclude(finding, RT_CAUSE_DEVICE_REMOVED, RT_CONFIRMED,
			    "%s was removed from host %s.", name, host);
		rt_fix(finding, "find out what unplugged it, unloaded its driver or deleted it; "
				"dmesg there says when. A program must close the device, and open "
				"it again once it is back.");
	} else {
		rt_conclude(finding, RT_CAUSE_DEVICE_FAILED,
			    failure->event.error ? RT_LIKELY : RT_CONFIRMED,
			    "the adapter %s of host %s has failed, or is being reset or removed.",
			    name, host);
		rt_fix(finding, "read that host's dmesg for the firmware's or PCIe's error, and "
				"take the host out of service until the adapter has been reset.");
	}
	if (device->phys_port_cnt == 1)
		finding->port = 1;
	rt_evidence(finding,
		    "this process had %s on it%s. Their requests are flushed or never complete, "
		    "and their peers get no answer.",
		    rt_counted(qps, "QP").text, device->phys_port_cnt == 1 ? ", on port 1" : "");
	rt_values(finding, RT_NUMBER("qps", qps), RT_TEXT("fw_ver", device->fw_ver.text));
	/* Programs open every device, and get this event also for those that they never use. */
	if (!qps && rt_raised(failure, IBV_EVENT_DEVICE_FATAL))
		finding->severity = RT_WARNING;
}

bool rt_rule_device_fault(struct rt_failure *failure)
{
	const struct rt_ev_device *device = rt_failed_device(failure);
	bool removed = rt_device_is_gone(&failure->engine->process.host, device->name.text);
	struct rt_failure *earlier;

	if (!device->name.text[0] || (!removed && !shows_dead_device(failure)))
		return false;
	earlier = earlier_on_device(failure, device->name.text);
	state_device_fault(failure, device,
			   removed || failure->event.type == RT_EV_rdma_get_cm_event);
	failure->root = earlier;
	/* The flushes can be polled before the event is read. */
	RT_EACH_FAILURE(each, failure->engine)
		if (!earlier && each != failure && !each->root &&
		    each->finding.id == RT_CAUSE_FLUSH_UNEXPECTED &&
		    !strcmp(each->finding.device.text, device->name.text))
			each->root = failure;
	/* rdma_cm announces a removal so that programs can let go of the device in good order. */
	return failure->event.type != RT_EV_rdma_get_cm_event ||
	       rt_hold_for(failure, RT_EXCUSE_FINISHED);
}

static void state_objects_held(struct rt_failure *failure)
{
	static const struct {
		enum rt_kind kind;
		const char *noun, *key;
	} kinds[] = { { RT_KIND_QP, "QP", "qps" },
		      { RT_KIND_CQ, "CQ", "cqs" },
		      { RT_KIND_MR, "region", "mrs" },
		      { RT_KIND_DEVICE, "open context", "contexts" } };
	const struct rt_process *process = &failure->engine->process;
	const char *name = failure->finding.device.text;
	struct rt_text held = { "" };

	for (size_t i = 0; i < RT_COUNT(kinds); i++) {
		size_t count =
			RT_COUNT_ALIVE(struct rt_object, each, process, kinds[i].kind,
				       !strcmp(rt_device_of(process, each)->name.text, name));

		rt_extend(&held, "%s%s", i ? ", " : "", rt_counted(count, kinds[i].noun).text);
		rt_number_value(&failure->finding, kinds[i].key, count);
	}
	rt_evidence(&failure->finding, "on %s this process holds %s.", name, held.text);
}

bool rt_rule_cgroup_limit(struct rt_failure *failure)
{
	const struct rt_ev_cgroup_limit *cgroup = &failure->engine->process.cgroup;
	struct rt_finding *finding = &failure->finding;

	if (failure->event.error != EAGAIN || !cgroup->resource.text[0])
		return false;
	rt_conclude(finding, RT_CAUSE_CGROUP_LIMIT, RT_CONFIRMED,
		    "the process's cgroup has used up its limit of %" PRIu64 " (%s) on %s.",
		    cgroup->limit, cgroup->resource.text, cgroup->device.text);
	rt_evidence(finding,
		    "rdma.max has %s=%" PRIu64 ", and rdma.current %" PRIu64
		    ". All processes of the cgroup count.",
		    cgroup->resource.text, cgroup->limit, cgroup->current);
	rt_values(finding, RT_TEXT("resource", cgroup->resource.text),
		  RT_NUMBER("limit", cgroup->limit), RT_NUMBER("current", cgroup->current));
	state_objects_held(failure);
	rt_fix(finding,
	       "raise %s in the cgroup's rdma.max, or destroy the objects that are done with.",
	       cgroup->resource.text);
	return rt_hold_as_probe(failure);
}

bool rt_rule_out_of_resources(struct rt_failure *failure)
{
	const struct rt_ev_firmware_status *firmware = &failure->engine->process.firmware;
	const struct rt_ev_device *device = rt_failed_device(failure);
	const struct rt_event *event = &failure->event;
	struct rt_finding *finding = &failure->finding;
	bool said = firmware->command && (firmware->status == RT_FIRMWARE_LIMIT_EXCEEDED ||
					  firmware->status == RT_FIRMWARE_NO_RESOURCES);
	/* Pinning memory has other ways to run out of it. */
	bool pins = rt_event_layout(event->type) == RT_LAYOUT_reg_mr ||
		    rt_event_layout(event->type) == RT_LAYOUT_umem;
	bool no_memory = event->error == ENOMEM && rt_adapter_of(device)->firmware_has_limits;

	if (!said && (!rt_makes_object(event) || (event->error != EAGAIN && !no_memory)))
		return false;
	rt_conclude(finding, RT_CAUSE_OUT_OF_RESOURCES,
		    said		? RT_CONFIRMED
		    : no_memory && pins ? RT_POSSIBLE
					: RT_LIKELY,
		    "the adapter has no room for another such object.");
	state_objects_held(failure);
	if (rt_event_layout(event->type) == RT_LAYOUT_create_qp && device->max_qp > 0) {
		rt_evidence(finding, "its max_qp, %d, is for all processes of the host together.",
			    device->max_qp);
		rt_number_value(finding, "max_qp", device->max_qp);
	}
	if (!said && no_memory)
		rt_candidate(finding,
			     "the host itself, or the process's cgroup, is out of memory.");
	rt_fix(finding, "see who holds the adapter's objects with `rdma resource show`, and use "
			"fewer; dmesg has the firmware's reason.");
	return rt_hold_as_probe(failure);
}

bool rt_rule_firmware_refused(struct rt_failure *failure)
{
	const struct rt_ev_firmware_status *firmware = &failure->engine->process.firmware;

	if (!firmware->command || !firmware->status)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_FIRMWARE_REFUSED, RT_CONFIRMED,
		    "the adapter's firmware, version %s, refused the command.",
		    rt_failed_device(failure)->fw_ver.text);
	rt_state_fields(failure);
	rt_fix(&failure->finding,
	       "only the adapter's maker can decode syndrome 0x%x: search for it, or ask them. "
	       "Check that the firmware is as new as the program needs; UCX does without DEVX if "
	       "UCX_IB_MLX5_DEVX=n.",
	       firmware->syndrome);
	return rt_hold_as_probe(failure);
}
