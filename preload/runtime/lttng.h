/* Sends events to LTTng, through a module that is loaded once a session daemon is there. */
#pragma once

#include "base/compiler.h"
#include "tracepoints/module.h"

/* For a thread that has entered the tracer, and holds no lock. */
void rt_attach_lttng(void);
/* NULL before the module is loaded, and once it is being unloaded. */
struct rt_lttng *rt_loaded_lttng(void);
/* LTTng allocates at a thread's first event. This gets that done while no lock is held. */
void rt_prepare_lttng_thread(void);
bool rt_lttng_thread_is_prepared(void);
/* The same for a thread that is about to take a queue's guard. It costs little after the first. */
void rt_prepare_to_record_in_guard(void);

void rt_emit_control_event(struct rt_event *event);
/* This needs no lock. batch is NULL for a single request or completion. */
void rt_emit_traffic_event(struct rt_event *event, const struct rt_columns *batch);
