/* How fast a process went, and what its ports counted meanwhile. */
#pragma once

#include "adapters/counters.h"
#include "base/list.h"

/* The totals at one time. */
struct rt_pace_point {
	int64_t time;
	uint64_t bytes, waited_ms;
	uint64_t counted[RT_COUNTER_TRAFFIC]; /* by kind, on all its ports */
};

/* The first time that a process made a call with this outcome. */
struct rt_first_call {
	enum rt_event_type type;
	int32_t error;
	int32_t detail; /* the CM event, the QP's new state, or the completion's status; or -1 */
	struct rt_site site;
};

struct rt_pace {
	struct rt_ev_throughput totals;
	int64_t totals_at;
	RT_LIST(struct rt_ev_counter) counters; /* the latest of each */

	/* By the events that this model has had. A region from before the traffic is set-up. */
	int64_t first_traffic;
	uint64_t deregistered, registration_ns;

	/* Only the analyzer keeps these. The points thin out as the run grows. */
	RT_LIST(struct rt_pace_point) points;
	int64_t point_spacing;
	RT_LIST(struct rt_first_call) first_calls;
};

/* The sum of a port's counters with this use, or with RT_USE_NONE of this kind. */
uint64_t rt_counted_on(const struct rt_pace *pace, const char *device, uint32_t port_num,
		       enum rt_counter_kind kind, enum rt_counter_use use);
/* As a part of the time from its first traffic to its last, in percent. */
unsigned int rt_share_of_run(const struct rt_pace *pace, uint64_t ms);
