/* The language of RDMATRACE_INJECT, which `record` checks and the library obeys. */
#pragma once

#include "base/text.h"
#include "tracepoints/event.h"

struct rt_fault {
	char text[128];		 /* as it was written */
	enum rt_event_type call; /* RT_EV_completion_error stands for a completion */
	int error;		 /* an errno, or a completion's status; or 0 */
	int64_t delay_ns;
	uint64_t first,
		step; /* the occurrences that it strikes; with a step of 0, only the first */
	int rank;     /* or -1 */
	uint64_t occurrences;
};

typedef RT_LIST(struct rt_fault) rt_faults;

/* After a mistake, the list is empty. */
bool rt_parse_faults(const char *text, rt_faults *faults, struct rt_text *mistake);
/* True if a fault that names `named` applies to this call, or to a newer form of it. */
bool rt_fault_applies(enum rt_event_type named, enum rt_event_type call);
