/*
 * A Babeltrace graph over one CTF folder, read a stream at a time. Babeltrace's muxer is not used:
 * it ends all streams at an error in one, and scans every stream for each message.
 */
#pragma once

#include <babeltrace2/babeltrace.h>
#include <glib.h>

#include "tracepoints/event_table.h"

struct rt_graph;

/* Returns NULL with *error. */
struct rt_graph *rt_graph_open(const char *folder, char **error);
guint rt_graph_stream_count(const struct rt_graph *graph);
/* The message lasts until the stream's next. Returns NULL at its end, which may be a failure. */
const bt_message *rt_graph_next(struct rt_graph *graph, guint stream, bool *failed);
void rt_graph_close(struct rt_graph *graph);

/*
 * decode.c. Returns how many of our events the recorded one holds, and decodes the one at `item`.
 * The cache, a hash table that frees its values with g_free(), belongs to one graph.
 */
uint64_t rt_decode(GHashTable *cache, const bt_event *recorded, uint64_t item,
		   struct rt_event *event);
