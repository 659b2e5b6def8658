#include "tools/view/view.h"

#include <string.h>
#include <sys/resource.h>

#include "tools/trace/load.h"
#include "tools/trace/trace.h"
#include "tools/view/output.h"

#define PROCESSES_NAMED 6

static int by_place(const void *first, const void *second)
{
	const struct rt_process *a = &(*(struct rt_actor *const *)first)->engine->process;
	const struct rt_process *b = &(*(struct rt_actor *const *)second)->engine->process;

	return strverscmp(a->start.host.text, b->start.host.text)
		       ?: RT_COMPARE(a->start.rank, b->start.rank)
		       ?: RT_COMPARE(a->first_time, b->first_time);
}

static void free_actor(void *data)
{
	struct rt_actor *actor = data;

	rt_things_release(&actor->things);
	g_clear_pointer(&actor->sites, g_hash_table_unref);
	g_clear_list(&actor->open_calls, g_free);
	g_free(actor);
}

bool rt_view_open(struct rt_view *view, struct rt_job *job, char *const *folders, int count)
{
	rt_lines repeated_gaps = { 0 };

	*view = (struct rt_view){ .job = job,
				  .traces = rt_find_traces(folders, count, &repeated_gaps),
				  .actors = g_ptr_array_new_with_free_func(free_actor),
				  .by_process = g_hash_table_new(g_int64_hash, g_int64_equal),
				  .gaps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
								NULL),
				  .origin = INT64_MAX };
	rt_free_lines(&repeated_gaps);
	for (size_t i = 0; i < job->gaps.count; i++)
		g_hash_table_add(view->gaps, g_strdup(job->gaps.item[i]));
	RT_EACH_PROCESS(engine, job) {
		struct rt_actor *actor = g_new0(struct rt_actor, 1);

		actor->engine = engine;
		actor->selected = true;
		g_ptr_array_add(view->actors, actor);
		g_hash_table_insert(view->by_process, &engine->process.id, actor);
		view->origin =
			MIN(view->origin, engine->process.first_time + engine->process.wall_offset);
	}
	g_ptr_array_sort(view->actors, by_place);
	for (guint i = 0; i < view->actors->len; i++)
		((struct rt_actor *)view->actors->pdata[i])->index = i;
	return view->traces;
}

static bool select_actors(struct rt_view *view, const struct rt_selection *selection)
{
	g_autoptr(GString) known = g_string_new("");
	bool any = !view->actors->len;

	RT_EACH_ACTOR(actor, view) {
		actor->selected = rt_selects(selection, &actor->engine->process);
		any |= actor->selected;
		if (actor->index < PROCESSES_NAMED)
			g_string_append_printf(known, "%s%s", actor->index ? ", " : "",
					       rt_who(&actor->engine->process).text);
	}
	if (view->actors->len > PROCESSES_NAMED)
		g_string_append_printf(known, " and %u more", view->actors->len - PROCESSES_NAMED);
	if (!any)
		rt_message("no process matches --host, --pid and --rank. The traces have %s",
			   rt_safe(known->str).text);
	return any;
}

void rt_raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

bool rt_view_load(struct rt_view *view, struct rt_job *job, char *const *folders, int count,
		  const struct rt_selection *selection)
{
	*view = (struct rt_view){ .job = job };
	job->only_job = selection->job_id;
	rt_raise_descriptor_limit();
	if (!rt_load_job(folders, count, job))
		return false;
	rt_judge(job);
	return rt_view_open(view, job, folders, count) && select_actors(view, selection);
}

void rt_view_close(struct rt_view *view)
{
	g_clear_pointer(&view->traces, g_ptr_array_unref);
	g_clear_pointer(&view->actors, g_ptr_array_unref);
	g_clear_pointer(&view->by_process, g_hash_table_unref);
	g_clear_pointer(&view->gaps, g_hash_table_unref);
}

void rt_view_add_gap(struct rt_view *view, const char *gap)
{
	if (g_hash_table_add(view->gaps, g_strdup(gap)))
		rt_add_line(&view->job->gaps, "%s", gap);
}

void rt_view_print_gaps(const struct rt_view *view)
{
	fflush(stdout);
	for (size_t i = 0; i < view->job->gaps.count; i++) {
		g_autofree char *gap = rt_safe_copy(view->job->gaps.item[i]);

		rt_message("gap: %s", gap);
	}
}

struct rt_actor *rt_actor_of(const struct rt_view *view, const struct rt_engine *engine)
{
	return g_hash_table_lookup(view->by_process, &engine->process.id);
}

int64_t rt_view_time(const struct rt_view *view, const struct rt_engine *engine, int64_t time)
{
	return time + engine->process.wall_offset - view->origin;
}

struct rt_text rt_actor_label(const struct rt_actor *actor)
{
	const struct rt_process *process = &actor->engine->process;

	return rt_process_label(process->start.host.text, process->pid, process->start.rank);
}

static guint hash_site(const void *site)
{
	return (guint)((const struct rt_site *)site)->caller;
}

static gboolean same_site(const void *first, const void *second)
{
	const struct rt_site *a = first, *b = second;

	return a->caller == b->caller && a->parent_count == b->parent_count &&
	       !memcmp(a->parents, b->parents, a->parent_count * sizeof(a->parents[0]));
}

const char *rt_actor_site(struct rt_actor *actor, const struct rt_site *site)
{
	char *text;

	if (!actor->sites)
		actor->sites = g_hash_table_new_full(hash_site, same_site, g_free, g_free);
	text = g_hash_table_lookup(actor->sites, site);
	if (!text) {
		text = rt_safe_copy(rt_site_text(actor->engine, site).text);
		g_hash_table_insert(actor->sites, g_memdup2(site, sizeof(*site)), text);
	}
	return text;
}

static int by_time(const void *first, const void *second)
{
	const struct rt_failure *a = *(struct rt_failure *const *)first;
	const struct rt_failure *b = *(struct rt_failure *const *)second;

	return RT_COMPARE(a->event.time + a->engine->process.wall_offset,
			  b->event.time + b->engine->process.wall_offset);
}

GPtrArray *rt_view_failures(const struct rt_view *view)
{
	GPtrArray *failures = g_ptr_array_new();

	RT_EACH_ACTOR(actor, view)
		RT_EACH_FAILURE(failure, actor->engine)
			g_ptr_array_add(failures, failure);
	g_ptr_array_sort(failures, by_time);
	return failures;
}

bool rt_is_routine(const struct rt_failure *failure)
{
	return failure->finding.severity == RT_INFO ||
	       rt_root_of(failure)->finding.severity == RT_INFO;
}
