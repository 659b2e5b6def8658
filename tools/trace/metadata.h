/* What must be known of a trace's metadata before Babeltrace may see it. */
#ifndef RT_METADATA_H
#define RT_METADATA_H

#include <glib.h>

#include "tracepoints/event_table.h"

#define RT_MAX_CHANNELS 64

struct rt_metadata {
	GString *text; /* whole declarations only */
	bool cut;      /* the file held more */
	bool lttng;    /* its packets have LTTng's header; those of a converted trace do not */
	bool narrow;   /* from a 32-bit process */
	uint8_t uuid[16];
	struct rt_name host;
	uint64_t control_channels, traffic_channels; /* a bit per stream id */
	struct rt_name other_provider;		     /* the first, if there is one */
};

/* Returns NULL, or the reason why the trace cannot be read, which the caller frees. */
char *rt_metadata_load(const char *path, struct rt_metadata *metadata);
void rt_metadata_release(struct rt_metadata *metadata);

#endif
