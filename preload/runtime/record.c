#include "preload/runtime/record.h"

#include "preload/runtime/binaries.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/observer.h"
#include "preload/runtime/output.h"
#include "tracepoints/event_table.h"
#include "preload/runtime/recorders.h"
#include "preload/runtime/stacks.h"
#include "preload/runtime/inject.h"

static uint64_t last_seq;
static uint32_t noted_blind_spots;
static bool out_of_memory;

void rt_restart_recording(void)
{
	RT_WRITE(last_seq, 0);
	noted_blind_spots = 0;
}

uint64_t rt_last_seq(void)
{
	return RT_READ(last_seq);
}

void rt_trace_only(struct rt_event *event)
{
	event->seq = last_seq + 1;
	RT_WRITE(last_seq, event->seq);
	event->time = rt_now();
	rt_emit_control_event(event);
	rt_count_event();
}

void rt_note_blind_spot(enum rt_blind_spot spot, const char *call)
{
	struct rt_event event = { .type = RT_EV_coverage, .coverage = { spot, rt_name_of(call) } };

	if (noted_blind_spots & 1U << spot)
		return;
	noted_blind_spots |= 1U << spot;
	rt_trace_only(&event);
	rt_observer.after_event(&event);
	if (spot == RT_BLIND_OUT_OF_MEMORY)
		rt_complain_of_memory();
}

void rt_note_out_of_memory(void)
{
	RT_WRITE(out_of_memory, true);
}

static void record(struct rt_event *event)
{
	rt_trace_only(event);
	rt_observer.after_event(event);
}

void rt_record_binary_at(uint64_t address)
{
	const struct rt_ev_module *binary = rt_unrecorded_binary_at(address);

	if (binary)
		record(&(struct rt_event){ .type = RT_EV_module, .module = *binary });
}

void rt_record_site(const struct rt_site *site)
{
	rt_record_binary_at(site->caller);
	rt_record_stack(site->stack);
}

void rt_record(struct rt_event *event)
{
	if (RT_READ(out_of_memory) && last_seq)
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
	rt_observer.before_event(event);
	rt_record_site(&event->site);
	if (event->error || event->type == RT_EV_completion_error)
		rt_record_injected_failure();
	record(event);
}
