/* The state dump: sends the journal again, a little at a time, when a recorder needs it. */
#include "preload/monitor/journal.h"
#include "preload/monitor/monitor.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/record.h"
#include "preload/runtime/recorders.h"
#include "preload/runtime/relay.h"

/* A busy process helps, so that its dump ends before its new events have filled the recording. */
#define EVENTS_PER_EVENT 16
/* These keep to a rate that LTTng's consumer can match. */
#define EVENTS_PER_SLICE 64
#define REST_NS (RT_NS_PER_MS / 2)
#define LONGEST_NS RT_NS_PER_SECOND /* at one go */

static struct {
	bool wanted, running;
	bool has_finding, has_new_finding, to_keep;
	int64_t began;
	struct rt_event mark;
} dump;

void rt_forget_dump(void)
{
	dump = (__typeof__(dump)){ 0 };
}

int64_t rt_last_dump_began(void)
{
	return dump.began;
}

/* The process may die before it is asked again, and its events would then be deleted in time. */
void rt_dump_for_finding(void)
{
	dump.has_finding = dump.has_new_finding = true;
	dump.wanted |= rt_recording_is_filling();
}

static void begin(void)
{
	const struct rt_process *process = &rt_live.process;

	dump.wanted = false;
	dump.running = rt_journal_begin_reading();
	if (!dump.running)
		return;
	dump.to_keep = dump.has_new_finding;
	dump.has_new_finding = false;
	dump.mark = (struct rt_event){
		.type = RT_EV_state_dump,
		.state_dump = { .forgot_objects = process->forgot_objects,
				.failures_left_out = rt_journal_failures_dropped(),
				.longest_wait_ms = process->activity.longest_wait / RT_NS_PER_MS },
	};
	rt_trace_only(&dump.mark);
	dump.began = dump.mark.time;
}

static void restate(struct rt_event *event)
{
	event->restated |= RT_RESTATED | (dump.to_keep ? RT_RESTATED_TO_KEEP : 0);
	event->happened_at = event->time;
	rt_emit_control_event(event);
}

static void send_some(unsigned int count)
{
	struct rt_event event;

	if (!dump.running && dump.wanted)
		begin();
	for (; dump.running && count && rt_relays_have_room(); count--) {
		dump.running = rt_journal_read(&event);
		dump.mark.state_dump.events += dump.running;
		restate(dump.running ? &event : &dump.mark);
		if (!dump.running)
			rt_journal_end_reading();
	}
}

void rt_help_dump(void)
{
	dump.wanted |= rt_dump_is_wanted(false);
	send_some(EVENTS_PER_EVENT);
}

void rt_serve_dump(bool ending)
{
	int64_t deadline = rt_now() + LONGEST_NS;

	dump.wanted |= rt_dump_is_wanted(true) || (ending && rt_recording_is_filling());
	dump.has_new_finding |= ending && dump.has_finding;
	for (send_some(EVENTS_PER_SLICE); (dump.running || dump.wanted) && rt_now() < deadline;
	     send_some(EVENTS_PER_SLICE)) {
		if (!ending)
			rt_unlock();
		rt_sleep(REST_NS);
		if (!ending)
			rt_lock_between_forks(NULL);
	}
}
