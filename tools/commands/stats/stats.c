#include "tools/commands/stats/stats.h"

#define ROWS_SHOWN 20

static void count_call(struct rt_call_figures *call, const struct rt_event *event)
{
	call->count++;
	call->errors += event->error != 0;
	call->nested += event->depth > 0;
	call->total += event->duration;
	call->max = MAX(call->max, event->duration);
}

static bool on_event(void *data, struct rt_traced_process *process, const struct rt_event *event,
		     int64_t time)
{
	struct rt_stats *stats = data;

	rt_count_traffic(stats, process, event);
	if (!event->seq)
		return true;
	if (rt_event_is_return(event->type))
		count_call(&stats->calls[event->type], event);
	rt_time_phases(stats, process, event);
	rt_watch_pinned(stats, process, time);
	return true;
}

static bool gather(struct rt_stats *stats)
{
	stats->qps = g_ptr_array_new_with_free_func(rt_free_queue_figures);
	stats->cqs = g_ptr_array_new_with_free_func(rt_free_queue_figures);
	stats->srqs = g_ptr_array_new_with_free_func(rt_free_queue_figures);
	stats->pairs = g_ptr_array_new_with_free_func(g_free);
	stats->leaks = g_ptr_array_new_with_free_func(g_free);
	stats->leaks_by_place = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	stats->pinned = g_new0(struct rt_pinned, stats->reader.processes.count);
	if (!rt_reader_replay(&stats->reader, &(struct rt_replay){ .on_event = on_event,
								   .on_end = rt_find_leaks,
								   .data = stats,
								   .with_traffic = true }))
		return false;
	rt_finish_traffic(stats);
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
	g_clear_pointer(&stats->leaks_by_place, g_hash_table_unref);
	g_free(stats->pinned);
	rt_reader_close(&stats->reader);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "all", no_argument, NULL, 'a' },
		RT_PROCESS_OPTIONS,
		{ 0 },
	};
	struct rt_stats stats = { .reader = RT_NEW_READER };
	bool json = false, all = false, done;
	int option;

	while ((option = rt_next_option(argc, argv, "", options)) != -1) {
		json |= option == 'j';
		all |= option == 'a';
		rt_take_selection_option(&stats.reader.selection, option);
	}
	rt_need_folders(argc);
	rt_end_quietly_on_closed_pipe();
	stats.reader.whole = true;
	done = rt_reader_open(&stats.reader, argv + optind, argc - optind) && gather(&stats);
	if (done && json)
		rt_print_stats_json(&stats);
	else if (done)
		rt_print_stats_text(&stats, all ? G_MAXUINT : ROWS_SHOWN);
	release(&stats);
	return done ? 0 : RT_EXIT_TROUBLE;
}

// clang-format off
const struct rt_command rt_stats_command = {
	.name = "stats",
	.purpose = "count calls, traffic, pinned memory and leaks",
	.help = "usage: rdmatrace stats [OPTION...] DIR...\n"
		"\n"
		"Prints the calls with their times, the traffic per QP and per pair of processes,\n"
		"rates, waiting, sampled latencies, the ports' counters, pinned memory at its peak,\n"
		"connection set-up times, and the objects that were never destroyed. A trace\n"
		"recorded with --level full also gives the latency of every request.\n"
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
