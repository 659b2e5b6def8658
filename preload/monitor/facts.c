/*
 * Decides which host facts to record, and when: at the start, and just before each failure. They
 * are read without the tracer's lock, and kept by the thread until it has the lock.
 */
#include <stdlib.h>
#include <string.h>

#include "host/host.h"
#include "preload/monitor/monitor.h"
#include "preload/runtime/fork.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "base/compiler.h"
#include "tracepoints/event_text.h"
#include "tracepoints/address.h"
#include "adapters/counters.h"

/* A program that fails in a loop gets this many readings of each kind, and then a few. */
#define SCANS_WITHOUT_PAUSE 8
#define READINGS_WITHOUT_PAUSE 64
#define PAUSE_PER_READING 10 /* times the time that the last one took, or at least a second */

struct pace {
	unsigned int readings;
	int64_t pause_until;
};

struct facts {
	struct rt_sink sink;
	RT_LIST(struct rt_event) events; /* with their own copies of any strings */
	uint64_t digest;
	bool incomplete;
};

/* What this thread has read and not yet recorded, in the order in which it is recorded. */
static RT_THREAD_LOCAL struct {
	struct facts surroundings, scan, others;
	int64_t scanned_at;
} unrecorded;

static struct {
	struct pace scans, gid_tables, cgroups, counters, routes, limits, mappings, map_counts;
	uint32_t gid_slots; /* the GID tables are known to matter this far */
	/* Under the lock. */
	bool has_surroundings;
	uint64_t digest;
	int64_t scanned_at;
} state;

static bool may_read(struct pace *pace, unsigned int without_pause)
{
	return rt_now() >= RT_READ(pace->pause_until) ||
	       (RT_READ(pace->readings) < without_pause &&
		__atomic_fetch_add(&pace->readings, 1, __ATOMIC_RELAXED) < without_pause);
}

static void pause_after(struct pace *pace, int64_t began)
{
	int64_t now = rt_now(), pause = (now - began) * PAUSE_PER_READING;

	RT_WRITE(pace->pause_until, now + (pause > RT_NS_PER_SECOND ? pause : RT_NS_PER_SECOND));
}

#define PACED(pace, without_pause, reading)                 \
	do {                                                \
		int64_t began = rt_now();                   \
		if (may_read(&state.pace, without_pause)) { \
			reading;                            \
			pause_after(&state.pace, began);    \
		}                                           \
	} while (0)

static char **string_at(struct rt_event *fact, const struct rt_field *field)
{
	return field->kind == RT_FIELD_STRING ? (char **)((char *)fact + field->offset) : NULL;
}

static void collect(struct rt_sink *sink, struct rt_event *fact)
{
	struct facts *facts = (struct facts *)sink;

	if (!RT_APPEND(facts->events, *fact)) {
		facts->incomplete = true;
		return;
	}
	fact = &facts->events.item[facts->events.count - 1];
	for (const struct rt_field *field = rt_payload_fields(fact->type); field->name; field++) {
		struct rt_text value = rt_field_text(fact, field);

		for (const char *c = value.text; *c; c++)
			facts->digest = facts->digest * 131 + (unsigned char)*c;
		if (string_at(fact, field))
			*string_at(fact, field) = strdup(*string_at(fact, field) ?: "");
	}
}

static struct rt_sink *into(struct facts *facts)
{
	facts->sink.take = collect;
	return &facts->sink;
}

static void record_and_free(struct facts *facts, bool wanted)
{
	RT_EACH_ITEM(fact, facts->events) {
		if (wanted && (fact->type != RT_EV_software ||
			       !rt_software(&rt_live.process.host, fact->software.name.text)))
			rt_record(fact);
		for (const struct rt_field *field = rt_payload_fields(fact->type); field->name;
		     field++)
			if (string_at(fact, field))
				free(*string_at(fact, field));
	}
	free(facts->events.item);
	*facts = (struct facts){ 0 };
}

void rt_record_facts(void)
{
	struct facts *scan = &unrecorded.scan;
	/* A scan is recorded only if something has changed, and no other thread has a newer one. */
	bool is_news = scan->events.count && !scan->incomplete && scan->digest != state.digest &&
		       unrecorded.scanned_at > state.scanned_at;

	if (is_news) {
		state.digest = scan->digest;
		state.scanned_at = unrecorded.scanned_at;
	}
	record_and_free(&unrecorded.surroundings, !state.has_surroundings);
	state.has_surroundings = true;
	record_and_free(scan, is_news);
	record_and_free(&unrecorded.others, true);
}

void rt_forget_facts(void)
{
	memset(&state, 0, sizeof(state));
}

/* A provider's library is loaded only when the devices are listed, so this is read again. */
static void read_libraries(void)
{
	rt_lines providers = { 0 };

	RT_EACH_ITEM(fact, unrecorded.scan.events)
		if (fact->type == RT_EV_host_device)
			rt_add_line(&providers, "%s", fact->host_device.provider.text);
	rt_take_lock();
	for (size_t i = 0; state.has_surroundings && i < rt_live.process.host.devices.count; i++)
		rt_add_line(&providers, "%s", rt_live.process.host.devices.item[i].provider.text);
	rt_free_lock();
	if (rt_hold_off_forks()) {
		rt_read_libraries(into(&unrecorded.others), NULL);
		RT_EACH_ITEM(name, providers)
			if (**name && RT_FIND(providers, same, !strcmp(*same, *name)) == name)
				rt_read_libraries(into(&unrecorded.others), *name);
		rt_allow_forks();
	}
	rt_free_lines(&providers);
}

static void need_gid_slot(uint32_t index)
{
	if (index >= RT_READ(state.gid_slots))
		RT_WRITE(state.gid_slots, index + 1);
}

static void read_host(uint32_t gid_slots)
{
	/* Without descriptors, the host would seem to have no devices. */
	if (rt_out_of_descriptors() || unrecorded.scan.events.count)
		return;
	unrecorded.scanned_at = rt_now();
	rt_read_devices(into(&unrecorded.scan), gid_slots ?: RT_READ(state.gid_slots));
	/* A later scan that stopped short of a GID would make it seem to have gone. */
	RT_EACH_ITEM(fact, unrecorded.scan.events)
		if (fact->type == RT_EV_gid)
			need_gid_slot(fact->gid.gid_index);
	rt_read_modules(into(&unrecorded.others));
	read_libraries();
}

static void scan_host(void)
{
	PACED(scans, SCANS_WITHOUT_PAUSE, read_host(0));
}

/* Where an event's packets come from and go to. Any part can be unknown. */
struct place {
	struct rt_name device, source, netdev;
	struct rt_path path;
	bool has_counters;
};

static const struct rt_ev_gid *gid_just_read(const struct place *place)
{
	const struct rt_event *fact =
		RT_FIND(unrecorded.scan.events, each,
			each->type == RT_EV_gid && each->gid.gid_index == place->path.sgid_index &&
				RT_ON_PORT(&each->gid, place->device.text, place->path.port_num));

	return fact ? &fact->gid : NULL;
}

static struct place place_of(const struct rt_event *event)
{
	const struct rt_process *process = &rt_live.process;
	const struct rt_ev_async_event *async =
		event->type == RT_EV_ibv_get_async_event ? &event->async_event : NULL;
	const struct rt_object *object;
	const struct rt_ev_gid *gid;
	struct place place = { 0 };

	rt_take_lock();
	if (async && async->event_type == IBV_EVENT_PORT_ERR) {
		object = rt_find_any(process, async->context);
		place.path.port_num = async->element;
	} else {
		object = rt_find_any(process, async ? async->element : event->subject);
	}
	place.device = rt_event_layout(event->type) == RT_LAYOUT_open_device
			       ? event->open_device.device
			       : rt_device_of(process, object)->name;
	if (object && object->kind == RT_KIND_QP) {
		place.path = rt_path_of(&((const struct rt_qp *)object)->attr);
		place.path.port_num = rt_port_number(process, (const struct rt_qp *)object);
	}
	if (rt_event_layout(event->type) == RT_LAYOUT_modify_qp && event->modify_qp.port_num)
		place.path.port_num = event->modify_qp.port_num;
	rt_path_in(event, &place.path);
	gid = gid_just_read(&place)
		      ?: rt_gid(&process->host, place.device.text, place.path.port_num,
				place.path.sgid_index);
	if (gid && place.path.is_global) {
		place.source = gid->gid;
		place.netdev = gid->netdev;
	}
	place.has_counters = rt_counters(&process->host, place.device.text, place.path.port_num);
	rt_free_lock();
	return place;
}

/* RDMA looks a route up from its own source, which on a host with several rails can differ. */
static void read_routes(const struct rt_name *destination, const struct rt_name *source,
			const char *netdev)
{
	rt_read_route(into(&unrecorded.others), destination, NULL, "");
	if (source->text[0] && !rt_address_is_wildcard(source))
		rt_read_route(into(&unrecorded.others), destination, source, netdev);
}

static void read_route(const struct rt_name *destination, const struct rt_name *source,
		       const char *netdev)
{
	if (destination->text[0])
		PACED(routes, READINGS_WITHOUT_PAUSE, read_routes(destination, source, netdev));
}

static bool is_known_counter(const char *name)
{
	return rt_counter_meaning(name)->name &&
	       rt_counter_meaning(name)->kind != RT_COUNTER_TRAFFIC;
}

static const struct rt_counter_filter counters_wanted = { rt_counter_matters, is_known_counter };

static void read_counters(const struct place *place)
{
	rt_read_counters(into(&unrecorded.others), place->device.text, place->path.port_num,
			 counters_wanted);
}

char *rt_read_counter_text(const char *device, uint32_t port_num)
{
	struct facts facts = { 0 };
	char *text;

	rt_read_counters(into(&facts), device, port_num, counters_wanted);
	text = facts.events.count ? (char *)facts.events.item->port_counters.counters : NULL;
	free(facts.events.item);
	return text;
}

/* The ports, counters and route that bear on a QP, or on the address that a call was given. */
static void read_path(const struct rt_event *event)
{
	struct place place;

	scan_host();
	place = place_of(event);
	if (place.path.port_num && !event->error)
		PACED(counters, SCANS_WITHOUT_PAUSE, read_counters(&place));
	if (place.path.is_global)
		read_route(&place.path.dgid, &place.source, place.netdev.text);
}

/* A port's counters at its first use show later what has risen. A GID can lie beyond a hole. */
static void read_first_use(const struct rt_event *event)
{
	struct place place = place_of(event);

	if (place.path.port_num && place.device.text[0] && !place.has_counters) {
		read_counters(&place);
		rt_read_link(into(&unrecorded.others), place.device.text, place.path.port_num);
	}
	if (place.path.is_global && !place.source.text[0] &&
	    place.path.sgid_index >= RT_READ(state.gid_slots)) {
		need_gid_slot(place.path.sgid_index);
		read_host(0);
	}
}

static void read_mappings(uint64_t address, uint64_t length)
{
	PACED(mappings, READINGS_WITHOUT_PAUSE,
	      rt_read_mappings(into(&unrecorded.others), address, length));
}

static void read_cm_route(const struct rt_event *event)
{
	enum rt_layout layout = rt_event_layout(event->type);

	if (layout == RT_LAYOUT_address)
		read_route(&event->address.dst.addr, &event->address.src.addr, "");
	else if (layout == RT_LAYOUT_connect)
		read_route(&event->connect.dst.addr, &event->connect.src.addr, "");
	else if (layout == RT_LAYOUT_cm_event)
		read_route(&event->cm_event.dst.addr, &event->cm_event.src.addr, "");
}

static void read_failure_facts(const struct rt_event *failed, uint64_t buffer)
{
	struct rt_path path;

	/* The advice on a bad address is about all the GIDs that there are. */
	if (rt_path_in(failed, &path)) {
		PACED(gid_tables, SCANS_WITHOUT_PAUSE, read_host(RT_ALL_GID_SLOTS));
		read_first_use(failed);
	}
	read_path(failed);
	read_cm_route(failed);
	PACED(limits, READINGS_WITHOUT_PAUSE, rt_read_limits(into(&unrecorded.others)));
	if (failed->error == EAGAIN)
		PACED(cgroups, READINGS_WITHOUT_PAUSE,
		      rt_read_cgroup_limit(into(&unrecorded.others), place_of(failed).device.text,
					   rt_event_layout(failed->type) == RT_LAYOUT_open_device));
	if (failed->error == EAGAIN || failed->error == ENOMEM)
		PACED(map_counts, SCANS_WITHOUT_PAUSE, rt_read_map_count(into(&unrecorded.others)));
	if (buffer)
		read_mappings(buffer, 1);
	if (rt_event_layout(failed->type) == RT_LAYOUT_reg_mr &&
	    failed->reg_mr.kind == RT_MR_MEMORY)
		read_mappings(failed->reg_mr.addr, failed->reg_mr.length);
}

static bool needs_no_facts(const struct rt_event *failed)
{
	return failed->error == EOPNOTSUPP ||
	       (failed->type == RT_EV_completion_error &&
		failed->completion_error.status == IBV_WC_WR_FLUSH_ERR);
}

void rt_read_facts(const struct rt_event *coming, uint64_t buffer)
{
	int64_t now = rt_now();

	switch (coming->type) {
	case RT_EV_process_start:
		rt_read_system(into(&unrecorded.surroundings));
		rt_read_variables(into(&unrecorded.surroundings));
		rt_read_limits(into(&unrecorded.surroundings));
		read_host(0);
		pause_after(&state.scans, now);
		break;
	case RT_EV_device:
		/* Programs open every device, and a host can have hundreds. */
		PACED(scans, 0, read_host(0));
		if (!unrecorded.scan.events.count)
			read_libraries();
		break;
	case RT_EV_host_scan:
		scan_host();
		break;
	case RT_EV_qp_snapshot:
		read_path(coming);
		break;
	default:
		if (rt_is_failure(coming) && !needs_no_facts(coming))
			read_failure_facts(coming, buffer);
		else if (rt_verb_of(coming->type) == RT_EV_ibv_modify_qp ||
			 coming->type == RT_EV_ibv_create_ah)
			read_first_use(coming);
	}
}
