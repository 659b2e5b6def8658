/* Reads one CTF trace with a Babeltrace graph of its own: one graph over many is far slower. */
#include "tools/trace/decode.h"
#include "tools/trace/trace.h"

struct reading {
	struct rt_reader *reader;
	GHashTable *decoders;
};

static const bt_plugin *plugin(const char *name, const bt_plugin **cache)
{
	if (!*cache)
		bt_plugin_find(name, BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, cache);
	return *cache;
}

static const char *host_of(const bt_event *event)
{
	const bt_trace *trace = bt_stream_borrow_trace_const(bt_event_borrow_stream_const(event));
	const bt_value *host =
		bt_trace_borrow_environment_entry_value_by_name_const(trace, "hostname");

	return host && bt_value_is_string(host) ? bt_value_string_get(host) : "";
}

static void take_event(struct reading *reading, const bt_message *message)
{
	const bt_event *recorded = bt_message_event_borrow_event_const(message);
	const bt_clock_snapshot *clock;
	struct rt_event event;
	int64_t time, wall_time = 0;
	uint64_t items = rt_decode(reading->decoders, recorded, 0, &event);

	/* Traffic has no sequence number. */
	if (!items || (!event.seq && !reading->reader->with_traffic) ||
	    !bt_message_event_borrow_stream_class_default_clock_class_const(message))
		return;
	clock = bt_message_event_borrow_default_clock_snapshot_const(message);
	time = (int64_t)bt_clock_snapshot_get_value(clock);
	if (bt_clock_snapshot_get_ns_from_origin(clock, &wall_time))
		bt_current_thread_clear_error();
	for (uint64_t item = 0; item < items; item++) {
		if (item)
			rt_decode(reading->decoders, recorded, item, &event);
		event.time = time;
		reading->reader->on_event(reading->reader->data, &event, wall_time - time,
					  host_of(recorded));
	}
}

static void take(struct reading *reading, const bt_message *message)
{
	uint64_t count = 1;

	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		take_event(reading, message);
		break;
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
		reading->reader->discarded_events +=
			bt_message_discarded_events_get_count(message, &count) ? count : 1;
		break;
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		reading->reader->discarded_packets +=
			bt_message_discarded_packets_get_count(message, &count) ? count : 1;
		break;
	default:
		break;
	}
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
								  void *data)
{
	bt_message_array_const messages;
	uint64_t count;

	switch (bt_message_iterator_next(iterator, &messages, &count)) {
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
		break;
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
	default:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
	}
	for (uint64_t i = 0; i < count; i++) {
		take(data, messages[i]);
		bt_message_put_ref(messages[i]);
	}
	return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

static bool add_source(bt_graph *graph, const bt_plugin *ctf, const char *path,
		       const bt_component_source **source)
{
	bt_value *parameters = bt_value_map_create(), *inputs;
	bool added =
		parameters &&
		!bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs) &&
		!bt_value_array_append_string_element(inputs, path) &&
		!bt_graph_add_source_component(
			graph, bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs"),
			"source", parameters, BT_LOGGING_LEVEL_NONE, source);

	bt_value_put_ref(parameters);
	return added;
}

static bool build(bt_graph *graph, const bt_plugin *ctf, const bt_plugin *utils, const char *path,
		  struct reading *reading)
{
	const bt_component_source *source;
	const bt_component_filter *muxer;
	const bt_component_sink *sink;

	if (!add_source(graph, ctf, path, &source) ||
	    bt_graph_add_filter_component(
		    graph, bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer"),
		    "muxer", NULL, BT_LOGGING_LEVEL_NONE, &muxer) ||
	    bt_graph_add_simple_sink_component(graph, "sink", NULL, consume, NULL, reading, &sink))
		return false;
	for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++)
		if (bt_graph_connect_ports(
			    graph, bt_component_source_borrow_output_port_by_index_const(source, i),
			    bt_component_filter_borrow_input_port_by_index_const(muxer, i), NULL))
			return false;
	return !bt_graph_connect_ports(
		graph, bt_component_filter_borrow_output_port_by_index_const(muxer, 0),
		bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL);
}

static char *take_error(void)
{
	const bt_error *error = bt_current_thread_take_error();
	char *text;

	if (!error)
		return g_strdup("Babeltrace gave no reason");
	text = g_strdup(bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0)));
	bt_error_release(error);
	text[strcspn(text, ":")] = '\0'; /* the rest is Babeltrace's internal state */
	return text;
}

bool rt_read_trace(const char *path, struct rt_reader *reader, char **error)
{
	static const bt_plugin *ctf, *utils;
	struct reading reading = { reader, NULL };
	bt_graph *graph;
	bool whole;

	if (!plugin("ctf", &ctf) || !plugin("utils", &utils)) {
		bt_current_thread_clear_error();
		*error = g_strdup("Babeltrace's ctf and utils plug-ins are not installed");
		return false;
	}
	reading.decoders = rt_decoder_cache_new();
	graph = bt_graph_create(0);
	whole = graph && build(graph, ctf, utils, path, &reading) &&
		bt_graph_run(graph) == BT_GRAPH_RUN_STATUS_OK;
	*error = whole ? NULL : take_error();
	bt_graph_put_ref(graph);
	g_hash_table_unref(reading.decoders);
	return whole;
}
