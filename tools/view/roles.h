/* What the fields of the event table mean, beyond their types. Fields are known by their names. */
#ifndef RT_ROLES_H
#define RT_ROLES_H

#include "tracepoints/event_table.h"

/* The interned kind of object that the field holds, "" if it can be any, or NULL if it is none. */
const char *rt_kind_of(enum rt_event_type type, const struct rt_field *field);
/* The field with the object that the call makes, or NULL. */
const struct rt_field *rt_made_field(enum rt_event_type type);
bool rt_ends_its_subject(enum rt_event_type type);
/* The names of the field's bits, or NULL if it is not a set of flags. */
const struct rt_constant *rt_flags_of(enum rt_event_type type, const struct rt_field *field);
/* False if the field has no meaning in this event, as an attribute that the mask leaves out. */
bool rt_field_applies(const struct rt_event *event, const struct rt_field *field);
bool rt_is_traffic(enum rt_event_type type);
/* True for what befell the program, as against its calls and the tracer's own notes. */
bool rt_is_news(enum rt_event_type type);

#endif
