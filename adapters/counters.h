/* What the drivers' counters mean. Their names are unique enough to need no family. */
#pragma once

#include "tracepoints/event.h"

/* What a rule can work out from a counter. */
enum rt_counter_use {
	RT_USE_NONE,
	RT_USE_TIMEOUTS,     /* the sender waited out the acknowledgement time-out */
	RT_USE_RETRIES,	     /* the same, or either of the next two */
	RT_USE_GAPS,	     /* it was told of a gap, and sent again at once */
	RT_USE_RNR_WAITS,    /* it was told that the receiver was not ready */
	RT_USE_PAUSED_US,    /* the switch told it to pause */
	RT_USE_CREDIT_TICKS, /* it had data and no credit, in about the time of one word */
	RT_USE_SLOWDOWNS,    /* congestion notifications that it acted on */
	RT_USE_PACKETS_SENT,
	RT_USE_WORDS_SENT,
};

struct rt_counter_meaning {
	const char *name; /* '#' stands for a digit */
	enum rt_counter_kind kind;
	enum rt_counter_use use;
};

/* Never NULL. */
const struct rt_counter_meaning *rt_counter_meaning(const char *name);
bool rt_counter_matters(const char *name);
/* Reads one NAME=VALUE of a port_counters event, and moves past it. */
bool rt_next_counter(const char **text, struct rt_name *name, uint64_t *value);
/* 0 if the text lacks it. */
uint64_t rt_counter_in(const char *text, const char *name);
