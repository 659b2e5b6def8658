/* From Babeltrace's events to ours. */
#ifndef RT_DECODE_H
#define RT_DECODE_H

#include <babeltrace2/babeltrace.h>
#include <glib.h>

#include "tracepoints/event_table.h"

/* The cache belongs to one trace. */
GHashTable *rt_decoder_cache_new(void);
/* Returns how many of our events the recorded one holds, and decodes the one at `item`. */
uint64_t rt_decode(GHashTable *cache, const bt_event *recorded, uint64_t item,
		   struct rt_event *event);

#endif
