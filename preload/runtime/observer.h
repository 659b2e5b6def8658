/*
 * What the runtime tells the layer above it. preload/monitor/ defines the one observer, so the code
 * that collects events knows nothing of the diagnosis.
 */
#pragma once

#include "tracepoints/event.h"

struct rt_observer {
	/* Without the lock. */
	void (*read_facts)(const struct rt_event *coming, uint64_t buffer);
	void (*call_beginning)(enum rt_event_type call, uint64_t object, uint64_t caller);
	void (*process_started)(void);
	void (*process_exiting)(int status);
	/* In the child. `intact` is false if another thread was changing the tracer's state. */
	void (*forked)(bool intact);

	/* With the lock held. The first records what read_facts() has read in this thread. */
	void (*record_facts)(void);
	void (*before_event)(const struct rt_event *event);
	void (*after_event)(const struct rt_event *event);
};

extern const struct rt_observer rt_observer;
