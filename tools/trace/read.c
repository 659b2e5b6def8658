/* Merges a trace's streams by time. After garbage in a packet, its stream resumes at the next. */
#include <string.h>

#include "diagnosis/words.h"
#include "tools/trace/decode.h"
#include "tools/trace/source.h"
#include "tools/trace/trace.h"
#include "tools/trace/view.h"

#define MAX_RESUMPTIONS 32 /* each parses the metadata again */

/* An open view: the first shows every stream, and each resumption the rest of one. */
struct opening {
	struct rt_view *view;
	struct rt_source *source;
	GHashTable *decoders;
};

/* A stream, and its next event. */
struct lane {
	struct opening opening;
	guint port;
	struct rt_stream *stream; /* NULL unless the packets are LTTng's */
	uint64_t packets, spoilt_packets;
	bool spoilt; /* the current packet */
	const bt_event *recorded;
	uint64_t item, items;
	struct rt_event event;
};

struct rt_cursor {
	struct rt_reader *reader;
	struct rt_survey survey;
	GArray *openings;
	struct lane *lanes, *current;
	guint lane_count;
	GSequence *waiting; /* the other lanes, by time */
	int64_t next_time;  /* of the first of those */
	int64_t wall_offset;
	uint64_t unknown_events;
	uint32_t newer_format;
};

static bool open_view(struct rt_cursor *cursor, struct rt_view *view, struct opening *opening,
		      char **error)
{
	const char *folder = view ? rt_view_folder(view) : cursor->survey.folder;

	*opening = (struct opening){ view, rt_source_open(folder, error), rt_decoder_cache_new() };
	g_array_append_val(cursor->openings, *opening);
	return opening->source;
}

static void identify(struct rt_cursor *cursor, struct lane *lane, const bt_stream *stream)
{
	const bt_stream_class *class = bt_stream_borrow_class_const(stream);
	const bt_clock_class *clock = bt_stream_class_borrow_default_clock_class_const(class);

	if (clock && bt_clock_class_cycles_to_ns_from_origin(clock, 0, &cursor->wall_offset))
		bt_current_thread_clear_error();
	for (guint i = 0; i < cursor->survey.streams->len; i++) {
		const struct rt_stream_file *file = RT_STREAM(&cursor->survey, i)->files->pdata[0];

		if (RT_PACKET(file, 0)->channel == bt_stream_class_get_id(class) &&
		    RT_PACKET(file, 0)->instance == bt_stream_get_id(stream))
			lane->stream = RT_STREAM(&cursor->survey, i);
	}
}

static void spoil(struct lane *lane)
{
	lane->spoilt_packets += !lane->spoilt;
	lane->spoilt = true;
}

static uint64_t packet_count(const struct rt_stream *stream)
{
	uint64_t count = 0;

	for (guint i = 0; i < stream->files->len; i++)
		count += ((const struct rt_stream_file *)stream->files->pdata[i])->packets->len;
	return count;
}

static bool resume(struct rt_cursor *cursor, struct lane *lane)
{
	g_autofree char *error = NULL;
	struct rt_view *view;

	spoil(lane);
	if (!lane->stream || lane->packets >= packet_count(lane->stream))
		return false;
	view = cursor->openings->len > MAX_RESUMPTIONS ? NULL : rt_view_new(&cursor->survey);
	if (view && !rt_view_add(view, lane->stream, lane->packets))
		g_clear_pointer(&view, rt_view_remove);
	lane->port = 0;
	if (view && open_view(cursor, view, &lane->opening, &error) &&
	    rt_source_stream_count(lane->opening.source) == 1)
		return true;
	lane->spoilt_packets += packet_count(lane->stream) - lane->packets;
	return false;
}

/* Garbage can decode without an error, but hardly to a process of this run. */
static bool is_plausible(const struct rt_cursor *cursor, const struct rt_event *event)
{
	uint64_t run = cursor->survey.logbook.run;

	return event->process && (!run || event->run == run);
}

static bool decode(struct rt_cursor *cursor, struct lane *lane, const bt_message *message)
{
	struct rt_event *event = &lane->event;

	lane->recorded = bt_message_event_borrow_event_const(message);
	lane->item = 0;
	lane->items = rt_decode(lane->opening.decoders, lane->recorded, 0, event);
	if (!lane->items ||
	    !bt_message_event_borrow_stream_class_default_clock_class_const(message))
		return false;
	if (event->type == RT_EV_NONE) {
		cursor->unknown_events++;
	} else if (!is_plausible(cursor, event)) {
		spoil(lane);
		return false;
	}
	event->time =
		(int64_t)(bt_clock_snapshot_get_value(
				  bt_message_event_borrow_default_clock_snapshot_const(message)) &
			  INT64_MAX >> 1);
	/* Traffic has no sequence number. */
	return event->seq || (event->type != RT_EV_NONE && cursor->reader->with_traffic);
}

/* Returns false at the stream's end. */
static bool advance(struct rt_cursor *cursor, struct lane *lane)
{
	int64_t time = lane->event.time;
	const bt_message *message;
	bool failed;

	if (++lane->item < lane->items) {
		rt_decode(lane->opening.decoders, lane->recorded, lane->item, &lane->event);
		lane->event.time = time;
		return true;
	}
	do {
		while ((message = rt_source_next(lane->opening.source, lane->port, &failed))) {
			bt_message_type type = bt_message_get_type(message);

			if (type == BT_MESSAGE_TYPE_EVENT) {
				if (!lane->spoilt && decode(cursor, lane, message))
					return true;
			} else if (type == BT_MESSAGE_TYPE_PACKET_BEGINNING) {
				lane->packets++;
				lane->spoilt = false;
			} else if (type == BT_MESSAGE_TYPE_STREAM_BEGINNING) {
				identify(cursor, lane,
					 bt_message_stream_beginning_borrow_stream_const(message));
			}
		}
	} while (failed && resume(cursor, lane));
	return false;
}

static int by_time(const void *first, const void *second, void *unused)
{
	const struct rt_event *a = &((const struct lane *)first)->event;
	const struct rt_event *b = &((const struct lane *)second)->event;

	(void)unused;
	return (a->time > b->time) - (a->time < b->time) ?: (a->seq > b->seq) - (a->seq < b->seq);
}

/* Returns how many streams it shows. */
static guint fill_view(const struct rt_survey *survey, struct rt_view *view, rt_lines *gaps)
{
	guint shown = 0;

	for (guint i = 0; !survey->metadata.lttng && i < survey->files->len; i++)
		shown += !view ||
			 rt_view_link(view,
				      ((struct rt_stream_file *)survey->files->pdata[i])->name);
	for (guint i = 0; i < survey->streams->len; i++) {
		const struct rt_stream *stream = RT_STREAM(survey, i);

		if (!stream->wanted)
			continue;
		shown++;
		if (view && !rt_view_add(view, stream, 0))
			rt_add_line(gaps, "skipped part of %s, for want of a temporary file: %s.",
				    survey->folder, strerror(errno));
	}
	return shown;
}

static char *open_lanes(struct rt_cursor *cursor)
{
	/* With no temporary folder at all, a sound trace can still be read in place. */
	struct rt_view *view = rt_view_new(&cursor->survey);
	struct opening opening;
	char *error = NULL;

	if (!fill_view(&cursor->survey, view, &cursor->reader->gaps)) {
		rt_view_remove(view);
		return NULL;
	}
	if (!open_view(cursor, view, &opening, &error))
		return error;
	cursor->lane_count = rt_source_stream_count(opening.source);
	cursor->lanes = g_new0(struct lane, cursor->lane_count);
	for (guint i = 0; i < cursor->lane_count; i++) {
		cursor->lanes[i] = (struct lane){ .opening = opening, .port = i };
		if (advance(cursor, &cursor->lanes[i]))
			g_sequence_insert_sorted(cursor->waiting, &cursor->lanes[i], by_time, NULL);
	}
	return NULL;
}

struct rt_cursor *rt_cursor_open(const char *path, struct rt_reader *reader, char **error)
{
	struct rt_cursor *cursor = g_new0(struct rt_cursor, 1);

	cursor->reader = reader;
	cursor->openings = g_array_new(FALSE, FALSE, sizeof(struct opening));
	cursor->waiting = g_sequence_new(NULL);
	*error = rt_survey(path, reader->with_traffic, &cursor->survey, &reader->gaps)
			 ?: open_lanes(cursor);
	reader->still_recording = cursor->survey.still_recording;
	if (*error)
		g_clear_pointer(&cursor, rt_cursor_close);
	return cursor;
}

static struct lane *take_earliest(struct rt_cursor *cursor)
{
	GSequenceIter *first = g_sequence_get_begin_iter(cursor->waiting);
	struct lane *lane;

	if (g_sequence_iter_is_end(first))
		return NULL;
	lane = g_sequence_get(first);
	g_sequence_remove(first);
	first = g_sequence_get_begin_iter(cursor->waiting);
	cursor->next_time = g_sequence_iter_is_end(first)
				    ? INT64_MAX
				    : ((struct lane *)g_sequence_get(first))->event.time;
	return lane;
}

const struct rt_event *rt_cursor_next(struct rt_cursor *cursor)
{
	struct lane *lane = cursor->current;

	if (cursor->newer_format)
		return NULL;
	if (lane && !advance(cursor, lane))
		lane = NULL;
	if (lane && lane->event.time >= cursor->next_time) {
		g_sequence_insert_sorted(cursor->waiting, lane, by_time, NULL);
		lane = NULL;
	}
	cursor->current = lane = lane ?: take_earliest(cursor);
	if (!lane)
		return NULL;
	if (lane->event.type == RT_EV_process_start &&
	    lane->event.process_start.format > RT_TRACE_FORMAT)
		cursor->newer_format = lane->event.process_start.format;
	return &lane->event;
}

int64_t rt_cursor_wall_offset(const struct rt_cursor *cursor)
{
	return cursor->wall_offset;
}

const char *rt_cursor_host(const struct rt_cursor *cursor)
{
	return cursor->survey.metadata.host.text;
}

double rt_cursor_progress(const struct rt_cursor *cursor)
{
	uint64_t read = 0, all = 1;

	for (guint i = 0; i < cursor->lane_count; i++) {
		read += cursor->lanes[i].stream ? cursor->lanes[i].packets : 0;
		all += cursor->lanes[i].stream ? packet_count(cursor->lanes[i].stream) : 0;
	}
	return (double)read / (double)all;
}

static void tell_skipped(const struct rt_cursor *cursor)
{
	const char *folder = cursor->survey.folder;
	rt_lines *gaps = &cursor->reader->gaps;
	uint64_t spoilt = 0;

	/* Where a file is cut, so is its last packet, and the gaps have said it. */
	for (const struct lane *lane = cursor->lanes; lane < cursor->lanes + cursor->lane_count;
	     lane++)
		spoilt += lane->spoilt_packets -
			  (lane->spoilt && lane->stream && lane->stream->damaged);
	if (spoilt)
		rt_add_line(gaps, "skipped the rest of %s in %s.",
			    rt_counted(spoilt, "damaged packet").text, folder);
	if (cursor->unknown_events)
		rt_add_line(gaps, "skipped %s in %s that only a newer rdmatrace knows.",
			    rt_counted(cursor->unknown_events, "event").text, folder);
	if (cursor->newer_format)
		rt_add_line(gaps,
			    "the trace in %s has format %u, and this rdmatrace reads up to %d; use "
			    "a newer one.",
			    folder, cursor->newer_format, RT_TRACE_FORMAT);
}

void rt_cursor_close(struct rt_cursor *cursor)
{
	tell_skipped(cursor);
	for (guint i = 0; i < cursor->openings->len; i++) {
		const struct opening *opening = &g_array_index(cursor->openings, struct opening, i);

		g_hash_table_unref(opening->decoders);
		rt_source_close(opening->source);
		rt_view_remove(opening->view);
	}
	g_array_unref(cursor->openings);
	g_sequence_free(cursor->waiting);
	rt_survey_release(&cursor->survey);
	g_free(cursor->lanes);
	g_free(cursor);
}

bool rt_read_trace(const char *path, struct rt_reader *reader, char **error)
{
	struct rt_cursor *cursor = rt_cursor_open(path, reader, error);
	const struct rt_event *event;

	if (!cursor)
		return false;
	while ((event = rt_cursor_next(cursor)))
		reader->on_event(reader->data, event, cursor->wall_offset, rt_cursor_host(cursor));
	rt_cursor_close(cursor);
	return true;
}
