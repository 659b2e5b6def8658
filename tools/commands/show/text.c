/*
 * The lines for people. A call is recorded when it returns, so after the calls that it made; those
 * are held back, to be printed below it.
 */
#include <string.h>

#include "tools/commands/show/show.h"
#include "tools/render/report.h"

#define LINES_HELD 4096 /* per thread */
#define STACK_INDENT 7
#define DIM "2"
#define BOLD "1"
#define RED "1;31"
#define YELLOW "1;33"

struct line {
	const struct rt_traced_process *process;
	uint32_t tid;
	uint64_t seq;
	int64_t time;
	bool timed; /* false below another line, whose time is near enough */
	GString *text;
};

static void paint(const struct rt_show *show, GString *out, const char *colour, const char *text)
{
	if (show->colour && colour)
		g_string_append_printf(out, "\033[%sm%s\033[0m", colour, text);
	else
		g_string_append(out, text);
}

static struct rt_text time_text(const struct rt_show *show, int64_t time)
{
	int64_t wall = show->reader.origin + time;
	time_t seconds = wall / RT_NS_PER_SECOND;
	struct tm local = { 0 };

	if (!show->wall)
		return rt_time_text(time);
	localtime_r(&seconds, &local);
	return rt_format("%02d:%02d:%02d.%06d", local.tm_hour, local.tm_min, local.tm_sec,
			 (int)(wall % RT_NS_PER_SECOND / 1000));
}

static void print_line(struct rt_show *show, struct line *line)
{
	static const char *const colours[] = { "36", "35", "32", "34", "96", "95" };
	g_autoptr(GString) out = g_string_new("");
	struct rt_text label = rt_process_name(line->process);
	int width;

	if (line->tid && line->tid != line->process->model->pid)
		rt_extend(&label, "/%u", line->tid);
	width = (int)g_utf8_strlen(label.text, -1);
	show->label_width = MAX(show->label_width, width);
	paint(show, out, DIM,
	      rt_format("%*s ", show->time_width,
			line->timed ? time_text(show, line->time).text : "")
		      .text);
	paint(show, out, colours[line->process->index % RT_COUNT(colours)], label.text);
	printf("%s%*s  %s\n", out->str, show->label_width - width, "", line->text->str);
	g_string_free(line->text, TRUE);
}

static gint64 *thread_key(gint64 *key, const struct rt_traced_process *process, uint32_t tid)
{
	*key = (gint64)process->index << 32 | tid;
	return key;
}

static GArray *held_by(const struct rt_show *show, const struct rt_traced_process *process,
		       uint32_t tid)
{
	gint64 key;

	return g_hash_table_lookup(show->held, thread_key(&key, process, tid));
}

static void print_lines(struct rt_show *show, GArray *lines)
{
	for (guint i = 0; i < lines->len; i++)
		print_line(show, &g_array_index(lines, struct line, i));
}

static void release(struct rt_show *show, const struct rt_traced_process *process, uint32_t tid)
{
	GArray *held = held_by(show, process, tid);
	gint64 key;

	if (!held)
		return;
	print_lines(show, held);
	g_hash_table_remove(show->held, thread_key(&key, process, tid));
}

/* Puts the line above the held ones that came after `begin_seq`. */
static void hold(struct rt_show *show, struct line line, uint64_t begin_seq)
{
	GArray *held = held_by(show, line.process, line.tid);
	gint64 key;
	guint at;

	if (!held) {
		held = g_array_new(FALSE, FALSE, sizeof(line));
		g_hash_table_insert(
			show->held,
			g_memdup2(thread_key(&key, line.process, line.tid), sizeof(key)), held);
	}
	for (at = held->len; at && g_array_index(held, struct line, at - 1).seq > begin_seq; at--)
		g_array_index(held, struct line, at - 1).timed = false;
	g_array_insert_val(held, at, line);
	if (held->len >= LINES_HELD)
		release(show, line.process, line.tid);
}

/* With these filters a nested call's caller is usually hidden, so lines are not held for it. */
static bool is_filtered(const struct rt_show *show)
{
	return show->calls || show->only_failed;
}

static void append_call(const struct rt_show *show, GString *text,
			struct rt_traced_process *process, const struct rt_event *event,
			bool unfinished)
{
	bool failed = rt_shows_failure(event);

	g_string_append_printf(text, "%*s", 2 * (int)MIN(event->depth, 16), "");
	paint(show, text,
	      failed	     ? RED
	      : event->depth ? NULL
			     : BOLD,
	      rt_call_name(event->type).text);
	g_string_append_c(text, '(');
	rt_append_arguments(text, process, event, NULL);
	g_string_append(text, ") ");
	if (unfinished) {
		paint(show, text, YELLOW,
		      rt_format("= ? (had not returned after %s)",
				rt_duration_text((int64_t)event->duration).text)
			      .text);
	} else if (rt_event_is_entry(event->type)) {
		g_string_append(text, "...");
	} else {
		g_string_append(text, "= ");
		paint(show, text, event->error ? RED : NULL, rt_result_text(process, event).text);
		/* The data path reads no clock. */
		if (event->duration)
			paint(show, text, DIM,
			      rt_format(" <%s>", rt_duration_text((int64_t)event->duration).text)
				      .text);
	}
}

static void append_fact(const struct rt_show *show, GString *text,
			struct rt_traced_process *process, const struct rt_event *event)
{
	paint(show, text, rt_shows_failure(event) ? RED : BOLD,
	      rt_format("%s: ", rt_event_name(event->type)).text);
	if (event->type == RT_EV_process_start && !show->all)
		g_string_append(text, rt_safe(event->process_start.command).text);
	else if (event->type == RT_EV_command_exit)
		g_string_append(text, rt_end_text(process->model).text);
	else
		rt_append_arguments(text, process, event, NULL);
}

static void append_stack(const struct rt_show *show, GString *text,
			 const struct rt_traced_process *process, const struct rt_site *site)
{
	rt_call_frames frames = rt_frames_of(process->engine, site);

	for (size_t i = 0; i < frames.count; i++) {
		g_string_append_printf(text, "\n%*s",
				       show->time_width + show->label_width + STACK_INDENT, "");
		paint(show, text, DIM,
		      rt_safe(rt_format("#%zu %s", i, rt_frame_text(&frames.item[i]).text).text)
			      .text);
	}
	free(frames.item);
}

static void print_event(struct rt_show *show, struct rt_traced_process *process,
			const struct rt_event *event, int64_t time, bool unfinished)
{
	struct line line = {
		process, rt_thread_of(event), event->seq, time, true, g_string_new("")
	};
	bool call = rt_event_is_return(event->type) || rt_event_is_entry(event->type);
	const char *site =
		event->depth && !is_filtered(show) ? NULL : rt_event_site(process, event);

	if (call)
		append_call(show, line.text, process, event, unfinished);
	else
		append_fact(show, line.text, process, event);
	if (site)
		paint(show, line.text, DIM, rt_format(" at %s", site).text);
	if (site && show->stacks)
		append_stack(show, line.text, process, &event->site);
	if (is_filtered(show) || show->all || !call ||
	    (!event->depth && !held_by(show, process, event->tid))) {
		print_line(show, &line);
		return;
	}
	hold(show, line, event->begin_seq);
	if (!event->depth)
		release(show, process, event->tid);
}

static void skip_event(struct rt_show *show, struct rt_traced_process *process,
		       const struct rt_event *event)
{
	if (!event->depth && rt_event_is_return(event->type))
		release(show, process, event->tid);
}

/* A root cause in full, as `report` has it. What repeats it or follows from it takes one line. */
static char *finding_text(const struct rt_show *show, const struct rt_failure *failure)
{
	const struct rt_finding *finding = &failure->finding;
	char *text = NULL;

	if (g_hash_table_contains(show->root_causes, failure))
		return rt_render(finding, "", false);
	if (failure->root)
		rt_set_text(&text, "consequence: %s [from %s]", finding->summary ?: "",
			    rt_causes[rt_root_of(failure)->finding.id].id);
	else
		rt_set_text(&text, "%s: %s [%s]",
			    rt_constant_name(rt_severity_names, finding->severity),
			    finding->summary ?: "", rt_causes[finding->id].id);
	return rt_make_printable(text);
}

static void print_finding(struct rt_show *show, const struct rt_failure *failure, int64_t time)
{
	static const char *const colours[] = {
		[RT_INFO] = "36", [RT_WARNING] = "33", [RT_ERROR] = "31"
	};
	const struct rt_traced_process *process =
		rt_traced_process_of(&show->reader, failure->engine);
	g_autofree char *text = finding_text(show, failure);
	g_auto(GStrv) parts = g_strsplit(text ?: "", "\n", -1);
	uint32_t tid = rt_thread_of(&failure->event);

	for (char **part = parts; *part && **part; part++) {
		struct line line = { process, tid,	     failure->event.seq,
				     time,    part == parts, g_string_new("") };
		g_autofree char *safe = rt_safe_copy(*part);

		paint(show, line.text, colours[failure->finding.severity], "| ");
		paint(show, line.text, part == parts ? colours[failure->finding.severity] : NULL,
		      safe);
		if (held_by(show, process, tid))
			hold(show, line, UINT64_MAX);
		else
			print_line(show, &line);
	}
}

static void start(struct rt_show *show)
{
	const struct rt_job *job = show->reader.job;
	int64_t end = 0;

	show->root_causes = g_hash_table_new(NULL, NULL);
	for (size_t i = 0; i < job->findings.count; i++)
		g_hash_table_add(show->root_causes, job->findings.item[i]);
	show->held = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
					   (GDestroyNotify)g_array_unref);
	RT_EACH_ITEM(process, show->reader.processes) {
		if (!process->selected)
			continue;
		end = MAX(end,
			  rt_job_time(&show->reader, process->engine, process->model->last_time));
		show->label_width = MAX(show->label_width,
					(int)g_utf8_strlen(rt_process_name(process).text, -1));
	}
	show->time_width = (int)strlen(time_text(show, end).text);
}

/* What is left was inside calls that never returned. */
static void finish(struct rt_show *show)
{
	g_autoptr(GList) threads = g_hash_table_get_values(show->held);

	for (GList *thread = threads; thread; thread = thread->next)
		print_lines(show, thread->data);
	g_hash_table_unref(show->held);
	g_hash_table_unref(show->root_causes);
}

const struct rt_printer rt_text_printer = { start, print_event, skip_event, print_finding, finish };
