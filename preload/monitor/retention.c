#include "preload/monitor/retention.h"

#include "preload/monitor/monitor.h"

/*
 * Age is counted in calls and failures, so nothing grows old in a process that hangs. The facts
 * that explain a failure come before it, and so are kept for longer.
 */
#define RECENT_FAILURE 512
#define RECENT_EVENT 1024
#define SCANS_KEPT 4
#define SPELLS_KEPT 16

/* The keys of `known`. */
enum {
	LATEST,		  /* a kind of thing, and how many such events there have been */
	FIRST_CONNECTION, /* a later connection of a QP that was reset, and its first */
	LAST_CONNECTION,  /* the other way round */
};

static struct {
	struct rt_map known;
	uint64_t frozen_serial, serial_before;
	uint32_t age, stopped_age;
	bool stopped;
} state;

void rt_restart_retention(void)
{
	state = (__typeof__(state)){ 0 };
}

static uint64_t known(int what, uint64_t key)
{
	return (uintptr_t)rt_map_get(&state.known, what, key);
}

static struct rt_retention tied(enum rt_tie tie, uint64_t key)
{
	return (struct rt_retention){ .key = key, .stamp = state.age, .tie = tie };
}

static uint64_t kind_of(enum rt_event_type type, uint64_t detail)
{
	return detail << 16 | type;
}

static struct rt_retention latest(uint64_t kind, bool is_another)
{
	uintptr_t count = known(LATEST, kind) + is_another;

	if (!count || !rt_map_put(&state.known, LATEST, kind, (void *)count))
		return tied(RT_KEEP_FOR_GOOD, 0);
	return (struct rt_retention){ .key = kind, .stamp = count, .tie = RT_KEEP_WHILE_LATEST };
}

/* The first of a port's facts is its baseline. */
static struct rt_retention first_and_latest(enum rt_event_type type, const char *device,
					    uint32_t port)
{
	uint64_t hash = port;
	struct rt_retention retention;

	for (; *device; device++)
		hash = hash * 131 + (unsigned char)*device;
	retention = latest(kind_of(type, hash), true);
	return retention.stamp == 1 ? tied(RT_KEEP_FOR_GOOD, 0) : retention;
}

static struct rt_retention of_scan(enum rt_event_type type)
{
	struct rt_retention retention =
		latest(kind_of(RT_EV_host_scan, 0), type == RT_EV_host_scan);

	return retention.stamp == 1 ? tied(RT_KEEP_FOR_GOOD, 0) : retention;
}

/* What is not about one object. Returns false for the rest. */
static bool of_process(const struct rt_event *event, struct rt_retention *retention)
{
	switch (event->type) {
	case RT_EV_module:
	case RT_EV_call_stack:
	case RT_EV_coverage:
		*retention = tied(RT_KEEP_BESIDE_PREAMBLES, 0);
		return true;
	case RT_EV_process_start:
	case RT_EV_process_exit:
	case RT_EV_process_abort:
	case RT_EV_system:
	case RT_EV_software:
	case RT_EV_variable:
	case RT_EV_ibv_fork_init:
		*retention = tied(RT_KEEP_FOR_GOOD, 0);
		return true;
	case RT_EV_host_scan ... RT_EV_netdev_address:
		*retention = of_scan(event->type);
		return true;
	case RT_EV_port_limits:
		*retention = first_and_latest(event->type, event->port_limits.device.text,
					      event->port_limits.port_num);
		return true;
	case RT_EV_port_counters:
		*retention = first_and_latest(event->type, event->port_counters.device.text,
					      event->port_counters.port_num);
		return true;
	case RT_EV_link:
		*retention = first_and_latest(event->type, event->link.device.text,
					      event->link.port_num);
		return true;
	case RT_EV_counter:
		*retention = first_and_latest(
			event->type,
			rt_format("%s %s", event->counter.device.text, event->counter.name.text)
				.text,
			event->counter.port_num);
		return true;
	case RT_EV_limits:
		*retention = first_and_latest(event->type, "", 0);
		return true;
	case RT_EV_heartbeat:
	case RT_EV_throughput:
	case RT_EV_activity:
		*retention = latest(kind_of(event->type, 0), true);
		return true;
	case RT_EV_process_stall:
		*retention = latest(kind_of(event->type, event->process_stall.reason), true);
		return true;
	case RT_EV_blocked:
		*retention = latest(kind_of(event->type, event->blocked.thread % 64), true);
		return true;
	default:
		return false;
	}
}

static struct rt_retention of_snapshot(const struct rt_event *event, uint64_t serial)
{
	const struct rt_ev_qp_snapshot *counts = &event->qp_snapshot;
	struct rt_retention current = { serial, (uint32_t)event->time, RT_KEEP_WHILE_CURRENT,
					false };

	if (event->type == RT_EV_cq_snapshot && (event->cq_snapshot.reason == RT_SNAPSHOT_AWAITED ||
						 event->cq_snapshot.reason == RT_SNAPSHOT_STALLED))
		return tied(RT_KEEP_WITH_NEXT, 0);
	if (event->type != RT_EV_qp_snapshot)
		return current;
	if (counts->reason == RT_SNAPSHOT_ERROR && counts->send_failed + counts->recv_failed > 1)
		return current;
	if (counts->reason == RT_SNAPSHOT_FIRST_POST || counts->reason == RT_SNAPSHOT_ERROR ||
	    counts->reason == RT_SNAPSHOT_DISCONNECT)
		return tied(RT_KEEP_WITH_OBJECT, serial);
	return current;
}

/* A call that only asks, or that a program can repeat on one object for ever, changes nothing. */
static bool changes_its_object(const struct rt_event *event)
{
	if (event->error)
		return event->type == RT_EV_rdma_connect;
	if (rt_event_is_entry(event->type) || rt_event_destroys(event->type) ||
	    rt_verb_of(event->type) == RT_EV_ibv_modify_qp)
		return true;
	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_resize_cq:
	case RT_LAYOUT_qp_transport:
	case RT_LAYOUT_direct_queue:
	case RT_LAYOUT_key_entry:
	case RT_LAYOUT_pages_gone:
	case RT_LAYOUT_datagram:
		return true;
	case RT_LAYOUT_check:
		return event->check.kind != RT_CHECK_ACCESS;
	default:
		return rt_find(&rt_live.process, RT_KIND_ID, event->subject) &&
		       event->type != RT_EV_rdma_get_request;
	}
}

struct rt_retention rt_retention_before(const struct rt_event *event)
{
	const struct rt_object *object = rt_find_any(&rt_live.process, event->subject);
	enum rt_layout layout = rt_event_layout(event->type);
	struct rt_retention retention;

	state.serial_before = rt_live.process.last_serial;
	state.age += rt_event_is_return(event->type) || rt_is_failure(event);
	if (of_process(event, &retention))
		return retention;
	if (rt_is_preamble(event))
		return tied(RT_KEEP_WITH_NEXT, 0);
	if (object && (layout == RT_LAYOUT_qp_snapshot || layout == RT_LAYOUT_cq_snapshot ||
		       layout == RT_LAYOUT_srq_snapshot))
		return of_snapshot(event, object->serial);
	retention = tied(object && changes_its_object(event) ? RT_KEEP_WITH_OBJECT
							     : RT_KEEP_WHILE_RECENT,
			 object ? object->serial : 0);
	retention.is_failure = rt_is_failure(event);
	return retention;
}

static uint64_t first_connection(uint64_t serial)
{
	return known(FIRST_CONNECTION, serial) ?: serial;
}

/* A move to RESET, or a new registration, makes a new object from an older one's creation. */
static void note_successor(uint64_t older, uint64_t newer)
{
	uint64_t first = first_connection(older);

	rt_map_remove(&state.known, FIRST_CONNECTION, older);
	rt_map_put(&state.known, FIRST_CONNECTION, newer, (void *)first);
	rt_map_put(&state.known, LAST_CONNECTION, first, (void *)newer);
}

/* The outer of two calls that made one object, as ibv_reg_mr is of ibv_reg_mr_iova2. */
static const struct rt_object *made_inside(const struct rt_event *event)
{
	const struct rt_object *last = rt_by_serial(&rt_live.process, rt_live.process.last_serial);

	return last && !event->error && rt_makes_object(event) &&
			       last->created.seq > event->begin_seq
		       ? last
		       : NULL;
}

void rt_settle_retention(struct rt_retention *retention, const struct rt_event *event)
{
	const struct rt_process *process = &rt_live.process;
	const struct rt_object *subject = rt_by_serial(process, retention->key);
	const struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->subject);
	bool renews =
		rt_verb_of(event->type) == RT_EV_ibv_modify_qp || event->type == RT_EV_ibv_rereg_mr;

	if (retention->tie != RT_KEEP_WHILE_RECENT && retention->tie != RT_KEEP_WITH_OBJECT)
		return;
	if (event->type == RT_EV_ibv_get_async_event)
		qp = rt_find(process, RT_KIND_QP, event->async_event.element);
	if (process->last_serial != state.serial_before && renews) {
		note_successor(retention->key, process->last_serial);
		retention->tie = RT_KEEP_WITH_OBJECT;
		retention->key = process->last_serial;
	} else if (process->last_serial != state.serial_before ||
		   (retention->tie == RT_KEEP_WHILE_RECENT && made_inside(event))) {
		retention->tie = RT_KEEP_WITH_CONNECTIONS;
		retention->key = process->last_serial;
	} else if (subject && subject->destroyed.seq == event->seq) {
		retention->tie = RT_KEEP_WITH_CONNECTIONS;
		retention->key = first_connection(subject->serial);
	} else if (qp && qp->broken.seq == event->seq) {
		retention->tie = RT_KEEP_WITH_OBJECT;
		retention->key = qp->object.serial;
	}
}

static bool is_remembered(uint64_t serial)
{
	return serial <= state.frozen_serial || rt_by_serial(&rt_live.process, serial);
}

static bool is_current(const struct rt_retention *retention)
{
	const struct rt_object *object = rt_by_serial(&rt_live.process, retention->key);
	const struct rt_qp *qp = (const struct rt_qp *)object;
	uint32_t time = retention->stamp;

	if (!object)
		return false;
	if (object->kind == RT_KIND_CQ)
		return time == (uint32_t)((const struct rt_cq *)object)->snapshot_time;
	if (object->kind == RT_KIND_SRQ)
		return time == (uint32_t)((const struct rt_srq *)object)->snapshot_time;
	/* The first completions order this host's clock against the peer's. */
	return object->kind == RT_KIND_QP &&
	       (time == (uint32_t)qp->snapshot_time || time == (uint32_t)qp->answered_by ||
		time == (uint32_t)qp->received_by);
}

static uint32_t how_many_latest(uint64_t kind)
{
	return kind == kind_of(RT_EV_host_scan, 0)  ? SCANS_KEPT
	       : kind == kind_of(RT_EV_activity, 0) ? SPELLS_KEPT
						    : 1;
}

bool rt_is_retained(const struct rt_retention *retention)
{
	uint32_t age = (state.stopped ? state.stopped_age : state.age) - retention->stamp;

	switch (retention->tie) {
	case RT_KEEP_WHILE_RECENT:
		return age < (retention->is_failure ? RECENT_FAILURE : RECENT_EVENT);
	case RT_KEEP_WITH_OBJECT:
		return is_remembered(retention->key);
	case RT_KEEP_WITH_CONNECTIONS:
		return is_remembered(known(LAST_CONNECTION, retention->key) ?: retention->key) ||
		       is_remembered(retention->key);
	case RT_KEEP_WHILE_CURRENT:
		return is_current(retention);
	case RT_KEEP_WHILE_LATEST:
		return (uint32_t)known(LATEST, retention->key) - retention->stamp <
		       how_many_latest(retention->key);
	default:
		return true;
	}
}

void rt_release_retention(const struct rt_retention *retention)
{
	if (retention->tie != RT_KEEP_WITH_CONNECTIONS)
		return;
	rt_map_remove(&state.known, FIRST_CONNECTION, known(LAST_CONNECTION, retention->key));
	rt_map_remove(&state.known, LAST_CONNECTION, retention->key);
}

void rt_retain_present_objects(void)
{
	state.frozen_serial = rt_live.process.last_serial;
}

void rt_stop_ageing(bool stopped)
{
	state.stopped = stopped;
	state.stopped_age = state.age;
}
