/* The events as data, for code that handles any of them: the reader and the printers. */
#pragma once

#include "tracepoints/event.h"

enum rt_field_kind {
	RT_FIELD_U32,
	RT_FIELD_S32,
	RT_FIELD_U64,
	RT_FIELD_S64,
	RT_FIELD_HEX32,
	RT_FIELD_HEX64,
	RT_FIELD_ENUM,
	RT_FIELD_NAME,
	RT_FIELD_STRING,
};

struct rt_field {
	const char *name;
	enum rt_field_kind kind;
	size_t offset;			 /* in struct rt_event */
	const struct rt_constant *names; /* of an enumeration's values */
	const struct rt_constant *flags; /* of its bits */
	const char *object; /* the kind of object that it points to, "" for any, or NULL */
};

/* These lists end with a NULL name. */
extern const struct rt_field rt_header_fields[];
const struct rt_field *rt_payload_fields(enum rt_event_type type);

bool rt_field_is_text(const struct rt_field *field);
const char *rt_field_string(const struct rt_event *event, const struct rt_field *field);
uint64_t rt_field_number(const struct rt_event *event, const struct rt_field *field);

const char *rt_event_name(enum rt_event_type type);
enum rt_layout rt_event_layout(enum rt_event_type type);
enum rt_event_type rt_event_named(const char *name);

/* The verb that a DEVX command stands for. Any other event stands for itself. */
enum rt_event_type rt_verb_of(enum rt_event_type type);
/* True for the event that precedes a call, as rdma_connect_entry does. */
bool rt_event_is_entry(enum rt_event_type type);
/* The calls that wait for an event. */
bool rt_event_is_wait(enum rt_event_type type);
/* What a failed call acted on: its subject, or the channel where the subject is its result. */
uint64_t rt_object_used(const struct rt_event *failed);
/* True for the event that a returning call sends. */
bool rt_event_is_return(enum rt_event_type type);

struct rt_name rt_name_of(const char *text);
