/* The C form of the events: what the preload makes, and what the reader makes of a trace. */
#pragma once

#include "base/clock.h"
#include "tracepoints/constants.h"

#define RT_TRACE_FORMAT 2
#define RT_PROVIDER "rdmatrace"
#define RT_TRAFFIC_PROVIDER "rdmatrace_data"

/* A short text that is copied with its event. */
struct rt_name {
	char text[72];
};

/* An IP address as text, a GID after "ib:", or empty. */
struct rt_address {
	struct rt_name addr;
	uint32_t port;
};

#define RT_SITE_PARENTS 3

/*
 * Where a call was made. Without optimisation, rdma-core's inline helpers are real functions, so
 * caller is inside verbs.h and the line that people want is one of the parents. They are
 * candidates from the frame-pointer chain; debug info decides between them.
 */
struct rt_site {
	uint64_t caller;
	uint64_t parents[RT_SITE_PARENTS];
	uint32_t stack; /* the id of a `call_stack` event, or 0 */
	uint8_t parent_count;
	bool stack_is_first; /* it is the stack of the first post like this one */
};

#define RT_STACK_FRAMES 32

#define RT_U32(name) uint32_t name;
#define RT_S32(name) int32_t name;
#define RT_U64(name) uint64_t name;
#define RT_HEX32(name) uint32_t name;
#define RT_HEX64(name) uint64_t name;
#define RT_ENUM(table, name) int32_t name;
#define RT_NAME(name) struct rt_name name;
#define RT_STRING(name) const char *name; /* valid only while the event is being handled */
#define RT_ADDRESS(name) struct rt_address name;
#define RT_RESULT()
#define RT_SITE()
#define RT_SEQ()
#define RT_LAYOUT(name, ...)  \
	struct rt_ev_##name { \
		__VA_ARGS__   \
	};
#define RT_EVENT(name, layout)
#include "tracepoints/events/all.def"
#include "tracepoints/fields_undef.h"

enum rt_layout {
#define RT_LAYOUT(name, ...) RT_LAYOUT_##name,
#define RT_EVENT(name, layout)
#include "tracepoints/events/all.def"
#include "tracepoints/fields_undef.h"
	RT_LAYOUT_COUNT
};

enum rt_event_type {
	RT_EV_NONE,
#define RT_LAYOUT(name, ...)
#define RT_EVENT(name, layout) RT_EV_##name,
#include "tracepoints/events/all.def"
#include "tracepoints/fields_undef.h"
	RT_EV_COUNT
};

/* The bits of an event's `restated`. */
enum {
	RT_RESTATED = 1,	  /* it is part of a state dump */
	RT_RESTATED_ROUTINE = 2,  /* a failure that has since been excused as routine */
	RT_RESTATED_SURVIVED = 4, /* or as a mistake that did not stop the program */
	RT_RESTATED_TO_KEEP =
		8, /* its dump has a finding, so a bounded recording deletes it last */
};

struct rt_event {
	enum rt_event_type type;
	int64_t time;	  /* CLOCK_MONOTONIC, in ns */
	uint64_t process; /* random: differs across hosts, containers, fork and exec */
	uint64_t run;
	uint32_t pid;
	uint32_t tid;
	uint64_t seq; /* counts a process's control events from 1 */
	uint32_t restated;
	int64_t happened_at; /* its time, if it reaches LTTng only later; or else 0 */

	/* Calls only. */
	int64_t ret;
	int32_t error;	     /* 0, or why the call failed, whatever its return convention */
	uint32_t depth;	     /* above 0 for a call that another traced call made */
	uint64_t begin_seq;  /* the last seq before the call began */
	uint64_t duration;   /* ns */
	struct rt_site site; /* of the outermost call */

	union {
		uint64_t subject; /* the object that a call acts on */
#define RT_LAYOUT(name, ...) struct rt_ev_##name name;
#define RT_EVENT(name, layout)
#include "tracepoints/events/all.def"
#include "tracepoints/fields_undef.h"
	};
};
