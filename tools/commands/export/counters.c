/* The counter tracks: a process's throughput and waiting, and its ports' counters. */
#include "tools/commands/export/export.h"

static void write_value(struct rt_export *export, const struct rt_traced_process *process,
			const char *name, double value, int64_t time)
{
	json_object *arguments;

	if (!rt_timeline_wants(export, time, time))
		return;
	arguments = json_object_new_object();
	RT_SET_NUMBER(arguments, "value", (uint64_t)MAX(value, 0));
	rt_timeline_write(
		export, rt_timeline_entry("C", "pace", name, (struct rt_track){ process, 0 }, time),
		arguments);
}

/* A track shows a value from its time on, so each rate is written at the start of its interval. */
void rt_export_totals(struct rt_export *export, const struct rt_traced_process *process,
		      struct rt_ev_throughput *before, const struct rt_ev_throughput *now,
		      int64_t time)
{
	double ms = (double)now->span_ms - (double)before->span_ms;
	int64_t from = time - (int64_t)MIN(ms, (double)UINT32_MAX) * RT_NS_PER_MS;

	if (ms <= 0)
		return;
#define RISE(field) ((double)now->field - (double)before->field)
	write_value(export, process, "bytes sent a second", RISE(send_bytes) * 1000 / ms, from);
	write_value(export, process, "bytes received a second", RISE(recv_bytes) * 1000 / ms, from);
	write_value(export, process, "waiting, percent", MIN(RISE(waited_ms) * 100 / ms, 100),
		    from);
#undef RISE
	*before = *now;
}

void rt_export_counter(struct rt_export *export, const struct rt_traced_process *process,
		       const struct rt_ev_counter *counter, int64_t time)
{
	write_value(
		export, process,
		rt_format("%s/%u %s", counter->device.text, counter->port_num, counter->name.text)
			.text,
		(double)counter->total, time);
}
