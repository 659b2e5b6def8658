/* Decides which host facts to record, and when: at the start, and just before each failure. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diagnosis/words.h"
#include "preload/core/tracer.h"
#include "tracepoints/launcher.h"

/* A program that fails in a loop gets this many readings, and then one a second. */
#define READINGS_WITHOUT_PAUSE 8

struct pace {
	unsigned int readings;
	int64_t last;
};

struct scan {
	struct rt_sink sink;
	RT_LIST(struct rt_event) facts;
	uint64_t digest;
	bool incomplete;
};

static struct {
	struct pace scans, routes, counters;
	uint64_t digest;
} state;

/* What the process that this one was forked from had made by then. */
static struct rt_process parent;

static bool may_read(struct pace *pace)
{
	if (pace->readings++ >= READINGS_WITHOUT_PAUSE && rt_now() - pace->last < RT_NS_PER_SECOND)
		return false;
	pace->last = rt_now();
	return true;
}

static void record(struct rt_sink *sink, struct rt_event *fact)
{
	(void)sink;
	if (fact->type != RT_EV_software ||
	    !rt_software(&rt_live.process.host, fact->software.name.text))
		rt_record(fact);
}

static struct rt_sink recorder = { record };

static void collect(struct rt_sink *sink, struct rt_event *fact)
{
	struct scan *scan = (struct scan *)sink;

	scan->incomplete |= !RT_APPEND(scan->facts, *fact);
	for (const struct rt_field *field = rt_payload_fields(fact->type); field->name; field++) {
		struct rt_text value = rt_field_text(fact, field);

		for (const char *c = value.text; *c; c++)
			scan->digest = scan->digest * 131 + (unsigned char)*c;
	}
}

void rt_scan_host(void)
{
	const struct rt_host *host = &rt_live.process.host;
	struct scan scan = { .sink = { collect }, .digest = 1 };

	/* Without descriptors, the host would seem to have no devices. */
	if (!may_read(&state.scans) || rt_out_of_descriptors())
		return;
	rt_read_devices(&scan.sink);
	if (scan.digest != state.digest && !scan.incomplete) {
		state.digest = scan.digest;
		for (size_t i = 0; i < scan.facts.count; i++)
			rt_record(&scan.facts.item[i]);
	}
	free(scan.facts.item);
	rt_read_modules(&recorder);
	rt_read_libraries(&recorder, NULL);
	for (size_t i = 0; i < host->devices.count; i++)
		if (host->devices.item[i].provider.text[0])
			rt_read_libraries(&recorder, host->devices.item[i].provider.text);
}

void rt_forget_host(void)
{
	memset(&state, 0, sizeof(state));
	parent = rt_live.process;
}

void rt_record_surroundings(void)
{
	rt_read_system(&recorder);
	rt_read_variables(&recorder);
	rt_read_limits(&recorder);
	rt_scan_host();
}

void rt_record_path_facts(uint64_t handle)
{
	struct rt_ev_modify_qp attr;
	const struct rt_qp *qp;

	rt_scan_host();
	qp = rt_find(&rt_live.process, RT_KIND_QP, handle);
	if (!qp || !may_read(&state.counters))
		return;
	attr = qp->attr; /* recording moves the QP */
	rt_read_counters(&recorder, rt_device_of(&rt_live.process, &qp->object)->name.text,
			 attr.port_num ?: 1);
	if (attr.is_global)
		rt_read_route(&recorder, &attr.dgid);
}

void rt_record_mappings(uint64_t address, uint64_t length)
{
	rt_read_mappings(&recorder, address, length);
}

static const struct rt_name *destination_in(const struct rt_event *event)
{
	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_modify_qp:
		return &event->modify_qp.dgid;
	case RT_LAYOUT_create_ah:
		return &event->create_ah.dgid;
	case RT_LAYOUT_address:
		return &event->address.dst.addr;
	case RT_LAYOUT_connect:
		return &event->connect.dst.addr;
	case RT_LAYOUT_cm_event:
		return &event->cm_event.dst.addr;
	default:
		return NULL;
	}
}

void rt_record_failure_facts(const struct rt_event *failed)
{
	const struct rt_name *destination = destination_in(failed);

	if (failed->error == EOPNOTSUPP)
		return;
	if (failed->type == RT_EV_completion_error)
		rt_record_path_facts(failed->completion_error.qp);
	else if (failed->type == RT_EV_ibv_get_async_event)
		rt_record_path_facts(failed->async_event.element);
	else
		rt_scan_host();
	rt_read_limits(&recorder);
	if (destination && destination->text[0] && may_read(&state.routes))
		rt_read_route(&recorder, destination);
	if (rt_event_layout(failed->type) == RT_LAYOUT_reg_mr &&
	    failed->reg_mr.kind == RT_MR_MEMORY)
		rt_record_mappings(failed->reg_mr.addr, failed->reg_mr.length);
}

void rt_note_inherited(const struct rt_event *failed)
{
	uint64_t handle = rt_object_used(failed);
	const struct rt_object *inherited = rt_find_any(&parent, handle);
	const struct rt_object *own = rt_find_any(&rt_live.process, handle);

	/* The child can free its copy, and then make something else at the same address. */
	if (!inherited ||
	    (own && own->created.call != RT_EV_qp_adopted &&
	     own->created.call != RT_EV_cq_adopted && own->created.call != RT_EV_device))
		return;
	rt_record(&(struct rt_event){
		.type = RT_EV_inherited,
		.site = inherited->created.site,
		.inherited = { handle, rt_name_of(rt_call_name(inherited->created.call).text),
			       parent.pid } });
}
