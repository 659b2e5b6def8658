/* Reads the traces again, and hands on their events one by one or merged in corrected time. */
#include <string.h>
#include <sys/resource.h>

#include "tools/trace/progress.h"
#include "tools/trace/trace.h"
#include "tools/view/spool.h"
#include "tools/view/view.h"

#define OPEN_TRACES 8 /* each costs some 20 MB, so any more go through the spool */
#define EVENTS_BETWEEN_LOOKS 1024

/* One trace, and the event that it has come to. */
struct source {
	guint index;
	struct rt_reader reader;
	struct rt_cursor *cursor; /* NULL if its events are in the spool */
	struct rt_spool_run run;
	struct rt_event *unspooled;

	const struct rt_event *event;
	struct rt_actor *actor;
	int64_t time;
};

struct player {
	struct rt_view *view;
	const struct rt_replay *replay;
	GPtrArray *traces; /* those that have a selected process */
	struct rt_spool spool;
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
	int got;

	if (source->cursor && player->shows_progress &&
	    ++player->events_read % EVENTS_BETWEEN_LOOKS == 0)
		rt_progress_show(&player->progress, "reading events",
				 (source->index + rt_cursor_progress(source->cursor)) /
					 player->traces->len);
	if (source->cursor)
		return rt_cursor_next(source->cursor);
	if (!source->unspooled)
		return NULL;
	got = rt_spool_read(&player->spool, &source->run, source->unspooled);
	if (got < 0)
		spool_failed(player);
	return got > 0 ? source->unspooled : NULL;
}

/* Goes on to the next event of a selected process. */
static bool advance(struct player *player, struct source *source)
{
	while ((source->event = read_next(player, source))) {
		source->actor =
			g_hash_table_lookup(player->view->by_process, &source->event->process);
		if (source->actor && source->actor->selected) {
			source->time = rt_view_time(player->view, source->actor->engine,
						    source->event->time);
			return true;
		}
	}
	return false;
}

/* Traffic has no sequence number, so of two sessions that recorded it only one is followed. */
static bool is_duplicate(const struct source *source)
{
	struct rt_actor *actor = source->actor;
	uint64_t seq = source->event->seq;

	if (!seq) {
		if (!actor->traffic_source || !actor->recorded_twice)
			actor->traffic_source = source->index + 1;
		return actor->traffic_source != source->index + 1;
	}
	if (seq <= actor->last_seq) {
		actor->recorded_twice = true;
		return true;
	}
	actor->last_seq = seq;
	return false;
}

static void track_entries(struct rt_actor *actor, const struct rt_event *event)
{
	GList *open = actor->open_calls;

	if (rt_event_is_entry(event->type)) {
		actor->open_calls = g_list_append(open, g_memdup2(event, sizeof(*event)));
		return;
	}
	for (GList *link = open, *next; link; link = next) {
		const struct rt_event *entry = link->data;

		next = link->next;
		if (entry->tid == event->tid && entry->seq > event->begin_seq &&
		    rt_event_is_return(event->type)) {
			g_free(link->data);
			open = g_list_delete_link(open, link);
		}
	}
	actor->open_calls = open;
}

static void deliver(struct player *player, const struct source *source)
{
	const struct rt_replay *replay = player->replay;

	/* A trace that is still being written has grown since it was judged. */
	if (is_duplicate(source) || source->event->seq > source->actor->engine->process.last_seq)
		return;
	rt_things_follow(&source->actor->things, source->event);
	track_entries(source->actor, source->event);
	if (!replay->on_event(replay->data, source->actor, source->event, source->time))
		player->stopped = true;
}

/* The loader has already listed what cannot be read. */
static void open_source(struct player *player, struct source *source, guint index)
{
	g_autofree char *error = NULL;

	source->index = index;
	source->reader.with_traffic = player->replay->with_traffic;
	source->cursor = rt_cursor_open(player->traces->pdata[index], &source->reader, &error);
}

static void close_source(struct player *player, struct source *source)
{
	g_clear_pointer(&source->cursor, rt_cursor_close);
	for (size_t i = 0; i < source->reader.gaps.count; i++)
		rt_view_add_gap(player->view, source->reader.gaps.item[i]);
	rt_free_lines(&source->reader.gaps);
	g_clear_pointer(&source->run.buffer, g_byte_array_unref);
	g_clear_pointer(&source->unspooled, g_free);
}

static void play_one_by_one(struct player *player)
{
	for (guint i = 0; i < player->traces->len && !player->stopped; i++) {
		struct source source = { 0 };

		open_source(player, &source, i);
		while (!player->stopped && advance(player, &source))
			deliver(player, &source);
		close_source(player, &source);
	}
	rt_progress_end(&player->progress);
}

/* Moves the rest of the trace to the spool, and closes its files. */
static void park(struct player *player, struct source *source)
{
	bool written = player->spool.file || rt_spool_open(&player->spool);

	source->run.next = player->spool.size;
	do
		written = written && rt_spool_add(&player->spool, source->event);
	while (written && advance(player, source));
	if (!written)
		spool_failed(player);
	source->run.end = player->spool.size;
	close_source(player, source);
	source->unspooled = g_new(struct rt_event, 1);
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

static int by_time(const void *first, const void *second, void *unused)
{
	const struct source *a = first, *b = second;

	(void)unused;
	return RT_COMPARE(a->time, b->time) ?: RT_COMPARE(a->index, b->index);
}

static void merge(struct player *player, GSequence *waiting)
{
	while (!player->stopped && !g_sequence_is_empty(waiting)) {
		GSequenceIter *first = g_sequence_get_begin_iter(waiting);
		struct source *source = g_sequence_get(first);

		deliver(player, source);
		if (advance(player, source))
			g_sequence_sort_changed(first, by_time, NULL);
		else
			g_sequence_remove(first);
	}
}

static void play_merged(struct player *player)
{
	guint count = player->traces->len, open = 0;
	g_autofree struct source *sources = g_new0(struct source, count);
	g_autoptr(GSequence) waiting = g_sequence_new(NULL);

	for (guint i = 0; i < count && !player->stopped; i++) {
		struct source *source = &sources[i];

		open_source(player, source, i);
		if (!advance(player, source)) {
			close_source(player, source);
			continue;
		}
		if (i + 1 < count && (open == OPEN_TRACES || short_of_descriptors())) {
			park(player, source);
			if (player->stopped || !advance(player, source))
				continue;
		} else {
			open++;
		}
		g_sequence_insert_sorted(waiting, source, by_time, NULL);
	}
	rt_progress_end(&player->progress);
	player->shows_progress = false;
	merge(player, waiting);
	for (guint i = 0; i < count; i++)
		close_source(player, &sources[i]);
	rt_spool_close(&player->spool);
}

static GPtrArray *traces_needed(const struct rt_view *view)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
	GPtrArray *traces = g_ptr_array_new();

	RT_EACH_ACTOR(actor, view)
		if (actor->selected)
			g_hash_table_add(wanted, (char *)actor->engine->process.trace);
	for (guint i = 0; i < view->traces->len; i++)
		if (g_hash_table_contains(wanted, NULL) ||
		    g_hash_table_contains(wanted, g_intern_string(view->traces->pdata[i])))
			g_ptr_array_add(traces, view->traces->pdata[i]);
	return traces;
}

bool rt_view_replay(struct rt_view *view, const struct rt_replay *replay)
{
	g_autoptr(GPtrArray) traces = traces_needed(view);
	struct player player = { .view = view,
				 .replay = replay,
				 .traces = traces,
				 .progress = rt_progress_begin(),
				 .shows_progress = !replay->writes_to_terminal };

	RT_EACH_ACTOR(actor, view) {
		actor->last_seq = actor->traffic_source = 0;
		actor->recorded_twice = false;
		g_clear_list(&actor->open_calls, g_free);
		if (actor->selected)
			rt_things_start(&actor->things, &actor->engine->process);
	}
	(replay->merged ? play_merged : play_one_by_one)(&player);
	return !player.failed;
}
