#include "tools/reader/reader.h"

#include <string.h>
#include <sys/resource.h>

#include "tools/lttng/trace.h"
#include "tools/reader/store.h"

#define PROCESSES_NAMED 6

static int by_place(const void *first, const void *second)
{
	const struct rt_process *a = ((const struct rt_traced_process *)first)->model;
	const struct rt_process *b = ((const struct rt_traced_process *)second)->model;

	return strverscmp(a->start.host.text, b->start.host.text)
		       ?: RT_COMPARE(a->start.rank, b->start.rank)
		       ?: RT_COMPARE(a->first_time, b->first_time) ?: RT_COMPARE(a->id, b->id);
}

static void list_processes(struct rt_reader *reader)
{
	struct rt_traced_process *list =
		g_new0(struct rt_traced_process, reader->job->engines.count);

	reader->processes.item = list;
	reader->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
	reader->origin = INT64_MAX;
	RT_EACH_PROCESS(engine, reader->job)
		list[reader->processes.count++] =
			(struct rt_traced_process){ .engine = engine, .model = &engine->process };
	RT_SORT(reader->processes, by_place);
	RT_EACH_ITEM(process, reader->processes) {
		process->index = process - list;
		process->is_from_store = rt_store_is_needed_for(reader->store, process->model->id);
		g_hash_table_insert(reader->by_id, &process->model->id, process);
		reader->origin = MIN(reader->origin,
				     process->model->first_time + process->model->wall_offset);
	}
}

static bool select_processes(struct rt_reader *reader)
{
	g_autoptr(GString) known = g_string_new("");
	bool any = !reader->processes.count;

	RT_EACH_ITEM(process, reader->processes) {
		process->selected = rt_selects(&reader->selection, process->model);
		any |= process->selected;
		if (process->index < PROCESSES_NAMED)
			g_string_append_printf(known, "%s%s", process->index ? ", " : "",
					       rt_who(process->model).text);
	}
	if (reader->processes.count > PROCESSES_NAMED)
		g_string_append_printf(known, " and %zu more",
				       reader->processes.count - PROCESSES_NAMED);
	if (!any)
		rt_message("no process matches --host, --pid and --rank. The traces have %s",
			   rt_safe(known->str).text);
	return any;
}

/* Babeltrace opens every stream of a trace at once, and there is one per CPU and channel. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

bool rt_reader_open(struct rt_reader *reader, char *const *folders, int count)
{
	struct rt_job *job = reader->job = g_new(struct rt_job, 1);

	*job = (struct rt_job){ .only_job = reader->selection.job_id, .whole = reader->whole };
	raise_descriptor_limit();
	for (int i = 0; i < count; i++) {
		g_autofree char *parent = g_build_filename(folders[i], "..", NULL);

		rt_look_for_binaries_in(folders[i]);
		rt_look_for_binaries_in(parent);
	}
	rt_look_for_binaries_in(".");
	reader->traces = rt_find_traces(folders, count, &job->gaps);
	if (!reader->traces || !rt_load_job(reader, count == 1 ? folders[0] : "these folders"))
		return false;
	rt_judge(job);
	list_processes(reader);
	return select_processes(reader);
}

void rt_reader_close(struct rt_reader *reader)
{
	RT_EACH_ITEM(process, reader->processes) {
		rt_labels_release(&process->labels);
		g_clear_pointer(&process->sites, g_hash_table_unref);
		g_clear_list(&process->open_calls, g_free);
	}
	g_free(reader->processes.item);
	g_clear_pointer(&reader->by_id, g_hash_table_unref);
	g_clear_pointer(&reader->traces, g_ptr_array_unref);
	g_clear_pointer(&reader->selection.hosts, g_ptr_array_unref);
	g_clear_pointer(&reader->selection.pids, g_array_unref);
	g_clear_pointer(&reader->selection.ranks, g_array_unref);
	rt_job_release(reader->job);
	g_free(reader->job);
	if (reader->store)
		rt_store_release(reader->store);
	g_free(reader->store);
}

void rt_print_gaps(const struct rt_reader *reader)
{
	fflush(stdout);
	for (size_t i = 0; i < reader->job->gaps.count; i++) {
		g_autofree char *gap = rt_safe_copy(reader->job->gaps.item[i]);

		rt_message("gap: %s", gap);
	}
}

struct rt_traced_process *rt_traced_process_of(const struct rt_reader *reader,
					       const struct rt_engine *engine)
{
	return g_hash_table_lookup(reader->by_id, &engine->process.id);
}

int64_t rt_job_time(const struct rt_reader *reader, const struct rt_engine *engine, int64_t time)
{
	return time + engine->process.wall_offset - reader->origin;
}

struct rt_text rt_process_name(const struct rt_traced_process *process)
{
	const struct rt_process *model = process->model;

	return rt_process_text(model->start.host.text, model->pid, model->start.rank);
}

static guint hash_site(const void *site)
{
	return (guint)((const struct rt_site *)site)->caller;
}

static gboolean same_site(const void *first, const void *second)
{
	const struct rt_site *a = first, *b = second;

	return a->caller == b->caller && a->stack == b->stack &&
	       a->parent_count == b->parent_count &&
	       !memcmp(a->parents, b->parents, a->parent_count * sizeof(a->parents[0]));
}

const char *rt_cached_site(struct rt_traced_process *process, const struct rt_site *site)
{
	char *text;

	if (!process->sites)
		process->sites = g_hash_table_new_full(hash_site, same_site, g_free, g_free);
	text = g_hash_table_lookup(process->sites, site);
	if (!text) {
		text = rt_safe_copy(rt_site_text(process->engine, site).text);
		g_hash_table_insert(process->sites, g_memdup2(site, sizeof(*site)), text);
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

GPtrArray *rt_all_failures(const struct rt_reader *reader)
{
	GPtrArray *failures = g_ptr_array_new();

	RT_EACH_ITEM(process, reader->processes)
		RT_EACH_FAILURE(failure, process->engine)
			g_ptr_array_add(failures, failure);
	g_ptr_array_sort(failures, by_time);
	return failures;
}

bool rt_is_routine(const struct rt_failure *failure)
{
	return failure->finding.severity == RT_INFO ||
	       rt_root_of(failure)->finding.severity == RT_INFO;
}
