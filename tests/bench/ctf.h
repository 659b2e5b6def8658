/*
 * Writes events in the layout that a real trace's metadata declares. LTTng needs a second for each
 * session, and Babeltrace's writer has another packet format, so neither can make a thousand hosts.
 */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "tracepoints/event_table.h"

/* Reads the metadata of the control channel, as plain text. */
void ctf_learn(const char *metadata);
void ctf_write_metadata(const char *folder, const char *host);

struct ctf_stream {
	FILE *file;
	GString *packet;
	uint64_t cpu, packets;
	int64_t first_time, last_time;
};

struct ctf_stream ctf_open(const char *folder, unsigned int cpu);
/* Times must not go back. */
void ctf_write(struct ctf_stream *stream, const struct rt_event *event);
void ctf_close(struct ctf_stream *stream);
