/*
 * One process's events, packed for another process of this same program. Each is stored as its
 * difference from the last of its type, whatever its fields are, and takes about 25 bytes.
 */
#ifndef RT_PACK_H
#define RT_PACK_H

#include <glib.h>

#include "tracepoints/event_table.h"

/* Zeroed at first. Packing and unpacking each need one, for the whole run of events. */
struct rt_packer {
	struct rt_event *last[RT_EV_COUNT];
};

void rt_pack(struct rt_packer *packer, const struct rt_event *event, GString *packed);
/* Moves *at past one event. That lasts until the next call, and its strings are in the input. */
const struct rt_event *rt_unpack(struct rt_packer *packer, const char **at);
void rt_packer_release(struct rt_packer *packer);

#endif
