#include "tools/stats/stats.h"

#define ROWS_SHOWN 20

static void count_call(struct rt_call_figures *call, const struct rt_event *event)
{
	call->count++;
	call->errors += event->error != 0;
	call->nested += event->depth > 0;
	call->total += event->duration;
	call->max = MAX(call->max, event->duration);
}

static bool on_event(void *data, struct rt_actor *actor, const struct rt_event *event, int64_t time)
{
	struct rt_stats *stats = data;

	rt_count_traffic(stats, actor, event);
	if (!event->seq)
		return true;
	if (rt_event_is_return(event->type))
		count_call(&stats->calls[event->type], event);
	rt_time_phases(stats, actor, event);
	rt_watch_pinned(stats, actor, time);
	return true;
}

static bool gather(struct rt_stats *stats)
{
	stats->qps = g_ptr_array_new_with_free_func(rt_free_queue_figures);
	stats->cqs = g_ptr_array_new_with_free_func(rt_free_queue_figures);
	stats->srqs = g_ptr_array_new_with_free_func(rt_free_queue_figures);
	stats->pairs = g_ptr_array_new_with_free_func(g_free);
	stats->leaks = g_ptr_array_new_with_free_func(g_free);
	stats->pinned = g_new0(struct rt_pinned, stats->view.actors->len);
	if (!rt_view_replay(&stats->view, &(struct rt_replay){ .on_event = on_event,
							       .data = stats,
							       .with_traffic = true }))
		return false;
	rt_finish_traffic(stats);
	rt_find_leaks(stats);
	return true;
}

static void release(struct rt_stats *stats)
{
	GPtrArray **lists[] = { &stats->qps, &stats->cqs, &stats->srqs, &stats->pairs,
				&stats->leaks };

	for (size_t i = 0; i < RT_COUNT(lists); i++)
		g_clear_pointer(lists[i], g_ptr_array_unref);
	for (size_t i = 0; i < RT_PHASE_COUNT; i++)
		rt_histogram_release(&stats->phases[i]);
	for (size_t i = 0; i < RT_OPCODES; i++)
		rt_histogram_release(&stats->latencies[i]);
	g_free(stats->pinned);
	rt_view_close(&stats->view);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "all", no_argument, NULL, 'a' },
		RT_PROCESS_OPTIONS,
		{ 0 },
	};
	struct rt_selection selection = RT_EVERYTHING;
	struct rt_job job = { .whole = true };
	struct rt_stats stats = { 0 };
	bool json = false, all = false, done;
	int option;

	while ((option = rt_next_option(argc, argv, "", options)) != -1) {
		json |= option == 'j';
		all |= option == 'a';
		rt_take_selection_option(&selection, option);
	}
	if (optind == argc)
		rt_usage_error("stats needs the folder of a trace");
	rt_end_quietly_on_closed_pipe();
	done = rt_view_load(&stats.view, &job, argv + optind, argc - optind, &selection) &&
	       gather(&stats);
	if (done && json)
		rt_print_stats_json(&stats);
	else if (done)
		rt_print_stats_text(&stats, all ? G_MAXUINT : ROWS_SHOWN);
	release(&stats);
	rt_selection_release(&selection);
	rt_job_release(&job);
	return done ? 0 : RT_EXIT_TROUBLE;
}

// clang-format off
const struct rt_command rt_stats_command = {
	.name = "stats",
	.purpose = "count calls, traffic, pinned memory and leaks",
	.help = "usage: rdmatrace stats [OPTION...] DIR...\n"
		"\n"
		"Prints the calls with their times, the traffic per QP and per pair of processes,\n"
		"pinned memory at its peak, connection set-up times, and the objects that were\n"
		"never destroyed. A trace recorded with --level full also gives latencies.\n"
		"\n"
		"  --all            print every row, and not the first 20 of each table\n"
		"  --json           print one JSON object, with every row\n"
		RT_PROCESS_HELP
		"\n"
		"examples:\n"
		"  rdmatrace stats trace\n"
		"  rdmatrace stats --json --rank 3 trace | jq .totals\n",
	.run = run,
};
