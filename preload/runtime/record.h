/* The path of every control event: to LTTng and to the observer, in one order. */
#pragma once

#include "tracepoints/event.h"

/* With the lock held. */
void rt_record(struct rt_event *event);
#define RT_RECORD(name, ...) \
	rt_record(&(struct rt_event){ .type = RT_EV_##name, .name = { __VA_ARGS__ } })
/* For the observer's own events, which it is not told of. */
void rt_trace_only(struct rt_event *event);
/* rt_record() does this too. Call it first if the event holds a time relative to its own. */
void rt_record_binary_at(uint64_t address);
/* Each kind is recorded once. */
void rt_note_blind_spot(enum rt_blind_spot spot, const char *call);
/* Numbers the events of a new process, or of a forked child, from 1. */
void rt_restart_recording(void);

/* At any time. */
uint64_t rt_last_seq(void);
/* It is recorded ahead of the next event. */
void rt_note_out_of_memory(void);
/* Its binary and its stack. */
void rt_record_site(const struct rt_site *site);
