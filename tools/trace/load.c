/* Builds a job from its traces. */
#include <stdlib.h>
#include <string.h>

#include "tools/command.h"
#include "tools/trace/load.h"
#include "tools/trace/reduce.h"
#include "tools/trace/trace.h"

static void replay_all(const struct rt_store *store, struct rt_progress *progress,
		       struct rt_job *job)
{
	struct rt_reduction *reduction = !job->whole && store->qp_count > RT_QPS_KEPT_WHOLE
						 ? rt_plan_reduction(store, progress, &job->gaps)
						 : NULL;

	job->whole = !reduction;
	for (guint i = 0; i < store->processes->len; i++) {
		struct rt_engine *engine = g_new0(struct rt_engine, 1);

		engine->source_line = rt_source_line;
		rt_store_replay(store, i, engine);
		if (reduction)
			rt_reduce(reduction, i, &engine->process);
		if (!RT_APPEND(job->engines, engine))
			g_error("out of memory");
		rt_progress_show(progress, "replaying processes",
				 (double)i / store->processes->len);
	}
	rt_reduction_free(reduction);
}

/* Only the child of `record` itself has a known signal. After exec, it is the last with its pid. */
static void apply_exit(const GPtrArray *launched, const struct rt_event *event)
{
	const struct rt_ev_command_exit *ended = &event->command_exit;
	struct rt_process *child = NULL;

	for (guint i = 0; i < launched->len; i++) {
		struct rt_process *process = launched->pdata[i];

		process->recorded_to_end = !process->left_running;
		process->command_failed = ended->signal || ended->status;
		if (process->pid == ended->child &&
		    (!child || process->first_time > child->first_time))
			child = process;
	}
	if (child) {
		child->signal = ended->signal;
		child->reaped_at = event->time;
		child->oom_killed = ended->oom_killed;
		child->exited = !ended->signal;
		child->exit_status = ended->status;
	}
}

static void mark_survivors(GHashTable *by_launch, const struct rt_ev_left_running *left)
{
	const GPtrArray *launched = g_hash_table_lookup(by_launch, &left->launch);
	g_autofree char *pids = g_strdup_printf(" %s ", left->pids ?: "");

	for (guint i = 0; launched && i < launched->len; i++) {
		struct rt_process *process = launched->pdata[i];

		process->left_running = strstr(pids, rt_format(" %u ", process->pid).text);
	}
}

static void apply_exits(struct rt_job *job, const struct rt_store *store)
{
	const GArray *exits = store->exits;
	g_autoptr(GHashTable) by_launch = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
								(GDestroyNotify)g_ptr_array_unref);
	size_t silent = 0;

	RT_EACH_PROCESS(engine, job) {
		uint64_t *launch = &engine->process.start.launch;

		if (!g_hash_table_contains(by_launch, launch))
			g_hash_table_insert(by_launch, launch, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(by_launch, launch), &engine->process);
	}
	for (guint i = 0; i < store->survivors->len; i++)
		mark_survivors(by_launch,
			       &g_array_index(store->survivors, struct rt_event, i).left_running);
	for (guint i = 0; i < exits->len; i++) {
		const struct rt_event *event = &g_array_index(exits, struct rt_event, i);
		const struct rt_ev_command_exit *ended = &event->command_exit;
		const GPtrArray *launched = g_hash_table_lookup(by_launch, &ended->launch);

		if (launched)
			apply_exit(launched, event);
		else if (!silent++)
			rt_add_line(
				&job->gaps,
				"`%s` on host %s made no RDMA call that could be seen. Either it "
				"made "
				"none, or it is linked statically or setuid, "
				"clears its environment, or loads libibverbs with RTLD_DEEPBIND.",
				ended->command, ended->host.text);
	}
	if (silent > 1)
		rt_add_line(&job->gaps, "the same holds for %s.",
			    rt_counted(silent - 1, "more command").text);
}

static bool keep_only_job(struct rt_job *job)
{
	size_t kept = 0;

	for (size_t i = 0; i < job->engines.count; i++) {
		struct rt_engine *engine = job->engines.item[i];

		if (!g_strcmp0(engine->process.start.job_id.text, job->only_job)) {
			job->engines.item[kept++] = engine;
		} else {
			rt_engine_release(engine);
			free(engine);
		}
	}
	job->engines.count = kept;
	if (!kept)
		rt_message("no process in the traces has the job id %s", job->only_job);
	return kept;
}

static bool explain_if_empty(const struct rt_store *store, const struct rt_job *job,
			     char *const *folders, int count, guint traces)
{
	const char *where = count == 1 ? folders[0] : "these folders";

	if (store->newest_format > RT_TRACE_FORMAT) {
		rt_message("the trace has format %u, and this rdmatrace reads up to %d; use a "
			   "newer one",
			   store->newest_format, RT_TRACE_FORMAT);
		return false;
	}
	if (job->engines.count || store->exits->len)
		return true;
	for (size_t i = 0; i < job->gaps.count; i++)
		rt_message("%s", job->gaps.item[i]);
	if (traces)
		rt_message("no rdmatrace events in %s. With plain lttng, enable 'rdmatrace*' and "
			   "run the program with LD_PRELOAD=librdmatrace.so",
			   where);
	else
		rt_message("no trace found in %s. Record one with `rdmatrace record -o DIR -- "
			   "PROGRAM`",
			   where);
	return false;
}

bool rt_load_job(char *const *folders, int count, struct rt_job *job)
{
	g_autoptr(GPtrArray) traces = rt_find_traces(folders, count, &job->gaps);
	struct rt_progress progress = rt_progress_begin();
	struct rt_store store;
	bool usable;

	if (!traces)
		return false;
	for (int i = 0; i < count; i++) {
		g_autofree char *parent = g_build_filename(folders[i], "..", NULL);

		rt_look_for_binaries_in(folders[i]);
		rt_look_for_binaries_in(parent);
	}
	rt_look_for_binaries_in(".");
	rt_store_read(&store, traces, &progress, &job->gaps);
	replay_all(&store, &progress, job);
	rt_progress_end(&progress);
	apply_exits(job, &store);
	usable = explain_if_empty(&store, job, folders, count, traces->len) &&
		 (!job->only_job || keep_only_job(job));
	rt_store_release(&store);
	return usable;
}
