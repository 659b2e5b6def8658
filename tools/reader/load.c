/* Builds a job from its traces. */
#include <stdlib.h>
#include <string.h>

#include "tools/reader/reader.h"
#include "tools/reader/reduce.h"

#define NOTE(notes, i) (&g_array_index(notes, struct rt_event, i))

static void replay_all(const struct rt_reader *reader, struct rt_progress *progress)
{
	const struct rt_store *store = reader->store;
	struct rt_job *job = reader->job;
	struct rt_reduction *reduction = !job->whole && store->qp_count > RT_QPS_KEPT_WHOLE
						 ? rt_plan_reduction(store, progress, &job->gaps)
						 : NULL;

	job->whole = !reduction;
	for (guint i = 0; i < store->processes->len; i++) {
		struct rt_engine *engine = g_new0(struct rt_engine, 1);

		engine->frames_at = rt_frames_at;
		rt_store_replay(store, i, engine);
		if (reader->on_whole_process)
			reader->on_whole_process(reader->data, engine);
		if (reduction)
			rt_reduce(reduction, i, &engine->process);
		RT_KEEP(job->engines, engine);
		rt_progress_show(progress, "replaying processes",
				 (double)i / store->processes->len);
	}
	rt_reduction_free(reduction);
}

/*
 * `record` knows how its direct child ended, but not its other descendants. If the child called
 * exec, several traced processes have its pid, and the last one is meant.
 */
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
	const GArray *notes = store->notes;
	g_autoptr(GHashTable) by_launch = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
								(GDestroyNotify)g_ptr_array_unref);
	size_t silent = 0;

	RT_EACH_PROCESS(engine, job) {
		uint64_t *launch = &engine->process.start.launch;

		if (!g_hash_table_contains(by_launch, launch))
			g_hash_table_insert(by_launch, launch, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(by_launch, launch), &engine->process);
	}
	for (guint i = 0; i < notes->len; i++)
		if (NOTE(notes, i)->type == RT_EV_left_running)
			mark_survivors(by_launch, &NOTE(notes, i)->left_running);
	for (guint i = 0; i < notes->len; i++) {
		const struct rt_event *event = NOTE(notes, i);
		const struct rt_ev_command_exit *ended = &event->command_exit;
		const GPtrArray *launched = g_hash_table_lookup(by_launch, &ended->launch);

		if (event->type != RT_EV_command_exit)
			continue;
		if (launched)
			apply_exit(launched, event);
		else if (!silent++)
			rt_add_line(&job->gaps,
				    "`%s` on host %s made no RDMA call that could be seen. Either "
				    "it made none, or it is linked statically or setuid, clears "
				    "its environment, or loads libibverbs with RTLD_DEEPBIND.",
				    ended->command, ended->host.text);
	}
	if (silent > 1)
		rt_add_line(&job->gaps, "the same holds for %s.",
			    rt_counted(silent - 1, "more command").text);
}

/* A process can be attached to many times, and the last one tells how it stands. */
static void apply_detached(struct rt_process *process, const struct rt_event *event)
{
	if (!process || event->time < process->last_time)
		return;
	if (event->detached.still_running) {
		process->detached = process->still_recording = true;
	} else if (!process->reaped_at) {
		process->recorded_to_end = true;
		process->reaped_at = event->time;
	}
}

static void apply_attaches(struct rt_job *job, const GArray *notes)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);

	RT_EACH_PROCESS(engine, job)
		g_hash_table_insert(by_id, &engine->process.id, &engine->process);
	for (guint i = 0; i < notes->len; i++) {
		const struct rt_event *event = NOTE(notes, i);

		if (event->type == RT_EV_detached)
			apply_detached(g_hash_table_lookup(by_id, &event->detached.traced), event);
		else if (event->type == RT_EV_not_attached)
			rt_add_line(&job->gaps, "on host %s, %s.", event->not_attached.host.text,
				    event->not_attached.why);
	}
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
			     const char *where, guint traces)
{
	if (store->newest_format > RT_TRACE_FORMAT) {
		rt_message("the trace has format %u, and this rdmatrace reads up to %d; use a "
			   "newer one",
			   store->newest_format, RT_TRACE_FORMAT);
		return false;
	}
	if (job->engines.count || store->notes->len)
		return true;
	for (size_t i = 0; i < job->gaps.count; i++)
		rt_message("%s", job->gaps.item[i]);
	if (RT_FIND(job->gaps, gap, strstr(*gap, strerror(EACCES))))
		rt_message(
			"this user has no permission to read the trace in %s. Its owner can share "
			"it with `chmod -R go+rX`",
			where);
	else if (traces)
		rt_message("no rdmatrace events in %s. With plain lttng, enable 'rdmatrace*' and "
			   "run the program with LD_PRELOAD=librdmatrace.so",
			   where);
	else
		rt_message("no trace found in %s. Record one with `rdmatrace record -o DIR -- "
			   "PROGRAM`",
			   where);
	return false;
}

bool rt_load_job(struct rt_reader *reader, const char *where)
{
	struct rt_progress progress = rt_progress_begin();
	struct rt_store *store = reader->store = g_new(struct rt_store, 1);
	struct rt_job *job = reader->job;

	rt_store_read(store, reader->traces, &progress, &job->gaps);
	replay_all(reader, &progress);
	rt_progress_end(&progress);
	rt_results_trim(store->results);
	apply_exits(job, store);
	apply_attaches(job, store->notes);
	return explain_if_empty(store, job, where, reader->traces->len) &&
	       (!job->only_job || keep_only_job(job));
}
