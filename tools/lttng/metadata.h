/* What must be known of a trace's metadata before Babeltrace may see it. */
#pragma once

#include <glib.h>

#include "tracepoints/event_table.h"

#define RT_MAX_CHANNELS 64

struct rt_metadata {
	GString *text; /* whole declarations only */
	bool repaired; /* the text differs from the file's */
	bool cut;      /* the file ended inside a declaration */
	bool lttng;    /* its packets have LTTng's header; those of a converted trace do not */
	bool narrow;   /* from a 32-bit process */
	uint8_t uuid[16];
	struct rt_name host;
	uint64_t control_channels, traffic_channels; /* a bit per stream id */
	struct rt_name other_lttng_provider;	     /* the first, if there is one */
};

/* Returns NULL, or the reason why the trace cannot be read, which the caller frees. */
char *rt_metadata_load(const char *path, struct rt_metadata *metadata);
void rt_metadata_release(struct rt_metadata *metadata);
/*
 * The same declarations, with each integer type of the events named once. Babeltrace takes longer
 * over LTTng's metadata than over most traces' events, and this halves that time.
 */
GString *rt_abridge_metadata(const char *text);
