/* The way in: passes each event of a process through the model, the engine and the rules. */
#pragma once

#include "diagnosis/engine/engine.h"
#include "diagnosis/engine/slowness.h"

/* The live process and the analyzer both call this, with one process's events in order. No I/O. */
void rt_engine_feed(struct rt_engine *engine, const struct rt_event *event);

/* Two of its steps. The first tries the rules in order on a failure that an event reported. */
void rt_apply_rules(struct rt_failure *failure);
/* The second looks for what goes wrong although no call fails, such as a stall. */
void rt_find_silent_failures(struct rt_engine *engine, const struct rt_event *event);

/*
 * Warns of what has cost a large share of the run so far. A later call revises the findings.
 * `peers` is NULL where one process is all that is known.
 */
void rt_find_slowness(struct rt_engine *engine, const struct rt_peer_finder *peers);
