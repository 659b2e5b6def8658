/*
 * The one codec for events that wait in memory or in a temporary file. An event is stored as its
 * difference from a base, whatever its fields are. Only code of the same version can read it.
 */
#pragma once

#include "tracepoints/event_table.h"

size_t rt_room_to_pack(const struct rt_event *event);
/* Returns the end of what it wrote. The base becomes a copy of the event. */
char *rt_pack(const struct rt_event *event, struct rt_event *base, char *at);
/* The same with a base of zeros. */
char *rt_pack_alone(const struct rt_event *event, char *at);

enum rt_event_type rt_packed_type(const char *at, const char *end);
/*
 * Turns the base into the next event, whose strings are in the input. Returns the end of what it
 * read, or NULL if that is no event.
 */
const char *rt_unpack(const char *at, const char *end, struct rt_event *event);
/* This changes with any change to the events. */
uint64_t rt_packing_version(void);
