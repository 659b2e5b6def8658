/* Reads the traces again, and hands on their events: trace by trace, or merged by time. */
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/common/progress.h"
#include "tools/lttng/trace.h"
#include "tools/reader/store.h"
#include "tools/reader/reader.h"

#define OPEN_TRACES 8 /* each costs some 20 MB, so any more go through the spool */
#define EVENTS_PER_PROGRESS_UPDATE 1024

/* One trace, or one process of the store, and the event that it has come to. */
struct source {
	struct rt_merge_key key;
	guint index;
	struct rt_trace *trace; /* NULL if its events are in the spool or the store */
	GVariant *run;
	struct rt_spool_reader spooled;
	struct rt_history history;
	const struct rt_event *event;
	struct rt_traced_process *process;
};

struct player {
	struct rt_reader *reader;
	const struct rt_replay *replay;
	GPtrArray *traces; /* those that have a selected process */
	struct rt_spool *spool;
	struct rt_progress progress;
	uint64_t events_read;
	bool shows_progress, stopped, failed;
};

static void spool_failed(struct player *player)
{
	rt_message("cannot merge this many traces through a file in %s: %s. Set TMPDIR to a folder "
		   "with room, or choose fewer hosts",
		   g_get_tmp_dir(), strerror(errno));
	player->failed = player->stopped = true;
}

static const struct rt_event *read_next(struct player *player, struct source *source)
{
	if (source->trace && player->shows_progress &&
	    ++player->events_read % EVENTS_PER_PROGRESS_UPDATE == 0)
		rt_progress_show(&player->progress, "reading events",
				 (source->index + rt_trace_progress(source->trace)) /
					 player->traces->len);
	if (source->trace)
		return rt_trace_next(source->trace);
	if (source->run)
		return rt_spool_next(player->spool, source->run, &source->spooled);
	return source->history.store ? rt_history_next(&source->history) : NULL;
}

/* Goes on to the next event of a selected process. */
static bool advance(void *data, void *input)
{
	struct player *player = data;
	struct source *source = input;

	while (!player->stopped && (source->event = read_next(player, source))) {
		source->process =
			g_hash_table_lookup(player->reader->by_id, &source->event->process);
		if (source->process && source->process->selected &&
		    (source->history.store || !source->process->is_from_store ||
		     !source->event->seq) &&
		    (source->history.store || !source->event->restated)) {
			source->key.time = rt_job_time(player->reader, source->process->engine,
						       source->event->time);
			return true;
		}
	}
	return false;
}

/* Two sessions can record one process. Traffic has no sequence number, so it is taken from one. */
static bool is_duplicate(const struct source *source)
{
	struct rt_traced_process *process = source->process;
	uint64_t seq = source->event->seq;

	if (!seq) {
		if (!process->traffic_source || !process->recorded_twice)
			process->traffic_source = source->index + 1;
		return process->traffic_source != source->index + 1;
	}
	if (seq <= process->last_seq) {
		process->recorded_twice = true;
		return true;
	}
	process->last_seq = seq;
	return false;
}

static void track_open_calls(struct rt_traced_process *process, const struct rt_event *event)
{
	if (rt_event_is_entry(event->type))
		process->open_calls =
			g_list_append(process->open_calls, g_memdup2(event, sizeof(*event)));
	for (GList *link = process->open_calls, *next; link; link = next) {
		const struct rt_event *entry = link->data;

		next = link->next;
		if (entry->tid == event->tid && entry->seq > event->begin_seq &&
		    rt_event_is_return(event->type)) {
			g_free(link->data);
			process->open_calls = g_list_delete_link(process->open_calls, link);
		}
	}
}

static void deliver(struct player *player, const struct source *source)
{
	struct rt_traced_process *process = source->process;

	/* A trace that is still being written can have events from after the job was judged. */
	if (is_duplicate(source) || source->event->seq > process->model->last_seq ||
	    !process->labels.now)
		return;
	rt_labels_follow(&process->labels, source->event);
	track_open_calls(process, source->event);
	if (!player->replay->on_event(player->replay->data, process, source->event,
				      source->key.time))
		player->stopped = true;
}

static void close_trace(struct player *player, struct source *source)
{
	if (source->trace)
		rt_trace_close(g_steal_pointer(&source->trace), &player->reader->job->gaps);
}

/* Moves the rest of the trace to the spool, so that its files can be closed. */
static bool move_to_spool(struct player *player, struct source *source)
{
	struct rt_spool_writer writer = { 0 };

	player->spool = player->spool ?: rt_spool_new();
	do
		if (!rt_spool_add(player->spool, &writer, source->event))
			spool_failed(player);
	while (advance(player, source));
	source->run = g_variant_ref_sink(rt_spool_finish(&writer));
	close_trace(player, source);
	return advance(player, source);
}

/* A trace has a file per CPU and channel. Most of the limit is left for the next trace. */
static bool short_of_descriptors(void)
{
	g_autoptr(GDir) open_files = g_dir_open("/proc/self/fd", 0, NULL);
	struct rlimit limit;
	rlim_t used = 0;

	while (open_files && g_dir_read_name(open_files))
		used++;
	return !open_files || getrlimit(RLIMIT_NOFILE, &limit) || used > limit.rlim_cur / 4;
}

static void free_stored_source(void *data)
{
	rt_history_release(&((struct source *)data)->history);
	g_free(data);
}

/* Adds the processes that come from the store: those of this trace, or all if it is NULL. */
static GPtrArray *add_stored(struct player *player, struct rt_merge *merge, const char *trace)
{
	GPtrArray *sources = g_ptr_array_new_with_free_func(free_stored_source);

	RT_EACH_ITEM(process, player->reader->processes) {
		struct source *source;

		if (!process->is_from_store || !process->selected ||
		    (trace && (process->model->trace ?: player->traces->pdata[0]) != trace))
			continue;
		source = g_new0(struct source, 1);
		source->history = rt_history_of(player->reader->store, process->model->id);
		g_ptr_array_add(sources, source);
		if (advance(player, source))
			rt_merge_add(merge, source);
	}
	return sources;
}

/* Plays `count` traces, from the one at `first`, merged by time. */
static void play(struct player *player, guint first, guint count)
{
	g_autofree struct source *sources = g_new0(struct source, count);
	struct rt_merge merge = { .advance = advance, .data = player };
	g_autoptr(GPtrArray) stored = add_stored(
		player, &merge, player->replay->merged ? NULL : player->traces->pdata[first]);
	rt_lines listed_by_loader = { 0 };
	struct source *source;

	for (guint i = 0, open = 0; i < count && !player->stopped; i++) {
		source = &sources[i];
		source->key.tiebreak = source->index = first + i;
		source->trace = rt_trace_open(player->traces->pdata[first + i],
					      player->replay->with_traffic, &listed_by_loader);
		if (!advance(player, source)) {
			close_trace(player, source);
		} else if (i + 1 == count || (open < OPEN_TRACES && !short_of_descriptors())) {
			rt_merge_add(&merge, source);
			open++;
		} else if (move_to_spool(player, source)) {
			rt_merge_add(&merge, source);
		}
	}
	if (player->replay->merged) {
		rt_progress_end(&player->progress);
		player->shows_progress = false;
	}
	while (!player->stopped && (source = rt_merge_next(&merge)))
		deliver(player, source);
	for (guint i = 0; i < count; i++) {
		close_trace(player, &sources[i]);
		rt_spool_reader_release(&sources[i].spooled);
		g_clear_pointer(&sources[i].run, g_variant_unref);
	}
	rt_merge_release(&merge);
	rt_free_lines(&listed_by_loader);
}

/* Ends the processes that only this trace has, or all that are left if it is NULL. */
static void end_processes(const struct player *player, const char *trace)
{
	RT_EACH_ITEM(process, player->reader->processes) {
		if (!process->labels.now || (trace && process->model->trace != trace))
			continue;
		if (player->replay->on_end)
			player->replay->on_end(player->replay->data, process);
		rt_labels_finish(&process->labels);
	}
}

/* The result's names are interned. A process that is in several traces has none, and needs all. */
static GPtrArray *traces_needed(const struct rt_reader *reader)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
	GPtrArray *traces = g_ptr_array_new();

	RT_EACH_ITEM(process, reader->processes)
		if (process->selected)
			g_hash_table_add(wanted, (char *)process->model->trace);
	for (guint i = 0; i < reader->traces->len; i++) {
		const char *trace = g_intern_string(reader->traces->pdata[i]);

		if (g_hash_table_contains(wanted, NULL) || g_hash_table_contains(wanted, trace))
			g_ptr_array_add(traces, (char *)trace);
	}
	return traces;
}

bool rt_reader_replay(struct rt_reader *reader, const struct rt_replay *replay)
{
	g_autoptr(GPtrArray) traces = traces_needed(reader);
	struct player player = { .reader = reader,
				 .replay = replay,
				 .traces = traces,
				 .progress = rt_progress_begin(),
				 .shows_progress = !replay->writes_to_terminal };

	RT_EACH_ITEM(process, reader->processes) {
		process->last_seq = process->traffic_source = 0;
		process->recorded_twice = false;
		g_clear_list(&process->open_calls, g_free);
		rt_labels_release(&process->labels);
		if (process->selected)
			rt_labels_start(&process->labels, process->model);
	}
	if (replay->merged)
		play(&player, 0, traces->len);
	for (guint i = 0; !replay->merged && i < traces->len && !player.stopped; i++) {
		play(&player, i, 1);
		end_processes(&player, traces->pdata[i]);
	}
	end_processes(&player, NULL);
	rt_progress_end(&player.progress);
	g_clear_pointer(&player.spool, rt_spool_free);
	return !player.failed;
}
