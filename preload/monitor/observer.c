/* Connects the monitor to the runtime: events go to the live diagnosis as they are recorded. */
#include "diagnosis/feed/feed.h"
#include "preload/monitor/monitor.h"
#include "preload/queues/snapshots.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/observer.h"
#include "preload/runtime/record.h"
#include "tracepoints/event_text.h"
#include "preload/queues/direct.h"
#include "preload/monitor/journal.h"
#include "preload/runtime/recorders.h"
#include "preload/check/memory_hooks.h"
#include "preload/check/regions.h"
#include "preload/queues/check.h"
#include "preload/runtime/config.h"

/* What the process that this one was forked from had made by then. */
static struct rt_process parent;

static void read_facts(const struct rt_event *coming, uint64_t buffer)
{
	if (coming->type == RT_EV_process_start)
		rt_apply_mute_list();
	if (rt_config.check && rt_event_layout(coming->type) == RT_LAYOUT_reg_mr)
		rt_hook_memory_calls();
	rt_read_facts(coming, buffer);
}

static void record_facts(void)
{
	rt_record_news();
	rt_record_facts();
}

static void process_exiting(int status)
{
	/* The peer may yet fail, and a port that went down here would be the reason. */
	bool scan = status || RT_ACQUIRE(rt_qps.all);
	bool starved = rt_heartbeat_was_starved();

	rt_look_before_closing(NULL);
	rt_look_at_crashed_child();
	if (!rt_lock_for(scan ? &(struct rt_event){ .type = RT_EV_host_scan } : NULL, 0))
		return;
	if (starved)
		rt_note_blind_spot(RT_BLIND_STARVED, "");
	rt_snapshot_all(RT_SNAPSHOT_EXIT);
	rt_record_pace(true);
	RT_RECORD(process_exit, .status = status & 0xff);
	rt_settle_findings(true);
	rt_serve_dump(true);
	rt_end_with_recorders();
	rt_unlock();
}

/* A child leaves its parent's model unfreed, which spares it from copying those pages. */
static void forked(bool intact)
{
	if (!intact)
		parent = (struct rt_process){ 0 };
	else if (rt_live.process.started)
		parent = rt_live.process;
	rt_live.process.started = false;
	rt_forget_facts();
	rt_forget_watch();
	rt_queues_after_fork(intact);
}

static void note_inherited(const struct rt_event *failed)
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

static void before_event(const struct rt_event *event)
{
	if (event->type == RT_EV_process_start) {
		rt_restart_live_diagnosis();
		rt_journal_restart();
		rt_forget_dump();
	} else if (rt_live.process.start.parent && rt_is_failure(event)) {
		note_inherited(event);
	}
}

static void follow_regions(const struct rt_event *event)
{
	const struct rt_object *pd = rt_find(&rt_live.process, RT_KIND_PD, event->subject);
	const struct rt_object *device = pd ? rt_by_serial(&rt_live.process, pd->device) : NULL;
	const struct rt_object *mr = rt_find(&rt_live.process, RT_KIND_MR, event->subject);

	/* Another thread can have made a region at the address of one that is being destroyed. */
	if (!mr || event->type == RT_EV_ibv_rereg_mr)
		rt_follow_regions(event, device ? device->handle : 0);
}

static void after_event(const struct rt_event *event)
{
	/* A finding's own tracepoint takes a number that the engine never sees. */
	if (rt_live.process.last_seq)
		rt_live.process.last_seq = event->seq - 1;
	rt_journal_add(event);
	/* A blind spot can be noted between an error's requests, and must not end their list. */
	if (event->type == RT_EV_coverage)
		rt_apply_event(&rt_live.process, event);
	else
		rt_engine_feed(&rt_live, event);
	rt_journal_settle(event);
	rt_remember_destroyed(event);
	if (rt_config.check && rt_event_is_return(event->type))
		follow_regions(event);
	/* A dump begins with an event of its own, which must not part another from its details. */
	if (rt_event_is_return(event->type) && !event->depth)
		rt_help_dump();
	if (rt_live.process.blind_spots & 1U << RT_BLIND_OUT_OF_MEMORY)
		rt_note_out_of_memory();
}

const struct rt_observer rt_observer = {
	.read_facts = read_facts,
	.call_beginning = rt_check_argument,
	.process_started = rt_start_heartbeat,
	.process_exiting = process_exiting,
	.forked = forked,
	.record_facts = record_facts,
	.before_event = before_event,
	.after_event = after_event,
};
