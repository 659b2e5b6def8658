/* The names and fields of events as text. */
#pragma once

#include "base/text.h"
#include "tracepoints/event_table.h"

/* A constant's name, or else its number. */
struct rt_text rt_named(const struct rt_constant *table, int value);
struct rt_text rt_flags(const struct rt_constant *table, uint32_t flags);
/* "192.0.2.1 port 7471" */
struct rt_text rt_endpoint(const struct rt_address *address);
/* The function's name, for either of a call's events. */
struct rt_text rt_call_name(enum rt_event_type type);
struct rt_text rt_field_text(const struct rt_event *event, const struct rt_field *field);

/* Where names cannot be looked up yet, this, an address and "}" stand for a function's. */
#define RT_NAME_MARK "{function at "
