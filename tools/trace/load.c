/* Builds a job from its traces. */
#include <stdlib.h>
#include <string.h>

#include "tools/command.h"
#include "tools/trace/load.h"
#include "tools/trace/trace.h"

struct loader {
	struct rt_job *job;
	GHashTable *engines; /* by process id */
	GArray *exits;	     /* of command_exit events, which own their command */
	uint32_t newest_format;
};

static struct rt_engine *engine_for(struct loader *loader, const struct rt_event *event,
				    int64_t wall_offset, const char *host)
{
	struct rt_engine *engine = g_hash_table_lookup(loader->engines, &event->process);

	if (engine)
		return engine;
	engine = g_new0(struct rt_engine, 1);
	engine->source_line = rt_source_line;
	engine->process.id = event->process;
	engine->process.wall_offset = wall_offset;
	engine->process.start.host = rt_name_of(host); /* in case its start was not recorded */
	g_hash_table_insert(loader->engines, &engine->process.id, engine);
	if (!RT_APPEND(loader->job->engines, engine))
		g_error("out of memory");
	return engine;
}

static void on_event(void *data, const struct rt_event *event, int64_t wall_offset,
		     const char *host)
{
	struct loader *loader = data;
	struct rt_engine *engine;

	if (event->type == RT_EV_command_exit) {
		struct rt_event ended = *event;

		ended.command_exit.command = g_strdup(event->command_exit.command ?: "");
		g_array_append_val(loader->exits, ended);
		return;
	}
	if (event->type == RT_EV_process_start)
		loader->newest_format = MAX(loader->newest_format, event->process_start.format);
	engine = engine_for(loader, event, wall_offset, host);
	/* Two sessions can record the same process. */
	if (event->seq > engine->process.last_seq)
		rt_engine_feed(engine, event);
}

/* Only the child of `record` itself has a known signal. After exec, it is the last with its pid. */
static void apply_exit(struct rt_job *job, const struct rt_event *event, size_t *silent)
{
	const struct rt_ev_command_exit *ended = &event->command_exit;
	struct rt_process *child = NULL;
	bool any = false;

	RT_EACH_PROCESS(engine, job) {
		struct rt_process *process = &engine->process;

		if (process->start.launch != ended->launch)
			continue;
		any = true;
		process->recorded_to_end = true;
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
	if (!any && !(*silent)++)
		rt_add_line(&job->gaps,
			    "`%s` on host %s made no RDMA call that could be seen. Either it made "
			    "none, or it is linked statically or setuid, "
			    "clears its environment, or loads libibverbs with RTLD_DEEPBIND.",
			    ended->command, ended->host.text);
}

static void read_one(struct loader *loader, const char *path)
{
	struct rt_reader reader = { .on_event = on_event, .data = loader };
	rt_lines *gaps = &loader->job->gaps;
	g_autofree char *error = NULL;
	size_t known = loader->job->engines.count;

	if (!rt_read_trace(path, &reader, &error))
		rt_add_line(gaps, "skipped the trace in %s, because %s.", path, error);
	for (size_t i = known; i < loader->job->engines.count; i++)
		loader->job->engines.item[i]->process.still_recording = reader.still_recording;
	rt_take_gaps(gaps, &reader.gaps);
}

static bool keep_only_job(struct rt_job *job)
{
	size_t kept = 0;

	for (size_t i = 0; i < job->engines.count; i++) {
		struct rt_engine *engine = job->engines.item[i];

		if (!strcmp(engine->process.start.job_id.text, job->only_job)) {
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

static bool explain_if_empty(const struct loader *loader, char *const *folders, int count,
			     guint traces)
{
	const char *where = count == 1 ? folders[0] : "these folders";

	if (loader->newest_format > RT_TRACE_FORMAT) {
		rt_message("the trace has format %u, and this rdmatrace reads up to %d; use a "
			   "newer one",
			   loader->newest_format, RT_TRACE_FORMAT);
		return false;
	}
	if (loader->job->engines.count || loader->exits->len)
		return true;
	for (size_t i = 0; i < loader->job->gaps.count; i++)
		rt_message("%s", loader->job->gaps.item[i]);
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
	struct loader loader = { .job = job };
	size_t silent = 0;
	bool usable;

	if (!traces)
		return false;
	loader.engines = g_hash_table_new(g_int64_hash, g_int64_equal);
	loader.exits = g_array_new(FALSE, FALSE, sizeof(struct rt_event));
	for (int i = 0; i < count; i++) {
		g_autofree char *parent = g_build_filename(folders[i], "..", NULL);

		rt_look_for_binaries_in(folders[i]);
		rt_look_for_binaries_in(parent);
	}
	rt_look_for_binaries_in(".");
	for (guint i = 0; i < traces->len; i++)
		read_one(&loader, traces->pdata[i]);

	for (guint i = 0; i < loader.exits->len; i++) {
		const struct rt_event *ended = &g_array_index(loader.exits, struct rt_event, i);

		apply_exit(job, ended, &silent);
		g_free((char *)ended->command_exit.command);
	}
	if (silent > 1)
		rt_add_line(&job->gaps, "the same holds for %s.",
			    rt_counted(silent - 1, "more command").text);
	usable = explain_if_empty(&loader, folders, count, traces->len) &&
		 (!job->only_job || keep_only_job(job));
	g_array_unref(loader.exits);
	g_hash_table_unref(loader.engines);
	return usable;
}
