#include "tools/commands/show/show.h"

#include <string.h>

static const struct rt_printer *printer_of(const struct rt_show *show)
{
	return show->json ? &rt_json_printer : &rt_text_printer;
}

/* Each snapshot lists its requests again. Show one once, or never if `full` has its post. */
static bool is_new_request(const struct rt_traced_process *process, const struct rt_event *event)
{
	struct rt_label *queue = rt_label_at(&process->labels, event->request.qp);
	uint64_t *next;

	if (!queue || process->model->start.level == RT_LEVEL_FULL)
		return !queue;
	queue->data = queue->data ?: g_new0(uint64_t, 2);
	next = (uint64_t *)queue->data + (event->request.queue != RT_QUEUE_SEND);
	if (event->request.index < *next)
		return false;
	*next = event->request.index + 1;
	return true;
}

static bool is_shown_by_default(const struct rt_traced_process *process,
				const struct rt_event *event)
{
	struct rt_label *qp;

	switch (rt_verb_of(event->type)) {
	case RT_EV_request:
		return is_new_request(process, event);
	case RT_EV_ibv_modify_qp:
		qp = rt_qp_in(&process->labels, event);
		if (qp && !event->error && event->modify_qp.qp_state == IBV_QPS_RESET)
			g_clear_pointer(&qp->data, g_free); /* its requests count from 0 again */
		return true;
	default:
		return rt_event_is_return(event->type) || rt_is_traffic(event->type) ||
		       rt_is_incident(event->type);
	}
}

static bool matches_call(const struct rt_show *show, enum rt_event_type type)
{
	static const char *const recorded_by[RT_EV_COUNT] = {
		[RT_EV_send_wr] = "ibv_post_send",
		[RT_EV_recv_wr] = "ibv_post_recv",
		[RT_EV_wc] = "ibv_poll_cq",
		[RT_EV_completion_error] = "ibv_poll_cq",
	};

	return rt_matches_any(show->calls, rt_call_name(type).text) ||
	       (recorded_by[type] && rt_matches_any(show->calls, recorded_by[type]));
}

static bool in_range(const struct rt_show *show, int64_t time)
{
	return time >= show->reader.selection.from && time <= show->reader.selection.to;
}

/* verbs.h can turn a program's ibv_reg_mr into this. */
static bool matches_as_written(const struct rt_show *show, const struct rt_event *event)
{
	return matches_call(show, event->type) ||
	       (event->type == RT_EV_ibv_reg_mr_iova2 && !event->depth &&
		matches_call(show, RT_EV_ibv_reg_mr));
}

static bool passes_filters(const struct rt_show *show, const struct rt_traced_process *process,
			   const struct rt_event *event, int64_t time)
{
	return in_range(show, time) && (!show->calls || matches_as_written(show, event)) &&
	       (!show->connection || rt_is_on_connection(show, process, event));
}

static bool wants_failure(const struct rt_show *show, const struct rt_failure *failure)
{
	return rt_traced_process_of(&show->reader, failure->engine)->selected &&
	       (show->all || !rt_is_routine(failure)) &&
	       (!show->calls || matches_as_written(show, &failure->event)) &&
	       (!show->connection ||
		g_hash_table_contains(show->connection, rt_failed_qp(failure)) ||
		g_hash_table_contains(show->connection, rt_failed_id(failure)));
}

static void print_findings_before(struct rt_show *show, int64_t now)
{
	for (; show->failures_passed < show->failures->len; show->failures_passed++) {
		const struct rt_failure *failure = show->failures->pdata[show->failures_passed];
		int64_t time = rt_job_time(&show->reader, failure->engine, failure->event.time);

		if (time >= now)
			break;
		if (in_range(show, time) && wants_failure(show, failure))
			printer_of(show)->finding(show, failure, time);
	}
}

static void print_unfinished(struct rt_show *show, struct rt_traced_process *process, int64_t time)
{
	for (GList *link = process->open_calls; link; link = link->next) {
		struct rt_event *entry = link->data;

		entry->duration += time - rt_job_time(&show->reader, process->engine, entry->time);
		if (passes_filters(show, process, entry, time))
			printer_of(show)->event(show, process, entry, time, true);
	}
}

/* A death by a signal is recorded by `record`, so it is not among the process's own events. */
static void print_death(struct rt_show *show, struct rt_traced_process *process, int64_t time)
{
	const struct rt_process *model = process->model;
	struct rt_event death = { .type = RT_EV_command_exit,
				  .command_exit = { .launch = model->start.launch,
						    .child = model->pid,
						    .signal = model->signal,
						    .oom_killed = model->oom_killed } };

	if (model->signal && passes_filters(show, process, &death, time))
		printer_of(show)->event(show, process, &death, time, false);
}

static bool on_event(void *data, struct rt_traced_process *process, const struct rt_event *event,
		     int64_t time)
{
	struct rt_show *show = data;
	bool wanted = is_shown_by_default(process, event) || show->all ||
		      (show->calls && !rt_event_is_entry(event->type));

	print_findings_before(show, time);
	if (time > show->reader.selection.to)
		return false;
	if (wanted && (!show->only_failed || rt_shows_failure(event)) &&
	    passes_filters(show, process, event, time))
		printer_of(show)->event(show, process, event, time, false);
	else if (printer_of(show)->hidden)
		printer_of(show)->hidden(show, process, event);
	if (event->seq == process->model->last_seq) {
		print_unfinished(show, process, time);
		print_death(show, process, time);
	}
	return !ferror(stdout);
}

static bool wants_traffic(const struct rt_show *show)
{
	return !show->calls || matches_call(show, RT_EV_send_wr) ||
	       matches_call(show, RT_EV_recv_wr) || matches_call(show, RT_EV_wc);
}

static bool print_job(struct rt_show *show)
{
	bool whole;

	show->failures = rt_all_failures(&show->reader);
	if (printer_of(show)->start)
		printer_of(show)->start(show);
	whole = rt_reader_replay(&show->reader,
				 &(struct rt_replay){ .on_event = on_event,
						      .data = show,
						      .with_traffic = wants_traffic(show),
						      .merged = true });
	print_findings_before(show, INT64_MAX);
	if (printer_of(show)->finish)
		printer_of(show)->finish(show);
	rt_print_gaps(&show->reader);

	g_ptr_array_unref(show->failures);
	return whole;
}

static bool parse_colour(const char *when)
{
	if (!strcmp(when, "always") || !strcmp(when, "never"))
		return !strcmp(when, "always");
	if (strcmp(when, "auto") != 0)
		rt_usage_error("--color %s is not auto, always or never", when);
	return rt_use_colour();
}

/* A misspelt name would otherwise look like a call that was never made. */
static void check_patterns(const struct rt_show *show)
{
	for (guint i = 0; show->calls && i < show->calls->len; i++) {
		struct rt_show one = { .calls = &(GPtrArray){ &show->calls->pdata[i], 1 } };
		int type = RT_EV_NONE + 1;

		while (type < RT_EV_COUNT && !matches_call(&one, type))
			type++;
		if (type == RT_EV_COUNT)
			rt_usage_error("--call %s matches no call that is recorded; use * for part "
				       "of a name, as in '*_qp'",
				       (const char *)show->calls->pdata[i]);
	}
}

static void parse_options(struct rt_show *show, int argc, char **argv)
{
	static const struct option options[] = {
		{ "call", required_argument, NULL, 'c' },
		{ "failed", no_argument, NULL, 'f' },
		{ "qp", required_argument, NULL, 'q' },
		{ "all", no_argument, NULL, 'a' },
		{ "json", no_argument, NULL, 'j' },
		{ "color", required_argument, NULL, 'C' },
		{ "wall", no_argument, NULL, 'w' },
		{ "stacks", no_argument, NULL, 'k' },
		RT_PROCESS_OPTIONS,
		RT_TIME_OPTIONS,
		{ 0 },
	};
	int option;

	show->colour = parse_colour("auto");
	while ((option = rt_next_option(argc, argv, "", options)) != -1) {
		show->only_failed |= option == 'f';
		show->all |= option == 'a';
		show->json |= option == 'j';
		show->wall |= option == 'w';
		show->stacks |= option == 'k';
		if (option == 'c')
			rt_add_patterns(&show->calls, "--call", optarg);
		if (option == 'q')
			show->qp = optarg;
		if (option == 'C')
			show->colour = parse_colour(optarg);
		rt_take_selection_option(&show->reader.selection, option);
	}
	check_patterns(show);
	rt_need_folders(argc);
}

static int run(int argc, char **argv)
{
	struct rt_show show = { .reader = RT_NEW_READER };
	bool done;

	parse_options(&show, argc, argv);
	rt_end_quietly_on_closed_pipe();
	show.reader.whole = show.qp;
	done = rt_reader_open(&show.reader, argv + optind, argc - optind) &&
	       (!show.qp || rt_choose_connection(&show)) && print_job(&show);
	g_clear_pointer(&show.connection, g_hash_table_unref);
	g_clear_pointer(&show.calls, g_ptr_array_unref);
	rt_reader_close(&show.reader);
	return done ? 0 : RT_EXIT_TROUBLE;
}

// clang-format off
const struct rt_command rt_show_command = {
	.name = "show",
	.purpose = "print the calls, decoded, one a line",
	.help = "usage: rdmatrace show [OPTION...] DIR...\n"
		"\n"
		"Prints every call in the traces with its arguments, result, duration and place,\n"
		"and each finding where it happened. Hosts are merged in corrected time.\n"
		"\n"
		"  --call NAME,...  only these calls or events; * and ? are wildcards\n"
		"  --failed         only what failed or never returned, and the findings\n"
		"  --qp QP          only this connection, from both ends: a number (0x11) or a\n"
		"                   name (qp#3). --host, --pid and --rank then say whose QP\n"
		RT_TIME_HELP
		RT_PROCESS_HELP
		"  --all            add snapshots, host facts, entries and routine findings\n"
		"  --wall           print the time of day, not seconds since the first event\n"
		"  --stacks         print each call's stack below it\n"
		"  --json           print one JSON object a line\n"
		"  --color WHEN     auto, always or never\n"
		"\n"
		"examples:\n"
		"  rdmatrace show --failed trace\n"
		"  rdmatrace show --call 'ibv_reg_*,ibv_dereg_mr' --rank 9 trace\n"
		"  rdmatrace show --rank 3 --qp 0x11 --color always trace | less -RS\n",
	.run = run,
};
