/* Merges a trace's streams by time. After garbage in a packet, its stream resumes at the next. */
#include <string.h>

#include "tools/common/merge.h"
#include "tools/common/temporary.h"
#include "tools/lttng/graph.h"
#include "tools/lttng/survey.h"
#include "tools/lttng/trace.h"

#define MAX_RESUMPTIONS 32 /* each parses the metadata again */

/* Babeltrace on one staging folder. The first has every stream, and each later one the rest of a
 * damaged stream. */
struct opening {
	char *staging;
	struct rt_graph *graph;
	GHashTable *decoders;
};

/* A position in one stream. */
struct cursor {
	struct rt_merge_key key;
	struct opening opening;
	guint port;
	struct rt_stream *stream; /* NULL unless the packets are LTTng's */
	uint64_t packets, damaged_packets;
	bool in_damaged_packet;
	const bt_event *recorded;
	uint64_t item, items; /* a recorded batch holds several of our events */
	struct rt_event event;
};

struct rt_trace {
	struct rt_survey survey;
	bool with_traffic;
	RT_LIST(struct opening) openings;
	RT_LIST(struct cursor) cursors;
	struct rt_merge merge;
	int64_t wall_offset;
	uint64_t unknown_events;
	uint32_t newer_format;
	rt_lines gaps;
};

/* Returns NULL, or the reason why Babeltrace cannot read the folder. */
static char *open_graph(struct rt_trace *trace, char *staging, struct opening *opening)
{
	char *error = NULL;

	*opening =
		(struct opening){ staging, rt_graph_open(staging ?: trace->survey.folder, &error),
				  g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	RT_KEEP(trace->openings, *opening);
	return error;
}

static void identify(struct rt_trace *trace, struct cursor *cursor, const bt_stream *stream)
{
	const bt_stream_class *class = bt_stream_borrow_class_const(stream);
	const bt_clock_class *clock = bt_stream_class_borrow_default_clock_class_const(class);

	if (clock && bt_clock_class_cycles_to_ns_from_origin(clock, 0, &trace->wall_offset))
		bt_current_thread_clear_error();
	cursor->stream = rt_find_stream(&trace->survey, bt_stream_class_get_id(class),
					bt_stream_get_id(stream));
}

static void mark_damaged(struct cursor *cursor)
{
	cursor->damaged_packets += !cursor->in_damaged_packet;
	cursor->in_damaged_packet = true;
}

static uint64_t packet_count(const struct rt_stream *stream)
{
	uint64_t count = 0;

	for (guint i = 0; i < stream->files->len; i++)
		count += ((const struct rt_stream_file *)stream->files->pdata[i])->packets->len;
	return count;
}

static bool resume(struct rt_trace *trace, struct cursor *cursor)
{
	g_autofree char *error = NULL;
	char *staging;

	mark_damaged(cursor);
	if (!cursor->stream || cursor->packets >= packet_count(cursor->stream))
		return false;
	staging = trace->openings.count > MAX_RESUMPTIONS ? NULL : rt_staging_new(&trace->survey);
	if (staging && !rt_stage_stream(staging, &trace->survey, cursor->stream, cursor->packets))
		g_clear_pointer(&staging, rt_temporary_remove);
	cursor->port = 0;
	error = staging ? open_graph(trace, staging, &cursor->opening) : NULL;
	if (staging && !error && rt_graph_stream_count(cursor->opening.graph) == 1)
		return true;
	cursor->damaged_packets += packet_count(cursor->stream) - cursor->packets;
	return false;
}

/* Garbage can decode without an error, but is very unlikely to carry this run's id. */
static bool is_plausible(const struct rt_trace *trace, const struct rt_event *event)
{
	uint64_t run = trace->survey.status.run;

	return event->process && (!run || event->run == run);
}

static bool decode(struct rt_trace *trace, struct cursor *cursor, const bt_message *message)
{
	struct rt_event *event = &cursor->event;

	cursor->recorded = bt_message_event_borrow_event_const(message);
	cursor->item = 0;
	cursor->items = rt_decode(cursor->opening.decoders, cursor->recorded, 0, event);
	if (!cursor->items ||
	    !bt_message_event_borrow_stream_class_default_clock_class_const(message))
		return false;
	if (event->type == RT_EV_NONE) {
		trace->unknown_events++;
	} else if (!is_plausible(trace, event)) {
		mark_damaged(cursor);
		return false;
	}
	event->time =
		(int64_t)(bt_clock_snapshot_get_value(
				  bt_message_event_borrow_default_clock_snapshot_const(message)) &
			  INT64_MAX >> 1);
	cursor->key = (struct rt_merge_key){ event->time, event->seq };
	if (event->happened_at)
		event->time = event->happened_at & INT64_MAX >> 1;
	/* Traffic has no sequence number. */
	return event->seq || (event->type != RT_EV_NONE && trace->with_traffic);
}

/* Returns false at the stream's end. */
static bool advance(void *data, void *input)
{
	struct rt_trace *trace = data;
	struct cursor *cursor = input;
	const bt_message *message;
	bool failed;

	if (++cursor->item < cursor->items) {
		rt_decode(cursor->opening.decoders, cursor->recorded, cursor->item, &cursor->event);
		cursor->event.time = cursor->key.time;
		return true;
	}
	do {
		while ((message = rt_graph_next(cursor->opening.graph, cursor->port, &failed))) {
			bt_message_type type = bt_message_get_type(message);

			if (type == BT_MESSAGE_TYPE_EVENT) {
				if (!cursor->in_damaged_packet && decode(trace, cursor, message))
					return true;
			} else if (type == BT_MESSAGE_TYPE_PACKET_BEGINNING) {
				cursor->packets++;
				cursor->in_damaged_packet = false;
			} else if (type == BT_MESSAGE_TYPE_STREAM_BEGINNING) {
				identify(trace, cursor,
					 bt_message_stream_beginning_borrow_stream_const(message));
			}
		}
	} while (failed && resume(trace, cursor));
	return false;
}

/* Returns how many streams there are to read. */
static guint stage_all(const char *staging, const struct rt_survey *survey, rt_lines *gaps)
{
	guint count = 0;

	for (guint i = 0; !survey->metadata.lttng && i < survey->files->len; i++) {
		const struct rt_stream_file *file = survey->files->pdata[i];

		count += !staging || rt_stage_file(staging, survey, file->name);
	}
	for (guint i = 0; i < survey->streams->len; i++) {
		const struct rt_stream *stream = RT_STREAM(survey, i);

		count += stream->wanted;
		if (stream->wanted && staging && !rt_stage_stream(staging, survey, stream, 0))
			rt_add_line(gaps, "skipped part of %s, for want of a temporary file: %s.",
				    survey->folder, strerror(errno));
	}
	return count;
}

static char *open_streams(struct rt_trace *trace)
{
	/* With no temporary folder at all, a sound trace can still be read in place. */
	char *staging = rt_staging_new(&trace->survey), *error;
	struct opening opening;

	if (!stage_all(staging, &trace->survey, &trace->gaps)) {
		rt_temporary_remove(staging);
		return NULL;
	}
	error = open_graph(trace, staging, &opening);
	trace->cursors.count = error ? 0 : rt_graph_stream_count(opening.graph);
	trace->cursors.item = g_new0(struct cursor, trace->cursors.count);
	RT_EACH_ITEM(cursor, trace->cursors) {
		cursor->opening = opening;
		cursor->port = cursor - trace->cursors.item;
		if (advance(trace, cursor))
			rt_merge_add(&trace->merge, cursor);
	}
	return error;
}

struct rt_trace *rt_trace_open(const char *folder, bool with_traffic, rt_lines *gaps)
{
	struct rt_trace *trace = g_new0(struct rt_trace, 1);
	g_autofree char *error = NULL;

	trace->with_traffic = with_traffic;
	trace->merge = (struct rt_merge){ .advance = advance, .data = trace };
	error = rt_survey(folder, with_traffic, &trace->survey, &trace->gaps)
			?: open_streams(trace);
	if (!error)
		return trace;
	rt_add_line(gaps, "skipped the trace in %s, because %s.", folder, error);
	rt_trace_close(trace, gaps);
	return NULL;
}

const struct rt_event *rt_trace_next(struct rt_trace *trace)
{
	const struct cursor *cursor = trace->newer_format ? NULL : rt_merge_next(&trace->merge);

	if (!cursor)
		return NULL;
	if (cursor->event.type == RT_EV_process_start &&
	    cursor->event.process_start.format > RT_TRACE_FORMAT)
		trace->newer_format = cursor->event.process_start.format;
	return &cursor->event;
}

struct rt_trace_info rt_trace_info(const struct rt_trace *trace)
{
	return (struct rt_trace_info){ trace->wall_offset, trace->survey.metadata.host,
				       trace->survey.still_recording };
}

const GArray *rt_trace_signs_of_life(const struct rt_trace *trace)
{
	return trace->survey.signs_of_life;
}

double rt_trace_progress(const struct rt_trace *trace)
{
	uint64_t read = 0, all = 1;

	RT_EACH_ITEM(cursor, trace->cursors) {
		read += cursor->stream ? cursor->packets : 0;
		all += cursor->stream ? packet_count(cursor->stream) : 0;
	}
	return (double)read / (double)all;
}

static void list_skipped(const struct rt_trace *trace, rt_lines *gaps)
{
	const char *folder = trace->survey.folder;
	uint64_t damaged = 0;

	/* The last packet of a file that is cut short is in the gaps already, so leave it out. */
	RT_EACH_ITEM(cursor, trace->cursors)
		damaged += cursor->damaged_packets -
			   (cursor->in_damaged_packet && cursor->stream && cursor->stream->damaged);
	if (damaged)
		rt_add_line(gaps, "skipped the rest of %s in %s.",
			    rt_counted(damaged, "damaged packet").text, folder);
	if (trace->unknown_events)
		rt_add_line(gaps, "skipped %s in %s that only a newer rdmatrace knows.",
			    rt_counted(trace->unknown_events, "event").text, folder);
	if (trace->newer_format)
		rt_add_line(gaps,
			    "the trace in %s has format %u, and this rdmatrace reads up to %d; use "
			    "a newer one.",
			    folder, trace->newer_format, RT_TRACE_FORMAT);
}

void rt_trace_close(struct rt_trace *trace, rt_lines *gaps)
{
	list_skipped(trace, &trace->gaps);
	rt_take_gaps(gaps, &trace->gaps);
	RT_EACH_ITEM(opening, trace->openings) {
		g_hash_table_unref(opening->decoders);
		rt_graph_close(opening->graph);
		rt_temporary_remove(opening->staging);
	}
	rt_merge_release(&trace->merge);
	rt_survey_release(&trace->survey);
	g_free(trace->openings.item);
	g_free(trace->cursors.item);
	g_free(trace);
}
