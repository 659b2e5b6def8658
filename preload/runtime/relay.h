/*
 * Passes events to `rdmatrace attach`, which records them with LTTng on this process's behalf. So a
 * running job gets no library, thread or descriptor, and its container needs no LTTng.
 */
#pragma once

#include "tracepoints/event.h"
#include "tracepoints/mailbox.h"

/* The user's own and root's. */
#define RT_RELAYS (2 * RT_ATTACH_SOCKETS)

/* Under the lock. An entry is NULL while that attach is not running. */
extern struct rt_relay *rt_relays[RT_RELAYS];

/* For a thread that has entered the tracer, and holds no lock. It never waits for an attach. */
void rt_look_for_attach(void);
/* With the lock held. An event that finds a ring full is lost. */
void rt_relay_event(const struct rt_event *event);
bool rt_relays_have_room(void);
void rt_relays_after_fork(void);
