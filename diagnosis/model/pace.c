#include <stdlib.h>
#include <string.h>

#include "diagnosis/model/apply.h"

#define POINTS_KEPT 128
#define COUNTERS_KEPT 1024
#define FIRST_CALLS_KEPT 128

static void add_point(struct rt_pace *pace, int64_t time)
{
	struct rt_pace_point point = { time,
				       pace->totals.send_bytes + pace->totals.recv_bytes,
				       pace->totals.waited_ms,
				       { 0 } };
	struct rt_pace_point *points = pace->points.item;
	size_t count = pace->points.count;

	RT_EACH_ITEM(counter, pace->counters)
		if ((uint32_t)counter->kind < RT_COUNTER_TRAFFIC)
			point.counted[counter->kind] += counter->total;
	if (count > 2 && points[count - 1].time - points[count - 2].time < pace->point_spacing)
		pace->points.count--;
	if (pace->points.count == POINTS_KEPT) {
		for (size_t i = 1; i < POINTS_KEPT / 2; i++)
			points[i] = points[2 * i];
		pace->points.count = POINTS_KEPT / 2;
		pace->point_spacing = (time - points->time) / (POINTS_KEPT / 2);
	}
	(void)RT_APPEND(pace->points, point);
}

static void apply_totals(struct rt_process *process, const struct rt_event *event)
{
	struct rt_pace *pace = &process->pace;
	int64_t span = (int64_t)(event->throughput.span_ms % UINT32_MAX) * RT_NS_PER_MS;

	if (!process->history_limit && !pace->points.count)
		(void)RT_APPEND(pace->points, (struct rt_pace_point){ .time = event->time - span });
	pace->totals = event->throughput;
	pace->totals_at = event->time;
	if (!process->history_limit)
		add_point(pace, event->time);
}

static void apply_counter(struct rt_pace *pace, const struct rt_ev_counter *risen)
{
	struct rt_ev_counter *known =
		RT_FIND(pace->counters, each,
			RT_ON_PORT(each, risen->device.text, risen->port_num) &&
				!strcmp(each->name.text, risen->name.text));

	if (known)
		*known = *risen;
	else if (pace->counters.count < COUNTERS_KEPT)
		(void)RT_APPEND(pace->counters, *risen);
}

static void note_call(struct rt_pace *pace, const struct rt_event *event)
{
	struct rt_first_call call = { event->type, event->error, -1, event->site };

	if (event->type == RT_EV_completion_error)
		call.detail = event->completion_error.status;
	else if (event->type == RT_EV_rdma_get_cm_event && !event->error)
		call.detail = event->cm_event.event;
	else if (rt_verb_of(event->type) == RT_EV_ibv_modify_qp &&
		 event->modify_qp.attr_mask & IBV_QP_STATE)
		call.detail = event->modify_qp.qp_state;
	if (pace->first_calls.count < FIRST_CALLS_KEPT &&
	    !RT_FIND(pace->first_calls, each,
		     each->type == call.type && each->error == call.error &&
			     each->detail == call.detail))
		(void)RT_APPEND(pace->first_calls, call);
}

void rt_apply_to_pace(struct rt_process *process, const struct rt_event *event)
{
	struct rt_pace *pace = &process->pace;
	const struct rt_mr *mr;

	if (event->type == RT_EV_throughput) {
		apply_totals(process, event);
	} else if (event->type == RT_EV_counter) {
		apply_counter(pace, &event->counter);
	} else if (event->type == RT_EV_qp_snapshot && !pace->first_traffic &&
		   (event->qp_snapshot.send_posted || event->qp_snapshot.recv_completed)) {
		pace->first_traffic = event->time;
	} else if (event->type == RT_EV_ibv_dereg_mr && !event->error && pace->first_traffic &&
		   (mr = rt_find(process, RT_KIND_MR, event->subject)) &&
		   mr->object.created.began >= pace->first_traffic) {
		pace->deregistered++;
		pace->registration_ns +=
			event->duration + mr->object.created.time - mr->object.created.began;
	}
	if (!process->history_limit && !event->depth &&
	    (event->type == RT_EV_completion_error || rt_event_is_return(event->type)))
		note_call(pace, event);
}

void rt_release_pace(struct rt_pace *pace)
{
	free(pace->counters.item);
	free(pace->points.item);
	free(pace->first_calls.item);
}

uint64_t rt_counted_on(const struct rt_pace *pace, const char *device, uint32_t port_num,
		       enum rt_counter_kind kind, enum rt_counter_use use)
{
	uint64_t sum = 0;

	RT_EACH_ITEM(counter, pace->counters)
		if (RT_ON_PORT(counter, device, port_num) && counter->kind == (int)kind &&
		    (!use || rt_counter_meaning(counter->name.text)->use == use))
			sum += counter->total;
	return sum;
}

unsigned int rt_share_of_run(const struct rt_pace *pace, uint64_t ms)
{
	uint64_t span = pace->totals.span_ms;

	return !span ? 0 : ms >= span ? 100 : (unsigned int)(100.0 * (double)ms / (double)span);
}
