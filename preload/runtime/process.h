/* The traced process. It begins at its first RDMA call, and so does a forked child. */
#pragma once

#include "base/compiler.h"
#include "tracepoints/event.h"

/* This changes in a forked child. What was recorded in another epoch is not in its trace. */
extern RT_HIDDEN unsigned int rt_epoch;

/* Starts the tracer if need be. False if it is off, or if this thread is inside it already. */
bool rt_active(void);
bool rt_is_running(void);
/* False after vfork or a raw clone, where the tracer's memory is the parent's. */
bool rt_is_own_process(void);
uint64_t rt_process_id(void);
uint32_t rt_thread_id(void);
/* Fills in the fields that say whose event it is. */
void rt_identify(struct rt_event *event);
/* For the child's fork handler. */
void rt_process_after_fork(void);
