/* Says which fields of an event are made by it, or are unset. */
#pragma once

#include "tracepoints/event_table.h"

/* The kind of object that the field holds, "" if it can be any, or NULL if it is none. */
const char *rt_kind_of(enum rt_event_type type, const struct rt_field *field);
/* The field with the object that the call makes, or NULL. */
const struct rt_field *rt_made_field(enum rt_event_type type);
/* True if this event made the object in the field. A connection request makes its id. */
bool rt_field_is_made(const struct rt_event *event, const struct rt_field *field);
bool rt_destroys_subject(enum rt_event_type type);
/* False if the field has no meaning in this event, as an attribute that the mask leaves out. */
bool rt_field_applies(const struct rt_event *event, const struct rt_field *field);
bool rt_is_traffic(enum rt_event_type type);
/* True for what happens to the program, such as a stall: not a call, a snapshot or a host fact. */
bool rt_is_incident(enum rt_event_type type);
