#include "tools/lttng/graph.h"

#include <string.h>

struct port {
	bt_self_component_port_input *input;
	bt_message_iterator *iterator;
	bt_message_array_const batch;
	uint64_t count, given;
	bool ended, failed;
};

struct rt_graph {
	bt_graph *bt;
	struct port *ports, *wanted; /* the one to read from next */
	guint port_count;
};

static struct rt_graph *graph_of(bt_self_component_sink *sink)
{
	return bt_self_component_get_data(bt_self_component_sink_as_self_component(sink));
}

static bt_component_class_initialize_method_status
add_ports(bt_self_component_sink *sink, bt_self_component_sink_configuration *configuration,
	  const bt_value *parameters, void *data)
{
	struct rt_graph *graph = data;

	(void)configuration, (void)parameters;
	bt_self_component_set_data(bt_self_component_sink_as_self_component(sink), graph);
	for (guint i = 0; i < graph->port_count; i++) {
		char name[16];

		g_snprintf(name, sizeof(name), "%u", i);
		if (bt_self_component_sink_add_input_port(sink, name, NULL, &graph->ports[i].input))
			return BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_ERROR;
	}
	return BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_OK;
}

/* This notes a stream's failure in its port and returns OK, so that other streams go on. */
static bt_component_class_sink_consume_method_status refill(bt_self_component_sink *sink)
{
	struct port *port = graph_of(sink)->wanted;
	bt_message_iterator_next_status status = BT_MESSAGE_ITERATOR_NEXT_STATUS_ERROR;
	const bt_error *error;

	if (port->iterator ||
	    !bt_message_iterator_create_from_sink_component(sink, port->input, &port->iterator))
		status = bt_message_iterator_next(port->iterator, &port->batch, &port->count);
	/* The ctf source gives the messages before an error as a success, with the error set. */
	error = bt_current_thread_take_error();
	port->failed = error || status < 0;
	if (error)
		bt_error_release(error);
	if (status != BT_MESSAGE_ITERATOR_NEXT_STATUS_OK)
		port->count = 0;
	return BT_COMPONENT_CLASS_SINK_CONSUME_METHOD_STATUS_OK;
}

static const bt_component_class_sink *sink_class(void)
{
	static bt_component_class_sink *class;

	if (!class && (class = bt_component_class_sink_create("rdmatrace", refill)))
		bt_component_class_sink_set_initialize_method(class, add_ports);
	return class;
}

static const bt_component_class_source *ctf_class(void)
{
	static const bt_plugin *ctf;

	if (!ctf && bt_plugin_find("ctf", BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &ctf))
		return NULL;
	return bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs");
}

static const bt_component_source *add_ctf(bt_graph *graph, const char *folder)
{
	bt_value *parameters = bt_value_map_create(), *inputs;
	const bt_component_source *ctf = NULL;
	bool added = parameters &&
		     !bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs) &&
		     !bt_value_array_append_string_element(inputs, folder) &&
		     !bt_graph_add_source_component(graph, ctf_class(), "ctf", parameters,
						    BT_LOGGING_LEVEL_NONE, &ctf);

	bt_value_put_ref(parameters);
	return added ? ctf : NULL;
}

static bool build(struct rt_graph *graph, const char *folder)
{
	const bt_component_source *ctf = add_ctf(graph->bt, folder);
	const bt_component_sink *sink;

	if (!ctf || !sink_class())
		return false;
	graph->port_count = bt_component_source_get_output_port_count(ctf);
	graph->ports = g_new0(struct port, graph->port_count);
	if (bt_graph_add_sink_component_with_initialize_method_data(
		    graph->bt, sink_class(), "sink", NULL, graph, BT_LOGGING_LEVEL_NONE, &sink))
		return false;
	for (guint i = 0; i < graph->port_count; i++)
		if (bt_graph_connect_ports(
			    graph->bt,
			    bt_component_source_borrow_output_port_by_index_const(ctf, i),
			    bt_component_sink_borrow_input_port_by_index_const(sink, i), NULL))
			return false;
	return true;
}

static char *take_error(void)
{
	const bt_error *error = bt_current_thread_take_error();
	const char *cause;
	char *text;

	if (!error)
		return g_strdup("Babeltrace gave no reason");
	cause = bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0));
	/* What follows a colon or backquote is Babeltrace's internal state. */
	text = g_strdup_printf("Babeltrace refuses it (%.*s)", (int)strcspn(cause, ":`"), cause);
	bt_error_release(error);
	return text;
}

struct rt_graph *rt_graph_open(const char *folder, char **error)
{
	struct rt_graph *graph;

	if (!ctf_class()) {
		bt_current_thread_clear_error();
		*error = g_strdup("Babeltrace's ctf plug-in is not installed");
		return NULL;
	}
	graph = g_new0(struct rt_graph, 1);
	graph->bt = bt_graph_create(0);
	if (graph->bt && build(graph, folder))
		return graph;
	*error = take_error();
	rt_graph_close(graph);
	return NULL;
}

guint rt_graph_stream_count(const struct rt_graph *graph)
{
	return graph->port_count;
}

static void drop_batch(struct port *port)
{
	for (uint64_t i = 0; i < port->count; i++)
		bt_message_put_ref(port->batch[i]);
	port->count = port->given = 0;
}

const bt_message *rt_graph_next(struct rt_graph *graph, guint stream, bool *failed)
{
	struct port *port = &graph->ports[stream];

	if (port->given == port->count && !port->ended) {
		drop_batch(port);
		graph->wanted = port;
		if (!port->failed && bt_graph_run_once(graph->bt) != BT_GRAPH_RUN_ONCE_STATUS_OK) {
			bt_current_thread_clear_error();
			port->failed = true;
		}
		port->ended = !port->count;
	}
	*failed = port->failed;
	return port->ended ? NULL : port->batch[port->given++];
}

void rt_graph_close(struct rt_graph *graph)
{
	if (!graph)
		return;
	for (guint i = 0; i < graph->port_count; i++) {
		drop_batch(&graph->ports[i]);
		bt_message_iterator_put_ref(graph->ports[i].iterator);
	}
	bt_graph_put_ref(graph->bt);
	g_free(graph->ports);
	g_free(graph);
}
